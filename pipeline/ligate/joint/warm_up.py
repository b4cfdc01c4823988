"""Calls the kernels of joint genotyping with nothing to do, so that they are compiled."""

import numpy as np

from ligate.genotyping.options import GenotypingOptions
from ligate.joint import lines
from ligate.joint.fields import number_keys
from ligate.joint.merging import no_records
from ligate.joint.order import Queue, Window, mark_variants
from ligate.joint.reblocking.blocks import new_blocks, parse_blocks


def warm_up_reblocking() -> None:
    none = np.zeros(0, np.int64)
    parse_blocks(np.zeros(0, np.uint8), none, none, new_blocks(0, 2), none)


def warm_up_genotyping() -> None:
    text, none, zero, flags = np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.bool_)
    window, keys = Window(text, zero, none, none, zero, none), number_keys((), ())[1]
    mark_variants(text, zero, flags)
    positions = lines.Positions(text, 0, none, none, flags, text, *Queue(0).interleave(window, 0))
    layout = lines.Layout(keys, none, keys, none)
    rules = lines.Rules(True, False, False, False, GenotypingOptions().priors, 0.0, 1)
    progress = np.zeros(lines.PROGRESS_SIZE, np.int64)
    for kernel in (lines.genotype_positions, lines.combine_positions):
        kernel(window, no_records(window, zero, keys, keys), positions, layout, rules, progress, text)

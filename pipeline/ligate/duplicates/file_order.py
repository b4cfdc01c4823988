"""Marking duplicates without sorting, as Picard does for reads grouped by name: the output keeps the input's order."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.deferred import DeferredReads, StagedKeys, stage_keys
from ligate.duplicates.keys import IGNORED, Keys, describe, identify
from ligate.duplicates.marks import apply_types, fetch, type_table, unpack_all
from ligate.duplicates.metrics import DuplicateMetrics, Libraries, Tally
from ligate.duplicates.options import DuplicateOptions
from ligate.duplicates.selection import Selector
from ligate.reads.decoding import Decoder
from ligate.reads.file_order import FileSplit
from ligate.runtime.work import Work
from ligate_fs import Job, Piece
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.writing.output import Output
from ligate_sink.writing.parts import Part

_ORDINAL_DIGITS = 10
_DIGIT_BITS = 6  # A digit is a character from "@" on, so that none is a colon.


def mark_in_file_order(
    splits: Sequence[FileSplit], header: BamHeader, options: DuplicateOptions, work: Work, output: Output
) -> tuple[DuplicateMetrics, Counter[str]]:
    """Publish `output`, and return the metrics and the counts. Ties go to the read that comes first."""
    selector, staged = Selector(options, Libraries(header)), []
    tally: Tally = Counter()
    for keys, counted in work.map("duplicates", functools.partial(_scan, selector, work.job), list(enumerate(splits))):
        staged.append(keys)
        tally += counted
    found = DeferredReads(selector, Decoder(header, ""), None, work.job).decide(staged, work)
    metrics = DuplicateMetrics.from_tally(tally + found.tally, selector.libraries)

    items = [(number, split, found.marks.get(number)) for number, split in enumerate(splits)]
    parts: Iterator[Part] = work.map("write reads", functools.partial(_write, options, work.job, output), items)
    output.commit(parts, functools.partial(work.map, "concatenate reads", resumable=False), len(splits))
    return metrics, Counter(reads=tally.total(), duplicates=metrics.duplicates)


def _scan(selector: Selector, job: Job, numbered: tuple[int, FileSplit]) -> tuple[StagedKeys, Tally]:
    """Any read's duplicate set may lie anywhere in the file, so all are deferred."""
    number, split = numbered
    keys = Keys.concatenate(describe(batch, selector.options) for batch in split.batches())
    tally = selector.libraries.tally_records(keys.flag, keys.group)
    keys = keys.take(keys.role != IGNORED)
    keys.shard[:], keys.on_edge[:] = number, True
    keys = keys._replace(name=np.strings.add(_ordinals(number, keys.count), keys.name))
    return stage_keys(job, number, Keys.blank(0), keys), tally


def _ordinals(split: int, count: int) -> NDArray[np.bytes_]:
    """Prefixes with which names sort in the file's order, and keep their tile, x and y."""
    ordinals = split << 32 | np.arange(count)
    digits = ordinals[:, None] >> _DIGIT_BITS * np.arange(_ORDINAL_DIGITS)[::-1] & (1 << _DIGIT_BITS) - 1
    return (digits.astype(np.uint8) + ord("@")).view(f"S{_ORDINAL_DIGITS}").ravel()


def _write(options: DuplicateOptions, job: Job, output: Output, item: tuple[int, FileSplit, Piece | None]) -> Part:
    number, split, marks = item
    table = type_table(unpack_all(fetch(job, filter(None, [marks]))))
    marked = (apply_types(batch, table.get(identify(batch)), options) for batch in split.batches())
    return output.write_part(number, (batch.records() for batch in marked))

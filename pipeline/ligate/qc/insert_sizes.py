"""Insert sizes, as Picard's CollectInsertSizeMetrics gives them."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from ligate.qc.histogram import Histogram, count_values
from ligate.reads import flags
from ligate.reads.batch import ReadBatch
from ligate_sink.formats.picard_metrics import Cell

ORIENTATIONS = FR, RF, TANDEM = "FR", "RF", "TANDEM"

# A pair counts once, at its second read.
_LEFT_OUT = (
    flags.UNMAPPED | flags.MATE_UNMAPPED | flags.FIRST_OF_PAIR | flags.SECONDARY | flags.SUPPLEMENTARY | flags.DUPLICATE
)
_RAREST_ORIENTATION = 0.05
_DEVIATIONS_KEPT = 10  # Chimeras would swamp the mean, so the tail is cut at this many median absolute deviations.
_WIDTHS = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)


def orientations(batch: ReadBatch) -> NDArray[np.int64]:
    """Indexes into ORIENTATIONS. They mean nothing for a read whose mate is not on its contig."""
    reverse = batch.flag & flags.REVERSE != 0
    inward = np.where(reverse, batch.mate_start + 1 < batch.end, batch.template_length > 0)
    return np.where(reverse == (batch.flag & flags.MATE_REVERSE != 0), 2, np.where(inward, 0, 1))


def count_insert_sizes(batch: ReadBatch) -> Counter[int]:
    """Pairs by `3 * size + orientation`."""
    counted = (batch.flag & (flags.PAIRED | _LEFT_OUT) == flags.PAIRED) & (batch.template_length != 0)
    keys = 3 * np.abs(batch.template_length.astype(np.int64)) + orientations(batch)
    return count_values(keys[counted & (batch.contig == batch.mate_contig)])


def insert_size_metrics(counts: Counter[int]) -> tuple[list[dict[str, Cell]], dict[str, Histogram]]:
    """A row, and a histogram without its tail, for each orientation that is not rare."""
    rows, histograms = [], {}
    keys = Histogram.of(counts)
    for number, orientation in enumerate(ORIENTATIONS):
        own = keys.values % 3 == number
        sizes = Histogram(keys.values[own] // 3, keys.counts[own])
        if not sizes.total or sizes.total < _RAREST_ORIENTATION * keys.total:
            continue
        deviation = sizes.deviations.median
        kept = histograms[orientation] = sizes.up_to(sizes.median + _DEVIATIONS_KEPT * deviation)
        row: dict[str, Cell] = {
            "MEDIAN_INSERT_SIZE": sizes.median,
            "MODE_INSERT_SIZE": int(sizes.values[sizes.counts.argmax()]),
            "MEDIAN_ABSOLUTE_DEVIATION": deviation,
            "MIN_INSERT_SIZE": sizes.minimum,
            "MAX_INSERT_SIZE": sizes.maximum,
            "MEAN_INSERT_SIZE": kept.mean,
            "STANDARD_DEVIATION": kept.standard_deviation,
            "READ_PAIRS": sizes.total,
            "PAIR_ORIENTATION": orientation,
        }
        rows.append(row | _widths(sizes))
    return rows, histograms


def _widths(sizes: Histogram) -> dict[str, int]:
    """How wide a window around the median, rounded down, must be to hold each share of the pairs."""
    distances = np.abs(sizes.values - math.floor(sizes.median))
    order = np.argsort(distances)
    held = np.cumsum(sizes.counts[order]) / sizes.total
    return {
        f"WIDTH_OF_{share}_PERCENT": 2 * int(distances[order[held.searchsorted(share / 100)]]) + 1 for share in _WIDTHS
    }

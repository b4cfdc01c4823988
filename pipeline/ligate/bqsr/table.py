"""The recalibration table: made from counts, and written and read in GATK's format."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

import ligate_fs
from ligate.bqsr.counts import ERRORS, OBSERVATIONS, GroupCounts, RecalibrationCounts
from ligate.bqsr.covariates import QUALITIES, column_cycle, context_names, cycle_column
from ligate.bqsr.gatk_report import Columns, format_report, format_table, parse_report
from ligate.bqsr.model import empirical_quality, error_rate, quantization_map
from ligate.bqsr.options import BqsrOptions
from ligate.runtime import streams
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.reading.sources import opened

Floats = NDArray[np.float64]

_MISMATCH = "M"
_COVARIATES = "ReadGroupCovariate,QualityScoreCovariate,ContextCovariate,CycleCovariate"
_UNTRAINED = "untrained_read_groups"  # Ours. GATK passes over arguments that it does not know.
_OPTION_NAMES = {
    "low_quality_tail": "low_quality_tail",
    "maximum_cycle_value": "maximum_cycle",
    "mismatches_context_size": "context_size",
    "quantizing_levels": "quantizing_levels",
}
_FIXED_ARGUMENTS = {
    "binary_tag_name": "null",
    "covariate": _COVARIATES,
    "default_platform": "null",
    "deletions_default_quality": "45",
    "force_platform": "null",
    "indels_context_size": "3",
    "insertions_default_quality": "45",
    "mismatches_default_quality": "-1",
    "no_standard_covs": "false",
    "recalibration_report": "null",
    "run_without_dbsnp": "false",
    "solid_nocall_strategy": "THROW_EXCEPTION",
    "solid_recal_mode": "SET_Q_ZERO",
}
_FORMATS = {
    "EmpiricalQuality": "%.4f",
    "EstimatedQReported": "%.4f",
    "Errors": "%.2f",
    **dict.fromkeys(["QualityScore", "Observations", "Count", "QuantizedScore"], "%d"),
}
_RESULTS = "EventType EmpiricalQuality Observations Errors"
_ROW_QUALITIES = np.arange(QUALITIES)


@dataclasses.dataclass(frozen=True, eq=False)
class GroupTable:
    """As GroupCounts, but errors may be fractions, since GATK's optional BAQ spreads them over neighbours."""

    reported_quality: float
    total: Floats
    by_quality: Floats
    by_context: Floats
    by_cycle: Floats
    # Each sum of tables leaves a rounding error in a cell's reported quality, and GATK's estimate is sensitive to it.
    summed_priors: tuple[Floats, ...] = ()

    @classmethod
    def from_counts(cls, counts: GroupCounts) -> "GroupTable":
        by_context = counts.by_context.astype(np.float64)
        by_quality = by_context.sum(axis=2)
        mean_error = np.average(error_rate(_ROW_QUALITIES), weights=by_quality[OBSERVATIONS])
        reported = round(-10 * math.log10(mean_error), 4) + 0.0
        by_cycle = counts.by_cycle.astype(np.float64)
        return cls(reported, by_quality.sum(axis=1), by_quality, by_context[:, :, :-1], by_cycle)

    @property
    def cells(self) -> tuple[Floats, Floats, Floats]:
        """By quality, by context and by cycle, each indexed by OBSERVATIONS or ERRORS, quality and column."""
        return self.by_quality[:, :, None], self.by_context, self.by_cycle

    @property
    def priors(self) -> tuple[Floats, ...]:
        """The reported quality of each of the `cells`."""
        return self.summed_priors or tuple(_ROW_QUALITIES[:, None] + np.zeros(each.shape[1:]) for each in self.cells)

    def __add__(self, other: "GroupTable") -> "GroupTable":
        cells, priors = [], []
        for counts, own in zip(zip(self.cells, other.cells), zip(self.priors, other.priors)):
            width = max(each.shape[-1] for each in own)
            left, right, *own_priors = (_widened(each, width) for each in (*counts, *own))
            cells.append(left + right)
            priors.append(_mean_quality(left[OBSERVATIONS], right[OBSERVATIONS], *own_priors))
        totals = self.total[OBSERVATIONS], other.total[OBSERVATIONS]
        reported = float(_mean_quality(*totals, self.reported_quality, other.reported_quality))
        return GroupTable(reported, self.total + other.total, cells[0][:, :, 0], cells[1], cells[2], tuple(priors))

    def estimates(self, prior: float = -1) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """For each reported quality: its estimate, and what each context and each cycle adds to that."""
        overall = empirical_quality(self.total[:, None], prior if prior > 0 else self.reported_quality)
        base = empirical_quality(self.by_quality, overall)[:, None]
        return base, empirical_quality(self.by_context, base) - base, empirical_quality(self.by_cycle, base) - base


@dataclasses.dataclass(frozen=True, eq=False)
class RecalibrationTable:
    """`untrained` names the read groups that had reads, but none fit for training. They keep their qualities."""

    groups: dict[str, GroupTable]
    options: BqsrOptions
    untrained: frozenset[str] = frozenset()
    name: str = "the recalibration table"
    stored_quantization: tuple[list[int], list[int]] | None = None

    @classmethod
    def from_counts(cls, counts: RecalibrationCounts | None, options: BqsrOptions) -> "RecalibrationTable":
        counts = counts or RecalibrationCounts()
        groups = {key: GroupTable.from_counts(counts.groups[key]) for key in sorted(counts.groups)}
        return cls(groups, options, counts.seen.difference(groups))

    @classmethod
    def gather(cls, tables: Sequence["RecalibrationTable"]) -> "RecalibrationTable":
        """The sum of the tables of scattered intervals, as GatherBQSRReports makes it."""
        groups: dict[str, GroupTable] = {}
        for table in tables:
            if table.options != tables[0].options:
                raise InputError(f"{table.name} and {tables[0].name} were made with different options")
            groups |= {key: groups[key] + group if key in groups else group for key, group in table.groups.items()}
        untrained = frozenset().union(*(table.untrained for table in tables)).difference(groups)
        return cls(groups, tables[0].options, untrained)

    @classmethod
    def load(cls, file: Url | ligate_fs.Source, storage_options: StorageOptions = None) -> "RecalibrationTable":
        """From a file, which may be gzipped."""
        source = opened(file, storage_options)
        return cls.parse(streams.lines(source), source.url)

    @classmethod
    def parse(cls, text: str | Iterable[str], name: str) -> "RecalibrationTable":
        """Rows for insertions and deletions are passed over, as ApplyBQSR does."""
        tables = parse_report(text.splitlines() if isinstance(text, str) else text, name)
        try:
            arguments = dict(zip(tables["Arguments"]["Argument"], tables["Arguments"]["Value"]))
            if arguments.get("covariate", _COVARIATES) != _COVARIATES:
                raise ValueError(f"its covariates are not {_COVARIATES}")
            stated = _OPTION_NAMES.keys() & arguments.keys()
            settings: dict[str, Any] = {_OPTION_NAMES[argument]: int(arguments[argument]) for argument in stated}
            options = BqsrOptions(**settings)
            histogram, levels = (list(map(int, tables["Quantized"][title])) for title in ("Count", "QuantizedScore"))
            if len(levels) != QUALITIES or min(histogram + levels) < 0 or max(levels) >= QUALITIES:
                raise ValueError(f"its quantization map is not of {QUALITIES} qualities")
            untrained = frozenset(map(unquote, filter(None, arguments.get(_UNTRAINED, "").split(","))))
            return cls(_parse_groups(tables, options), options, untrained, name, (histogram, levels))
        except (KeyError, ValueError, OverflowError) as error:
            cause = f"{error} is missing from it, or out of place" if isinstance(error, KeyError) else error
            raise InputError(f"{name} is not a usable recalibration table: {cause}") from error

    @functools.cached_property
    def quantization(self) -> tuple[list[int], list[int]]:
        """The bases at each empirical quality, and the level that each quality maps to."""
        if self.stored_quantization:
            return self.stored_quantization
        histogram = np.zeros(QUALITIES, np.int64)
        for group in self.groups.values():
            qualities = empirical_quality(group.by_quality, group.priors[0][:, 0])
            np.add.at(histogram, qualities, group.by_quality[OBSERVATIONS].astype(np.int64))
        return histogram.tolist(), quantization_map(histogram.tolist(), self.options.quantizing_levels)

    def report(self) -> str:
        """The text that BaseRecalibrator writes."""
        arguments = _FIXED_ARGUMENTS | {key: str(getattr(self.options, ours)) for key, ours in _OPTION_NAMES.items()}
        if self.untrained:
            arguments[_UNTRAINED] = ",".join(map(quote, sorted(self.untrained)))
        totals, qualities, covariates = [], [], []
        for key, group in sorted(self.groups.items()):
            quality = empirical_quality(group.total[:, None], group.reported_quality)[0]
            totals.append((key, _MISMATCH, quality, group.reported_quality, *group.total))
            by_quality, by_context, by_cycle = map(_cells, group.cells, group.priors)
            qualities += [(key, row, *results) for row, _, *results in by_quality]
            contexts = context_names(self.options.context_size)
            cycles = [str(column_cycle(column)) for column in range(group.by_cycle.shape[2])]
            covariates += sorted(
                (key, row, values[column], name, *results)
                for name, values, cells in (("Context", contexts, by_context), ("Cycle", cycles, by_cycle))
                for row, column, *results in cells
            )
        about = "Recalibration argument collection values used in this run"
        levels = list(zip(range(QUALITIES), *self.quantization))
        tables: list[tuple[str, str, str, list[Any]]] = [
            ("Arguments", about, "Argument Value", sorted(arguments.items())),
            ("Quantized", "Quality quantization map", "QualityScore Count QuantizedScore", levels),
            ("RecalTable0", "", "ReadGroup EventType EmpiricalQuality EstimatedQReported Observations Errors", totals),
            ("RecalTable1", "", f"ReadGroup QualityScore {_RESULTS}", qualities),
            ("RecalTable2", "", f"ReadGroup QualityScore CovariateValue CovariateName {_RESULTS}", covariates),
        ]
        return format_report(
            [
                format_table(name, description, {title: _FORMATS.get(title, "%s") for title in titles.split()}, rows)
                for name, description, titles, rows in tables
            ]
        )


def _widened(cells: Floats, width: int) -> Floats:
    return np.pad(cells, [*[(0, 0)] * (cells.ndim - 1), (0, width - cells.shape[-1])])


@functools.partial(np.vectorize, otypes=[float])
def _mean_quality(left: float, right: float, left_quality: float, right_quality: float) -> float:
    """Of two numbers of bases. It uses `math`, which rounds as Java does, whereas NumPy depends on the processor."""
    if not (left and right):
        return left_quality if left else right_quality
    errors = left * math.pow(10, left_quality / -10) + right * math.pow(10, right_quality / -10)
    return -10 * math.log10(errors / (left + right))


def _cells(counts: Floats, priors: Floats) -> Iterator[tuple[Any, ...]]:
    """Row, column and the values of _RESULTS for each cell that was observed."""
    rows, columns = np.nonzero(counts[OBSERVATIONS])
    cells = counts[:, rows, columns]
    qualities = empirical_quality(cells, priors[rows, columns])
    return zip(rows.tolist(), columns.tolist(), [_MISMATCH] * len(rows), qualities.tolist(), *cells.tolist())


def _parse_groups(tables: dict[str, Columns], options: BqsrOptions) -> dict[str, GroupTable]:
    contexts = {name: column for column, name in enumerate(context_names(options.context_size))}
    covariates = list(_rows(tables["RecalTable2"], "QualityScore", "CovariateName", "CovariateValue"))
    cycles = {value: int(value) for _, _, _, name, value in covariates if name == "Cycle"}
    if not all(0 < abs(cycle) <= options.maximum_cycle for cycle in cycles.values()):
        raise ValueError(f"it has a cycle outside 1 to {options.maximum_cycle}")
    columns = {"Context": contexts, "Cycle": {value: cycle_column(cycle) for value, cycle in cycles.items()}}
    widths = len(contexts), 2 * max(map(abs, cycles.values()), default=0)
    rows = {str(quality): quality for quality in range(QUALITIES)}

    groups = {}
    for key, counts, reported in _rows(tables["RecalTable0"], "EstimatedQReported"):
        if not 0 <= float(reported) < QUALITIES:
            raise ValueError(f"{reported} is not a quality")
        by_context, by_cycle = (np.zeros((2, QUALITIES, width)) for width in widths)
        groups[key] = GroupTable(float(reported), np.array(counts), np.zeros((2, QUALITIES)), by_context, by_cycle)
    for key, counts, quality in _rows(tables["RecalTable1"], "QualityScore"):
        groups[key].by_quality[:, rows[quality]] = counts
    for key, counts, quality, name, value in covariates:
        cells = groups[key].by_cycle if name == "Cycle" else groups[key].by_context
        cells[:, rows[quality], columns[name][value]] = counts
    return groups


def _rows(table: Columns, *titles: str) -> Iterator[tuple[Any, ...]]:
    """The read group, (observations, errors) and these columns of each row about mismatches."""
    counts = np.array([table["Observations"], table["Errors"]], np.float64)
    if not (np.isfinite(counts).all() and (counts >= 0).all() and (counts[ERRORS] < counts[OBSERVATIONS] + 1.5).all()):
        raise ValueError("it has a negative count, or more errors than observations")
    rows = zip(table["ReadGroup"], counts.T.tolist(), *(table[title] for title in titles))
    return (row for row, event in zip(rows, table["EventType"]) if event == _MISMATCH)

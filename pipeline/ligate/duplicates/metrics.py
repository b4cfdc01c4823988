"""Picard's duplication metrics, and the file that Picard writes them to."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ligate.reads.flags import MATE_UNMAPPED, PAIRED, SECONDARY, SUPPLEMENTARY, UNMAPPED
from ligate_sink.formats.picard_metrics import metrics_file

if TYPE_CHECKING:
    from ligate_sink.formats.bam.header import BamHeader

# Counts that add up over shards: by (what was counted, library), and by (histogram, size of a set).
Tally: TypeAlias = Counter[tuple[str, int]]

UNKNOWN_LIBRARY = "Unknown Library"
_HISTOGRAMS = ("all_sets", "optical_sets", "non_optical_sets")


class Libraries:
    """The libraries of a header, by name. Reads with no group, or no library in their group, share one."""

    def __init__(self, header: "BamHeader") -> None:
        of_group = [group.get("LB", UNKNOWN_LIBRARY) for group in header.read_groups]
        self.declared = set(of_group)
        self.names = sorted({*of_group, UNKNOWN_LIBRARY})
        number = {name: index for index, name in enumerate(self.names)}
        # The groups that are no index are -1 and -2, so they find the last two entries.
        self._of_group = np.array([number[name] for name in (*of_group, UNKNOWN_LIBRARY, UNKNOWN_LIBRARY)])

    def seeds(self, groups: NDArray[np.int32]) -> NDArray[np.uint64]:
        """A start for a hash, which differs between libraries."""
        return ((self._of_group.astype(np.uint64) + np.uint64(1)) * np.uint64(0xD6E8FEB86659FD93))[groups]

    def tally(self, what: str, groups: NDArray[np.int32]) -> Tally:
        counts = np.bincount(self._of_group[groups]).tolist()
        return Counter({(what, library): count for library, count in enumerate(counts) if count})

    def tally_records(self, flag: NDArray[np.uint16], groups: NDArray[np.int32], suffix: str = "") -> Tally:
        """Each record counts once, as the first of these kinds that fits."""
        left = np.ones(len(flag), np.bool_)
        tally: Tally = Counter()
        for kind, fits in (
            ("unmapped", flag & UNMAPPED != 0),
            ("secondary", flag & (SECONDARY | SUPPLEMENTARY) != 0),
            ("unpaired", flag & (PAIRED | MATE_UNMAPPED) != PAIRED),
            ("paired", True),
        ):
            tally += self.tally(kind + suffix, groups[left & fits])
            left &= np.logical_not(fits)
        return tally


@dataclasses.dataclass(frozen=True)
class LibraryMetrics:
    """The fields are Picard's columns, in its order."""

    library: str
    unpaired_reads_examined: int
    read_pairs_examined: int
    secondary_or_supplementary_rds: int
    unmapped_reads: int
    unpaired_read_duplicates: int
    read_pair_duplicates: int
    read_pair_optical_duplicates: int

    @property
    def examined(self) -> int:
        return self.unpaired_reads_examined + 2 * self.read_pairs_examined

    @property
    def duplicates(self) -> int:
        return self.unpaired_read_duplicates + 2 * self.read_pair_duplicates

    @property
    def percent_duplication(self) -> float:
        """A fraction, despite Picard's name for it."""
        return self.duplicates / self.examined if self.examined else 0.0

    @property
    def distinct_pairs(self) -> int:
        return self.read_pairs_examined - self.read_pair_duplicates

    @property
    def estimated_library_size(self) -> int | None:
        """The number of molecules from which this many draws would give this many distinct pairs (Lander-Waterman)."""
        drawn, distinct = self.read_pairs_examined - self.read_pair_optical_duplicates, self.distinct_pairs
        if not 0 < distinct < drawn:
            return None

        def too_few(ratio: float) -> bool:
            return 1 / ratio - 1 + math.exp(-drawn / (ratio * distinct)) > 0

        low, high = 1.0, 100.0
        while too_few(high):
            high *= 10
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if too_few(middle) else (low, middle)
        return int(distinct * (low + high) / 2)


@dataclasses.dataclass(frozen=True)
class DuplicateMetrics:
    libraries: list[LibraryMetrics]
    set_sizes: dict[str, dict[int, int]]  # How many sets of pairs have each size, for each of Picard's histograms.

    @classmethod
    def from_tally(cls, tally: Tally, libraries: Libraries) -> "DuplicateMetrics":
        rows = []
        for index, name in enumerate(libraries.names):
            counts = (
                tally["unpaired", index],
                tally["paired", index] // 2,
                tally["secondary", index],
                tally["unmapped", index],
                tally["unpaired duplicates", index],
                tally["paired duplicates", index] // 2,
                tally["read_pair_optical_duplicates", index],
            )
            if name in libraries.declared or any(counts) or tally["paired", index]:
                rows.append(LibraryMetrics(name, *counts))
        sizes = {name: {size: n for (kind, size), n in sorted(tally.items()) if kind == name} for name in _HISTOGRAMS}
        return cls(rows, {name: histogram for name, histogram in sizes.items() if histogram})

    @property
    def duplicates(self) -> int:
        """How many primary mapped reads are duplicates."""
        return sum(library.duplicates for library in self.libraries)

    @property
    def fraction(self) -> float:
        return self.duplicates / max(sum(library.examined for library in self.libraries), 1)

    def report(self, command_line: str = "") -> str:
        """Picard's metrics file. MultiQC takes the sample's name from an `INPUT=` in `command_line`."""
        columns = [field.name for field in dataclasses.fields(LibraryMetrics)]
        columns += ["percent_duplication", "estimated_library_size"]
        rows = [{column.upper(): getattr(library, column) for column in columns} for library in self.libraries]
        found: dict[str, Mapping[int, float]] = {**self._coverage_gains(), **self.set_sizes}
        # Picard writes these bins as 1.0, 2.0 and so on.
        histograms = {name: {Decimal(f"{size}.0"): n for size, n in bins.items()} for name, bins in found.items()}
        title = "BIN" if "CoverageMult" in histograms else "set_size"
        command_line = f"MarkDuplicates {command_line}".rstrip()
        return metrics_file(command_line, "picard.sam.DuplicationMetrics", rows, title, histograms, bin_type="Double")

    def _coverage_gains(self) -> dict[str, dict[int, float]]:
        """How many times the distinct pairs so many times the sequencing would yield; for a lone library only."""
        if len(self.libraries) != 1 or not (size := self.libraries[0].estimated_library_size):
            return {}
        pairs, distinct = self.libraries[0].read_pairs_examined, self.libraries[0].distinct_pairs
        return {
            "CoverageMult": {times: size * (1 - math.exp(-times * pairs / size)) / distinct for times in range(1, 101)}
        }

"""A sample's figures, and the files in which MultiQC finds them."""

import dataclasses
import json
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ligate.qc import coverage, file_names
from ligate.qc.flagstat import duplicate_share, flagstat
from ligate.qc.histogram import Histogram, ratio
from ligate.qc.sex import InferredSex
from ligate.qc.variants import VariantCounts, stats_file, variant_summary
from ligate_sink.formats.picard_metrics import Cell, metrics_file

if TYPE_CHECKING:
    from ligate.duplicates.metrics import DuplicateMetrics

_SUMMARY_VERSION = 1
_DEPTHS = (10, 20, 30)
_PERCENT = {"suffix": "%", "min": 0, "max": 100, "format": "{:.1f}"}
_COUNT = {"format": "{:,.0f}"}
_RATIO = {"format": "{:.2f}"}
_COLUMNS: dict[str, dict[str, Any]] = {
    "reads": {"title": "Reads", **_COUNT},
    "percent_aligned": {"title": "Aligned", **_PERCENT},
    "percent_duplicates": {"title": "Duplicates", **_PERCENT},
    "median_insert_size": {"title": "Median insert"},
    "mean_coverage": {"title": "Mean depth"},
    "median_coverage": {"title": "Median depth"},
    **{f"percent_{depth}x": {"title": f"At {depth}x", **_PERCENT} for depth in _DEPTHS},
    "sex": {"title": "Sex"},
    "x_ratio": {"title": "X depth ratio", **_RATIO},
    "snvs": {"title": "SNVs", **_COUNT},
    "indels": {"title": "Indels", **_COUNT},
    "ti_tv": {"title": "Ti/Tv", **_RATIO},
    "het_hom": {"title": "Het/hom", **_RATIO},
}


@dataclasses.dataclass(frozen=True)
class QcResults:
    """Rows have Picard's column names. Depths are bases by depth, for each contig with reads and then for "total"."""

    flags: Counter[int]
    alignment: list[dict[str, Cell]]
    insert_sizes: list[dict[str, Cell]]
    insert_histograms: dict[str, Histogram]
    genome_depths: dict[str, Histogram]
    target_depths: dict[str, Histogram] | None
    sex: InferredSex
    variants: VariantCounts
    called_samples: list[str] | None  # None if nothing was called.

    @property
    def depths(self) -> dict[str, Histogram]:
        """Of the targets, if there are any."""
        return self.target_depths or self.genome_depths

    def summary(self) -> dict[str, Any]:
        """The headline figures. One that does not apply, such as the insert size of single reads, is left out."""
        depths = self.depths["total"]
        rows: list[dict[str, Any]] = [row for row in self.alignment if row["CATEGORY"] in ("PAIR", "UNPAIRED")]
        reads, passed, aligned = (
            sum(row[key] for row in rows) for key in ("TOTAL_READS", "PF_READS", "PF_READS_ALIGNED")
        )
        commonest = max(self.insert_sizes, key=lambda row: row["READ_PAIRS"] or 0, default={})
        duplicates = duplicate_share(self.flags)
        figures = {
            "reads": reads,
            "percent_aligned": 100 * ratio(aligned, passed),
            "percent_duplicates": duplicates and 100 * duplicates,
            "median_insert_size": commonest.get("MEDIAN_INSERT_SIZE"),
            "mean_coverage": depths.mean,
            "median_coverage": depths.median,
            **{f"percent_{depth}x": 100 * ratio(depths.at_least(depth), depths.total) for depth in _DEPTHS},
            "sex": self.sex.sex or "unknown",
            "x_ratio": self.sex.x_ratio,
            **({} if self.called_samples is None else variant_summary(self.variants)),
        }
        return {name: value for name, value in figures.items() if value is not None}

    def plots(self) -> dict[str, Any]:
        """Plain data for charts. A series is a pair of lists: x, then y."""
        *contigs, (_, total) = self.depths.items()
        return {
            "summary": self.summary(),
            "sex_evidence": self.sex.evidence,
            "coverage_of": "targets" if self.target_depths else "genome",
            "bases_by_depth": _series(total),
            "mean_depth_by_contig": [[name for name, _ in contigs], [depths.mean for _, depths in contigs]],
            "pairs_by_insert_size": {name: _series(sizes) for name, sizes in self.insert_histograms.items()},
            "alignment": self.alignment,
            "substitutions": {key: count for (kind, key, _), count in sorted(self.variants.items()) if kind == "ST"},
            "indels_by_length": _series(
                Histogram.of({length: count for (kind, _, length), count in self.variants.items() if kind == "IDD"})
            ),
        }

    def files(self, name: str, duplicates: "DuplicateMetrics | None" = None) -> dict[str, str]:
        """The text of each file, by what follows the prefix in its name. MultiQC will call the sample `name`."""
        given = f"INPUT={'_'.join(name.split())} by ligate"
        sizes = {f"All_Reads.{key.lower()}_count": pairs.as_dict() for key, pairs in self.insert_histograms.items()}
        files = {
            file_names.SUMMARY: _summary_file(name, self.summary()),
            file_names.FLAGS: flagstat(self.flags),
            file_names.ALIGNMENT: metrics_file(
                f"CollectAlignmentSummaryMetrics {given}", "picard.analysis.AlignmentSummaryMetrics", self.alignment
            ),
            file_names.INSERT_SIZES: metrics_file(
                f"CollectInsertSizeMetrics {given}",
                "picard.analysis.InsertSizeMetrics",
                self.insert_sizes,
                "insert_size",
                sizes,
            ),
            file_names.COVERAGE: coverage.summary_file(self.genome_depths, self.target_depths),
            file_names.GENOME_DEPTHS: coverage.distribution_file(self.genome_depths),
        }
        if self.target_depths:
            files[file_names.TARGET_DEPTHS] = coverage.distribution_file(self.target_depths)
        if duplicates:
            files[file_names.DUPLICATES] = duplicates.report(given)
        if self.called_samples is not None:
            files[file_names.VARIANTS] = stats_file(self.variants, name, self.called_samples)
        return files


def _summary_file(name: str, figures: Mapping[str, Any]) -> str:
    """A table in MultiQC's format for custom content."""
    content = {
        "version": _SUMMARY_VERSION,
        "id": "ligate_summary",
        "section_name": "ligate",
        "description": "Reads, coverage, inferred sex and variants of each sample.",
        "plot_type": "table",
        "pconfig": {"id": "ligate_summary_table", "title": "ligate: Summary"},
        "headers": _COLUMNS,
        "data": {name: figures},
    }
    return json.dumps(content, indent=1) + "\n"


def _series(histogram: Histogram) -> list[list[int]]:
    return [histogram.values.tolist(), histogram.counts.tolist()]

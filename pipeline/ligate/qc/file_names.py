"""What follows the user's prefix in the name of each QC file. MultiQC finds some of them by these endings."""

from ligate_fs.errors import InputError
from ligate_fs.paths import Url

SUMMARY = ".summary_mqc.json"
FLAGS = ".flagstat"
ALIGNMENT = ".alignment_summary_metrics"
INSERT_SIZES = ".insert_size_metrics"
COVERAGE = ".mosdepth.summary.txt"
GENOME_DEPTHS = ".mosdepth.global.dist.txt"
TARGET_DEPTHS = ".mosdepth.region.dist.txt"
DUPLICATES = ".duplicate_metrics"
VARIANTS = ".bcftools_stats.txt"


def sample_name(prefix: Url) -> str:
    """What MultiQC will call the sample."""
    if (name := str(prefix).rpartition("/")[2]) in ("", ".", ".."):
        raise InputError(f"--qc {prefix} is a folder. Add the start of the files' names, as in --qc qc/NA12878")
    return name


def qc_files(prefix: Url | None, *, targets: bool, duplicates: bool = False, calls: bool = False) -> list[str]:
    """The files that a command will write."""
    if prefix is None:
        return []
    sample_name(prefix)
    optional = {TARGET_DEPTHS: targets, DUPLICATES: duplicates, VARIANTS: calls}
    endings = [SUMMARY, FLAGS, ALIGNMENT, INSERT_SIZES, COVERAGE, GENOME_DEPTHS, *filter(optional.get, optional)]
    return [f"{prefix}{ending}" for ending in endings]

"""The options of joint genotyping, combining and reblocking, with GATK's spellings and defaults."""

import dataclasses
import itertools
from typing import Any

from ligate.genotyping.options import GenotypingOptions
from ligate.runtime.options import StageOptions, declared, option
from ligate_fs.errors import InputError


@dataclasses.dataclass(frozen=True)
class MergeOptions(StageOptions):
    annotation_group: tuple[str, ...] = option(
        (),
        "-G",
        "--annotation-group",
        help="AS_StandardAnnotation adds the allele-specific annotations, which the gVCFs must have too.",
        choices=("StandardAnnotation", "StandardHCAnnotation", "AS_StandardAnnotation"),
    )
    call_genotypes: bool = option(False, "--call-genotypes", help="Keep the gVCFs' own genotypes while merging.")

    @property
    def allele_specific(self) -> bool:
        return "AS_StandardAnnotation" in self.annotation_group


@dataclasses.dataclass(frozen=True)
class CombineOptions(MergeOptions):
    break_bands_at_multiples_of: int = option(
        0, "--break-bands-at-multiples-of", help="Start a new block at every multiple of this position.", minimum=0
    )
    convert_to_base_pair_resolution: bool = option(
        False, "--convert-to-base-pair-resolution", help="Write a record for every position."
    )


@dataclasses.dataclass(frozen=True)
class GenotypeOptions(MergeOptions, GenotypingOptions):
    dbsnp: str | None = option(None, "-D", "--dbsnp", help="A VCF whose IDs the calls get.", role="input")
    annotation: tuple[str, ...] = option(
        (), "-A", "--annotation", help="StrandBiasBySample keeps each sample's SB.", choices=("StrandBiasBySample",)
    )
    include_non_variant_sites: bool = option(
        False, "-all-sites", "--include-non-variant-sites", help="Write every position at which a sample has data."
    )
    only_output_calls_starting_in_intervals: bool = option(
        False, "--only-output-calls-starting-in-intervals", help="Leave out deletions that only reach into -L."
    )
    merge_input_intervals: bool = option(
        False, "--merge-input-intervals", help="Also genotype what lies between the intervals of a contig."
    )


def _threshold(default: float, kind: str, bound: str, key: str) -> Any:
    words = f"{'Lowest' if bound == 'min' else 'Highest'} {key} of {'a SNV' if kind == 'snv' else 'an indel'}"
    flag = key.replace("RankSum", "-rank-sum").replace("ReadPos", "read-pos").lower()
    return option(default, f"--{kind}-{bound}-{flag}", help=f"{words} that passes --hard-filter.")


@dataclasses.dataclass(frozen=True)
class HardFilters(StageOptions):
    """The thresholds are those that GATK recommends."""

    hard_filter: bool = option(False, "--hard-filter", help="Fill FILTER by the thresholds below.")
    snv_min_qd: float = _threshold(2.0, "snv", "min", "QD")
    snv_min_qual: float = _threshold(30.0, "snv", "min", "QUAL")
    snv_max_sor: float = _threshold(3.0, "snv", "max", "SOR")
    snv_max_fs: float = _threshold(60.0, "snv", "max", "FS")
    snv_min_mq: float = _threshold(40.0, "snv", "min", "MQ")
    snv_min_mq_rank_sum: float = _threshold(-12.5, "snv", "min", "MQRankSum")
    snv_min_read_pos_rank_sum: float = _threshold(-8.0, "snv", "min", "ReadPosRankSum")
    indel_min_qd: float = _threshold(2.0, "indel", "min", "QD")
    indel_min_qual: float = _threshold(30.0, "indel", "min", "QUAL")
    indel_max_fs: float = _threshold(200.0, "indel", "max", "FS")
    indel_min_read_pos_rank_sum: float = _threshold(-20.0, "indel", "min", "ReadPosRankSum")

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in declared(self):
            if not self.hard_filter and getattr(self, field.name) != field.default:
                raise InputError(f"{field.metadata['option'].flags[0]} is a threshold of --hard-filter: add that")


@dataclasses.dataclass(frozen=True)
class ReblockOptions(StageOptions):
    gvcf_gq_bands: tuple[int, ...] = option(
        (20, 100),
        "-GQB",
        "--gvcf-gq-bands",
        help="Exclusive upper bound of a GQ band; repeat it in rising order.",
        minimum=1,
        maximum=100,
    )
    floor_blocks: bool = option(False, "--floor-blocks", help="Give blocks their band's lowest GQ and no PL.")
    do_qual_score_approximation: bool = option(
        False, "-do-qual-approx", "--do-qual-score-approximation", help="Add QUALapprox and VarDP, also by allele."
    )
    rgq_threshold_to_no_call: float = option(
        0.0, "-rgq-threshold", "--rgq-threshold-to-no-call", help="Variants of a lower PL for 0/0 become blocks."
    )
    tree_score_threshold_to_no_call: float = option(
        0.0, "--tree-score-threshold-to-no-call", help="Variants of a lower TREE_SCORE become blocks."
    )
    keep_all_alts: bool = option(False, "--keep-all-alts", help="Keep the ALT alleles that are not called.")
    annotations_to_keep: tuple[str, ...] = option((), "--annotations-to-keep", help="An INFO key to keep.")
    format_annotations_to_remove: tuple[str, ...] = option(
        (), "--format-annotations-to-remove", help="A FORMAT key to remove."
    )
    keep_site_filters: bool = option(False, "-keep-filters", "--keep-site-filters", help="Keep variants' FILTER.")
    add_site_filters_to_genotype: bool = option(
        False, "--add-site-filters-to-genotype", help="Copy a variant's FILTER to its FT."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.gvcf_gq_bands or any(low >= high for low, high in itertools.pairwise(self.gvcf_gq_bands)):
            raise InputError(f"--gvcf-gq-bands must rise, but are {', '.join(map(str, self.gvcf_gq_bands))}")

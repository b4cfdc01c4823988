"""The caller's options, with GATK HaplotypeCaller's spellings and defaults."""

import dataclasses
import itertools

from ligate.genotyping.options import GenotypingOptions
from ligate.runtime.options import option
from ligate_fs.errors import InputError

# The fields that `Caller.candidates` does not depend on: changing them needs only `Caller.genotype` again.
GENOTYPING_OPTIONS = frozenset({"stand_call_conf"})

# GATK's names for annotations and their groups.
ANNOTATION_GROUPS = {
    "StandardAnnotation": (
        *("BaseQualityRankSumTest", "ChromosomeCounts", "Coverage", "DepthPerAlleleBySample", "ExcessHet"),
        *("FisherStrand", "InbreedingCoeff", "MappingQualityRankSumTest", "QualByDepth", "RMSMappingQuality"),
        *("ReadPosRankSumTest", "StrandOddsRatio"),
    ),
    "StandardHCAnnotation": ("DepthPerSampleHC",),
    "AS_StandardAnnotation": (
        *("AS_BaseQualityRankSumTest", "AS_FisherStrand", "AS_InbreedingCoeff", "AS_MappingQualityRankSumTest"),
        *("AS_QualByDepth", "AS_RMSMappingQuality", "AS_ReadPosRankSumTest", "AS_StrandOddsRatio"),
    ),
}
_IN_NO_GROUP = "AlleleFraction", "ClippingRankSumTest", "MappingQualityZero", "StrandBiasBySample"
_ANNOTATIONS = sorted(itertools.chain(_IN_NO_GROUP, *ANNOTATION_GROUPS.values()))
_NOT_IN_GVCF = {"ChromosomeCounts", "FisherStrand", "QualByDepth", "StrandOddsRatio"}
HIGHEST_PLOIDY = 256


@dataclasses.dataclass(frozen=True)
class CallerOptions(GenotypingOptions):
    # What is written
    emit_ref_confidence: str = option(
        "NONE",
        "-ERC",
        "--emit-ref-confidence",
        help="Also describe the positions without a variant: in blocks (GVCF) or one by one.",
        choices=("NONE", "GVCF", "BP_RESOLUTION"),
    )
    gvcf_gq_bands: tuple[int, ...] = option(
        (*range(1, 61), 70, 80, 90, 99),
        "-GQB",
        "--gvcf-gq-bands",
        help="Exclusive upper bound of a gVCF GQ band; repeat it in rising order.",
        minimum=1,
        maximum=100,
    )
    floor_blocks: bool = option(False, "--floor-blocks", help="Give gVCF blocks their band's lowest GQ and no PL.")
    do_not_run_physical_phasing: bool = option(False, "--do-not-run-physical-phasing", help="Leave a gVCF unphased.")
    sample_name: str | None = option(None, "-ALIAS", "--sample-name", help="Call only this sample of the input.")
    output_mode: str = option(
        "EMIT_VARIANTS_ONLY",
        "--output-mode",
        help="Also write the assembled sites that are surely not variant, or all of them.",
        choices=("EMIT_VARIANTS_ONLY", "EMIT_ALL_CONFIDENT_SITES", "EMIT_ALL_ACTIVE_SITES"),
    )
    alleles: str | None = option(
        None, "--alleles", help="A VCF of alleles to genotype whatever the evidence.", role="input"
    )
    force_call_filtered_alleles: bool = option(
        False,
        "--genotype-filtered-alleles",
        "--force-call-filtered-alleles",
        help="Use the records of --alleles that fail a filter too.",
    )
    bam_output: str | None = option(
        None, "-bamout", "--bam-output", help="Write the haplotypes, and the reads as realigned to them.", role="output"
    )
    bam_writer_type: str = option(
        "CALLED_HAPLOTYPES",
        "--bam-writer-type",
        help="Which haplotypes -bamout holds.",
        choices=("ALL_POSSIBLE_HAPLOTYPES", "CALLED_HAPLOTYPES", "NO_HAPLOTYPES", "CALLED_HAPLOTYPES_NO_READS"),
    )

    # Annotations
    dbsnp: str | None = option(
        None, "-D", "--dbsnp", help="A VCF of known variants, whose IDs the calls are given.", role="input"
    )
    annotation_group: tuple[str, ...] = option(
        (), "-G", "--annotation-group", help="Add a group of annotations.", choices=tuple(ANNOTATION_GROUPS)
    )
    annotation: tuple[str, ...] = option(
        (), "-A", "--annotation", help="Add an annotation.", choices=_ANNOTATIONS, metavar="NAME"
    )
    annotations_to_exclude: tuple[str, ...] = option(
        (), "-AX", "--annotations-to-exclude", help="Leave an annotation out.", choices=_ANNOTATIONS, metavar="NAME"
    )
    disable_tool_default_annotations: bool = option(
        False, "--disable-tool-default-annotations", help="Write only the annotations that -G and -A name."
    )

    # Genotyping
    sample_ploidy: int = option(
        2, "-ploidy", "--sample-ploidy", help="Copies per sample.", minimum=1, maximum=HIGHEST_PLOIDY
    )
    ploidy_regions: str | None = option(
        None, "--ploidy-regions", help="A BED file whose fourth column is the ploidy of that region.", role="input"
    )
    sex: str | None = option(
        None,
        "--sex",
        help="Call X and Y of a male as haploid outside the pseudoautosomal regions, and leave out a female's Y.",
        choices=("male", "female", "auto"),
    )
    contamination_fraction_to_filter: float = option(
        0.0,
        "-contamination",
        "--contamination-fraction-to-filter",
        help="Share of the reads that come from another individual, and are set aside at each site.",
        minimum=0,
        maximum=1,
    )
    max_mnp_distance: int = option(
        0, "-mnp-dist", "--max-mnp-distance", help="Join a haplotype's SNVs up to this far apart.", minimum=0
    )
    disable_spanning_event_genotyping: bool = option(
        False, "--disable-spanning-event-genotyping", help="Count an upstream deletion as REF, not as the * allele."
    )
    indel_size_to_eliminate_in_ref_model: int = option(
        10,
        "--indel-size-to-eliminate-in-ref-model",
        help="Longest indel that a read must rule out to support the reference.",
        minimum=1,
        maximum=1000,
    )

    # Reads
    minimum_mapping_quality: int = option(
        20, "--minimum-mapping-quality", help="Drop reads of lower MAPQ.", minimum=0, maximum=254
    )
    mapping_quality_threshold_for_genotyping: int = option(
        20,
        "--mapping-quality-threshold-for-genotyping",
        help="Reads of lower MAPQ are assembled, but are no evidence for a genotype.",
        minimum=0,
        maximum=254,
    )
    max_reads_per_alignment_start: int = option(
        50, "--max-reads-per-alignment-start", help="Most reads kept per start position; 0 keeps all.", minimum=0
    )
    min_base_quality_score: int = option(
        10, "-mbq", "--min-base-quality-score", help="Lowest base quality used in assembly.", minimum=0, maximum=93
    )
    dont_use_soft_clipped_bases: bool = option(False, "--dont-use-soft-clipped-bases", help="Drop soft-clipped bases.")
    do_not_correct_overlapping_quality: bool = option(
        False, "--do-not-correct-overlapping-quality", help="Keep the qualities where two mates overlap."
    )

    # Regions and assembly
    active_probability_threshold: float = option(
        0.002, "--active-probability-threshold", help="Activity above which a position is active.", minimum=0, maximum=1
    )
    min_assembly_region_size: int = option(
        50, "--min-assembly-region-size", help="Shortest piece cut from a long active run.", minimum=1, maximum=10_000
    )
    max_assembly_region_size: int = option(
        300, "--max-assembly-region-size", help="Longest region.", minimum=1, maximum=10_000
    )
    assembly_region_padding: int = option(
        100, "--assembly-region-padding", help="Bases added on each side of a region.", minimum=0, maximum=2000
    )
    kmer_size: tuple[int, ...] = option(
        (10, 25), "--kmer-size", help="K-mer size of an assembly graph; may be repeated.", minimum=3, maximum=200
    )
    min_pruning: int = option(2, "--min-pruning", help="Reads needed to keep a branch of the graph.", minimum=0)
    min_dangling_branch_length: int = option(
        4, "--min-dangling-branch-length", help="Shortest loose end that is joined to the reference.", minimum=0
    )
    max_num_haplotypes_in_population: int = option(
        128, "--max-num-haplotypes-in-population", help="Most haplotypes per graph.", minimum=1, maximum=10_000
    )
    dont_increase_kmer_sizes_for_cycles: bool = option(
        False, "--dont-increase-kmer-sizes-for-cycles", help="Try no larger k-mers when every graph fails."
    )
    allow_non_unique_kmers_in_ref: bool = option(
        False, "--allow-non-unique-kmers-in-ref", help="Use a graph even if the reference repeats one of its k-mers."
    )

    # Read likelihoods
    pcr_indel_model: str = option(
        "CONSERVATIVE",
        "--pcr-indel-model",
        help="How far indels in repeats are put down to PCR. Use NONE for PCR-free libraries.",
        choices=("NONE", "HOSTILE", "AGGRESSIVE", "CONSERVATIVE"),
    )
    base_quality_score_threshold: int = option(
        18, "--base-quality-score-threshold", help="Lower base qualities count as 6.", minimum=6, maximum=93
    )
    pair_hmm_gap_continuation_penalty: int = option(
        10, "--pair-hmm-gap-continuation-penalty", help="Phred cost of extending a gap.", minimum=1, maximum=93
    )
    phred_scaled_global_read_mismapping_rate: int = option(
        45,
        "--phred-scaled-global-read-mismapping-rate",
        help="Most that one read can count against a haplotype; negative for no limit.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(low >= high for low, high in itertools.pairwise(self.gvcf_gq_bands)):
            raise InputError(f"--gvcf-gq-bands must rise, but are {', '.join(map(str, self.gvcf_gq_bands))}")
        if self.min_assembly_region_size > self.max_assembly_region_size:
            raise InputError("--min-assembly-region-size must not exceed --max-assembly-region-size")
        if self.floor_blocks and self.emit_ref_confidence != "GVCF":
            raise InputError("--floor-blocks changes gVCF blocks, so it needs -ERC GVCF")
        if self.phred_scaled_global_read_mismapping_rate == 0:
            raise InputError("--phred-scaled-global-read-mismapping-rate must not be 0: no read would count")
        if self.max_genotype_count <= self.sample_ploidy:
            raise InputError("--max-genotype-count must exceed --sample-ploidy")
        if not self.kmer_size:
            raise InputError("--kmer-size needs at least one value")
        if both := set(self.annotation) & set(self.annotations_to_exclude):
            raise InputError(f"{min(both)} is given to both -A and -AX")
        if not self.reference_confidence and any(name.startswith("AS_") for name in self.annotations):
            raise InputError("Allele-specific annotations are written to a gVCF only: add -ERC GVCF")
        if self.sex is not None and self.sample_ploidy != 2:
            raise InputError("--sex is for diploid samples. With another -ploidy, use --ploidy-regions")

    @property
    def annotations(self) -> set[str]:
        """The names of those that are written."""
        groups = () if self.disable_tool_default_annotations else ("StandardAnnotation", "StandardHCAnnotation")
        names = set(self.annotation).union(*(ANNOTATION_GROUPS[group] for group in (*groups, *self.annotation_group)))
        names -= set(self.annotations_to_exclude)
        return names - _NOT_IN_GVCF | {"StrandBiasBySample"} if self.reference_confidence else names

    @property
    def reference_confidence(self) -> bool:
        return self.emit_ref_confidence != "NONE"

    @property
    def physical_phasing(self) -> bool:
        return self.reference_confidence and self.sample_ploidy == 2 and not self.do_not_run_physical_phasing

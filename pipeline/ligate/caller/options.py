"""The caller's options, with GATK HaplotypeCaller's spellings and defaults."""

import dataclasses
import itertools

from ligate.runtime.options import StageOptions, option
from ligate_fs.errors import InputError

# The fields that `Caller.candidates` does not depend on: changing them needs only `Caller.genotype` again.
GENOTYPING_OPTIONS = frozenset({"stand_call_conf"})


@dataclasses.dataclass(frozen=True)
class CallerOptions(StageOptions):
    # What is written
    stand_call_conf: float = option(
        30.0,
        "-stand-call-conf",
        "--standard-min-confidence-threshold-for-calling",
        help="Lowest QUAL at which a site is written. A gVCF uses 0.",
        minimum=0,
    )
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

    # Genotyping
    sample_ploidy: int = option(2, "-ploidy", "--sample-ploidy", help="Copies per sample.", minimum=1, maximum=256)
    heterozygosity: float = option(0.001, "--heterozygosity", help="Prior for a SNV.", minimum=1e-12, maximum=1)
    indel_heterozygosity: float = option(
        0.000125, "--indel-heterozygosity", help="Prior for an indel.", minimum=1e-12, maximum=1
    )
    heterozygosity_stdev: float = option(
        0.01, "--heterozygosity-stdev", help="Standard deviation of both priors.", minimum=1e-6, maximum=1
    )
    max_alternate_alleles: int = option(6, "--max-alternate-alleles", help="Most ALT alleles at a site.", minimum=1)
    max_genotype_count: int = option(
        1024, "--max-genotype-count", help="Most genotypes weighed at a site.", minimum=3, maximum=100_000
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

    @property
    def reference_confidence(self) -> bool:
        return self.emit_ref_confidence != "NONE"

    @property
    def physical_phasing(self) -> bool:
        return self.reference_confidence and self.sample_ploidy == 2 and not self.do_not_run_physical_phasing

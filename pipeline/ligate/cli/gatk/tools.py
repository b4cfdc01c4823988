"""Each tool of GATK that ligate stands in for, and how its options differ from those of ligate's command."""

from collections.abc import Mapping
from typing import NamedTuple


class Tool(NamedTuple):
    """Options are passed on by name. So only those that ligate spells otherwise, or lacks, are listed here."""

    command: str  # module:name, under ligate.cli
    renamed: Mapping[str, str] = {}
    always: tuple[str, ...] = ()
    indexes: bool = True  # Whether it indexes its output unasked.
    spark: bool = False


_PICARD = {"INPUT": "I", "OUTPUT": "O", "REFERENCE_SEQUENCE": "R", "COMPRESSION_LEVEL": "compression-level"}
_MARK_DUPLICATES = _PICARD | {
    "METRICS_FILE": "M",
    "OPTICAL_DUPLICATE_PIXEL_DISTANCE": "optical-duplicate-pixel-distance",
    "DUPLICATE_SCORING_STRATEGY": "DS",
    "TAGGING_POLICY": "duplicate-tagging-policy",
    "REMOVE_DUPLICATES": "remove-all-duplicates",
    "REMOVE_SEQUENCING_DUPLICATES": "remove-sequencing-duplicates",
}
_TO_TABLE = {"O": "table", "output": "table"}
_GATHER = _PICARD | {"REORDER_INPUT_BY_FIRST_VARIANT": "sort", "RI": "sort"}

TOOLS = {
    "MarkDuplicates": Tool("gatk.steps:mark_duplicates", _MARK_DUPLICATES, indexes=False),
    "MarkDuplicatesSpark": Tool("germline:markdup", spark=True),
    "SortSam": Tool("gatk.steps:sort_sam", _PICARD, indexes=False),
    "BaseRecalibrator": Tool("germline:bqsr", _TO_TABLE),
    "BaseRecalibratorSpark": Tool("germline:bqsr", _TO_TABLE, spark=True),
    "GatherBQSRReports": Tool("gatk.steps:gather_bqsr_reports"),
    "ApplyBQSR": Tool("germline:apply_bqsr", always=("--drop-malformed",)),
    "ApplyBQSRSpark": Tool("germline:apply_bqsr", always=("--drop-malformed",), spark=True),
    "HaplotypeCaller": Tool("germline:call"),
    "ReadsPipelineSpark": Tool("germline:run", spark=True),
    "ReblockGVCF": Tool("gatk.steps:reblock_gvcf"),
    "GenotypeGVCFs": Tool("gatk.steps:genotype_gvcfs"),
    "CombineGVCFs": Tool("gatk.steps:combine_gvcfs"),
    "GatherBamFiles": Tool("merge:merge", _GATHER, indexes=False),
    "GatherVcfs": Tool("merge:merge", _GATHER),
    "GatherVcfsCloud": Tool("merge:merge"),
    "MergeVcfs": Tool("merge:merge", _PICARD | {"SEQUENCE_DICTIONARY": "D"}, always=("--interleave",)),
}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


INDEX_SWITCHES = {
    "reads": _names("create-output-bam-index OBI CREATE_INDEX"),
    "variants": _names("create-output-variant-index OVI CREATE_INDEX"),
}
MD5_SWITCHES = {
    "reads": _names("create-output-bam-md5 OBM CREATE_MD5_FILE"),
    "variants": _names("create-output-variant-md5 OVM CREATE_MD5_FILE"),
}
PROVENANCE_SWITCHES = _names("add-output-sam-program-record add-output-vcf-command-line")

REWRITTEN = dict.fromkeys([("READ_NAME_REGEX", "null"), ("read-name-regex", "null")], "no-optical-duplicates")
"""An option with one value that is a switch of ligate's."""

HARMLESS = _names(
    """
    java-options tmp-dir TMP_DIR verbosity VERBOSITY QUIET seconds-between-progress-updates progress-logger-frequency
    VALIDATION_STRINGENCY read-validation-stringency VS lenient LE disable-sequence-dictionary-validation
    MAX_RECORDS_IN_RAM SORTING_COLLECTION_SIZE_RATIO MAX_FILE_HANDLES_FOR_READ_ENDS_MAP MAX_FILE_HANDLES
    MAX_SEQUENCES_FOR_DISK_READ_ENDS_MAP MAX_SEQS COMPRESSION_LEVEL REFERENCE_SEQUENCE R reference
    use-jdk-deflater jdk-deflater USE_JDK_DEFLATER use_jdk_deflater
    use-jdk-inflater jdk-inflater USE_JDK_INFLATER use_jdk_inflater
    cloud-prefetch-buffer CPB cloud-index-prefetch-buffer CIPB gcs-max-retries gcs-retries
    disable-bam-index-caching DBIC use-nio merge-input-intervals gather-type ignore-safety-checks
    native-pair-hmm-threads pair-hmm-implementation pairHMM smith-waterman use-new-qual-calculator new-qual
    genomicsdb-shared-posixfs-optimizations genomicsdb-use-bcf-codec
    ADD_PG_TAG_TO_READS PROGRAM_RECORD_ID PG PROGRAM_GROUP_NAME PG_NAME PROGRAM_GROUP_VERSION PG_VERSION
    PROGRAM_GROUP_COMMAND_LINE PG_COMMAND
    spark-runner spark-verbosity program-name num-reducers bam-partition-size output-shard-tmp-dir strict
    read-shard-size read-shard-padding create-output-bam-splitting-index splitting-index-granularity
    allow-multiple-sort-orders-in-input treat-unsorted-as-querygroup-ordered
    """
)
"""Options about memory, threads, logs, validation and Spark. They change no read and no call, whatever their value."""

_OFF = """
    dragen-mode dragen-378-concordance-mode apply-bqd apply-frd adaptive-pruning linked-de-bruijn-graph pileup-detection
    recover-all-dangling-branches disable-tool-default-read-filters sites-only-vcf-output sharded-output align
    native-pair-hmm-use-double-precision use-filtered-reads-for-annotations annotate-with-num-discovered-alleles
    enable-baq compute-indel-bqsr-tables force-active disable-optimizations soft-clip-low-quality-ends
    drop-low-quals allow-missing-hom-ref-data keep-combined-raw-annotations
    allow-old-rms-mapping-quality-annotation-data DUPLEX_UMI FLOW_MODE TAG_DUPLICATE_SET_MEMBERS
    """
ONLY_DEFAULT = dict.fromkeys(_names(_OFF), "false") | {
    "interval-merging-rule": "ALL",
    "imr": "ALL",
    "flow-mode": "NONE",
    "num-pruning-samples": "1",
    "max-prob-propagation-distance": "50",
    "max-variants-per-shard": "0",
    "default-base-qualities": "-1",
    "MAX_OPTICAL_DUPLICATE_SET_SIZE": "300000",
    "SORT_ORDER": "coordinate",
    "SO": "coordinate",
}
"""Options that ligate lacks. Workflows often spell out GATK's default, which is accepted."""

"""BaseRecalibrator's and ApplyBQSR's options, with GATK's spellings and defaults."""

from dataclasses import dataclass

from ligate.runtime.options import StageOptions, option
from ligate_fs.errors import InputError

MAX_QUALITY = 93
MAX_CONTEXT_SIZE = 6
KNOWN_SITES_STAGE = "known sites"


@dataclass(frozen=True)
class BqsrOptions(StageOptions):
    context_size: int = option(
        2, "-mcs", "--mismatches-context-size", help="Bases in a context.", minimum=1, maximum=MAX_CONTEXT_SIZE
    )
    maximum_cycle: int = option(
        500, "-max-cycle", "--maximum-cycle-value", help="The longest read accepted.", minimum=1, maximum=100_000
    )
    low_quality_tail: int = option(
        2,
        "--low-quality-tail",
        help="Runs of this quality or less at a read's ends give no context.",
        minimum=0,
        maximum=MAX_QUALITY,
    )
    quantizing_levels: int = option(
        16, "--quantizing-levels", help="Levels in the table's quantization map.", minimum=1, maximum=MAX_QUALITY + 1
    )
    preserve_below: int = option(
        6,
        "--preserve-qscores-less-than",
        help="Lower qualities are neither counted nor changed.",
        minimum=0,
        maximum=MAX_QUALITY + 1,
    )
    use_original_qualities: bool = option(
        False, "-OQ", "--use-original-qualities", help="Start from the OQ tag where a read has one."
    )
    quantize_quals: int = option(
        0, "--quantize-quals", help="Quantize to this many levels: 0 for none, negative for the table's own map."
    )
    static_quantized_quals: tuple[int, ...] = option(
        (), "--static-quantized-quals", help="A level to round qualities to.", minimum=0, maximum=MAX_QUALITY
    )
    round_down_quantized: bool = option(
        False, "--round-down-quantized", help="Round down to a static level, not to the nearest."
    )
    emit_original_quals: bool = option(False, "--emit-original-quals", help="Keep the old qualities in an OQ tag.")
    global_prior: float = option(
        -1.0, "--global-qscore-prior", help="If positive, the prior quality of every read group.", maximum=MAX_QUALITY
    )
    allow_missing_read_group: bool = option(
        False, "--allow-missing-read-group", help="Leave a read group that the table lacks unrecalibrated."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quantize_quals and (self.static_quantized_quals or self.round_down_quantized):
            raise InputError("--quantize-quals excludes --static-quantized-quals and --round-down-quantized")

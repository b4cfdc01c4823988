"""Options of duplicate marking, with the defaults of GATK's MarkDuplicatesSpark."""

import dataclasses

from ligate.runtime.options import StageOptions, option


@dataclasses.dataclass(frozen=True)
class DuplicateOptions(StageOptions):
    optical_duplicate_pixel_distance: int = option(
        100,
        "--optical-duplicate-pixel-distance",
        help="Duplicates this near on a tile are optical. 2500 suits patterned flow cells.",
        minimum=0,
        maximum=2**31 - 1,
    )
    duplicate_scoring_strategy: str = option(
        "SUM_OF_BASE_QUALITIES",
        "-DS",
        "--duplicate-scoring-strategy",
        help="How to choose the read that is kept.",
        choices=("SUM_OF_BASE_QUALITIES", "TOTAL_MAPPED_REFERENCE_LENGTH"),
    )
    duplicate_tagging_policy: str = option(
        "DontTag",
        "--duplicate-tagging-policy",
        help="Which duplicates get a DT tag: SQ if optical, else LB.",
        choices=("DontTag", "OpticalOnly", "All"),
    )
    remove_all_duplicates: bool = option(False, "--remove-all-duplicates", help="Leave duplicates out of the output.")
    remove_sequencing_duplicates: bool = option(
        False, "--remove-sequencing-duplicates", help="Leave optical duplicates out of the output."
    )
    do_not_mark_unmapped_mates: bool = option(
        False, "--do-not-mark-unmapped-mates", help="Do not flag the unmapped mate of a duplicate."
    )
    mark_primary_only: bool = option(
        False,
        "--mark-primary-only",
        help="Flag no secondary, supplementary or unmapped record, as Picard does with sorted input.",
    )
    keep_dt_tags: bool = option(False, "--keep-dt-tags", help="Keep the input's DT tags, as Picard's CLEAR_DT=false.")
    no_optical_duplicates: bool = option(
        False, "--no-optical-duplicates", help="Take no tile, x and y from names, as Picard's READ_NAME_REGEX=null."
    )

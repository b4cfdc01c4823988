"""The INFO fields that the caller can write. A new one needs a line here, a value in `annotations`, and a header line.

A call's values lie in a table [allele, column], in the rows of its kept alleles. Those of the whole site are in REF's.
"""

import itertools
import math
from typing import NamedTuple

from ligate.caller.options import CallerOptions

# A field whose first value is OMITTED is left out. Any other value that is OMITTED or BLANK prints nothing.
OMITTED, BLANK = math.inf, -math.inf
# Formats, besides a number of decimals.
INTEGER, DOUBLE = 0, -1
# Which alleles have values. Those of all alleles are written with `|` between them.
OF_SITE, OF_ALTS, OF_ALL = range(3)


class InfoField(NamedTuple):
    key: str
    annotations: tuple[str, ...]  # GATK's names. It is written if any is chosen, or if there are none.
    scope: int
    formats: tuple[int, ...]  # One for each of its columns.


# In the order in which they are written.
INFO_FIELDS = (
    InfoField("AC", ("ChromosomeCounts",), OF_ALTS, (INTEGER,)),
    InfoField("AF", ("ChromosomeCounts",), OF_ALTS, (DOUBLE,)),
    InfoField("AN", ("ChromosomeCounts",), OF_SITE, (INTEGER,)),
    InfoField("AS_RAW_BaseQRankSum", ("AS_BaseQualityRankSumTest",), OF_ALL, (1, INTEGER)),
    InfoField("AS_RAW_MQ", ("AS_RMSMappingQuality",), OF_ALL, (2,)),
    InfoField("AS_RAW_MQRankSum", ("AS_MappingQualityRankSumTest",), OF_ALL, (1, INTEGER)),
    InfoField("AS_RAW_ReadPosRankSum", ("AS_ReadPosRankSumTest",), OF_ALL, (1, INTEGER)),
    InfoField("AS_SB_TABLE", ("AS_FisherStrand", "AS_StrandOddsRatio"), OF_ALL, (INTEGER, INTEGER)),
    InfoField("BaseQRankSum", ("BaseQualityRankSumTest",), OF_SITE, (3,)),
    InfoField("ClippingRankSum", ("ClippingRankSumTest",), OF_SITE, (3,)),
    InfoField("DP", ("Coverage",), OF_SITE, (INTEGER,)),
    InfoField("ExcessHet", ("ExcessHet",), OF_SITE, (4,)),
    InfoField("FS", ("FisherStrand",), OF_SITE, (3,)),
    InfoField("InbreedingCoeff", ("InbreedingCoeff",), OF_SITE, (4,)),
    InfoField("MLEAC", (), OF_ALTS, (INTEGER,)),
    InfoField("MLEAF", (), OF_ALTS, (DOUBLE,)),
    InfoField("MQ", ("RMSMappingQuality",), OF_SITE, (2,)),
    InfoField("MQ0", ("MappingQualityZero",), OF_SITE, (INTEGER,)),
    InfoField("MQRankSum", ("MappingQualityRankSumTest",), OF_SITE, (3,)),
    InfoField("QD", ("QualByDepth",), OF_SITE, (2,)),
    InfoField("RAW_MQandDP", ("RMSMappingQuality",), OF_SITE, (INTEGER, INTEGER)),
    InfoField("ReadPosRankSum", ("ReadPosRankSumTest",), OF_SITE, (3,)),
    InfoField("SOR", ("StrandOddsRatio",), OF_SITE, (3,)),
)
*_FIRST_COLUMNS, COLUMN_COUNT = itertools.accumulate((len(field.formats) for field in INFO_FIELDS), initial=0)
COLUMN_OF = {field.key: column for field, column in zip(INFO_FIELDS, _FIRST_COLUMNS)}


def chosen_fields(options: CallerOptions) -> list[InfoField]:
    other_form = "MQ" if options.reference_confidence else "RAW_MQandDP"
    chosen = options.annotations
    return [
        field
        for field in INFO_FIELDS
        if field.key != other_form and (not field.annotations or chosen.intersection(field.annotations))
    ]

"""Which contigs are X, Y and the autosomes, and where the pseudoautosomal regions of the human references lie."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# By a chromosome's length, which tells the references apart whatever they call it. 0-based and half-open.
_PSEUDOAUTOSOMAL = {
    155_270_560: ((60_000, 2_699_520), (154_931_043, 155_260_560)),  # GRCh37's X
    59_373_566: ((10_000, 2_649_520), (59_034_049, 59_363_566)),  # and Y
    156_040_895: ((10_000, 2_781_479), (155_701_382, 156_030_895)),  # GRCh38
    57_227_415: ((10_000, 2_781_479), (56_887_902, 57_217_415)),
    154_259_566: ((0, 2_394_410), (153_925_834, 154_259_566)),  # T2T-CHM13 v2.0
    62_460_029: ((0, 2_458_320), (62_122_809, 62_460_029)),
}
_CHROMOSOME = re.compile(r"(?:chr)?(\d+|X|Y)", re.IGNORECASE)


class SexChromosomes(NamedTuple):
    """Contigs by number. `pseudoautosomal` has (contig, start, end) on X and Y, or is None on an unknown reference."""

    autosomes: list[int]
    x: int | None
    y: int | None
    pseudoautosomal: list[tuple[int, int, int]] | None

    @classmethod
    def of(cls, contigs: Sequence[str], lengths: Sequence[int]) -> "SexChromosomes":
        matches = enumerate(map(_CHROMOSOME.fullmatch, contigs))
        numbers = {match[1].upper(): number for number, match in matches if match}
        x, y = numbers.pop("X", None), numbers.pop("Y", None)
        present = [contig for contig in (x, y) if contig is not None]
        regions = [(contig, *span) for contig in present for span in _PSEUDOAUTOSOMAL.get(lengths[contig], ())]
        return cls(
            list(numbers.values()), x, y, regions if x is not None and len(regions) == 2 * len(present) else None
        )

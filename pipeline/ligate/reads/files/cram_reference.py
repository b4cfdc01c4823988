"""The reference that htslib decodes CRAM with: a local FASTA that lists every contig, so that it looks nowhere else.

It is a sparse file, into which go only the bases that the containers in hand need.
"""

import hashlib
import itertools
from collections.abc import Collection, Iterable
from pathlib import Path

from ligate_fs.errors import InputError
from ligate_sink.formats import contig_names
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference

TILE = 1 << 18
_SPARE_TILES = 256
_BASES_HASHED_AT_ONCE = 1 << 24

Tile = tuple[int, int]  # A contig's number, and a position divided by TILE.


class SparseFasta:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._identity: object = None
        self._starts: list[int] = []
        self._filled: set[Tile] = set()
        self._checked: set[tuple[str, str]] = set()

    def fill(self, name: str, header: BamHeader, reference: Reference | None, tiles: Collection[Tile]) -> None:
        """Make these tiles ready for reading the CRAM file `name`. Others are dropped once there are many."""
        identity = header.contigs, header.lengths, reference
        if identity != self._identity:
            self._identity, self._checked = identity, set()
            self._starts = list(itertools.accumulate((length + 1 for length in header.lengths), initial=1))
            lines = zip(header.contigs, header.lengths, self._starts)
            index = "".join(f"{contig}\t{size}\t{at}\t{size}\t{size + 1}\n" for contig, size, at in lines)
            Path(f"{self.path}.fai").write_text(index, "utf-8", "surrogateescape")
            self._empty()
        elif len(self._filled) > 2 * len(tiles) + _SPARE_TILES:
            self._empty()
        with self.path.open("r+b") as file:
            for contig, tile in sorted(set(tiles) - self._filled):
                bases = _having(reference, header, contig, name).letters(
                    header.contigs[contig], tile * TILE, (tile + 1) * TILE
                )
                file.seek(self._starts[contig] + tile * TILE)
                file.write(bases)
                self._filled.add((contig, tile))

    def check(self, name: str, header: BamHeader, reference: Reference | None, contigs: Iterable[int]) -> None:
        """A container that spans contigs has no checksum of its bases, so the header's of each contig is checked."""
        digests = {line.get("SN"): line.get("M5", "").lower() for line in header.fields("@SQ")}
        for number in contigs:
            contig, digest = header.contigs[number], hashlib.md5(usedforsecurity=False)
            if (stated := digests.get(contig)) and (contig, stated) not in self._checked:
                for at in range(0, header.lengths[number], _BASES_HASHED_AT_ONCE):
                    digest.update(
                        _having(reference, header, number, name).letters(contig, at, at + _BASES_HASHED_AT_ONCE)
                    )
                if digest.hexdigest() != stated:
                    raise InputError(f"{name} was made with another reference: the MD5 checksum of {contig} differs")
                self._checked.add((contig, stated))

    def _empty(self) -> None:
        with self.path.open("wb") as file:
            file.write(b">")
            file.truncate(self._starts[-1] + 64)
        self._filled = set()


def _having(reference: Reference | None, header: BamHeader, contig: int, name: str) -> Reference:
    contig_name, length = header.contigs[contig], header.lengths[contig]
    if reference is None:
        raise InputError(f"{name} is a CRAM file that cannot be read without its reference: give it with -R")
    if contig_name not in reference or reference.length(contig_name) != length:
        problem = f"{name} has reads on {contig_name} of {length:,} bases, which {reference.url} lacks."
        raise contig_names.mismatch(problem, "reads", header.contigs, "reference", reference.names)
    return reference

"""Which indexes an output gets, and their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.base import Format
from ligate_sink.formats.cram.crai import CramIndex
from ligate_sink.formats.indexes.building import merge_indexes
from ligate_sink.formats.indexes.writing import CLASSIC_LIMIT, encode_bai, encode_csi, encode_sbi, encode_tbi
from ligate_sink.formats.order import Order, UnsortedError
from ligate_sink.writing.parts import Part

IndexChoice: TypeAlias = bool | str | Sequence[str] | None
_USUAL = "usual"  # tbi, bai or crai, or csi if they cannot reach far enough


@dataclass(frozen=True)
class IndexPlan:
    kinds: tuple[str, ...]
    ordered: bool | None  # as for a Ledger

    @classmethod
    def choose(cls, choice: IndexChoice, file_format: Format, url: str, compressed: bool) -> "IndexPlan":
        """None asks for the usual index where the file can have one; True insists on it."""
        if choice is None or choice == "auto":
            ordered = compressed and file_format.claims_order
            return cls(() if ordered is False else (_USUAL,), ordered)
        if isinstance(choice, bool):
            choice = [_USUAL] * choice
        words = choice.split(",") if isinstance(choice, str) else choice
        kinds = tuple(kind for kind in dict.fromkeys(word.strip(" .").lower() for word in words) if kind != "none")
        for kind in kinds:
            if kind not in (_USUAL, *file_format.index_kinds):
                raise InputError(
                    f"{url}: a {file_format.kind}'s index is {' or '.join(file_format.index_kinds)}, not {kind!r}"
                )
        if kinds and not compressed:
            raise InputError(f"{url} cannot be indexed, since it is not compressed: end its name in .vcf.gz")
        plan = cls(kinds, any(kind != "sbi" for kind in kinds))
        if {"tbi", "bai"} & set(kinds):
            plan._resolve(file_format, max(file_format.lengths.values(), default=0), url)
        return plan

    def encode(self, file_format: Format, parts: Sequence[Part], first: int, url: str) -> dict[str, bytes]:
        """Index files by URL, for parts laid end to end from byte `first`."""
        *positions, end = np.cumsum([first, *(part.size for part in parts)]).tolist()
        files = {}
        if "sbi" in self.kinds:
            splits = [offset + (position << 16) for part, position in zip(parts, positions) for offset in part.splits]
            files[f"{url}.sbi"] = encode_sbi(np.array(splits, np.int64), sum(part.records or 0 for part in parts), end)
        if not self._in_order(file_format, parts):
            return files
        indexes: list[Any] = [part.index for part in parts]
        if file_format.kind == "CRAM":
            return {f"{url}.crai": CramIndex.merge(indexes, positions).encode()}
        index = merge_indexes(indexes, positions)
        lengths = file_format.lengths
        longest = max([index.extent, *lengths.values()])
        for kind in self._resolve(file_format, longest, url):
            if kind == "tbi":
                files[f"{url}.tbi"] = encode_tbi(index)
            elif kind == "bai":
                files[f"{url}.bai"] = encode_bai(index, len(lengths))
            elif kind == "csi":
                files[f"{url}.csi"] = encode_csi(index, longest, len(lengths) if file_format.kind == "BAM" else None)
        return files

    def _in_order(self, file_format: Format, parts: Sequence[Part]) -> bool:
        if self.ordered is False or any(part.index is None for part in parts):
            return False
        order = Order(file_format.ranks)
        try:
            for part in parts:
                if part.stretch:
                    order.add(part.stretch, part.label)
        except UnsortedError:
            if self.ordered:
                raise
            return False
        return True

    def _resolve(self, file_format: Format, longest: int, url: str) -> set[str]:
        classic = file_format.index_kinds[0]
        if longest <= CLASSIC_LIMIT:
            return {classic if kind == _USUAL else kind for kind in self.kinds}
        if classic in self.kinds:
            raise InputError(
                f"{url}: a {classic} index ends at {CLASSIC_LIMIT:,} bases, and a contig is longer: use csi"
            )
        return {"csi" if kind == _USUAL else kind for kind in self.kinds}

"""What ReblockGVCF makes of a variant record: one with only the called alleles, or a reference block."""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ligate.genotyping.genotypes import HIGHEST_GQ, fill_genotype, genotype_count, genotypes_within
from ligate.joint.fields import ABSENT, CALLED_AS_KEYS, RANK_SUMS, RecordError
from ligate.joint.options import ReblockOptions
from ligate_sink.formats.vcf.records import VcfRecord

# What <NON_REF> gets in a list by allele from which others are dropped.
_BY_ALLELE = {"AS_RAW_MQ": "0.00", "AS_SB_TABLE": "0,0", "AS_QUALapprox": "0", "AS_VarDP": "0"}
_BY_ALLELE |= {f"AS_RAW_{key}": "" for key in RANK_SUMS}
KEPT_INFO = {"AC", "AF", "AN", "DP", "FS", "MQ", "QD", "SOR", "RAW_MQandDP", *RANK_SUMS, *CALLED_AS_KEYS, *_BY_ALLELE}
KEPT_INFO -= {"AS_InbreedingCoeff"}


class Block(NamedTuple):
    skipped: int  # bases of the record before the block starts
    depth: int
    quality: int
    pls: list[int]


class Pruned(NamedTuple):
    record: VcfRecord | None
    block: Block | None  # for the positions that the record no longer covers


def prune(record: VcfRecord, under_deletion: bool, by_allele: Collection[str], options: ReblockOptions) -> Pruned:
    """`by_allele` are the FORMAT keys whose values go by allele or genotype."""
    try:
        return _Variant(record, options).prune(under_deletion, by_allele)
    except (ValueError, IndexError, KeyError):
        raise RecordError("has a GT, AD, DP, GQ, PL or SB that is malformed or does not fit its alleles") from None


class _Variant:
    def __init__(self, record: VcfRecord, options: ReblockOptions) -> None:
        self.record, self.options, self.info = record, options, record.info_values
        self.alleles = [record.ref, *record.alts]
        if self.alleles[-1] != "<NON_REF>":
            raise RecordError("lacks <NON_REF> as its last ALT, so it is not from a gVCF")
        removed = options.format_annotations_to_remove
        self.sample = {
            key: value for key, value in record.sample_values().items() if value != "." and key not in removed
        }
        self.given = self.sample.setdefault("GT", ".").replace("|", "/").split("/")
        self.ploidy = len(self.given)
        self.pls, self.depths, *_ = (_numbers(self.sample.get(key)) for key in ("PL", "AD", "DP", "GQ", "SB"))
        if self.pls and len(self.pls) != genotype_count(self.ploidy, len(self.alleles)):
            raise RecordError("has too many or too few PLs for its alleles and ploidy")

    def prune(self, under_deletion: bool, by_allele: Collection[str]) -> Pruned:
        alleles, options, sample = self.alleles, self.options, self.sample
        best = _best(self.pls, self.ploidy) if self.pls else (0,)
        if (
            all(allele == 0 or alleles[allele] == "*" for allele in best)
            or best[-1] == len(alleles) - 1
            or self._has_no_data()
            or self.pls[0] < options.rgq_threshold_to_no_call
            or float(self.info.get("TREE_SCORE", 0)) < options.tree_score_threshold_to_no_call
        ):
            return Pruned(None, self._as_block())
        called = [int(allele) for allele in self.given if allele != "."]
        recalled = len(called) < self.ploidy or not set(called) <= set(best)
        held = {allele for allele in (best if recalled else called) if under_deletion or alleles[allele] != "*"}
        kept = tuple(range(len(alleles)) if options.keep_all_alts else sorted({0, *held, len(alleles) - 1}))
        pls, depths, block = self.pls, self.depths and [*(self.depths[allele] for allele in kept[:-1]), 0], None
        if len(kept) < len(alleles):
            pls = self._subset(kept)
            if _best(pls, self.ploidy)[-1] in (0, len(kept) - 1) or "GQ" not in sample:
                return Pruned(None, self._as_block())
            alleles = _trimmed([alleles[allele] for allele in kept])
            block = self._uncovered(kept, len(alleles[0])) if alleles[0] != self.record.ref else None
            _subset_values(sample, by_allele, kept, depths)
        elif depths and self.depths[-1]:
            sample["DP"] = str(int(sample["DP"]) - self.depths[-1] if "DP" in sample else sum(depths))
        if recalled or len(kept) < len(self.alleles):
            called = list(_best(pls, self.ploidy))
            sample["GT"] = ("|" if "|" in sample["GT"] else "/").join(map(str, called))
            sample["GQ"] = str(_quality(pls))
        sample |= {"PL": _joined(pls)} | ({"AD": _joined(depths)} if depths else {})
        if options.add_site_filters_to_genotype and self.record.is_filtered:
            sample["FT"] = self.record.filter
        info = self._info(kept, pls, depths) | {"RAW_GT_COUNT": "0,1,0" if 0 in called else "0,0,1"}
        info |= {key: self.info[key] for key in options.annotations_to_keep if key in self.info}
        keys = sorted(sample, key=lambda key: (key != "GT", key))
        columns = (
            self.record.filter if options.keep_site_filters else ".",
            ";".join(f"{key}={value}" if value else key for key, value in sorted(info.items())),
            ":".join(keys),
            ":".join(sample[key] for key in keys),
        )
        return Pruned(VcfRecord(*self.record[:3], alleles[0], ",".join(alleles[1:]), self.record.qual, *columns), block)

    def _subset(self, kept: tuple[int, ...]) -> list[int]:
        pls = [self.pls[index] for index in _within(self.ploidy, kept)]
        lowest = min(pls)
        return [pl - lowest for pl in pls]

    def _has_no_data(self) -> bool:
        return set(self.given) <= {"0", "."} and self.sample.get("GQ") == self.sample.get("DP") == "0"

    def _as_block(self) -> Block:
        """A reference call keeps its confidence against its likeliest ALT. Any other call gets none."""
        depth = int(self.info.get("DP", sum(self.depths) if self.depths else self.sample.get("DP", ABSENT)))
        if not self.pls or self.pls[0] or self._has_no_data():
            return Block(0, depth, 0, [0] * (self.ploidy + 1))
        runner_up = min(self.pls[1:])
        rivals = _genotype(self.pls.index(runner_up, 1), self.ploidy) if runner_up else ()
        pls = self._subset((0, min((allele for allele in rivals if 0 < allele < len(self.alleles) - 1), default=1)))
        return Block(0, depth, _quality(pls) if "GQ" in self.sample else 0, pls)

    def _uncovered(self, kept: tuple[int, ...], ref_length: int) -> Block | None:
        """The rest of a deletion that is dropped has the confidence that the sample has against the longest such."""
        dropped = [allele for allele, bases in enumerate(self.alleles) if allele not in kept and bases != "*"]
        pls = self._subset((0, min(dropped, key=lambda allele: len(self.alleles[allele]), default=kept[-1])))
        pls[0] = 0
        return Block(ref_length, int(self.info.get("DP", self.sample.get("DP", 0))), _quality(pls), pls)

    def _info(self, kept: tuple[int, ...], pls: list[int], depths: list[int]) -> dict[str, str]:
        info = {key: value for key, value in self.info.items() if key in KEPT_INFO}
        if "RAW_MQandDP" not in info:
            depth = int(info.get("DP", 0))
            info["RAW_MQandDP"] = f"{int(float(info.get('MQ', 60)) ** 2 * depth + 0.5)},{depth}"
        for key in info.keys() & _BY_ALLELE if len(kept) < len(self.alleles) else ():
            values = info[key].split("|") + [""] * len(self.alleles)
            info[key] = "|".join([*(values[allele] for allele in kept[:-1]), _BY_ALLELE[key]])
        if not self.options.do_qual_score_approximation:
            return info | {key: self.info[key] for key in ("AS_VarDP", "QUALapprox") if key in self.info}
        info["QUALapprox"] = str(pls[0])
        info["VarDP"] = str(sum(depths) or int(self.record.sample_values().get("DP", 0)) or info.get("DP", 1))
        quals = (0 if self.alleles[alt] == "*" else self._subset((0, alt))[0] for alt in kept[1:-1])
        info["AS_QUALapprox"] = _joined(["", *quals, 0], "|")
        if depths:
            info["AS_VarDP"] = _joined(depths if sum(depths[1:]) > 1 else [0] * len(depths), "|")
        return info


def _subset_values(sample: dict[str, str], by_allele: Collection[str], kept: Sequence[int], depths: list[int]) -> None:
    """Counts of reads by allele are cut down, and AF follows from AD. Other values by allele no longer hold."""
    for key in sample.keys() & {*by_allele, "GP", "PP", "PG"} - {"AD", "PL"}:
        values = sample.pop(key).split(",")
        if key in ("F1R2", "F2R1"):
            sample[key] = _joined([*(values[allele] for allele in kept[:-1]), 0])
        elif key == "AF" and any(depths):
            sample[key] = ",".join(f"{depth / sum(depths):.3f}" for depth in depths[1:])


def _trimmed(alleles: list[str]) -> list[str]:
    spelled = [allele for allele in alleles[:-1] if allele != "*"]
    endings = zip(*(allele[:0:-1] for allele in spelled))
    shared = len(list(itertools.takewhile(lambda bases: len(set(bases)) == 1, endings)))
    return [allele[: len(allele) - shared] if allele in spelled else allele for allele in alleles]


def _numbers(text: str | None) -> list[int]:
    return list(map(int, text.split(","))) if text else []


def _joined(values: Sequence[object], separator: str = ",") -> str:
    return separator.join(map(str, values))


def _quality(pls: list[int]) -> int:
    best, second = sorted(pls)[:2]
    return min(second - best, HIGHEST_GQ)


def _best(pls: list[int], ploidy: int) -> tuple[int, ...]:
    return _genotype(pls.index(min(pls)), ploidy)


@functools.lru_cache(maxsize=4096)
def _genotype(index: int, ploidy: int) -> tuple[int, ...]:
    genotype = np.zeros(ploidy, np.int64)
    fill_genotype(index, genotype)
    return tuple(genotype.tolist())


@functools.lru_cache(maxsize=4096)
def _within(ploidy: int, kept: tuple[int, ...]) -> list[int]:
    return list(genotypes_within(ploidy, np.array(kept)).tolist())

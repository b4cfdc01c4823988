"""`--hard-filter`: fills FILTER as VariantFiltration does with GATK's recommended expressions."""

import re
from collections import Counter
from typing import NamedTuple

from ligate.joint.options import HardFilters
from ligate_sink.formats.vcf.header import id_line

_VALUES = re.compile(rb"(?:^|;)(QD|SOR|FS|MQ|MQRankSum|ReadPosRankSum)=([^;]+)")


class Threshold(NamedTuple):
    key: str
    relation: str  # what fails
    limit: float

    @property
    def name(self) -> str:
        return f"{self.key}{self.limit:g}"


class HardFilter:
    def __init__(self, limits: HardFilters) -> None:
        self._snv = [
            Threshold("QD", "<", limits.snv_min_qd),
            Threshold("QUAL", "<", limits.snv_min_qual),
            Threshold("SOR", ">", limits.snv_max_sor),
            Threshold("FS", ">", limits.snv_max_fs),
            Threshold("MQ", "<", limits.snv_min_mq),
            Threshold("MQRankSum", "<", limits.snv_min_mq_rank_sum),
            Threshold("ReadPosRankSum", "<", limits.snv_min_read_pos_rank_sum),
        ]
        self._indel = [
            Threshold("QD", "<", limits.indel_min_qd),
            Threshold("QUAL", "<", limits.indel_min_qual),
            Threshold("FS", ">", limits.indel_max_fs),
            Threshold("ReadPosRankSum", "<", limits.indel_min_read_pos_rank_sum),
        ]

    def header_lines(self) -> list[str]:
        lines = {id_line("FILTER", each.name, "{} {} {}".format(*each)) for each in self._snv + self._indel}
        return [id_line("FILTER", "PASS", "All filters passed"), *lines]

    def apply(self, line: bytes, counts: Counter[str]) -> bytes:
        """Judges a record by its values as they are printed. One that it lacks fails nothing."""
        columns = line.split(b"\t", 8)
        _, _, _, ref, alts, qual, given, info = columns[:8]
        if alts == b".":
            return line
        values = {key.decode(): float(value) for key, value in _VALUES.findall(info)}
        if qual != b".":
            values["QUAL"] = float(qual)
        is_snv = all(len(alt) == len(ref) for alt in alts.split(b","))
        failed = [] if given == b"." else [given.decode()]
        for each in self._snv if is_snv else self._indel:
            value = values.get(each.key, each.limit)
            if value < each.limit if each.relation == "<" else value > each.limit:
                failed.append(each.name)
        counts["filtered_variants"] += bool(failed)
        columns[6] = ";".join(sorted(failed)).encode() or b"PASS"
        return b"\t".join(columns)

"""The one header of several inputs."""

from collections.abc import Sequence

from ligate_fs.errors import InputError
from ligate_sink.formats import contig_names
from ligate_sink.formats.bam.header import BamHeader


def merge_headers(headers: Sequence[BamHeader], names: Sequence[str]) -> BamHeader:
    """Records are not rewritten, so the inputs must agree on what each contig number and read group ID means."""
    longest = max(range(len(headers)), key=lambda index: len(headers[index].contigs))
    merged = headers[longest]
    for header, name in zip(headers, names):
        _require_prefix(header, name, merged, names[longest])
    if len(headers) == 1:
        return merged.with_sort_order("coordinate")

    groups: dict[str, tuple[dict[str, str], str]] = {}
    for header, name in zip(headers, names):
        for group in header.read_groups:
            known, known_in = groups.setdefault(group["ID"], (group, name))
            if differing := [key for key in ("SM", "LB", "PU", "PL") if known.get(key) != group.get(key)]:
                key = differing[0]
                raise InputError(
                    f"read group {group['ID']} has {key} {known.get(key)} in {known_in} but {group.get(key)} in "
                    f"{name}. Give one of them another ID, with `samtools addreplacerg`"
                )
    group_lines = ["\t".join(["@RG", *map(":".join, groups[id][0].items())]) for id in sorted(groups)]
    comments = dict.fromkeys(line for header in headers for line in header.lines("@CO"))
    lines = [*merged.lines("@SQ"), *group_lines, *_programs(headers), *comments]
    return BamHeader("", merged.contigs, merged.lengths).with_sort_order("coordinate").with_lines(lines)


def _programs(headers: Sequence[BamHeader]) -> list[str]:
    """Every input's @PG lines. One whose ID another input uses for something else gets its input's number added."""
    merged: dict[str, dict[str, str]] = {}
    for number, header in enumerate(headers, 1):
        renamed: dict[str, str] = {}
        for program in header.fields("@PG"):
            program |= {"PP": renamed[program["PP"]]} if program.get("PP") in renamed else {}
            key = own = program.get("ID", "")
            while merged.setdefault(key, program | {"ID": key}) != program | {"ID": key}:
                key = renamed[own] = f"{key}-{number}"
    return ["\t".join(["@PG", *map(":".join, program.items())]) for program in merged.values()]


def _require_prefix(header: BamHeader, name: str, longest: BamHeader, longest_name: str) -> None:
    for index, own in enumerate(zip(header.contigs, header.lengths)):
        other = longest.contigs[index], longest.lengths[index]
        if own != other:
            problem = (
                f"The inputs were aligned to different references: contig {index + 1} is {own[0]} of {own[1]:,} bases "
                f"in {name}, but {other[0]} of {other[1]:,} in {longest_name}."
            )
            raise contig_names.mismatch(problem, name, header.contigs, longest_name, longest.contigs)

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
    # Programs' IDs must be unique too: the first line with each stays.
    programs: dict[str, str] = {}
    for line in (line for header in headers for line in header.lines("@PG")):
        programs.setdefault(line.partition("\tID:")[2].partition("\t")[0], line)
    comments = dict.fromkeys(line for header in headers for line in header.lines("@CO"))
    lines = [*merged.lines("@SQ"), *group_lines, *programs.values(), *comments]
    return BamHeader("", merged.contigs, merged.lengths).with_sort_order("coordinate").with_lines(lines)


def _require_prefix(header: BamHeader, name: str, longest: BamHeader, longest_name: str) -> None:
    for index, own in enumerate(zip(header.contigs, header.lengths)):
        other = longest.contigs[index], longest.lengths[index]
        if own != other:
            problem = (
                f"The inputs were aligned to different references: contig {index + 1} is {own[0]} of {own[1]:,} bases "
                f"in {name}, but {other[0]} of {other[1]:,} in {longest_name}."
            )
            raise contig_names.mismatch(problem, name, header.contigs, longest_name, longest.contigs)

"""The read group of each lane of FASTQ."""

import re
from collections.abc import Sequence

from ligate.align.options import Fastq
from ligate_fs.errors import InputError

# Since Casava 1.8: instrument:run:flow cell:lane:tile:x:y, and perhaps a UMI. Before: instrument:lane:tile:x:y#index.
_ILLUMINA_NAME = re.compile(r"(?:[^:]+:\d+:)?([^:]+):(\d+):\d+:-?\d+:-?\d+(?:[#:_][^:]*)?")
_FIELD = re.compile(r"[A-Za-z][A-Za-z0-9]:.+")


def read_groups(fastq: Fastq, first_names: Sequence[str]) -> list[dict[str, str]]:
    """`first_names` has each lane's first read name. Lanes that get the same ID share a read group."""
    stated = [_parse(line) for line in fastq.read_groups]
    samples = {fastq.sample_name, *(fields.get("SM") for fields in stated)} - {None}
    if len(samples) > 1:
        raise InputError(f"--sample-name and --read-group name several samples: {', '.join(sorted(map(str, samples)))}")
    if not (sample := next(iter(samples), "")) or not sample.isprintable():
        raise InputError("FASTQ needs --sample-name, with no tabs or line breaks")
    groups: list[dict[str, str]] = []
    for number, name in enumerate(first_names):
        identity = stated[number % len(stated)] if stated else _from_name(name, sample, number + 1)
        group = {"ID": identity["ID"], "SM": sample, "LB": sample, "PL": "ILLUMINA"} | identity
        if any(other["ID"] == group["ID"] and other != group for other in groups):
            raise InputError(f"two different --read-group lines have the ID {group['ID']}")
        groups.append(group)
    return groups


def header_lines(groups: Sequence[dict[str, str]]) -> list[str]:
    return list(dict.fromkeys("\t".join(["@RG", *map(":".join, group.items())]) for group in groups))


def _from_name(read_name: str, sample: str, number: int) -> dict[str, str]:
    """The sample is part of the ID so that the files of samples that shared a lane can be merged."""
    if found := _ILLUMINA_NAME.fullmatch(read_name):
        return {"ID": f"{found[1]}.{found[2]}.{sample}", "PU": f"{found[1]}.{found[2]}"}
    return {"ID": f"{sample}.{number}"}


def _parse(line: str) -> dict[str, str]:
    fields = line.strip().replace(r"\t", "\t").removeprefix("@RG\t").split("\t")
    group = {field[:2]: field[3:] for field in fields}
    spaced = any(re.search(r" (SM|LB|PL|PU):", field) for field in fields)
    if spaced or "ID" not in group or not all(_FIELD.fullmatch(field) and field.isprintable() for field in fields):
        raise InputError(rf"--read-group needs an ID, and \t between fields, as in '@RG\tID:a\tLB:b': not {line!r}")
    return group

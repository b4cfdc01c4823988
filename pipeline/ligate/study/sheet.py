"""The sample sheet, which has nf-core/sarek's columns and `gvcf`."""

import dataclasses
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import ligate_fs
from ligate.runtime import tables
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.delimited import Row, whole_number

Kind = Literal["fastq", "reads", "gvcf"]

_COLUMNS = {
    "patient": ["subject"],
    "sample": ["sample_id", "sample_name"],
    "sex": ["gender"],
    "status": [],
    "lane": [],
    "fastq_1": [],
    "fastq_2": [],
    "bam": [],
    "cram": [],
    "gvcf": [],
}
_KINDS: dict[str, Kind] = {"fastq_1": "fastq", "bam": "reads", "cram": "reads", "gvcf": "gvcf"}
_SEXES = {"xx": "female", "f": "female", "female": "female", "xy": "male", "m": "male", "male": "male"}
_UNKNOWN = {"", "na", "n/a", "unknown", "-", "."}
_FOLDER_NAME = re.compile(r"[^./\\][^/\\]{0,199}")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_MOST_MISTAKES = 200


@dataclasses.dataclass(frozen=True)
class Sample:
    name: str
    patient: str
    sex: str | None  # as for --sex
    kind: Kind
    files: tuple[str, ...]  # one for each row
    mates: tuple[str, ...]  # of FASTQ in two files


class _Entry(NamedTuple):
    row: Row
    lane: str
    sample: Sample


def read_sheet(sheet: Url, storage_options: StorageOptions) -> list[Sample]:
    """The samples in the sheet's order. All its mistakes are reported in one error, missing files included."""
    entries: list[_Entry] = []
    mistakes: list[tuple[float, str]] = []
    rows = tables.read_titled_table(sheet, storage_options, _COLUMNS, ["sample"])
    try:
        for row in rows:
            cells = dict(zip(_COLUMNS, row.cells))
            mistakes += [(row.number, problem) for problem in _problems(cells)]
            entries.append(_Entry(row, cells["lane"], _sample(cells, sheet)))
    except InputError as error:
        if not mistakes:
            raise
        mistakes.append((float("inf"), f"{error}; the rest of the sheet was not read"))
    if not entries:
        raise InputError(f"{paths.shown(sheet)} has no samples below its titles")
    mistakes += [*_conflicts(entries), *_missing_files(entries, storage_options)]
    if mistakes:
        lines = [f"line {row}: {text}" if isinstance(row, int) else text for row, text in sorted(mistakes)]
        lines[_MOST_MISTAKES:] = [f"and {len(lines) - _MOST_MISTAKES:,} more"] * (len(lines) > _MOST_MISTAKES)
        raise InputError("\n  ".join([f"{paths.shown(sheet)} needs correcting:", *lines]))

    samples: dict[str, Sample] = {}
    for _, _, own in entries:
        if earlier := samples.get(own.name):
            files, mates = earlier.files + own.files, earlier.mates + own.mates
            own = Sample(own.name, earlier.patient or own.patient, earlier.sex or own.sex, own.kind, files, mates)
        samples[own.name] = own
    return list(samples.values())


def _problems(cells: dict[str, str]) -> Iterator[str]:
    name, status, given = cells["sample"], cells["status"].lower(), [key for key in _KINDS if _is_given(cells[key])]
    if _UNDECODED.search("".join(cells.values())):
        yield "it has a letter that is not in UTF-8: save the sheet as CSV UTF-8"
    elif not name:
        yield "it names no sample"
    elif not (_FOLDER_NAME.fullmatch(name) and name.isprintable()):
        causes = "it is long, starts with a dot, or has a / or a hidden character"
        yield f"the sample {name[:40]!r} cannot name a folder: {causes}"
    if cells["sex"].lower() not in {*_SEXES, *_UNKNOWN}:
        yield f"sex must be XX, XY or NA, not {cells['sex'][:40]!r}"
    if whole_number(status) == 1 or status in ("tumor", "tumour"):
        yield f"{name} is a tumour (status {status}), and ligate calls germline variants only"
    elif whole_number(status) != 0 and status not in {"normal", *_UNKNOWN}:
        yield f"status must be 0, for a normal sample, not {status[:40]!r}"
    if len(given) != 1:
        yield f"give one of {', '.join(_KINDS)}" + (f", not {' and '.join(given)}" if given else "")
    if _is_given(cells["fastq_2"]) and "fastq_1" not in given:
        yield "fastq_2 needs fastq_1"


def _is_given(cell: str) -> bool:
    return cell.lower() not in _UNKNOWN


def _sample(cells: dict[str, str], sheet: Url) -> Sample:
    def located(*columns: str) -> tuple[str, ...]:
        return tuple(_beside(sheet, cells[column]) for column in columns if _is_given(cells[column]))

    kind = _KINDS[next((column for column in _KINDS if _is_given(cells[column])), "bam")]
    sex = _SEXES.get(cells["sex"].lower())
    return Sample(cells["sample"], cells["patient"], sex, kind, located(*_KINDS), located("fastq_2"))


def _beside(sheet: Url, cell: str) -> str:
    if "://" in cell or cell.startswith(("/", "~")):
        return cell if "://" in cell else str(Path(cell).expanduser())
    scheme, remote, rest = paths.shown(sheet).partition("://")
    if not remote or scheme == "file":
        return paths.from_url(Path(paths.from_url(sheet)).parent / cell)
    return f"{scheme}://{posixpath.normpath(posixpath.join(posixpath.dirname(rest), cell))}"


def _conflicts(entries: list[_Entry]) -> Iterator[tuple[int, str]]:
    """What a row says against an earlier one."""
    first: dict[object, tuple[object, int]] = {}

    def earlier(key: object, value: object, row: Row) -> int:
        """The line that gave the key another value, or 0."""
        said, line = first.setdefault(key, (value, row.number))
        return line if said != value else 0

    for row, lane, sample in entries:
        name = sample.name
        facts = {"patient": sample.patient, "sex": sample.sex, "kind of input": sample.files and sample.kind}
        facts["pairing of FASTQ"] = sample.kind == "fastq" and len(sample.mates) + 1  # type: ignore[assignment]
        for fact, value in facts.items():
            if name and value and (line := earlier((fact, name), value, row)):
                yield row.number, f"{name} has another {fact} on line {line}"
        if line := earlier(("folder", name.casefold()), name, row):
            yield row.number, f"{name} differs only in case from the sample on line {line}"
        if name and lane and (line := earlier(("lane", name, lane), row.number, row)):
            yield row.number, f"{name} has the lane {lane} on line {line} too"
        if name and sample.kind == "gvcf" and (line := earlier(("gvcf", name), row.number, row)):
            yield row.number, f"{name} has a gVCF on line {line} already"
        for column, file in enumerate((*sample.files, *sample.mates)):
            if line := earlier(("file", file), (row.number, column), row):
                yield row.number, f"{paths.shown(file)} is given twice: also on line {line}"


def _missing_files(entries: list[_Entry], storage_options: StorageOptions) -> Iterator[tuple[int, str]]:
    wanted = [(row.number, file) for row, _, sample in entries for file in (*sample.files, *sample.mates)]
    for (line, file), source in zip(wanted, ligate_fs.find_sources([file for _, file in wanted], storage_options)):
        if source is None:
            yield line, f"there is no file {paths.shown(file)}"

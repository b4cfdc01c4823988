"""Looking at single records: following one through the stages, and telling which differ between two outputs."""

import contextlib
import struct
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ligate.tune.cache.store import Store
from ligate.tune.config.pipeline_file import BATCH_SIZE
from ligate.tune.data.datasets import Dataset, Part
from ligate.tune.data.formats import FORMATS, Format, Malformed, split_records
from ligate.tune.run.rebatching import inflate_bam
from ligate.tune.run.results import Result
from ligate_fs.errors import InputError

if TYPE_CHECKING:
    from ligate.tune.project import Project

SHOWN_NAMES = 200
_SHOWN_RECORDS = 20
_SHOWN_BYTES = 2000


class Reader:
    """Any dataset as records. What is not in its format is read as lines."""

    def __init__(self, store: Store, data: Dataset) -> None:
        if data.format == "bam" and data.parts and not data.inflated:
            with contextlib.suppress(InputError):
                data = inflate_bam(store, data, BATCH_SIZE, lambda: None)
        self._store, self.data = store, data
        self.kind: Format = data.kind if data.splittable and data.format != "bytes" else FORMATS["lines"]

    def runs(self) -> Iterator[tuple[Part, ...]]:
        """Neighbouring parts that together end at a record's end."""
        run: list[Part] = []
        for part in self.data.filled:
            run.append(part)
            if part.closed:
                yield tuple(run)
                run = []
        if run:
            yield tuple(run)

    def read(self, run: tuple[Part, ...]) -> bytes:
        return b"".join(self._store.read(part.body) for part in run)

    def records(self, run: tuple[Part, ...], containing: bytes = b"") -> list[bytes]:
        data = self.read(run)
        try:
            return split_records(self.kind, data) if containing in data else []
        except Malformed:
            return []  # binary output has no records to show

    def show(self, record: bytes) -> str:
        if self.kind.name == "bam" and self.data.header:
            return _bam_line(record, self._store.read(self.data.header))
        cut = "…" if len(record) > _SHOWN_BYTES else ""
        return record[:_SHOWN_BYTES].decode(errors="replace").rstrip("\r\n") + cut


def follow(project: "Project", result: Result, name: str) -> dict[str, Any]:
    """With no record of that name, `similar` lists names that contain it."""
    wanted = name.strip().encode()
    stages: list[dict[str, Any]] = []
    similar: dict[bytes, None] = {}
    for stage in ("input", *(report.name for report in result.stages)):
        reader, found = Reader(project.store, project.data(result, stage)), []
        for run in reader.runs():
            # A variant's name is made of several columns, so it is not in the text.
            for record in reader.records(run, b"" if reader.kind.name == "vcf" else wanted):
                if (label := reader.kind.label(record)) == wanted:
                    found.append(record)
                elif wanted in label and len(similar) < SHOWN_NAMES:
                    similar[label] = None
            if not wanted and len(similar) >= SHOWN_NAMES:
                break
        shown = [reader.show(record) for record in found[:_SHOWN_RECORDS]]
        absent = not found and bool(stages) and stages[-1]["count"] > 0
        stages.append({"stage": stage, "count": len(found), "records": shown, "dropped": absent})
    names = [] if any(stage["count"] for stage in stages) else [label.decode(errors="replace") for label in similar]
    return {"name": name, "stages": stages, "similar": names}


def differences(store: Store, before: Dataset, after: Dataset) -> dict[str, Any]:
    """Names gained, lost and changed, with the first of each."""
    if before.digest == after.digest:
        return {kind: {"count": 0, "names": []} for kind in ("gained", "lost", "changed")}
    old, new = (_sums(Reader(store, data)) for data in (before, after))
    found = {
        "gained": [name for name in new if name not in old],
        "lost": [name for name in old if name not in new],
        "changed": [name for name in new if name in old and old[name] != new[name]],
    }
    return {
        kind: {"count": len(names), "names": [name.decode(errors="replace") for name in names[:SHOWN_NAMES]]}
        for kind, names in found.items()
    }


def _sums(reader: Reader) -> Counter[bytes]:
    sums: Counter[bytes] = Counter()
    for run in reader.runs():
        for record in reader.records(run):
            sums[reader.kind.label(record)] += hash(record)
    return sums


def _bam_line(record: bytes, header: bytes) -> str:
    from ligate_sink.formats.bam.header import BamHeader

    contig, start, name_size, mapq, _, cigar_count, flag, length = struct.unpack_from("<iiBBHHHi", record, 4)
    decoded = BamHeader.decode(header, "the stage's output")
    place = f"{decoded[0].contigs[contig]}:{start + 1}" if decoded and contig >= 0 else "*"
    at = 36 + name_size
    cigar = "".join(f"{op >> 4}{'MIDNSHP=X'[op & 15]}" for op in struct.unpack_from(f"<{cigar_count}I", record, at))
    at += 4 * cigar_count + (length + 1) // 2
    qualities = "".join(chr(min(quality, 93) + 33) for quality in record[at : at + min(length, _SHOWN_BYTES)])
    return f"{place}  flag {flag}{' (duplicate)' * bool(flag & 0x400)}  MAPQ {mapq}  {cigar or '*'}\n{qualities}"

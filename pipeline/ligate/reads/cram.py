"""CRAM, cut into runs of containers that workers convert.

htslib is always given a local stand-in for the reference that lists every contig, so it has no cause to look for one
anywhere else. The stand-in is a sparse file, into which go only the bases that the containers need.
"""

import dataclasses
import functools
import hashlib
import itertools
import os
import tempfile
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

import ligate_fs
from ligate.reads import htslib
from ligate.reads.batch import UNPLACED, ReadBatch
from ligate.reads.cram_containers import (
    END_START,
    FIRST_CONTAINER,
    SEVERAL_CONTIGS,
    Container,
    needs_reference,
    parse_container,
)
from ligate.reads.shards import Targets
from ligate.reference import contig_names
from ligate.reference.fasta import Reference
from ligate.runtime import streams
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bgzf import Source

_LARGEST_SPLIT = 16 << 20
_SMALLEST_SPLIT = 2 << 20
_GAP_WORTH_A_TASK = 1 << 20
_END_SIZES = {2: 30, 3: 38}
_TILE = 1 << 20
_CONTIGS_ONLY = ("--input-fmt-option", "required_fields=6")


@dataclasses.dataclass(frozen=True)
class CramFile:
    source: Source
    header: BamHeader
    opening: bytes  # All that precedes the reads, and
    ending: bytes  # the container that follows them.
    storage_options: StorageOptions = dataclasses.field(repr=False)
    reference: Reference | None = None

    @classmethod
    def open(cls, source: Source, storage_options: StorageOptions) -> "CramFile":
        head = source.read(0, 1 << 16)
        first = parse_container(head, FIRST_CONTAINER, head[4], source.url) if len(head) > FIRST_CONTAINER else None
        if first and head[4] not in _END_SIZES:
            raise InputError(f"{source.url} is CRAM version {head[4]}; versions 2.1, 3.0 and 3.1 can be read")
        ending = source.read(max(source.size - _END_SIZES[head[4]], 0), source.size) if first else b""
        if not first or first.end + len(ending) > source.size or END_START.to_bytes(3) not in ending[:16]:
            raise InputError(f"{source.url} is truncated: it lacks the container that ends a CRAM file")
        opening = source.read(0, first.end)
        [(header, _)] = htslib.convert(source.url, [opening, ending], ["-H"])
        return cls(source, header, opening, ending, storage_options)

    @property
    def inflated_size(self) -> int:
        return 10 * self.source.size

    @property
    def size_of_reads(self) -> int:
        return self.source.size - len(self.opening) - len(self.ending)

    def splits(
        self, workers: int, targets: Targets | None = None, converted: Collection[tuple[int, int]] = ()
    ) -> list[tuple[int, int]]:
        """Runs of containers that are not `converted` yet. An index lets those far from the targets be left out."""
        end = len(self.opening) + self.size_of_reads
        starts, wanted = self._containers(targets, bool(converted))
        for split in converted:
            wanted[slice(*starts.searchsorted(split))] = False
        containers = np.stack([starts, np.append(starts[1:], end)], axis=1)[wanted]
        size = min(max(int(np.diff(containers).sum()) // workers, _SMALLEST_SPLIT), _LARGEST_SPLIT)
        runs: list[tuple[int, int]] = []
        for at, stop in containers.tolist():
            joins = runs and runs[-1][1] == at and at - runs[-1][0] < size
            runs.append((runs.pop()[0] if joins else at, stop))
        return runs

    def _containers(self, targets: Targets | None, cut_before: bool) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Where containers start, and which of them to convert for these targets."""
        whole = self.size_of_reads <= _SMALLEST_SPLIT
        slices = None if whole and targets is None and not cut_before else self._indexed_slices()
        if slices is None:
            walked = [len(self.opening)] if whole else list(self._walked_starts())[:-1]
            return np.array(walked), np.ones(len(walked), np.bool_)
        contig, start, span, offset = slices
        low = np.where(contig < 0, UNPLACED, contig << 32 | start)
        needed = np.unique(offset if targets is None else offset[targets.touch(low, low + np.maximum(span, 1))])
        starts = np.unique(offset)
        bridged = np.append(np.diff(needed) <= _GAP_WORTH_A_TASK, [False, False])
        return starts, np.isin(starts, needed) | bridged[needed.searchsorted(starts, "right") - 1]

    def read(self, split: tuple[int, int]) -> Iterator[ReadBatch]:
        data, at = self.source.read(*split), 0
        mixed = []
        while at < len(data):
            container = self._parse(data, at)
            if container is None or container.end > len(data) or container.contig >= len(self.header.contigs):
                raise InputError(f"{self.source.url} is corrupt at byte {split[0] + at:,}")
            if container.contig == SEVERAL_CONTIGS and needs_reference(data, container):
                mixed.append(data[at : container.end])
            elif container.contig >= 0 and needs_reference(data, container):
                self._stand_in.fill(container.contig, container.start, container.stop)
            at = container.end
        if mixed:
            for batch in self._convert(mixed, _CONTIGS_ONLY):
                for contig in np.unique(batch.contig[batch.contig >= 0]).tolist():
                    self._stand_in.fill_and_check(contig)
        yield from self._convert([data])

    @functools.cached_property
    def _stand_in(self) -> "_StandIn":
        return _StandIn(self.header, self.reference, self.source.url)

    def _convert(self, containers: list[bytes], options: tuple[str, ...] = ()) -> Iterator[ReadBatch]:
        links = {"ref.fa": self._stand_in.bases.fileno(), "ref.fa.fai": self._stand_in.index.fileno()}
        pieces = [self.opening, *containers, self.ending]
        converted = htslib.convert(self.source.url, pieces, ["--input-fmt-option", "reference=ref.fa", *options], links)
        return (batch for _, batch in converted)

    def _parse(self, data: bytes, at: int) -> Container | None:
        return parse_container(data, at, self.opening[4], self.source.url)

    def _indexed_slices(self) -> NDArray[np.int64] | None:
        """The .crai's contigs, 1-based starts, spans and container offsets; None if it is absent or not this file's."""
        for url in (f"{self.source.url}.crai", f"{self.source.url.removesuffix('.cram')}.crai"):
            try:
                lines = streams.lines(ligate_fs.open_source(url, self.storage_options))
                slices = np.array([line.split("\t")[:4] for line in lines if line], np.int64).T
                first, final = int(slices[3].min()), int(slices[3].max())
                last = self._parse(self.source.read(final, final + (1 << 16)), 0)
            except (FileNotFoundError, PermissionError, ValueError, IndexError, OverflowError):
                continue
            if last and first == len(self.opening) and final + last.end + len(self.ending) == self.source.size:
                return slices
        return None

    def _walked_starts(self) -> Iterator[int]:
        window = 8 << 20 if "://" in self.source.url else 1 << 14
        position = base = len(self.opening)
        data = b""
        while position < self.source.size:
            if (container := self._parse(data, position - base)) is None:
                base, data = position, self.source.read(position, position + window)
                if (container := self._parse(data, 0)) is None:
                    raise InputError(f"{self.source.url} is corrupt at byte {position:,}")
            yield position
            position = base + container.end


class _StandIn:
    """A FASTA and its index, in files that have no names and so cannot be left behind."""

    def __init__(self, header: BamHeader, reference: Reference | None, name: str) -> None:
        self._header, self._reference, self._name = header, reference, name
        self._starts = list(itertools.accumulate((length + 1 for length in header.lengths), initial=1))
        self._filled: set[tuple[int, int]] = set()
        self._checked: set[int] = set()
        self._digests = {line.get("SN"): line.get("M5", "").lower() for line in header.fields("@SQ")}
        self.bases, self.index = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        os.pwrite(self.bases.fileno(), b">", 0)
        self.bases.truncate(self._starts[-1] + 64)
        for contig, length, start in zip(header.contigs, header.lengths, self._starts):
            self.index.write(f"{contig}\t{length}\t{start}\t{length}\t{length + 1}\n".encode(errors="surrogateescape"))
        self.index.flush()

    def fill(self, contig: int, start: int, stop: int) -> None:
        name, length = self._header.contigs[contig], self._header.lengths[contig]
        if self._reference is None:
            raise InputError(f"{self._name} is a CRAM file that cannot be read without its reference: give it with -R")
        if name not in self._reference or self._reference.length(name) != length:
            problem = f"{self._name} has reads on {name} of {length:,} bases, which {self._reference.url} lacks."
            raise contig_names.mismatch(problem, "reads", self._header.contigs, "reference", self._reference.names)
        for at in range(max(start, 0) // _TILE * _TILE, min(stop + 1, length), _TILE):
            if (contig, at) not in self._filled:
                letters = self._reference.letters(name, at, min(at + _TILE, length))
                os.pwrite(self.bases.fileno(), letters, self._starts[contig] + at)
                self._filled.add((contig, at))

    def fill_and_check(self, contig: int) -> None:
        """A container that spans contigs has no checksum of its bases, so check the header's of the whole contig."""
        if contig in self._checked:
            return
        name, length = self._header.contigs[contig], self._header.lengths[contig]
        self.fill(contig, 0, length)
        digest = hashlib.md5(usedforsecurity=False)
        for at in range(0, length, _TILE):
            digest.update(os.pread(self.bases.fileno(), min(_TILE, length - at), self._starts[contig] + at))
        if self._digests.get(name) not in (None, "", digest.hexdigest()):
            raise InputError(f"{self._name} was made with another reference: the MD5 checksum of {name} differs")
        self._checked.add(contig)

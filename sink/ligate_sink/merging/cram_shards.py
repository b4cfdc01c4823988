"""A CRAM shard as a part: its containers are kept as they are, and only the first and the last are looked into."""

import contextlib
import itertools

import numpy as np

import ligate_fs
from ligate_fs.errors import InputError
from ligate_sink.formats.cram.containers import SEVERAL_CONTIGS, Container
from ligate_sink.formats.cram.crai import CramIndex, extents
from ligate_sink.formats.order import Stretch
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.merging.bodies import Seam, Shard
from ligate_sink.reading.cram import CramFile
from ligate_sink.reading.indexes import UnfitIndexError
from ligate_sink.reading.sources import Source
from ligate_sink.writing.parts import Part


def read_cram_shard(file: CramFile, stored: ligate_fs.Source, beside: Source | None, ordered: bool) -> Shard:
    name, seam = file.source.url, Seam()
    if file.format.version[0] < 3:
        raise InputError(f"{name} is CRAM 2, whose containers cannot go into a CRAM 3 file: convert it with samtools")
    index = count = stretch = None
    if beside:
        with contextlib.suppress(UnfitIndexError):  # It costs only the walk below.
            index = file.load_index(beside)
    if index is None:
        containers = [container for container in file.containers() if container.reads]
        count = sum(container.reads for container in containers)
        index = CramIndex(np.array([row for one in containers for row in _rows(file, one)], np.int64).reshape(-1, 6))
    if len(index.rows) and ordered:
        edges = [next(file.containers(at, 1 << 16)) for at in np.unique(index.containers)[[0, -1]].tolist()]
        first, last = (_placements(file, container) for container in edges)
        seam.see(*first)
        seam.see(*last)
        # The slices of a container may all state its extent, so each container and contig is taken once.
        rows = index.rows[np.sort(np.unique(index.rows[:, [0, 3]], axis=0, return_index=True)[1])]
        contig, start = rows[:, 0].copy(), rows[:, 1] - 1
        slices = RecordSpans(start, contig, start, start, contig >= 0, file.header.contigs)
        stretch = Stretch(Stretch.of(slices, name).contigs, int(first[1].start[0]), int(last[1].start[-1]))
    moved = CramIndex.merge([index], [-file.body])
    return Shard(file.format, Part(0, name, tuple(stored.pieces(file.body, file.end)), count, stretch, moved, ()), seam)


def _rows(file: CramFile, container: Container) -> list[tuple[int, ...]]:
    """Each slice is given its container's extent, which readers seek to in any case."""
    if container.contig == SEVERAL_CONTIGS:
        found = list(extents(_placements(file, container)[1]))
    else:
        found = [(container.contig, container.start + 1, container.stop - container.start)]
    slices = itertools.pairwise([*container.slices, container.end - container.body])
    return [(*extent, container.at, start, end - start) for start, end in slices for extent in found]


def _placements(file: CramFile, container: Container) -> tuple[bytes, RecordSpans]:
    from ligate_sink.conversion.sam import cram_placements

    return cram_placements(file.source.read(container.at, container.end), file.format, file.source.url)

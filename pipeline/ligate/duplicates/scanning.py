"""Pass one over a shard: settle what can be settled within it, and set the rest aside in the job."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.hash_table import among, repeated
from ligate.duplicates.judging import Judge, inherited_verdicts
from ligate.duplicates.keys import (
    FOLLOWER,
    FRAGMENT,
    KEPT,
    MATE,
    Keys,
    describe,
    end_key,
    longest_stretch,
    lowest_end_key,
)
from ligate.duplicates.marks import MARK_FIELDS, set_flags
from ligate.duplicates.metrics import Tally
from ligate.duplicates.pairing import plain_pairs
from ligate.reads.batch import ReadBatch
from ligate.reads.flags import PAIRED
from ligate.reads.landmarks import Survey
from ligate.reads.passes import total
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import SortedReads
from ligate.reads.views import KEPT_BYTES
from ligate_fs import Job
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import MAX_CONTIGS

# Ranges of end keys.
Ends = tuple[int, int]
ALL_ENDS = (0, lowest_end_key(MAX_CONTIGS))

_SMALLEST_MARGIN = 100


@dataclasses.dataclass(frozen=True)
class Findings:
    """What the driver keeps of a shard. `marks`, `waiting` and `records` name staged files, or are None if empty."""

    number: int
    interior: Ends  # It was assumed that no other shard has a primary read with its end here.
    extent: Ends  # Where this shard's own lie.
    count: int
    dropped: int
    surveys: list[Survey]
    marks_count: int
    waiting_count: int
    followers_wait: bool
    marks: str | None  # Keys of the duplicates that it settled.
    waiting: str | None  # Keys of the reads that it could not settle,
    records: str | None  # and those reads, if they are yet to be visited.


@dataclasses.dataclass(frozen=True)
class ShardScanner:
    reads: SortedReads
    judge: Judge
    visit: Callable[[ReadBatch], Any] | None
    job: Job
    folder: str

    def __call__(self, item: tuple[Shard, Ends]) -> tuple[Findings, Tally, Any]:
        """The item's range is the widest that the interior may be."""
        shard, allowed = item
        surveyors = self.reads.surveyors()
        tables, kept, size, stretch = [], [], 0, 0
        mate_here = [np.empty(0, np.bool_)]
        with self.reads.open(shard) as view:
            for batch in view.owned_as_stored(surveyors):
                tables.append(describe(batch, self.judge.options))
                stretch = max(stretch, longest_stretch(tables[-1]))
                mates = batch.mate_contig.astype(np.int64) << 32 | batch.mate_start + np.int64(1)
                mate_here.append((shard.start <= mates) & (mates < shard.stop))
                size += len(batch.data)
                if self.visit and size <= KEPT_BYTES:
                    kept.append(batch)
        keys = Keys.concatenate(tables)
        del tables
        keys.shard[:] = shard.number
        margin = 2 * stretch + _SMALLEST_MARGIN
        interior = max(_end_near(shard.start, margin), allowed[0]), min(_end_near(shard.stop, -margin), allowed[1])
        waits, tally = self._settle(keys, np.concatenate(mate_here), interior)

        name = f"{self.folder}/{shard.number}-{allowed[0]:x}-{allowed[1]:x}"
        marks = keys.take(keys.verdict != KEPT)
        tally += self.judge.libraries.tally_records(keys.flag, keys.group)
        tally += self.judge.libraries.tally_records(marks.flag, marks.group, " duplicates")
        files = {}
        with ThreadPoolExecutor(3) as uploads:

            def stage(kind: str, count: int, pack: Callable[[], bytes]) -> None:
                if count:
                    files[kind] = uploads.submit(lambda: self.job.put(f"{name}.{kind}", pack()))

            waiting = keys.take(waits)
            stage("marks", marks.count, marks.only(*MARK_FIELDS).pack)
            stage("waiting", waiting.count, waiting.pack)
            visited = None
            if self.visit:
                # A shard too deep to hold is read again.
                def batches() -> Iterable[ReadBatch]:
                    return kept if size <= KEPT_BYTES else self._reread(shard)

                aside = _set_aside(batches(), waits) if waiting.count else b""
                stage("records", waiting.count, lambda: aside)
                visited = total(map(self.visit, _settled(batches(), keys.verdict, waits)))
        for upload in files.values():
            upload.result()

        ends = keys.end[(keys.role == MATE) | (keys.role == FRAGMENT)]
        extent = int(ends.min(initial=ALL_ENDS[1])), int(ends.max(initial=-1)) + 1
        surveys = [surveyor.finish() for surveyor in surveyors]
        staged = [f"{name}.{kind}" if kind in files else None for kind in ("marks", "waiting", "records")]
        counts = view.count, view.dropped, surveys, marks.count, waiting.count, bool((waiting.role == FOLLOWER).any())
        found = Findings(shard.number, interior, extent, *counts, *staged)
        return found, tally, visited

    def _settle(self, keys: Keys, mate_here: NDArray[np.bool_], interior: Ends) -> tuple[NDArray[np.bool_], Tally]:
        """Judge the reads whose rivals must all be in this shard. Returns which are left waiting."""
        keys.on_edge[:] = (keys.end < interior[0]) | (keys.end >= interior[1])
        one, other = plain_pairs(keys, mate_here)
        inside = ~(keys.on_edge[one] | keys.on_edge[other])
        one, other = one[inside], other[inside]
        # Mates that are both here but must wait to be paired may yet join a set, which must then wait with them.
        unpaired = (keys.role == MATE) & ~keys.on_edge
        unpaired[one] = unpaired[other] = False
        rows = np.flatnonzero(unpaired)
        if len(rows := rows[repeated(keys.template[rows])]):
            doubtful = among(self.judge.end_sets(keys, slice(None)), self.judge.end_sets(keys, rows))
            sure = ~(doubtful[one] & doubtful[other])
            one, other = one[sure], other[sure]
        tally = self.judge.judge_pairs(keys, one, other)
        self.judge.judge_fragments(keys, ~keys.on_edge, np.flatnonzero(keys.role == MATE))
        settled = (keys.role == FRAGMENT) & ~keys.on_edge
        settled[one] = settled[other] = True
        waits = (keys.role == MATE) | (keys.role == FRAGMENT) | (keys.role == FOLLOWER)

        # Unpaired reads may share a name, so only the whole input can tell what their followers follow.
        rows = np.flatnonzero((keys.role == FOLLOWER) & (keys.flag & PAIRED != 0))
        followers = keys.take(rows)
        primaries = keys.take(settled & among(keys.template, followers.template))
        settled[rows] = among(followers.segment_ids(), primaries.segment_ids())
        keys.verdict[rows] = inherited_verdicts(primaries, followers)
        return waits & ~settled, tally

    def _reread(self, shard: Shard) -> Iterator[ReadBatch]:
        with self.reads.open(shard) as view:
            yield from view.owned_as_stored()


def _end_near(place: int, shift: int) -> int:
    """The end key `shift` bases from a shard's edge. No read crosses an edge that lies before a contig."""
    contig, position = min(place >> 32, MAX_CONTIGS), (place & 0xFFFFFFFF) - 1
    if position < 0 or contig == MAX_CONTIGS:
        return lowest_end_key(contig)
    return end_key(contig, min(max(position + shift, -(2**32)), 2**32 - 1))


def _set_aside(batches: Iterable[ReadBatch], waits: NDArray[np.bool_]) -> bytes:
    """The records of the waiting reads, compressed."""
    return b"".join(bgzf.deflate(batch.take(waits[rows]).records(), 1)[0].data for batch, rows in _with_rows(batches))


def _settled(
    batches: Iterable[ReadBatch], verdicts: NDArray[np.uint8], waits: NDArray[np.bool_]
) -> Iterator[ReadBatch]:
    """The other reads, with their flags set."""
    for batch, rows in _with_rows(batches):
        if (ready := set_flags(batch, verdicts[rows]).take(~waits[rows])).count:
            yield ready


def _with_rows(batches: Iterable[ReadBatch]) -> Iterator[tuple[ReadBatch, slice]]:
    at = 0
    for batch in batches:
        yield batch, slice(at, at := at + batch.count)

"""Aligning with the minibwa library. A pair's records depend only on its reads and its lane's insert size."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ligate.align import index_client
from ligate.align.index import Index
from ligate.align.index_server import InsertSize
from ligate.align.lanes import Lane
from ligate.align.records import Hits, RecordWriter
from ligate.align.unaligned import UnalignedReads
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.runtime.work import Work
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.bam.header import BamHeader

_BATCHES = 32  # For a small sample, so that workers finish together.
_SMALLEST_BATCH, _LARGEST_BATCH = 1_000_000, 30_000_000  # In bases.

_DEFAULT_INSERT_SIZE = (400, 100, 50, 800)  # minibwa's own.
_FEWEST_PAIRS, _ENOUGH_PAIRS, _MOST_READS_TRIED = 20, 1000, 200_000
_UNIQUE_MAPQ, _LONGEST_INSERT = 10, 10_000

_PROBES, _PROBE_LENGTH, _PROBES_THAT_MAY_FAIL = 200, 100, 0.1


@dataclasses.dataclass(frozen=True)
class Minibwa:
    header: BamHeader
    index: Index
    shared: bool = dataclasses.field(compare=False)  # Whether several workers may be on one machine.
    insert_sizes: Sequence[InsertSize] = ()  # By lane.

    @staticmethod
    def batch_size(sample_bases: int) -> int:
        return min(max(sample_bases // _BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH)

    def prepared(self, lanes: Sequence[Lane], work: Work) -> "Minibwa":
        [checksum] = work.map("prepare the index", Minibwa._check_index, [self])
        ready = dataclasses.replace(self, index=dataclasses.replace(self.index, checksum=checksum))
        sizes = list(work.map("estimate insert sizes", ready._estimate_insert_size, lanes))
        return dataclasses.replace(ready, insert_sizes=sizes)

    def align(self, lane: int, reads: UnalignedReads) -> Iterator[ReadBatch]:
        pairs, singles = reads.take(slice(reads.paired_count)), reads.take(slice(reads.paired_count, None))
        for own, insert_size in ((pairs, self.insert_sizes[lane]), (singles, None)):
            if len(own.flag):
                yield self._writer.write(own, *self._map(own.names_and_bases().tobytes(), insert_size))

    def _map(self, text: bytes, insert_size: InsertSize | None) -> tuple[Hits, bytes]:
        raw = index_client.open_index(self.index, self.shared).map(text, insert_size)
        return Hits.of(raw, self._contig_numbers), raw.cigars

    @functools.cached_property
    def _contig_numbers(self) -> Offsets:
        return self._match_contigs()

    def _match_contigs(self) -> Offsets:
        """The header's number for each of the index's contigs."""
        indexed = dict(index_client.open_index(self.index, self.shared).contigs())
        if differing := sorted(indexed.items() ^ self.index.contigs.items()):
            name = differing[0][0]
            if name in self.index.reference and name not in self.index.contigs:
                raise self._unfit(
                    f"it holds the alternative contig {name}, which would cost the calls where it repeats"
                )
            raise self._unfit(f"they differ in contig {name}")
        numbers = {name: number for number, name in enumerate(self.header.contigs)}
        return np.array([numbers[name] for name in indexed], np.int64)

    @functools.cached_property
    def _contig_starts(self) -> Offsets:
        starts = dict(zip(self.index.contigs, self.index.starts.tolist()))
        return np.array([starts.get(name, -1) for name in self.header.contigs], np.int64)

    @property
    def _writer(self) -> RecordWriter:
        decoder = Decoder(self.header, "the aligned reads")
        return RecordWriter(decoder, self.header.contigs, self.index.bases(), self._contig_starts)

    def _check_index(self) -> str:
        """Have the index built or fetched, and return the reference's checksum."""
        ready = dataclasses.replace(self, index=self.index.with_checksum())
        ready._match_contigs()
        if self.index.prebuilt:
            ready._probe()
        return ready.index.checksum

    def _probe(self) -> None:
        """Pieces of the reference must align without a difference. Names and lengths do not tell all versions apart."""
        bases = self.index.bases()
        starts = np.linspace(0, max(len(bases) - _PROBE_LENGTH, 0), _PROBES, dtype=np.int64)
        probes = [bases[at : at + _PROBE_LENGTH].tobytes() for at in starts]
        probes = [probe for probe in probes if not probe.translate(None, b"ACGT")]
        hits, _ = self._map(b"".join(b"probe\n%b\n" % probe for probe in probes), None)
        forward = hits.reverse == 0
        places = zip(hits.read[forward], (self._contig_starts[hits.contig] + hits.start)[forward])
        found = {read for read, at in places if bases[at : at + _PROBE_LENGTH].tobytes() == probes[read]}
        found.update(hits.read[~forward & (hits.end - hits.start == _PROBE_LENGTH)])  # In an inverted repeat.
        if len(found) < len(probes) * (1 - _PROBES_THAT_MAY_FAIL):
            raise self._unfit("it was built from other bases, or is damaged")

    def _unfit(self, reason: str) -> InputError:
        index, reference = paths.shown(self.index.prebuilt or "in the cache"), self.index.reference.url
        return InputError(f"the index {index} does not fit {reference}: {reason}. Make one with `ligate index`")

    def _estimate_insert_size(self, lane: Lane) -> InsertSize:
        """From the first pairs whose reads each align to one place, facing each other."""
        sizes, tried = np.empty(0, np.int64), 0
        for stretch in lane.stretches():
            reads = lane.parse(stretch.first, stretch.second)
            pairs = reads.take(slice(min(reads.paired_count, 4 * _ENOUGH_PAIRS)))
            sizes = np.append(sizes, _insert_sizes(self._map(pairs.names_and_bases().tobytes(), None)[0]))
            tried += len(reads.flag)
            if len(sizes) >= _ENOUGH_PAIRS or tried > _MOST_READS_TRIED or (tried and not len(pairs.flag)):
                break
        return _insert_size(sizes) if len(sizes) >= _FEWEST_PAIRS else _DEFAULT_INSERT_SIZE


def _insert_sizes(hits: Hits) -> Offsets:
    unique = np.flatnonzero((np.bincount(hits.read)[hits.read] == 1) & (hits.mapq >= _UNIQUE_MAPQ))
    with_mate = np.flatnonzero(np.diff(hits.read[unique] // 2) == 0)
    one, other = unique[with_mate], unique[with_mate + 1]
    sizes = np.where(hits.reverse[one], hits.end[one] - hits.start[other], hits.end[other] - hits.start[one])
    facing = (hits.contig[one] == hits.contig[other]) & (hits.reverse[one] != hits.reverse[other])
    return sizes.compress(facing & (sizes > 0) & (sizes < _LONGEST_INSERT))


def _insert_size(sizes: Offsets) -> InsertSize:
    """BWA's rule: a proper pair is within three interquartile ranges of the quartiles, or four standard deviations."""
    low, high = np.percentile(sizes, [25, 75])
    usual = sizes[(sizes >= low - 2 * (high - low)) & (sizes <= high + 2 * (high - low))]
    mean, deviation = usual.mean(), max(usual.std(), 1)
    shortest = min(low - 3 * (high - low), mean - 4 * deviation)
    longest = max(high + 3 * (high - low), mean + 4 * deviation)
    return round(mean), round(deviation), max(round(shortest), 1), round(longest)

"""Runs the caller on reads held in memory, and makes small diploid cases with exact alignments."""

import functools
import itertools
import random

import numpy as np

from harness.reads import batch_from_sam
from harness.sequences import cigar_text, pack
from harness.vcf_records import Record
from ligate.caller.active_regions.regions import REGION
from ligate.caller.active_regions.windows import Window
from ligate.caller.calling import Caller
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.smith_waterman import align, cigar_room
from ligate.reads.batch import ReadBatch
from ligate.reads.validity import well_formed
from ligate_sink.jit.kernels import kernel
from ligate_sink.reading.reference import open_reference

CONTIG = "chr1"


def overlapping_in(batch):
    """A stand-in for a view's `overlapping`."""
    places = batch.loci()
    longest = int((batch.end - batch.start).max(initial=0))

    def overlapping(contig, start, end):
        first, last = places.searchsorted([(contig << 32) + max(0, start - longest), (contig << 32) + end + 1])
        near = batch.take(slice(first, last))
        return near.take(np.maximum(near.end, near.start + 1) > start)

    return overlapping


def usable_reads(caller, batch, read_filter=None):
    """The `overlapping` that a caller is given in a run."""
    batch = batch.take(well_formed(batch, caller.header))
    return overlapping_in(batch.take((read_filter or caller.read_filter())(batch)))


def one_region(reference, batch=None, span=None, padded=None):
    """A window whose one region is active, and has all the reads."""
    batch, padded = batch or ReadBatch.empty(), padded or (0, len(reference))
    region = *(span or padded), True, *padded, 2, False, 0, max(1, batch.count)
    return Window(0, len(reference), np.array([region], REGION), batch, pack([reference])[0], 0)


@kernel
def _align_all(targets, queries, scoring, found, cigars):
    for pair in range(len(found)):
        target, query = targets[0][targets[1][pair] : targets[2][pair]], queries[0][queries[1][pair] : queries[2][pair]]
        found[pair, 0], found[pair, 1] = align(target, query, scoring, cigars[pair])


class Alignments:
    """Smith-Waterman on (target, query) pairs. `run` does the work, and `results` spells it out."""

    def __init__(self, pairs, scoring):
        self._arguments = *(pack(list(column)) for column in zip(*pairs)), scoring
        self._found = np.empty((len(pairs), 2), np.int64)
        self._cigars = np.empty((len(pairs), cigar_room(max(len(query) for _, query in pairs))), np.uint32)

    def run(self):
        _align_all(*self._arguments, self._found, self._cigars)
        return self

    def results(self):
        return [
            (offset, cigar_text(cigar[:count])) for (offset, count), cigar in zip(self._found.tolist(), self._cigars)
        ]


def random_bases(length, seed=1):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def other_base(base):
    return "CGTA"["ACGT".index(base)]


def tile(reference, edits=(), name="r", group="a", start=0, end=None, step=10, length=100, quality="F"):
    """SAM lines of error-free reads, one every `step` bases of a haplotype, on alternate strands.

    An edit is (0-based position, REF, ALT), with indels anchored as in a VCF.
    """
    columns = [("M", position, base) for position, base in enumerate(reference)]
    for position, ref, alt in sorted(edits, reverse=True):
        assert reference[position : position + len(ref)] == ref
        shared = min(len(ref), len(alt))
        changed = [("M", position + offset, base) for offset, base in enumerate(alt[:shared])]
        changed += [("I", None, base) for base in alt[shared:]] + [("D", None, "")] * (len(ref) - shared)
        columns[position : position + len(ref)] = changed
    with_base = [index for index, column in enumerate(columns) if column[2]]
    lines = []
    for number, at in enumerate(range(start, min(end or len(with_base), len(with_base)) - length + 1, step)):
        own = columns[with_base[at] : with_base[at + length - 1] + 1]
        if own[0][0] == own[-1][0] == "M":
            cigar = "".join(f"{len(list(run))}{kind}" for kind, run in itertools.groupby(column[0] for column in own))
            bases = "".join(column[2] for column in own)
            place = f"{16 * (number % 2)} {CONTIG} {own[0][1] + 1} 60 {cigar}"
            lines.append(f"{name}{number} {place} * 0 0 {bases} {quality * length} RG:Z:{group}")
    return lines


class Case:
    """One contig and its reads. Each letter of `groups` is a read group and a sample."""

    def __init__(self, folder, reference, lines, groups="a"):
        self.length = len(reference)
        self.fasta = folder / "ref.fa"
        self.fasta.write_text(f">{CONTIG}\n{reference}\n")
        head = [f"@SQ SN:{CONTIG} LN:{len(reference)}", "@SQ SN:absent LN:5000"]
        head += [f"@RG ID:{group} SM:{group}" for group in groups]
        self.sam = "\n".join([*head, *lines])
        self.header, self.batch = batch_from_sam(self.sam)

    @functools.cached_property
    def overlapping(self):
        return usable_reads(self.caller(), self.batch)

    def caller(self, intervals=None, **options):
        return Caller(self.header, open_reference(str(self.fasta)), intervals, CallerOptions(**options))

    def results(self, cuts=(), **options):
        """One call for each piece that `cuts` makes of the contig."""
        caller = self.caller(**options)
        read_filter, results = caller.read_filter(), []
        overlapping = usable_reads(caller, self.batch, read_filter)
        for start, end in itertools.pairwise([0, *cuts, self.length]):
            results.append(caller.call([(0, start, end)], overlapping))
            results[-1].counts.update(read_filter.counts([(0, start, end)]))
        return results

    def text(self, cuts=(), **options):
        return b"".join(result.text for result in self.results(cuts, **options)).decode()

    def records(self, cuts=(), **options):
        return [Record.parse(line) for line in self.text(cuts, **options).splitlines()]

    def calls(self, cuts=(), **options):
        return [record.brief for record in self.records(cuts, **options)]

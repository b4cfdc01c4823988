"""Runs the caller on reads held in memory, and makes small diploid cases with exact alignments."""

import itertools
import random

import numpy as np

from harness.reads import batch_from_sam
from harness.vcf_records import Record
from ligate.caller.calling import Caller
from ligate.caller.options import CallerOptions
from ligate_sink.reading.reference import open_reference

CONTIG = "chr1"


def overlapping_in(batch):
    """A stand-in for a view's `overlapping`."""
    places = batch.places()
    longest = int((batch.end - batch.start).max(initial=0))

    def overlapping(contig, start, end):
        first, last = places.searchsorted([(contig << 32) + max(0, start - longest), (contig << 32) + end + 1])
        near = batch.take(slice(first, last))
        return near.take(np.maximum(near.end, near.start + 1) > start)

    return overlapping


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
        self.overlapping = overlapping_in(self.batch)

    def caller(self, intervals=None, **options):
        return Caller(self.header, open_reference(str(self.fasta)), intervals, CallerOptions(**options))

    def results(self, cuts=(), **options):
        """One call for each piece that `cuts` makes of the contig."""
        caller = self.caller(**options)
        pieces = itertools.pairwise([0, *cuts, self.length])
        return [caller.call([(0, start, end)], self.overlapping) for start, end in pieces]

    def text(self, cuts=(), **options):
        return b"".join(result.text for result in self.results(cuts, **options)).decode()

    def records(self, cuts=(), **options):
        return [Record.parse(line) for line in self.text(cuts, **options).splitlines()]

    def calls(self, cuts=(), **options):
        return [record.brief for record in self.records(cuts, **options)]

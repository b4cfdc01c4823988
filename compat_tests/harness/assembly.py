"""The regions and haplotypes of a sample, from ligate and from GATK's debugging output."""

import copy
import functools
import re
from unittest import mock

from harness.calling import overlapping_in
from harness.reads import load_bam
from harness.sequences import cigar_text
from ligate.caller.assembly.assembler import Assembler
from ligate.caller.calling import Caller
from ligate.caller.read_filter import passes_filters
from ligate.caller.regions import RegionFinder
from ligate.intervals.reading import read_intervals
from ligate_sink.reading.reference import open_reference

_HAPLOTYPE = re.compile(r"ReadThreadingAssembler - ([A-Z]+)\n.* > Cigar = (\w+) : \d+ score (\S+) ref (true|false)")


class Loaded:
    """A sample in memory, with a caller for some intervals of it."""

    def __init__(self, sample, intervals, options):
        self.header, self.batch = load_bam(sample.reads)
        self.reference, self.options = open_reference(str(sample.reference)), options
        chosen = read_intervals(intervals, [], 0, self.header.contigs, self.header.lengths)
        self.spans = chosen.spans if chosen else [(n, 0, length) for n, length in enumerate(self.header.lengths)]
        self.caller = Caller(self.header, self.reference, chosen, options)

    def call(self):
        return self.caller.call(self.spans, overlapping_in(self.batch))

    def regions(self):
        """(contig, start, end, active) for every region."""
        samples = self.caller.samples
        reads = overlapping_in(self.batch.take(passes_filters(self.batch, self.header, samples, self.options)))
        finder, found = RegionFinder(samples.of_group, self.options), []

        def measure(contig, start, end):
            bases = self.reference.fetch(self.header.contigs[contig], start, end)
            return finder.measure(reads(contig, start, end), bases, start, self.header.lengths[contig])

        for contig, *span in self.spans:
            name = self.header.contigs[contig]
            regions = finder.find(functools.partial(measure, contig), span, span, inactive=True)
            found += [(name, *row) for row in zip(*(column.tolist() for column in regions))]
        return found

    def haplotypes(self):
        """By padded reference, the (bases, CIGAR, score) of the other haplotypes, if there are any."""
        calls = self.record(Assembler, "assemble")
        return {
            found[0].bases.decode(): [(each.bases.decode(), cigar_text(each.cigar), each.score) for each in found[1:]]
            for _, found in calls
            if len(found) > 1
        }

    def record(self, owner, method):
        """Call variants, and return copies of the arguments and the result of each use of a method."""
        calls, original = [], getattr(owner, method)

        def recording(instance, *arguments):
            result = original(instance, *arguments)
            calls.append(copy.deepcopy((arguments, result)))
            return result

        with mock.patch.object(owner, method, recording):
            self.call()
        return calls


def gatk_regions(path):
    """From --assembly-region-out."""
    rows = [line.split("\t") for line in path.read_text().splitlines() if "size=" in line]
    return [(contig, int(start), int(end), float(state) > 0) for contig, start, end, _, state in rows]


def gatk_haplotypes(log):
    """From the log of --debug-assembly, in the form of `Loaded.haplotypes`."""
    found = {}
    for region in log.split(" Assembling "):
        rows = _HAPLOTYPE.findall(region)
        others = [(bases, cigar, float(score)) for bases, cigar, score, is_reference in rows if is_reference == "false"]
        if others:
            found[next(row[0] for row in rows if row[3] == "true")] = others
    return found

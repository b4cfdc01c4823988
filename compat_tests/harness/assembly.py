"""The regions and haplotypes of a sample, from ligate and from GATK's debugging output."""

import dataclasses
import functools
import re

from harness.calling import usable_reads
from harness.reads import load_bam
from harness.sequences import cigar_text
from ligate.caller.active_regions.regions import find_regions
from ligate.caller.calling import Caller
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

    def examined(self):
        """Each batch of regions, with every step's result."""
        overlapping = usable_reads(self.caller, self.batch)
        return [each for span in self.spans for each, _ in self.caller.examine(span, overlapping)]

    def regions(self):
        """(contig, start, end, active) for every region."""
        options = dataclasses.replace(self.options, emit_ref_confidence="GVCF")
        walker = self.caller.walker(usable_reads(self.caller, self.batch))
        return [
            (self.header.contigs[contig], start, end, bool(active))
            for contig, *span in self.spans
            for start, end, active in find_regions(
                functools.partial(walker.activity, contig), span, *span, options
            ).tolist()
        ]

    def haplotypes(self):
        """By padded reference, the (bases, CIGAR, score) of the other haplotypes, if there are any."""
        regions = [each.assembled.of(region) for each in self.examined() for region in range(len(each.spans))]
        return {
            found[0].bases.decode(): [(each.bases.decode(), cigar_text(each.cigar), each.score) for each in found[1:]]
            for found in regions
            if len(found) > 1
        }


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

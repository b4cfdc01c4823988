"""The haplotype caller's way in. Its records depend on the reads alone, never on how the genome is cut into spans."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from ligate.caller.blocks import BlockWriter, PositionWriter, Record
from ligate.caller.genotyping import Genotyper
from ligate.caller.gvcf import WindowCaller
from ligate.caller.options import CallerOptions
from ligate.caller.records import count_variants, format_calls
from ligate.caller.region_calling import RegionCaller
from ligate.caller.regions import RegionFinder
from ligate.caller.samples import find_samples
from ligate.caller.sites import Site
from ligate.caller.vcf_header import vcf_header
from ligate.caller.windows import ContigWalker, Overlapping, Window
from ligate.intervals.spans import CONTIG_SHIFT, Intervals, Span
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference

_CLUSTER_GAP = 1 << 14  # Loading this many bases between two intervals costs less than loading twice.


@dataclasses.dataclass
class CallResult:
    text: bytes  # Whole VCF lines, in order.
    # variants, snvs, indels, transitions, transversions, regions, filtered_reads, downsampled_reads
    counts: Counter[str]


@dataclasses.dataclass
class SpanEvidence:
    contig: int
    start: int
    end: int
    sites: list[list[Site]]  # They begin a little before `start`, where deletions may reach into the span.


@dataclasses.dataclass
class Evidence:
    """What `Caller.genotype` needs. A gVCF has no threshold to change, so its evidence is its finished text."""

    spans: list[SpanEvidence]
    text: bytes
    counts: Counter[str]


class Caller:
    """Picklable. A span owns the records whose POS it holds, and the caller looks beyond it as far as those need."""

    def __init__(
        self, header: BamHeader, reference: Reference, intervals: Intervals | None, options: CallerOptions
    ) -> None:
        self.header, self.reference, self.intervals, self.options = header, reference, intervals, options
        self.samples = find_samples(header, options)

    def vcf_header(self) -> str:
        return vcf_header(self.header, self.samples.names, self.options)

    def call(self, spans: Iterable[Span], overlapping: Overlapping) -> CallResult:
        """`overlapping(contig, start, end)` gives the reads that overlap a range, anywhere, in coordinate order."""
        run = _Run(self, overlapping)
        if self.options.reference_confidence:
            chunks = [chunk for span in self._callable(spans, overlapping) for chunk in run.gvcf_text(span)]
        else:
            chunks = [self._write(span, run.sites(span), run.counts) for span in self._callable(spans, overlapping)]
        return CallResult(b"".join(chunks), run.counts)

    def candidates(self, spans: Iterable[Span], overlapping: Overlapping) -> Evidence:
        """The slow half of `call`. It depends on no option in GENOTYPING_OPTIONS."""
        if self.options.reference_confidence:
            result = self.call(spans, overlapping)
            return Evidence([], result.text, result.counts)
        run = _Run(self, overlapping)
        found = [SpanEvidence(*span, list(run.sites(span))) for span in self._callable(spans, overlapping)]
        return Evidence(found, b"", run.counts)

    def genotype(self, evidence: Evidence) -> CallResult:
        counts = evidence.counts.copy()
        chunks = [self._write((span.contig, span.start, span.end), span.sites, counts) for span in evidence.spans]
        return CallResult(evidence.text + b"".join(chunks), counts)

    def _callable(self, spans: Iterable[Span], overlapping: Overlapping) -> Iterator[Span]:
        """The spans, cut to their contigs. One that the reference lacks is passed over, if it has no reads."""
        for contig, start, end in self._joined(spans):
            if contig < 0:
                continue
            name, start, end = self.header.contigs[contig], max(0, start), min(end, self.header.lengths[contig])
            if start >= end or (self.intervals is not None and not self.intervals.within(contig, start, end)):
                continue
            if name in self.reference:
                yield contig, start, end
            elif overlapping(contig, start, end).count:
                self.reference.length(name)  # Raises, showing both sides' names.

    def _joined(self, spans: Iterable[Span]) -> list[Span]:
        """Spans with no interval between them become one, since each must look back over those before it."""
        joined: list[Span] = []
        for contig, start, end in spans:
            if self.intervals is not None and joined and joined[-1][0] == contig and joined[-1][2] <= start:
                start = start if self.intervals.within(contig, joined[-1][2], start) else joined.pop()[1]
            joined.append((contig, start, end))
        return joined

    def _write(self, span: Span, batches: Iterable[list[Site]], counts: Counter[str]) -> bytes:
        contig, start, _ = span
        genotyper, name, lines = Genotyper(self.options), self.header.contigs[contig], []
        for sites in batches:
            calls = [call for call in map(genotyper.call, sites) if call and call.position >= start]
            lines += format_calls(name, calls, self.options)
            count_variants(calls, counts)
        return "".join(lines).encode()


class _Run:
    """One use of a `Caller`: the workspaces and the counts."""

    def __init__(self, caller: Caller, overlapping: Overlapping) -> None:
        self._caller, self._overlapping, self._options = caller, overlapping, caller.options
        self.counts: Counter[str] = Counter()
        options = caller.options
        self._regions = RegionCaller(len(caller.samples.names), options)
        self._finder = RegionFinder(caller.samples.of_group, options)
        # No REF allele reaches further than this past its region.
        self._reach = options.assembly_region_padding + 2

    @functools.cached_property
    def _window_caller(self) -> WindowCaller:
        return WindowCaller(self._regions, self._options)

    def sites(self, span: Span) -> Iterator[list[Site]]:
        """A window's worth at a time."""
        end = span[2]
        for windows in self._walk(span, self._reach):
            for window in windows:
                found = (each for batch in self._regions.examine(window) for _, _, each in batch if each)
                yield [site for variation in found for site in variation.sites if site.position < end]
                if window.end >= end:
                    break

    def gvcf_text(self, span: Span) -> list[bytes]:
        contig, start, end = span
        options, name = self._options, self._caller.header.contigs[contig]
        kind = BlockWriter if options.emit_ref_confidence == "GVCF" else PositionWriter
        writer, genotyper = kind(self._caller.reference, name, (start, end), options), Genotyper(options)
        # The first block's edge hangs on the records just before it, and those on their own upstream deletions.
        for windows in self._walk(span, 2 * self._reach + options.max_assembly_region_size):
            for window in windows:
                if window.regions:
                    confidence, calls = self._window_caller.call(window, genotyper)
                    count_variants([call for call in calls if start <= call.position < end], self.counts)
                    calls = [call for call in calls if call.position >= window.start]
                    lines = format_calls(name, calls, options)
                    writer.add(confidence, [Record(call.position, call.end, line) for call, line in zip(calls, lines)])
                else:
                    writer.add_uncovered(window.start, window.end)
                if window.end >= end and not writer.needs_more:
                    break
            writer.end_interval()
        return writer.chunks

    def _walk(self, span: Span, look_back: int) -> Iterator[Iterator[Window]]:
        """For each interval that touches the span or the stretch before it, windows up to the interval's own end."""
        contig, start, end = span
        caller = self._caller
        walker = ContigWalker(
            caller.header,
            caller.reference,
            caller.samples,
            self._options,
            self._finder,
            self._overlapping,
            contig,
            (start, end),
            self.counts,
        )
        start -= look_back
        for interval, cluster in _whole_intervals(caller.intervals, contig, start, end, caller.header.lengths[contig]):
            yield walker.windows(interval, max(interval[0], start), cluster)


def _whole_intervals(
    intervals: Intervals | None, contig: int, start: int, end: int, length: int
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Uncut, because regions are laid out from an interval's edges. Each comes with the bounds of its cluster."""
    if intervals is None:
        yield (0, length), (0, length)
        return
    origin = contig << CONTIG_SHIFT
    rows = slice(
        intervals.ends.searchsorted(origin + max(0, start), "right"), intervals.starts.searchsorted(origin + end)
    )
    starts, ends = (intervals.starts[rows] - origin).tolist(), (intervals.ends[rows] - origin).tolist()
    breaks = [row for row in range(len(starts)) if not row or starts[row] - ends[row - 1] > _CLUSTER_GAP]
    for first, stop in itertools.pairwise([*breaks, len(starts)]):
        yield from (((starts[row], ends[row]), (starts[first], ends[stop - 1])) for row in range(first, stop))

"""The haplotype caller's way in. Its records depend on the reads alone, never on how the genome is cut into spans."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ligate.caller.active_regions.read_filter import ReadFilter
from ligate.caller.active_regions.windows import Overlapping, Walker, Window
from ligate.caller.assembly.given_alleles import GivenAlleles
from ligate.caller.bamout import BamoutWriter, bamout_header
from ligate.caller.likelihoods.evidence import SiteEvidence
from ligate.caller.likelihoods.sites import Sites
from ligate.caller.options import CallerOptions
from ligate.caller.ploidy import read_ploidy
from ligate.caller.region_calling import Examined, RegionCaller
from ligate.caller.samples import find_samples
from ligate.caller.vcf.blocks import GvcfWriter, fold_into_blocks
from ligate.caller.vcf.calls import Calls, Genotyper, unsettled_until
from ligate.caller.vcf.header import vcf_header
from ligate.caller.vcf.phasing import phase_calls
from ligate.caller.vcf.records import Lines, RecordWriter
from ligate.caller.vcf.reference_confidence import ConfidenceModel
from ligate.genotyping.dbsnp import add_ids
from ligate.genotyping.variant_file import VariantFile
from ligate.intervals.spans import Intervals, Span
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.arrays import run_starts
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference
from ligate_sink.writing.executors import Map

# Enough regions to make the cost of calling each kernel small, and few enough to stay in the processor's caches.
_READS_AT_ONCE = 1 << 14


@dataclasses.dataclass
class CallResult:
    text: bytes  # Whole VCF lines, in order.
    counts: Counter[str]  # variants, snvs, indels, transitions, transversions, regions
    reads: bytes = b""  # BAM records for -bamout, in order.


class Candidates(NamedTuple):
    """What `Caller.genotype` needs. A gVCF has no threshold to change, so it is `finished` at once."""

    spans: list[tuple[Span, list[tuple[Sites, SiteEvidence]]]]  # They begin a little before their span.
    finished: CallResult


class Caller:
    """Picklable. A span owns the records whose POS it holds, and the caller looks beyond it as far as those need.

    `map_tasks` runs the tasks that scan a --dbsnp or --alleles file which has no index.
    """

    def __init__(
        self,
        header: BamHeader,
        reference: Reference,
        intervals: Intervals | None,
        options: CallerOptions,
        storage_options: StorageOptions = None,
        map_tasks: Map = map,
    ) -> None:
        self.header, self.reference, self.intervals, self.options = header, reference, intervals, options
        self.samples = find_samples(header, options)
        self.ploidy = read_ploidy(header, options, storage_options)
        self.dbsnp, alleles = (
            None if url is None else VariantFile.open(url, header.contigs, storage_options, map_tasks)
            for url in (options.dbsnp, options.alleles)
        )
        self.given = GivenAlleles(alleles, options.force_call_filtered_alleles) if alleles else None

    def vcf_header(self) -> str:
        return vcf_header(self.header, self.samples.names, self.options)

    def bamout_header(self) -> BamHeader:
        return bamout_header(self.header)

    def read_filter(self) -> ReadFilter:
        """The reads that the methods below are given must have passed through one of these."""
        return ReadFilter(self.samples, self.options)

    def call(self, spans: Iterable[Span], overlapping: Overlapping) -> CallResult:
        """`overlapping(contig, start, end)` gives the reads that overlap a range, anywhere, in coordinate order."""
        run = _Run(self, overlapping)
        for span in self._callable(spans, overlapping):
            run.call(span)
        return run.result()

    def candidates(self, spans: Iterable[Span], overlapping: Overlapping) -> Candidates:
        """The slow half of `call`. It depends on no option in GENOTYPING_OPTIONS."""
        if self.options.reference_confidence:
            return Candidates([], self.call(spans, overlapping))
        run = _Run(self, overlapping)
        found = [
            (span, [(each.sites, each.evidence) for each in run.examine(span)])
            for span in self._callable(spans, overlapping)
        ]
        return Candidates(found, run.result())

    def genotype(self, candidates: Candidates) -> CallResult:
        run = _Run(self, None)
        run.text.append(candidates.finished.text)
        run.counts.update(candidates.finished.counts)
        for span, batches in candidates.spans:
            genotyper = Genotyper(len(self.samples.names), self.options)
            for sites, evidence in batches:
                run.write_variants(span, sites, evidence, genotyper.call(sites, evidence))
        return run.result()

    def examine(self, span: Span, overlapping: Overlapping) -> Iterator[tuple[Examined, Calls]]:
        """Every step's result, for the regions in and just before a span. This is how one site is looked into.

        Which reads were dropped, and why, is told by `read_filter().fates`, and how active each position is by
        `walker(overlapping).activity` and `regions.smooth`.
        """
        return _Run(self, overlapping).genotype(span)

    def walker(self, overlapping: Overlapping) -> Walker:
        forced = self.given.positions if self.given else None
        return Walker(self.header, self.reference, self.samples, self.ploidy, self.options, overlapping, forced)

    def _callable(self, spans: Iterable[Span], overlapping: Overlapping) -> Iterator[Span]:
        """The spans, cut to their contigs. One that the reference lacks is passed over, if it has no reads."""
        for contig, start, end in self._joined(spans):
            if contig < 0 or contig == self.ploidy.absent_contig:
                continue
            name, start, end = self.header.contigs[contig], max(0, start), min(end, self.header.lengths[contig])
            if start >= end or (self.intervals is not None and not self.intervals.touching(contig, start, end)):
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
                start = start if self.intervals.touching(contig, joined[-1][2], start) else joined.pop()[1]
            joined.append((contig, start, end))
        return joined


class _Run:
    """One use of a `Caller`: the workspaces, and what has been written and counted."""

    def __init__(self, caller: Caller, overlapping: Overlapping | None) -> None:
        self._caller, self._overlapping, self._options = caller, overlapping, caller.options
        self.text: list[Any] = []
        self.counts: Counter[str] = Counter()
        self._reads: list[bytes] = []
        self._regions, self._records = RegionCaller(caller.samples, caller.options), RecordWriter(caller.options)
        self._confidence = ConfidenceModel(caller.ploidy, caller.options)
        # No REF allele reaches further than this past its region.
        self._reach = caller.options.assembly_region_padding + 2

    def result(self) -> CallResult:
        return CallResult(b"".join(self.text), self.counts, b"".join(self._reads))

    def call(self, span: Span) -> None:
        caller, options, (contig, start, end) = self._caller, self._options, span
        gvcf = GvcfWriter(caller.header.contigs[contig], start, end, options) if options.reference_confidence else None
        bamout = BamoutWriter(caller.header, caller.intervals, span, options) if options.bam_output else None
        for examined, calls in self.genotype(span, gvcf):
            if gvcf:
                self._write_gvcf(span, examined, calls, gvcf)
            else:
                self.write_variants(span, examined.sites, examined.evidence, calls)
            if bamout:
                bamout.add(examined, calls)
        if gvcf:
            self.text.append(gvcf.finish())
        if bamout:
            self._reads.append(bamout.finish())

    def genotype(self, span: Span, gvcf: GvcfWriter | None = None) -> Iterator[tuple[Examined, Calls]]:
        genotyper = Genotyper(len(self._caller.samples.names), self._options)
        for examined in self.examine(span, gvcf):
            calls = genotyper.call(examined.sites, examined.evidence)
            if self._options.physical_phasing:
                phase_calls(examined.sites, examined.events, examined.haplotypes.edges, calls)
            yield examined, calls

    def examine(self, span: Span, gvcf: GvcfWriter | None = None) -> Iterator[Examined]:
        """The batches of regions that a span's lines depend on."""
        options, (contig, start, end) = self._options, span
        # A region's realigned reads lie in its padding too, and a block's edge hangs on the records just before it.
        around = 2 * self._reach if options.bam_output else 0
        before = self._reach + options.max_assembly_region_size if options.reference_confidence or around else 0
        for examined in self._settled_batches(contig, start - before - around, end + around):
            regions = examined.window.regions
            owned = (
                (start <= regions["start"]) & (regions["start"] < end) & (regions["first_read"] < regions["last_read"])
            )
            self.counts["regions"] += int(regions["active"][owned].sum())
            yield examined
            if examined.window.end >= end + around and not (gvcf and gvcf.needs_more):
                break

    def _settled_batches(self, contig: int, start: int, end: int) -> Iterator[Examined]:
        """A `*` allele hangs on the deletions before it, so these begin where none can be passed on to `start`."""
        look_back = self._reach
        while look_back < start:
            batches, held = self._batches(contig, start - look_back, end), []
            unsettled = start - look_back + self._reach
            for examined in batches:
                held.append(examined)
                if (unsettled := unsettled_until(examined.sites, unsettled)) <= examined.window.end:
                    break
            if unsettled <= start:
                return itertools.chain(held, batches)
            look_back *= 2
        return self._batches(contig, 0, end)

    def write_variants(self, span: Span, sites: Sites, evidence: SiteEvidence, calls: Calls) -> None:
        lines = self._lines(span, sites, evidence, calls)
        self.text.append(lines.text[slice(*lines.at[lines.starts.searchsorted(span[1:])])])

    def _write_gvcf(self, span: Span, examined: Examined, calls: Calls, gvcf: GvcfWriter) -> None:
        called, regions = np.zeros_like(examined.spans), examined.sites.table["region"][calls.table["written"] != 0]
        called[regions] = examined.spans[regions]
        rows = self._confidence.pile_up(examined.window, examined.prepared, examined.reads, called)
        if self._options.emit_ref_confidence == "GVCF":
            calls = fold_into_blocks(rows, examined.sites, examined.evidence, calls)
        lines = self._lines(span, examined.sites, examined.evidence, calls)
        self.text.append(gvcf.add(examined.window, rows, lines).copy())

    def _lines(self, span: Span, sites: Sites, evidence: SiteEvidence, calls: Calls) -> Lines:
        name, dbsnp = self._caller.header.contigs[span[0]], self._caller.dbsnp
        self.counts.update(self._records.count(sites, calls, span[1], span[2]))
        lines = self._records.lines(name, sites, evidence, calls)
        if dbsnp is None:
            return lines
        named = add_ids(lines.text.tobytes().splitlines(keepends=True), dbsnp)
        return lines._replace(
            text=np.frombuffer(bytearray().join(named), np.uint8), at=np.cumsum([0, *map(len, named)])
        )

    @functools.cached_property
    def _walker(self) -> Walker:
        assert self._overlapping is not None
        return self._caller.walker(self._overlapping)

    def _batches(self, contig: int, start: int, end: int) -> Iterator[Examined]:
        """For a gVCF they go on to the end of the last interval that touches the range."""
        caller = self._caller
        whole = [(0, caller.header.lengths[contig])]
        intervals = whole if caller.intervals is None else caller.intervals.touching(contig, start, end)
        for window in self._walker.windows(contig, intervals, start, end):
            for part in _parts(window):
                given = caller.given.events(caller.header.contigs[contig], part) if caller.given else None
                yield self._regions.examine(part, given)
            if window.end >= end and not self._options.reference_confidence:
                break


def _parts(window: Window) -> Iterator[Window]:
    regions = window.regions
    reads = (regions["last_read"] - regions["first_read"]).cumsum()
    cuts = [*run_starts(reads // _READS_AT_ONCE).tolist(), len(regions)]
    for first, stop in itertools.pairwise(cuts):
        yield window._replace(
            regions=regions[first:stop], end=int(regions["start"][stop]) if stop < len(regions) else window.end
        )

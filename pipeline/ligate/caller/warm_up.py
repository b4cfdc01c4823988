"""Compiles the caller's kernels on a batch with no regions, in groups that can run side by side."""

import numpy as np

from ligate.caller.active_regions.activity import Activity, ActivityModel
from ligate.caller.active_regions.clipped_read import READ, RegionReads
from ligate.caller.active_regions.read_filter import ReadFilter
from ligate.caller.active_regions.read_preparation import cut_reads, prepare_reads
from ligate.caller.active_regions.regions import REGION, find_regions
from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.assembler import GRAPH, Assembler, Graphs
from ligate.caller.assembly.chains import LINK
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.assembly.events import find_events
from ligate.caller.assembly.haplotypes import HAPLOTYPE, Haplotypes
from ligate.caller.assembly.paths import spell_haplotypes
from ligate.caller.assembly.trimming import SPAN, plan_trimming, trim_haplotypes
from ligate.caller.likelihoods.evidence import weigh_sites
from ligate.caller.likelihoods.read_likelihoods import ReadScorer
from ligate.caller.likelihoods.realignment import realign
from ligate.caller.likelihoods.sites import list_sites
from ligate.caller.options import CallerOptions
from ligate.caller.ploidy import PloidyMap
from ligate.caller.samples import Samples
from ligate.caller.vcf.blocks import GvcfWriter
from ligate.caller.vcf.calls import Genotyper
from ligate.caller.vcf.phasing import phase_calls
from ligate.caller.vcf.records import RecordWriter
from ligate.caller.vcf.reference_confidence import ConfidenceModel
from ligate.reads.batch import ReadBatch

_OPTIONS, _SAMPLES = CallerOptions(), Samples([""], np.zeros(1, np.int32))
_BASES, _CIGAR, _EDGES = np.empty(0, np.uint8), np.empty(0, np.uint32), np.zeros(1, np.int64)
_WINDOW = Window(0, 0, np.empty(0, REGION), ReadBatch.empty(), _BASES, 0)
_READS = RegionReads(np.empty(0, READ), _EDGES, _BASES, _BASES, _CIGAR)
_HAPLOTYPES, _SPANS = Haplotypes(np.empty(0, HAPLOTYPE), _EDGES, _BASES, _CIGAR), np.empty(0, SPAN)


def warm_up_regions() -> None:
    ReadFilter(_SAMPLES, _OPTIONS)(_WINDOW.reads)
    ActivityModel(_SAMPLES.of_group, 2, _OPTIONS).measure(_WINDOW.reads, _BASES, 0, 0)
    find_regions(lambda *_: Activity(_EDGES[:0], np.empty(0)), (0, 1), 0, 1, _OPTIONS)
    cut_reads(_WINDOW.reads, prepare_reads(_WINDOW, _SAMPLES.of_group, _OPTIONS), _SPANS)


def warm_up_graphs() -> None:
    Assembler(1, _OPTIONS).build_graphs(_WINDOW, _READS)


def warm_up_paths() -> None:
    spell_haplotypes(_WINDOW, Graphs(np.empty(0, GRAPH), _EDGES, _BASES, np.empty(0, LINK)), 1)


def warm_up_alignment() -> None:
    events = find_events(_WINDOW, align_haplotypes(_WINDOW, _HAPLOTYPES), 0)
    trim_haplotypes(_HAPLOTYPES, plan_trimming(_WINDOW, (events, _EDGES)))
    realign(_WINDOW, _READS, _HAPLOTYPES, _EDGES)


def warm_up_calls(options: CallerOptions = _OPTIONS) -> None:
    scored, events = ReadScorer(options).score(_WINDOW.reads, _READS, _HAPLOTYPES), find_events(_WINDOW, _HAPLOTYPES, 0)
    sites = list_sites(_WINDOW, _SPANS, _HAPLOTYPES, events, options)
    evidence, writer = weigh_sites(sites, _READS, scored, 1, 0), RecordWriter(options)
    calls = Genotyper(1, options).call(sites, evidence)
    lines = writer.lines("", sites, evidence, calls)
    writer.count(sites, calls, 0, 0)
    if options.reference_confidence:
        phase_calls(sites, events, _EDGES, calls)
        GvcfWriter("", 0, 0, options).add(
            _WINDOW, ConfidenceModel(PloidyMap(2, {}), options).pile_up(_WINDOW, _READS, _READS, _SPANS), lines
        )

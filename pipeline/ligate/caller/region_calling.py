"""The road of a batch of regions: prepare the reads, assemble, trim, score the reads, and weigh the sites.

`RegionCaller.examine` returns every step's result, so that one region can be looked into with the very code that
called it. See `Caller.examine`.
"""

from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.clipped_read import RegionReads
from ligate.caller.active_regions.read_preparation import cut_reads, prepare_reads
from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.assembler import Assembler, Graphs
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.assembly.events import Events, find_events
from ligate.caller.assembly.given_alleles import inject_alleles
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.assembly.paths import spell_haplotypes
from ligate.caller.assembly.trimming import plan_trimming, trim_haplotypes
from ligate.caller.likelihoods.evidence import SiteEvidence, weigh_sites
from ligate.caller.likelihoods.read_likelihoods import ReadLikelihoods, ReadScorer
from ligate.caller.likelihoods.realignment import realign
from ligate.caller.likelihoods.sites import Sites, force_alleles, list_sites
from ligate.caller.options import CallerOptions
from ligate.caller.samples import Samples
from ligate.caller.sequences.arrays import Records


class Examined(NamedTuple):
    """What each step made of some regions, in the order of the steps."""

    window: Window  # With just these regions.
    prepared: RegionReads
    graphs: Graphs
    assembled: Haplotypes  # Over the regions' padded spans,
    assembled_events: Events  # and their events.
    spans: Records  # A SPAN for each region. It is empty if there is nothing to genotype.
    haplotypes: Haplotypes  # Trimmed to those spans,
    events: Events
    reads: RegionReads  # as these are, which are also realigned.
    likelihoods: ReadLikelihoods
    sites: Sites
    evidence: SiteEvidence


class RegionCaller:
    """It holds the kernels' workspaces, so it serves one thread."""

    def __init__(self, samples: Samples, options: CallerOptions) -> None:
        self._samples, self._options = samples, options
        self._assembler, self._scorer = Assembler(len(samples.names), options), ReadScorer(options)

    def examine(self, window: Window, given: Events | None = None) -> Examined:
        """`given` has, by region, events that are to be genotyped in any case."""
        options, distance = self._options, self._options.max_mnp_distance
        prepared = prepare_reads(window, self._samples.of_group, options)
        graphs = self._assembler.build_graphs(window, prepared)
        assembled = align_haplotypes(window, spell_haplotypes(window, graphs, options.max_num_haplotypes_in_population))
        found = find_events(window, assembled, distance)

        spans = plan_trimming(window, (found, found.edges[assembled.edges]), *([(given, given.edges)] if given else []))
        haplotypes = trim_haplotypes(assembled, spans)
        events = find_events(window, haplotypes, distance)
        if given:
            haplotypes = inject_alleles(window, haplotypes, events, given)
            events = find_events(window, haplotypes, distance)
        _empty(spans, np.diff(haplotypes.edges) < 2)

        reads = cut_reads(window.reads, prepared, spans)
        likelihoods = self._scorer.score(window.reads, reads, haplotypes)
        _empty(spans, likelihoods.groups["first_read"] == likelihoods.groups["last_read"])
        reads = realign(window, reads, haplotypes, likelihoods.best)

        sites = list_sites(window, spans, haplotypes, events, options)
        if given:
            force_alleles(sites, given)
        evidence = weigh_sites(
            sites, reads, likelihoods, len(self._samples.names), options.contamination_fraction_to_filter
        )
        return Examined(
            window, prepared, graphs, assembled, found, spans, haplotypes, events, reads, likelihoods, sites, evidence
        )


def _empty(spans: Records, which: Records) -> None:
    spans["end"][which] = spans["start"][which]

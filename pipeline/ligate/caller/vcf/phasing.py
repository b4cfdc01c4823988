"""Physical phasing: calls of one region that lie on the same assembled haplotypes, or on opposite ones."""

import numpy as np

from ligate.caller.assembly.events import Events
from ligate.caller.likelihoods.sites import ABSENT, Sites
from ligate.caller.sequences.arrays import Records, common_length
from ligate.caller.vcf.calls import UNPHASED, Calls
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, leaf_kernel


def called_haplotypes(sites: Sites, calls: Calls, haplotype_edges: Records) -> Bytes:
    """For each haplotype, whether it carries an allele of a written call."""
    called = np.zeros(haplotype_edges[-1], np.uint8)
    _mark_called(sites, calls, haplotype_edges, called)
    return called


def phase_calls(sites: Sites, events: Events, haplotype_edges: Records, calls: Calls) -> None:
    """Set the phase of the calls that can be phased. A contradiction leaves the whole region unphased."""
    carries = np.zeros(len(sites.carriers), np.uint8)
    _mark_carriers(sites, calls, events, haplotype_edges, called_haplotypes(sites, calls, haplotype_edges), carries)
    _phase(sites.table, calls.table, carries, np.zeros((2, int(np.diff(haplotype_edges).max(initial=0))), np.uint8))


@leaf_kernel
def _mark_called(sites: Sites, calls: Calls, haplotype_edges: Records, called: Bytes) -> None:
    for index in range(len(sites.table)):
        site, call = sites.table[index], calls.table[index]
        for rank in range(call.kept if call.written else 0):
            for carrier in range(site.first_carrier, site.last_carrier):
                if sites.carriers[carrier].allele == calls.kept[site.first_allele + rank]:
                    called[haplotype_edges[site.region] + carrier - site.first_carrier] = 1


@leaf_kernel
def _mark_carriers(
    sites: Sites, calls: Calls, events: Events, haplotype_edges: Records, called: Bytes, carries: Bytes
) -> None:
    """For each call with one ALT that has bases, the called haplotypes whose own event is spelled just so."""
    for index in range(len(sites.table)):
        site, call = sites.table[index], calls.table[index]
        alts = begin = length = 0
        for rank in range(1, call.kept if call.written else 0):
            allele = sites.alleles[site.first_allele + calls.kept[site.first_allele + rank]]
            if allele.length > 0:
                alts, begin, length = alts + 1, allele.begin, allele.length - call.suffix
        for carrier in range(site.first_carrier, site.last_carrier if alts == 1 else 0):
            row = sites.carriers[carrier].event
            if row != ABSENT and called[haplotype_edges[site.region] + carrier - site.first_carrier]:
                event = events.table[row]
                carries[carrier] = (
                    event.stop - event.begin == length
                    and common_length(events.letters, event.begin, sites.letters, begin, length) == length
                )


@leaf_kernel
def _phase(sites: Records, calls: Records, carries: Bytes, sets: Bytes) -> None:
    first = 0
    for stop in range(1, len(sites) + 1):
        if stop == len(sites) or sites[stop].region != sites[first].region:
            size = sites[first].last_carrier - sites[first].first_carrier
            if not _phase_region(sites[:stop], calls, first, carries, sets[0, :size], sets[1, :size]):
                for index in range(first, stop):
                    calls[index].phase_set = UNPHASED
            first = stop


@leaf
def _phase_region(sites: Records, calls: Records, first: int, carries: Bytes, everything: Bytes, shared: Bytes) -> bool:
    """`everything` becomes the set of all the calls' haplotypes, and `shared` those that a phase set began with."""
    for haplotype in range(len(everything)):
        everything[haplotype] = 0
        for index in range(first, len(sites)):
            everything[haplotype] |= carries[sites[index].first_carrier + haplotype]
    total = _overlap(everything, everything)
    for index in range(first, len(sites)):
        own, call = carries[sites[index].first_carrier : sites[index].last_carrier], calls[index]
        for haplotype in range(len(own)):
            shared[haplotype] = own[haplotype]
        own_size = _overlap(own, own)
        for later in range(index + 1, len(sites) if own_size else 0):
            other, other_call = carries[sites[later].first_carrier : sites[later].last_carrier], calls[later]
            size, common = _overlap(other, other), _overlap(own, other)
            together = (
                size == total or size == common == own_size or (own_size == total and _overlap(other, shared) == size)
            )
            if not size or not (together or (common == 0 and size + own_size == total)):
                continue
            if call.phase_set == UNPHASED:
                if other_call.phase_set != UNPHASED:
                    return False
                call.phase_set, call.alt_first = index, 0
                for haplotype in range(len(own) if together else 0):
                    shared[haplotype] &= other[haplotype]
            if other_call.phase_set == UNPHASED:
                other_call.phase_set, other_call.alt_first = call.phase_set, call.alt_first == together
    return True


@leaf
def _overlap(one: Bytes, other: Bytes) -> int:
    count = 0
    for index in range(len(one)):
        count += one[index] & other[index]
    return count

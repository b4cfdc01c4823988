"""Candidate sites: the alleles that the haplotypes carry at each position where an event begins."""

import math
from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.events import Events
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import Record, Records, compare, fields, grown
from ligate.caller.sequences.simd import copy
from ligate.genotyping.alleles import NON_REF, SPANNING_DELETION
from ligate.genotyping.genotypes import Indices, most_alleles
from ligate.genotyping.text import put_text
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

SITE = fields(
    "region", "start", "end", "ploidy", "is_listed", "first_allele", "last_allele", "first_carrier", "last_carrier"
)
# It is spelled letters[begin:stop]. Its `length` is SPANNING_DELETION or NON_REF for those. A forced one is written
# whatever the evidence.
ALLELE = fields("begin", "stop", "length", "forced")
# What one haplotype has at one site: an allele, and the row of its event there. Either may be ABSENT.
CARRIER = fields("allele", "event")
ABSENT = -1

_MOST_ALLELES = 50


class Sites(NamedTuple):
    """In order of position. A site's alleles have REF first and, for a gVCF, NON_REF last."""

    table: Records  # Of SITE.
    alleles: Records  # Of ALLELE.
    letters: Bytes
    carriers: Records  # Of CARRIER: for each site, one for each haplotype of its region.

    def spelled(self, site: int) -> list[str]:
        rows = self.alleles[self.table["first_allele"][site] : self.table["last_allele"][site]].tolist()
        return [self.letters[begin:stop].tobytes().decode() for begin, stop, _, _ in rows]


def list_sites(window: Window, spans: Records, haplotypes: Haplotypes, events: Events, options: CallerOptions) -> Sites:
    """REF is the longest of the events'. The other alleles are extended to fit, and ordered by first appearance."""
    empty = Sites(np.empty(0, SITE), np.empty(0, ALLELE), np.empty(0, np.uint8), np.empty(0, CARRIER))
    rules = options.max_genotype_count, not options.disable_spanning_event_genotyping, options.reference_confidence
    cursors = events.edges[:-1].copy()
    return Sites(
        *_list(window.regions, window.reference, window.origin, spans, haplotypes, events, cursors, *rules, empty)
    )


def force_alleles(sites: Sites, given: Events) -> None:
    """As in GATK, an ALT is forced if any given event of its region, wherever that is, makes the same change."""
    for index in np.flatnonzero(np.diff(given.edges)[sites.table["region"]]).tolist():
        site, (ref, *alts) = sites.table[index], sites.spelled(index)
        changes = [(len(event.alt) - event.end + event.start, event.alt.decode()) for event in given.of(site["region"])]
        for row, alt in enumerate(alts, site["first_allele"] + 1):
            sites.alleles["forced"][row] = any(
                growth == len(alt) - len(ref) and bases[: len(alt)] == alt[: len(bases)] for growth, bases in changes
            )


@kernel
def _list(
    regions: Records,
    reference: Bytes,
    origin: int,
    spans: Records,
    haplotypes: Haplotypes,
    events: Events,
    cursors: Indices,
    most_genotypes: int,
    spanning: bool,
    non_ref: bool,
    out: Sites,
) -> tuple[Records, Records, Bytes, Records]:
    """cursors[haplotype] is the row of its first event that does not start before the position at hand."""
    table, alleles, letters, carriers = out
    count = allele_count = used = carrier_count = 0
    for region in range(len(spans)):
        first, last, position = haplotypes.edges[region], haplotypes.edges[region + 1], spans[region].start
        while position < spans[region].end:
            position, end, longest = _advance(events, cursors, first, last, position)
            if position >= spans[region].end:
                break
            table, alleles = grown(table, count + 1), grown(alleles, allele_count + last - first + 2)
            letters = grown(letters, used + (last - first + 2) * (end - position + longest) + 16)
            carriers = grown(carriers, carrier_count + last - first)
            own, carried = alleles[allele_count:], carriers[carrier_count : carrier_count + last - first]
            ref = reference[position - origin : end - origin]
            size, used = _merge(events, cursors, first, position, ref, spanning, own, letters, used, carried)
            while size > min(most_alleles(regions[region].ploidy, most_genotypes), _MOST_ALLELES - 1):
                size = _drop_worst(haplotypes.table[first:last], own[:size], letters, carried)
            if size > 1:
                if non_ref:
                    used = _set_allele(own[size], used, put_text(letters, used, b"<NON_REF>"), NON_REF)
                site, count = table[count], count + 1
                site.region, site.start, site.end, site.ploidy = region, position, end, regions[region].ploidy
                site.is_listed = regions[region].is_listed
                site.first_allele, site.first_carrier = allele_count, carrier_count
                allele_count, carrier_count = allele_count + size + non_ref, carrier_count + last - first
                site.last_allele, site.last_carrier = allele_count, carrier_count
            position += 1
    return table[:count], alleles[:allele_count], letters[:used], carriers[:carrier_count]


@leaf
def _advance(events: Events, cursors: Indices, first: int, last: int, position: int) -> tuple[int, int, int]:
    """The next position at which some haplotypes' events start, where the longest REF ends, and the longest ALT."""
    start, end, longest = 1 << 62, 0, 0
    for haplotype in range(first, last):
        while cursors[haplotype] < events.edges[haplotype + 1] and events.table[cursors[haplotype]].start < position:
            cursors[haplotype] += 1
        if cursors[haplotype] < events.edges[haplotype + 1] and events.table[cursors[haplotype]].start <= start:
            event = events.table[cursors[haplotype]]
            end = event.end if event.start < start else max(end, event.end)
            start, longest = event.start, max(longest, event.stop - event.begin)
    return start, end, longest


@leaf
def _merge(
    events: Events,
    cursors: Indices,
    first: int,
    position: int,
    ref: Bytes,
    spanning: bool,
    alleles: Records,
    letters: Bytes,
    used: int,
    carriers: Records,
) -> tuple[int, int]:
    """Returns the number of alleles, and how much of `letters` is now used."""
    copy(letters, used, ref, 0, len(ref))
    count, used = 1, _set_allele(alleles[0], used, used + len(ref), len(ref))
    for index in range(len(carriers)):
        row, carrier = cursors[first + index], carriers[index]
        has_event = row < events.edges[first + index + 1] and events.table[row].start == position
        carrier.allele, carrier.event = 0, row if has_event else ABSENT
        is_spanned = row > events.edges[first + index] and events.table[row - 1].end > position
        if is_spanned and not (has_event and _replaces(events.table[row], events.table[row - 1])):
            if not spanning:
                continue
            stop, length = put_text(letters, used, b"*"), SPANNING_DELETION
        elif has_event:
            event = events.table[row]
            own, rest = event.stop - event.begin, len(ref) - (event.end - position)
            copy(letters, used, events.letters, event.begin, own)
            copy(letters, used + own, ref, event.end - position, rest)
            stop, length = used + own + rest, own + rest
        else:
            continue
        while carrier.allele < count and compare(
            letters, alleles[carrier.allele].begin, alleles[carrier.allele].stop, used, stop
        ):
            carrier.allele += 1
        if carrier.allele == count:
            count, used = count + 1, _set_allele(alleles[count], used, stop, length)
    return count, used


@leaf
def _set_allele(allele: Record, begin: int, stop: int, length: int) -> int:
    allele.begin, allele.stop, allele.length, allele.forced = begin, stop, length, 0
    return stop


@leaf
def _replaces(event: Record, earlier: Record) -> bool:
    """An insertion that is anchored on a deletion's last base stands for both."""
    is_insertion = event.end - event.start == 1 < event.stop - event.begin
    return bool(is_insertion and earlier.stop - earlier.begin == 1 and event.start == earlier.end - 1)


@leaf
def _drop_worst(haplotypes: Records, alleles: Records, letters: Bytes, carriers: Records) -> int:
    """Drop the ALT whose best two haplotypes scored lowest in assembly. Returns how many alleles are left."""
    worst, lowest = 0, (math.inf, math.inf)
    for allele in range(1, len(alleles)):
        best = second = -math.inf
        for index in range(len(carriers)):
            if carriers[index].allele == allele:
                best, second = max(best, haplotypes[index].score), max(second, min(best, haplotypes[index].score))
        own, other = alleles[allele], alleles[worst]
        if (best, second) < lowest or (
            (best, second) == lowest and compare(letters, own.begin, own.stop, other.begin, other.stop) > 0
        ):
            worst, lowest = allele, (best, second)
    copy(alleles, worst, alleles, worst + 1, len(alleles) - worst - 1)
    for index in range(len(carriers)):
        allele = carriers[index].allele
        carriers[index].allele = ABSENT if allele == worst else allele - (allele > worst)
    return len(alleles) - 1

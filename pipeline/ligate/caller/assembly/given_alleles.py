"""The alleles of --alleles, which are genotyped whether or not the reads assemble them. This is plain Python."""

import bisect
import itertools
import math

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.assembly.events import EVENT, Event, Events
from ligate.caller.assembly.haplotypes import HAPLOTYPE, Haplotype, Haplotypes
from ligate.genotyping.genotypes import Indices
from ligate.genotyping.variant_file import VariantFile, minimal_alleles
from ligate.reads.cigar import DELETION, INSERTION
from ligate_fs.errors import InputError
from ligate_sink.formats.vcf.records import VcfRecord

_HAPLOTYPES_INJECTED_INTO = 5


class GivenAlleles:
    def __init__(self, file: VariantFile, use_filtered: bool) -> None:
        self._file, self._use_filtered = file, use_filtered

    def positions(self, contig: str, start: int, end: int) -> Indices:
        """Those of a range that a record covers."""
        spans = [(record.position - 1, len(record.ref)) for record in self._records(contig, start, end)]
        return np.unique(
            np.array([at for first, size in spans for at in range(max(start, first), min(end, first + size))], np.int64)
        )

    def events(self, contig: str, window: Window) -> Events:
        """By region: those that start in it or in the padding after it."""
        regions, found = window.regions, []
        wanted = (regions["active"] != 0) & (regions["first_read"] < regions["last_read"])
        span = (regions["start"][0], regions["padded_end"][-1]) if wanted.any() else (0, 0)
        for record in self._records(contig, *span):
            start, ref = record.position - 1, record.ref.upper().encode()
            if start >= span[0] and not ref.startswith(window.reference[start - window.origin :][: len(ref)].tobytes()):
                raise InputError(
                    f"{self._file.source.url}: REF at {contig}:{start + 1} is not what the reference has there"
                )
            for _, short_ref, alt in minimal_alleles(record, trim_start=False):
                if alt.isalpha() and alt != short_ref:
                    found.append(Event(start, start + len(short_ref), alt.encode()))
        found.sort(key=lambda event: event.start)
        starts = [event.start for event in found]
        bounds = zip(regions["start"].tolist(), np.where(wanted, regions["padded_end"], 0).tolist())
        by_region = [
            found[bisect.bisect_left(starts, start) : bisect.bisect_left(starts, end)] for start, end in bounds
        ]
        events = list(itertools.chain(*by_region))
        at = itertools.pairwise(itertools.accumulate((len(event.alt) for event in events), initial=0))
        table = np.array([(event.start, event.end, *span) for event, span in zip(events, at)], EVENT)
        letters = np.frombuffer(bytearray().join(event.alt for event in events), np.uint8)
        return Events(table, np.cumsum([0, *map(len, by_region)]), letters)

    def _records(self, contig: str, start: int, end: int) -> list[VcfRecord]:
        found = self._file.overlapping(contig, np.array([start]), np.array([end])) if start < end else []
        return [record for record in found if self._use_filtered or not record.is_filtered]


def inject_alleles(window: Window, haplotypes: Haplotypes, events: Events, given: Events) -> Haplotypes:
    """Add each given event that no haplotype has to copies of the reference and of the best other haplotypes."""
    rows, places, bases = [], [], bytearray(haplotypes.bases)
    edges = haplotypes.edges.copy()
    for region in np.flatnonzero(np.diff(given.edges) * np.diff(haplotypes.edges)).tolist():
        first, stop = haplotypes.edges[region : region + 2]
        own = list(zip(haplotypes.of(region), map(events.of, range(first, stop))))
        known, assembled = {each.bases for each, _ in own}, {event for _, found in own for event in found}
        own.sort(key=lambda pair: (not pair[0].is_reference, -pair[0].score))
        for event, (base, others) in itertools.product(given.of(region), own[:_HAPLOTYPES_INJECTED_INTO]):
            if event in assembled or any(other.start < event.end and event.start < other.end for other in others):
                continue
            if (spelled := _with_event(base, event)) and spelled not in known:
                known.add(spelled)
                rows.append(
                    (
                        base.start,
                        haplotypes.table["end"][first],
                        len(bases),
                        len(bases) + len(spelled),
                        0,
                        0,
                        0,
                        -math.inf,
                    )
                )
                places.append(stop)
                bases += spelled
                edges[region + 1 :] += 1
    table = np.insert(haplotypes.table, np.array(places, np.int64), np.array(rows, HAPLOTYPE))
    return align_haplotypes(window, Haplotypes(table, edges, np.frombuffer(bases, np.uint8), haplotypes.cigar))


def _with_event(haplotype: Haplotype, event: Event) -> bytes | None:
    """None unless the haplotype has a base where the event starts, and enough after it."""
    position, at = haplotype.start, 0
    for element in haplotype.cigar:
        operator, length = element & 15, element >> 4
        if operator != INSERTION and position <= event.start < position + length:
            at += event.start - position
            stop = at + event.end - event.start
            fits = operator != DELETION and stop <= len(haplotype.bases)
            return haplotype.bases[:at] + event.alt + haplotype.bases[stop:] if fits else None
        position += 0 if operator == INSERTION else length
        at += 0 if operator == DELETION else length
    return None

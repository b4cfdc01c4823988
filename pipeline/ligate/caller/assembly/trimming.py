"""Trims each region, and its haplotypes, to the span that its events need."""

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.events import Events
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.sequences.arrays import Cigar, Record, Records, compare, fields, split_element
from ligate.caller.sequences.simd import copy
from ligate.genotyping.genotypes import Indices
from ligate.reads.cigar import DELETION, INSERTION, MATCH
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, leaf_kernel

# Sites are called from `start` to `end`, which are equal if no event touches the region. Haplotypes and reads are cut
# to the padded span.
SPAN = fields("start", "end", "padded_start", "padded_end")

_SNV_PADDING = 20
_INDEL_PADDING = 75


def plan_trimming(window: Window, *found: tuple[Events, Indices]) -> Records:
    """A SPAN for each region, from sets of events that each come with the edges of the regions' rows."""
    spans = np.zeros(len(window.regions), SPAN)
    for events, edges in found:
        _widen(window.regions, window.reference, window.origin, events.table, edges, events.letters, spans)
    return spans


def trim_haplotypes(haplotypes: Haplotypes, spans: Records) -> Haplotypes:
    """The distinct pieces over each padded span, by length and then bases. Of equal pieces the first stands for all."""
    table, edges, bases, cigar = haplotypes
    trimmed = Haplotypes(np.empty(len(table) + 1, table.dtype), np.zeros_like(edges), bases, cigar.copy())
    _trim_all(table, edges, spans, trimmed)
    return trimmed._replace(table=trimmed.table[: trimmed.edges[-1]])


@leaf_kernel
def _widen(
    regions: Records, reference: Bytes, origin: int, events: Records, edges: Indices, letters: Bytes, spans: Records
) -> None:
    for index in range(len(regions)):
        region, span = regions[index], spans[index]
        for row in range(edges[index], edges[index + 1]):
            event = events[row]
            if event.start >= region.end or event.end <= region.start:
                continue
            if span.start == span.end:
                span.start = span.padded_start = region.end
                span.end = span.padded_end = region.start
            padding = _SNV_PADDING
            if event.end - event.start != event.stop - event.begin:
                context = reference[event.start + 1 - origin : region.padded_end - origin]
                padding = _INDEL_PADDING + _repeat_length(
                    context, event.end - event.start - 1, letters[event.begin + 1 : event.stop]
                )
            span.start = max(region.start, min(span.start, event.start))
            span.end = min(region.end, max(span.end, event.end))
            span.padded_start = max(region.padded_start, min(span.padded_start, event.start - padding))
            span.padded_end = min(region.padded_end, max(span.padded_end, event.end + padding))


@leaf
def _repeat_length(context: Bytes, ref_length: int, alt: Bytes) -> int:
    """An indel in a tandem repeat is padded by the repeat's length as well, so that reads can be seen to cross it.

    `context` is the reference after the anchor base, and the alleles are without that base.
    """
    ref = context[:ref_length]
    longer = ref if len(ref) >= len(alt) else alt
    unit = longer[:1]
    while len(longer) % len(unit) or _leading_copies(unit, longer, longer[:0]) * len(unit) < len(longer):
        unit = longer[: len(unit) + 1]
    in_ref = _leading_copies(unit, ref, ref[:0])
    with_ref, with_alt = _leading_copies(unit, ref, context) - in_ref, _leading_copies(unit, alt, context) - in_ref
    return max(with_ref, with_alt) * len(unit) if with_ref and with_alt else 0


@leaf
def _leading_copies(unit: Bytes, bases: Bytes, more: Bytes) -> int:
    """How many copies of a unit `bases`, followed by `more`, begin with."""
    at = 0
    while at < len(bases) + len(more) and unit[at % len(unit)] == (
        bases[at] if at < len(bases) else more[at - len(bases)]
    ):
        at += 1
    return at // len(unit)


@leaf_kernel
def _trim_all(table: Records, edges: Indices, spans: Records, trimmed: Haplotypes) -> None:
    out, count, spare = trimmed.table, 0, len(trimmed.table) - 1
    for region in range(len(spans)):
        span, piece = spans[region], out[spare]
        for index in range(edges[region], edges[region + 1] if span.start < span.end else 0):
            out[spare] = table[index]
            if not _trim(piece, trimmed.cigar, span.padded_start, span.padded_end):
                continue
            low, high, order = trimmed.edges[region], count, 1
            while low < high and order:
                other = out[(low + high) // 2]
                order = (piece.stop - piece.begin) - (other.stop - other.begin)
                order = order or compare(trimmed.bases, piece.begin, piece.stop, other.begin, other.stop)
                low, high = ((low + high) // 2 + 1, high) if order > 0 else (low, (low + high) // 2)
            if order:
                copy(out, low + 1, out, low, count - low)
                out[low], count = out[spare], count + 1
        trimmed.edges[region + 1] = count


@leaf
def _trim(haplotype: Record, cigar: Cigar, start: int, end: int) -> bool:
    """Cut a haplotype and its CIGAR in place. False if the span's first or last position is deleted."""
    position, at, first = haplotype.start, haplotype.begin, haplotype.cigar_begin
    for index in range(first, haplotype.cigar_stop):
        operator, length = split_element(cigar[index])
        if operator != INSERTION:
            holds_first, holds_last = position <= start < position + length, position + length >= end
            if holds_first or holds_last:
                if operator == DELETION:
                    return False
                cigar[index] = min(end, position + length) - max(start, position) << 4 | MATCH
            if holds_first:
                haplotype.start, haplotype.begin, haplotype.cigar_begin = start, at + start - position, index
            if holds_last:
                haplotype.end, haplotype.stop, haplotype.cigar_stop = end, at + end - position, index + 1
                return True
            position += length
        at += 0 if operator == DELETION else length
    return False

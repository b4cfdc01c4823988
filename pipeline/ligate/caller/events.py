"""How assembled haplotypes differ from the reference, and how far a region can be trimmed around those events.

Offsets count from the start of the region's padded span. This is plain Python: a region has few haplotypes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ligate.caller.assembly.assembler import Haplotype
from ligate.reads.cigar import DELETION, INSERTION, MATCH

_SNV_PADDING = 20
_INDEL_PADDING = 75


class Event(NamedTuple):
    start: int
    end: int
    ref: bytes
    alt: bytes


class Trimming(NamedTuple):
    """The span in which sites are called, and the wider one to which haplotypes and reads are cut."""

    start: int
    end: int
    padded_start: int
    padded_end: int


def find_events(haplotype: Haplotype, reference: bytes, start: int, mnp_distance: int) -> list[Event]:
    """The events of a haplotype that begins at `start`, in order; those that begin together are fused."""
    events: list[Event] = []
    for event in _simple_events(haplotype, reference, start, mnp_distance):
        if events and events[-1].start == event.start:
            before = events.pop()
            ref = max(before.ref, event.ref, key=len)
            event = Event(event.start, event.start + len(ref), ref, before.alt + event.alt[1:])
        events.append(event)
    return events


def _simple_events(haplotype: Haplotype, reference: bytes, position: int, mnp_distance: int) -> Iterator[Event]:
    bases, at = haplotype.bases, 0
    for index, element in enumerate(haplotype.cigar):
        operator, length = element & 15, element >> 4
        if operator == MATCH:
            ref, alt = reference[position : position + length], bases[at : at + length]
            if ref != alt:
                for first, stop in _mismatch_runs(ref, alt, mnp_distance):
                    yield Event(position + first, position + stop, ref[first:stop], alt[first:stop])
            position += length
            at += length
            continue
        anchor = position - 1
        if operator == INSERTION:
            ref = reference[anchor:position]
            alt = ref + bases[at : at + length]
            at += length
            usable = 0 < index < len(haplotype.cigar) - 1
        else:
            position += length
            ref, alt, usable = reference[anchor:position], reference[anchor : anchor + 1], True
        if usable and anchor >= 0 and b"N" not in ref + alt:
            yield Event(anchor, position, ref, alt)


def _mismatch_runs(ref: bytes, alt: bytes, mnp_distance: int) -> list[list[int]]:
    runs: list[list[int]] = []
    # The set bits of one big integer lead straight to the mismatches.
    differences = int.from_bytes(ref) ^ int.from_bytes(alt)
    while differences:
        bytes_after = (differences.bit_length() - 1) >> 3
        differences &= (1 << 8 * bytes_after) - 1
        offset = len(ref) - 1 - bytes_after
        if ord("N") in (ref[offset], alt[offset]):
            continue
        if runs and offset - runs[-1][1] < mnp_distance:
            runs[-1][1] = offset + 1
        else:
            runs.append([offset, offset + 1])
    return runs


def plan_trimming(events: set[Event], reference: bytes, start: int, end: int) -> Trimming | None:
    """None if no event touches the region's own span, `start` to `end`."""
    inside = [(event, _padding(event, reference)) for event in events if event.start < end and event.end > start]
    if not inside:
        return None
    return Trimming(
        max(start, min([event.start for event, _ in inside])),
        min(end, max([event.end for event, _ in inside])),
        max(0, min([event.start - padding for event, padding in inside])),
        min(len(reference), max([event.end + padding for event, padding in inside])),
    )


def _padding(event: Event, reference: bytes) -> int:
    """An indel in a tandem repeat gets the repeat's length as well, so that reads can be seen to cross it."""
    if len(event.ref) == len(event.alt):
        return _SNV_PADDING
    ref, alt, context = event.ref[1:], event.alt[1:], reference[event.start + 1 :]
    longer = max(ref, alt, key=len)
    unit = longer[: (longer + longer).index(longer, 1)]
    copies = [_leading_copies(unit, allele + context) - _leading_copies(unit, ref) for allele in (ref, alt)]
    return _INDEL_PADDING + (max(copies) * len(unit) if all(copies) else 0)


def _leading_copies(unit: bytes, bases: bytes) -> int:
    copies = 0
    while bases.startswith(unit, copies * len(unit)):
        copies += 1
    return copies


def trim_haplotypes(haplotypes: Sequence[Haplotype], start: int, end: int) -> list[Haplotype]:
    """The distinct pieces over a span, by length and then bases. Of equal pieces the first stands for all."""
    distinct: dict[bytes, Haplotype] = {}
    for haplotype in haplotypes:
        if piece := _trim(haplotype, start, end):
            distinct.setdefault(piece.bases, piece)
    return sorted(distinct.values(), key=lambda piece: (len(piece.bases), piece.bases))


def _trim(haplotype: Haplotype, start: int, end: int) -> Haplotype | None:
    """None if the span's first or last position is deleted."""
    cigar: list[int] = []
    position = at = begin = 0
    for element in haplotype.cigar:
        operator, length = element & 15, element >> 4
        if operator == INSERTION:
            at += length
            if cigar:
                cigar.append(element)
            continue
        holds_first, holds_last = position <= start < position + length, position + length >= end
        if operator == DELETION:
            if holds_first or holds_last:
                return None
            if cigar:
                cigar.append(element)
        else:
            if holds_first:
                begin = at + start - position
            if position + length > start:
                cigar.append(min(end, position + length) - max(start, position) << 4 | MATCH)
            if holds_last:
                return Haplotype(haplotype.bases[begin : at + end - position], cigar, haplotype.score)
            at += length
        position += length
    return None

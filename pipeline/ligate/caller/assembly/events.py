"""Events: the SNVs, insertions and deletions by which haplotypes differ from the reference."""

from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.sequences.arrays import N, Record, Records, common_length, fields, grown, split_element
from ligate.caller.sequences.simd import copy
from ligate.genotyping.genotypes import Indices
from ligate.reads.cigar import DELETION, INSERTION, MATCH
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

# REF is the reference from `start` to `end`, and ALT is letters[begin:stop]. Indels are anchored as in a VCF.
EVENT = fields("start", "end", "begin", "stop")


class Event(NamedTuple):
    """One event as Python values."""

    start: int
    end: int
    alt: bytes


class Events(NamedTuple):
    table: Records  # Of EVENT.
    edges: Indices  # By haplotype. Each one's events are in order, and no two of them start together.
    letters: Bytes

    def of(self, owner: int) -> list[Event]:
        rows = self.table[self.edges[owner] : self.edges[owner + 1]].tolist()
        return [Event(start, end, self.letters[begin:stop].tobytes()) for start, end, begin, stop in rows]


def find_events(window: Window, haplotypes: Haplotypes, mnp_distance: int) -> Events:
    edges, letters = np.zeros(len(haplotypes.table) + 1, np.int64), np.empty(0, np.uint8)
    table, letters = _find(
        haplotypes, window.reference, window.origin, mnp_distance, np.empty(0, EVENT), edges, letters
    )
    return Events(table, edges, letters)


@kernel
def _find(
    haplotypes: Haplotypes,
    reference: Bytes,
    origin: int,
    mnp_distance: int,
    table: Records,
    edges: Indices,
    letters: Bytes,
) -> tuple[Records, Bytes]:
    used = 0
    for index in range(len(haplotypes.table)):
        haplotype = haplotypes.table[index]
        room = 2 * (haplotype.stop - haplotype.begin + haplotype.cigar_stop - haplotype.cigar_begin)
        table, letters = grown(table, edges[index] + room), grown(letters, used + room)
        count, used = _list_events(
            haplotype, haplotypes, reference, origin, mnp_distance, table[edges[index] :], letters, used
        )
        edges[index + 1] = edges[index] + count
    return table[: edges[len(edges) - 1]], letters[:used]


@leaf
def _list_events(
    haplotype: Record,
    haplotypes: Haplotypes,
    reference: Bytes,
    origin: int,
    mnp_distance: int,
    out: Records,
    letters: Bytes,
    used: int,
) -> tuple[int, int]:
    """Returns the number of events, and how much of `letters` is now used. Events that hold an N are left out."""
    bases, count, position, at = haplotypes.bases, 0, haplotype.start, haplotype.begin
    for index in range(haplotype.cigar_begin, haplotype.cigar_stop):
        operator, length = split_element(haplotypes.cigar[index])
        if operator == MATCH:
            first, done = count, common_length(bases, at, reference, position - origin, length)
            while done < length:
                if bases[at + done] != N and reference[position - origin + done] != N:
                    if count == first or position + done - out[count - 1].end >= mnp_distance:
                        event, count = out[count], count + 1
                        event.start, event.begin = position + done, used
                    event = out[count - 1]
                    event.end = position + done + 1
                    event.stop = used = event.begin + event.end - event.start
                    copy(letters, event.begin, bases, at + event.start - position, event.end - event.start)
                done += 1 + common_length(
                    bases, at + done + 1, reference, position - origin + done + 1, length - done - 1
                )
        else:
            anchor, inserted = position - 1, length if operator == INSERTION else 0
            end = position + length - inserted
            usable = anchor >= haplotype.start and (operator == DELETION or index < haplotype.cigar_stop - 1)
            if usable and not (
                _holds_n(reference, anchor - origin, end - origin) or _holds_n(bases, at, at + inserted)
            ):
                if count == 0 or out[count - 1].start != anchor:  # Or else it is fused with the event before.
                    event, count = out[count], count + 1
                    event.start, event.end, event.begin = anchor, end, used
                    letters[used], used = reference[anchor - origin], used + 1
                copy(letters, used, bases, at, inserted)
                event, used = out[count - 1], used + inserted
                event.end, event.stop = max(event.end, end), used
        position += 0 if operator == INSERTION else length
        at += 0 if operator == DELETION else length
    return count, used


@leaf
def _holds_n(bases: Bytes, begin: int, stop: int) -> bool:
    while begin < stop and bases[begin] != N:
        begin += 1
    return begin < stop

"""Joins branches that end or begin in the open back to the reference, where they align to it well."""

import numpy as np

from ligate.caller.assembly.graph import NONE, set_edge, set_vertex
from ligate.caller.sequences.arrays import Cigar, Records, split_element
from ligate.caller.sequences.smith_waterman import Scoring, align, cigar_room
from ligate.genotyping.genotypes import Ints
from ligate.reads.cigar import DELETION, INSERTION, MATCH
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, routine

_MOST_ELEMENTS = 3


@routine
def join_loose_ends(
    reference: Bytes,
    bases: Bytes,
    k: int,
    vertices: Records,
    vertex_count: int,
    edges: Records,
    edge_count: int,
    least_support: int,
    shortest: int,
    scoring: Scoring,
) -> tuple[int, int]:
    """Join the tails, then the heads. Returns the new numbers of vertices and edges.

    A branch and the trunk that it is aligned to both start where they part, and run towards the loose end.
    """
    on_reference, room = len(reference) - k + 1, vertex_count + k
    branch, trunk = np.empty(room, np.int32), np.empty(room, np.int32)
    query, target, cigar = np.empty(room, np.uint8), np.empty(room, np.uint8), np.empty(cigar_room(room), np.uint32)
    pruned_count = vertex_count
    for turn in range(2 * pruned_count):
        is_head, end = turn >= pruned_count, turn % pruned_count
        if end < on_reference or (vertices[end].ins if is_head else vertices[end].outs):
            continue
        size = _follow_branch(vertices, edges, end, is_head, on_reference, least_support, branch)
        if size <= max(shortest, 0 if is_head else 1) or branch[0] == (on_reference - 1 if is_head else 0):
            continue
        for index in range(size):
            query[index] = vertices[branch[index]].letter
        query_length = size
        if is_head:
            # Going upstream, a vertex with nothing before it gives its whole k-mer.
            trunk_size, target_length = branch[0] + 1, branch[0] + k
            for index in range(target_length):
                trunk[index], target[index] = branch[0] - index, reference[target_length - 1 - index]
            if branch[size - 1] == end:
                query_length += k - 1
                for index in range(1, k):
                    query[size - 1 + index] = bases[vertices[end].at + k - 1 - index]
        else:
            trunk_size = target_length = _follow_trunk(vertices, edges, branch, on_reference, trunk, target)
        count = align(target[:target_length], query[:query_length], scoring, cigar)[1]
        count -= cigar[count - 1] & 15 == DELETION
        if count > _MOST_ELEMENTS or cigar[0 if is_head else count - 1] & 15 != MATCH:
            continue

        overhang = 0  # how many more bases the alignment takes from the trunk than from the branch
        for index in range(count):
            operator, length = split_element(cigar[index])
            overhang += length if operator == DELETION else -length if operator == INSERTION else 0
        if is_head:
            meeting = _outermost_mismatch(target, query, split_element(cigar[0])[1], k)
            if meeting <= 0 or meeting >= trunk_size - 1:
                continue
            source, sink = trunk[meeting + 1], branch[min(meeting, size - 1)]
            if meeting >= size:
                # The mismatch lies within the head's first k-mer, so give the bases up to it vertices of their own.
                if (
                    meeting + 1 + overhang >= trunk_size
                    or edge_count + k >= len(edges)
                    or vertex_count + k >= len(vertices)
                ):
                    continue
                for index in range(size, meeting + 1):
                    weight = edges[vertices[end].first_out].weight
                    set_vertex(vertices, vertex_count, query[index], NONE, NONE)
                    set_edge(vertices, edges, edge_count, vertex_count, sink, weight)
                    sink, vertex_count, edge_count = vertex_count, vertex_count + 1, edge_count + 1
        else:
            on_branch, on_trunk = _tail_meeting(target, query, size, overhang, cigar, count)
            if on_trunk == 0:
                continue
            source, sink = branch[on_branch], trunk[on_trunk]
        edge = vertices[source].first_out
        while edge != NONE and edges[edge].target != sink:
            edge = edges[edge].next_out
        if edge == NONE and edge_count < len(edges):
            set_edge(vertices, edges, edge_count, source, sink, 1)
            edge_count += 1
    return vertex_count, edge_count


@leaf
def _follow_branch(
    vertices: Records, edges: Records, end: int, is_head: bool, on_reference: int, least_support: int, branch: Ints
) -> int:
    """Walk from a head to the reference, or from a tail to a fork, forgetting whatever lies beyond a weak edge.

    Fills `branch` from the far end of that walk, and returns its size: 0 if the walk gets stuck.
    """
    size, index = 0, end
    while True:
        vertex = vertices[index]
        branch[size] = index
        size += 1
        if index < on_reference if is_head else vertex.outs > 1:
            break
        if (vertex.outs if is_head else vertex.ins) != 1:
            return 0
        edge = edges[vertex.first_out if is_head else vertex.first_in]
        index = edge.target if is_head else edge.source
        if edge.support < least_support:
            size = 0
    for front in range(size // 2):
        branch[front], branch[size - 1 - front] = branch[size - 1 - front], branch[front]
    return size


@leaf
def _follow_trunk(
    vertices: Records, edges: Records, branch: Ints, on_reference: int, trunk: Ints, letters: Bytes
) -> int:
    """Go on from a tail's fork along the reference, or wherever there is just one other way. Returns how far."""
    size, index = 0, branch[0]
    while index != NONE:
        trunk[size], letters[size] = index, vertices[index].letter
        size += 1
        if index < on_reference - 1:
            index += 1
            continue
        edge, ways = vertices[index].first_out, 0
        while edge != NONE:
            if edges[edge].target != branch[1]:
                index, ways = edges[edge].target, ways + 1
            edge = edges[edge].next_out
        if ways != 1:
            break
    return size


@leaf
def _tail_meeting(target: Bytes, query: Bytes, size: int, overhang: int, cigar: Cigar, count: int) -> tuple[int, int]:
    """Where on the branch and on the trunk to join them, just before their common suffix; 0 on the trunk if nowhere."""
    covered, suffix = size + overhang, 0
    last_length = split_element(cigar[count - 1])[1]
    while suffix < last_length and target[covered - 1 - suffix] == query[size - 1 - suffix]:
        suffix += 1
    if suffix == 0:
        return 0, 0
    # After a deletion that swallows the fork, the suffix's first base is the fork's own.
    operator, length = split_element(cigar[0])
    on_trunk = covered - suffix + (operator == DELETION and length + suffix == covered)
    return max(size - suffix - 1, 0), on_trunk


@leaf
def _outermost_mismatch(target: Bytes, query: Bytes, length: int, k: int) -> int:
    """The last mismatch among the first `length` bases; NONE if there is none, or more than one for every k."""
    outermost, mismatches = NONE, 0
    for index in range(length):
        if target[index] != query[index]:
            outermost, mismatches = index, mismatches + 1
    return outermost if mismatches <= max(1, length // k) else NONE

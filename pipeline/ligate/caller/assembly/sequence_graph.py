"""Simplifies an acyclic graph whose vertices hold stretches of bases.

GATK joins unbranched chains and factors out what branches share before it looks for the best paths. That keeps every
path's bases but moves some weights, and so decides the haplotypes' scores. The same rewriting is done here, in the
same order: vertices are numbered as they are made, and the oldest that allows a rewrite gets it first.
"""

from typing import NamedTuple

import numpy as np

from ligate.caller.assembly.graph import NONE, remove_edge, set_edge
from ligate.caller.sequences.arrays import Records, common_length, fields
from ligate.caller.sequences.simd import copy
from ligate.genotyping.genotypes import Indices
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf

# It spells letters[begin:stop]; `begin` is NONE once it is removed.
NODE = fields("begin", "stop", "first_out", "first_in", "outs", "ins", "mark")
NODES, EDGES, LETTERS = range(3)

_MOST_ROUNDS, _ROUNDS_BEFORE_COMPARING = 100, 6
_GROWTH = 6  # No single rewrite multiplies what is used of an array by more.
_MIXER = np.uint64(0x5851F42D4C957F2D)


class SequenceGraph(NamedTuple):
    nodes: Records
    edges: Records
    letters: Bytes
    used: Indices  # How much of each of these, at NODES, EDGES and LETTERS.


@leaf
def is_full(graph: SequenceGraph) -> bool:
    """Once it is, nothing is rewritten any more, and the work must be repeated with larger arrays."""
    nodes, edges, letters, used = graph
    return bool(
        _GROWTH * max(used[NODES], used[EDGES]) > min(len(nodes), len(edges)) or _GROWTH * used[LETTERS] > len(letters)
    )


@leaf
def add_node(graph: SequenceGraph, begin: int, stop: int) -> int:
    index: int = graph.used[NODES]
    node, graph.used[NODES] = graph.nodes[index], index + 1
    node.begin, node.stop, node.first_out, node.first_in = begin, stop, NONE, NONE
    node.outs = node.ins = node.mark = 0
    return index


@leaf
def link(graph: SequenceGraph, source: int, target: int, weight: int) -> None:
    """A second edge between two vertices is dropped."""
    nodes, edges, _, used = graph
    edge = nodes[source].first_out
    while edge != NONE and edges[edge].target != target:
        edge = edges[edge].next_out
    if edge == NONE:
        set_edge(nodes, edges, used[EDGES], source, target, weight)
        used[EDGES] += 1


@leaf
def simplify(graph: SequenceGraph) -> None:
    """The graph comes with its chains joined. Each rule is tried at a vertex, and returns the one to try next."""
    for _ in range(2):
        previous = np.uint64(0)
        for turn in range(_MOST_ROUNDS):
            made = graph.used[NODES]
            for rule in range(4):
                index = 0
                while index < graph.used[NODES] and not is_full(graph):
                    node = graph.nodes[index]
                    if rule == 0 and node.outs > 1:
                        index = _factor_bubble(graph, index)
                    elif rule == 1 and node.ins > 1:
                        index = _split_suffix(graph, index)
                    elif rule == 2 and node.ins:
                        index = _absorb_equal_predecessors(graph, index)
                    elif rule == 3 and node.outs == 1:
                        index = _join_chain(graph, index)
                    else:
                        index += 1
            # Splitting and absorbing can undo each other for ever.
            shape = _shape(graph) if turn >= _ROUNDS_BEFORE_COMPARING else np.uint64(0)
            if made == graph.used[NODES] or (shape and shape == previous):
                break
            previous = shape


@leaf
def _factor_bubble(graph: SequenceGraph, top: int) -> int:
    """Where all ways from `top` meet after one vertex, give their common prefix and suffix a vertex each."""
    nodes, edges, letters, _ = graph
    edge, ways, bottom = nodes[top].first_out, nodes[top].outs, NONE
    first = nodes[edges[edge].target]
    begin, stop = first.begin, first.stop
    prefix = shortest = stop - begin
    while edge != NONE:
        middle = nodes[edges[edge].target]
        if middle.ins != 1 or middle.outs != 1 or (bottom != NONE and bottom != edges[middle.first_out].target):
            return top + 1
        bottom, shortest = edges[middle.first_out].target, min(shortest, middle.stop - middle.begin)
        prefix = common_length(letters, begin, letters, middle.begin, min(prefix, shortest))
        edge = edges[edge].next_out
    suffix = min(_shared_suffix(graph, bottom), shortest - prefix)
    if nodes[bottom].ins != ways or not (prefix or suffix):
        return top + 1

    # A way with no bases left becomes one edge, which weighs as much as both its edges did.
    edge, direct = nodes[top].first_out, 0
    while edge != NONE:
        middle = nodes[edges[edge].target]
        if middle.stop - middle.begin > prefix + suffix:
            middle.mark = add_node(graph, middle.begin + prefix, middle.stop - suffix)
        else:
            middle.mark, direct = NONE, direct + edges[edge].weight + edges[middle.first_out].weight
        edge = edges[edge].next_out
    fork = add_node(graph, begin, begin + prefix) if prefix else top
    meeting = add_node(graph, stop - suffix, stop) if suffix else bottom
    for _ in range(ways):
        entry = edges[nodes[top].first_out]
        middle = nodes[entry.target]
        if middle.mark == NONE:
            link(graph, fork, meeting, direct)
        else:
            link(graph, fork, middle.mark, entry.weight)
            link(graph, middle.mark, meeting, edges[middle.first_out].weight)
        _remove(graph, entry.target)
    if prefix:
        link(graph, top, fork, 1)
    if suffix:
        link(graph, meeting, bottom, 1)
    edge, oldest = nodes[top].first_in, top
    while edge != NONE:
        edge, oldest = edges[edge].next_in, min(oldest, edges[edge].source)
    return oldest


@leaf
def _split_suffix(graph: SequenceGraph, bottom: int) -> int:
    """Cut the common suffix off the vertices before `bottom`, unless they are all equal."""
    nodes, edges, _, _ = graph
    suffix = _shared_suffix(graph, bottom)
    for _ in range(nodes[bottom].ins if suffix and not _all_as_long(graph, bottom, suffix) else 0):
        leaving = edges[nodes[bottom].first_in]
        source = nodes[leaving.source]
        entry = tail = add_node(graph, source.stop - suffix, source.stop)
        if source.stop - source.begin > suffix:
            entry = add_node(graph, source.begin, source.stop - suffix)
            link(graph, entry, tail, 1)
        link(graph, tail, bottom, leaving.weight)
        _take_over(graph, leaving.source, entry)
    return bottom + 1


@leaf
def _absorb_equal_predecessors(graph: SequenceGraph, bottom: int) -> int:
    nodes, edges, _, _ = graph
    edge, length = nodes[bottom].first_in, _shared_suffix(graph, bottom)
    if not length or not _all_as_long(graph, bottom, length):
        return bottom + 1
    while edge != NONE:
        if not nodes[edges[edge].source].ins:
            return bottom + 1
        edge = edges[edge].next_in
    merged = add_node(graph, graph.used[LETTERS], graph.used[LETTERS])
    _extend(graph, merged, edges[nodes[bottom].first_in].source)
    while nodes[bottom].ins:
        _take_over(graph, edges[nodes[bottom].first_in].source, merged)
    return min(bottom + 1, _end_with(graph, merged, bottom))


@leaf
def _join_chain(graph: SequenceGraph, first: int) -> int:
    nodes, edges, _, _ = graph
    node = nodes[first]
    following = edges[node.first_out].target
    if nodes[following].ins == 1 and not (node.ins == 1 and nodes[edges[node.first_in].source].outs == 1):
        merged = add_node(graph, graph.used[LETTERS], graph.used[LETTERS])
        _extend(graph, merged, first)
        _take_over(graph, first, merged)
        while nodes[following].outs == 1 and nodes[edges[nodes[following].first_out].target].ins == 1:
            passed, following = following, edges[nodes[following].first_out].target
            _extend(graph, merged, passed)
            _remove(graph, passed)
        _end_with(graph, merged, following)
    return first + 1


@leaf
def _shared_suffix(graph: SequenceGraph, bottom: int) -> int:
    """Of the vertices before `bottom`. It is 0 if any of them also leads elsewhere."""
    nodes, edges, letters, _ = graph
    edge = nodes[bottom].first_in
    first = nodes[edges[edge].source]
    suffix: int = first.stop - first.begin
    while edge != NONE:
        source, same = nodes[edges[edge].source], 0
        if source.outs != 1:
            return 0
        limit = min(suffix, source.stop - source.begin)
        while same < limit and (
            source.stop == first.stop or letters[source.stop - 1 - same] == letters[first.stop - 1 - same]
        ):
            same = limit if source.stop == first.stop else same + 1
        edge, suffix = edges[edge].next_in, same
    return suffix


@leaf
def _all_as_long(graph: SequenceGraph, bottom: int, length: int) -> bool:
    nodes, edges, _, _ = graph
    edge = nodes[bottom].first_in
    while edge != NONE and nodes[edges[edge].source].stop - nodes[edges[edge].source].begin == length:
        edge = edges[edge].next_in
    return bool(edge == NONE)


@leaf
def _extend(graph: SequenceGraph, newest: int, by: int) -> None:
    node, other = graph.nodes[newest], graph.nodes[by]
    copy(graph.letters, node.stop, graph.letters, other.begin, other.stop - other.begin)
    graph.used[LETTERS] = node.stop = node.stop + other.stop - other.begin


@leaf
def _take_over(graph: SequenceGraph, old: int, new: int) -> None:
    """Remove `old`, and lead its incoming edges to `new`."""
    edge = graph.nodes[old].first_in
    while edge != NONE:
        link(graph, graph.edges[edge].source, new, graph.edges[edge].weight)
        edge = graph.edges[edge].next_in
    _remove(graph, old)


@leaf
def _end_with(graph: SequenceGraph, newest: int, last: int) -> int:
    """Move the bases and the outgoing edges of `last` to `newest`. Returns the oldest vertex that this affects."""
    _extend(graph, newest, last)
    edge, oldest = graph.nodes[last].first_out, newest
    while edge != NONE:
        link(graph, newest, graph.edges[edge].target, graph.edges[edge].weight)
        edge, oldest = graph.edges[edge].next_out, min(oldest, graph.edges[edge].target)
    _remove(graph, last)
    return oldest


@leaf
def _remove(graph: SequenceGraph, index: int) -> None:
    node = graph.nodes[index]
    while node.ins or node.outs:
        remove_edge(graph.nodes, graph.edges, node.first_in if node.ins else node.first_out)
    node.begin = NONE


@leaf
def _shape(graph: SequenceGraph) -> np.uint64:
    """A hash of the edges by the bases at their ends, whatever the vertices' numbers."""
    shape = np.uint64(1)
    for index in range(graph.used[EDGES]):
        edge, value = graph.edges[index], np.uint64(0)
        for side in range(0 if edge.source == NONE else 2):
            node = graph.nodes[edge.target if side else edge.source]
            for at in range(node.begin, node.stop):
                value = value * _MIXER + graph.letters[at]
            value ^= value >> np.uint64(29)
        shape += value
    return shape

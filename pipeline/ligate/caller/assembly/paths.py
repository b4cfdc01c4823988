"""Spells the best paths through each region's graphs, and pools them as its haplotypes.

A path's cost is minus the log10 chance of taking it, if each edge is chosen by its weight.
"""

import math

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.assembler import Graphs
from ligate.caller.assembly.graph import EDGE, NONE
from ligate.caller.assembly.haplotypes import HAPLOTYPE, Haplotypes
from ligate.caller.assembly.sequence_graph import (
    EDGES,
    LETTERS,
    NODE,
    NODES,
    SequenceGraph,
    add_node,
    is_full,
    link,
    simplify,
)
from ligate.caller.sequences.arrays import Records, compare, fields, grown
from ligate.caller.sequences.simd import copy
from ligate.genotyping.genotypes import Indices
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

# The beginning of a path: that of step `before`, and then one more vertex.
_STEP = fields("before", "node", "length", cost=np.float64)
_FIRST_ROOM = 1 << 13


def spell_haplotypes(window: Window, graphs: Graphs, most_paths: int) -> Haplotypes:
    """For each active region with reads: the reference, then each graph's best paths. None has a CIGAR yet."""
    room = _FIRST_ROOM
    while True:
        graph = SequenceGraph(
            np.empty(room, NODE), np.empty(room, EDGE), np.empty(8 * room, np.uint8), np.zeros(3, np.int64)
        )
        search = np.empty(4 * room, _STEP), np.empty(4 * room, np.int64), np.empty(8 * room, np.uint8)
        edges = np.zeros(len(window.regions) + 1, np.int64)
        arguments = window.regions, window.reference, window.origin, graphs, most_paths, graph, *search
        table, bases = _spell_all(*arguments, np.empty(0, HAPLOTYPE), edges)
        if edges[-1] != NONE:
            return Haplotypes(table, edges, bases, np.empty(0, np.uint32))
        room *= 8


@kernel
def _spell_all(
    regions: Records,
    reference: Bytes,
    origin: int,
    graphs: Graphs,
    most_paths: int,
    graph: SequenceGraph,
    steps: Records,
    heap: Indices,
    spelled: Bytes,
    table: Records,
    edges: Indices,
) -> tuple[Records, Bytes]:
    """The last of `edges` becomes NONE if some graph needs more room."""
    bases, best = np.empty(0, np.uint8), np.empty(most_paths, np.int64)
    count = used = row = 0
    for index in range(len(regions)):
        region = regions[index]
        if region.active and region.first_read < region.last_read:
            length = region.padded_end - region.padded_start
            table, bases = grown(table, count + 1), grown(bases, used + length)
            copy(bases, used, reference, region.padded_start - origin, length)
            first = table[count]
            first.start, first.end, first.begin, first.stop = (
                region.padded_start,
                region.padded_end,
                used,
                used + length,
            )
            first.cigar_begin, first.cigar_stop, first.is_reference, first.score = 0, 0, True, 0.0
            count, used = count + 1, used + length
        while row < len(graphs.table) and graphs.table[row].region == index:
            found = 0
            if graphs.table[row].last_chain:
                found = _best_paths(graph, steps, heap, spelled, best) if _load(graphs, row, graph) else NONE
            if found == NONE:
                edges[len(regions)] = NONE
                return table, bases
            for rank in range(found):
                step = steps[best[rank]]
                table, bases = grown(table, count + 1), grown(bases, used + step.length)
                _spell(graph, steps, best[rank], bases, used)
                other = edges[index]
                while other < count and (
                    table[other].stop - table[other].begin != step.length
                    or compare(bases, table[other].begin, table[other].stop, used, used + step.length)
                ):
                    other += 1
                if other == count:
                    table[count] = table[edges[index]]
                    path = table[count]
                    path.begin, path.stop, path.is_reference, path.score = used, used + step.length, False, -step.cost
                    count, used = count + 1, path.stop
            row += 1
        edges[index + 1] = count
    return table[:count], bases[:used]


@leaf
def _load(graphs: Graphs, row: int, graph: SequenceGraph) -> bool:
    """Make and simplify one graph. False if there is no room."""
    own, used = graphs.table[row], graph.used
    first = graphs.chain_at[own.first_chain]
    used[NODES], used[EDGES] = own.last_chain - own.first_chain, own.last_link - own.first_link
    used[LETTERS] = graphs.chain_at[own.last_chain] - first
    if is_full(graph):
        return False
    used[NODES] = used[EDGES] = 0
    copy(graph.letters, 0, graphs.letters, first, used[LETTERS])
    for chain in range(own.first_chain, own.last_chain):
        add_node(graph, graphs.chain_at[chain] - first, graphs.chain_at[chain + 1] - first)
    for index in range(own.first_link, own.last_link):
        link(graph, graphs.links[index].source, graphs.links[index].target, graphs.links[index].weight)
    simplify(graph)
    return not is_full(graph)


@leaf
def _best_paths(graph: SequenceGraph, steps: Records, heap: Indices, spelled: Bytes, best: Indices) -> int:
    """Fill `best` with the last steps of the cheapest paths, in order. Returns their number, or NONE if room runs out.

    The cheapest beginning is always extended next. No more of them pass through a vertex than paths are wanted.
    """
    nodes, edges, _, used = graph
    for index in range(used[NODES]):
        nodes[index].mark = 0
        if nodes[index].begin != NONE and not nodes[index].ins:
            step = steps[0]
            step.before, step.node, step.length, step.cost = NONE, index, nodes[index].stop - nodes[index].begin, 0.0
    heap[0], waiting, made, found = 0, 1, 1, 0
    while waiting and found < len(best):
        taken, waiting = heap[0], waiting - 1
        _sift(graph, steps, spelled, heap[:waiting], 0, heap[waiting])
        node = nodes[steps[taken].node]
        node.mark += 1
        if not node.outs:
            best[found], found = taken, found + 1
        elif made + node.outs > len(steps):
            return NONE
        elif node.mark <= len(best):
            edge, total = node.first_out, 0
            while edge != NONE:
                edge, total = edges[edge].next_out, total + edges[edge].weight
            edge = node.first_out
            while edge != NONE:
                step, target = steps[made], nodes[edges[edge].target]
                step.before, step.node = taken, edges[edge].target
                step.length = steps[taken].length + target.stop - target.begin
                step.cost = steps[taken].cost + (
                    math.log10(total) - math.log10(edges[edge].weight) if node.outs > 1 else 0
                )
                _sift(graph, steps, spelled, heap[: waiting + 1], waiting, made)
                edge, made, waiting = edges[edge].next_out, made + 1, waiting + 1
    return found


@leaf
def _sift(graph: SequenceGraph, steps: Records, spelled: Bytes, heap: Indices, hole: int, step: int) -> None:
    """Put a step into a binary heap with a hole, which moves to the bottom and then up to where the step fits."""
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and _is_better(graph, steps, spelled, heap[child + 1], heap[child]):
            child += 1
        heap[hole], hole = heap[child], child
    while hole and _is_better(graph, steps, spelled, step, heap[(hole - 1) // 2]):
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    if hole < len(heap):
        heap[hole] = step


@leaf
def _is_better(graph: SequenceGraph, steps: Records, spelled: Bytes, one: int, other: int) -> bool:
    """Of equal costs, the last in alphabetical order comes first."""
    if steps[one].cost != steps[other].cost:
        return bool(steps[one].cost < steps[other].cost)
    middle = steps[one].length
    _spell(graph, steps, one, spelled, 0)
    _spell(graph, steps, other, spelled, middle)
    return bool(
        (compare(spelled, 0, middle, middle, middle + steps[other].length) or steps[other].node - steps[one].node) > 0
    )


@leaf
def _spell(graph: SequenceGraph, steps: Records, last: int, out: Bytes, at: int) -> None:
    while last != NONE:
        node = graph.nodes[steps[last].node]
        copy(out, at + steps[last].length - (node.stop - node.begin), graph.letters, node.begin, node.stop - node.begin)
        last = steps[last].before

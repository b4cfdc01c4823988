"""Condenses a k-mer graph into the start of a sequence graph, with one vertex for each unbranched chain."""

from ligate.caller.assembly.graph import NONE, remove_edge
from ligate.caller.assembly.pruning import sort_backwards
from ligate.caller.sequences.arrays import Records, fields
from ligate.caller.sequences.simd import copy
from ligate.genotyping.genotypes import Indices, Ints
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf

# An edge between two chains. Sorted by `rank`, the edges are in the order in which GATK would have made them.
LINK = fields("source", "target", "weight", "rank")


@leaf
def remove_dead_ends(vertices: Records, edges: Records, sink: int, order: Ints) -> None:
    """Remove the edges that lie on no path from the first vertex to `sink`."""
    sort_backwards(vertices, len(vertices), edges, order)
    for rank in range(len(vertices)):
        vertex = vertices[order[rank]]
        while vertex.ins and not vertex.outs and order[rank] != sink:
            remove_edge(vertices, edges, vertex.first_in)
    for rank in range(len(vertices) - 1, -1, -1):
        vertex = vertices[order[rank]]
        while vertex.outs and not vertex.ins and order[rank] != 0:
            remove_edge(vertices, edges, vertex.first_out)


@leaf
def condense(
    vertices: Records, edges: Records, first_kmer: Bytes, letters: Bytes, chain_at: Indices, links: Records
) -> tuple[int, int]:
    """Spell chain c into letters[chain_at[c]:chain_at[c + 1]], given chain_at[0]. Counts the chains and links.

    The order decides how the graph is rewritten: lone vertices come first, as GATK makes each longer chain anew.
    """
    count = lone = 0
    for wanted in (False, True):
        lone = count
        for first in range(len(vertices)):
            vertex = vertices[first]
            if not (vertex.ins or vertex.outs) or (
                vertex.ins == 1 and _goes_on(vertices, edges, edges[vertex.first_in].source)
            ):
                continue
            if _goes_on(vertices, edges, first) == wanted:
                at, index = chain_at[count], first
                if first == 0:
                    copy(letters, at, first_kmer, 0, len(first_kmer))
                    at += len(first_kmer) - 1
                while index != NONE:
                    letters[at], vertices[index].mark, at = vertices[index].letter, count, at + 1
                    index = edges[vertices[index].first_out].target if _goes_on(vertices, edges, index) else NONE
                count += 1
                chain_at[count] = at
    link_count = 0
    for index in range(len(edges)):
        edge = edges[index]
        if edge.source != NONE and not _goes_on(vertices, edges, edge.source):
            link, link_count = links[link_count], link_count + 1
            link.source, link.target, link.weight = vertices[edge.source].mark, vertices[edge.target].mark, edge.weight
            later, earlier = max(link.source, link.target), min(link.source, link.target)
            link.rank = max(0, later + 1 - lone) << 20 | max(0, earlier + 1 - lone)
    return count, link_count


@leaf
def _goes_on(vertices: Records, edges: Records, index: int) -> bool:
    return bool(vertices[index].outs == 1 and vertices[edges[vertices[index].first_out].target].ins == 1)

"""Removes the chains that too few reads support, and tells whether what is left can be used."""

from ligate.caller.assembly.graph import NONE, set_edge, set_vertex
from ligate.caller.assembly.kmers import REPEATED
from ligate.caller.sequences.arrays import Records
from ligate.genotyping.genotypes import Ints
from ligate_sink.jit.kernels import leaf

_QUEUED, _SURVIVES = 1, 2


@leaf
def prune(
    vertices: Records, vertex_count: int, edges: Records, edge_count: int, on_reference: int, least: int, queue: Ints
) -> tuple[int, int, int, bool]:
    """Drop each unbranched chain off the reference with no edge of support `least`, and close up the arrays.

    Returns the numbers of vertices, edges and unique k-mers, and whether there are loose ends.
    There is no vertex if a cycle remains.
    """
    if _mark_chains(vertices, vertex_count, edges, on_reference, least, queue) < edge_count:
        return 0, 0, 0, False  # only a cycle hides edges from every source
    kept_vertices, unique, lost_first_kmer = 0, 0, False
    for index in range(vertex_count):
        vertex = vertices[index]
        if vertex.mark == _SURVIVES:
            unique += vertex.kmer != REPEATED and (vertex.kmer != 0 or index == 0)
            set_vertex(vertices, kept_vertices, vertex.letter, vertex.at, vertex.kmer)
            queue[index] = kept_vertices
            kept_vertices += 1
        elif vertex.kmer == 0:
            lost_first_kmer = True  # GATK forgets the reference's first k-mer along with any copy of it
    kept_edges = 0
    for index in range(edge_count):
        edge = edges[index]
        if edge.kept:
            support = edge.support
            set_edge(vertices, edges, kept_edges, queue[edge.source], queue[edge.target], edge.weight)
            edges[kept_edges].support = support
            kept_edges += 1
    if kept_edges >= on_reference and sort_backwards(vertices, kept_vertices, edges, queue) < kept_vertices:
        return 0, 0, 0, False
    loose = False
    for index in range(on_reference, kept_vertices):
        loose |= vertices[index].ins == 0 or vertices[index].outs == 0
    return kept_vertices, kept_edges, unique - lost_first_kmer, loose


@leaf
def _mark_chains(
    vertices: Records, vertex_count: int, edges: Records, on_reference: int, least: int, queue: Ints
) -> int:
    """Mark what is to be kept of the chains that can be reached from a source. Returns how many edges they have."""
    waiting, visited = 0, 0
    for index in range(vertex_count):
        if vertices[index].ins == 0:
            queue[waiting] = index
            waiting += 1
    while waiting:
        waiting -= 1
        start = vertices[queue[waiting]]
        first = start.first_out
        while first != NONE:
            index, length, keep = first, 0, False
            while True:
                keep |= index < on_reference - 1 or edges[index].support >= least
                length += 1
                last = edges[index].target
                if vertices[last].outs != 1 or vertices[last].ins != 1:
                    break
                index = vertices[last].first_out
            visited += length
            if not vertices[last].mark:
                vertices[last].mark, queue[waiting] = _QUEUED, last
                waiting += 1
            if keep:
                index, start.mark = first, _SURVIVES
                for _ in range(length):
                    target = vertices[edges[index].target]
                    edges[index].kept, target.mark = 1, _SURVIVES
                    index = target.first_out
            first = edges[first].next_out
    return visited


@leaf
def sort_backwards(vertices: Records, vertex_count: int, edges: Records, order: Ints) -> int:
    """List the vertices, each after all that it leads to. Returns how many; those before a cycle are left out."""
    count = 0
    for index in range(vertex_count):
        vertices[index].mark = vertices[index].outs
        if vertices[index].outs == 0:
            order[count] = index
            count += 1
    done = 0
    while done < count:
        edge = vertices[order[done]].first_in
        while edge != NONE:
            source = edges[edge].source
            vertices[source].mark -= 1
            if vertices[source].mark == 0:
                order[count] = source
                count += 1
            edge = edges[edge].next_in
        done += 1
    return count

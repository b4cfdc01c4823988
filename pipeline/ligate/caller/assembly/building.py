"""Threads the reference and the reads through the k-mer graph."""

from ligate.caller.assembly.graph import NONE, set_edge, set_vertex
from ligate.caller.assembly.kmers import REPEATED, number_reads, number_reference
from ligate.caller.sequences.arrays import Records, common_length
from ligate.caller.sequences.simd import clear
from ligate.genotyping.genotypes import Ints
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf


@leaf
def thread_graph(
    reference: Bytes,
    bases: Bytes,
    stretches: Records,
    k: int,
    allow_repeats: bool,
    table: Ints,
    kmers: Records,
    numbers: Ints,
    scratch: Ints,
    vertices: Records,
    edges: Records,
) -> tuple[int, int, int]:
    """Build the graph of a reference longer than k and of stretches grouped by sample.

    Returns the numbers of vertices, edges and repeated k-mers. There is no vertex if the reference repeats a k-mer
    and that is not allowed.
    """
    on_reference = len(reference) - k + 1
    reference_numbers, entering = scratch[:on_reference], scratch[on_reference : 2 * on_reference]
    repeated = number_reference(reference, k, table, kmers, reference_numbers)
    if repeated and not allow_repeats:
        return 0, 0, repeated
    runs = scratch[2 * on_reference :]
    repeated += number_reads(reference, bases, stretches, k, table, kmers, reference_numbers, numbers, runs)

    for vertex in range(on_reference):
        _add_vertex(vertices, vertex, kmers, reference_numbers[vertex], reference[vertex + k - 1], vertex)
        if vertex:
            set_edge(vertices, edges, vertex - 1, vertex - 1, vertex, 1)
            edges[vertex - 1].counted = 1
    vertex_count, edge_count = on_reference, on_reference - 1
    # Reads run along the reference in bulk: entering[v] counts those that join it at v, less those that leave there.
    clear(entering, 0, on_reference)
    for index in range(len(stretches)):
        stretch = stretches[index]
        at, last = stretch.start, stretch.stop - k
        while at < last and kmers[numbers[at]].vertex == REPEATED:
            at += 1
        if at < last:
            vertex = kmers[numbers[at]].vertex
            if vertex == NONE:
                vertex, vertex_count = vertex_count, vertex_count + 1
                _add_vertex(vertices, vertex, kmers, numbers[at], bases[at + k - 1], at)
            _count_backwards(vertices, edges, vertex, k - 1, entering)
            while at < last:
                letter = bases[at + k]
                if vertex < on_reference - 1 and letter == reference[vertex + k]:
                    run = common_length(bases, at + k, reference, vertex + k, min(last - at, on_reference - 1 - vertex))
                    entering[vertex] += 1
                    at, vertex = at + run, vertex + run
                    entering[vertex] -= 1
                    continue
                at += 1
                edge = vertices[vertex].first_out
                while edge != NONE and vertices[edges[edge].target].letter != letter:
                    edge = edges[edge].next_out
                if edge != NONE:
                    edges[edge].weight += 1
                    vertex = edges[edge].target
                    continue
                target = kmers[numbers[at]].vertex
                if target <= 0:  # nothing may lead into the reference's first vertex
                    target, vertex_count = vertex_count, vertex_count + 1
                    _add_vertex(vertices, target, kmers, numbers[at], letter, at)
                set_edge(vertices, edges, edge_count, vertex, target, 1)
                vertex, edge_count = target, edge_count + 1
        if index + 1 == len(stretches) or stretches[index + 1].sample != stretch.sample:
            _end_sample(edges, edge_count, entering)
    return vertex_count, edge_count, repeated


@leaf
def _add_vertex(vertices: Records, index: int, kmers: Records, number: int, letter: int, at: int) -> None:
    """The vertex's `kmer` is its k-mer's number, or REPEATED."""
    kmer = kmers[number]
    set_vertex(vertices, index, letter, at, REPEATED if kmer.vertex == REPEATED else number)
    if kmer.vertex == NONE:
        kmer.vertex = index


@leaf
def _count_backwards(vertices: Records, edges: Records, vertex: int, steps: int, entering: Ints) -> None:
    """A read also vouches for the edges that spell its first k-mer, as far back as there is only one way."""
    while steps and vertex >= len(entering) and vertices[vertex].ins == 1:
        edge = edges[vertices[vertex].first_in]
        edge.weight += 1
        vertex, steps = edge.source, steps - 1
    if vertex < len(entering):
        entering[vertex] -= 1
        while steps and vertices[vertex].ins == 1:
            vertex, steps = vertex - 1, steps - 1
        entering[vertex] += 1


@leaf
def _end_sample(edges: Records, edge_count: int, entering: Ints) -> None:
    passing = 0
    for index in range(len(entering) - 1):
        passing += entering[index]
        edges[index].weight += passing
    clear(entering, 0, len(entering))
    for index in range(edge_count):
        edge = edges[index]
        edge.support, edge.counted = max(edge.support, edge.weight - edge.counted), edge.weight

"""The k-mer graph as two record arrays, for compiled code.

The reference's k-mers are the first vertices, in order, and edge v leads from reference vertex v to v + 1. Each vertex
heads a linked list of its outgoing edges and one of its incoming edges, both in the order of their making.
"""

import numpy as np

from ligate.caller.sequences.arrays import Records
from ligate_sink.jit.kernels import leaf

NONE = -1

VERTEX = np.dtype(
    [
        ("letter", np.int32),  # the k-mer's last base
        ("at", np.int32),  # where the k-mer starts, in the reference or else in the reads' bases
        ("kmer", np.int32),
        ("first_out", np.int32),
        ("first_in", np.int32),
        ("outs", np.int32),
        ("ins", np.int32),
        ("mark", np.int32),  # each pass over the graph gives this a meaning of its own
    ]
)
EDGE = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        ("next_out", np.int32),
        ("next_in", np.int32),
        ("weight", np.int32),
        ("support", np.int32),  # the weight in the best single sample
        ("counted", np.int32),  # the weight from the samples that `support` has taken in
        ("kept", np.int32),
    ]
)


@leaf
def set_vertex(vertices: Records, index: int, letter: int, at: int, kmer: int) -> None:
    vertex = vertices[index]
    vertex.letter, vertex.at, vertex.kmer = letter, at, kmer
    vertex.first_out = vertex.first_in = NONE
    vertex.outs = vertex.ins = vertex.mark = 0


@leaf
def set_edge(vertices: Records, edges: Records, index: int, source: int, target: int, weight: int) -> None:
    """Make edge `index`, last in both its vertices' lists."""
    edge, leaves, enters = edges[index], vertices[source], vertices[target]
    edge.source, edge.target, edge.weight, edge.support = source, target, weight, 1
    edge.next_out = edge.next_in = NONE
    edge.counted = edge.kept = 0
    if leaves.outs:
        last = edges[leaves.first_out]
        while last.next_out != NONE:
            last = edges[last.next_out]
        last.next_out = index
    else:
        leaves.first_out = index
    if enters.ins:
        last = edges[enters.first_in]
        while last.next_in != NONE:
            last = edges[last.next_in]
        last.next_in = index
    else:
        enters.first_in = index
    leaves.outs += 1
    enters.ins += 1


@leaf
def remove_edge(vertices: Records, edges: Records, index: int) -> None:
    """Take an edge out of both its lists. Its source becomes NONE."""
    edge = edges[index]
    leaves, enters = vertices[edge.source], vertices[edge.target]
    if leaves.first_out == index:
        leaves.first_out = edge.next_out
    else:
        before = edges[leaves.first_out]
        while before.next_out != index:
            before = edges[before.next_out]
        before.next_out = edge.next_out
    if enters.first_in == index:
        enters.first_in = edge.next_in
    else:
        before = edges[enters.first_in]
        while before.next_in != index:
            before = edges[before.next_in]
        before.next_in = edge.next_in
    leaves.outs, enters.ins, edge.source = leaves.outs - 1, enters.ins - 1, NONE

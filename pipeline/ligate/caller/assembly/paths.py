"""Lists every path from the reference's first vertex to its last, when there are few."""

import math

import numpy as np
from numpy.typing import NDArray

from ligate.caller.assembly.graph import NONE, Records
from ligate.caller.assembly.pruning import sort_backwards
from ligate.caller.sequences import Bytes, Ints
from ligate.caller.simd import copy
from ligate_sink.jit.kernels import kernel, leaf


@kernel
def list_paths(
    reference: Bytes,
    k: int,
    vertices: Records,
    vertex_count: int,
    edges: Records,
    scratch: Ints,
    letters: Bytes,
    found: NDArray[np.float64],
) -> int:
    """Spell the paths end to end into `letters`; found[path] is where each ends, and its score.

    Returns their number, or NONE if `found` or `letters` is too small. Either way, a vertex's `mark` is left above 0
    if it leads to the reference's end. The score is the log10 chance of taking the path, choosing edges by weight.
    """
    sink, most = len(reference) - k, len(found) - 1
    if _count_paths(vertices, vertex_count, edges, sink, most + 1, scratch) > most:
        return NONE
    # Ways not yet taken wait in `scratch` as (edge, bases before it), and their scores at the far end of `found`.
    # Each gives at least one more path, so those never meet the paths already listed.
    count, waiting, start, index, length, score = 0, 0, 0, 0, k - 1, 0.0
    copy(letters, 0, reference, 0, min(length, len(letters)))
    while start + vertex_count + k <= len(letters):
        letters[start + length] = vertices[index].letter
        length += 1
        if index != sink and vertices[index].outs == 1:
            index = index + 1 if index < sink else edges[vertices[index].first_out].target
            continue
        if index == sink:
            found[count, 0], found[count, 1] = start + length, score
            count += 1
            if not waiting:
                return count
            copy(letters, start + length, letters, start, min(length, len(letters) - start - length))
            start += length
        else:
            edge, total = vertices[index].first_out, 0
            while edge != NONE:
                total += edges[edge].weight if vertices[edges[edge].target].mark else 0
                edge = edges[edge].next_out
            edge = vertices[index].first_out
            while edge != NONE:
                if vertices[edges[edge].target].mark:
                    scratch[2 * waiting], scratch[2 * waiting + 1] = edge, length
                    found[most - waiting, 1] = score + (math.log10(edges[edge].weight) - math.log10(total))
                    waiting += 1
                edge = edges[edge].next_out
        waiting -= 1
        index, length, score = edges[scratch[2 * waiting]].target, scratch[2 * waiting + 1], found[most - waiting, 1]
    return NONE


@leaf
def _count_paths(vertices: Records, vertex_count: int, edges: Records, sink: int, cap: int, order: Ints) -> int:
    """Set each vertex's `mark` to its number of paths to the sink, up to `cap`. Returns that of the first vertex."""
    count = sort_backwards(vertices, vertex_count, edges, order)
    for rank in range(count):
        vertex = vertices[order[rank]]
        paths, edge = int(order[rank] == sink), vertex.first_out
        while edge != NONE:
            paths += vertices[edges[edge].target].mark
            edge = edges[edge].next_out
        vertex.mark = min(paths, cap)
    return vertices[0].mark  # type: ignore[no-any-return]

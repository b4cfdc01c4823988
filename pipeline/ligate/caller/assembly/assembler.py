"""Assembles a region's reads at several k-mer sizes, and pools the haplotypes that the graphs spell."""

from typing import NamedTuple

import numpy as np

from ligate.caller.assembly.building import thread_graph
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.assembly.dangling import join_loose_ends
from ligate.caller.assembly.graph import EDGE, NONE, VERTEX, Records
from ligate.caller.assembly.kmers import KMER, STRETCH, find_stretches
from ligate.caller.assembly.paths import list_paths
from ligate.caller.assembly.pruning import prune
from ligate.caller.assembly.sequence_graph import SequenceGraph
from ligate.caller.genotypes import most_alleles
from ligate.caller.options import CallerOptions
from ligate.caller.sequences import Bytes, Indices, Ints, Scratch
from ligate.caller.smith_waterman import DANGLING_END_TO_REFERENCE, Aligner
from ligate.reads.cigar import MATCH

_KMER_STEP, _LARGER_KMERS = 10, 6
_SHORTEST_REFERENCE = 30
_UNIQUE_PER_REPEATED = 4
# At great depth, errors recur until they outlast pruning. A graph larger than this is pruned harder until it fits.
_MOST_VERTICES = 50_000

Paths = list[tuple[float, bytes]]


class Haplotype(NamedTuple):
    bases: bytes
    cigar: list[int]  # M, I and D elements as in BAM, left-aligned, spanning the whole reference
    score: float  # the log10 chance of its path through the graph


class _Workspace(NamedTuple):
    """Room enough for any graph of one region. Only what is used gets touched."""

    table: Ints
    kmers: Records
    numbers: Ints
    scratch: Ints
    vertices: Records
    edges: Records


class Assembler:
    """It holds workspaces, so it serves one thread."""

    def __init__(self, options: CallerOptions) -> None:
        self._options, self._aligner = options, Aligner()
        self._kmer_sizes = sorted(options.kmer_size)
        # Scores only decide anything when haplotypes or alleles must be left out. Short of that, paths are just listed.
        most_kept = most_alleles(options.sample_ploidy, options.max_genotype_count)
        self._listed = np.empty((min(options.max_num_haplotypes_in_population, most_kept) + 1, 2))
        self._stretches, self._letters = Scratch(STRETCH), Scratch(np.uint8)
        self._table, self._numbers, self._scratch = Scratch(np.int32), Scratch(np.int32), Scratch(np.int32)
        self._kmers, self._vertices, self._edges = Scratch(KMER), Scratch(VERTEX), Scratch(EDGE)

    def assemble(
        self, reference: Bytes, bases: Bytes, quals: Bytes, begin: Indices, end: Indices, sample: Ints
    ) -> list[Haplotype]:
        """The reference, and then the other haplotypes by k-mer size and score.

        Read i is bases[begin[i]:end[i]], and reads share no bases. Their order breaks ties.
        """
        reference_bases = reference.tobytes()
        haplotypes = [Haplotype(reference_bases, [len(reference) << 4 | MATCH], 0.0)]
        if len(reference) < _SHORTEST_REFERENCE:
            return haplotypes
        scores: dict[bytes, float] = {}
        for score, path in self._find_paths(reference, bases, quals, begin, end, sample):
            scores.setdefault(path, score)
        scores.pop(reference_bases, None)
        if scores:
            cigars = align_haplotypes(self._aligner, reference_bases, list(scores))
            haplotypes += [
                Haplotype(path, cigar, score) for (path, score), cigar in zip(scores.items(), cigars) if cigar
            ]
        return haplotypes

    def _find_paths(
        self, reference: Bytes, bases: Bytes, quals: Bytes, begin: Indices, end: Indices, sample: Ints
    ) -> Paths:
        options, shortest = self._options, self._kmer_sizes[0]
        total = int((end - begin).sum())
        stretches = self._stretches.at_least(total // shortest + 1)
        count, mixed = find_stretches(
            bases, quals, begin, end, sample, options.min_base_quality_score, shortest, stretches
        )
        if not count:
            return []
        space = self._workspace(len(reference) + total, len(bases))

        def attempt(k: int, allow_repeats: bool, allow_low_complexity: bool) -> Paths | None:
            usable = _by_sample(stretches[:count], k) if mixed else stretches[:count]
            return self._paths_for(k, reference, bases, usable, space, allow_repeats, allow_low_complexity)

        fixed = options.dont_increase_kmer_sizes_for_cycles
        results = [attempt(k, options.allow_non_unique_kmers_in_ref, fixed) for k in self._kmer_sizes]
        for step in range(1, _LARGER_KMERS + 1):
            if fixed or results.count(None) < len(results):
                break
            last = step == _LARGER_KMERS
            results.append(attempt(self._kmer_sizes[-1] + step * _KMER_STEP, last, last))
        return [path for paths in results if paths for path in paths]

    def _workspace(self, kmers: int, bases: int) -> _Workspace:
        slots = 1 << (kmers + kmers // 8).bit_length()
        return _Workspace(
            self._table.at_least(slots)[:slots],
            self._kmers.at_least(kmers),
            self._numbers.at_least(bases),
            self._scratch.at_least(2 * (kmers + len(self._listed))),
            self._vertices.at_least(2 * kmers)[: 2 * kmers],
            self._edges.at_least(2 * kmers)[: 2 * kmers],
        )

    def _paths_for(
        self,
        k: int,
        reference: Bytes,
        bases: Bytes,
        stretches: Records,
        space: _Workspace,
        allow_repeats: bool,
        allow_low_complexity: bool,
    ) -> Paths | None:
        """The best paths of one graph, best first; None if this k is too small for the region."""
        if len(reference) <= k:
            return []
        options, vertices, edges, on_reference = self._options, space.vertices, space.edges, len(reference) - k + 1
        vertex_count, edge_count, repeated = thread_graph(reference, bases, stretches, k, allow_repeats, *space)
        if not vertex_count:
            return None
        vertex_count, edge_count, unique, loose = prune(
            vertices, vertex_count, edges, edge_count, on_reference, options.min_pruning, space.scratch
        )
        if not vertex_count or (_UNIQUE_PER_REPEATED * repeated > unique and not allow_low_complexity):
            return None
        least = options.min_pruning
        while vertex_count > _MOST_VERTICES:
            least += 1 + least // 2
            vertex_count, edge_count, _, loose = prune(
                vertices, vertex_count, edges, edge_count, on_reference, least, space.scratch
            )
        if loose:
            limits = options.min_pruning, options.min_dangling_branch_length, DANGLING_END_TO_REFERENCE
            vertex_count, edge_count = join_loose_ends(
                reference, bases, k, vertices, vertex_count, edges, edge_count, *limits
            )
        elif edge_count < on_reference:
            return []
        letters = self._letters.at_least(len(self._listed) * (vertex_count + k))
        count = list_paths(reference, k, vertices, vertex_count, edges, space.scratch, letters, self._listed)
        if count == NONE:
            graph = _sequence_graph(reference[:k].tobytes(), vertices[:vertex_count], edges[:edge_count])
            graph.simplify()
            return graph.best_paths(options.max_num_haplotypes_in_population)
        paths, start = [], 0
        for stop, score in self._listed[:count].tolist():
            paths.append((score, letters[start : int(stop)].tobytes()))
            start = int(stop)
        return sorted(paths, reverse=True)


def _by_sample(stretches: Records, k: int) -> Records:
    """The stretches that hold a k-mer, grouped by sample, with samples in the order of their first."""
    stretches = stretches[stretches["stop"] - stretches["start"] >= k]
    _, firsts, which = np.unique(stretches["sample"], return_index=True, return_inverse=True)
    grouped: Records = stretches[firsts[which].argsort(kind="stable")]
    return grouped


def _sequence_graph(first_kmer: bytes, vertices: Records, edges: Records) -> SequenceGraph:
    """The part of the graph that lies between the reference's ends, given the marks that `list_paths` leaves."""
    onward = edges[vertices["mark"][edges["target"]] > 0][["source", "target", "weight"]].tolist()
    targets: dict[int, list[int]] = {}
    for source, target, _ in onward:
        targets.setdefault(source, []).append(target)
    reached, queue = {0}, [0]
    for source in queue:
        for target in targets.get(source, ()):
            if target not in reached:
                reached.add(target)
                queue.append(target)
    letters = vertices["letter"].astype(np.uint8).tobytes()
    kept = [(vertex, letters[vertex : vertex + 1] if vertex else first_kmer) for vertex in sorted(reached)]
    return SequenceGraph(kept, [edge for edge in onward if edge[0] in reached])

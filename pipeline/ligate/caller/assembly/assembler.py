"""Builds each active region's k-mer graphs, at larger k-mer sizes if need be, and condenses those that vary."""

from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.clipped_read import RegionReads
from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.building import thread_graph
from ligate.caller.assembly.chains import LINK, condense, remove_dead_ends
from ligate.caller.assembly.dangling import join_loose_ends
from ligate.caller.assembly.graph import EDGE, VERTEX
from ligate.caller.assembly.kmers import KMER, STRETCH, find_stretches, group_by_sample
from ligate.caller.assembly.pruning import prune
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import Records, Scratch, fields, grown
from ligate.caller.sequences.smith_waterman import DANGLING_END_TO_REFERENCE, Scoring
from ligate.genotyping.genotypes import Indices, Ints
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel

# What came of one k-mer size. After the last three, a larger one may be tried.
OUTCOMES = "assembled", "the reference repeats a k-mer", "the graph has a cycle", "too many k-mers are repeated"
ASSEMBLED, _REPEATS_IN_REFERENCE, _CYCLE, _LOW_COMPLEXITY = range(len(OUTCOMES))
GRAPH = fields("region", "k", "outcome", "first_chain", "last_chain", "first_link", "last_link")

_KMER_STEP, _LARGER_KMERS = 10, 6
_SHORTEST_REFERENCE = 30
_UNIQUE_PER_REPEATED = 4
# At great depth, errors recur until they outlast pruning. A graph larger than this is pruned harder until it fits.
_MOST_VERTICES = 50_000


class Graphs(NamedTuple):
    """One row for each graph that was tried. One that failed, or that spells only the reference, has no chains."""

    table: Records  # Of GRAPH.
    chain_at: Indices  # Chain c is letters[chain_at[c]:chain_at[c + 1]].
    letters: Bytes
    links: Records  # Of LINK, between chains that are numbered within their graph.


class _Rules(NamedTuple):
    sizes: Indices  # Of k-mers. Those after the first `given` are tried only until one works.
    given: int
    allow_repeats: bool
    min_quality: int
    min_pruning: int
    shortest_loose_end: int
    scoring: Scoring


class _Workspace(NamedTuple):
    """Room enough for any graph of a batch. Only what is used gets touched."""

    table: Ints
    kmers: Records
    numbers: Ints
    scratch: Ints
    vertices: Records
    edges: Records


class Assembler:
    """It holds workspaces, so it serves one thread."""

    def __init__(self, sample_count: int, options: CallerOptions) -> None:
        sizes, self._sample_count = sorted(options.kmer_size), sample_count
        steps = range(0 if options.dont_increase_kmer_sizes_for_cycles else _LARGER_KMERS)
        self._rules = _Rules(
            np.array([*sizes, *(sizes[-1] + (step + 1) * _KMER_STEP for step in steps)]),
            len(sizes),
            options.allow_non_unique_kmers_in_ref,
            options.min_base_quality_score,
            options.min_pruning,
            options.min_dangling_branch_length,
            DANGLING_END_TO_REFERENCE,
        )
        self._space = [Scratch(kind) for kind in (np.int32, KMER, np.int32, np.int32, VERTEX, EDGE, STRETCH, STRETCH)]

    def build_graphs(self, window: Window, reads: RegionReads) -> Graphs:
        """The order of the reads breaks ties."""
        regions = window.regions
        bases = np.append(0, (reads.table["stop"] - reads.table["begin"] + 1).cumsum())[reads.edges]
        kmers = int((np.diff(bases) + regions["padded_end"] - regions["padded_start"]).max(initial=0))
        sizes = 4 * kmers, kmers, kmers, 2 * kmers, 2 * kmers, 2 * kmers, kmers // 3 + 1, kmers // 3 + 1
        *space, stretches, grouped = (scratch.at_least(size) for scratch, size in zip(self._space, sizes))
        table = np.zeros(len(regions) * len(self._rules.sizes), GRAPH)
        empty = Graphs(table, np.zeros(1, np.int64), np.empty(0, np.uint8), np.empty(0, LINK))
        spaces = _Workspace(*space), stretches, grouped, np.empty(self._sample_count, np.int64)
        graphs = Graphs(*_build(regions, window.reference, window.origin, reads, self._rules, *spaces, empty))
        owner = np.repeat(np.arange(len(graphs.table)), graphs.table["last_link"] - graphs.table["first_link"])
        return graphs._replace(links=graphs.links.take(np.lexsort((graphs.links["rank"], owner))))


@kernel
def _build(
    regions: Records,
    window: Bytes,
    origin: int,
    reads: RegionReads,
    rules: _Rules,
    space: _Workspace,
    stretches: Records,
    grouped: Records,
    by_sample: Indices,
    out: Graphs,
) -> tuple[Records, Indices, Bytes, Records]:
    graphs, chain_at, letters, links = out
    count = chain_count = link_count = 0
    for index in range(len(regions)):
        region, own = regions[index], reads.table[reads.edges[index] : reads.edges[index + 1]]
        if not (region.active and len(own)) or region.padded_end - region.padded_start < _SHORTEST_REFERENCE:
            continue
        reference = window[region.padded_start - origin : region.padded_end - origin]
        offset, total, stretch_count = find_stretches(
            own, reads.bases, reads.quals, rules.min_quality, rules.sizes[0], stretches
        )
        bases, room, slots, worked = reads.bases[offset:], len(reference) + total, 1, False
        while slots <= room + room // 8:
            slots *= 2
        vertices, edges = space.vertices[: 2 * room], space.edges[: 2 * room]
        for attempt in range(len(rules.sizes) if stretch_count else 0):
            if worked and attempt >= rules.given:
                break
            graph, count, k = graphs[count], count + 1, rules.sizes[attempt]
            graph.region, graph.k, on_reference = index, k, len(reference) - k + 1
            if on_reference < 2:
                worked = True
                continue
            is_last = attempt == len(rules.sizes) - 1 or len(rules.sizes) == rules.given
            allow_repeats = rules.allow_repeats if attempt < rules.given else is_last
            usable = grouped[: group_by_sample(stretches[:stretch_count], k, by_sample, grouped)]
            vertex_count, edge_count, repeated = thread_graph(
                reference,
                bases,
                usable,
                k,
                allow_repeats,
                space.table[:slots],
                space.kmers,
                space.numbers,
                space.scratch,
                vertices,
                edges,
            )
            graph.outcome, least, loose = ASSEMBLED if vertex_count else _REPEATS_IN_REFERENCE, rules.min_pruning, False
            while graph.outcome == ASSEMBLED and (least == rules.min_pruning or vertex_count > _MOST_VERTICES):
                vertex_count, edge_count, unique, loose = prune(
                    vertices, vertex_count, edges, edge_count, on_reference, least, space.scratch
                )
                if not vertex_count:
                    graph.outcome = _CYCLE
                elif least == rules.min_pruning and _UNIQUE_PER_REPEATED * repeated > unique and not is_last:
                    graph.outcome = _LOW_COMPLEXITY
                least += 1 + least // 2
            worked |= graph.outcome == ASSEMBLED
            if graph.outcome != ASSEMBLED or edge_count < on_reference:
                continue
            if loose:
                vertex_count, edge_count = join_loose_ends(
                    reference,
                    bases,
                    k,
                    vertices,
                    vertex_count,
                    edges,
                    edge_count,
                    rules.min_pruning,
                    rules.shortest_loose_end,
                    rules.scoring,
                )
                remove_dead_ends(vertices[:vertex_count], edges, on_reference - 1, space.scratch)
            chain_at, links = grown(chain_at, chain_count + vertex_count + 1), grown(links, link_count + edge_count)
            letters = grown(letters, chain_at[chain_count] + vertex_count + k)
            new_chains, new_links = condense(
                vertices[:vertex_count],
                edges[:edge_count],
                reference[:k],
                letters,
                chain_at[chain_count:],
                links[link_count:],
            )
            graph.first_chain, graph.first_link = chain_count, link_count
            chain_count, link_count = chain_count + new_chains, link_count + new_links
            graph.last_chain, graph.last_link = chain_count, link_count
    return graphs[:count], chain_at[: chain_count + 1], letters[: chain_at[chain_count]], links[:link_count]

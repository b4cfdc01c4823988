"""Putting shards in order, and refusing or interleaving those that overlap."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ligate_sink.formats.order import Order, Stretch, UnsortedError
from ligate_sink.formats.spans import NO_CONTIG, describe_position
from ligate_sink.merging.bodies import Seam
from ligate_sink.reading.sources import Source
from ligate_sink.writing.executors import Map
from ligate_sink.writing.output import Output
from ligate_sink.writing.parts import Part

_SORT_HINT = "Shards are concatenated in the order given. To have them put in order, quote a glob or add --sort."
_INTERLEAVE_HINT = "To merge VCF shards record by record, add --interleave."

Seamed = tuple[Part, Seam]


def in_order(shards: Sequence[Seamed], contigs: Sequence[str], sort: bool, is_vcf: bool) -> list[Part]:
    """The shards that have records. `contigs` are the header's."""
    filled = _sorted(shards, _ranks(shards, contigs)) if sort else [shard for shard in shards if shard[0].stretch]
    order = Order({contig: rank for rank, contig in enumerate([*contigs, NO_CONTIG])})
    try:
        for part, _ in filled:
            order.add(_stretch(part), part.label)
        for earlier, later in itertools.pairwise(filled):
            _check_seam(earlier, later)
    except UnsortedError as error:
        for hint in [_SORT_HINT] * (not sort) + [_INTERLEAVE_HINT] * is_vcf:
            error.add_note(hint)
        raise
    return [part for part, _ in filled]


def interleave(shards: Sequence[Seamed], sources: Sequence[Source], output: Output, run: Map) -> list[Part]:
    """Each run of shards that overlap is written again as one part. A part's number is that of its source."""
    ranks = _ranks(shards, list(output.format.lengths))
    runs: list[list[Part]] = []
    reached = -1, -1
    for part, _ in _sorted(shards, ranks):
        first, last = _edges(part, ranks)
        if first > reached:
            runs.append([])
        runs[-1].append(part)
        reached = max(reached, last)
    mixed = [[sources[number] for number in sorted(part.number for part in parts)] for parts in runs if len(parts) > 1]
    written = iter(run(functools.partial(_write_interleaved, output, ranks), mixed) if mixed else ())
    return [next(written) if len(parts) > 1 else parts[0] for parts in runs]


def _write_interleaved(output: Output, ranks: Mapping[str, int], sources: Sequence[Source]) -> Part:
    from ligate_sink.merging.interleaving import interleaved

    return replace(output.write_part(0, interleaved(sources, ranks)), label=sources[0].url)


def _check_seam(earlier: Seamed, later: Seamed) -> None:
    (one, before), (other, after) = earlier, later
    contig, start = _stretch(other).contigs[0], _stretch(other).first
    if after.first in before.last:
        problem = "the second's first record is also in the first"
    elif before.block[0] == contig and start < before.block[1]:
        problem = f"{describe_position(contig, start)} lies within a reference block that ends at {before.block[1]}"
    else:
        return
    raise UnsortedError(f"{one.label} and {other.label} overlap: {problem}")


def _ranks(shards: Sequence[Seamed], contigs: Sequence[str]) -> dict[str, int]:
    """Contigs that no header lists follow the others, in the order in which the shards brought them."""
    brought = (contig for part, _ in shards if part.stretch for contig in part.stretch.contigs)
    return {contig: rank for rank, contig in enumerate(dict.fromkeys([*contigs, NO_CONTIG, *brought]))}


def _sorted(shards: Sequence[Seamed], ranks: Mapping[str, int]) -> list[Seamed]:
    return sorted((shard for shard in shards if shard[0].stretch), key=lambda shard: _edges(shard[0], ranks))


def _edges(part: Part, ranks: Mapping[str, int]) -> tuple[tuple[int, int], tuple[int, int]]:
    stretch = _stretch(part)
    return (ranks[stretch.contigs[0]], stretch.first), (ranks[stretch.contigs[-1]], stretch.last)


def _stretch(part: Part) -> Stretch:
    assert part.stretch
    return part.stretch

"""Reading the shards, checking that they belong together, and joining them."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ligate_fs import paths
from ligate_fs.operations.planner import Rules
from ligate_sink.formats.base import Format
from ligate_sink.formats.order import Order, UnsortedError
from ligate_sink.formats.spans import NO_CONTIG
from ligate_sink.merging.bodies import Seam
from ligate_sink.merging.direct import Direct
from ligate_sink.merging.headers import HeaderUnion
from ligate_sink.merging.shard_lists import Found, find_shards
from ligate_sink.merging.shards import ShardReader, Stored
from ligate_sink.reading.inputs import InputFile
from ligate_sink.writing import urls
from ligate_sink.writing.executors import as_map, map_in_batches, thread_map
from ligate_sink.writing.index_plan import IndexChoice, IndexPlan
from ligate_sink.writing.jobs import ending, start_job
from ligate_sink.writing.output import Output, Written
from ligate_sink.writing.parts import Part

_GROUP_BYTES = 12 << 20
_GROUP_SHARDS = 256
_GROUPS_AT_ONCE = 3


def merge(
    shards: paths.Url | Sequence[paths.Url],
    url: paths.Url,
    *,
    sort: bool = False,
    index: IndexChoice = None,
    join: str = "copy",
    executor: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> Written:
    """Join whole VCFs or BAMs into one indexed file. The shards are left as they are.

    `shards` are paths, globs, folders or list files. Named shards must be in genomic order unless `sort` is set; those
    of a glob or a folder are put in it. The other options are those of `write_vcf`.
    """
    words = shards if isinstance(shards, Sequence) and not isinstance(shards, str) else [shards]
    found = find_shards(words, (), urls.absolute(url), storage_options)
    return merge_shards(
        found, url, sort=sort, index=index, join=join, executor=executor, storage_options=storage_options
    )


def merge_shards(
    found: Found,
    url: paths.Url,
    *,
    sort: bool,
    index: IndexChoice,
    join: str,
    executor: Any,
    storage_options: dict[str, Any] | None = None,
    advance: Callable[[], object] = int,
) -> Written:
    url = urls.file_url(url)
    first = InputFile.open(found.shards[0][0])
    compressed = first.format.is_compressed(url)
    needs_scan = "sbi" in IndexPlan.choose(index, first.format, url, compressed).kinds
    headers, groups = HeaderUnion(first.format, first.source.url), _groups(found.shards)
    run = thread_map if executor is None else as_map(executor)
    with ending(start_job(url, False, storage_options)) as job:
        output = Output(url, first.format, job=job, join=join, index=index)
        draft = output.draft()
        reader = ShardReader(job, compressed, needs_scan, packs=join == "copy")
        if compressed and _suit_direct(groups, reader, job.settings.rules) and (upload := draft.open()):
            reader = replace(reader, packs=False, direct=Direct(upload, job.settings.rules, draft.ends, len(groups)))
        results = map_in_batches(run, reader.read, list(enumerate(groups)), _GROUPS_AT_ONCE)
        given: list[tuple[Part, Seam]] = []
        receipts = []
        with contextlib.closing(results):  # a refusal must stop the readers before their staging is removed
            for shards, receipt in results:
                receipts.append(receipt)
                for shard in shards:
                    headers.add(shard.header, shard.part.label)
                    given.append((replace(shard.part, number=len(given)), shard.seam))
                    advance()
        header = headers.merged()
        ordered = given if header.claims_order is False else _in_order(given, header, sort or found.unordered)
        parts = [part for part, _ in ordered]
        as_given = all(one.number < after.number for one, after in itertools.pairwise(parts))
        if as_given and header == first.format and all(receipts):
            draft.adopt(receipts)
        else:
            draft.abort()  # a late reader may still send to it
            output = Output(url, header, job=job, join=join, index=index)
            draft = output.draft()
        return output.publish(draft, parts, run)


def _suit_direct(groups: Sequence[Sequence[Stored]], reader: ShardReader, rules: Rules) -> bool:
    return (
        len(groups) <= rules.max_parts
        and all(map(reader.takes_whole, itertools.chain(*groups)))
        and all(sum(source.size for source, _ in group) > rules.min_part for group in groups[:-1])
    )


def _groups(shards: Sequence[Stored]) -> list[list[Stored]]:
    groups: list[list[Stored]] = []
    size = _GROUP_BYTES
    for shard in shards:
        if size >= _GROUP_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(shard)
        size += max(shard[0].size, _GROUP_BYTES // _GROUP_SHARDS)
    return groups


def _in_order(shards: list[tuple[Part, Seam]], header: Format, sort: bool) -> list[tuple[Part, Seam]]:
    ranks = {contig: rank for rank, contig in enumerate([*header.lengths, NO_CONTIG])}
    filled = [(part, seam, part.stretch) for part, seam in shards if part.stretch]
    if sort:
        # Contigs that no header lists follow the others, in the order in which the shards brought them.
        places: Mapping[str, int] = {
            contig: place
            for place, contig in enumerate(dict.fromkeys([*ranks, *(c for _, _, one in filled for c in one.contigs)]))
        }
        filled.sort(key=lambda one: (places[one[2].contigs[0]], one[2].first, places[one[2].contigs[-1]], one[2].last))
    order = Order(ranks)
    try:
        for part, _, stretch in filled:
            order.add(stretch, part.label)
    except UnsortedError as error:
        if not sort:
            error.add_note(
                "Shards are joined in the order given. To have them put in order, quote a glob or add --sort."
            )
        raise
    for (earlier, before, _), (later, after, _) in itertools.pairwise(filled):
        if after.first in before.last:
            raise UnsortedError(
                f"{earlier.label} and {later.label} overlap: the second's first record is also in the first"
            )
    return [(part, seam) for part, seam, _ in filled]

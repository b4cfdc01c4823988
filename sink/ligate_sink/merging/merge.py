"""Reading the shards, checking that they belong together, and concatenating them."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.rules import Rules
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.header import contig_line
from ligate_sink.merging import ordering
from ligate_sink.merging.direct import Direct
from ligate_sink.merging.headers import HeaderUnion
from ligate_sink.merging.shard_lists import Found, find_shards
from ligate_sink.merging.shards import ShardReader, Stored, open_shard
from ligate_sink.reading.dictionary import read_dictionary
from ligate_sink.writing import urls
from ligate_sink.writing.collisions import refuse_overwriting
from ligate_sink.writing.executors import as_map, map_in_batches, thread_map
from ligate_sink.writing.index_plan import IndexChoice
from ligate_sink.writing.jobs import ending, start_job
from ligate_sink.writing.output import CramOutput, Output, Written
from ligate_sink.writing.packing import Bgzf

_GROUP_BYTES = 12 << 20
_GROUP_SHARDS = 256
_GROUPS_AT_ONCE = 3


AnyFormat = VcfFormat | BamFormat


class MergeOptions(TypedDict, total=False):
    """`merge` describes these."""

    sort: bool
    interleave: bool
    index: IndexChoice
    join: str
    reference: paths.Url | None
    dictionary: paths.Url | None
    executor: Any
    storage_options: StorageOptions


def merge(shards: paths.Url | Sequence[paths.Url], url: paths.Url, **options: Unpack[MergeOptions]) -> Written:
    """Concatenate whole VCFs, BAMs or CRAMs into one indexed file. The shards are left as they are.

    shards: paths, globs, folders or list files.
    sort: put named shards in genomic order, as those of a glob or a folder always are.
    interleave: let VCF shards overlap, and merge those that do record by record.
    reference: the FASTA, if BAM shards are to become a CRAM.
    dictionary: a .dict file, whose contigs a VCF's header takes.

    The other options are those of `write_vcf`.
    """
    words = shards if isinstance(shards, Sequence) and not isinstance(shards, str) else [shards]
    return merge_shards(find_shards(words, (), urls.absolute(url), options.get("storage_options")), url, **options)


def merge_shards(
    found: Found,
    url: paths.Url,
    *,
    sort: bool = False,
    interleave: bool = False,
    index: IndexChoice = None,
    join: str = "copy",
    reference: paths.Url | None = None,
    dictionary: paths.Url | None = None,
    executor: Any = None,
    storage_options: StorageOptions = None,
    annotate: Callable[[AnyFormat], AnyFormat] = lambda header: header,
    advance: Callable[[], object] = int,
) -> Written:
    """`annotate` may add lines to the first shard's header. `advance` is called as each shard has been read."""
    url, sources = urls.file_url(url), [source for source, _ in found.shards]
    refuse_overwriting([*sources, *found.lists, *filter(None, [reference, dictionary])], [url])
    first = open_shard(sources[0]).format
    if not isinstance(first, VcfFormat) and (interleave or dictionary):
        raise InputError(f"{sources[0].url} is a {first.kind}: only VCFs can be interleaved or take a dictionary")
    if isinstance(first, VcfFormat) and dictionary:
        listed = read_dictionary(dictionary, storage_options)
        first = VcfFormat(first.header.with_contigs(map(contig_line, listed.contigs, listed.lengths)))
    first = annotate(first)
    run = thread_map if executor is None else as_map(executor)
    with ending(start_job(url, False, storage_options)) as job:
        if first.kind == "BAM" and url.lower().endswith(".cram"):
            output: Output = CramOutput(url, first.header, reference, job=job, join=join, index=index)
            first = BamFormat.of(output.format.header)
        else:
            output = Output(url, first, job=job, join=join, index=index)
        # Reads that do not claim to be sorted must be so only if they are to be indexed.
        ordered = bool(first.claims_order) or output.plan.ordered is not False
        headers, groups = HeaderUnion(first, sources[0].url), _groups(found.shards)
        draft, reader = (
            output.draft(),
            ShardReader(output, (first, sources[0].url), ordered, packs=join == "copy" and not job.rules.whole_objects),
        )
        if not interleave and _suit_direct(groups, reader, job.rules) and (upload := draft.open()):
            reader = replace(reader, packs=False, direct=Direct(upload, job.rules, draft.ends, len(groups)))
        results = map_in_batches(run, reader.read, list(enumerate(groups)), _GROUPS_AT_ONCE)
        given: list[ordering.Seamed] = []
        receipts = []
        with contextlib.closing(results):  # a refusal must stop the readers before their staging is removed
            for shards, receipt in results:
                receipts.append(receipt)
                for shard in shards:
                    headers.add(shard.header, shard.part.label)
                    given.append((replace(shard.part, number=len(given)), shard.seam))
                    advance()
        if (header := headers.merged().header) != first.header:
            output = Output(url, replace(output.format, header=header), job=job, join=join, index=index)  # type: ignore[type-var]
        if interleave:
            parts = ordering.interleave(given, sources, output, run)
        elif ordered:
            parts = ordering.in_order(given, list(output.format.lengths), sort or found.unordered, first.kind == "VCF")
        else:
            parts = [part for part, _ in given]
        as_given = all(one.number < after.number for one, after in itertools.pairwise(parts))
        if as_given and header == first.header and all(receipts):
            draft.adopt(receipts)
        else:
            draft.abort()  # a late reader may still send to it
            draft = output.draft()
        return output.publish(draft, parts, run)


def _suit_direct(groups: Sequence[Sequence[Stored]], reader: ShardReader, rules: Rules) -> bool:
    return (
        isinstance(reader.output.packing, Bgzf)
        and len(groups) <= rules.max_parts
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

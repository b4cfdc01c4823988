"""`write_vcf`, `write_bam` and `write_cram`: a whole job, from partitions to a published file, on any executor."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict, Unpack

from ligate_fs import Job, find_sources
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.conversion.items import as_partitions, is_table
from ligate_sink.writing import urls
from ligate_sink.writing.collisions import refuse_overwriting
from ligate_sink.writing.executors import as_map, thread_map
from ligate_sink.writing.folders import SUCCESS
from ligate_sink.writing.index_plan import IndexChoice
from ligate_sink.writing.output import BamOutput, CramOutput, Output, VcfOutput, Written
from ligate_sink.writing.parts import Part


class WriteOptions(TypedDict, total=False):
    """What `write_vcf`, `write_bam` and `write_cram` share. The first of them describes these."""

    executor: Any
    produce: Callable[[Any], Any] | None
    index: IndexChoice
    join: str
    sharded: bool
    level: int | None
    storage_options: StorageOptions


def write_vcf(partitions: Iterable[Any], url: Url, header: Any, **options: Unpack[WriteOptions]) -> Written:
    """Write partitions, in order, as one VCF: bgzipped and indexed if `url` ends in .gz or .bgz, else plain.

    partitions: each holds lines, pysam records, rows or Arrow batches, or is a function that returns those and is
        called on a worker. A Spark RDD's partitions will do. A run of bare records is one partition.
    header: text, a list of lines or a pysam header.
    executor: anything with `map(function, items)`, or a Spark session. Without one, partitions are read one after
        another in this thread.
    produce: turns each item of `partitions` into its records, on a worker.
    index: None for the usual one, False for none, or the kinds wanted, such as "csi" or ["bai", "sbi"].
    join: "copy" makes a plain object; "manifest" copies nothing, but only ligate can read the result.
    sharded: make `url` a folder with a whole, indexed file for each partition.
    level: from 0 to 12. 1 and 2 are ISA-L's, as in GATK; the others libdeflate's.
    """
    return _write(VcfOutput, partitions, url, header, **options)


def write_bam(partitions: Iterable[Any], url: Url, header: Any, **options: Unpack[WriteOptions]) -> Written:
    """As `write_vcf`, for a BAM. Strings are SAM lines, and bytes are whole raw BAM records.

    By default a header with SO:coordinate gets an index and its records must be sorted, SO:queryname and SO:unsorted
    get none, and any other gets one if the records turn out to be sorted.
    """
    return _write(BamOutput, partitions, url, header, **options)


def write_cram(
    partitions: Iterable[Any], url: Url, header: Any, reference: Url | None = None, **options: Unpack[WriteOptions]
) -> Written:
    """As `write_bam`, for a CRAM 3.0. `reference` is the FASTA that the reads were aligned to."""
    return _write(CramOutput, partitions, url, header, reference=reference, **options)


def start_job(url: str, sharded: bool, storage_options: StorageOptions) -> Job:
    """The staging of a sharded output lies inside its folder, beside the shards."""
    if sharded and find_sources([url], storage_options)[0]:
        raise InputError(f"{url} is a file, and a sharded output is a folder")
    return Job.start(f"{url}/{SUCCESS}" if sharded else url, storage_options=storage_options)


@contextlib.contextmanager
def ending(job: Job) -> Iterator[Job]:
    """For a job that nobody will resume: whatever happens, its staging is removed."""
    try:
        yield job
    except BaseException:
        with contextlib.suppress(OSError):  # the first error is the one to report; `gc` finds what is left
            job.finish()
        raise
    job.finish()


def _write(
    kind: Callable[..., Output],
    partitions: Any,
    url: Url,
    header: Any,
    executor: Any = None,
    produce: Callable[[Any], Any] | None = None,
    storage_options: StorageOptions = None,
    sharded: bool = False,
    **options: Any,
) -> Written:
    url = urls.absolute(url) if sharded else urls.file_url(url)
    if (reference := options.get("reference")) and not sharded:
        refuse_overwriting([reference], [url])
    if isinstance(partitions, str | bytes) or is_table(partitions):
        partitions = [partitions]
    with ending(start_job(url, sharded, storage_options)) as job:
        output = kind(url, header, job=job, sharded=sharded, **options)
        task = functools.partial(_write_partition, output, produce)
        if hasattr(partitions, "mapPartitionsWithIndex"):
            parts = partitions.mapPartitionsWithIndex(lambda number, items: [task((number, items))]).collect()
            return output.commit(parts, map=as_map(executor or partitions.context))
        if not (produce or sharded):
            partitions = as_partitions(partitions, lazy=executor is None)
        if executor is None:
            # Lazy partitions may share one open file, so they must be read in turn.
            return output.commit(map(task, enumerate(partitions)), map=thread_map)
        run, items = as_map(executor), list(enumerate(partitions))
        return output.commit(run(task, items), map=run, partitions=len(items))


def _write_partition(output: Output, produce: Callable[[Any], Any] | None, item: tuple[int, Any]) -> Part:
    number, partition = item
    records = produce(partition) if produce else partition() if callable(partition) else partition
    return output.write_records(number, records)

"""What every command shares: its inputs and outputs, early checks, the engine, the job, and the summary."""

import contextlib
import dataclasses
import functools
import gzip
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ligate_fs
import ligate_sink
from ligate.germline.settings import Regions, Settings
from ligate.runtime import checkpoints
from ligate.runtime.engines import start_engine
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.measurements import Meter, ResourceSample, RunSummary, sampling
from ligate.runtime.progress import showing_progress
from ligate.runtime.warm_up import compile_kernels, import_modules
from ligate.runtime.work import Work
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.paths import Url

if TYPE_CHECKING:
    from ligate.caller.calling import Caller
    from ligate.caller.options import CallerOptions
    from ligate.reads.sorted_reads import SortedReads
    from ligate.reference.fasta import Reference
    from ligate_sink.writing.output import Output

Urls = Url | Sequence[Url]


class Run(contextlib.ExitStack):
    """A command's lifetime. The first of `outputs` has the job's staging beside it."""

    def __init__(
        self,
        command: str,
        reads: Urls,
        reference: Url | None,
        other_inputs: Urls,
        outputs: Sequence[Url | None],
        settings: Settings,
    ) -> None:
        super().__init__()
        self._meter = Meter()
        self._command, self._settings, self._storage = command, settings, settings.storage_options
        inputs = _listed(reads), _listed([reference]), _listed(other_inputs)
        for url in map(str, filter(lambda url: url is not None, [*outputs, settings.report])):
            if url.endswith("/") or Path(url).is_dir():
                raise InputError(f"{url or 'an empty name'} is a folder, but an output needs a file's name")
        self._outputs = _listed([*outputs, settings.report])
        self._samples: list[ResourceSample] = []
        _refuse_overwriting(every_input := [url for kind in inputs for url in kind], self._outputs)
        if settings.report:
            from ligate.report.writing import check_report

            check_report(settings.report, settings.prices, self._storage)
        self._sources = ligate_fs.open_sources(every_input, self._storage)
        sources = iter(self._sources)
        self._reads, self._references, self.other_inputs = ([next(sources) for _ in kind] for kind in inputs)

    def begin(self, kernels: Sequence[str], regions: Regions, *options: object) -> None:
        """Start the engine and the job. `kernels` names the warm-up modules; `options` decide the result."""
        settings, preload = self._settings, functools.partial(import_modules, kernels)
        starting = start_engine(settings.workers, settings.spark, settings.spark_conf, preload)
        # The job ends last, when no worker can still be writing to it.
        job_stack = self.enter_context(contextlib.ExitStack())
        engine = settings.engine or self.enter_context(starting)

        from ligate.intervals import read_intervals
        from ligate.reads.inputs import open_inputs
        from ligate.reference.checks import check_contigs
        from ligate.reference.fasta import open_reference

        self._inputs = open_inputs(self._reads, self._storage)
        header = self.header = self._inputs.header
        self.intervals = read_intervals(
            regions.include,
            regions.exclude,
            regions.padding,
            header.contigs,
            header.lengths,
            self._storage,
            exclusion_padding=regions.exclusion_padding,
            set_rule=regions.set_rule,
        )
        key = checkpoints.job_key(
            self._command,
            [(source.url, source.version, source.size) for source in self._sources],
            self.intervals and (self.intervals.spans, self.intervals.unplaced),
            options,
            (self._outputs, settings.shard_size, settings.compression_level),
        )
        job = job_stack.enter_context(self._job(key))
        for url in {url.rpartition("/")[0]: url for url in reversed(self._outputs)}.values():
            if url != self._outputs[0]:
                ligate_fs.Job.start(url, storage_options=self._storage).finish()  # fails now if it cannot be written
        self._reference = open_reference(self._references[0], self._storage, job) if self._references else None
        if self._reference:
            check_contigs(self._reference, header)

        compile_kernels(kernels, announce=settings.progress)
        if settings.report:
            self.enter_context(sampling(self._samples))
        self.work = Work(engine, job, self.enter_context(showing_progress(settings.progress)))

    @contextlib.contextmanager
    def _job(self, key: str) -> Iterator["ligate_fs.Job"]:
        job = ligate_fs.Job.start(self._outputs[0], key, self._storage)
        try:
            with checkpoints.flushing():
                yield job
        except InputError:
            with contextlib.suppress(OSError):
                job.finish()  # the same command would only fail again
            raise
        except BaseException as error:
            job.release()
            if job.resumed or (hasattr(self, "work") and self.work.stages):
                place = paths.to_url(job.staging)
                error.add_note(f"Any finished shards are kept in {place}. Run the same command to resume.")
            raise
        job.finish()

    @property
    def _reads_name(self) -> str:
        return ", ".join(source.url for source in self._reads)

    @property
    def command_line(self) -> str:
        """As Picard would state it: MultiQC names the sample after the input."""
        return f"INPUT=[{self._reads_name}] by ligate {self._command}"

    @property
    def reference(self) -> "Reference":
        if self._reference is None:
            raise InputError(f"{self._command} needs a reference")
        return self._reference

    def open_reads(self, *, analysed: bool, padding: int = 0, random_access: bool = False) -> "SortedReads":
        """Reads that are `analysed` need read groups, and malformed ones among them are dropped, as in GATK."""
        from ligate.reads.inputs import open_reads

        return open_reads(
            self._inputs,
            self.work,
            self._reference,
            self.intervals,
            self._settings.shard_size,
            require_groups=analysed,
            drop_malformed=analysed,
            padding=padding,
            random_access=random_access,
        )

    def caller(self, options: "CallerOptions") -> "Caller":
        from ligate.caller.calling import Caller

        reference = self.reference
        try:
            return Caller(self.header, reference, self.intervals, options)
        except InputError as error:  # the caller sees a header, not files
            raise InputError(f"{self._reads_name}: {error}") from error

    def vcf_output(self, url: Url, header: str) -> "Output":
        return ligate_sink.VcfOutput(url, header, job=self.work.job, join=self._settings.join)

    def bam_output(self, url: Url | None) -> "Output | None":
        if url is None:
            return None
        if not str(url).lower().endswith(".bam"):
            hint = "; the recalibration table goes to --table" if self._command == "bqsr" else ""
            raise InputError(f"{url}: reads are written as BAM, so the name must end in .bam{hint}")
        level, join = self._settings.compression_level, self._settings.join
        return ligate_sink.BamOutput(url, self.header, job=self.work.job, join=join, level=level)

    def write_text(self, url: Url | None, text: Callable[[], str]) -> None:
        if url is not None:
            data = text().encode()
            packed = gzip.compress(data, mtime=0) if str(url).lower().endswith(".gz") else data
            ligate_fs.write_bytes(url, packed, self._storage)

    def summarise(self, counts: Mapping[str, int], **results: Any) -> RunSummary:
        """End the job, and write the report."""
        engine = "local" if isinstance(self.work.engine, LocalEngine) else "Spark"
        workers = self.work.engine.workers
        self.close()
        driver = self._meter.read()
        inline = [task for stage in self.work.stages for task in stage.tasks if task.process == driver.process]
        summary = RunSummary(
            command=self._command,
            engine=engine,
            workers=workers,
            inputs={source.url: source.size for source in self._sources},
            outputs=self._outputs,
            driver=dataclasses.replace(
                driver,
                cpu_seconds=driver.cpu_seconds - sum(task.cpu_seconds for task in inline),
                traffic=driver.traffic - sum((task.traffic for task in inline), ligate_fs.Traffic()),
            ),
            stages=[stage for stage in self.work.stages if stage.tasks or stage.resumed_tasks],
            counts=Counter(counts),
            samples=self._samples,
            **results,
        )
        if self._settings.report:
            from ligate.report.writing import write_report

            write_report(summary, self._settings.report, self._settings.prices, self._storage)
        return summary


def _listed(urls: Url | Sequence[Url | None]) -> list[str]:
    """Absolute, because a worker's directory may be another."""
    several = [urls] if isinstance(urls, str | os.PathLike) else urls
    return [paths.to_url(paths.from_url(url)) for url in several if url is not None]


def _refuse_overwriting(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    def place(url: str) -> str:
        return os.path.realpath(url) if paths.is_local(url) else url

    uses = {place(url): "an input" for url in inputs}
    for url in outputs:
        if use := uses.get(place(url)):
            raise InputError(f"{url} is also {use}: give each output a name of its own")
        uses[place(url)] = "another output"

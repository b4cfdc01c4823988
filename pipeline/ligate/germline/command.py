"""What every command shares: its files and their early checks, the engine, the job, provenance and the summary."""

import contextlib
import dataclasses
import functools
import gzip
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ligate_fs
import ligate_sink
from ligate.germline.settings import Regions, Settings
from ligate.report.summary import RunSummary
from ligate.runtime import checkpoints
from ligate.runtime.engines import start_engine
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.fingerprints import build_digest, fingerprint
from ligate.runtime.measurements import Meter, ResourceSample, sampling
from ligate.runtime.options import OptionSpec, StageOptions, as_tuple, given_values
from ligate.runtime.progress import showing_progress
from ligate.runtime.warm_up import compile_kernels, import_modules
from ligate.runtime.work import Work
from ligate_fs import paths
from ligate_fs.errors import InputError, redact
from ligate_fs.paths import Url
from ligate_sink.writing.urls import absolute

if TYPE_CHECKING:
    from ligate.intervals import Intervals
    from ligate.runtime.provenance import Provenance
    from ligate_sink.formats.vcf.header import VcfHeader
    from ligate_sink.writing.output import Output

Urls = Url | Sequence[Url]
STANDARD_INPUT = "-"

# `ligate explain` looks for these, so a VCF's provenance names them.
_STATED_OUTPUTS = ("--output-bam", "--table")
_MOST_STATED_FILES = 256  # Of one flag. A cohort has thousands, whose samples the header names anyway.


class Command(contextlib.ExitStack):
    """A command's lifetime: make it, `start_engine`, read the inputs' headers, `start_job`, work, and `summarise`."""

    def __init__(
        self,
        name: str,
        inputs: Mapping[str, Urls | None],
        outputs: Mapping[str, Urls | None],
        options: Sequence[StageOptions],
        settings: Settings,
        arguments: Sequence[str] = (),
    ) -> None:
        """`inputs` and `outputs` are keyed by flag. The first output has the job's staging beside it.

        `options` decide the result. The files that they name count as inputs and outputs too. `arguments` are any
        other words of the command line that decide it.
        """
        from ligate_sink.writing.collisions import refuse_overwriting

        super().__init__()
        self._meter = Meter()
        self.name, self.settings, self.options = name, settings, options
        self.storage_options = settings.storage_options
        self._samples: list[ResourceSample] = []
        self._work: Work | None = None
        self._requested: list[Future[ligate_fs.Job]] = []

        reading = {flag: list(as_tuple(urls)) for flag, urls in inputs.items()}
        stated = ((flag, _shown(url)) for flag, urls in reading.items() for url in urls[:_MOST_STATED_FILES])
        self._arguments = [word for pair in stated for word in pair]
        self._arguments += arguments
        self._writing = {flag: list(as_tuple(urls)) for flag, urls in outputs.items()}
        for spec, value in (pair for each in (*options, settings) for pair in given_values(each)):
            if spec.role == "output":
                self._writing.setdefault(spec.flags[-1], []).append(str(value))
            elif _is_input(spec, str(value)):
                reading.setdefault(spec.flags[-1], []).append(str(value))

        written = [url for urls in self._writing.values() for url in urls]
        self._piped = [url for url in reading.get("-I", ()) if _is_pipe(url)]
        every_input = [url for urls in reading.values() for url in urls if url not in self._piped]
        refuse_overwriting(every_input, written)  # Also of files that do not exist, which is the better message.
        self._sources = ligate_fs.open_sources(list(map(absolute, every_input)), self.storage_options)
        refuse_overwriting([source for source in self._sources if not paths.is_local(source.url)], written)
        self.outputs = list(map(absolute, written))
        if settings.report:
            from ligate.report.writing import check_report

            check_report(settings.report, settings.prices, self.storage_options)
        elif settings.prices:
            raise InputError("--prices is for the report: add --report")

        opened = dict(zip(every_input, self._sources))
        with contextlib.ExitStack() as unless_it_fails:
            unless_it_fails.callback(self.close)
            opened |= {url: self._keep_pipe(url, self.outputs[0]) for url in self._piped}
            unless_it_fails.pop_all()
        self._sources += [opened[url] for url in self._piped]
        self.inputs = {flag: [opened[url] for url in urls] for flag, urls in reading.items()}
        """The open inputs, by flag. An option's files are under its last flag."""

    def start_engine(self, kernels: Sequence[str]) -> None:
        """`kernels` names the warm-up modules. Workers load them while the driver reads the inputs' headers."""
        settings, preload = self.settings, functools.partial(import_modules, kernels)
        self._kernels = kernels
        self._job_stack = self.enter_context(contextlib.ExitStack())  # It ends last, when no worker can be writing.
        self._engine = settings.engine or self.enter_context(
            start_engine(settings.workers, settings.spark, settings.spark_conf, preload)
        )

    def read_intervals(self, regions: Regions, contigs: Sequence[str], lengths: Sequence[int]) -> "Intervals | None":
        from ligate.intervals import read_intervals

        return read_intervals(
            regions.include,
            regions.exclude,
            regions.padding,
            contigs,
            lengths,
            self.storage_options,
            exclusion_padding=regions.exclusion_padding,
            set_rule=regions.set_rule,
        )

    def request_job(self, *identity: object) -> None:
        """Starts `start_job`'s round trips, which can overlap those for the inputs' headers."""
        decisive = self.name, self._arguments, self._sources, self.options, self.outputs, self.settings.shard_size
        folders = {paths.parent(url): url for url in self.outputs}
        del folders[paths.parent(self.outputs[0])]
        threads = self._job_stack.enter_context(ThreadPoolExecutor())
        key = fingerprint((build_digest(), decisive, identity))
        job = threads.submit(ligate_fs.Job.start, self.outputs[0], key, self.storage_options)
        self._job_stack.enter_context(self._ending(job))
        self._requested = [job, *(threads.submit(self._try_writing, url) for url in folders.values())]

    def start_job(self, *identity: object) -> Work:
        """Resumes an earlier run of the same inputs, options and outputs. `identity` is whatever else decides it."""
        settings = self.settings
        if not self._requested:
            self.request_job(*identity)
        job, *_ = (request.result() for request in self._requested)
        compile_kernels(self._kernels, self._engine, announce=settings.progress)
        if settings.report:
            self.enter_context(sampling(self._samples))
        progress = self.enter_context(showing_progress(settings.progress))
        self._work = Work(self._engine, job, progress, audited=bool(settings.report))
        return self._work

    @property
    def work(self) -> Work:
        assert self._work is not None, "the job has not started"
        return self._work

    def _try_writing(self, url: str) -> "ligate_fs.Job":
        """A job under a fixed key also clears what a killed run left in this folder."""
        job = ligate_fs.Job.start(url, "trial", self.storage_options)
        job.finish()
        return job

    @contextlib.contextmanager
    def _ending(self, request: "Future[ligate_fs.Job]") -> Iterator[None]:
        try:
            with checkpoints.flushing():
                yield
        except BaseException as error:
            if request.exception():
                raise
            job = request.result()
            # After bad input the same command would only fail again, and a pipe does not come twice.
            if (isinstance(error, InputError) and self._work) or self._piped:
                with contextlib.suppress(OSError):
                    job.finish()
                raise
            job.release()
            if job.resumed or (self._work and self._work.stages):
                folder = paths.to_url(job.staging)
                error.add_note(f"Any finished shards are kept in {folder}. Run the same command to resume.")
            raise
        request.result().finish()

    def _keep_pipe(self, url: str, beside: str) -> "ligate_fs.Source":
        from ligate.reads.files.pipe import keep_pipe

        job = ligate_fs.Job.start(beside, "pipe", self.storage_options)
        self.callback(job.finish)
        with contextlib.nullcontext(sys.stdin.buffer) if url == STANDARD_INPUT else Path(url).open("rb") as pipe:
            return keep_pipe(pipe, job)

    def provenance(self, *more: str) -> "Provenance":
        from ligate.runtime.provenance import Provenance

        words = [*self.name.split(), *self._arguments]
        for spec, value in (pair for options in self.options for pair in given_values(options)):
            if spec.role != "output":
                text = str(value).lower() if isinstance(value, bool) else str(value)
                words += [spec.flags[0], _shown(text) if _is_input(spec, text) else redact(text)]
        reference = next((source.url for source in self.inputs.get("-R", ())), None)
        named = set(words)
        sizes = {source.url: source.size for source in self._sources if source.url in named}
        return Provenance((*words, *more), sizes, reference)

    def vcf_output(self, url: Url, header: "VcfHeader | str", level: int | None = None) -> "Output":
        from ligate_sink.formats.vcf.header import VcfHeader

        if self.settings.provenance:
            # Relative to the VCF where they can be, so that a folder of results can move.
            folder = paths.parent(absolute(url)) + "/"
            kept = [(flag, absolute(each)) for flag in _STATED_OUTPUTS for each in self._writing.get(flag, ())]
            words = [word for flag, each in kept for word in (flag, each.removeprefix(folder))]
            header = self.provenance(*words).in_vcf(VcfHeader.of(header))
        return ligate_sink.VcfOutput(url, header, job=self.work.job, join=self.settings.join, level=level)

    def write_text(self, url: Url | None, text: Callable[[], str]) -> None:
        if url is not None:
            data = text().encode(errors="surrogateescape")
            packed = gzip.compress(data, mtime=0) if str(url).lower().endswith(".gz") else data
            ligate_fs.write_bytes(url, packed, self.storage_options)

    def summarise(self, counts: Mapping[str, int], **results: Any) -> RunSummary:
        """End the job, and write the report."""
        engine = "local" if isinstance(self._engine, LocalEngine) else "Spark"
        workers = self._engine.workers
        computed = self._meter.read()  # Once the workers have ended, their time would count as the driver's.
        self.close()
        driver = dataclasses.replace(self._meter.read(), cpu_seconds=computed.cpu_seconds)
        inline = [task for stage in self.work.stages for task in stage.tasks if task.process == driver.process]
        summary = RunSummary(
            command=self.name,
            engine=engine,
            workers=workers,
            inputs={source.url: source.size for source in self._sources},
            outputs=self.outputs,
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
        if self.settings.report:
            from ligate.report.writing import write_report

            write_report(summary, self.settings.report, self.settings.prices, self.storage_options)
        return summary


def _shown(url: Url) -> str:
    return STANDARD_INPUT if _is_pipe(str(url)) else paths.shown(absolute(url))


def _is_pipe(url: str) -> bool:
    return url == STANDARD_INPUT or ("://" not in url and Path(url).is_fifo())


def _is_input(spec: OptionSpec, value: str) -> bool:
    if spec.role != "regions":
        return spec.role == "input"
    with contextlib.suppress(OSError):  # A region may be too long for a file's name.
        return "://" in value or Path(value).expanduser().is_file()
    return False

"""A command that works on aligned reads: it adds their header, the reference and the intervals."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ligate_sink
from ligate.germline.command import Command
from ligate.germline.settings import Regions
from ligate.qc import file_names
from ligate.report.summary import RunSummary
from ligate.runtime import warm_up
from ligate_fs.errors import InputError
from ligate_fs.paths import Url

if TYPE_CHECKING:
    from ligate.caller.calling import Caller
    from ligate.caller.options import CallerOptions
    from ligate.duplicates.metrics import DuplicateMetrics
    from ligate.duplicates.options import DuplicateOptions
    from ligate.germline.second_pass import Calling, SecondPass
    from ligate.qc.results import QcResults
    from ligate.reads.sorted_reads import SortedReads
    from ligate_sink.formats.bam.header import BamHeader
    from ligate_sink.reading.reference import Reference
    from ligate_sink.writing.output import Output


class Run(Command):
    """Its reads are the inputs `-I`, and its reference is `-R`. `--read-index` may name their indexes."""

    def begin(self, kernels: Sequence[str], regions: Regions) -> None:
        """Start the engine and the job, and check that the inputs belong together."""
        writes_cram = any(url.lower().endswith(".cram") for url in self.outputs)
        self.start_engine([*kernels, *warm_up.CRAM * writes_cram])
        self.request_job()
        self._open_inputs(regions)

    def _open_inputs(self, regions: Regions) -> None:
        self._open_read_files()
        self._open_reference(regions)

    def _open_read_files(self) -> None:
        from ligate.reads.inputs import open_inputs

        self.read_files = open_inputs(self.inputs["-I"], self.storage_options, self.inputs.get("--read-index", ()))
        self.header = self.read_files.header

    def _open_reference(self, regions: Regions) -> None:
        from ligate.reference.checks import check_contigs
        from ligate_sink.reading.reference import open_reference

        self.intervals = self.read_intervals(regions, self.header.contigs, self.header.lengths)
        job = self.start_job().job
        fasta = self.inputs.get("-R")
        self.optional_reference = open_reference(fasta[0], self.storage_options, job) if fasta else None
        if self.optional_reference:
            check_contigs(self.optional_reference, self.header)

    @property
    def _reads_name(self) -> str:
        return ", ".join(source.url for source in self.inputs["-I"])

    @property
    def reference(self) -> "Reference":
        if self.optional_reference is None:
            raise InputError(f"{self.name} needs a reference")
        return self.optional_reference

    def open_reads(
        self, *, analysed: bool, padding: int = 0, random_access: bool = False, whole: bool = False
    ) -> "SortedReads":
        """Reads that are `analysed` need read groups, and the malformed among them are written but not analysed.

        With `whole`, reads away from the intervals are written too.
        """
        from ligate.reads.inputs import open_reads

        return open_reads(
            self.read_files,
            self.work,
            self.optional_reference,
            self.intervals,
            self.settings.shard_size,
            require_groups=analysed,
            drop_malformed=analysed,
            padding=padding,
            whole=whole,
            random_access=random_access,
        )

    def reads_output(self, url: Url, header: "BamHeader", index: str | None = None) -> "Output":
        header = self.provenance().in_bam(header) if self.settings.provenance else header
        options: dict[str, Any] = {"job": self.work.job, "join": self.settings.join, "index": index}
        if str(url).lower().endswith(".bam"):
            return ligate_sink.BamOutput(url, header, level=self.settings.compression_level, **options)
        if str(url).lower().endswith(".cram"):
            return ligate_sink.CramOutput(url, header, self.optional_reference, **options)
        hint = "; the recalibration table goes to --table" if self.name == "bqsr" else ""
        raise InputError(f"{url}: the name of a file of reads must end in .bam or .cram{hint}")

    def write_marked(
        self, output: Url, metrics: Url | None, options: "DuplicateOptions", qc: Url | None = None
    ) -> RunSummary:
        """The rest of a command that only marks duplicates."""
        from ligate.duplicates.marking import Duplicates, find_duplicates
        from ligate.germline.second_pass import SecondPass

        bam = self.reads_output(output, self.header)
        first: Duplicates[None] = find_duplicates(self.open_reads(analysed=False), options, self.work)
        second = SecondPass(first.reads, marks=first.marks, bam=bam)
        counts, results = self.second_pass(second, "write reads", qc, first.metrics)
        counts["duplicates"] = first.marked
        self.write_metrics(metrics, first.metrics)
        return self.summarise(counts, duplicate_metrics=first.metrics, qc=results)

    def write_metrics(self, url: Url | None, metrics: "DuplicateMetrics") -> None:
        # As Picard would state the command: MultiQC names the sample after the input.
        self.write_text(url, lambda: metrics.report(f"INPUT=[{self._reads_name}] by ligate {self.name}"))

    def second_pass(
        self, second: "SecondPass", stage: str, qc: Url | None, duplicates: "DuplicateMetrics | None" = None
    ) -> "tuple[Counter[str], QcResults | None]":
        """Run it. Given a prefix, also collect QC on the way and write its files."""
        if qc is None:
            return second.run(self.work, stage), None
        from ligate.qc.collector import Collector, QcCounts

        collector, found = Collector(self.header, self.reference, self.intervals), QcCounts()
        counts = dataclasses.replace(second, collector=collector).run(self.work, stage, found)
        results = collector.results(found, second.calling.caller.vcf_header() if second.calling else None)
        for ending, text in results.files(file_names.sample_name(qc), duplicates).items():
            self.write_text(f"{qc}{ending}", text.__str__)
        return counts, results

    def caller(self, options: "CallerOptions") -> "Caller":
        from ligate.caller.calling import Caller
        from ligate.caller.samples import find_samples

        scanning = functools.partial(self.work.map, "index variants")
        try:
            find_samples(self.header, options)
        except InputError as error:  # It sees a header, not files.
            raise InputError(f"{self._reads_name}: {error}") from error
        return Caller(self.header, self.reference, self.intervals, options, self.storage_options, scanning)

    def calling(self, output: Url, options: "CallerOptions") -> "Calling":
        """A caller and its outputs. With `--sex auto` they serve only as an early check, until `with_sex`."""
        from ligate.germline.second_pass import Calling

        caller = self.caller(dataclasses.replace(options, sex="male") if options.sex == "auto" else options)
        bamout = self.reads_output(options.bam_output, caller.bamout_header()) if options.bam_output else None
        return Calling(caller, self.vcf_output(output, caller.vcf_header()), bamout)

    def with_sex(self, options: "CallerOptions", reads: "SortedReads") -> "CallerOptions":
        """Infers the sex, which the provenance then states in place of `auto`."""
        from ligate.qc.collector import Collector

        sex = Collector(self.header, self.reference, self.intervals).require_sex(reads, self.work)
        decided = dataclasses.replace(options, sex=sex)
        self.options = [decided if each is options else each for each in self.options]
        return decided

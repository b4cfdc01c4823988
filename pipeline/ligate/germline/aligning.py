"""Commands that may start from unaligned reads: FASTQ, or BAM and CRAM whose header has no contigs."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ligate.align.options import AlignOptions, Fastq
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.command import Command, Urls
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.qc.file_names import qc_files
from ligate.report.summary import RunSummary
from ligate.runtime import warm_up
from ligate.runtime.options import StageOptions
from ligate_fs.errors import InputError
from ligate_fs.paths import Url

if TYPE_CHECKING:
    from ligate.align.aligning import Alignment
    from ligate.reads.sorted_reads import SortedReads


class AligningRun(Run):
    """Reads are aligned when they are first opened, so that every other input has been checked by then."""

    def __init__(
        self,
        name: str,
        reads: Urls | Fastq,
        align: AlignOptions,
        inputs: Mapping[str, Urls | None],
        outputs: Mapping[str, Urls | None],
        options: Sequence[StageOptions],
        settings: Settings,
        arguments: Sequence[str] = (),
    ) -> None:
        self._fastq, files = (reads, ()) if isinstance(reads, Fastq) else (Fastq(), reads)
        arguments = [*arguments, "--sample-name", self._fastq.sample_name] if self._fastq.sample_name else arguments
        self._align = align
        self._alignment: Alignment | None = None
        super().__init__(name, {"-I": files, **inputs}, outputs, [self._fastq, align, *options], settings, arguments)

    def begin(self, kernels: Sequence[str], regions: Regions) -> None:
        super().begin([*kernels, *warm_up.ALIGN] if self._fastq.first else kernels, regions)

    def _open_inputs(self, regions: Regions) -> None:
        if not self._fastq.first:
            self._open_read_files()
            if not self.read_files.unaligned and self.name != "align":
                if self._align != AlignOptions():
                    raise InputError(f"{self._reads_name} is aligned already: leave out --aligner and --index")
                return self._open_reference(regions)
        from ligate.align.aligning import Alignment
        from ligate.align.fastq_lanes import open_fastq
        from ligate_sink.reading.reference import open_reference

        first, second = (self.inputs.get(flag, []) for flag in ("--fastq", "--fastq2"))
        reads = open_fastq(self._fastq, first, second) if first else self.read_files
        reference = open_reference(self.inputs["-R"][0], self.storage_options, self.start_job().job)
        self._alignment = Alignment.of(reads, reference, self._align, self.work, self.settings.progress)
        self.header, self.optional_reference = self._alignment.header, reference
        self.intervals = self.read_intervals(regions, self.header.contigs, self.header.lengths)

    @property
    def _reads_name(self) -> str:
        return super()._reads_name or ", ".join(source.url for source in self.inputs["--fastq"])

    def open_reads(self, **options: Any) -> "SortedReads":
        if self._alignment:
            self.read_files, self._alignment = self._alignment.run(self._reads_name, self.work), None
        return super().open_reads(**options)


def align_reads(
    reads: Urls | Fastq,
    reference: Url,
    output: Url,
    *,
    metrics: Url | None = None,
    qc: Url | None = None,
    align: AlignOptions = AlignOptions(),
    duplicates: DuplicateOptions = DuplicateOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Align FASTQ, or unaligned BAM or CRAM, and write the reads in coordinate order with duplicates marked."""
    outputs = {"-O": output, "-M": metrics, "--qc": qc_files(qc, targets=False, duplicates=True)}
    with AligningRun("align", reads, align, {"-R": reference}, outputs, [duplicates], settings) as this:
        this.begin(warm_up.DUPLICATES + warm_up.READS, Regions())
        return this.write_marked(output, metrics, duplicates, qc)


def build_index(reference: Url, output: Url, *, settings: Settings = Settings()) -> RunSummary:
    """Write minibwa's index, for `--index`, as two files whose names start with `output`."""
    from ligate.align.index import ENDINGS, Index
    from ligate_sink.reading.reference import open_reference

    with Command("index", {"-R": reference}, {"-O": [f"{output}{ending}" for ending in ENDINGS]}, [], settings) as this:
        this.start_engine(())
        fasta = open_reference(this.inputs["-R"][0], this.storage_options, this.start_job().job)
        index = Index.of(fasta, None, this.storage_options, settings.progress)
        save = functools.partial(index.save, storage_options=this.storage_options)
        list(this.work.map("build the index", save, [this.outputs[: len(ENDINGS)]], resumable=False))
        return this.summarise({})

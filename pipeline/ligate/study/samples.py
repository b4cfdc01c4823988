"""Takes one sample from its input to its CRAM, gVCF and QC, leaving out the steps that are done."""

import dataclasses
import logging
from collections import Counter
from typing import Any, NamedTuple

import ligate_fs
from ligate.align.options import AlignOptions, Fastq
from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.duplicates.options import DuplicateOptions
from ligate.germline import commands
from ligate.germline.settings import Regions, Settings
from ligate.qc.file_names import qc_files
from ligate.study.receipts import Receipt, step_key
from ligate.study.sheet import Sample
from ligate_fs.errors import LigateError, redact
from ligate_fs.stores.settings import StorageOptions

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    sample: Sample
    figures: dict[str, Any]  # as in a QC summary
    computed: bool = False
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class Study:
    """All that is the same for every sample. Its URLs are absolute."""

    folder: str
    reference: str
    known_sites: tuple[str, ...]
    regions: Regions
    align: AlignOptions
    duplicates: DuplicateOptions
    bqsr: BqsrOptions
    caller: CallerOptions

    @property
    def has_targets(self) -> bool:
        return bool(self.regions.include or self.regions.exclude)

    def prefix(self, sample: Sample) -> str:
        return f"{self.folder}/{sample.name}/{sample.name}"

    def gvcf(self, sample: Sample) -> str:
        return sample.files[0] if sample.kind == "gvcf" else f"{self.prefix(sample)}.g.vcf.gz"

    def outputs(self, sample: Sample) -> list[str]:
        return [] if sample.kind == "gvcf" else [f"{self.prefix(sample)}.cram", self.gvcf(sample)]

    def finished(self, sample: Sample, storage_options: StorageOptions) -> Outcome | None:
        steps = _Steps(self, sample, storage_options)
        figures = steps.receipt.result(*steps.calling) if sample.kind == "gvcf" or steps.has_reads() else None
        return None if figures is None else Outcome(sample, figures)

    def process(self, sample: Sample, settings: Settings) -> Outcome:
        """A failure is returned, not raised, so that it stops no other sample."""
        try:
            return Outcome(sample, self._process(sample, settings), computed=True)
        except Exception as error:
            log.info("the sample %s failed", sample.name, exc_info=True)
            is_expected = isinstance(error, LigateError | OSError) and str(error)
            return Outcome(sample, {}, True, redact(str(error) if is_expected else f"{type(error).__name__}: {error}"))

    def _process(self, sample: Sample, settings: Settings) -> dict[str, Any]:
        steps, prefix = _Steps(self, sample, settings.storage_options), self.prefix(sample)
        shared: dict[str, Any] = {"qc": prefix, "regions": self.regions, "caller": steps.caller, "settings": settings}
        if sample.kind == "gvcf":
            figures = _count_variants(sample.files[0], settings.storage_options)
        else:
            if steps.has_reads():
                # The gVCF must be the one that `run` would have made.
                shared["only_reads_on_intervals"] = self.has_targets
                summary = commands.call(f"{prefix}.cram", self.reference, self.gvcf(sample), **shared)
            else:
                is_fastq = sample.kind == "fastq"
                summary = commands.run(
                    Fastq(sample.files, sample.mates, sample.name) if is_fastq else sample.files,
                    self.reference,
                    self.known_sites,
                    self.gvcf(sample),
                    no_bqsr=not self.known_sites,
                    output_bam=f"{prefix}.cram",
                    align=self.align if is_fastq else AlignOptions(),
                    duplicates=self.duplicates,
                    bqsr=self.bqsr,
                    **shared,
                )
                steps.receipt.note(*steps.preparing, {})
            figures = summary.qc.summary() if summary.qc else {}
        steps.receipt.note(*steps.calling, figures)
        return figures


class _Steps:
    """A sample's steps, each with its name, its key and its outputs. The keys are of the inputs as they are now."""

    def __init__(self, study: Study, sample: Sample, storage_options: StorageOptions) -> None:
        prefix, gvcf = study.prefix(sample), study.gvcf(sample)
        self.receipt = Receipt.read(f"{prefix}.receipt.json", storage_options)
        self.caller = dataclasses.replace(study.caller, sex=sample.sex or study.caller.sex)
        if sample.kind == "gvcf":
            self.calling: tuple[str, str, list[str]] = "counts", step_key([gvcf], [], storage_options), []
            return
        files = [*sample.files, *sample.mates, study.reference, *study.known_sites]
        options = [study.regions, study.duplicates, study.bqsr, *[study.align] * (sample.kind == "fastq")]
        key = step_key(files, options, storage_options, sample.name)
        self.preparing = "reads", key, [f"{prefix}.cram", f"{prefix}.cram.crai"]
        figures = qc_files(prefix, targets=study.has_targets, calls=True)
        self.calling = "calls", step_key([], [self.caller], storage_options, key), [gvcf, f"{gvcf}.tbi", *figures]

    def has_reads(self) -> bool:
        return self.receipt.result(*self.preparing) is not None


def _count_variants(gvcf: str, storage_options: StorageOptions) -> dict[str, Any]:
    from ligate.qc.variants import VariantCounts, count_variants, variant_summary
    from ligate_sink.reading.inputs import InputFile

    counts: VariantCounts = Counter()
    for lines in InputFile.open(ligate_fs.open_source(gvcf, storage_options)).body_lines():
        counts.update(count_variants(lines))
    return {name: value for name, value in variant_summary(counts).items() if value is not None}

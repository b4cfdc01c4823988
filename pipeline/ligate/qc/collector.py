"""Gathering every figure in one pass. Each shard is counted alone, and the shards' counts add up."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator

from ligate.intervals import Intervals
from ligate.qc import coverage
from ligate.qc.alignment import AlignmentCounts, alignment_summary, count_alignments
from ligate.qc.coverage import DepthCounter, DepthCounts, Scope
from ligate.qc.flagstat import count_flags
from ligate.qc.histogram import Histogram
from ligate.qc.insert_sizes import count_insert_sizes, insert_size_metrics
from ligate.qc.results import QcResults
from ligate.qc.sex import InferredSex, Sex, infer_sex
from ligate.qc.sex_chromosomes import SexChromosomes
from ligate.qc.variants import VariantCounts, count_variants
from ligate.reads.batch import ReadBatch
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import ShardView, SortedReads
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.reading.reference import Reference

_GENOME, _TARGETS, _SEX = "genome", "targets", "sex"


@dataclasses.dataclass(frozen=True)
class QcCounts:
    flags: Counter[int] = dataclasses.field(default_factory=Counter)
    alignments: AlignmentCounts = dataclasses.field(default_factory=Counter)
    insert_sizes: Counter[int] = dataclasses.field(default_factory=Counter)
    depths: DepthCounts = dataclasses.field(default_factory=Counter)
    variants: VariantCounts = dataclasses.field(default_factory=Counter)

    def update(self, other: "QcCounts") -> None:
        for name, counts in vars(self).items():
            counts.update(getattr(other, name))


@dataclasses.dataclass(frozen=True)
class Collector:
    """`targets` narrow the coverage and the evidence for sex. The other figures are of all the reads."""

    header: BamHeader
    reference: Reference
    targets: Intervals | None = None

    def count(self, shard: Shard, view: ShardView, calls: bytes = b"") -> tuple[QcCounts, Iterator[ReadBatch]]:
        """A shard's counts and `view.owned()`. The counts are complete once all of those batches have been taken."""
        counts = QcCounts(variants=count_variants(calls))

        def counting() -> Iterator[ReadBatch]:
            for batch in self._counting_depth(counts.depths, shard, view):
                counts.flags.update(count_flags(batch))
                counts.alignments.update(count_alignments(batch, self.header, self.reference))
                counts.insert_sizes.update(count_insert_sizes(batch))
                yield batch

        return counts, counting()

    def results(self, counts: QcCounts, vcf_header: str | None = None) -> QcResults:
        """Give the VCF's header if calls were counted."""
        insert_rows, insert_histograms = insert_size_metrics(counts.insert_sizes)
        return QcResults(
            flags=counts.flags,
            alignment=alignment_summary(counts.alignments),
            insert_sizes=insert_rows,
            insert_histograms=insert_histograms,
            genome_depths=self._depths_with_total(counts.depths, _GENOME),
            target_depths=None if self.targets is None else self._depths_with_total(counts.depths, _TARGETS),
            sex=self._sex(counts.depths),
            variants=counts.variants,
            called_samples=None if vcf_header is None else list(VcfHeader.of(vcf_header).samples),
        )

    def require_sex(self, reads: SortedReads, work: Work) -> Sex:
        """For `--sex auto`: a pass that counts depth alone. Raises InputError when the answer is unclear."""
        depths: DepthCounts = Counter()
        for counts in work.map("infer sex", functools.partial(self._count_depth, reads), reads.shards()):
            depths.update(counts)
        inferred = self._sex(depths)
        if inferred.sex is None:
            raise InputError(
                f"{reads.name}: --sex auto is unsure, as {inferred.evidence}. Give --sex male, --sex female or "
                "--ploidy-regions"
            )
        return inferred.sex

    @functools.cached_property
    def _sex_chromosomes(self) -> SexChromosomes:
        return SexChromosomes.of(self.header.contigs, self.header.lengths)

    @functools.cached_property
    def _scopes(self) -> dict[str, Scope]:
        parts = {_GENOME: Intervals.of((contig, 0, length) for contig, length in enumerate(self.header.lengths))}
        if self.targets is not None:
            parts[_TARGETS] = self.targets
        parts[_SEX] = parts.get(_TARGETS, parts[_GENOME]) - Intervals.of(self._sex_chromosomes.pseudoautosomal or ())
        return {name: Scope(part, len(self.header.contigs)) for name, part in parts.items()}

    def _count_depth(self, reads: SortedReads, shard: Shard) -> DepthCounts:
        counts: DepthCounts = Counter()
        with reads.open(shard) as view:
            for _batch in self._counting_depth(counts, shard, view):
                pass
        return counts

    def _counting_depth(self, counts: DepthCounts, shard: Shard, view: ShardView) -> Iterator[ReadBatch]:
        counter = DepthCounter(self._scopes, shard.start, shard.stop)
        counter.add(view.reaching_in())
        for batch in view.owned():
            counter.add(batch)
            yield batch
        counts.update(counter.finish())

    def _depths_with_total(self, counts: DepthCounts, scope: str) -> dict[str, Histogram]:
        found = coverage.depth_histograms(counts, scope, self._scopes[scope])
        named = {self.header.contigs[contig]: depths for contig, depths in found.items()}
        return named | {"total": coverage.pooled(list(found.values()))}

    def _sex(self, counts: DepthCounts) -> InferredSex:
        if len({group.get("SM") for group in self.header.read_groups}) > 1:
            return InferredSex(None, "the reads are of several samples")
        autosomes, x, y, _ = self._sex_chromosomes
        if x is None or not autosomes:
            return InferredSex(None, "the reference has no contig named X or chrX beside numbered autosomes")
        found = coverage.depth_histograms(counts, _SEX, self._scopes[_SEX])

        def depths(*contigs: int) -> Histogram:
            return coverage.pooled([found[contig] for contig in contigs if contig in found])

        sees_y = y is not None and self._scopes[_SEX].contig_sizes[y] > 0
        return infer_sex(depths(*autosomes), depths(x), depths(y) if y is not None and sees_y else None)

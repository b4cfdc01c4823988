"""The ploidy of each part of the genome, from -ploidy, --ploidy-regions and --sex."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ligate.caller.options import HIGHEST_PLOIDY, CallerOptions
from ligate.genotyping.genotypes import Indices
from ligate.intervals.bed import read_bed
from ligate.intervals.spans import Intervals, Span
from ligate.qc.sex_chromosomes import SexChromosomes
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.header import BamHeader


class PloidyMap(NamedTuple):
    usual: int
    exceptions: dict[int, Intervals]  # By ploidy, in rising order.
    absent_contig: int | None = None  # A female's Y.

    def of(self, contig: int, starts: Indices, ends: Indices) -> Indices:
        """For ranges in rising order."""
        listed = self.listed(contig, starts, ends)
        return np.where(listed, listed, self.usual)

    def listed(self, contig: int, starts: Indices, ends: Indices) -> Indices:
        """As in GATK, the highest ploidy of the exceptions that each range overlaps; 0 if there is none."""
        ploidies = np.zeros(len(starts), np.int64)
        for ploidy, intervals in self.exceptions.items() if len(starts) else ():
            lefts, rights = np.array(intervals.touching(contig, starts[0], ends[-1])).reshape(-1, 2).T
            ploidies[rights.searchsorted(starts, "right") < lefts.searchsorted(ends)] = ploidy
        return ploidies

    def changes_within(self, contig: int, start: int, end: int) -> bool:
        touched = (span for intervals in self.exceptions.values() for span in intervals.touching(contig, start, end))
        return any(start < left or right < end for left, right in touched)


def read_ploidy(header: BamHeader, options: CallerOptions, storage_options: StorageOptions = None) -> PloidyMap:
    """--ploidy-regions replaces what is known of a male. One file serves both sexes: a female has no haploid X."""
    spans: dict[int, list[Span]] = defaultdict(list)
    chromosomes = SexChromosomes.of(header.contigs, header.lengths)
    if options.ploidy_regions is not None:
        numbers = {name: number for number, name in enumerate(header.contigs)}
        records = list(read_bed(options.ploidy_regions, storage_options, numbers))
        if not records:
            raise InputError(f"{options.ploidy_regions} lists no regions for --ploidy-regions")
        for row, name, start, end in records:
            if name not in numbers:
                raise row.error(f"the reads have no contig {name}")
            if not 0 <= start < end <= header.lengths[numbers[name]]:
                raise row.error(f"{start} to {end} is not a part of {name}")
            if len(row.cells) < 4 or not 1 <= row.integer(3) <= HIGHEST_PLOIDY:
                raise row.error(f"the fourth column must be a ploidy from 1 to {HIGHEST_PLOIDY}")
            if (options.sex, numbers[name], row.integer(3)) != ("female", chromosomes.x, 1):
                spans[row.integer(3)].append((numbers[name], start, end))
    elif options.sex == "male":
        if chromosomes.pseudoautosomal is None:
            raise InputError(
                "--sex male needs the pseudoautosomal regions, which are known for GRCh37, GRCh38 and T2T. "
                "For this reference, name the haploid regions with --ploidy-regions"
            )
        whole = [(contig, 0, header.lengths[contig]) for contig in (chromosomes.x, chromosomes.y) if contig is not None]
        # Analysis references mask Y's copy of these regions, so that the reads of both copies align to X.
        diploid = [span for span in chromosomes.pseudoautosomal if span[0] == chromosomes.x]
        spans[1] = (Intervals.of(whole) - Intervals.of(diploid)).spans
    if options.sex == "auto":
        raise InputError("--sex auto needs a first pass over the reads. Here, give male or female")
    if options.max_genotype_count <= max(spans, default=0):
        raise InputError("--max-genotype-count must exceed the highest ploidy in --ploidy-regions")
    exceptions = {ploidy: Intervals.of(spans[ploidy]) for ploidy in sorted(spans)}
    return PloidyMap(options.sample_ploidy, exceptions, chromosomes.y if options.sex == "female" else None)

"""Compiles the caller's own kernels on a region without reads. Assembly, alignment and the PairHMM have their own."""

import numpy as np

from ligate.caller.assembly.assembler import Haplotype
from ligate.caller.clipped_read import READ, RegionReads
from ligate.caller.events import Event
from ligate.caller.genotyping import Genotyper
from ligate.caller.options import CallerOptions
from ligate.caller.read_filter import passes_filters
from ligate.caller.read_likelihoods import ReadScorer
from ligate.caller.read_preparation import ReadPreparer, cut_reads
from ligate.caller.read_statistics import read_statistics
from ligate.caller.realignment import realign
from ligate.caller.reference_confidence import ConfidenceModel, Pile
from ligate.caller.row_text import NUMBER, format_rows
from ligate.caller.samples import find_samples
from ligate.caller.sites import ScoredRegion, SiteFinder
from ligate.caller.smith_waterman import Alignments
from ligate.reads.batch import ReadBatch
from ligate.reads.names import name_hashes
from ligate_sink.formats.bam.header import BamHeader

_HAPLOTYPES = [Haplotype(b"A", [16], 0.0), Haplotype(b"C", [16], 0.0)]


def _no_reads() -> RegionReads:
    return RegionReads(np.empty(0, READ), np.empty(0, np.uint8), np.empty(0, np.uint8), np.empty(0, np.uint32))


def warm_up_reads() -> None:
    options, batch = CallerOptions(), ReadBatch.empty()
    header = BamHeader.from_text("@RG\tID:a\tSM:a\n", "warm-up")
    samples = find_samples(header, options)
    passes_filters(batch, header, samples, options)
    name_hashes(batch)
    cut_reads(ReadPreparer(batch, samples.of_group, options).prepare(0, 0, 0, 1), 0, 1)


def warm_up_sites() -> None:
    options, reads, none = CallerOptions(), _no_reads(), np.empty(0, np.int64)
    scorer, likelihoods = ReadScorer(options), np.empty((2, 0))
    scorer.qualities(reads, 0, reads.bases)
    best = scorer.judge(reads, likelihoods, np.zeros(2, np.int64))
    realign(reads, Alignments(none, reads.cigar, none, none), _HAPLOTYPES, best, reads.bases, 0)
    region = ScoredRegion(0, _HAPLOTYPES, [[], [Event(0, 1, b"A", b"C")]], reads, likelihoods)
    (site,) = SiteFinder(1, options).find(region, 0, 1)
    Genotyper(options).call(site)
    read_statistics(site, (0, 1))


def warm_up_gvcf() -> None:
    Pile(ConfidenceModel(CallerOptions()), 0, 1, np.zeros(1, np.uint8), 0).add(_no_reads(), 0, 1, 1)
    format_rows(NUMBER, [[0]])

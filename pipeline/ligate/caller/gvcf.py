"""Calls a window for a gVCF: its variants, and for every other position the confidence that it is hom-ref."""

from ligate.caller.clipped_read import RegionReads
from ligate.caller.genotyping import Call, Genotyper
from ligate.caller.options import CallerOptions
from ligate.caller.phasing import phase_calls
from ligate.caller.read_preparation import cut_reads
from ligate.caller.reference_confidence import Confidence, ConfidenceModel, Pile
from ligate.caller.region_calling import RegionCaller, Variation
from ligate.caller.windows import Region, Window


class WindowCaller:
    def __init__(self, regions: RegionCaller, options: CallerOptions) -> None:
        self._regions, self._options = regions, options
        self._model = ConfidenceModel(options)

    def call(self, window: Window, genotyper: Genotyper) -> tuple[Confidence, list[Call]]:
        """The calls may begin before the window, if its first region does."""
        pile = Pile(self._model, window.start, window.end, window.reference, window.origin)
        calls = []
        for batch in self._regions.examine(window):
            found = [self._genotype(variation, genotyper) if variation else [] for _, _, variation in batch]
            for (region, reads, variation), own in zip(batch, found):
                self._pile_up(pile, region, reads, variation if own else None)
                calls += own
        return pile.confidence, calls

    def _genotype(self, variation: Variation, genotyper: Genotyper) -> list[Call]:
        calls = [call for call in map(genotyper.call, variation.sites) if call]
        if not any(call.samples[0].genotype for call in calls):
            return []
        if self._options.physical_phasing:
            phase_calls(calls)
        return calls

    def _pile_up(self, pile: Pile, region: Region, reads: RegionReads, variation: Variation | None) -> None:
        """Realigned reads speak only for the span with calls; each flank is padded and piled as a region of its own."""
        if variation is None:
            pile.add(reads, region.start, region.end, region.padded_end)
            return
        span, padding = variation.span, self._options.assembly_region_padding
        pile.add(variation.reads, span.start, span.end, span.padded_end)
        for start, end in (region.start, span.start), (span.end, region.end):
            if start < end:
                padded_start, padded_end = (
                    max(region.padded_start, start - padding),
                    min(region.padded_end, end + padding),
                )
                pile.add(cut_reads(reads, padded_start, padded_end)[0], start, end, padded_end)

"""Calls a window for a gVCF: its variants, and for every other position the confidence that it is hom-ref."""

from ligate.caller.clipped_read import RegionReads
from ligate.caller.genotyping import Call, Genotyper
from ligate.caller.options import CallerOptions
from ligate.caller.phasing import phase_calls
from ligate.caller.read_preparation import cut_reads
from ligate.caller.reference_confidence import Confidence, ConfidenceModel, Pile
from ligate.caller.region_calling import RegionCaller
from ligate.caller.windows import Region, Window


class WindowCaller:
    def __init__(self, regions: RegionCaller, options: CallerOptions) -> None:
        self._regions, self._options = regions, options
        self._model = ConfidenceModel(options)

    def call(self, window: Window, genotyper: Genotyper) -> tuple[Confidence, list[Call]]:
        """The calls may begin before the window, if its first region does."""
        pile = Pile(self._model, window.start, window.bases(window.start, window.end))
        calls = []
        for region in window.regions:
            calls += self._call_region(window, region, genotyper, pile)
        return pile.confidence(), calls

    def _call_region(self, window: Window, region: Region, genotyper: Genotyper, pile: Pile) -> list[Call]:
        def add(reads: RegionReads, start: int, end: int, padded_start: int, padded_end: int) -> None:
            pile.add(reads, start, end, padded_start, window.bases(padded_start, padded_end))

        reads = window.reads(region)
        variation = self._regions.find_variation(window, region, reads) if region.active else None
        calls = [call for call in map(genotyper.call, variation.sites) if call] if variation else []
        if variation is None or not any(call.samples[0].genotype for call in calls):
            add(reads, region.start, region.end, region.padded_start, region.padded_end)
            return []
        if self._options.physical_phasing:
            phase_calls(calls)
        # Realigned reads speak only for the span with calls; each flank is padded and piled as a region of its own.
        add(variation.reads, *variation.span)
        padding = self._options.assembly_region_padding
        for start, end in (region.start, variation.span.start), (variation.span.end, region.end):
            if start < end:
                padded = max(region.padded_start, start - padding), min(region.padded_end, end + padding)
                add(cut_reads(reads, *padded)[0], start, end, *padded)
        return calls

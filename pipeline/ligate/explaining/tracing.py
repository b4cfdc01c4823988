"""Follows one site through the caller's steps, and writes down what each made of it."""

import copy
import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.clipped_read import EVIDENCE
from ligate.caller.active_regions.read_filter import FATES, USED
from ligate.caller.active_regions.regions import SMOOTHING_REACH, smooth
from ligate.caller.assembly.assembler import OUTCOMES
from ligate.caller.calling import Caller
from ligate.caller.likelihoods.read_likelihoods import INFORMATIVE
from ligate.caller.region_calling import Examined
from ligate.caller.vcf.calls import Genotyper
from ligate.explaining.neighbourhood import Neighbourhood
from ligate.explaining.pileup import Alignment, Stretch
from ligate.explaining.story import Change, Explanation, Genotyping, ReadGroup, SeenAllele

PICTURE_REACH = 50
REFERENCE = "ref"
_MOST_READS = 10_000
_MOST_ROWS = 200
_CONTEXT = 2000


class _Region(NamedTuple):
    examined: Examined
    number: int


class Tracer:
    """`position` counts from 0."""

    def __init__(self, near: Neighbourhood, position: int, story: Explanation) -> None:
        self._near, self._caller, self._at, self._story = near, near.caller, position, story
        self._span = near.contig, position, position + 1
        self._reference, self._window = self._fetch(_CONTEXT), self._fetch(PICTURE_REACH)

    def trace(self) -> None:
        story, caller, (contig, at, _) = self._story, self._caller, self._span
        lines = caller.call([self._span], self._near.overlapping).text.decode(errors="surrogateescape")
        story.record = lines.partition("\n")[0] or None
        story.picture_start, story.reference = self._window.start + 1, self._window.bases
        around = max(at - SMOOTHING_REACH, 0), min(at + SMOOTHING_REACH + 1, caller.header.lengths[contig])
        story.activity = float(smooth(caller.walker(self._near.overlapping).activity(contig, *around), at, at + 1)[0])
        story.activity_threshold = caller.options.active_probability_threshold

        self._near.overlapping(*self._span)
        seen, aligned = self._pile_up()
        if region := self._region(caller):
            self._note_assembly(region, seen)
            story.genotyping = self._genotyping(region)
            if realigned := self._by_haplotype(region):
                aligned.pop(FATES[USED], None)
                story.picture += realigned
        story.alleles = sorted(seen.values(), key=lambda each: -each.used - sum(each.dropped.values()))
        titles = {fate: "Used, as aligned" if fate == FATES[USED] else f"Not used: {fate}" for fate in FATES}
        story.picture += [ReadGroup(titles[fate], None, aligned[fate]) for fate in FATES if fate in aligned]

    def _fetch(self, reach: int) -> Stretch:
        header, contig = self._caller.header, self._near.contig
        start, end = max(self._at - reach, 0), min(self._at + reach + 1, header.lengths[contig])
        return Stretch(start, self._caller.reference.fetch(header.contigs[contig], start, end).tobytes().decode())

    def _pile_up(self) -> tuple[dict[Change, SeenAllele], dict[str, list[tuple[str, list[str]]]]]:
        near, seen, rows = self._near, dict[Change, SeenAllele](), defaultdict[str, list[tuple[str, list[str]]]](list)
        covering = np.flatnonzero((near.reads.start <= self._at) & (near.reads.end > self._at))
        self._story.reads = {FATES[fate]: n for fate, n in enumerate(np.bincount(near.fates[covering]).tolist()) if n}
        if (step := 1 + len(covering) // _MOST_READS) > 1:
            self._story.notes.append(f"The bases seen are those of one read in {step}.")
        for read in covering[::step].tolist():
            alignment, fate = Alignment.of(near.reads, read), FATES[near.fates[read]]
            if len(rows[fate]) < _MOST_ROWS:
                rows[fate].append((near.reads.name(read), alignment.cells(self._window)))
            if shown := alignment.allele(self._at, self._reference):
                allele = seen.setdefault(shown[0], SeenAllele(str(shown[0])))
                if near.fates[read] != USED:
                    allele.dropped[fate] = allele.dropped.get(fate, 0) + 1
                    continue
                allele.used += 1
                allele.qualities.append(int(near.reads.data[near.reads.qual_at[read] + shown[1]]))
                if near.recalibrator:
                    allele.qualities_before.append(int(near.before.data[near.before.qual_at[read] + shown[1]]))
        return seen, rows

    def _region(self, caller: Caller) -> _Region | None:
        if caller.intervals is not None and not caller.intervals.within(*self._span):
            return None
        for examined, _ in caller.examine(self._span, self._near.overlapping):
            regions = examined.window.regions
            holding = (regions["start"] <= self._at) & (self._at < regions["end"]) & (regions["active"] != 0)
            if holding.any():
                return _Region(examined, int(holding.argmax()))
        return None

    def _changes(self, region: _Region, trimmed: bool = False) -> Iterator[dict[int, Change]]:
        """Each haplotype's differences from the reference, by position."""
        examined = region.examined
        haplotypes, events = (
            (examined.haplotypes, examined.events) if trimmed else (examined.assembled, examined.assembled_events)
        )
        for row in range(*haplotypes.edges[region.number : region.number + 2]):
            yield {
                start: Change.of(self._reference.between(start, end), alt.decode())
                for start, end, alt in events.of(row)
            }

    def _note_assembly(self, region: _Region, seen: dict[Change, SeenAllele]) -> None:
        story, graphs = self._story, region.examined.graphs.table
        start, end = region.examined.window.regions[["start", "end"]][region.number].tolist()
        story.region = start + 1, end
        story.graphs = {
            k: OUTCOMES[out] for k, out in graphs[graphs["region"] == region.number][["k", "outcome"]].tolist()
        }
        haplotypes = list(self._changes(region))
        story.haplotypes = [_named(each) for each in haplotypes]
        for change in (each[self._at] for each in haplotypes if self._at in each):
            seen.setdefault(change, SeenAllele(str(change))).assembled = True
        if missing := [change for change, each in seen.items() if change.ref != change.alt and not each.assembled]:
            # An allele was pruned if the same assembly without pruning has it.
            lenient = copy.copy(self._caller)
            lenient.options = dataclasses.replace(lenient.options, min_pruning=1, max_num_haplotypes_in_population=1024)
            unpruned = self._region(lenient)
            for haplotype in self._changes(unpruned) if unpruned else ():
                if haplotype.get(self._at) in missing:
                    seen[haplotype[self._at]].pruned = True

    def _genotyping(self, region: _Region) -> Genotyping | None:
        sites, evidence, options = region.examined.sites, region.examined.evidence, self._caller.options
        if not len(rows := np.flatnonzero(sites.table["start"] == self._at)):
            return None
        site, samples = int(rows[0]), self._caller.samples.names
        ref, *alts = sites.spelled(site)
        names = [REFERENCE, *(str(Change.of(ref, alt)) if alt.isalpha() else alt for alt in alts)]
        _, reads, _, first, pls_at, count = evidence.piles[site].tolist()
        likelihoods = evidence.likelihoods[first : first + reads * len(names)].reshape(reads, len(names))
        runner_up, best = np.sort(likelihoods, axis=1)[:, -2:].T
        favoured = Counter(likelihoods.argmax(axis=1)[best - runner_up > INFORMATIVE].tolist())
        genotypes = itertools.combinations_with_replacement(range(len(names)), int(sites.table["ploidy"][site]))
        spelled = [
            " / ".join(names[each] for each in genotype) for genotype in sorted(genotypes, key=lambda g: g[::-1])
        ]
        pls = evidence.pls[pls_at : pls_at + len(samples) * count].reshape(len(samples), count).tolist()
        # With no threshold, QUAL is always the confidence that there is a variant.
        call = (
            Genotyper(len(samples), dataclasses.replace(options, stand_call_conf=0.0)).call(sites, evidence).table[site]
        )
        return Genotyping(
            {name: favoured[number] for number, name in enumerate(names)},
            {sample: dict(zip(spelled, own)) for sample, own in zip(samples, pls)},
            round(float(call["qual"]), 2) if call["kept"] > 1 else None,
            0.0 if options.reference_confidence else options.stand_call_conf,
        )

    def _by_haplotype(self, region: _Region) -> list[ReadGroup]:
        examined, number = region
        reads, first = examined.reads, examined.haplotypes.edges[number]
        groups = [
            ReadGroup(
                f"Haplotype: {', '.join(_named(changes)) or 'the reference'}",
                Alignment(each.start, each.cigar, each.bases.decode()).cells(self._window),
                [],
            )
            for each, changes in zip(examined.haplotypes.of(number), self._changes(region, trimmed=True))
        ]
        for row in range(*examined.likelihoods.groups[["first_read", "last_read"]][number].tolist()) if groups else ():
            read, group = reads.table[row], groups[examined.likelihoods.best[row] - first]
            if read["role"] == EVIDENCE and read["start"] <= self._at < read["end"] and len(group.reads) < _MOST_ROWS:
                cigar, bases = (
                    reads.cigar[read["cigar_begin"] : read["cigar_stop"]],
                    reads.bases[read["begin"] : read["stop"]],
                )
                alignment = Alignment(int(read["start"]), cigar.tolist(), bases.tobytes().decode())
                group.reads.append((examined.window.reads.name(read["source"]), alignment.cells(self._window)))
        return sorted((group for group in groups if group.reads), key=lambda group: -len(group.reads))


def _named(changes: dict[int, Change]) -> list[str]:
    return [f"{position + 1} {change}" for position, change in changes.items()]

"""Physical phasing: calls of one region that lie on the same assembled haplotypes, or on opposite ones."""

from collections.abc import Sequence

from ligate.caller.genotyping import Call, Phase
from ligate.caller.sites import NON_REF, SPANNING_DELETION


def phase_calls(calls: Sequence[Call]) -> None:
    """Set `phase` on the calls that can be phased. A contradiction leaves the whole region unphased."""
    if len(calls) < 2:
        return
    called = {each for call in calls for each, allele in enumerate(call.site.allele_of) if allele in call.kept}
    carriers = {index: found for index, call in enumerate(calls) if (found := _carriers(call) & called)}
    everything = set().union(*carriers.values())
    phases: dict[int, Phase] = {}
    for index, own in carriers.items():
        shared = own
        for later, other in carriers.items():
            if later <= index:
                continue
            together = other in (own, everything) or (own == everything and other <= shared)
            if not together and own ^ other != everything:
                continue
            if index not in phases:
                if later in phases:
                    return
                phases[index] = Phase(calls[index], alt_first=False)
                shared = shared & other if together else shared
            first_call, alt_first = phases[index]
            phases.setdefault(later, Phase(first_call, alt_first if together else not alt_first))
    for index, phase in phases.items():
        calls[index].phase = phase


def _carriers(call: Call) -> set[int]:
    alts = [alt for alt in call.alleles[1:] if alt not in (SPANNING_DELETION, NON_REF)]
    return {each for each, alt in enumerate(call.site.own_alt) if [alt] == alts}

"""Writes a call as a VCF line, with GATK's standard annotations and its ways of printing numbers."""

import functools
import math
import zlib
from collections import Counter

from ligate.caller import hardy_weinberg
from ligate.caller.genotyping import Call, SampleCall
from ligate.caller.options import CallerOptions
from ligate.caller.read_statistics import ReadStatistics, fisher_strand, read_statistics, strand_odds_ratio
from ligate.caller.sites import NON_REF, SAMPLE, SPANNING_DELETION

_HIGHEST_QD = 35
_FEWEST_FOR_INBREEDING = 10
_TRANSITIONS = {("A", "G"), ("G", "A"), ("C", "T"), ("T", "C")}
_HALF_UP = 1 + 1e-14  # Java rounds an exact half away from zero; Python rounds it to even.


def format_calls(contig: str, calls: list[Call], options: CallerOptions) -> list[str]:
    statistics = [read_statistics(call.site, call.kept) for call in calls]
    return [_line(contig, call, reads, options) for call, reads in zip(calls, statistics)]


def _line(contig: str, call: Call, reads: ReadStatistics, options: CallerOptions) -> str:
    alleles = call.alleles
    qual = f"{call.qual * _HALF_UP:.2f}".removesuffix(".00")
    info = ";".join(sorted(_info(call, reads, options)))
    samples = _sample_columns(call, reads, options)
    return f"{contig}\t{call.position + 1}\t.\t{alleles[0]}\t{','.join(alleles[1:])}\t{qual}\t.\t{info}\t{samples}\n"


def count_variants(calls: list[Call], counts: Counter[str]) -> None:
    """Count each ALT that is in some sample's genotype, and as "variants" the records that have one."""
    for call in calls:
        ref = call.alleles[0]
        called = {call.alleles[allele] for sample in call.samples for allele in sample.genotype or ()}
        alts = called - {ref, SPANNING_DELETION}
        if alts:
            counts["variants"] += 1
        for alt in alts:
            if len(alt) != len(ref):
                counts["indels"] += 1
                continue
            for change in zip(ref, alt):
                if change[0] != change[1]:
                    counts["snvs"] += 1
                    counts["transitions" if change in _TRANSITIONS else "transversions"] += 1


def _info(call: Call, reads: ReadStatistics, options: CallerOptions) -> list[str]:
    called = [allele for sample in call.samples for allele in sample.genotype or ()]
    total, depth = len(called), call.site.depth
    fields = [
        f"MLEAC={_joined(call.likeliest_counts)}",
        f"MLEAF={','.join([_frequency(count, total) for count in call.likeliest_counts])}",
    ]
    if depth:
        fields.append(f"DP={depth}")
    for key, z in zip(("BaseQRankSum", "MQRankSum", "ReadPosRankSum"), reads[3:]):
        if not math.isnan(z):
            fields.append(f"{key}={z:.3f}")
    if total and options.sample_ploidy == 2:
        fields += _hardy_weinberg(call)
    if options.reference_confidence:
        return [*fields, f"RAW_MQandDP={reads.mapq_squares},{depth}"] if depth else fields

    if total:
        counts = [called.count(alt) for alt in range(1, len(call.alleles))]
        frequencies = ",".join([_frequency(count, total) for count in counts])
        fields += f"AC={_joined(counts)}", f"AF={frequencies}", f"AN={total}"
    if depth:
        fields.append(f"MQ={math.sqrt(reads.mapq_squares / depth) * _HALF_UP:.2f}")
    if variant_depth := _variant_depth(call, reads):
        fields.append(f"QD={_quality_by_depth(call, variant_depth) * _HALF_UP:.2f}")
    fields.append(f"FS={fisher_strand(_pooled([table for table in reads.strands if sum(table) > 2])):.3f}")
    fields.append(f"SOR={strand_odds_ratio(_pooled(reads.strands)):.3f}")
    return fields


def _pooled(tables: list[list[int]]) -> list[int]:
    return tables[0] if len(tables) == 1 else [sum(cells) for cells in zip([0] * 4, *tables)]


def _hardy_weinberg(call: Call) -> list[str]:
    if len(call.samples) == 1:
        return ["ExcessHet=0.0000"]
    chances = [hardy_weinberg.genotype_chances(sample.pls, len(call.alleles)) for sample in call.samples]
    fields = [f"ExcessHet={hardy_weinberg.excess_het(chances):.4f}"]
    if len(chances) >= _FEWEST_FOR_INBREEDING:
        coefficient = hardy_weinberg.inbreeding_coefficient(chances)
        fields.append("InbreedingCoeff=NaN" if math.isnan(coefficient) else f"InbreedingCoeff={coefficient:.4f}")
    return fields


def _variant_depth(call: Call, reads: ReadStatistics) -> int:
    """The depth of the samples that carry an ALT; of those with two or more ALT reads, if there are any."""
    depth = well_supported = 0
    for index, (sample, depths) in enumerate(zip(call.samples, reads.allele_depths)):
        if sample.genotype is not None and any(sample.genotype):
            informative = sum(depths)
            well_supported += informative if informative - depths[0] > 1 else 0
            depth += informative or int((call.site.features[SAMPLE, : call.site.depth] == index).sum())
    return well_supported or depth


def _quality_by_depth(call: Call, depth: int) -> float:
    """GATK replaces a high QD by a random draw around 30, which filters are tuned to. Ours is drawn from the site."""
    if call.qual / depth < _HIGHEST_QD:
        return call.qual / depth
    draw = zlib.crc32(f"{call.position} {call.alleles}".encode())
    radius = math.sqrt(-2 * math.log(((draw >> 16) + 1) / 65536))
    return 30 + 3 * radius * math.cos(math.tau * (draw & 65535) / 65536)


def _sample_columns(call: Call, reads: ReadStatistics, options: CallerOptions) -> str:
    if not any(sample.genotype for sample in call.samples):
        keys = "GT:GQ:PL" if call.phase is None else "GT:GQ:PGT:PID:PL:PS"
    else:
        keys = "GT:AD:DP:GQ:PL" if call.phase is None else "GT:AD:DP:GQ:PGT:PID:PL:PS"
        keys += ":SB" if options.reference_confidence else ""
    columns = [keys]
    for sample, depths, strands in zip(call.samples, reads.allele_depths, reads.strands):
        values = [_genotype(call, sample, options.sample_ploidy)]
        if "AD" in keys:
            values.append(f"{_joined(depths)}:{sum(depths)}" if sample.genotype else ".:.")
        values.append(str(sample.quality))
        if call.phase is None:
            values.append(_joined(sample.pls))
        else:
            first = call.phase.first_call
            name = f"{first.position + 1}_{first.alleles[0]}_{first.alleles[1]}"
            values += "1|0" if call.phase.alt_first else "0|1", name, _joined(sample.pls), str(first.position + 1)
        if "SB" in keys:
            values.append(_joined(strands))
        columns.append(":".join(values))
    return "\t".join(columns)


def _genotype(call: Call, sample: SampleCall, ploidy: int) -> str:
    genotype, separator = sample.genotype, "/" if call.phase is None else "|"
    if genotype is None:
        return separator.join("." * ploidy)
    if call.phase is not None:
        in_alt_place = genotype[0 if call.phase.alt_first else 1]
        if in_alt_place == 0 or call.alleles[in_alt_place] in (SPANNING_DELETION, NON_REF):
            genotype = genotype[::-1]
    return separator.join(map(str, genotype))


def _joined(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


@functools.lru_cache(maxsize=4096)
def _frequency(count: int, total: int) -> str:
    if not total:
        return "NaN"
    share = min(1.0, count / total)
    if share in (0, 1):
        return f"{share:.2f}"
    return f"{share * _HALF_UP:.3f}" if share >= 0.01 else f"{share * _HALF_UP:.3e}"

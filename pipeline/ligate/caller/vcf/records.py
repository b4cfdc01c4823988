"""Writes calls as VCF lines, and counts them."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from ligate.caller.likelihoods.evidence import SiteEvidence
from ligate.caller.likelihoods.sites import Sites
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import Records, fields, grown
from ligate.caller.vcf.annotations import annotate
from ligate.caller.vcf.calls import NO_CALL, UNPHASED, Calls, put_allele, put_alleles
from ligate.caller.vcf.info_fields import (
    COLUMN_COUNT,
    COLUMN_OF,
    DOUBLE,
    INFO_FIELDS,
    INTEGER,
    OF_ALL,
    OF_ALTS,
    OF_SITE,
    OMITTED,
    chosen_fields,
)
from ligate.caller.vcf.read_counts import ReadCounts, count_reads
from ligate.genotyping.genotypes import Doubles, Indices, fill_genotype, genotype_count
from ligate.genotyping.text import NUMBER_ROOM, put_double, put_fixed, put_qual, put_text
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import long, put_bytes, put_integer
from ligate_sink.jit.kernels import kernel, leaf

# In the order in which they are written, with the annotations that some of them need.
FORMAT_KEYS = "GT", "AD", "AF", "DP", "GQ", "PGT", "PID", "PL", "PS", "SB"
_GT, _AD, _AF, _DP, _GQ, _PGT, _PID, _PL, _PS, _SB = range(len(FORMAT_KEYS))
_ANNOTATION_OF = {
    "AD": "DepthPerAlleleBySample",
    "AF": "AlleleFraction",
    "DP": "DepthPerSampleHC",
    "SB": "StrandBiasBySample",
}
_OF_CALLED = 1 << _AD | 1 << _AF | 1 << _DP | 1 << _SB
_OF_ALTS = 1 << _GQ | 1 << _PL
_OF_PHASED = 1 << _PGT | 1 << _PID | 1 << _PS

_INFO = fields("scope", "column", "width", "begin", "stop")  # Its key is keys[begin:stop].
_COUNTS = "variants", "snvs", "indels", "transitions", "transversions"
_TRANSITIONS = ord("A") ^ ord("G"), ord("C") ^ ord("T")
_FORMATS = np.array([each for field in INFO_FIELDS for each in field.formats])
_FORMAT_NAMES = np.array(FORMAT_KEYS, "S3").view(np.uint8)


class Lines(NamedTuple):
    """Line i is text[at[i]:at[i + 1]], and its REF covers starts[i] to ends[i]."""

    text: Bytes
    at: Indices
    starts: Indices
    ends: Indices


class _Layout(NamedTuple):
    info: Records  # Of _INFO.
    keys: Bytes
    formats: int  # A bit for each of FORMAT_KEYS that may be written.


def chosen_formats(options: CallerOptions) -> list[str]:
    left_out = {key for key, name in _ANNOTATION_OF.items() if name not in options.annotations}
    left_out.update(() if options.physical_phasing else ("PGT", "PID", "PS"))
    return [key for key in FORMAT_KEYS if key not in left_out]


class RecordWriter:
    def __init__(self, options: CallerOptions) -> None:
        self._fields, self._is_gvcf = chosen_fields(options), options.reference_confidence
        keys, rows = bytearray(), []
        for key, _, scope, formats in self._fields:
            rows.append((scope, COLUMN_OF[key], len(formats), len(keys), len(keys) + len(key)))
            keys += key.encode()
        bits = sum(1 << FORMAT_KEYS.index(key) for key in chosen_formats(options))
        self._layout = _Layout(np.array(rows, _INFO), np.frombuffer(keys, np.uint8), bits)

    def lines(self, contig: str, sites: Sites, evidence: SiteEvidence, calls: Calls) -> Lines:
        """One for each call that is written."""
        counts, written = count_reads(sites, evidence, calls), np.flatnonzero(calls.table["written"])
        values = annotate(sites, evidence, calls, counts, self._fields, bool(self._layout.formats >> _AD & 1))
        at, name = np.zeros(len(written) + 1, np.int64), np.frombuffer(bytearray(contig, "utf-8"), np.uint8)
        text = _write(name, sites, evidence.piles, calls, counts, values, self._layout, written, at)
        return Lines(text, at, sites.table["start"][written], (sites.table["end"] - calls.table["suffix"])[written])

    def count(self, sites: Sites, calls: Calls, start: int, end: int) -> Counter[str]:
        """The records that start in a range, as `bcftools stats` counts them. In a gVCF only called alleles count."""
        totals = np.zeros(len(_COUNTS), np.int64)
        _count(sites, calls, start, end, self._is_gvcf, totals)
        return Counter(dict(zip(_COUNTS, totals.tolist())))


@kernel
def _write(
    contig: Bytes,
    sites: Sites,
    piles: Records,
    calls: Calls,
    counts: ReadCounts,
    values: Doubles,
    layout: _Layout,
    written: Indices,
    line_at: Indices,
) -> Bytes:
    out, at, samples = np.empty(0, np.uint8), 0, calls.genotypes.shape[1]
    for line in range(len(written)):
        index = written[line]
        site, call, genotype = sites.table[index], calls.table[index], np.empty(sites.table[index].ploidy, np.int64)
        numbers = call.kept * COLUMN_COUNT + samples * (
            piles[index].genotypes + 2 * call.kept + site.ploidy + len(FORMAT_KEYS)
        )
        letters = _letters(sites, index) + (
            0 if call.phase_set == UNPHASED else samples * _letters(sites, call.phase_set)
        )
        out = grown(out, at + len(contig) + letters + len(layout.keys) + NUMBER_ROOM * numbers)
        at = put_text(out, put_bytes(out, at, contig, 0, len(contig)), b"\t")
        at = put_text(out, put_integer(out, at, site.start + 1), b"\t.\t")
        at = put_text(out, put_alleles(out, at, sites, calls, index), b"\t")
        at = put_text(out, put_qual(out, at, call.qual), b"\tLowQual\t" if call.is_low_quality else b"\t.\t")
        at = _put_info(out, at, values[site.first_allele : site.first_allele + call.kept], layout)

        keys, is_called = layout.formats, False
        for sample in range(samples):
            is_called |= calls.genotypes[index, sample] != NO_CALL
        keys &= ~(
            _OF_CALLED * (not is_called) | _OF_ALTS * (call.kept == 1) | _OF_PHASED * (call.phase_set == UNPHASED)
        )
        for key in range(len(FORMAT_KEYS)):
            if keys >> key & 1:
                at = put_text(out, at, b":" if key else b"\t")
                for letter in range(3 * key, 3 * key + 3):
                    out[at], at = _FORMAT_NAMES[letter], at + (_FORMAT_NAMES[letter] != 0)
        for sample in range(samples):
            at = _put_genotype(out, put_text(out, at, b"\t"), sites, calls, index, sample, genotype)
            at = _put_values(out, at, sites, piles[index].pls_at, calls, counts, index, sample, keys)
        line_at[line + 1] = at = put_text(out, at, b"\n")
    return out[:at]


@leaf
def _letters(sites: Sites, index: int) -> int:
    site = sites.table[index]
    return int(sites.alleles[site.last_allele - 1].stop - sites.alleles[site.first_allele].begin)


@leaf
def _put_info(out: Bytes, at: int, values: Doubles, layout: _Layout) -> int:
    start = at
    for index in range(len(layout.info)):
        field = layout.info[index]
        first, stop = 1 if field.scope == OF_ALTS else 0, 1 if field.scope == OF_SITE else len(values)
        if first == stop or values[first, field.column] == OMITTED:
            continue
        at = put_bytes(out, put_text(out, at, b";" if at > start else b""), layout.keys, field.begin, field.stop)
        for rank in range(first, stop):
            at = put_text(out, at, b"=" if rank == first else b"|" if field.scope == OF_ALL else b",")
            for column in range(field.column, field.column + field.width):
                value, decimals = values[rank, column], _FORMATS[column]
                if not math.isinf(value):
                    at = put_text(out, at, b"," if column > field.column else b"")
                    if decimals == INTEGER:
                        at = put_integer(out, at, int(value))
                    else:
                        at = put_double(out, at, value) if decimals == DOUBLE else put_fixed(out, at, value, decimals)
    return at if at > start else put_text(out, at, b".")


@leaf
def _put_genotype(out: Bytes, at: int, sites: Sites, calls: Calls, index: int, sample: int, genotype: Indices) -> int:
    call, first, called = calls.table[index], sites.table[index].first_allele, long(calls.genotypes[index, sample])
    fill_genotype(max(called, 0), genotype)
    in_alt_place = genotype[0 if call.alt_first else min(1, len(genotype) - 1)]
    is_alt = in_alt_place > 0 and sites.alleles[first + calls.kept[first + in_alt_place]].length > 0
    for place in range(len(genotype)):
        at = put_text(out, at, b"" if place == 0 else b"/" if call.phase_set == UNPHASED else b"|")
        allele = genotype[place if call.phase_set == UNPHASED or is_alt else len(genotype) - 1 - place]
        at = put_text(out, at, b".") if called == NO_CALL else put_integer(out, at, allele)
    return at


@leaf
def _put_values(
    out: Bytes, at: int, sites: Sites, pls_at: int, calls: Calls, counts: ReadCounts, index: int, sample: int, keys: int
) -> int:
    """What follows a sample's genotype. Missing values at the end are left out."""
    call, first, depth, end = calls.table[index], sites.table[index].first_allele, 0, at
    genotypes = genotype_count(sites.table[index].ploidy, call.kept)
    for rank in range(call.kept):
        depth += counts.depths[first + rank, sample]
    for key in range(_GT + 1, len(FORMAT_KEYS)):
        if not keys >> key & 1:
            continue
        at = put_text(out, at, b":")
        if (_OF_CALLED >> key & 1 and calls.genotypes[index, sample] == NO_CALL) or (key == _AF and call.kept == 1):
            at = put_text(out, at, b".")
            continue
        if key == _PGT:
            at = put_text(out, at, b"1|0" if call.alt_first else b"0|1")
        elif key in (_PID, _PS):
            at = put_integer(out, at, sites.table[call.phase_set].start + 1)
            for rank in range(2 if key == _PID else 0):
                at = put_allele(out, put_text(out, at, b"_"), sites, calls, call.phase_set, rank)
        elif key == _AF:
            for rank in range(1, call.kept):
                at = put_double(
                    out, put_text(out, at, b"," if rank > 1 else b""), counts.depths[first + rank, sample] / depth
                )
        else:
            for item in range(call.kept if key == _AD else genotypes if key == _PL else 4 if key == _SB else 1):
                value = depth if key == _DP else calls.qualities[index, sample] if key == _GQ else 0
                if key == _AD:
                    value = counts.depths[first + item, sample]
                elif key == _PL:
                    value = calls.pls[pls_at + sample * genotypes + item]
                elif key == _SB:
                    for rank in range(item // 2, call.kept if item // 2 else 1):
                        value += counts.strands[first + rank, sample, item % 2]
                at = put_integer(out, put_text(out, at, b"," if item else b""), value)
        end = at
    return end


@kernel
def _count(sites: Sites, calls: Calls, start: int, end: int, called_only: bool, totals: Indices) -> None:
    """A record counts once for each kind of ALT that it has, but each SNV is a transition or a transversion."""
    for index in range(len(sites.table)):
        site, call = sites.table[index], calls.table[index]
        if not (call.written and start <= site.start < end):
            continue
        ref, genotype = sites.alleles[site.first_allele], np.empty(site.ploidy, np.int64)
        fill_genotype(max(long(calls.genotypes[index, 0]), 0), genotype)
        has_alt = has_snv = has_indel = False
        for rank in range(1, call.kept):
            alt, counted = sites.alleles[site.first_allele + calls.kept[site.first_allele + rank]], not called_only
            for place in range(len(genotype)):
                counted |= genotype[place] == rank
            if counted and alt.length > 0:
                changes = is_transition = 0
                for at in range(ref.length if alt.length == ref.length else 0):
                    change = sites.letters[ref.begin + at] ^ sites.letters[alt.begin + at]
                    changes, is_transition = changes + (change != 0), is_transition | (change in _TRANSITIONS)
                has_alt, has_snv, has_indel = True, has_snv or changes == 1, has_indel or alt.length != ref.length
                totals[4 - is_transition] += changes == 1
        totals[0], totals[1], totals[2] = totals[0] + has_alt, totals[1] + has_snv, totals[2] + has_indel

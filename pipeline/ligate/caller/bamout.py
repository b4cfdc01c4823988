"""The reads of -bamout: each region's haplotypes, and its reads as realigned to them. This is plain Python."""

import functools
import struct
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ligate.caller.active_regions.clipped_read import EVIDENCE
from ligate.caller.likelihoods.evidence import ROW
from ligate.caller.likelihoods.read_likelihoods import INFORMATIVE
from ligate.caller.likelihoods.sites import ABSENT
from ligate.caller.options import CallerOptions
from ligate.caller.region_calling import Examined
from ligate.caller.vcf.calls import Calls
from ligate.caller.vcf.phasing import called_haplotypes
from ligate.caller.vcf.read_counts import count_reads
from ligate.intervals.spans import Intervals, Span
from ligate.reads.flags import REVERSE
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import as_array
from ligate_sink.formats.bam.encoding import encode
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import tag_end

_GROUP = "ArtificialHaplotypeRG"
_HAPLOTYPE_MAPQ, _HAPLOTYPE_QUALITY = 60, "B"
_REPLACED_TAGS = b"HC", b"AR", b"CR", b"XA", b"BI", b"BD"

# Where a record starts, its line of SAM, and tags to add as they are stored in BAM.
_Entry = tuple[int, str, bytes]


def bamout_header(header: BamHeader) -> BamHeader:
    known = any(group.get("ID") == _GROUP for group in header.read_groups)
    return header.with_sort_order("coordinate").with_lines([] if known else [f"@RG\tID:{_GROUP}\tSM:HC"])


class BamoutWriter:
    """Keeps the records that start in a span. A gap between two intervals is shared out so that they stay in order."""

    def __init__(self, header: BamHeader, intervals: Intervals | None, span: Span, options: CallerOptions) -> None:
        self._header, self._contig, self._kind = header, header.contigs[span[0]], options.bam_writer_type
        self._owned = range(*(_edge(intervals, span[0], at, options.assembly_region_padding) for at in span[1:]))
        self._records: list[tuple[int, bytes]] = []

    def add(self, examined: Examined, calls: Calls) -> None:
        called, supported = (
            called_haplotypes(examined.sites, calls, examined.haplotypes.edges),
            self._supported(examined, calls),
        )
        entries: list[_Entry] = []
        for region in np.flatnonzero(examined.spans["start"] < examined.spans["end"]).tolist():
            own = called[examined.haplotypes.edges[region] : examined.haplotypes.edges[region + 1]]
            if self._kind.startswith("CALLED") and not own.any():
                continue
            if self._kind != "NO_HAPLOTYPES":
                entries += self._haplotypes(examined, region, own.tolist())
            if self._kind != "CALLED_HAPLOTYPES_NO_READS":
                entries += self._reads(examined, region, supported)
        entries = [entry for entry in entries if entry[0] in self._owned]
        text = "".join(line for _, line, _ in entries).encode()
        encoded, end = encode(text, tuple(self._header.contigs))
        if end < len(text):
            raise InputError(f"-bamout cannot hold the read {text[end:].split()[0].decode(errors='replace')}")
        records, at = encoded.tobytes(), 0
        for start, _, tags in entries:
            (size,) = struct.unpack_from("<I", records, at)
            self._records.append((start, struct.pack("<I", size + len(tags)) + records[at + 4 : at + 4 + size] + tags))
            at += 4 + size

    def finish(self) -> bytes:
        return b"".join(record for _, record in sorted(self._records, key=lambda pair: pair[0]))

    def _region(self, start: int, end: int) -> str:
        return f"{self._contig}:{start + 1}-{end}"

    def _supported(self, examined: Examined, calls: Calls) -> dict[int, list[str]]:
        """By a read's row, the allele that it supports at each call."""
        sites, evidence, found = examined.sites, examined.evidence, defaultdict[int, list[str]](list)
        alleles, rows = count_reads(sites, evidence, calls).among_kept.tolist(), evidence.features[:, ROW].tolist()
        for site in np.flatnonzero(calls.table["written"]).tolist():
            first, count = evidence.piles[["first_read", "evidence"]][site].tolist()
            place = f"{self._contig}:{sites.table['start'][site] + 1}"
            for row, allele in zip(rows[first : first + count], alleles[first : first + count]):
                found[row] += [] if allele == ABSENT else [f"{place}={allele}"]
        return found

    def _haplotypes(self, examined: Examined, region: int, called: list[int]) -> Iterator[_Entry]:
        start, end, _, _ = examined.spans[region].tolist()
        for number, (each, is_called) in enumerate(zip(examined.haplotypes.of(region), called)):
            if is_called or self._kind == "ALL_POSSIBLE_HAPLOTYPES":
                name, tags = (
                    f"HC_{self._contig}_{start + 1}_{number}",
                    f"HC:i:{_java_hash(each.bases)}\tRG:Z:{_GROUP}\tCR:Z:{self._region(start, end)}",
                )
                qualities = _HAPLOTYPE_QUALITY * len(each.bases)
                place = f"{REVERSE}\t{self._contig}\t{each.start + 1}\t{_HAPLOTYPE_MAPQ}\t{_cigar_text(each.cigar)}"
                yield (
                    each.start,
                    f"{name}\t{place}\t*\t0\t0\t{each.bases.decode()}\t{qualities}\t{tags}\n",
                    b"",
                )

    def _reads(self, examined: Examined, region: int, supported: dict[int, list[str]]) -> Iterator[_Entry]:
        batch, reads, (start, end, padded_start, padded_end) = (
            examined.window.reads,
            examined.reads,
            examined.spans[region].tolist(),
        )
        first, _, first_haplotype, *_ = examined.likelihoods.groups[region].tolist()
        hashes = [_java_hash(each.bases) for each in examined.haplotypes.of(region)]
        runner_up, top = np.sort(examined.likelihoods.of(region), axis=0)[-2:]
        regions = f"AR:Z:{self._region(padded_start, padded_end)}\tCR:Z:{self._region(start, end)}"
        for row, is_informative in enumerate((top - runner_up > INFORMATIVE).tolist(), first):
            read = dict(zip(reads.table.dtype.names or (), reads.table[row].tolist()))
            if read["role"] != EVIDENCE:
                continue
            source, own = read["source"], slice(read["begin"], read["stop"])
            left, right = (f"{read[side]}H" if read[side] else "" for side in ("clipped_left", "clipped_right"))
            cigar = left + _cigar_text(reads.cigar[read["cigar_begin"] : read["cigar_stop"]].tolist()) + right
            mate = batch.mate_contig[source]
            fields = [
                *(batch.name(source), read["flag"], self._contig, read["start"] + 1, read["mapq"], cigar),
                *(
                    self._header.contigs[mate] if mate >= 0 else "*",
                    batch.mate_start[source] + 1,
                    read["template_length"],
                ),
                *(
                    reads.bases[own].tobytes().decode(),
                    (np.minimum(reads.quals[own], 93) + 33).tobytes().decode(),
                    regions,
                ),
                *([f"HC:i:{hashes[examined.likelihoods.best[row] - first_haplotype]}"] if is_informative else []),
                *([f"XA:Z:{', '.join(supported[row])}"] if supported[row] else []),
            ]
            (size,) = struct.unpack_from("<I", batch.data.data, batch.record_at[source])
            tags = batch.data[
                batch.qual_at[source] + batch.length[source] : batch.record_at[source] + 4 + size
            ].tobytes()
            yield read["start"], "\t".join(map(str, fields)) + "\n", _without_replaced(tags)


def _edge(intervals: Intervals | None, contig: int, position: int, padding: int) -> int:
    """Where a cut between two spans lies for the records. Those in an interval's right padding belong with it."""
    if intervals is None:
        return position
    before = intervals.within(contig, position - 2 * padding, position)
    after = intervals.within(contig, position, position + padding)
    return min([before[-1][2] + padding if before else position - padding, *(start for _, start, _ in after[:1])])


def _cigar_text(cigar: list[int]) -> str:
    return "".join([f"{element >> 4}{'MID'[element & 15]}" for element in cigar])


def _java_hash(bases: bytes) -> int:
    """The value of the HC tag, by which a genome browser groups a haplotype with its reads."""
    return (functools.reduce(lambda value, base: (31 * value + base) % 2**32, bases, 1) + 2**31) % 2**32 - 2**31


def _without_replaced(tags: bytes) -> bytes:
    if not any(name in tags for name in _REPLACED_TAGS):
        return tags
    kept, at = [], 0
    while at < len(tags):
        start, at = at, int(tag_end(as_array(tags), at, len(tags)))
        kept += [] if tags[start : start + 2] in _REPLACED_TAGS else [tags[start:at]]
    return b"".join(kept)

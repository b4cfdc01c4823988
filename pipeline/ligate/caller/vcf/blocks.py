"""Writes a gVCF's lines: variant records, with the positions between them in blocks or one by one."""

from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.likelihoods.evidence import SiteEvidence
from ligate.caller.likelihoods.sites import Sites
from ligate.caller.options import HIGHEST_PLOIDY, CallerOptions
from ligate.caller.sequences.arrays import Record, Records, fields
from ligate.caller.vcf.calls import NO_CALL, Calls
from ligate.caller.vcf.read_counts import count_reads
from ligate.caller.vcf.records import Lines
from ligate.caller.vcf.reference_confidence import ALT_DEPTH, DEPTH, END, NO_QUAL, PLOIDY, PLS, QUAL, START
from ligate.genotyping.genotypes import HIGHEST_GQ, Indices, Ints
from ligate.genotyping.text import put_qual, put_text
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import long, put_bytes, put_integer
from ligate_sink.jit.kernels import leaf, leaf_kernel

# The block that is being gathered, which is empty if `start` equals `end`. A band is named by its lowest GQ. Positions
# before `resume` are written already, or are covered by the latest record.
_BLOCK = fields("start", "end", "base", "qual", "ploidy", "band", "lowest_depth", "highest_depth", "resume")
_LINE_ROOM, _ROOM_PER_COPY = 128, 16


class _Style(NamedTuple):
    contig: Bytes
    start: int  # Only lines that begin in this range are written.
    end: int
    band_of: Indices  # By GQ.
    floor: bool


def fold_into_blocks(rows: Ints, sites: Sites, evidence: SiteEvidence, calls: Calls) -> Calls:
    """A call whose only ALT is NON_REF is no record in a gVCF: its depth and PLs stand for its position in a block."""
    folded = np.flatnonzero((calls.table["written"] != 0) & (calls.table["kept"] == 2)).tolist()
    if not folded:
        return calls
    table, depths = calls.table.copy(), count_reads(sites, evidence, calls).depths
    for index in folded:
        site, at = sites.table[index], evidence.piles["pls_at"][index]
        row = rows[rows[:, START].searchsorted(site["start"])]
        row[DEPTH] = depths[site["first_allele"] :][:2].sum() * (calls.genotypes[index, 0] != NO_CALL)
        row[QUAL] = round(100 * table["qual"][index])
        row[PLS : PLS + site["ploidy"]], table["written"][index] = calls.pls[at + 1 : at + 1 + site["ploidy"]], False
    return calls._replace(table=table)


class GvcfWriter:
    """Batches come in order. Neighbours in one GQ band share a line, which is written where it begins."""

    def __init__(self, contig: str, start: int, end: int, options: CallerOptions) -> None:
        floors = np.array([0, *options.gvcf_gq_bands])
        band_of = floors[floors.searchsorted(np.arange(HIGHEST_GQ + 1), "right") - 1]
        self._style = _Style(
            np.frombuffer(bytearray(contig, "utf-8"), np.uint8), start, end, band_of, options.floor_blocks
        )
        self._in_blocks = options.emit_ref_confidence == "GVCF"
        # With the block go its lowest PLs, and how many of its positions have each depth.
        self._block, self._pls, self._depths = (
            np.zeros(1, _BLOCK),
            np.zeros(HIGHEST_PLOIDY, np.int32),
            np.zeros(1, np.int64),
        )

    @property
    def needs_more(self) -> bool:
        """Whether one of its lines hangs on positions that have not come yet."""
        start, end = self._block[["start", "end"]].item()
        return bool(self._style.start <= start < min(end, self._style.end))

    def add(self, window: Window, rows: Ints, records: Lines) -> Bytes:
        """The text that is complete, given the reference confidence of some regions and the lines of their calls."""
        if not self._in_blocks:
            out = self._room(int((rows[:, END] - rows[:, START]).sum()), rows.shape[1], len(records.text))
            return out[
                : _write_positions(rows, window.reference, window.origin, records, self._style, self._block, out)
            ]
        if (missing := rows[:, DEPTH].max(initial=0) + 1 - len(self._depths)) > 0:
            self._depths = np.append(self._depths, np.zeros(missing, np.int64))
        out = self._room(len(rows), rows.shape[1], len(records.text))
        state = self._block, self._pls, self._depths
        return out[: _write_blocks(rows, window.reference, window.origin, records, self._style, *state, False, out)]

    def finish(self) -> Bytes:
        if not self.needs_more:
            return np.empty(0, np.uint8)
        out, none, state = self._room(0, 0, 0), np.zeros(0, np.int64), (self._block, self._pls, self._depths)
        return out[
            : _write_blocks(
                np.empty((0, PLS), np.int32), out, 0, Lines(out, none, none, none), self._style, *state, True, out
            )
        ]

    def _room(self, lines: int, ploidy: int, more: int) -> Bytes:
        line = len(self._style.contig) + _LINE_ROOM
        return np.empty(
            lines * (line + ploidy * _ROOM_PER_COPY) + line + HIGHEST_PLOIDY * _ROOM_PER_COPY + more, np.uint8
        )


@leaf_kernel
def _write_positions(
    rows: Ints, reference: Bytes, origin: int, records: Lines, style: _Style, state: Records, out: Bytes
) -> int:
    at = record = 0
    for index in range(len(rows)):
        row = rows[index]
        for position in range(max(row[START], style.start, state[0].resume), min(row[END], style.end)):
            while record < len(records.starts) and records.starts[record] < position:
                record += 1
            if record < len(records.starts) and records.starts[record] == position:
                at = put_bytes(out, at, records.text, records.at[record], records.at[record + 1])
                continue
            at = put_text(
                out,
                _put_site(out, at, style.contig, position, long(reference[position - origin]), NO_QUAL),
                b".\tGT:AD:DP:GQ:PL",
            )
            at = put_integer(out, _put_hom_ref(out, at, long(row[PLOIDY])), row[DEPTH] - row[ALT_DEPTH])
            at = put_integer(out, put_text(out, at, b","), long(row[ALT_DEPTH]))
            at = put_integer(out, put_text(out, at, b":"), long(row[DEPTH]))
            at = put_integer(out, put_text(out, at, b":"), _quality(row[PLS : PLS + row[PLOIDY]]))
            at = _put_pls(out, at, row[PLS : PLS + row[PLOIDY]])
        state[0].resume = row[END]
    return at


@leaf_kernel
def _write_blocks(
    rows: Ints,
    reference: Bytes,
    origin: int,
    records: Lines,
    style: _Style,
    state: Records,
    pls: Ints,
    depths: Indices,
    finish: bool,
    out: Bytes,
) -> int:
    block, at, record = state[0], 0, 0
    for index in range(len(rows)):
        row = rows[index]
        start, end, depth, own = max(row[START], block.resume), row[END], row[DEPTH], row[PLS : PLS + row[PLOIDY]]
        if record < len(records.starts) and records.starts[record] == row[START]:
            at = _close(block, pls, depths, style, out, at)
            if style.start <= row[START] < style.end:
                at = put_bytes(out, at, records.text, records.at[record], records.at[record + 1])
            # As in GATK, blocks resume after the latest record, even inside an earlier and longer one.
            block.resume, record = records.ends[record], record + 1
        elif start < end:
            band = style.band_of[_quality(own)]
            if band != block.band or start != block.end or len(own) != block.ploidy or block.start == block.end:
                at = _close(block, pls, depths, style, out, at)
                block.start, block.base, block.ploidy, block.band = start, reference[start - origin], len(own), band
                block.qual, block.lowest_depth, block.highest_depth = row[QUAL], depth, depth
            for copies in range(len(own)):
                pls[copies] = own[copies] if block.start == start else min(pls[copies], own[copies])
            block.lowest_depth, block.highest_depth = min(block.lowest_depth, depth), max(block.highest_depth, depth)
            block.end = block.resume = end
            depths[depth] += end - start
    return _close(block, pls, depths, style, out, at) if finish else at


@leaf
def _close(block: Record, pls: Ints, depths: Indices, style: _Style, out: Bytes, at: int) -> int:
    """Write the block, if there is one, and leave it empty. Its depth is the median, with halves rounded up."""
    size = block.end - block.start
    seen = middles = 0
    for depth in range(block.lowest_depth, block.highest_depth + 1 if size else 0):
        before, seen, depths[depth] = seen, seen + depths[depth], 0
        middles += depth * ((before <= (size - 1) // 2 < seen) + (before <= size // 2 < seen))
    if size and style.start <= block.start < style.end:
        at = put_text(out, _put_site(out, at, style.contig, block.start, block.base, block.qual), b"END=")
        at = put_text(out, put_integer(out, at, block.end), b"\tGT:DP:GQ" if style.floor else b"\tGT:DP:GQ:MIN_DP:PL")
        at = put_text(out, put_integer(out, _put_hom_ref(out, at, block.ploidy), (middles + 1) // 2), b":")
        if style.floor:
            at = put_text(out, put_integer(out, at, block.band), b"\n")
        else:
            at = put_text(out, put_integer(out, at, _quality(pls[: block.ploidy])), b":")
            at = _put_pls(out, put_integer(out, at, block.lowest_depth), pls[: block.ploidy])
    block.start = block.end
    return at


@leaf
def _quality(pls: Ints) -> int:
    quality = HIGHEST_GQ
    for index in range(len(pls)):
        quality = min(quality, pls[index])
    return quality


@leaf
def _put_site(out: Bytes, at: int, contig: Bytes, position: int, base: int, qual: int) -> int:
    """The columns before INFO."""
    at = put_text(out, put_bytes(out, at, contig, 0, len(contig)), b"\t")
    at = put_text(out, put_integer(out, at, position + 1), b"\t.\t")
    out[at] = base
    at = put_text(out, at + 1, b"\t<NON_REF>\t")
    return put_text(out, put_text(out, at, b".") if qual == NO_QUAL else put_qual(out, at, qual / 100), b"\t.\t")


@leaf
def _put_hom_ref(out: Bytes, at: int, ploidy: int) -> int:
    at = put_text(out, at, b"\t0")
    for _ in range(1, ploidy):
        at = put_text(out, at, b"/0")
    return put_text(out, at, b":")


@leaf
def _put_pls(out: Bytes, at: int, pls: Ints) -> int:
    """The end of a line."""
    at = put_text(out, at, b":0")
    for index in range(len(pls)):
        at = put_integer(out, put_text(out, at, b","), long(pls[index]))
    return put_text(out, at, b"\n")

"""From the aligner's hits to BAM records, with mate fields and the tags NM, MD, MC, MQ and SA."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ligate.align.index_server import HIT_FIELDS, RawHits
from ligate.align.unaligned import PHRED_OFFSET, UnalignedReads
from ligate.reads import cigar, flags
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.tags import rewrite_tags
from ligate_sink.formats.arrays import Bytes, Offsets, as_array, read_only
from ligate_sink.formats.bam.encoding import BASE_CODES, OPERATION_CODES, bin_of, put_unsigned
from ligate_sink.formats.bam.layout import NAME_AT, load_u32
from ligate_sink.formats.text import byte_at, long, parse_digits, put_bytes, put_integer
from ligate_sink.jit.kernels import kernel, leaf

_N = 15
_CODES = np.minimum(BASE_CODES[as_array(bytes(range(256)).upper().replace(b"U", b"T"))], _N)
_COMPLEMENTS = np.array([int(f"{code:04b}"[::-1], 2) for code in _CODES], np.uint8)
_NM, _SHORT_NM, _MD, _MC, _MQ = (int.from_bytes(tag, "little") for tag in (b"NMI", b"NMC", b"MDZ", b"MCZ", b"MQC"))
_CARET, _SOFT_CLIP, _NEWLINE = b"^S\n"
_LARGEST_BINNED = 1 << 29


class Hits(NamedTuple):
    """Positions are 0-based and half-open. Those in the read count from its first base as it was sequenced."""

    read: Offsets
    contig: Offsets  # By its number in the header.
    start: Offsets
    end: Offsets
    read_start: Offsets
    read_end: Offsets
    reverse: Offsets
    mapq: Offsets
    proper: Offsets
    supplementary: Offsets
    cigar_at: Offsets
    cigar_end: Offsets

    @classmethod
    def of(cls, raw: RawHits, contig_numbers: Offsets) -> "Hits":
        ends = np.flatnonzero(as_array(raw.cigars) == _NEWLINE)
        fields = np.array(raw.fields, np.int64).reshape(-1, len(HIT_FIELDS)).T
        contigs = contig_numbers[np.array(raw.contigs, np.int64)]
        return cls(np.array(raw.reads, np.int64), contigs, *fields, np.append(0, ends + 1)[:-1], ends)  # type: ignore[call-arg]


class _Rows(NamedTuple):
    """One for each record to write: the hits, and then the reads that have none."""

    read: Offsets
    flag: Offsets
    contig: Offsets
    start: Offsets
    end: Offsets
    mapq: Offsets
    left_clip: Offsets
    right_clip: Offsets
    cigar_at: Offsets
    cigar_end: Offsets
    mate: Offsets  # The row of the mate's primary record, or -1.
    template_length: Offsets


class RecordWriter:
    """`bases[contig_starts[contig] + position]` is the reference's letter."""

    def __init__(self, decoder: Decoder, contigs: Sequence[str], bases: Bytes, contig_starts: Offsets) -> None:
        self._decoder, self._contigs, self._bases, self._contig_starts = decoder, contigs, bases, contig_starts

    def write(self, reads: UnalignedReads, hits: Hits, cigars: bytes) -> ReadBatch:
        """Each read gets exactly one primary record. Supplementary ones are soft-clipped, as with `bwa mem -Y`."""
        rows = _plan(reads, hits)
        text_sizes = rows.cigar_end - rows.cigar_at
        own = reads.name_size + 2 * reads.length + reads.tags_size
        most = own[rows.read] + 3 * (rows.end - rows.start) + 8 * text_sizes + text_sizes[rows.mate] + 128
        out = np.empty(most.sum(), np.uint8)
        edits, codes = np.zeros(len(rows.read), np.int64), np.empty(reads.length.max(initial=0) + 1, np.uint8)
        size = _write(reads, rows, read_only(cigars), self._bases, self._contig_starts, codes, edits, out)
        return self._with_other_parts(self._decoder.decode(out[:size]), rows, cigars, edits)

    def _with_other_parts(self, batch: ReadBatch, rows: _Rows, cigars: bytes, edits: Offsets) -> ReadBatch:
        """Add SA to the records of the few reads that have several. It lists the primary one first."""
        parts: dict[int, dict[int, str]] = {}
        split = np.flatnonzero(np.bincount(rows.read)[rows.read] > 1)
        for row in sorted(split.tolist(), key=lambda row: rows.flag[row] & flags.SUPPLEMENTARY):
            read, flag, contig, start, _, mapq, left, right, at, end = (int(column[row]) for column in rows[:10])
            whole = f"{left}S" * (left > 0) + cigars[at:end].decode() + f"{right}S" * (right > 0)
            strand = "-" if flag & flags.REVERSE else "+"
            parts.setdefault(read, {})[row] = (
                f"{self._contigs[contig]},{start + 1},{strand},{whole},{mapq},{edits[row]};"
            )
        tags = [
            f"SAZ{''.join(text for other, text in parts[rows.read[row]].items() if other != row)}\0".encode()
            for row in split.tolist()
        ]
        sizes = np.zeros(batch.count, np.int64)
        sizes[split] = [len(tag) for tag in tags]
        return rewrite_tags(batch, (), as_array(b"".join(tags)), sizes)


def _plan(reads: UnalignedReads, hits: Hits) -> _Rows:
    unmapped = np.flatnonzero(np.bincount(hits.read, minlength=len(reads.flag)) == 0)
    hits = Hits(*(np.append(column, np.zeros_like(unmapped)) for column in hits))
    mapped = np.arange(len(hits.read)) < len(hits.read) - len(unmapped)
    hits.read[~mapped], hits.contig[~mapped], hits.start[~mapped] = unmapped, -1, -1
    primary = np.empty(len(reads.flag), np.int64)
    primary[hits.read[hits.supplementary == 0]] = np.flatnonzero(hits.supplementary == 0)

    paired = reads.flag[hits.read] & flags.PAIRED != 0
    own, mate = primary[hits.read], primary[hits.read ^ paired]
    # An unmapped read is placed at its mate.
    contig, start = (np.where(mapped, column, column[mate]) for column in (hits.contig, hits.start))
    on_one_contig = paired & mapped & mapped[mate] & (contig == contig[mate])
    five_prime = np.where(hits.reverse, hits.end - 1, hits.start)
    distance = (five_prime[mate] - five_prime) * on_one_contig
    proper = on_one_contig[own] & (hits.proper[own] & hits.proper[mate] != 0)
    bits = {
        flags.UNMAPPED: ~mapped,
        flags.MATE_UNMAPPED: paired & ~mapped[mate],
        flags.PROPER_PAIR: proper,
        flags.REVERSE: hits.reverse,
        flags.MATE_REVERSE: paired * hits.reverse[mate],
        flags.SUPPLEMENTARY: hits.supplementary,
    }
    clips = hits.read_start, (reads.length[hits.read] - hits.read_end) * mapped
    return _Rows(
        read=hits.read,
        flag=reads.flag[hits.read] + sum(bit * is_set for bit, is_set in bits.items()),
        contig=contig,
        start=start,
        end=np.where(mapped, hits.end, start + 1),
        mapq=hits.mapq,
        left_clip=np.where(hits.reverse, clips[1], clips[0]),
        right_clip=np.where(hits.reverse, clips[0], clips[1]),
        cigar_at=hits.cigar_at,
        cigar_end=hits.cigar_end,
        mate=np.where(paired, mate, -1),
        template_length=distance + np.sign(distance),
    )


@leaf
def _put_number(out: Bytes, at: int, value: int, size: int) -> int:
    put_unsigned(out, at, value, size)
    return at + size


@leaf
def _put_cigar(out: Bytes, at: int, rows: _Rows, row: int, cigars: Bytes) -> int:
    if rows.left_clip[row]:
        at = _put_number(out, at, rows.left_clip[row] << 4 | cigar.SOFT_CLIP, long(4))
    in_text = rows.cigar_at[row]
    while in_text < rows.cigar_end[row]:
        size, in_text = parse_digits(cigars, in_text)
        at = _put_number(out, at, size << 4 | long(OPERATION_CODES[byte_at(cigars, in_text)]), long(4))
        in_text += 1
    if rows.right_clip[row]:
        at = _put_number(out, at, rows.right_clip[row] << 4 | cigar.SOFT_CLIP, long(4))
    return at


@leaf
def _put_clip_text(out: Bytes, at: int, size: int) -> int:
    return _put_number(out, put_integer(out, at, size), long(_SOFT_CLIP), long(1)) if size else at


@leaf
def _put_bases(out: Bytes, at: int, reads: UnalignedReads, read: int, reverse: bool, codes: Bytes) -> int:
    """SEQ and QUAL. `codes` is left with a code for each base, on the reference's strand."""
    data, length, bases_at, qualities_at = (
        reads.data,
        reads.length[read],
        reads.bases_at[read],
        reads.qualities_at[read],
    )
    qualities = at + (length + 1) // 2
    if reverse:
        for i in range(length):
            codes[np.uint64(i)] = _COMPLEMENTS[data[np.uint64(bases_at + length - 1 - i)]]
            out[np.uint64(qualities + i)] = byte_at(data, qualities_at + length - 1 - i) - PHRED_OFFSET
    else:
        for i in range(length):
            codes[np.uint64(i)] = _CODES[data[np.uint64(bases_at + i)]]
            out[np.uint64(qualities + i)] = byte_at(data, qualities_at + i) - PHRED_OFFSET
    codes[length] = 0
    for i in range((length + 1) // 2):
        out[np.uint64(at + i)] = byte_at(codes, 2 * i) << 4 | byte_at(codes, 2 * i + 1)
    return qualities + length  # type: ignore[no-any-return]


@leaf
def _put_differences(
    out: Bytes, at: int, cigar_at: int, cigar_end: int, codes: Bytes, bases: Bytes, in_reference: int
) -> tuple[int, int]:
    """MD's text, by the CIGAR in `out`. Returns where it ends, and NM."""
    in_read = matches = edits = 0
    for element_at in range(cigar_at, cigar_end, 4):
        operator, size = load_u32(out, element_at) & 15, load_u32(out, element_at) >> 4
        if operator == cigar.DELETION:
            at = _put_number(out, put_integer(out, at, matches), long(_CARET), long(1))
            at, matches = put_bytes(out, at, bases, in_reference, in_reference + size), 0
        elif operator == cigar.MATCH:
            for i in range(size):
                letter, code = byte_at(bases, in_reference + i), byte_at(codes, in_read + i)
                if code == _CODES[np.uint64(letter)]:  # As in Picard, N matches N.
                    matches += 1
                else:
                    at = _put_number(out, put_integer(out, at, matches), letter, long(1))
                    matches, edits = 0, edits + 1
        edits += size * (operator == cigar.INSERTION or operator == cigar.DELETION)
        in_read += size * cigar.consumes_read(operator)
        in_reference += size * cigar.consumes_reference(operator)
    return put_integer(out, at, matches), edits


@kernel
def _write(
    reads: UnalignedReads,
    rows: _Rows,
    cigars: Bytes,
    bases: Bytes,
    contig_starts: Offsets,
    codes: Bytes,
    edits: Offsets,
    out: Bytes,
) -> int:
    """Returns the size of the records. `edits` gets each row's NM, and `codes` is room for the longest read."""
    at = 0
    for row in range(len(rows.read)):
        record, read, flag, mate = at, rows.read[row], rows.flag[row], rows.mate[row]
        name_at, name_size, tags_at = reads.name_at[read], reads.name_size[read], reads.tags_at[read]
        at = put_bytes(out, record + NAME_AT, reads.data, name_at, name_at + name_size)
        cigar_at = _put_number(out, at, long(0), long(1))
        cigar_end = _put_cigar(out, cigar_at, rows, row, cigars)
        at = _put_bases(out, cigar_end, reads, read, flag & flags.REVERSE != 0, codes)
        at = put_bytes(out, at, reads.data, tags_at, tags_at + reads.tags_size[read])
        if not flag & flags.UNMAPPED:
            in_reference = contig_starts[rows.contig[row]] + rows.start[row]
            at = _put_number(out, at, long(_MD), long(3))
            at, edits[row] = _put_differences(out, at, cigar_at, cigar_end, codes, bases, in_reference)
            at = _put_number(out, at, long(0), long(1))
            if edits[row] < 256:
                at = _put_number(out, at, _SHORT_NM | edits[row] << 24, long(4))
            else:
                at = _put_number(out, at, _NM | edits[row] << 24, long(7))
        if mate >= 0 and not flag & flags.MATE_UNMAPPED:
            at = _put_clip_text(out, _put_number(out, at, long(_MC), long(3)), rows.left_clip[mate])
            at = put_bytes(out, at, cigars, rows.cigar_at[mate], rows.cigar_end[mate])
            at = _put_number(out, _put_clip_text(out, at, rows.right_clip[mate]), long(0), long(1))
            at = _put_number(out, at, _MQ | rows.mapq[mate] << 24, long(4))

        start, end = rows.start[row], rows.end[row]
        words = (
            at - record - 4,
            rows.contig[row],
            start,
            (bin_of(start, end) if end <= _LARGEST_BINNED else 0) << 16 | rows.mapq[row] << 8 | name_size + 1,
            flag << 16 | (cigar_end - cigar_at) >> 2,
            reads.length[read],
            rows.contig[mate] if mate >= 0 else -1,
            rows.start[mate] if mate >= 0 else -1,
            rows.template_length[row],
        )
        for number in range(len(words)):
            put_unsigned(out, record + 4 * number, words[number], long(4))
    return at

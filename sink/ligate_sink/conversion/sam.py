"""SAM text and pysam records to raw BAM records, and back to SAM. htslib codes what the kernels leave."""

import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pysam

from ligate_fs.errors import InputError
from ligate_sink.conversion.items import joined
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam import encoding as bam_encoding
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.cram.containers import EOF_CONTAINERS, encode_opening
from ligate_sink.formats.cram.format import CramFormat
from ligate_sink.formats.spans import RecordSpans

_BATCH_BYTES = 2 << 20
_PLACEMENT_FIELDS: Any = b"required_fields=0x2f"  # QNAME, FLAG, RNAME, POS and CIGAR


def from_sam(text: Buffer, header: BamHeader, name: str, verbatim: bool = False) -> Iterator[Buffer]:
    """As in samtools, a read with no CIGAR or position becomes unmapped, and a mate with no position loses its contig.

    With `verbatim` they do not: the columns of a table may have come from a BAM that had them so.
    """
    usual, end = bam_encoding.encode(text, header.contigs)
    yield usual
    yield from from_pysam(_parsed(bytes(text[end:]), header, name, verbatim), header, name) if end < len(text) else ()


def to_sam(data: Buffer, header: BamHeader, name: str) -> bytes:
    with tempfile.TemporaryFile() as scratch:
        scratch.writelines([bgzf.deflate(header.encode(), 0)[0].data, bgzf.compress(data, 0)])
        scratch.seek(0)
        try:
            with pysam.AlignmentFile(scratch, "rb", check_sq=False) as records:
                return joined([sam_line(record) for record in records.fetch(until_eof=True)])
        except (OSError, ValueError) as error:
            raise InputError(f"{name} has a damaged record: {error}") from error


def cram_placements(data: bytes, file_format: CramFormat, name: str) -> tuple[bytes, RecordSpans]:
    """The names and flags of the reads in some CRAM containers, and where they lie. No reference is needed.

    htslib gets a header with no M5 or UR, so that it has nothing by which to look for one.
    """
    bare = BamFormat(dataclasses.replace(file_format.header, text="")).text
    with tempfile.TemporaryFile() as scratch:
        scratch.writelines([encode_opening(bare, file_format.version), data, EOF_CONTAINERS[file_format.version[0]]])
        scratch.seek(0)
        verbosity = pysam.set_verbosity(0)  # Or htslib prints an error about the scratch file having no index.
        try:
            with pysam.AlignmentFile(scratch, "rc", check_sq=False, format_options=[_PLACEMENT_FIELDS]) as file:
                reads = list(file.fetch(until_eof=True))
        except (OSError, ValueError) as error:
            raise InputError(f"{name} has a damaged CRAM container: {error}") from error
        finally:
            pysam.set_verbosity(verbosity)
    labels = [f"{read.query_name} {read.flag}".encode() for read in reads]
    rows = [(read.reference_id, read.reference_start, read.reference_end or 0, read.is_mapped) for read in reads]
    contig, start, end, mapped = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    offsets = np.cumsum([0, *map(len, labels)])
    spans = RecordSpans(offsets, contig, start, np.maximum(end, start + 1), mapped > 0, file_format.header.contigs)
    return b"".join(labels), spans


def sam_line(record: pysam.AlignedSegment) -> str:
    """htslib prints floats to six digits, which does not give them back exactly."""
    line = record.to_string()
    if ":f:" not in line and ":B:f" not in line:
        return line
    fields = line.split("\t")
    for at, field in enumerate(fields[11:], 11):
        if field[2:5] == ":f:":
            fields[at] = f"{field[:5]}{np.float32(record.get_tag(field[:2]))!s}"  # type: ignore[arg-type]
        elif field[2:6] == ":B:f":
            fields[at] = ",".join([field[:6], *map(str, np.array(record.get_tag(field[:2]), np.float32))])
    return "\t".join(fields)


@functools.lru_cache(maxsize=4)
def _pysam_header(header: BamHeader) -> pysam.AlignmentHeader:
    return pysam.AlignmentHeader.from_references(header.contigs, header.lengths)


@functools.lru_cache(maxsize=4)
def _listing_size(header: BamHeader) -> int:
    """The bytes of a binary header besides its text."""
    return len(dataclasses.replace(header, text="").encode())


def _parsed(text: bytes, header: BamHeader, name: str, verbatim: bool) -> Iterator[pysam.AlignedSegment]:
    own_header = _pysam_header(header)
    for line in text.replace(b"\r\n", b"\n").split(b"\n"):
        if not line:
            continue
        try:
            # htslib cuts the line up in place, so it gets a copy.
            record = pysam.AlignedSegment.fromstring(line + b"\0", own_header)  # type: ignore[arg-type]
        except ValueError as error:
            raise InputError(
                f"{name}: this is not a valid SAM record: {line[:80].decode(errors='replace')!r}"
            ) from error
        _, flag, contig, _, _, _, mate_contig, _ = line.decode(errors="replace").split("\t", 7)
        numbers = [
            _contig_number(own_header, one, name) for one in (contig, contig if mate_contig == "=" else mate_contig)
        ]
        if verbatim and flag.isdecimal():
            record.flag, record.reference_id, record.next_reference_id = int(flag), numbers[0], numbers[1]
        yield record


def _contig_number(header: pysam.AlignmentHeader, contig: str, name: str) -> int:
    """htslib would only warn of a contig that it does not know, and make the read unmapped."""
    if (number := header.get_tid(contig)) < 0 and contig != "*":
        raise InputError(f"{name}: the header has no contig {contig}")
    return number


def from_pysam(records: Iterable[pysam.AlignedSegment], header: BamHeader, name: str) -> Iterator[Buffer]:
    own_header, listing_size = _pysam_header(header), _listing_size(header)
    records = iter(records)
    count = 64
    for first in records:
        with tempfile.TemporaryFile(buffering=0) as scratch:
            with pysam.AlignmentFile(scratch, "wbu", header=own_header) as out:
                for record in itertools.chain([first], itertools.islice(records, count)):
                    out.write(record)
            scratch.seek(0)
            data = bgzf.inflate(scratch.read(), name)
        yield data[listing_size + int.from_bytes(data[4:8], "little") :]
        count = min(8 * count, count * _BATCH_BYTES // len(data)) or 1

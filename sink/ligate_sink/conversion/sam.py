"""SAM text and pysam records to raw BAM records, and back to SAM. htslib codes what the kernels leave."""

import dataclasses
import functools
import itertools
import operator
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pysam

from ligate_fs.errors import InputError
from ligate_sink.conversion.items import joined
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam import encoding as bam_encoding
from ligate_sink.formats.bam.header import BamHeader

_BATCH_BYTES = 2 << 20


def from_sam(text: Buffer, header: BamHeader, name: str) -> Iterator[Buffer]:
    usual, end = bam_encoding.encode(text, header.contigs)
    yield usual
    yield from from_pysam(_parsed(bytes(text[end:]), header, name), header, name) if end < len(text) else ()


def to_sam(data: Buffer, header: BamHeader, name: str) -> bytes:
    with tempfile.TemporaryFile() as scratch:
        scratch.writelines([bgzf.deflate(header.encode(), 0)[0].data, bgzf.compress(data, 0)])
        scratch.seek(0)
        try:
            with pysam.AlignmentFile(scratch, "rb", check_sq=False) as records:
                return joined([sam_line(record) for record in records.fetch(until_eof=True)])
        except (OSError, ValueError) as error:
            raise InputError(f"{name} has a damaged record: {error}") from error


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


def _parsed(text: bytes, header: BamHeader, name: str) -> Iterator[pysam.AlignedSegment]:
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
        if record.reference_id < 0 or record.next_reference_id < 0:
            # htslib would only warn of a contig that it does not know, and make the read unmapped.
            for contig in operator.itemgetter(2, 6)(line.split(b"\t", 7)):
                if contig not in (b"*", b"=") and own_header.get_tid(contig.decode(errors="replace")) < 0:
                    raise InputError(f"{name}: the header has no contig {contig.decode(errors='replace')}")
        yield record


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

"""Raw BAM records to a `ReadBatch`."""

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import NO_GROUP, UNKNOWN_GROUP, ReadBatch
from ligate.reads.cigar import MISMATCH, SOFT_CLIP, cigar_element, consumes_reference
from ligate.reads.flags import UNMAPPED
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import (
    CIGAR_COUNT_AT,
    CONTIG_AT,
    FLAG_AT,
    LENGTH_AT,
    MAPQ_AT,
    MATE_CONTIG_AT,
    MATE_START_AT,
    NAME_AT,
    NAME_LENGTH_AT,
    START_AT,
    TEMPLATE_LENGTH_AT,
    load_i32,
    load_u8,
    load_u16,
    load_u32,
    tag_end,
)
from ligate_sink.formats.bam.records import scan_records
from ligate_sink.jit.kernels import kernel, leaf

_GROUP_TAG = int.from_bytes(b"RGZ", "little")
_LONG_CIGAR_TAG = int.from_bytes(b"CGBI", "little")
_HASH_SEED, _HASH_FACTOR = 0x4BF29CE484222325, 0x100000001B3


class Decoder:
    """Decodes the records of one header. `name` is the file to blame for damaged ones."""

    def __init__(self, header: BamHeader, name: str) -> None:
        self.name = name
        self.contigs = len(header.contigs)
        # A hash table with linear probing, from the hash of a group's ID to the group.
        size = 4 << len(header.read_groups).bit_length()
        self._hashes = np.zeros(size, np.uint64)
        self._groups = np.full(size, UNKNOWN_GROUP, np.int32)
        for index, group in enumerate(header.read_groups):
            value = _HASH_SEED
            for byte in group["ID"].encode(errors="surrogateescape"):
                value = (value ^ byte) * _HASH_FACTOR % 2**64
            slot = value % size
            while self._groups[slot] >= 0:
                slot = (slot + 1) % size
            self._hashes[slot], self._groups[slot] = value, index

    def decode(self, data: Bytes, record_at: NDArray[np.int64] | None = None) -> ReadBatch:
        """`record_at` is what `scan_records` found. Without it, `data` must be whole records."""
        if record_at is None:
            record_at, end = scan_records(data, self.contigs, self.name)
            if end != len(data):
                raise InputError(f"{self.name} is truncated: it ends within a record")
        batch = ReadBatch.allocate(data, len(record_at))._replace(record_at=record_at)
        damaged = _decode(batch, self._hashes, self._groups)
        if damaged >= 0:
            raise InputError(f"{self.name}: read {batch.name(damaged)} has a damaged CIGAR or tag")
        return batch


@leaf
def _find_group(data: Bytes, at: int, end: int, hashes: NDArray[np.uint64], groups: NDArray[np.int32]) -> int:
    value = np.uint64(_HASH_SEED)
    for index in range(at, end):
        value = (value ^ np.uint64(load_u8(data, index))) * np.uint64(_HASH_FACTOR)
    slot = np.int64(value) & (len(groups) - 1)
    while groups[slot] >= 0 and hashes[slot] != value:
        slot = (slot + 1) & (len(groups) - 1)
    return groups[slot]  # type: ignore[no-any-return]


@kernel
def _decode(batch: ReadBatch, hashes: NDArray[np.uint64], groups: NDArray[np.int32]) -> int:
    """Fill the columns. Returns the first damaged read, or -1."""
    data = batch.data
    for read in range(len(batch.record_at)):
        at = batch.record_at[read]
        record_end = at + 4 + load_u32(data, at)
        start, flag = load_i32(data, at + START_AT), load_u16(data, at + FLAG_AT)
        length, cigar_count = load_u32(data, at + LENGTH_AT), load_u16(data, at + CIGAR_COUNT_AT)
        cigar_at = at + NAME_AT + load_u8(data, at + NAME_LENGTH_AT)
        seq_at = cigar_at + 4 * cigar_count
        qual_at = seq_at + (length + 1) // 2

        group = NO_GROUP
        tag_at = qual_at + length
        while tag_at < record_end:
            following = tag_end(data, tag_at, record_end)
            if following > record_end:
                return read
            tag = load_u32(data, tag_at)
            if tag & 0xFFFFFF == _GROUP_TAG:
                group = _find_group(data, tag_at + 3, following - 1, hashes, groups)
            elif tag == _LONG_CIGAR_TAG and cigar_count and load_u32(data, cigar_at) == length << 4 | SOFT_CLIP:
                # A CIGAR of over 65,535 elements lies in this tag, and a placeholder in its field.
                cigar_at, cigar_count = tag_at + 8, load_u32(data, tag_at + 4)
            tag_at = following

        end = start
        for index in range(cigar_count):
            element = cigar_element(data, cigar_at, index)
            if element & 15 > MISMATCH:
                return read
            if consumes_reference(element & 15) and not flag & UNMAPPED:
                end += element >> 4
        if end >= 2**31:
            return read

        batch.cigar_at[read] = cigar_at
        batch.seq_at[read] = seq_at
        batch.qual_at[read] = qual_at
        batch.contig[read] = load_i32(data, at + CONTIG_AT)
        batch.start[read] = start
        batch.end[read] = end
        batch.mate_contig[read] = load_i32(data, at + MATE_CONTIG_AT)
        batch.mate_start[read] = load_i32(data, at + MATE_START_AT) if batch.mate_contig[read] >= 0 else -1
        batch.template_length[read] = load_i32(data, at + TEMPLATE_LENGTH_AT)
        batch.length[read] = length
        batch.cigar_count[read] = cigar_count
        batch.group[read] = group
        batch.flag[read] = flag
        batch.mapq[read] = load_u8(data, at + MAPQ_AT)
    return -1

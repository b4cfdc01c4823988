import itertools
import random
import struct

import pysam
import pytest

import ligate_fs
from harness.reads import bam_from_sam
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.bam_splitting import find_record
from ligate_sink.reading.bam_stream import read_between
from ligate_sink.reading.inputs import InputFile


@pytest.mark.parametrize("count, length", [(6000, 100), (12, 300_000)])
def test_byte_ranges_split_a_file_at_its_records(count, length, tmp_path):
    rng = random.Random(count)
    sizes = [rng.randint(1, length) for _ in range(count)]
    lines = [
        f"r{n} 0 a {n + 1} 9 {size}M * 0 0 {''.join(rng.choices('ACGT', k=size))} *" for n, size in enumerate(sizes)
    ]
    path = bam_from_sam("\n".join(["@SQ SN:a LN:900000", *lines]), tmp_path / "reads.bam")
    with pysam.AlignmentFile(path) as file:
        offsets = [file.tell(), *(file.tell() for _ in file)][:-1]
    source = ligate_fs.open_source(path)
    file = InputFile.open(source)
    header, first = file.format.header, file.body
    assert (header.contigs, first) == (("a",), offsets[0])
    positions = [*range(0, source.size, source.size // 17), source.size]
    edges = [find_record(source, 1, first, position) for position in positions]
    assert edges == [next((at for at in offsets if at >> 16 >= position), source.size << 16) for position in positions]
    found = [some for split in itertools.pairwise(edges) for some in read_between(source, 1, *split)]
    assert [some.virtual(record) for some in found for record in range(len(some.record_at))] == offsets


def test_a_header_survives_encoding_and_asks_for_more_until_it_is_whole():
    header = BamHeader.from_text("@SQ\tSN:a\tLN:5\r\n@RG\tID:x\tDS:caf\udce9\n").with_sort_order("queryname")
    data = header.encode()
    assert BamHeader.decode(data + b"more", "") == (header, len(data))
    assert (header.sort_order, header.read_groups) == ("queryname", [{"ID": "x", "DS": "caf\udce9"}])
    assert all(BamHeader.decode(data[:size], "") is None for size in range(len(data)))


def test_a_range_may_end_at_an_end_block_within_the_file(tmp_path):
    body = struct.pack("<iiBBHHHIiii", 0, 5, 2, 60, 4681, 0, 4, 1000, -1, -1, 0) + b"r\0" + bytes(1500)
    block = bgzf.deflate((struct.pack("<I", len(body)) + body) * 40, 0)[0].tobytes()
    (tmp_path / "joined").write_bytes(8 * block + bgzf.EOF_BLOCK + 4 * block + bgzf.EOF_BLOCK)
    found = read_between(ligate_fs.open_source(tmp_path / "joined"), 1, 0, 8 * len(block) << 16)
    assert sum(len(records.record_at) for records in found) == 320

"""The compiled ways between SAM and BAM give just what htslib gives, or else give up."""

import random
from unittest import mock

import pytest

from harness.sink import sam_header, sam_lines
from ligate_fs.errors import InputError
from ligate_sink.conversion import bam_table, sam
from ligate_sink.formats.bam import decoding as bam_decoding
from ligate_sink.formats.bam import encoding as bam_encoding
from ligate_sink.formats.bam.format import BamFormat

HEADER = BamFormat.of(sam_header())
NUMBERS = "\t".join(
    f"X{at:x}:i:{value}"
    for at, value in enumerate([0, 255, 256, 65535, 65536, 2**32 - 1, -1, -128, -129, -32768, -32769, -(2**31)])
)
USUAL = [
    *sam_lines(30),
    f"a\t99\tchr10\t16384\t255\t1S2=1X3D1I2N1P4H\t=\t7\t-2000\tNACG=\t!~#5I\t{NUMBERS}\tXA:A:x\tXE:Z:\tXZ:Z:a b\n",
    "b\t353\tchr1\t1\t0\t5M\tchrUn\t9\t0\t*\t*\n",
    "c\t69\tchr2\t9\t0\t*\t=\t9\t0\tACG\t*\n",
    "d\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\n",
]


def by_htslib(text):
    with mock.patch.object(bam_encoding, "encode", lambda *_: (b"", 0)):
        return b"".join(map(bytes, sam.from_sam(text, HEADER.header, "in")))


def table(data, compiled):
    records = HEADER.scan(data, "in")
    with mock.patch.object(bam_decoding, "decode", bam_decoding.decode if compiled else lambda *_: None):
        return bam_table.to_batch(data[: records.size], records, HEADER.header, "in")


def mutated(rng, data, alphabet):
    at = rng.randrange(len(data))
    return data[:at] + bytes(rng.choices(alphabet, k=rng.choice([0, 1, 1, 2]))) + data[at + rng.choice([0, 1, 1]) :]


def test_usual_reads_are_all_compiled():
    text = "".join(USUAL).encode()
    data, end = bam_encoding.encode(text, HEADER.header.contigs)
    assert (data.tobytes(), end) == (by_htslib(text), len(text))
    assert bam_decoding.decode(data, HEADER.scan(data, "in").offsets)
    assert table(data, True) == table(data, False)


@pytest.mark.parametrize("seed", range(2))
def test_fuzzing_lines(seed):
    rng, coded = random.Random(seed), 0
    for _ in range(4000):
        line = mutated(rng, rng.choice(USUAL[-6:]).encode(), b"\t\t\n\r\0 *=:-+0019AMZifa\xff")
        data, end = bam_encoding.encode(line, HEADER.header.contigs)
        if end:
            assert data.tobytes() == by_htslib(line[:end]), line
            coded += 1
    assert coded > 500


@pytest.mark.parametrize("seed", range(2))
def test_fuzzing_records(seed):
    rng, decoded = random.Random(seed), 0
    originals = [by_htslib(line.encode()) for line in USUAL[-6:]]
    for _ in range(1500):
        body = mutated(rng, rng.choice(originals)[4:], b"\0\1\2\t\n*AZcCsSiIfB\x7f\xff")
        data = len(body).to_bytes(4, "little") + body
        try:
            records = HEADER.scan(data, "in")
        except InputError:
            continue
        if records.size and bam_decoding.decode(data, records.offsets):
            assert table(data, True) == table(data, False), data
            decoded += 1
    assert decoded > 100

"""BGZF against Python's gzip, and its answers to damage."""

import contextlib
import gzip
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ligate_fs
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.reading import text
from ligate_sink.reading.blocks import find_block, read_inflated, require_eof_marker

DATA = random.Random(0).randbytes(150_000) + b"ACGT" * 60_000
PACKED = bgzf.compress(DATA)


def source_of(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return ligate_fs.open_source(tmp_path / "file")


@pytest.mark.parametrize("level", [0, 1, 2, 6, 12])
@pytest.mark.parametrize("size", [0, 1, bgzf.BLOCK_DATA, bgzf.BLOCK_DATA + 1, 200_000])
def test_round_trip(size, level):
    packed = bgzf.compress(DATA[:size], level)
    assert gzip.decompress(packed) == bgzf.inflate(packed, "f").tobytes() == DATA[:size]


def test_other_subfields_may_precede_the_size():
    block = bgzf.deflate(b"hello")[0].tobytes()
    size = int.from_bytes(block[16:18], "little") + 5
    odd = block[:10] + b"\x0b\0XY\1\0!BC\2\0" + size.to_bytes(2, "little") + block[18:]
    assert bgzf.inflate(odd, "f").tobytes() == b"hello"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, len(DATA)), min_size=2, max_size=2).map(sorted))
def test_reading_between_virtual_offsets(tmp_path_factory, span):
    source = source_of(tmp_path_factory.mktemp("bgzf"), PACKED)
    begin, end = bgzf.scan(PACKED, "f").virtual(np.array(span)).tolist()
    assert b"".join(map(bytes, read_inflated(source, begin, end, 1))) == DATA[span[0] : span[1]]


def test_finding_a_block_is_not_fooled_by_stored_blocks(tmp_path):
    packed = bgzf.compress(bgzf.compress(DATA[:500]) * 700, level=0)
    source, starts = source_of(tmp_path, packed), bgzf.scan(packed, "f").starts
    for position in [*range(1, len(packed), 37_003), len(packed) - 28, len(packed) - 27]:
        assert find_block(source, position) == starts[np.searchsorted(starts, position)]


def test_damage_is_named(tmp_path):
    for data, message in (PACKED[:-40], "truncated"), (gzip.compress(DATA), "ordinary gzip"), (DATA, "not BGZF"):
        with pytest.raises(InputError, match=message):
            bgzf.inflate(data, "f")
        with pytest.raises(InputError, match=message):
            require_eof_marker(source_of(tmp_path, data))
    with pytest.raises(InputError, match="truncated"):
        list(text.all_text(source_of(tmp_path, gzip.compress(DATA)[:-9])))
    with pytest.raises(ValueError, match="do not fit"):
        bgzf.inflate_into(PACKED, bgzf.scan(PACKED, "f"), np.empty(10, np.uint8), "f")


def test_fuzzing_gives_the_data_or_an_error():
    rng, starts = random.Random(1), bgzf.scan(PACKED, "f").starts.tolist()
    for _ in range(400):
        data = bytearray(PACKED)
        for _ in range(rng.randint(1, 3)):
            near_a_header = (rng.choice(starts) + rng.randint(-9, 20)) % len(data)
            data[rng.choice([near_a_header, rng.randrange(len(data))])] = rng.choice([0, 255, rng.randrange(256)])
        with contextlib.suppress(InputError):
            assert bgzf.inflate(data, "f").tobytes() == DATA


def test_text_that_packs_well_is_inflated_a_little_at_a_time(tmp_path):
    data = b"0/0\t" * (10 << 20)
    packed, blocks = bgzf.deflate(data)
    (tmp_path / "text.gz").write_bytes(packed.tobytes() + bgzf.EOF_BLOCK)
    begin, end = blocks.virtual(np.array([5, len(data) - 3])).tolist()
    pieces = [piece.tobytes() for piece in read_inflated(ligate_fs.open_source(tmp_path / "text.gz"), begin, end)]
    assert b"".join(pieces) == data[5:-3]
    assert max(map(len, pieces)) < 9 << 20

"""Damaged BAM files give a clear error or a result, and never a crash, a hang or a read outside an array."""

import gzip
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from harness.reads import all_reads, bam_from_sam, load_bam, local_work, split_records, tangled_sam
from ligate.duplicates.marking import find_duplicates
from ligate.duplicates.options import DuplicateOptions
from ligate.reads.inputs import open_reads
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf

ROUNDS = int(os.environ.get("LIGATE_FUZZ_ROUNDS", "150"))
EXTREMES = [b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\0\0", b"\0", b"\xff", b"B", b"Z", b"CGBI"]


def process(path, rng):
    with local_work(f"{path}.out") as work:
        reads = open_reads(path, work, shard_size=rng.choice([None, 800]), drop_malformed=rng.random() < 0.5)
        found = find_duplicates(reads, DuplicateOptions(duplicate_tagging_policy="All"), work, lambda b: b.count)
        batch = all_reads(found.reads, found.marks)
        assert batch.count - found.dropped == found.count == (found.visited or 0)
        return split_records(batch)


@pytest.mark.parametrize("order", ["coordinate", "unsorted"])
def test_damaged_records(order, tmp_path):
    rng, path = random.Random(order), bam_from_sam(tangled_sam(1, molecules=12, order=order), tmp_path / "reads.bam")
    plain, (header, batch) = gzip.decompress(path.read_bytes()), load_bam(path)
    starts = [0, 4, len(header.text), *(batch.record_at + len(header.encode())).tolist()]
    refused = 0
    for _ in range(ROUNDS):
        data = bytearray(plain)
        for _ in range(rng.randint(1, 2)):
            at = rng.choice(starts) + rng.choice([rng.randrange(0, 36, 4), rng.randrange(140)])
            patch = rng.choice([*EXTREMES, rng.randbytes(1), rng.randbytes(4)])
            data[at : at + len(patch)] = patch
        path.write_bytes(bgzf.compress(data[: rng.choice([len(data)] * 9 + [rng.randrange(len(data))])]))
        try:
            process(path, rng)
        except InputError as error:
            assert "reads.bam" in str(error)
            refused += 1
    assert ROUNDS / 10 < refused < ROUNDS


def test_damaged_blocks_and_indexes_never_change_the_result(tmp_path):
    path = bam_from_sam(tangled_sam(1, molecules=250), tmp_path / "reads.bam", index=True)
    rng, expected, refused = random.Random(1), process(path, random.Random(1)), 0
    for _ in range(ROUNDS // 3):
        victim = rng.choice([path, tmp_path / "reads.bam.bai"])
        data = victim.read_bytes()
        at = rng.randrange(len(data))
        victim.write_bytes(data[:at] + rng.randbytes(1) + data[at + rng.choice([1, 1, 1, 500]) :])
        try:
            assert process(path, random.Random(1)) == expected
        except InputError:
            refused += 1
        victim.write_bytes(data)
    assert refused


@pytest.mark.slow
def test_all_of_this_folder_with_bounds_checked():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "LIGATE_FUZZ_ROUNDS": "1500"}
    subprocess.run([sys.executable, "-m", "pytest", "-qx", Path(__file__).parent], env=environment, check=True)

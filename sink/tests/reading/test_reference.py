import contextlib
import gzip
import pickle
import random

import pysam
import pytest

import ligate_fs
from harness.recalibration import random_bases, write_fasta
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf, fasta
from ligate_sink.reading.reference import open_reference
from ligate_sink.writing.jobs import ending

GENOME = {"one": random_bases(150_001), "empty": "", "HLA-A*01:01": "acgtRYnN", "last": random_bases(120, 2)}
CLEAN = {**GENOME, "HLA-A*01:01": "ACGTNNNN"}


def contents(reference):
    reference = pickle.loads(pickle.dumps(reference))
    return {
        name: reference.fetch(name, 0, size).tobytes().decode()
        for name, size in zip(reference.names, reference.lengths)
    }


SAVED = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "no final newline": bytes.rstrip,
    "blank lines": lambda text: b"\n" + text.replace(b"\n>", b"\n\n>") + b"\n\n",
    "trailing spaces": lambda text: text.replace(b"\n", b"  \n"),
    "uneven lines": lambda text: text[:500] + b"\n\n" + text[500:],
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bgzf.compress])
def test_every_way_of_saving_reads_the_same(tmp_path, saved, pack):
    path = write_fasta(tmp_path / "ref.fa", GENOME)
    path.write_bytes(pack(SAVED[saved](path.read_bytes())))
    reference = open_reference(path)
    assert contents(reference) == CLEAN
    for start in (0, 59, 60, 61, 65_000, 149_900):
        assert reference.fetch("one", start, start + 101).tobytes().decode() == GENOME["one"][start : start + 101]
    assert list(tmp_path.iterdir()) == [path]


def test_a_gzipped_reference_is_staged_and_stays_small(tmp_path):
    path = write_fasta(tmp_path / "ref.fa", GENOME)
    path.write_bytes(gzip.compress(path.read_bytes()))
    with ending(ligate_fs.Job.start(tmp_path / "out")) as job:
        reference = open_reference(path, job=job)
        assert contents(reference) == CLEAN
        assert len(pickle.dumps(reference)) < 3000


def test_positions_outside_the_contig_are_n(tmp_path):
    reference = open_reference(write_fasta(tmp_path / "ref.fa", {"c": "ACGT"}))
    assert reference.fetch("c", -2, 6).tobytes() == b"NNACGTNN"
    assert reference.fetch("c", 9, 11).tobytes() == b"NN"


@pytest.mark.parametrize("pack", [bytes, bgzf.compress])
def test_side_files_spare_the_scan(tmp_path, moto_store, pack):
    path = write_fasta(tmp_path / "ref.fa", {"a": random_bases(40_000) * 200, "b": "ACGT" * 50})
    path.write_bytes(pack(path.read_bytes()))
    pysam.faidx(str(path))
    for file in tmp_path.iterdir():
        moto_store.client.put_object(Bucket=moto_store.bucket, Key=file.name, Body=file.read_bytes())
    before = ligate_fs.traffic()
    reference = open_reference(f"s3://{moto_store.bucket}/ref.fa", moto_store.options)
    assert reference.fetch("b", 1, 5).tobytes() == b"CGTA"
    assert (ligate_fs.traffic() - before).bytes_read < path.stat().st_size / 4


@pytest.mark.parametrize("pack", [bytes, bgzf.compress])
@pytest.mark.parametrize("change", ["renamed", "longer", "shorter", "added", "rewrapped", "garbage"])
def test_stale_side_files_are_ignored(tmp_path, pack, change):
    old = {"a": random_bases(200_000), "b": random_bases(130, 2)}
    new = {
        "renamed": {"x": old["a"], "b": old["b"]},
        "longer": {**old, "b": old["b"] + "A"},
        "shorter": {**old, "b": old["b"][:-1]},
        "added": {**old, "c": "ACGT"},
    }.get(change, old)
    path = tmp_path / "ref.fa"
    path.write_bytes(pack(write_fasta(path, old).read_bytes()))
    pysam.faidx(str(path))
    path.write_bytes(pack(write_fasta(path, new, 70 if change == "rewrapped" else 60).read_bytes()))
    for suffix in (".fai", ".gzi") * (change == "garbage"):
        (tmp_path / f"ref.fa{suffix}").write_bytes(b"\xff\x00 1 2")
    assert contents(open_reference(path)) == new


def test_a_stale_entry_among_many_is_caught_when_used(tmp_path):
    genome = {f"c{number:03}": "ACGT" for number in range(200)}
    path = write_fasta(tmp_path / "ref.fa", genome)
    pysam.faidx(str(path))
    path.write_bytes(path.read_bytes().replace(b"c101", b"x101"))
    with pytest.raises(InputError, match=r"fai does not describe c101"):
        open_reference(path).fetch("c101", 0, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"@read\nACGT\n+\nIIII\n", "not a FASTA"),
        (b">a\nAC\n>a\nGT\n", "two sequences called a"),
        (b">\nAC\n", "has no name"),
        (b">a\nAC1T\n", "'1' at a:3"),
        (bgzf.compress(b">a\nACGT\n")[:-28], "truncated"),
        (gzip.compress(b">a\nACGT\n", mtime=0)[:-4], "truncated"),
    ],
)
def test_bad_files_are_refused(tmp_path, content, message):
    (tmp_path / "ref.fa").write_bytes(content)
    with pytest.raises(InputError, match=message):
        contents(open_reference(tmp_path / "ref.fa"))


def test_the_scan_is_right_or_declines_however_the_text_is_cut():
    rng = random.Random(1)
    accepted = 0
    for _ in range(3000):
        lines = rng.choices(["ACGT\n", "ACGT\r\n", "AC\n", "\n", "ACGTA\n", "AC T\n", ">"], [30, 1, 2, 1, 1, 1, 5], k=8)
        text = "".join([">s\n", *(f">s{at} d\n" if line == ">" else line for at, line in enumerate(lines))]).encode()
        step = rng.randint(1, 40)
        contigs = fasta.scan((text[at : at + step] for at in range(0, len(text), step)), "ref.fa")
        if contigs is not None:
            accepted += 1
            found = [bytes(text[contig.byte_of(at)] for at in range(contig.length)) for contig in contigs]
            assert found == [b"".join(record.partition(b"\n")[2].split()) for record in text.split(b">")[1:]]
    assert accepted > 500


@pytest.mark.parametrize("suffix", ["", ".fai", ".gzi"])
def test_damage_gives_the_right_bases_or_an_error(tmp_path, suffix):
    genome, rng = {"a": random_bases(70_000), "b": random_bases(100, 2)}, random.Random(1)
    path = write_fasta(tmp_path / "ref.fa", genome)
    path.write_bytes(bgzf.compress(path.read_bytes()))
    pysam.faidx(str(path))
    victim = tmp_path / f"ref.fa{suffix}"
    sound = victim.read_bytes()
    for _ in range(100):
        damaged = bytearray(sound)
        damaged[rng.randrange(len(sound))] = rng.choice(b"0123456789\t\n-\0\xff")
        victim.write_bytes(damaged)
        with contextlib.suppress(InputError):
            assert contents(open_reference(path)) == genome

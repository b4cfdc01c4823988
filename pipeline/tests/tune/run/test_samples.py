import collections
import gzip
import itertools

import pytest

from harness.tuning import computed, fasta, fastq, numbers, write_pipeline
from ligate.tune import Tuner
from ligate.tune.run import sampling
from ligate_fs.errors import InputError


def drawn(folder, name, data, size, seed=0, **top):
    (folder / name).write_bytes(data)
    with Tuner(write_pipeline(folder, name, "cat", **top)) as tuner:
        return tuner.read(tuner.run(sample=size, seed=seed))


def test_a_sample_is_exact_seeded_and_nested(tmp_path):
    def lines(size, seed=0, **top):
        return drawn(tmp_path, "in.txt", numbers(3000), size, seed, **top).split()

    assert len(set(lines(777))) == len(lines(777)) == 777
    assert lines(777) == lines(1234)[:777] == lines(777, batch_size=500)
    assert len(set(lines(777)) & set(lines(777, seed=1))) < 300
    assert lines(5000) == numbers(3000).split()


def test_every_order_is_equally_likely():
    counts = collections.Counter(tuple(sampling.random_order(4, seed)) for seed in range(12_000))
    assert len(counts) == 24
    assert sum((count - 500) ** 2 / 500 for count in counts.values()) < 49.7  # chi-squared, 23 degrees, p = 0.001


def test_a_seed_means_the_same_records_in_every_version():
    assert list(itertools.islice(sampling.random_order(1000, 7), 4)) == [687, 71, 509, 860]


@pytest.mark.parametrize(
    ("name", "data", "mark"), [("in.fa", fasta(60), b">r"), ("in.fq", fastq(60), b"@r")], ids=["fa", "fq"]
)
def test_how_a_file_was_saved_does_not_change_its_sample(tmp_path, name, data, mark):
    clean = drawn(tmp_path, name, data, 59, batch_size=700)
    assert sorted(clean.split(mark)) == sorted(
        record for record in data.split(mark) if mark + record in clean or not record
    )
    windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    for saved in (
        data[:-1],
        data + b"\n\n",
        data.replace(b"\n", b"\r\n", 6),
        windows,
        windows[:-2],
        gzip.compress(data),
    ):
        assert drawn(tmp_path, name, saved, 59, batch_size=700).replace(b"\r", b"").replace(b"\n\n\n", b"\n") == clean


def test_a_sample_of_a_sorted_format_keeps_its_header_and_its_order(tmp_path):
    header = b"##fileformat=VCFv4.2\n#CHROM\n"
    data = header + b"".join(b"c\t%d\t.\tA\tG\t.\t.\t.\n" % number for number in range(900)) + b"  \n\n" * 300
    found = drawn(tmp_path, "in.vcf", data, 300)
    places = [int(line.split()[1]) for line in found.removeprefix(header).splitlines()]
    assert len(places) == 300 and places == sorted(set(places))


def test_a_growing_sample_runs_only_its_new_records(tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(9000))
    with Tuner(write_pipeline(tmp_path, "in.txt", "sh -c 'tee -a seen'")) as tuner:
        tuner.run(sample=2000)
        tuner.run(sample=4000)
        assert len((tmp_path / "seen").read_text().split()) == 4000
        assert computed(tuner.run(sample=1000)) == [0]
        assert tuner.read(tuner.run()) == numbers(9000)


@pytest.mark.parametrize("shared", [100_000, 3000])
def test_a_full_run_reuses_a_sample_if_order_does_not_matter(tmp_path, monkeypatch, shared):
    monkeypatch.setattr(sampling, "SHARED_WITH_SAMPLES", shared)
    (tmp_path / "in.txt").write_bytes(numbers(5000))
    with Tuner(
        write_pipeline(tmp_path, "in.txt", "sh -c 'tee -a seen'", ordered=False, batch_size=9000), workers=1
    ) as tuner:
        tuner.run(sample=2000)
        assert sorted(tuner.read(tuner.run()).split()) == sorted(numbers(5000).split())
    assert len((tmp_path / "seen").read_text().split()) == 5000


@pytest.mark.parametrize("size", [0, -1, 1.5])
def test_a_sample_needs_a_size(tmp_path, size):
    with pytest.raises(InputError, match="whole number from 1"):
        drawn(tmp_path, "in.txt", numbers(9), size)

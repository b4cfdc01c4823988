import contextlib
import gzip
import pickle
import random

import pytest

from harness.reads import batch_from_sam
from ligate.intervals import Intervals, read_intervals
from ligate_fs.errors import InputError

NAMES, LENGTHS = ["chr1", "chr2", "HLA-A*01:01"], [5000, 300, 40]


def read(*include, exclude=(), padding=0, **more):
    return pickle.loads(pickle.dumps(read_intervals(include, exclude, padding, NAMES, LENGTHS, **more)))


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("chr2", (1, 0, 300)),
        ("chr1:10", (0, 9, 10)),
        ("chr1:1,000-2,000", (0, 999, 2000)),
        ("chr2:101+", (1, 100, 300)),
        ("HLA-A*01:01", (2, 0, 40)),
        ("HLA-A*01:01:3-4", (2, 2, 4)),
    ],
)
def test_regions(text, span):
    assert read(text).spans == [span]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bed", "chr2\t0\t5\nchr1\t9\t15\tgene\nchr1\t15\t20\nchr1\t70\t70\n"),
        ("a.BED", "\ufefftrack name=x\r\nchrom\tstart\tend\r\n# note\r\n\r\nchr1 9 20\r\nchr2  0  5"),
        ("a.bed.gz", "chr1\t9\t20\rchr2\t0\t5\r"),
        ("a.bed", "Exome targets, May 2024\n\nChromosome;Start;End\nchr1;9.0;20,0;a b\n;;;\nchr2;0;5\n"),
        ("a.bed", '"chrom","chromStart","chromEnd"\n"chr1","9","20"\n"chr2", "0", "5",,\n'),
        ("a.list", 'Region\n"chr1:10-20"\nchr2:1-5,,\n'),
        ("a.interval_list", "@HD\tVN:1.6\n@SQ\tSN:chr1\tLN:5000\nchr1\t10\t20\t+\tx\nchr2\t1\t5\t-\t.\n"),
        ("a.list", "chr1:10-20\n\n chr2:1 - 5 \n"),
        ("a.intervals", "chr1:10-20\nchr2:1-5\n"),
        ("a.vcf", "#CHROM\nchr1\t10\t.\tA\t<DEL>\t.\t.\tCIEND=3;END=20\nchr2\t1\t.\tACGTA\tA\t.\t.\t.\n"),
    ],
)
def test_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert read(tmp_path / name).spans == [(0, 9, 20), (1, 0, 5)]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.bed", "chr1\t1 250\t1 580\n"), ("a.bed", "chr1 1,250 1,580\n"), ("a.intervals", "chr1\t1 251\t1 580\t+\t.")],
)
def test_grouped_digits_are_one_number(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read(tmp_path / name).spans == [(0, 1250, 1580)]


@pytest.mark.parametrize("text", ["chr1\t1\t100\t1\t800", "chr1;1;100;1;800", "chr1 1 100 gene 800", "chr1,1,100,2"])
def test_small_numbers_after_the_end_are_other_columns(tmp_path, text):
    (tmp_path / "a.bed").write_text(text)
    assert read(tmp_path / "a.bed").spans == [(0, 1, 100)]


def test_padding_exclusion_and_intersection():
    assert read() is None
    assert read("chr2:5-295", padding=10, exclude=["chr2:101-200"]).spans == [(1, 0, 100), (1, 200, 300)]
    assert read(exclude=["chr1", "chr2:11+"], exclusion_padding=2).spans == [(1, 0, 8), (2, 0, 40)]
    assert read("chr1:1-50", "chr1:41-90", set_rule="INTERSECTION").spans == [(0, 40, 50)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("1:5-6", None, r"(?s)intervals: 1\n.*reads: chr1, chr2.*differently \(1 and chr1\)"),
        ("chr2:1-301", None, "past the end of chr2, which has 300"),
        ("chr2:0-5", None, "count from 1"),
        ("chr2:9-5", None, "ends before it starts"),
        ("chr2:1e3", None, "expected a contig, chr2:START-END"),
        ("a.txt", "chr1", "must end in .bed"),
        ("a.bed", "", "No part of the genome"),
        ("a.bed", "chr1\t1\t2\nchr1\t1.5\t9", r"a.bed, line 2: expected a whole number in column 2.*'1.5'"),
        ("a.bed", "chr1\t1 2\t15 800\nchr2\t1\t2", "line 1: expected a whole number"),
        ("a.bed", "chr1 1 100 1 800", "line 1: its positions may have thousands separators"),
        ("a.bed", "chr1 5 9 2\nchr1 1 100 1 800 exon", "line 2: its positions may have thousands separators"),
        ("a.bed", "chr1, 1,100, 1,800", "line 1: its positions may have thousands separators"),
        ("a.bed", "chr1\t1.000\t2.000", "line 1: expected a whole number"),
        ("a.bed", "chr1:1-20\nchr2\t1\t2", "line 1: expected a contig, a start and an end"),
        ("a.bed", "chr1\t1\t2\nsee above\n", "line 2: expected a contig, a start and an end"),
        ("a.bed", "c\0h\0r\0", "UTF-16"),
        ("a.list", "chr1\t1\t2", "count from 0 or 1"),
        ("a.interval_list", "@SQ\tSN:chr1\tLN:4999\n", "4,999 bases long here but 5,000"),
    ],
)
def test_refusals(tmp_path, name, text, message):
    if text is not None:
        (name := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(name)


def test_reads_that_overlap():
    _, batch = batch_from_sam("""
        @SQ SN:chr1 LN:5000
        before 0 chr1 6 60 4M * 0 0 ACGT *
        touches 0 chr1 7 60 4M * 0 0 ACGT *
        placed 69 chr1 20 0 * = 20 0 ACGT *
        after 0 chr1 21 60 4M * 0 0 ACGT *
        unplaced 4 * 0 0 * * 0 0 ACGT *
    """)
    assert read("chr1:10-20").overlaps(batch).tolist() == [False, True, True, False, False]
    assert read("unmapped").overlaps(batch).tolist() == [False, False, False, False, True]


def test_operations_agree_with_sets_of_positions():
    rng = random.Random(1)

    def points(spans):
        return {(contig, at) for contig, start, end in spans for at in range(start, end)}

    for _ in range(300):
        one, two = (
            [(rng.randrange(2), (at := rng.randrange(40)), at + rng.randrange(9)) for _ in range(rng.randrange(7))]
            for _ in range(2)
        )
        left, right = Intervals.of(one), Intervals.of(two)
        assert points((left | right).spans) == points(one) | points(two)
        assert points((left - right).spans) == points(one) - points(two)
        assert points((left & right).spans) == points(one) & points(two)
        assert points(left.within(1, 10, 30)) == points(one) & points([(1, 10, 30)])


@pytest.mark.parametrize("suffix", ["bed", "list", "vcf"])
def test_nonsense_gives_spans_inside_the_genome_or_an_error(tmp_path, suffix):
    rng, path = random.Random(1), tmp_path / f"a.{suffix}"
    words = ["chr2", "@SQ", "SN:chr2", "LN:", "END=", *"\t\t\t\t\t :-+,.#\n\u0663\xb2", "0", "7", "299", "9" * 5000]
    for _ in range(500):
        path.write_text("chr2" + "".join(rng.choices(words, k=rng.randrange(16))))
        with contextlib.suppress(InputError):
            assert all(0 <= start < end <= LENGTHS[contig] for contig, start, end in read(path).spans)


def test_a_file_in_the_working_folder_is_not_taken_for_a_contig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exome.txt").write_text("chr1\t0\t10\n")
    (tmp_path / "chr2").touch()
    with pytest.raises(InputError, match=r"exome\.txt: an interval file must end in"):
        read("exome.txt")
    assert list(read("chr2").spans) == [(1, 0, 300)]

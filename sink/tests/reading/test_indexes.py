"""Parsing htslib's indexes, and surviving damaged ones."""

import gzip
import random
from pathlib import Path

import pysam
import pytest

import ligate_fs
from harness.sink import (
    CONTIGS,
    assert_index_agrees,
    random_regions,
    sam_header,
    sam_lines,
    vcf_header,
    vcf_lines,
    write_shard,
)
from ligate_fs.errors import InputError
from ligate_sink import merge
from ligate_sink.formats.indexes.parsing import parse_index
from ligate_sink.formats.regions import Region
from ligate_sink.reading.indexes import UnfitIndexError, find_index
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.splits import plan_splits, read_split
from ligate_sink.reading.text import region_text


@pytest.mark.parametrize("kind", [True, "csi"])
def test_a_region_holds_what_tabix_finds(tmp_path, kind):
    path = write_shard(tmp_path / "in.vcf.gz", vcf_header(), vcf_lines(3000), kind)
    source, tabix = (
        ligate_fs.open_source(path),
        pysam.TabixFile(path, index=path + (".tbi" if kind is True else ".csi")),
    )
    index = find_index(source)
    for region in random_regions(CONTIGS, 100):
        lines = b"".join(region_text(source, index, *region)).decode().splitlines()
        wanted = list(tabix.fetch(*region))
        assert [line for line in lines if line in set(wanted)] == wanted
        assert all(line.startswith(region[0] + "\t") for line in lines)
    assert not list(region_text(source, index, "unknown"))


def test_counts_of_a_bai(tmp_path):
    path = write_shard(tmp_path / "in.bam", sam_header(), sam_lines(500))
    index = find_index(ligate_fs.open_source(path))
    expected = [(one.mapped, one.unmapped) for one in pysam.AlignmentFile(path).get_index_statistics()]
    assert ([index.counts(contig) for contig in range(len(CONTIGS))], index.unplaced) == (expected, 3)


@pytest.mark.parametrize(("indexed", "now"), [(9000, 0), (9, 9000)])
def test_an_index_of_a_longer_or_shorter_file_is_refused(tmp_path, indexed, now):
    path = write_shard(tmp_path / "in.vcf.gz", vcf_header(), vcf_lines(indexed))
    write_shard(path, vcf_header(), vcf_lines(now), index=False)
    with pytest.raises(InputError, match="stale"):
        find_index(ligate_fs.open_source(path))


@pytest.mark.parametrize("ending", [".vcf.gz.tbi", ".vcf.gz.csi", ".bam.bai", ".bam.csi"])
def test_fuzzing_gives_an_index_or_an_error(tmp_path, ending):
    contigs = {"a": 200_000, "b": 100_000}
    content = (
        (sam_header(contigs), sam_lines(40, 0, contigs))
        if "bam" in ending
        else (vcf_header(contigs), vcf_lines(40, 0, contigs))
    )
    path = write_shard(tmp_path / f"in{ending[:-4]}", *content, "csi" if "csi" in ending else True)
    file = Path(path + ending[-4:])
    whole = file.read_bytes() if "bai" in ending else gzip.decompress(file.read_bytes())
    rng, refused = random.Random(0), 0
    for attempt in range(400):
        data = bytearray(whole[: rng.choice([len(whole), len(whole), rng.randrange(5, len(whole))])])
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255])
        try:
            index = parse_index(bytes(data), "f")
        except InputError:
            refused += 1
            continue
        assert all(begin <= end for begin, end in index.chunks(0, 5, 150_000))
        if attempt % 8 == 0:
            file.write_bytes(data)
            assert merge(path, tmp_path / f"out{ending[:-4]}").size
    assert 100 < refused < 400


def test_a_bai_may_have_no_linear_index(tmp_path):
    contigs = {"a": 900_000}
    path = write_shard(tmp_path / "in.bam", sam_header(contigs), sam_lines(3000, 0, contigs))
    whole, data = find_index(ligate_fs.open_source(path)), Path(path + ".bai").read_bytes()
    at = len(data) - 8 - 8 * len(whole.linear(0))
    Path(path + ".bai").write_bytes(data[: at - 4] + bytes(4) + data[-8:])
    file = InputFile.open(ligate_fs.open_source(path))
    index, htslib = find_index(file.source), pysam.AlignmentFile(path)
    reads = [(read.query_name, read.reference_start, read.reference_end) for read in htslib if read.reference_id == 0]
    for _, start, end in random_regions(contigs, 8):
        regions = [Region("a", start, end)]
        batches = (
            one for split in plan_splits(file, 1 << 20, regions, index) for one in read_split(file, split, regions)
        )
        expected = [name for name, first, last in reads if first < end and (last or first + 1) > start]
        assert [name for batch in batches for name in batch["qname"].to_pylist()] == expected
    assert_index_agrees(merge(path, tmp_path / "out.bam").url, contigs)


@pytest.mark.parametrize("name", ["in.bam", "in.vcf.gz"])
def test_an_index_fits_only_its_own_file(tmp_path, name):
    header, make = (sam_header(), sam_lines) if name == "in.bam" else (vcf_header(), vcf_lines)
    lines = make(2000)
    moved = [line.replace("chr10\t", "chrUn\t").replace("chr1\t", "chr2\t") for line in lines]
    for indexed, now in (lines, lines[1:]), (lines[:-9], lines), (lines, make(2000, 1)), (lines, moved), ([], lines):
        path = write_shard(tmp_path / name, header, indexed)
        assert find_index(ligate_fs.open_source(path)) is not None
        write_shard(path, header, now, index=False)
        with pytest.raises(UnfitIndexError, match=name):
            find_index(ligate_fs.open_source(path))


def test_the_index_of_a_bed_file_or_of_crlf_text_fits(tmp_path):
    crlf = (vcf_header() + "".join(vcf_lines(900))).replace("\n", "\r\n")
    for preset, text in ("bed", "#title\na\t0\t5\na\t16384\t16390\nb\t7\t9\n"), ("vcf", crlf):
        (tmp_path / preset).write_bytes(text.encode())
        assert find_index(ligate_fs.open_source(pysam.tabix_index(str(tmp_path / preset), preset=preset))).names

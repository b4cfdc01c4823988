"""Reading by splits and regions into Arrow batches, and writing those back."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pysam
import pytest

import ligate_fs
from harness.sink import (
    CONTIGS,
    random_regions,
    sam_header,
    sam_lines,
    sam_of,
    text_of,
    vcf_header,
    vcf_line,
    vcf_lines,
    write_shard,
)
from ligate_fs.errors import InputError
from ligate_sink import write_bam, write_vcf
from ligate_sink.formats import bgzf
from ligate_sink.formats.regions import Region, parse_regions
from ligate_sink.reading.indexes import find_index
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.splits import plan_splits, read_split

HEADER = vcf_header()


def read(path, size=1 << 20, regions=None):
    """Each split's batches."""
    file = InputFile.open(ligate_fs.open_source(path))
    splits = plan_splits(file, size, regions, find_index(file.source))
    return [list(read_split(file, split, regions)) for split in splits]


def table(partitions):
    return pa.Table.from_batches(batch for partition in partitions for batch in partition)


@pytest.mark.parametrize("size", [9_000, 70_001, 1 << 30])
@pytest.mark.parametrize("store", [bytes, gzip.compress, bgzf.compress])
def test_splits_give_each_vcf_record_once(tmp_path, store, size):
    lines = vcf_lines(3000, filler=40)
    lines[1500] = lines[1500].replace("NOTE=", "NOTE=" + np.random.default_rng(0).bytes(100_000).hex())
    text = vcf_header(extra=f"##note={'x' * 150_000}\n") + "".join(lines)
    (tmp_path / "in").write_bytes(store(text.encode()))
    write_vcf(read(tmp_path / "in", size), tmp_path / "out.vcf.gz", HEADER)
    assert text_of(tmp_path / "out.vcf.gz") == HEADER + "".join(lines)


@pytest.mark.parametrize("size", [9_000, 70_001, 1 << 30])
def test_splits_give_each_bam_record_once(tmp_path, size):
    lines = sam_lines(6000)
    write_bam([lines], tmp_path / "in.bam", sam_header())  # its records straddle blocks, unlike htslib's
    write_bam(read(tmp_path / "in.bam", size), tmp_path / "out.bam", sam_header())
    assert sam_of(tmp_path / "out.bam") == lines


@pytest.mark.parametrize("index", [True, "csi", False])
def test_regions_give_what_htslib_gives(tmp_path, index):
    lines, reads = vcf_lines(3000), sam_lines(3000)
    vcf, bam = (
        write_shard(tmp_path / "in.vcf.gz", HEADER, lines, index),
        write_shard(tmp_path / "in.bam", sam_header(), reads, index),
    )
    variants = pysam.TabixFile(write_shard(tmp_path / "ref.vcf.gz", HEADER, lines))
    alignments = pysam.AlignmentFile(write_shard(tmp_path / "ref.bam", sam_header(), reads))
    for seed in range(6):
        regions = [
            Region(*region) for region in [*random_regions(CONTIGS, 3, seed), ("chr10", 0, 1 << 28 if seed else 1)]
        ]
        wanted = {line + "\n" for region in regions for line in variants.fetch(*region)}
        write_vcf(read(vcf, 10_000, regions), tmp_path / "out.vcf", HEADER)
        assert (tmp_path / "out.vcf").read_text() == HEADER + "".join(line for line in lines if line in wanted)
        names = {record.query_name for region in [*regions, ("*",)] for record in alignments.fetch(*region)}
        found = table(read(bam, 10_000, [*regions, Region("*", 0, 1)]))["qname"].to_pylist()
        assert found == sorted(names, key=lambda name: int(name[1:]))


def test_an_index_spares_reading(tmp_path):
    rng = np.random.default_rng(0)
    lines = [vcf_line("chr10", 200 * at, info=f"NOTE={rng.bytes(300).hex()}") for at in range(10_000)]
    path = write_shard(tmp_path / "in.vcf.gz", HEADER, lines)
    before = ligate_fs.traffic()
    assert table(read(path, regions=[Region("chr10", 1_900_000, 1_901_000)])).num_rows
    assert (ligate_fs.traffic() - before).bytes_read < ligate_fs.open_source(path).size / 5


def test_vcf_columns(tmp_path):
    lines = ["chr1\t5\trs1\tAC\tA,G\t1.50\ta;b\tEND=9\tGT\t0/1\t1/2\n", "chr1\t6\t.\tA\t.\t.\t.\t.\tGT\t.\t.\n"]
    header = vcf_header(samples="xy", extra="##FILTER=<ID=a>\n##FILTER=<ID=b>\n")
    rows = table(read(write_shard(tmp_path / "in.vcf.gz", header, lines))).to_pylist()
    assert list(rows[0].values()) == [
        "chr1",
        5,
        9,
        "rs1",
        "AC",
        ["A", "G"],
        1.5,
        ["a", "b"],
        "END=9",
        "GT",
        ["0/1", "1/2"],
        "1.50",
    ]
    assert list(rows[1].values()) == ["chr1", 6, 6, None, "A", [], None, [], None, "GT", [".", "."], None]
    write_vcf([[rows[0], rows[0] | {"qual": 7.0}, rows[1]]], tmp_path / "out.vcf", header)
    assert (tmp_path / "out.vcf").read_text() == header + lines[0] + lines[0].replace("1.50", "7") + lines[1]


def test_a_thousand_samples(tmp_path):
    header = vcf_header(samples=[f"s{number}" for number in range(1000)])
    lines = [vcf_line("chr1", position, 1000) for position in range(1, 300)]
    write_vcf(read(write_shard(tmp_path / "in.vcf.gz", header, lines), 2000), tmp_path / "out.vcf.gz", header)
    assert text_of(tmp_path / "out.vcf.gz") == header + "".join(lines)


def test_float_tags_keep_every_bit(tmp_path):
    line = "r\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\tde:f:0.123456789\tXB:B:f,16777215,1e-30\tXZ:Z:a:f:b"
    write_bam(read(write_shard(tmp_path / "in.bam", sam_header(), [line])), tmp_path / "out.bam", sam_header())
    before, after = (next(pysam.AlignmentFile(tmp_path / name)).get_tags() for name in ("in.bam", "out.bam"))
    assert after == before


def test_regions_as_people_type_them():
    contigs = {"1", "2", "HLA-A*01:01", "chr1"}
    regions = parse_regions("chr1:1,000-2,000, 1:5,2 HLA-A*01:01;HLA-A*01:01:7-\n*", contigs, "f")
    far = regions[2].end
    assert regions == [
        ("chr1", 999, 2000),
        ("1", 4, 5),
        ("2", 0, far),
        ("HLA-A*01:01", 0, far),
        ("HLA-A*01:01", 6, far),
        ("*", 0, far),
    ]
    for text, message in ("chr7", "not have"), ("1:9-2", "ends before"), (" ", "empty"), ("1:x", "expected"):
        with pytest.raises(InputError, match=message):
            parse_regions(text, contigs, "f")


def test_raw_reads_take_a_new_flag_or_mapq_but_no_new_place(tmp_path):
    lines = sam_lines(300)
    file = InputFile.open(ligate_fs.open_source(write_shard(tmp_path / "in.bam", sam_header(), lines)))
    rows = table(read_split(file, split, None, raw=True) for split in plan_splits(file, 1 << 20, None, None)).slice(5)
    assert rows.drop_columns("record") == table(read(file.source.url)).select(rows.column_names[:-1]).slice(5)
    changed = rows.set_column(0, "flag", pc.add(rows["flag"], 1024)).set_column(4, "mapq", pc.divide(rows["mapq"], 2))
    expected = [line.split("\t") for line in lines[5:]]
    expected = [[row[0], str(int(row[1]) + 1024), *row[2:4], str(int(row[4]) // 2), *row[5:]] for row in expected]
    assert [line.split("\t") for line in sam_of(write_bam(changed, tmp_path / "out.bam", sam_header()).url)] == expected
    for wrong, header, message in [
        (rows.set_column(2, "pos", pc.add(rows["pos"], 1)), sam_header(), "pos differs"),
        (rows, sam_header(dict(reversed(CONTIGS.items()))), "rname differs"),
        (rows.set_column(4, "mapq", pc.add(rows["mapq"], 200)), sam_header(), "cannot hold"),
    ]:
        with pytest.raises(InputError, match=message):
            write_bam(wrong, tmp_path / "out.bam", header)

"""write_vcf and write_bam on local files, with htslib as the referee."""

import functools
import gzip
import multiprocessing
import os
import pickle
import struct
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pysam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ligate_fs
from harness.sink import (
    CONTIGS,
    assert_index_agrees,
    cut,
    names_in,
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
from ligate_sink import UnsortedError, VcfOutput, write_bam, write_vcf
from ligate_sink.formats import bgzf
from ligate_sink.writing import packing
from ligate_sink.writing.output import Output

HEADER = vcf_header()
LONG_CONTIGS = {"small": 100_000, "wheat": 900_000_000}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 3000), st.integers(1, 12), st.sampled_from(["tbi", "csi"]))
def test_vcf_queries_agree_with_htslib(tmp_path_factory, seed, count, partitions, kind):
    path, lines = tmp_path_factory.mktemp("vcf") / "out.vcf.gz", vcf_lines(count, seed, filler=100)
    written = write_vcf(cut(lines, partitions, seed), path, HEADER, index=kind)
    assert text_of(path) == HEADER + "".join(lines)
    assert (written.records, written.size, written.indexes) == (count, path.stat().st_size, (f"{path}.{kind}",))
    assert_index_agrees(path, ending=f".{kind}", seed=seed)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 3000), st.integers(1, 12), st.sampled_from(["bai", "csi"]))
def test_bam_queries_agree_with_htslib(tmp_path_factory, seed, count, partitions, kind):
    path, lines = tmp_path_factory.mktemp("bam") / "out.bam", sam_lines(count, seed, unplaced=seed % 4)
    write_bam(cut(lines, partitions, seed), path, sam_header(), index=kind)
    assert sam_of(path) == lines
    assert_index_agrees(path, ending=f".{kind}", seed=seed)


def test_a_part_of_many_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(packing.Bgzf, "batch_bytes", 3000)
    lines = vcf_lines(2000)
    write_vcf([lines], tmp_path / "out.vcf.gz", HEADER)
    assert_index_agrees(tmp_path / "out.vcf.gz")


@pytest.mark.parametrize("sizes", [(0, 5, 5), (5, 0, 5), (5, 5, 0), (0, 0, 0), (0, 1, 0), ()])
def test_empty_partitions(tmp_path, sizes):
    def split(lines):
        return [lines[sum(sizes[:at]) : sum(sizes[: at + 1])] for at in range(len(sizes))]

    lines, reads = vcf_lines(sum(sizes)), sam_lines(sum(sizes), unplaced=0)
    write_vcf(split(lines), tmp_path / "out.vcf.gz", HEADER)
    write_bam(split(reads), tmp_path / "out.bam", sam_header())
    assert (text_of(tmp_path / "out.vcf.gz"), sam_of(tmp_path / "out.bam")) == (HEADER + "".join(lines), reads)
    for name in "out.vcf.gz", "out.bam":
        data = (tmp_path / name).read_bytes()
        assert data.index(bgzf.EOF_BLOCK) == len(data) - len(bgzf.EOF_BLOCK)
        assert_index_agrees(tmp_path / name)
    assert names_in(tmp_path) == ["out.bam", "out.bam.bai", "out.vcf.gz", "out.vcf.gz.tbi"]


def test_plain_vcf(tmp_path):
    lines = vcf_lines(50)[::-1]
    assert write_vcf(cut(lines, 3), tmp_path / "out.vcf", HEADER).indexes == ()
    assert (tmp_path / "out.vcf").read_text() == HEADER + "".join(lines)
    with pytest.raises(InputError, match="not compressed"):
        write_vcf([], tmp_path / "out.vcf", HEADER, index=True)


def test_long_contigs_get_a_csi(tmp_path):
    lines = vcf_lines(500, contigs=LONG_CONTIGS)
    for header in vcf_header(LONG_CONTIGS), vcf_header({}):
        assert write_vcf(cut(lines, 4), tmp_path / "out.vcf.gz", header).indexes == (f"{tmp_path}/out.vcf.gz.csi",)
        assert_index_agrees(tmp_path / "out.vcf.gz", LONG_CONTIGS, ".csi")
        with pytest.raises(InputError, match="use csi"):
            write_vcf([lines], tmp_path / "out.vcf.gz", header, index="tbi")
    write_bam(cut(sam_lines(500, contigs=LONG_CONTIGS), 4), tmp_path / "out.bam", sam_header(LONG_CONTIGS))
    assert_index_agrees(tmp_path / "out.bam", LONG_CONTIGS, ".csi")


def test_sbi_points_at_records(tmp_path):
    path, lines = tmp_path / "out.bam", sam_lines(9000)
    write_bam([lines[:100], [], lines[100:]], path, sam_header(), index=["bai", "sbi"])
    data = (tmp_path / "out.bam.sbi").read_bytes()
    magic, size, records, granularity, count = struct.unpack_from("<4sq32x3q", data)
    assert (magic, size, records, granularity) == (b"SBI\1", path.stat().st_size, len(lines), 4096)
    *offsets, end = struct.unpack_from(f"<{count}q", data, 68)
    assert end == size - len(bgzf.EOF_BLOCK) << 16
    with pysam.AlignmentFile(path) as file:
        assert [(file.seek(offset), next(file).query_name)[1] for offset in offsets] == ["r0", "r100", "r4196", "r8292"]


@pytest.mark.parametrize(
    ("partitions", "message"),
    [
        ([[("chr1", 9), ("chr1", 8)]], "partition 0 is not sorted: chr1:8 comes after chr1:9"),
        ([[("chr1", 1), ("chr2", 1), ("chr1", 2)]], "partition 0 is not sorted"),
        ([[("chr1", 9)], [], [("chr1", 8)]], "partition 0 and partition 2 .* chr1:8 comes after chr1:9"),
        ([[("chr1", 1)], [("chr2", 1)], [("chr1", 2)]], "partition 0 and partition 2 .* chr1 comes back"),
    ],
)
def test_unsorted_records_are_refused_only_with_an_index(tmp_path, partitions, message):
    lines = [[vcf_line(*place) for place in partition] for partition in partitions]
    with pytest.raises(UnsortedError, match=message):
        write_vcf(lines, tmp_path / "out.vcf.gz", HEADER)
    assert names_in(tmp_path) == []
    write_vcf(lines, tmp_path / "out.vcf.gz", HEADER, index=False)
    assert names_in(tmp_path) == ["out.vcf.gz"]


def test_a_bam_is_indexed_as_its_header_and_order_allow(tmp_path):
    path, lines = tmp_path / "out.bam", sam_lines(40)
    unplaced_first = [lines[-1:], lines[:-3]]
    for partitions in [lines[::-1]], [lines[20:-3], lines[:20]], unplaced_first:
        with pytest.raises(UnsortedError):
            write_bam(partitions, path, sam_header())
        assert write_bam([lines], path, sam_header(order="unknown")).indexes
        assert not write_bam(partitions, path, sam_header(order="unknown")).indexes
        assert names_in(tmp_path) == ["out.bam"]  # the older index is gone
    assert not write_bam([lines], path, sam_header(order="queryname")).indexes


def test_every_form_of_vcf_records_and_header(tmp_path):
    lines = [vcf_line("chr1", position).replace("50.00", "50") for position in (5, 6)]
    source = pysam.VariantFile(write_shard(tmp_path / "in.vcf.gz", HEADER, lines))
    columns = {"CHROM": ["chr1"] * 2, "POS": [5, 6], "REF": ["A"] * 2, "ALT": ["C"] * 2, "QUAL": [50.0] * 2}
    columns |= {"FILTER": ["PASS"] * 2, "FORMAT": ["GT"] * 2, "one": ["0/1"] * 2}
    table = pa.table(columns)
    forms = [
        lines,
        "".join(lines),
        "".join(lines).encode()[:-1],
        [line.rstrip() for line in lines],
        [line.replace("\n", "\r\n\r\n") for line in lines],
        [line.split() for line in lines],
        list(source),
        table,
        [pa.table(columns | {"ALT": [["C"]] * 2}).to_batches()[0].slice(at, 1) for at in (0, 1)],
        table.to_pylist(),
        pd.DataFrame(columns),
        pa.table({"line": lines}),
        lambda: iter(lines),
    ]
    for form in forms:
        write_vcf([form], tmp_path / "out.vcf.gz", HEADER)
        assert text_of(tmp_path / "out.vcf.gz") == HEADER + "".join(lines), form
    for header in HEADER.encode(), HEADER.splitlines(), "\ufeff" + HEADER.replace("\n", "\r\n"), HEADER[:-1] + "\t":
        write_vcf([], tmp_path / "out.vcf.gz", header)
        assert text_of(tmp_path / "out.vcf.gz") == HEADER
    write_vcf([], tmp_path / "out.vcf.gz", source.header)
    assert text_of(tmp_path / "out.vcf.gz") == str(source.header)


def test_every_form_of_bam_records_and_header(tmp_path):
    lines = sam_lines(30)
    source = pysam.AlignmentFile(write_shard(tmp_path / "in.bam", sam_header(), lines))
    reordered = pysam.AlignmentHeader.from_text(sam_header(dict(reversed(CONTIGS.items()))))
    names = ["qname", "flag", "rname", "pos", "mapq", "cigar", "rnext", "pnext", "tlen", "seq", "qual", "tags"]
    raw = gzip.decompress((tmp_path / "in.bam").read_bytes())
    forms = [
        "".join(lines),
        list(source),
        [pysam.AlignedSegment.fromstring(line.rstrip(), reordered) for line in lines],
        pa.table(dict(zip(names, zip(*(line.split() for line in lines))))),
        raw[raw.index(b"r0\0") - 36 :],
    ]
    for form, header in zip(forms, [source.header, source.header.to_dict(), *[sam_header()] * 3]):
        write_bam([form], tmp_path / "out.bam", header)
        assert sam_of(tmp_path / "out.bam") == lines


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("chr1 5 . A C . . . GT 0/1", "1 tab-separated columns, not 10"),
        (vcf_line("chr1", 5, samples=2), "11 tab-separated columns, not 10"),
        (vcf_line("chr1", "5.0"), "POS"),
        (vcf_line("chr1", 10**30), "POS"),
        (HEADER, "header line among the records"),
        (3.5, "holds a float"),
        ({"chrom": "chr1", "pos": 5}, "no column 'ref'"),
        ({"chrom": "chr1", "pos": None, "ref": "A"}, "null in the column 'pos'"),
        ({"chrom": "1", "pos": 1, "ref": "A", "alt": "C", "info": "a\tb", "one": "0"}, "'info' holds a tab"),
        ({"chrom": "1", "pos": 1, "ref": "A", "alt": "C", "samples": ["0\n" + vcf_line("1", 2)]}, "line break"),
    ],
)
def test_bad_vcf_records(tmp_path, record, message):
    with pytest.raises(InputError, match=f"partition 1.*{message}"):
        write_vcf([[], [record]], tmp_path / "out.vcf.gz", HEADER)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("r\t0\tchr7\t1\t60\t1M\t*\t0\t0\tA\tI", "no contig chr7"),
        ("r\t1\tchr1\t1\t60\t1M\tchr7\t1\t0\tA\tI", "no contig chr7"),
        ("r\t0\tchr1\t1\t60\t2M\t*\t0\t0\tA\tI", "not a valid SAM record"),
        (b"\x40\0\0\0", "middle of a BAM record"),
    ],
)
def test_bad_bam_records(tmp_path, record, message):
    with pytest.raises(InputError, match=message):
        write_bam([[record]], tmp_path / "out.bam", sam_header())


def test_pysam_records_with_samples_in_another_order_are_refused(tmp_path):
    source = write_shard(tmp_path / "in.vcf.gz", vcf_header(samples="ab"), [vcf_line("chr1", 1, 2)])
    with pytest.raises(InputError, match="samples"):
        write_vcf([pysam.VariantFile(source)], tmp_path / "out.vcf.gz", vcf_header(samples="ba"))


def test_a_relative_path_with_workers_in_another_directory(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    lines = vcf_lines(100)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, os.chdir, (tmp_path / "elsewhere",)) as pool:
        write_vcf(cut(lines, 3), "new/out.vcf.gz", HEADER, executor=pool)
    assert text_of(tmp_path / "new/out.vcf.gz") == HEADER + "".join(lines)
    assert names_in(tmp_path / "elsewhere") == []


def test_a_multiprocessing_pool(tmp_path):
    lines = vcf_lines(100)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        write_vcf(cut(lines, 3), tmp_path / "out.vcf.gz", HEADER, executor=pool)
    assert text_of(tmp_path / "out.vcf.gz") == HEADER + "".join(lines)


def test_threads_writing_different_headers_into_one_folder(tmp_path):
    def write(samples):
        header, lines = vcf_header(samples="abcd"[:samples]), vcf_lines(500, samples, samples=samples)
        write_vcf(cut(lines, 20), tmp_path / f"{samples}.vcf.gz", header, executor=map)
        return header + "".join(lines)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, range(4))) == [text_of(tmp_path / f"{samples}.vcf.gz") for samples in range(4)]
    assert len(names_in(tmp_path)) == 8


def test_a_failure_leaves_nothing_of_tasks_that_were_still_running(tmp_path):
    started = threading.Event()

    def slow():
        started.set()
        time.sleep(0.2)
        return vcf_lines(5)

    with ThreadPoolExecutor(2) as pool, pytest.raises(InputError):
        write_vcf([lambda: started.wait() and "broken", slow], tmp_path / "out.vcf.gz", HEADER, executor=pool)
    assert names_in(tmp_path) == []


def test_2000_parts_over_3366_contigs_cost_only_what_they_hold(tmp_path):
    contigs = {f"c{number}": 200_000_000 for number in range(3366)}
    lines = [vcf_line(contig, position) for contig in contigs for position in (5, 100_000)]
    job = ligate_fs.Job.start(str(tmp_path / "out.vcf.gz"))
    output = VcfOutput(str(tmp_path / "out.vcf.gz"), vcf_header(contigs), job=job)
    staged = [output.write_records(number, partition) for number, partition in enumerate(cut(lines, 2000))]
    assert len(pickle.dumps(staged)) < 2000 * 1500
    tracemalloc.start()
    output.commit(staged)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    job.finish()
    assert peak < 2000 * 3366 * 2  # under two bytes for each pair of part and contig
    assert_index_agrees(tmp_path / "out.vcf.gz", contigs)


def test_sharded_output_replaces_an_older_one(tmp_path):
    lines = vcf_lines(90)
    write = functools.partial(write_vcf, url=tmp_path / "out", header=HEADER, sharded=True)
    write(cut(lines, 4))
    written = write([lines[:50], lines[50:]])
    assert names_in(tmp_path / "out") == ["_SUCCESS", *sorted(map(os.path.basename, written.files + written.indexes))]
    assert (len(written.files), text_of(written.files[1])) == (2, HEADER + "".join(lines[50:]))
    assert_index_agrees(written.files[1])


ROW = ("chr1", 5, None, "A", "C", float("nan"), "", None)
SITES = "##fileformat=VCFv4.2\n##contig=<ID=chr1>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
SITE = "chr1\t5\t.\tA\tC\t.\t.\t.\n"


@pytest.mark.parametrize("record", [SITE, ROW, {"chrom": "chr1", "pos": 5, "ref": "A", "alt": "C"}])
def test_bare_records_are_one_partition(tmp_path, monkeypatch, record):
    numbers, write = [], Output.write_records
    monkeypatch.setattr(Output, "write_records", lambda *given: numbers.append(given[1]) or write(*given))
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            write_vcf(iter([record] * 3 + [[SITE], record]), tmp_path / "out.vcf", SITES, executor=executor)
            assert (tmp_path / "out.vcf").read_text() == SITES + SITE * 5
    assert numbers == [0, 1, 2] * 2


def test_rows_and_names_with_no_meaning_are_refused(tmp_path):
    site = {"chrom": "chr1", "pos": 5, "ref": "A"}
    for rows, name, message in [
        ([(*ROW[:4], ["C", "G"], *ROW[5:])], "out.vcf", "text or numbers"),
        ([site | {"alt": "C"}, site | {"alt": ["C", "G"]}], "out.vcf", "same type"),
        ([ROW], "folder/", "not a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            write_vcf([rows], f"{tmp_path}/{name}", SITES)
    assert not list(tmp_path.iterdir())


def test_odd_fields_in_a_table_are_written_as_given(tmp_path):
    lines = ["a\t0\tchr1\t5\t0\t*\t*\t0\t0\tA\tI\n", "b\t1\tchr1\t9\t0\t1M\tchr2\t0\t0\tA\tI\n"]
    assert sam_of(write_bam(pa.table({"line": lines}), tmp_path / "out.bam", sam_header()).url) == lines

"""CRAM output, with htslib as the reference implementation."""

import functools
import hashlib
import random
from pathlib import Path

import numpy as np
import pysam
import pytest

import ligate_fs
from harness.sink import (
    CRAM_CONTIGS,
    aligned_lines,
    cram_reference,
    cut,
    names_in,
    sam_header,
    sam_of,
    write_cram_shard,
)
from ligate_fs.errors import InputError
from ligate_sink import UnsortedError, merge, write_bam, write_cram
from ligate_sink.formats.cram import encoding
from ligate_sink.reading.cram import CramFile
from ligate_sink.reading.indexes import UnfitIndexError

HEADER = sam_header(CRAM_CONTIGS, extra="@RG\tID:g\tSM:one\n@RG\tID:h\tSM:one\n")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return cram_reference(tmp_path_factory.mktemp("reference") / "ref.fa")


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(encoding, "_READS_A_SLICE", 300)
    monkeypatch.setattr(encoding, "_FEWEST_READS", 50)
    monkeypatch.setattr(encoding, "_MOST_SCATTERED", 3)
    monkeypatch.setattr(encoding, "_GAP_IN_A_WINDOW", 50)


def read(path, reference, *region):
    with pysam.AlignmentFile(str(path), reference_filename=reference, check_sq=False) as file:
        rows = [
            read.to_string().split("\t") for read in (file.fetch(*region) if region else file.fetch(until_eof=True))
        ]
    return ["\t".join(row[:11] + sorted(row[11:])) for row in rows]


def assert_as_htslib(path, lines, reference, indexed=True):
    """The same reads come back as from htslib's own CRAM of them, in all and by region. It may change a TLEN."""
    peer = write_cram_shard(Path(path).with_name("peer.cram"), HEADER, lines, reference, indexed)
    assert [line.split("\t")[8] for line in read(path, reference)] == [line.split("\t")[8] for line in lines]

    def without_tlen(file, *region):
        return [line.split("\t")[:8] + line.split("\t")[9:] for line in read(file, reference, *region)]

    assert without_tlen(path) == without_tlen(peer)
    rng = random.Random(0)
    for contig, length in CRAM_CONTIGS.items() if indexed else ():
        for region in (contig,), *((contig, start, start + 300) for start in rng.sample(range(length), 3)):
            assert without_tlen(path, *region) == without_tlen(peer, *region), region


@pytest.mark.parametrize(
    ("seed", "count", "partitions"), [(0, 0, 2), (1, 1, 1), (2, 40, 3), (3, 1500, 1), (4, 1500, 7)]
)
def test_reads_come_back_as_from_htslib(tmp_path, reference, seed, count, partitions):
    lines = aligned_lines(count, seed)
    written = write_cram(cut(lines, partitions, seed), tmp_path / "out.cram", HEADER, reference)
    assert (written.records, written.indexes) == (len(lines), (f"{tmp_path}/out.cram.crai",))
    assert_as_htslib(written.url, lines, reference)


@pytest.mark.parametrize("count", [3, 900])
def test_unsorted_reads(tmp_path, reference, count):
    lines = aligned_lines(count)
    random.Random(0).shuffle(lines)
    with pytest.raises(UnsortedError):
        write_cram([lines], tmp_path / "out.cram", HEADER, reference)
    written = write_cram([lines], tmp_path / "out.cram", HEADER.replace("coordinate", "unsorted"), reference)
    expected = read(write_cram_shard(tmp_path / "peer.cram", HEADER, lines, reference, False), reference)
    # Where no reference was used, MD and NM are there just if they were given.
    without = [[field for field in line.split("\t") if field[:3] not in ("MD:", "NM:")] for line in expected]
    found = read(written.url, reference)
    assert [[field for field in line.split("\t") if field[:3] not in ("MD:", "NM:")] for line in found] == without
    for given, back in zip(lines, found):
        assert {field for field in given.split() if field[:3] in ("MD:", "NM:")} <= set(back.split())


def test_reads_that_pass_the_end_of_a_contig_are_kept(tmp_path, reference):
    cigars = {390: "4M", 398: "4M", 399: "2M9D2M", 400: "1M50N3M", 900: "4M"}
    lines = [f"r\t0\tb\t{start}\t9\t{cigar}\t*\t0\t0\tACGT\tIIII\tNM:i:1" for start, cigar in cigars.items()]
    assert read(write_cram([lines], tmp_path / "out.cram", HEADER, reference).url, reference) == lines


def test_every_kind_of_byte_stream_survives_both_orders_of_rans(tmp_path):
    rng = np.random.default_rng(0)
    skewed = np.minimum(rng.geometric(0.03, 70_000), 255)
    streams = [rng.integers(256, size=size) for size in (1, 3, 4, 5, 999)] + [skewed, np.cumsum(skewed > 60) % 256]
    for stream in [*streams, np.zeros(500, int), np.append(np.arange(256), [255] * 9000)]:
        line = f"r\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\tXB:B:C,{','.join(map(str, stream))}"
        for order in 0, 1:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(encoding.deflate, "gzip_compress", lambda data, level: bytes(1 << 20))
                patch.setattr(
                    encoding.rans, "compress", lambda data, _, o=order, pack=encoding.rans.compress: pack(data, o)
                )
                assert read(write_cram([line], tmp_path / "out.cram", "@HD\tVN:1.6\n").url, None) == [line]


def test_the_header_names_each_contig_by_its_md5(tmp_path, reference):
    with pysam.FastaFile(reference) as fasta:
        sums = {name: hashlib.md5(fasta.fetch(name).upper().encode()).hexdigest() for name in CRAM_CONTIGS}
    write = functools.partial(write_cram, [], tmp_path / "out.cram")
    header = CramFile.open(
        ligate_fs.open_source(write(HEADER.replace("SN:b", f"SN:b\tM5:{'0' * 32}"), reference).url)
    ).header
    assert {line["SN"]: line["M5"] for line in header.fields("@SQ")} == sums
    for wrong, given, message in [
        (sam_header({"a": 7}), reference, "a has 7 bases"),
        (HEADER, None, "needs their reference"),
    ]:
        with pytest.raises(InputError, match=message):
            write(wrong, given)
    with pytest.raises(InputError, match="no contig z"):
        write_cram(["r\t0\tz\t1\t9\t1M\t*\t0\t0\tA\tI"], tmp_path / "out.cram", sam_header({"z": 9}), reference)


def test_a_read_that_cram_cannot_hold_is_named(tmp_path, reference):
    raw = write_bam(["odd\t0\ta\t1\t9\t4M\t*\t0\t0\tACGT\tIIII"], tmp_path / "in.bam", HEADER, level=0).url
    data = Path(raw).read_bytes()
    record = data[data.index(b"odd\0") - 36 :][:50].replace(b"odd\0\x40", b"odd\0\x50")
    with pytest.raises(InputError, match="the read odd: its CIGAR"):
        write_cram([[record]], tmp_path / "out.cram", HEADER, reference)
    assert names_in(tmp_path) == ["in.bam", "in.bam.bai"]


@pytest.mark.parametrize("indexed", [True, False])
def test_cram_shards_are_concatenated(tmp_path, reference, monkeypatch, indexed):
    monkeypatch.setattr("ligate_sink.merging.shards.SMALL_SHARD", 0)
    monkeypatch.setattr("ligate_sink.merging.shards._EDGE", 10)
    lines = aligned_lines(1200)
    for name, part in zip("dbca", [lines[:700], [], lines[700:1100], lines[1100:]]):
        write_cram_shard(tmp_path / f"shard-{name}.cram", HEADER, part, reference, indexed)
    assert_as_htslib(merge(tmp_path / "shard-*", tmp_path / "out.cram").url, lines, reference)
    with pytest.raises(UnsortedError, match="overlap"):
        late = write_cram_shard(tmp_path / "late.cram", HEADER, lines[695:], reference, indexed)
        merge([tmp_path / "shard-d.cram", late], tmp_path / "out.cram")
    swapped = HEADER.replace("ID:g", "ID:x").replace("ID:h", "ID:g").replace("ID:x", "ID:h")
    with pytest.raises(InputError, match="@RG lines differ"):
        merge([late, write_cram_shard(tmp_path / "other.cram", swapped, [], reference, False)], tmp_path / "out.cram")
    with pytest.raises(InputError, match="no name for a CRAM"):
        merge(late, tmp_path / "out.bam")


def test_bam_shards_and_sharded_crams_become_one_cram(tmp_path, reference):
    lines = aligned_lines(500)
    write_bam(cut(lines, 3), tmp_path / "bams", HEADER, sharded=True)
    write_cram(cut(lines, 3), tmp_path / "crams", HEADER, reference, sharded=True)
    assert sam_of(merge(tmp_path / "bams", tmp_path / "out.bam").url) == lines
    with pytest.raises(InputError, match="is a CRAM and"):
        merge([tmp_path / "crams", tmp_path / "bams"], tmp_path / "out.cram")
    for folder in "bams", "crams":
        assert_as_htslib(merge(tmp_path / folder, tmp_path / "out.cram", reference=reference).url, lines, reference)


def test_a_crai_fits_only_its_own_file(tmp_path, reference):
    lines = aligned_lines(300)
    path = write_cram_shard(tmp_path / "in.cram", HEADER, lines[:200], reference, True)
    assert len(CramFile.open(ligate_fs.open_source(path)).find_index().rows)
    write_cram_shard(path, HEADER, lines, reference, False)
    with pytest.raises(UnfitIndexError, match=r"in\.cram\.crai"):
        CramFile.open(ligate_fs.open_source(path)).find_index()

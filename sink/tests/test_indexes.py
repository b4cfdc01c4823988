"""Parsing htslib's indexes, and surviving damaged ones."""

import gzip
import random
from pathlib import Path

import pysam
import pytest

import ligate_fs
from harness.sink import CONTIGS, random_regions, sam_header, sam_lines, vcf_header, vcf_lines, write_shard
from ligate_fs.errors import InputError
from ligate_sink import merge
from ligate_sink.formats.indexes import find_index, parse_index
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

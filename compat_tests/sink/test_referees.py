"""samtools, bcftools, tabix and htsjdk read the sink's output; the specifications' files pass through it."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pysam
import pytest

import ligate_fs
from harness.commands import tool
from harness.java import jars
from harness.sink import (
    CONTIGS,
    CRAM_CONTIGS,
    UNDECLARED_LINES,
    UNREADABLE_FIELDS,
    aligned_lines,
    cram_reference,
    cut,
    random_regions,
    sam_header,
    sam_lines,
    sam_of,
    text_of,
    vcf_header,
    vcf_lines,
    write_shard,
)
from harness.spark import QUICK_JVM
from ligate_fs.errors import InputError
from ligate_sink import UnsortedError, merge, write_bam, write_cram, write_vcf
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.vcf.header import key_line
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.splits import Split, plan_splits, read_split

LONG = {"wheat": 900_000_000}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Each kind of output: its path, its lines, its contigs, and the same records as htslib writes and indexes them."""
    folder, made = tmp_path_factory.mktemp("outputs"), []
    kinds = [(".vcf.gz", write_vcf, vcf_header, vcf_lines), (".bam", write_bam, sam_header, sam_lines)]
    for ending, write, make_header, make_lines in kinds:
        for name, count, contigs in (
            ("many", 3000, CONTIGS),
            ("one", 1, CONTIGS),
            ("none", 0, CONTIGS),
            ("long", 300, LONG),
        ):
            header, lines = make_header(contigs), make_lines(count, 0, contigs) if count else []
            peer = write_shard(folder / f"peer-{name}{ending}", header, lines, "csi")
            partitions = [[], *cut(lines, 5), []]
            kind = "csi" if contigs is LONG else True
            shards = [
                write_shard(folder / f"shard{at}-{name}{ending}", header, part, at % 2 and kind)
                for at, part in enumerate(partitions)
            ]
            for written in (
                write(partitions, folder / (name + ending), header),
                merge(shards, folder / f"merged-{name}{ending}"),
            ):
                made.append((written.url, lines, contigs, peer))
    return made


def regions_of(contigs):
    return [(contig, start + 1, end) for contig, start, end in random_regions(contigs, 25)]


def test_htslib_tools(outputs):
    for path, lines, contigs, peer in outputs:
        regions = ["{}:{}-{}".format(*region) for region in regions_of(contigs)]
        if path.endswith(".bam"):
            tool("samtools", "quickcheck", path)
            assert tool("samtools", "view", path) == "".join(lines)
            assert tool("samtools", "view", path, *regions, "*") == tool("samtools", "view", peer, *regions, "*")
            assert tool("samtools", "idxstats", path) == tool("samtools", "idxstats", peer)
        else:
            for query in [], ["-r", ",".join(regions)]:
                assert tool("bcftools", "view", "-H", *query, path) == tool("bcftools", "view", "-H", *query, peer)
            assert tool("tabix", path, *regions) == tool("tabix", peer, *regions)
            assert tool("bcftools", "index", "-n", path) == f"{len(lines)}\n"


def test_htsjdk(outputs, tmp_path):
    write_vcf([vcf_lines(9)], tmp_path / "plain.vcf", vcf_header())
    write_bam([sam_lines(6)], tmp_path / "out.bam", sam_header(), index="sbi")
    expected = {(tmp_path / "plain.vcf",): 9, (tmp_path / "out.bam.sbi",): 9}
    for path, lines, contigs, peer in outputs:
        expected[path,] = len(lines)
        is_bam = path.endswith(".bam")
        reader = pysam.AlignmentFile(peer) if is_bam else pysam.TabixFile(peer, index=peer + ".csi")
        for contig, first, last in regions_of(contigs):
            found = reader.fetch(contig, first - 1, last) if is_bam or contig in reader.contigs else ()
            expected[path, contig, first, last] = len(list(found))
    assert htsjdk_counts(expected, tmp_path) == expected


def htsjdk_counts(queries, folder):
    (folder / "queries").write_text("".join("\t".join(map(str, query)) + "\n" for query in queries))
    command = "-cp", os.pathsep.join(jars("disq")), Path(__file__).with_name("Referee.java"), folder / "queries"
    return dict(zip(queries, map(int, tool("java", *QUICK_JVM.split(), *command).split())))


def is_read_by_bcftools(path):
    try:
        tool("bcftools", "view", "-Ob", "-o", os.devnull, path)
    except subprocess.CalledProcessError:
        return False
    return True


def test_a_vcf_is_refused_or_else_read_by_bcftools_and_htsjdk(tmp_path):
    header = vcf_header(
        extra=key_line("FORMAT", "DP", 1, "Integer", "") + "\n" + key_line("FORMAT", "PL", "G", "Integer", "") + "\n"
    )
    refused = [tmp_path / f"{number}.vcf" for number in range(len(UNREADABLE_FIELDS))]
    for path, fields in zip(refused, UNREADABLE_FIELDS):
        path.write_text(header + "chr1\t5\t" + fields.replace("|", "\t") + "\n")
    accepted = [write_vcf([UNDECLARED_LINES], tmp_path / name, vcf_header()).url for name in ("a.vcf", "a.vcf.gz")]
    counts = htsjdk_counts([(path,) for path in (*refused, *accepted)], tmp_path)
    assert [(counts[path,], is_read_by_bcftools(path)) for path in accepted] == [(3, True)] * 2
    assert [path.read_text()[-30:] for path in refused if counts[path,] > 0 and is_read_by_bcftools(path)] == []


def fields_of(sam, but=("MD:", "NM:")):
    rows = (line.split("\t") for line in sam.splitlines())
    return [row[:11] + sorted(tag for tag in row[11:] if tag[:3] not in but) for row in rows]


def test_samtools_and_htsjdk_read_cram(tmp_path):
    reference, header = cram_reference(tmp_path / "ref.fa"), sam_header(CRAM_CONTIGS)
    lines = [line for line in aligned_lines(3000) if "XH:H" not in line]  # htsjdk gives those back as arrays.
    path = write_cram(cut(lines, 3), tmp_path / "out.cram", header, reference).url
    bam = write_bam([lines], tmp_path / "out.bam", header).url
    regions = [("a", 1, 500), ("a", 20_000, 20_100), ("b", 1, 400), ("d", 8000, 9000)]
    counts = htsjdk_counts([(file, *region) for file in (path, bam) for region in [(), *regions]], tmp_path)
    assert list(counts.values())[:5] == list(counts.values())[5:] and min(counts.values()) > 0
    by_samtools = fields_of(tool("samtools", "view", "-T", reference, path))
    assert by_samtools == fields_of(Path(f"{path}.sam").read_text())
    assert [row[:5] + row[6:] for row in by_samtools] == [row[:5] + row[6:] for row in fields_of("".join(lines))]


def test_real_reads_survive_cram_and_take_no_more_room_than_with_samtools(shared_data, tmp_path):
    reads, reference = (shared_data / "na12878-chr20" / name for name in ("reads.bam", "ref.fa.gz"))
    ours, theirs = merge(reads, tmp_path / "out.cram", reference=reference), tmp_path / "peer.cram"
    tool("samtools", "view", "-O", "cram,version=3.0", "-T", reference, "-o", theirs, reads)
    found, expected = (fields_of(tool("samtools", "view", "-T", reference, path), ()) for path in (ours.url, theirs))
    assert found == expected
    assert ours.size < 1.05 * theirs.stat().st_size


def test_valid_sams_keep_in_cram_all_that_samtools_keeps(shared_data, tmp_path):
    rng, compared = random.Random(0), 0
    for number, file in enumerate(sorted(shared_data.glob("formats/sam/passed/*.sam"))):
        lines = file.read_text().split("\n")
        header, records = ([line for line in lines if line.startswith("@") is wanted] for wanted in (True, False))
        contigs = BamFormat.of(header).lengths
        if not any(records) or sum(contigs.values()) > 2_000_000:
            continue
        reference = tmp_path / f"{number}.fa"
        sequences = {name: rng.randbytes(length).translate(b"ACGT" * 64).decode() for name, length in contigs.items()}
        reference.write_text("".join(f">{name}\n{bases}\n" for name, bases in (sequences or {"a": "A"}).items()))
        ours = write_cram([records], tmp_path / "out.cram", header, reference, index=False).url
        found = fields_of(tool("samtools", "view", "-T", reference, ours))
        tool("samtools", "view", "-C", "-T", reference, "-o", tmp_path / "peer.cram", file)
        try:
            kept = fields_of(tool("samtools", "view", "-T", reference, tmp_path / "peer.cram"))
        except subprocess.CalledProcessError:  # It cannot read some of its own files, so nothing is excused.
            kept = fields_of("".join(sam_of(file)))
        for own, theirs, given in zip(found, kept, fields_of("".join(sam_of(file))), strict=True):
            assert all(one in (other, original) for one, other, original in zip(own, theirs, given, strict=True)), (
                own,
                file,
            )
        compared += 1
    assert compared > 30


def through_arrow(source, write, target):
    """Read into Arrow batches and write again, with an index if the records are sorted."""
    file = InputFile.open(ligate_fs.open_source(source))
    partitions = [list(read_split(file, split, None)) for split in plan_splits(file, 100_000, None, None)]
    try:
        return write(partitions, target, file.format.text).url
    except UnsortedError:
        return write(partitions, target, file.format.text, index=False).url


def variants(path):
    with pysam.VariantFile(str(path)) as file:
        return list(map(str, file))


def test_valid_vcfs_keep_their_meaning(shared_data, tmp_path):
    files = sorted(shared_data.glob("formats/vcf/*/passed/*.vcf"))
    assert len(files) == 50
    for file in files:
        path = through_arrow(file, write_vcf, tmp_path / "out.vcf.gz")
        assert len(variants(path)) == len(variants(file)), file
        given = file.read_text().splitlines()
        assert [line for line in text_of(path).splitlines() if line in given or line[:2] != "##"] == given, file


def test_valid_sams_keep_their_meaning(shared_data, tmp_path):
    files = sorted(shared_data.glob("formats/sam/passed/*.sam"))
    assert len(files) == 82
    for file in files:
        lines = file.read_text().split("\n")
        header, records = ([line for line in lines if line.startswith("@") is wanted] for wanted in (True, False))
        path = write_bam([records], tmp_path / "out.bam", header, index=False).url
        assert sam_of(path) == sam_of(file), file
        assert sam_of(through_arrow(path, write_bam, tmp_path / "again.bam")) == sam_of(file), file
        headers = [str(pysam.AlignmentFile(str(one), check_sq=False).header) for one in (file, tmp_path / "again.bam")]
        assert headers[0] == headers[1], file


def test_invalid_vcfs_pass_or_get_a_message(shared_data):
    for file in sorted(shared_data.glob("formats/vcf/*/failed/*.vcf")):
        try:
            opened = InputFile.open(ligate_fs.open_source(file))
            list(read_split(opened, Split(0, opened.source.size), None))
        except InputError as error:
            assert file.name in str(error)


def test_real_odd_files(shared_data, tmp_path):
    real = shared_data / "formats/real"
    for name in "HiSeq.10000.vcf.bgz", "CEUTrio.20.21.gatk3.4.g.vcf.bgz", "test.vcf.gz", "testEmpty.vcf":
        expected = tool("bcftools", "view", "--no-version", real / name)
        for path in (
            merge(real / name, tmp_path / "a.vcf.gz").url,
            through_arrow(real / name, write_vcf, tmp_path / "b.vcf.gz"),
        ):
            assert tool("bcftools", "view", "--no-version", path) == expected
    mended = merge(real / "trailing-tab-header.vcf", tmp_path / "a.vcf.gz")
    assert len(variants(mended.url)) == mended.records > 0
    for name in "zero-length-secondary-alignment.bam", "read-consumes-no-reference.bam":
        for path in (
            merge(real / name, tmp_path / "a.bam").url,
            through_arrow(real / name, write_bam, tmp_path / "b.bam"),
        ):
            assert sam_of(path) == sam_of(real / name)
    with pytest.raises(InputError, match="no name for a CRAM"):
        merge(shutil.copy(real / "valid.cram", tmp_path), tmp_path / "a.bam")

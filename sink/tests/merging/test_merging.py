"""Merging shards that htslib wrote."""

import gzip
import random
import shutil
from pathlib import Path
from unittest import mock

import pysam
import pytest
from click.testing import CliRunner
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
from ligate.cli import ligate
from ligate_fs.errors import InputError
from ligate_sink import UnsortedError, merge, write_vcf
from ligate_sink.formats import bgzf
from ligate_sink.merging import shards as shard_reading

HEADER = vcf_header()


@pytest.fixture(autouse=True, scope="module")
def no_shard_is_small():
    """Small shards are scanned whatever lies beside them, and these tests are also about merging indexes."""
    with (
        mock.patch.object(shard_reading, "SMALL_SHARD", 0),
        mock.patch.object(shard_reading, "Prefetched", lambda source, ranges: source),
    ):
        yield


def scatter(folder, header, partitions, ending=".vcf.gz", index=True, seed=0):
    """Shards in order, under names that are not."""
    rng = random.Random(seed)
    names = rng.sample(range(1000), len(partitions))
    kinds = [rng.choice([True, "csi", False]) if index == "mixed" else index for _ in names]
    return [
        write_shard(folder / f"s{name}{ending}", header, lines, kind)
        for name, lines, kind in zip(names, partitions, kinds)
    ]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 3000), st.integers(1, 8), st.sampled_from([True, False, "mixed"]))
def test_merged_vcf_agrees_with_htslib(tmp_path_factory, seed, count, shards, index):
    folder, lines = tmp_path_factory.mktemp("vcf"), list(dict.fromkeys(vcf_lines(count, seed, filler=100)))
    header = vcf_header(extra=f"##note={'x' * (seed % 3 * 40_000)}\n")
    written = merge(scatter(folder, header, cut(lines, shards, seed), index=index, seed=seed), folder / "out.vcf.gz")
    assert (text_of(written.url), written.records) == (header + "".join(lines), len(lines))
    assert_index_agrees(written.url, seed=seed)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 3000), st.integers(1, 8), st.sampled_from([True, False, "mixed"]))
def test_merged_bam_agrees_with_htslib(tmp_path_factory, seed, count, shards, index):
    folder, lines = tmp_path_factory.mktemp("bam"), sam_lines(count, seed, unplaced=seed % 3 * 200)
    written = merge(scatter(folder, sam_header(), cut(lines, shards, seed), ".bam", index, seed), folder / "out.bam")
    assert (sam_of(written.url), written.records) == (lines, len(lines))
    assert_index_agrees(written.url, seed=seed)


@pytest.mark.parametrize("index", [True, "csi"])
def test_shards_with_indexes_are_not_scanned_and_their_blocks_are_kept(tmp_path, monkeypatch, index):
    monkeypatch.delattr(shard_reading, "by_scan")
    shards = scatter(tmp_path, HEADER, [(lines := vcf_lines(6000, filler=100))[:3000], lines[3000:]], index=index)
    merged = tmp_path / "out.vcf.gz"
    merge(shards, merged)
    for shard in shards:
        data = ligate_fs.open_source(shard).read(0, 1 << 30)
        assert data[bgzf.scan(data, shard).starts[1] : -len(bgzf.EOF_BLOCK)] in merged.read_bytes()
    reads = sam_lines(3000)
    merge(scatter(tmp_path, sam_header(), [reads[:1500], reads[1500:]], ".bam", index), tmp_path / "out.bam")


def test_a_stale_or_damaged_index_is_not_trusted(tmp_path):
    lines = vcf_lines(3000)
    shards = scatter(tmp_path, HEADER, [lines[:1000], lines[1000:2000], lines[2000:]])
    shutil.copy(shards[1] + ".tbi", shards[0] + ".tbi")
    ligate_fs.write_bytes(shards[2] + ".tbi", b"TBI\1\7")
    assert_index_agrees(merge(shards, tmp_path / "out.vcf.gz").url)


def test_globs_folders_and_lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = vcf_lines(200)
    shards = scatter(tmp_path, HEADER, cut(lines, 12))
    (tmp_path / "all.list").write_text("\ufeff# shards\r\n\r\n" + "".join(f' "{shard}" \r\n' for shard in shards))
    for words, options in [
        ("*", {}),
        (f"../{tmp_path.name[:-2]}?{tmp_path.name[-1]}/s*", {}),
        ("s*.vcf.gz", {}),
        (tmp_path, {}),
        ("all.list", {}),
        (shards[::-1], {"sort": True}),
    ]:
        assert text_of(merge(words, "out.vcf.gz", **options).url) == HEADER + "".join(lines)
    for words, message in [("nothing*", "no shard matches"), ([shards[0], "gone.vcf.gz"], "gone.vcf.gz")]:
        with pytest.raises(FileNotFoundError, match=message):
            merge(words, "out.vcf.gz")
    for words, message in [([shards[0], shards[0]], "twice"), ([shards[0], "out.vcf.gz"], "is also an input")]:
        with pytest.raises(InputError, match=message):
            merge(words, "out.vcf.gz")


def test_an_unfinished_sharded_output_is_refused(tmp_path):
    lines = vcf_lines(50)
    write_vcf(cut(lines, 3), tmp_path / "parts", HEADER, sharded=True)
    assert text_of(merge(tmp_path / "parts", tmp_path / "out.vcf.gz").url) == HEADER + "".join(lines)
    (tmp_path / "parts/_SUCCESS").unlink()
    with pytest.raises(InputError, match="did not finish"):
        merge(tmp_path / "parts", tmp_path / "out.vcf.gz")


@pytest.mark.parametrize("output", ["out.vcf.gz", "out.vcf"])
def test_shards_as_people_save_them(tmp_path, output):
    lines = vcf_lines(60)
    texts = [(HEADER + "".join(lines[at : at + 10])).encode() for at in range(0, 60, 10)]
    forms = {
        "plain.vcf": texts[0],
        "gzip.vcf.gz": gzip.compress(texts[1]),
        "crlf.vcf.gz": bgzf.compress(texts[2].replace(b"\n", b"\r\n")),
        "unended.vcf.gz": bgzf.compress(texts[3][:-1]),
        "blank.VCF.GZ": bgzf.compress(b"\xef\xbb\xbf" + texts[4].replace(b"\n", b"\n\n")),
        "two-ends.vcf.bgz": bgzf.compress(texts[5]) + bgzf.EOF_BLOCK,
    }
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
    written = merge([tmp_path / name for name in forms], tmp_path / output)
    if output.endswith(".gz"):
        assert text_of(written.url) == HEADER + "".join(lines)
        assert (tmp_path / output).read_bytes().count(bgzf.EOF_BLOCK) == 1
        assert_index_agrees(written.url)
    else:
        assert (tmp_path / output).read_text() == HEADER + "".join(lines)


def refusal(tmp_path, first, second, ending=".vcf.gz", index=True):
    """The message for two shards, each (header, lines). It must name both, and nothing may be written."""
    shards = [write_shard(tmp_path / (name + ending), *shard, index) for name, shard in (("a", first), ("b", second))]
    before = names_in(tmp_path)
    with pytest.raises(InputError) as caught:
        merge(shards, tmp_path / f"out{ending}")
    assert all(shard in str(caught.value) for shard in shards)
    assert names_in(tmp_path) == before
    return str(caught.value)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (vcf_header(samples=["two"]), "different samples"),
        (HEADER.replace("Type=Integer", "Type=Float"), "INFO END has Type=Integer against Float"),
        (vcf_header(CONTIGS | {"chr2": 7}), "contig chr2 has length"),
        (vcf_header(dict(reversed(CONTIGS.items()))), "different orders"),
        (HEADER.replace("v4.2", "v4.3"), "VCFv4.3"),
    ],
)
def test_conflicting_vcf_headers(tmp_path, header, message):
    assert message in refusal(tmp_path, (HEADER, [vcf_line("chr1", 1)]), (header, [vcf_line("chr1", 2)]))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (sam_header(extra="@RG\tID:h\tSM:two\n"), "different samples"),
        (sam_header(extra="@RG\tID:g\tSM:one\tLB:x\n"), "read group g"),
        (sam_header(CONTIGS | {"chr2": 7}), "@SQ"),
        (sam_header(order="queryname"), "SO:"),
    ],
)
def test_conflicting_bam_headers(tmp_path, header, message):
    assert message in refusal(tmp_path, (sam_header(), []), (header, []), ".bam", index=False)


def test_a_contigs_checksum_may_be_quoted_or_in_capitals(tmp_path):
    one, same, other = (HEADER.replace("ID=chr2,", f"ID=chr2,md5={md5},") for md5 in ("ab", '"AB"', "ac"))
    first, second = [vcf_line("chr1", 1)], [vcf_line("chr1", 2)]
    assert "md5=ab against ac" in refusal(tmp_path, (one, first), (other, second))
    shards = [
        write_shard(tmp_path / f"{name}.vcf.gz", *shard) for name, shard in (("c", (one, first)), ("d", (same, second)))
    ]
    assert merge(shards, tmp_path / "out.vcf.gz").records == 2


def test_bams_of_different_references(tmp_path):
    one, other = (sam_header().replace("SN:chr2", f"SN:chr2\tM5:{digit * 32}") for digit in "12")
    assert "chr2 different M5" in refusal(tmp_path, (one, []), (other, []), ".bam", index=False)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(
    ("contigs", "first", "second", "message"),
    [
        (CONTIGS, [("chr1", 1), ("chr1", 9)], [("chr1", 8)], "chr1:8 comes after chr1:9"),
        (CONTIGS, [("chr1", 1), ("chr1", 9)], [("chr1", 9), ("chr1", 10)], "also in the first"),
        (CONTIGS, [("chr10", 1)], [("chr2", 1)], "chr2:1 comes after chr10:1"),
        ({}, [("b", 1), ("a", 1)], [("b", 2)], "b comes back"),
        ({}, [("b", 5)], [("b", 2)], "b:2 comes after b:5"),
    ],
)
def test_overlapping_or_misordered_shards(tmp_path, contigs, first, second, message, index):
    shards = [(vcf_header(contigs), [vcf_line(*place) for place in places]) for places in (first, second)]
    assert message in refusal(tmp_path, *shards, index=index)


def test_without_contig_lines_the_given_order_stands(tmp_path):
    lines = [vcf_line("z", 5), vcf_line("z", 5, alt="G"), vcf_line("a", 1), vcf_line("m", 1)]
    written = merge(scatter(tmp_path, vcf_header({}), [[line] for line in lines]), tmp_path / "out.vcf.gz")
    assert text_of(written.url) == vcf_header({}) + "".join(lines)


def test_an_unsorted_shard_is_named(tmp_path):
    shard = write_shard(tmp_path / "a.vcf.gz", HEADER, vcf_lines(9)[::-1], index=False)
    with pytest.raises(UnsortedError, match=r"a\.vcf\.gz is not sorted"):
        merge(shard, tmp_path / "out.vcf.gz")


def test_the_header_gains_what_only_later_shards_define(tmp_path):
    late = '##FILTER=<ID=low,Description="Low, and \\"poor\\"">\n'
    first = write_shard(tmp_path / "a.vcf.gz", vcf_header({"1": 9, "3": 9}, extra="##command=a\n"), [vcf_line("1", 1)])
    second = write_shard(
        tmp_path / "b.vcf.gz", vcf_header({"2": 9, "3": 9}, extra="##command=b\n" + late), [vcf_line("2", 1)]
    )
    merged = pysam.VariantFile(merge([first, second], tmp_path / "out.vcf.gz").url).header
    assert (list(merged.contigs), list(merged.filters)) == (["1", "2", "3"], ["PASS", "low"])

    extras = ["@RG\tID:g\tSM:one\n@PG\tID:p\tCL:a\n", "@RG\tID:h\tSM:one\n@PG\tID:p\tCL:b\n"]
    shards = [write_shard(tmp_path / f"{at}.bam", sam_header(extra=extra), []) for at, extra in enumerate(extras)]
    merged = pysam.AlignmentFile(merge(shards, tmp_path / "out.bam").url).header.to_dict()
    assert ([group["ID"] for group in merged["RG"]], len(merged["PG"])) == (["g", "h"], 1)


def test_unsorted_bams_are_laid_end_to_end(tmp_path):
    lines = sam_lines(50)[::-1]
    shards = scatter(tmp_path, sam_header(order="queryname"), cut(lines, 3), ".bam", index=False)
    written = merge(shards, tmp_path / "out.bam")
    assert (sam_of(written.url), written.indexes) == (lines, ())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-28], "truncated"),
        (lambda data: data[:-500], "truncated"),
        (lambda data: data[:-500] + data[-28:], "truncated|corrupt"),
        (lambda data: data[:-500] + b"\0\0" + data[-498:], "corrupt"),
        (lambda data: b"", "empty"),
        (lambda data: gzip.decompress(data).replace(b"\n", b"\r"), "carriage return"),
        (lambda data: gzip.decompress(data).replace(b"#CHROM", b"CHROM"), "lacks the #CHROM"),
        (lambda data: bgzf.compress(HEADER[:99].encode()), "truncated"),
        (lambda data: b"CRAM\3\0", "truncated"),
        (lambda data: bgzf.compress(vcf_line("chr1", 1).encode()), "neither a BAM nor a VCF"),
    ],
)
def test_damaged_shards(tmp_path, damage, message):
    path = tmp_path / "a.vcf.gz"
    write_shard(path, HEADER, vcf_lines(2000))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.vcf\.gz .*({message})"):
        merge(path, tmp_path / "out.vcf.gz")


def test_a_shard_is_not_overwritten_under_another_name(tmp_path):
    shards = scatter(tmp_path, HEADER, [[vcf_line("chr1", 5)], [vcf_line("chr1", 9)]])
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="is also an input"):
        merge(shards, tmp_path / "link" / ligate_fs.paths.name(str(shards[0])))


def test_the_command_takes_a_shell_glob_and_the_flags_of_bcftools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scatter(tmp_path, HEADER, [[vcf_line("chr1", 5)], [vcf_line("chr1", 9)]])
    before = sorted(path.name for path in tmp_path.iterdir())
    for flags, works in {"-Oz": False, "-O -": False, "-O a.vcf -o b.vcf": False, "-o z.vcf.gz -Oz": True}.items():
        assert (CliRunner().invoke(ligate, ["merge", "--sort", *flags.split(), *before]).exit_code == 0) == works
    assert sorted(path.name for path in tmp_path.iterdir()) == [*before, "z.vcf.gz", "z.vcf.gz.tbi"]


def block(start, end, alt="<NON_REF>"):
    return vcf_line("chr1", start, info=f"END={end}", alt=alt)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("second", [block(50, 300), block(150, 300), vcf_line("chr1", 70)])
@pytest.mark.parametrize("first", [block(1, 150), block(1, 150, "<*>")])
def test_a_shard_may_not_start_within_a_reference_block(tmp_path, first, second, index):
    assert "block that ends at 150" in refusal(tmp_path, (HEADER, [first]), (HEADER, [second]), index=index)


@pytest.mark.parametrize(
    "first", [block(1, 49), block(1, 150, "<DEL>"), vcf_line("chr1", 45, ref="A" * 9, alt="A,<NON_REF>")]
)
def test_a_shard_may_start_after_a_block_or_within_a_deletion(tmp_path, first):
    assert merge(scatter(tmp_path, HEADER, [[first], [block(50, 300)]]), tmp_path / "out.vcf.gz").records == 2


@pytest.mark.parametrize("output", ["out.vcf.gz", "out.vcf"])
def test_interleaved_shards(tmp_path, output):
    lines, rng = vcf_lines(9000, filler=60), random.Random(0)
    owners = [0] * 50 + rng.choices([1, 2, 3], k=6000) + [4] * 50 + rng.choices([5, 6], [30, 1], k=2900)
    parts = [[line for line, owner in zip(lines, owners) if owner == shard] for shard in rng.sample(range(8), 8)]
    shards = scatter(tmp_path, HEADER, parts, index="mixed")
    with pytest.raises(UnsortedError) as caught:
        merge(shards, tmp_path / output, sort=True)
    assert "--interleave" in caught.value.__notes__[0]
    written = merge(shards, tmp_path / output, interleave=True)
    place = lambda line: (list(CONTIGS).index(line.split()[0]), int(line.split()[1]))  # noqa: E731
    expected = HEADER + "".join(sorted((line for part in parts for line in part), key=place))
    assert (text_of(written.url) if written.indexes else (tmp_path / output).read_text()) == expected
    if written.indexes:
        assert_index_agrees(written.url)


def test_a_dictionary_orders_shards_that_list_no_contigs(tmp_path):
    (tmp_path / "ref.dict").write_text(sam_header({"z": 9, "a": 9}, extra="").replace("\n", " \r\n"))
    lines = [vcf_line("z", 1), vcf_line("z", 2), vcf_line("a", 1)]
    shards = scatter(tmp_path, vcf_header({}), [lines[1:], lines[:1]])
    written = merge(shards, tmp_path / "out.vcf.gz", interleave=True, dictionary=tmp_path / "ref.dict")
    assert text_of(written.url) == vcf_header({"z": 9, "a": 9}) + "".join(lines)


def test_reads_of_no_stated_order_must_be_sorted_only_for_an_index(tmp_path):
    lines = sam_lines(50)[::-1]
    shards = scatter(tmp_path, sam_header(order="unknown"), cut(lines, 3), ".bam", index=False)
    assert sam_of(merge(shards, tmp_path / "out.bam", index="none").url) == lines
    with pytest.raises(UnsortedError):
        merge(shards, tmp_path / "out.bam")


def test_no_output_replaces_a_list_or_an_index_that_is_read(tmp_path):
    (shard,) = scatter(tmp_path, HEADER, [[vcf_line("chr1", 5)]])
    (tmp_path / "names").write_text(shard)
    for output in tmp_path / "names", shard + ".tbi":
        result = CliRunner().invoke(ligate, ["merge", "--list", str(tmp_path / "names"), "-O", str(output)])
        assert "is also" in str(result.exception)


def test_sharded_output_of_version_0_1_0_opens(tmp_path):
    """`killed` was being replaced when its writer died: it holds both sets of shards, and says which counts."""
    old = Path(__file__).with_name("written_by_0.1.0")
    assert [line.split()[3] for line in sam_of(merge(old / "reads", tmp_path / "out.bam").url)] == ["1", "2"]
    assert [one.pos for one in pysam.VariantFile(merge(old / "killed", tmp_path / "out.vcf.gz").url)] == [1, 2]

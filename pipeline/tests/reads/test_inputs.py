import dataclasses
import gzip
import io
import pickle
import random
import shutil
import socket
import threading
import types

import numpy as np
import pysam
import pytest

import ligate_fs
from harness.reads import (
    TANGLE_CONTIGS,
    all_reads,
    bam_from_sam,
    batch_from_sam,
    load_bam,
    local_work,
    split_records,
    tangled_sam,
)
from ligate.intervals import Intervals
from ligate.reads import inputs, shards, sorted_reads
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files import cram, htslib, sam, sorting
from ligate.reads.files.pipe import keep_pipe
from ligate.reads.inputs import Inputs, open_inputs, open_reads, stage_records
from ligate.reads.passes import visit_reads
from ligate.reads.tags import rewrite_tags
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.cram.containers import FIRST_CONTAINER, parse_container
from ligate_sink.reading import blocks
from ligate_sink.reading.reference import open_reference

SAM = tangled_sam(5, molecules=2500, stretch=3000)
HEAD = [line for line in SAM.splitlines(keepends=True) if line[0] == "@"]
BODY = SAM.splitlines(keepends=True)[len(HEAD) :]
UNSORTED = SAM.replace("SO:coordinate", "SO:unsorted")


def placed(batch):
    return split_records(batch.take(batch.contig >= 0))


def same_reads(batch, expected):
    return placed(batch) == placed(expected) and sorted(split_records(batch)) == sorted(split_records(expected))


def read_all(paths, **options):
    with local_work(f"{paths[0] if isinstance(paths, list) else paths}.out") as work:
        return all_reads(open_reads(paths, work, **options))


def uncompressed(path, index=False):
    """The same file in stored blocks, which makes it large enough to be cut up."""
    path.write_bytes(bgzf.compress(gzip.decompress(path.read_bytes()), level=0))
    if index:
        pysam.index(str(path))
    return path


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(blocks, "_FIRST_REQUEST", 5000)
    monkeypatch.setattr(blocks, "_LARGEST_REQUEST", 70_000)
    monkeypatch.setattr(inputs, "_CLOSEST_PROBES", 200_000)
    monkeypatch.setattr(inputs, "SMALLEST_SHARD", 100_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copy(uncompressed(bam_from_sam(SAM, folder / "bai.bam"), index=True), folder / "bare.bam")
    pysam.index("-c", str(shutil.copy(folder / "bare.bam", folder / "csi.bam")))
    uncompressed(bam_from_sam(UNSORTED, folder / "unsorted.bam", sort=False))
    rng = random.Random(1)
    contigs = {name: "".join(rng.choices("ACGTacgtRN", k=size)) for name, size in TANGLE_CONTIGS.items()}
    (folder / "ref.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in contigs.items()))
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    """In GATK's order, by Python's sort."""
    batch = load_bam(folder / "bai.bam")[1]
    loci, flag = batch.loci().tolist(), batch.flag.tolist()
    order = sorted(range(batch.count), key=lambda i: (loci[i], flag[i] & 16, batch.name(i), flag[i] | 1024))
    return batch.take(np.array(order))


@pytest.mark.parametrize("name", ["bai", "csi", "bare", "unsorted"])
@pytest.mark.parametrize("shard_size", [None, 150_000, 20_000])
def test_shards_tile_the_reads_and_the_genome(name, shard_size, folder, expected, monkeypatch, caplog):
    monkeypatch.setattr(sorting, "PARTITION_BYTES", 100_000)
    with local_work(folder / "out") as work:
        reads = open_reads(folder / f"{name}.bam", work, shard_size=shard_size)
        pieces = reads.shards()
        assert len(pieces) >= {None: 1, 150_000: 4, 20_000: 12}[shard_size]
        assert same_reads(all_reads(reads), expected)
    covered = [(contig, at) for shard in pieces for contig, start, end in shard.spans for at in range(start, end)]
    assert covered == [(contig, at) for contig, size in enumerate(TANGLE_CONTIGS.values()) for at in range(size)]
    assert not caplog.records


@pytest.mark.parametrize("name", ["bai", "bare", "unsorted"])
@pytest.mark.parametrize(
    "spans", [None, [(0, 100, 150), (0, 16_380, 16_390), (0, 50_000, 52_000), (3, 33_000, 33_001)]]
)
def test_overlaps_are_right_anywhere(name, spans, folder, expected, monkeypatch):
    monkeypatch.setattr(sorted_reads, "KEPT_BYTES", 200_000)
    monkeypatch.setattr(sorted_reads, "_NEAR", 8000)
    monkeypatch.setattr(sorted_reads, "_GAP_WORTH_A_REQUEST", 1000)
    rng = random.Random(7)

    def touching(contig, start, end):
        return (
            (expected.contig == contig)
            & (expected.start < end)
            & (np.maximum(expected.end, expected.start + 1) > start)
        )

    wanted = np.any([touching(c, start - 9, end + 9) for c, start, end in spans], 0) if spans else expected.start > -2
    intervals = spans and Intervals.of(spans)
    with local_work(folder / "out") as work:
        reads = open_reads(folder / f"{name}.bam", work, intervals=intervals, padding=9, random_access=True)
        pieces, owned, count = reads.shards([(0, 16_385), (0, 30_000), (0, 51_000), (3, 0), (3, 32_990)]), [], 0
        for shard in pieces:
            with pickle.loads(pickle.dumps(reads)).open(shard) as view:
                contig, start, _ = shard.spans[0] if shard.spans else (0, 0, 0)
                for _ in range(rng.choice([1, 25])):
                    end = start + rng.choice([1, 300, 9000])
                    found = view.overlapping(contig, start, end)
                    assert split_records(found) == split_records(expected.take(wanted & touching(contig, start, end)))
                    start = max(start + rng.choice([-20_000, -3000, 200, 200, 3000, 20_000]), 0) % 60_000
                    contig = rng.choice([contig] * 12 + [0, 1, 2, 3])
                owned += view.owned()
            count += view.count
    assert same_reads(ReadBatch.concatenate(owned), expected.take(wanted))
    assert count == wanted.sum()
    assert not spans or sum(end - start for shard in pieces for _, start, end in shard.spans) == intervals.bases


def test_each_read_is_prepared_once_when_both_called_and_written(folder, expected):
    prepared = []
    with local_work(folder / "out") as work:
        reads = open_reads(folder / "bai.bam", work)
        with reads.open(reads.shards()[0], lambda batch: prepared.append(batch.count) or batch) as view:
            for contig, size in enumerate(TANGLE_CONTIGS.values()):
                view.overlapping(contig, 0, size)
            assert sum(batch.count for batch in view.owned()) == sum(prepared) == expected.count


def test_intervals_fetch_little_of_an_indexed_file(folder):
    before = ligate_fs.traffic()
    found = read_all(folder / "bai.bam", intervals=Intervals.of([(1, 0, 300)]))
    assert set(found.contig) == {1}
    assert (ligate_fs.traffic() - before).bytes_read < (folder / "bai.bam").stat().st_size


def test_several_inputs_merge(folder, expected, tmp_path):
    paths = [tmp_path / name for name in ("0.bam", "1.bam", "2.sam")]
    bam_from_sam("".join(HEAD + BODY[0::3]), paths[0], index=True)
    bam_from_sam("".join([HEAD[0], *HEAD[1:5], *HEAD[:4:-1], *BODY[1::3]]), paths[1])
    paths[2].write_text("".join(HEAD + BODY[2::3]))
    for size in (None, 10_000):
        batch = read_all(paths, shard_size=size)
        assert same_reads(batch, expected)
        assert np.bincount(batch.group).tolist() == np.bincount(expected.group).tolist()
    assert open_inputs(paths).header == open_inputs(paths[::-1]).header


@pytest.mark.parametrize(
    "change, words",
    [
        (("LN:300", "LN:301"), "b of 301 bases in .*other.sam, but b of 300"),
        (("LB:two", "LB:2"), "g3 has LB two"),
    ],
)
def test_inputs_that_disagree_are_refused(change, words, folder, tmp_path):
    (tmp_path / "other.sam").write_text("".join(HEAD).replace(*change))
    with pytest.raises(InputError, match=words):
        open_inputs([folder / "bai.bam", tmp_path / "other.sam"])
    with pytest.raises(InputError, match="given twice"):
        open_inputs([folder / "bai.bam", folder / "." / "bai.bam"])


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").strip().encode(),
        lambda text: gzip.compress(text.encode(), 1),
        lambda text: bgzf.compress(text.encode()),
    ],
)
def test_sam_as_it_is_saved(encode, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(sam, "_TEXT_AT_ONCE", len(SAM) * 2 // 3)
    (tmp_path / "reads").write_bytes(encode(SAM))
    assert same_reads(read_all(tmp_path / "reads"), expected)


@pytest.mark.parametrize(
    "content, words",
    [
        ("", "is empty"),
        ("".join(HEAD + BODY[:2]).replace("\n", "\r"), "CR alone"),
        ("@SQ\tSN:a\tLN:5 \n", "'LN': '5 '"),
        ("@r1\nACGT\n+\nIIII\n", "FASTQ"),
        (">a\nACGT\n", "not BAM, CRAM or SAM"),
        ("".join(HEAD) + "r\t0\tchrA\t5\t9\t1M\t*\t0\t0\tA\tI\n", "chrA"),
        ("".join(HEAD) + "r\t0\ta\t5\t9\t2M\t*\t0\t0\tA\tI\n", "CIGAR and query sequence"),
    ],
)
def test_bad_text_is_refused(content, words, tmp_path):
    (tmp_path / "reads.sam").write_text(content)
    with pytest.raises(InputError, match=f"reads.sam.*{words}"):
        read_all(tmp_path / "reads.sam")


def write_cram(folder, source, path, *options):
    settings = [word for option in ("seqs_per_slice=700", *options) for word in ("--output-fmt-option", option)]
    pysam.view("-C", "-T", str(folder / "ref.fa"), *settings, "-o", str(path), str(source), catch_stdout=False)
    return path


def fields(batch):
    """What CRAM keeps exactly."""
    ends = batch.qual_at + batch.length
    bases = (batch.data[start:end].tobytes() for start, end in zip(batch.seq_at, ends))
    return sorted(zip(map(batch.name, range(batch.count)), batch.loci().tolist(), batch.group.tolist(), bases))


@pytest.mark.parametrize(
    "name, option, index",
    [("bai", "version=3.0", True), ("bai", "version=2.1", False), ("unsorted", "version=3.1", False)],
)
def test_cram(name, option, index, folder, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "LARGEST_SHARD", 200_000)
    monkeypatch.setattr(cram, "_DECODED_AT_ONCE", 30_000)
    path = write_cram(folder, folder / f"{name}.bam", tmp_path / "reads.cram", option)
    if index:
        pysam.index(str(path))
    batch = read_all(path, reference=open_reference(folder / "ref.fa"))
    assert fields(batch) == fields(expected)
    assert (np.diff(batch.loci()) >= 0).all()


@pytest.mark.parametrize("mixed", [0, 1])
def test_an_indexed_cram_is_read_in_place(mixed, folder, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(cram, "_DECODED_AT_ONCE", 20_000)
    options = "seqs_per_slice=200", f"multi_seq_per_slice={mixed}"
    path = write_cram(folder, folder / "bai.bam", tmp_path / "reads.cram", *options)
    pysam.index(str(path))
    few, many = Intervals.of([(0, 20_000, 20_100)]), Intervals.of([(0, 0, 1), (3, 900, 30_000)], unplaced=True)
    with local_work(tmp_path / "out") as work:
        reads = open_reads(path, work, open_reference(folder / "ref.fa"), shard_size=1 << 20)
        everything = all_reads(reads, cuts=[(0, 77), (0, 20_050), (1, 0), (3, 31_000)])
        assert fields(everything) == fields(expected)
        assert list(map(everything.name, range(9000))) == list(map(expected.name, range(9000)))
        assert fields(all_reads(reads.selecting(many))) == fields(expected.take(many.overlaps(expected)))
        before = ligate_fs.traffic()
        assert fields(all_reads(reads.selecting(few))) == fields(expected.take(few.overlaps(expected)))
        assert (ligate_fs.traffic() - before).bytes_read < expected.compact().data.size / 3
        assert not work.job.names("reads/")


def test_an_indexed_cram_may_have_no_reads_on_the_intervals(folder, tmp_path):
    path = write_cram(folder, folder / "bai.bam", tmp_path / "reads.cram", "multi_seq_per_slice=0")
    pysam.index(str(path))
    assert not read_all(path, reference=open_reference(folder / "ref.fa"), intervals=Intervals.of([(2, 0, 1000)])).count


def test_cram_that_needs_no_reference(folder, expected, tmp_path):
    assert fields(read_all(write_cram(folder, folder / "bai.bam", tmp_path / "r.cram", "no_ref=1"))) == fields(expected)


@pytest.mark.parametrize("name", ["bai", "unsorted"])
def test_cram_with_no_reference_or_a_wrong_one_is_refused_and_asks_no_server(name, folder, tmp_path, monkeypatch):
    path = write_cram(
        folder, folder / f"{name}.bam", tmp_path / "reads.cram", f"multi_seq_per_slice={int(name != 'bai')}"
    )
    text = (folder / "ref.fa").read_text()
    (tmp_path / "wrong.fa").write_text(text.replace("ACG", "AAG"))
    (tmp_path / "short.fa").write_text(text.partition(">c\n")[0])
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("REF_PATH", f"http://127.0.0.1:{server.getsockname()[1]}/%s")
        for reference, words in ((None, "-R"), ("wrong.fa", "MD5"), ("short.fa", "reads on c of 40,000")):
            with pytest.raises(InputError, match=f"reads.cram.*{words}"):
                read_all(path, reference=reference and open_reference(tmp_path / reference))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("kind", ["bam", "cram"])
@pytest.mark.parametrize("keep", [10, 0.5, -28])
def test_truncation_is_caught_before_the_work(kind, keep, folder, tmp_path):
    whole = folder / "bai.bam" if kind == "bam" else write_cram(folder, folder / "bai.bam", tmp_path / "whole")
    data = whole.read_bytes()
    (tmp_path / "cut").write_bytes(data[: keep if isinstance(keep, int) else len(data) // 2])
    with pytest.raises(InputError, match="cut is truncated"):
        open_inputs(tmp_path / "cut")


@pytest.mark.parametrize("shard_size", [None, 150_000, 20_000])
@pytest.mark.parametrize("moved", [(5, -5), (-5, 5), (3000, 3400), (9000, 2)])
def test_a_file_that_lies_about_its_order_is_refused(moved, shard_size, folder, tmp_path):
    header, batch = load_bam(folder / "bai.bam")
    records = split_records(batch)
    records.insert(moved[1], records.pop(moved[0]))
    (tmp_path / "liar.bam").write_bytes(bgzf.compress(header.encode() + b"".join(records), level=0))
    with local_work(tmp_path / "out") as work, pytest.raises(InputError, match=r"liar.bam says it is sorted"):
        reads = open_reads(tmp_path / "liar.bam", work, shard_size=shard_size)
        for shard in reads.shards():
            with reads.open(shard) as view:  # Even a caller that looks at a little of each shard must notice.
                view.overlapping(*(shard.spans or [(0, 0, 1)])[0][:2], 1)


@pytest.mark.parametrize("other", ["reads", "fewer", "shifted", "garbage", "empty"])
def test_an_index_of_another_file_changes_nothing(other, folder, expected, tmp_path):
    path = shutil.copy(folder / "bare.bam", tmp_path / "reads.bam")
    if other == "shifted":  # Records of the same sizes, so that the index points at real ones.
        header, batch = load_bam(path)
        starts = np.ndarray(len(batch.data) - 3, "<i4", batch.data, strides=(1,))
        starts[batch.record_at[batch.contig >= 0] + 8] //= 2
        (tmp_path / "other.bam").write_bytes(bgzf.compress(header.encode() + batch.data.tobytes(), level=0))
    else:
        text = {"reads": tangled_sam(6), "fewer": "".join(HEAD + BODY[:-900])}.get(other, "".join(HEAD))
        uncompressed(bam_from_sam(text, tmp_path / "other.bam"))
    pysam.index(str(tmp_path / "other.bam"), f"{path}.bai")
    if other == "garbage":
        (tmp_path / "reads.bam.bai").write_bytes(b"BAI\1" + bytes(range(200)))
    assert same_reads(read_all(path, shard_size=150_000), expected)
    wanted = (
        (expected.contig == 0) & (expected.start < 17_000) & (np.maximum(expected.end, expected.start + 1) > 16_900)
    )
    assert same_reads(read_all(path, intervals=Intervals.of([(0, 16_900, 17_000)])), expected.take(wanted))


@pytest.mark.parametrize("name", ["bai", "bare", "unsorted"])
def test_from_a_store(name, folder, expected, moto_store):
    for path in folder.glob(f"{name}.bam*"):
        moto_store.client.upload_file(str(path), moto_store.bucket, path.name)
    with local_work(f"s3://{moto_store.bucket}/out", storage_options=moto_store.options) as work:
        reads = open_reads(f"s3://{moto_store.bucket}/{name}.bam", work, shard_size=400_000)
        assert same_reads(all_reads(reads), expected)


@pytest.mark.parametrize("order", ["coordinate", "unsorted"])
def test_a_header_alone(order, tmp_path):
    text = "".join(HEAD).replace("coordinate", order)
    (tmp_path / "reads.sam").write_text(text)
    assert read_all([bam_from_sam(text, tmp_path / "reads.bam", index=True), tmp_path / "reads.sam"]).count == 0


def test_tags_are_removed_and_added_and_a_long_cigar_is_followed():
    reads = [
        "r1 0 a 1 9 2M * 0 0 AC II BI:Z:xx RG:Z:g1 BD:B:s,1,2",
        "r2 0 a 2 9 2M * 0 0 AC II",
        f"r3 0 a 3 9 {'1M1I' * 35_000} * 0 0 {'A' * 70_000} * BD:i:7 RG:Z:g2",
    ]
    header, batch = batch_from_sam("".join(HEAD) + "\n".join(reads))
    assert (batch.end[2], batch.cigar_count[2]) == (35_002, 70_000)
    assert rewrite_tags(batch, [b"XX"]) is batch
    changed = rewrite_tags(batch, [b"BI", b"BD"], np.frombuffer(b"OQZ55\0", np.uint8), np.array([0, 6, 0]))
    edited = [reads[0].replace(" BI:Z:xx", "")[:-11], reads[1] + " OQ:Z:55", reads[2].replace(" BD:i:7", "")]
    assert split_records(changed) == split_records(batch_from_sam("".join(HEAD) + "\n".join(edited))[1])
    assert all(map(np.array_equal, changed, Decoder(header, "").decode(changed.records())))


def test_a_full_temporary_folder_is_not_blamed_on_the_input(tmp_path, monkeypatch):
    (tmp_path / "reads.sam").write_text(SAM)
    monkeypatch.setattr(htslib, "_SERVER", "raise SystemExit(1)")
    monkeypatch.setattr(htslib, "_threads", threading.local())
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=0))
    with pytest.raises(OSError, match=r"No space left for converting .*reads\.sam; set TMPDIR"):
        read_all(tmp_path / "reads.sam")


@pytest.mark.parametrize("kind", ["bam", "cram"])
def test_an_index_named_apart_from_its_file(kind, folder, expected, tmp_path):
    path = shutil.copy(folder / "bare.bam", tmp_path / "r") if kind == "bam" else tmp_path / "r"
    if kind == "cram":
        write_cram(folder, folder / "bare.bam", path, "no_ref=1")
    pysam.index(str(path), str(tmp_path / "elsewhere"))
    with local_work(tmp_path / "out") as work:
        batch = all_reads(open_reads(open_inputs(path, indexes=[tmp_path / "elsewhere"]), work, random_access=True))
        assert fields(batch) == fields(expected) and not work.stages
        with pytest.raises(InputError, match=r"ref\.fa"):
            open_reads(open_inputs(path, indexes=[folder / "ref.fa"]), work)
    with pytest.raises(InputError, match="once for each -I"):
        open_inputs([path, folder / "bai.bam"], indexes=[tmp_path / "elsewhere"])


@pytest.mark.parametrize("kind", ["sam", "bam"])
def test_reads_from_a_pipe(kind, folder, expected, tmp_path):
    data = UNSORTED.encode() if kind == "sam" else (folder / "unsorted.bam").read_bytes()
    with local_work(tmp_path / "out") as work:
        assert same_reads(all_reads(open_reads([keep_pipe(io.BytesIO(data), work.job)], work)), expected)
        for cut, words in (data[:-5], "standard.input (is truncated|ends within a line)"), (b"", "is empty"):
            with pytest.raises(InputError, match=words):
                open_inputs([keep_pipe(io.BytesIO(cut), work.job)])


def test_records_made_in_tasks_are_sorted(folder, expected, tmp_path):
    header, batch = load_bam(folder / "unsorted.bam")
    records = split_records(batch)
    with local_work(tmp_path / "out") as work:
        parts = [
            stage_records(work.job, header, some, 1 << 20) for some in (records[:900], [], [b"".join(records[900:])])
        ]
        assert same_reads(all_reads(open_reads(Inputs.of_staged("aligned", header, parts), work)), expected)


def test_unplaced_reads_sort_by_name_across_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "PARTITION_BYTES", 200_000)
    rng = random.Random(1)
    names = [f"run:{number}" for number in rng.sample(range(10**6), 12_000)]
    reads = "".join(f"{name} 4 * 0 0 * * 0 0 {'A' * 40} *\n" for name in names)
    path = uncompressed(bam_from_sam("@HD VN:1.6 SO:unsorted\n" + reads, tmp_path / "reads.bam", sort=False))
    assert open_inputs(path).unaligned
    with local_work(tmp_path / "out") as work:
        batch = all_reads(open_reads(path, work))
        assert len(work.job.names("reads/")) > 2
    assert list(map(batch.name, range(batch.count))) == sorted(names)


def test_a_cram_whose_header_container_is_two_bytes_short(folder, expected, tmp_path):
    """As old versions of htsjdk wrote it."""
    data = write_cram(folder, folder / "bai.bam", tmp_path / "r.cram", "version=2.1", "no_ref=1").read_bytes()
    container = parse_container(data, FIRST_CONTAINER, 2, "")
    text = b"".join(line.encode() for line in HEAD)
    size = (0x8000 | len(text) + 4).to_bytes(2)
    block = b"\0\0\0" + size + size + len(text).to_bytes(4, "little") + text
    short = (len(block) - 2).to_bytes(4, "little") + bytes(6) + b"\1\0"
    (tmp_path / "r.cram").write_bytes(data[:FIRST_CONTAINER] + short + block + data[container.end :])
    assert fields(read_all(tmp_path / "r.cram")) == fields(expected)


@pytest.mark.parametrize(("cigar", "length"), [("268435455H4M", 4), ("2M268435455D2M", 4), ("1000000S4M", 1_000_004)])
def test_an_absurdly_long_read_is_refused_unless_it_is_only_marked(cigar, length, tmp_path):
    read = f"long 0 a 5 9 {cigar} * 0 0 {'A' * length} {'I' * length} RG:Z:g1"
    path = bam_from_sam("".join(HEAD) + read, tmp_path / "reads.bam")
    assert read_all(path).count == 1
    with pytest.raises(InputError, match=r"reads.bam: read long at a:5 is longer than the limit of 500,000 bases"):
        read_all(path, drop_malformed=True)


def test_a_pile_is_not_cut_and_is_thinned_as_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SMALLEST_SHARD", 20_000)
    starts = [*range(1, 60_000, 40), *(30_000 + number % 300 for number in range(12_000))]
    reads = "".join(f"r{number} 0 a {start} 9 40M * 0 0 {'A' * 40} *\n" for number, start in enumerate(starts))
    path = uncompressed(bam_from_sam("".join(HEAD) + reads, tmp_path / "reads.bam"))
    with local_work(tmp_path / "out") as work:
        reads = visit_reads(dataclasses.replace(open_reads(path, work), workers=8), work, "index").reads
        cuts = [shard.spans[0][1] for shard in reads.shards()[1:]]
        assert cuts and not [cut for cut in cuts if 29_000 < cut < 31_000]
        with reads.open(reads.shards([])[0], thin=lambda batch: np.diff(batch.start, prepend=-1) != 0) as view:
            assert view.overlapping(0, 30_100, 30_101).start.tolist() == list(range(30_061, 30_101))
            assert sum(len(chunk.batch.data) for chunk in view._chunks) < path.stat().st_size / 4
            assert sum(batch.count for batch in view.owned()) == len(starts)
        with reads.open(reads.shards([(0, 30_100)])[1], thin=lambda batch: batch.start < 0) as view:
            assert view.reaching_in().count == sum(30_061 < start <= 30_100 for start in starts)


def test_no_program_of_several_inputs_is_lost(tmp_path):
    paths = [tmp_path / f"{lane}.sam" for lane in "ab"]
    for path in paths:
        path.write_text(f"@PG\tID:bcl\n@PG\tID:bwa\tPP:bcl\tCL:{path.stem}\n@PG\tID:sort\tPP:bwa\n")
    programs = [line[4:].replace("\t", " ") for line in open_inputs(paths).header.lines("@PG")]
    assert programs == ["ID:bcl", "ID:bwa PP:bcl CL:a", "ID:sort PP:bwa", "ID:bwa-2 PP:bcl CL:b", "ID:sort-2 PP:bwa-2"]

import gzip
import pickle
import random

import pysam
import pytest

import ligate_fs
from harness.reads import local_work
from harness.recalibration import VCF_HEADER, random_bases, write_fasta
from ligate.bqsr import known_sites, site_blocks
from ligate.bqsr.known_sites import open_known_sites
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import open_reference

HEADER = BamHeader.from_text("@SQ\tSN:chr1\tLN:9000000\n@SQ\tSN:chr2\tLN:9000000\n@SQ\tSN:chrM\tLN:1000\n")


def draw(seed):
    rng = random.Random(seed)
    starts = {name: sorted(rng.sample(range(8_000_000), 50_000)) for name in ("chr1", "decoy", "chr2")}
    return [(name, at, at + rng.choice([1, 1, 1, 7, 40])) for name in starts for at in starts[name]]


def vcf(sites):
    rows = (f"{name}\t{start + 1}\trs{start * 7919}\t{'A' * (end - start)}\tC\t.\t.\t.\n" for name, start, end in sites)
    return (VCF_HEADER + "".join(rows)).encode()


SITES = draw(1)
TEXT = vcf(SITES)


def found(sites, contig, start, end):
    spans = (zip(starts.tolist(), ends.tolist()) for starts, ends in sites.overlapping(contig, start, end))
    return {span for some in spans for span in some if span[0] < end and span[1] > start}


@pytest.mark.parametrize("form", ["plain", "crlf", "cr", "unsorted", "gzip", "bgzf", "tbi", "csi", "stale", "bed"])
def test_a_worker_loads_the_right_sites_and_few_others(tmp_path, monkeypatch, form):
    monkeypatch.setattr(known_sites, "_TILE_BYTES", 20_000)
    monkeypatch.setattr(site_blocks, "SPLIT_BYTES", 700_000)
    monkeypatch.setattr(known_sites, "_SMALL_FILE", 0)
    monkeypatch.setattr(site_blocks, "_CARRIED_IN_TASKS", 0)
    monkeypatch.setattr(site_blocks, "_BLOCK_SITES", 5000)
    path = tmp_path / ("known.bed" if form == "bed" else "known.vcf.gz")
    if form in ("tbi", "csi", "stale"):
        path.write_bytes(bgzf.compress(vcf(SITES[:-3000]) if form == "stale" else TEXT, 1))
        pysam.tabix_index(str(path), preset="vcf", csi=form == "csi")
    content = {
        "plain": lambda: TEXT,
        "crlf": lambda: b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n") + b"\r\n",
        "cr": lambda: TEXT.replace(b"\n", b"\r"),
        "unsorted": lambda: vcf(random.Random(1).sample(SITES, len(SITES))),
        "gzip": lambda: gzip.compress(TEXT, 1),
        "bed": lambda: "".join(f"{name}\t{start}\t{end}\n" for name, start, end in SITES).encode(),
    }
    path.write_bytes(content.get(form, lambda: bgzf.compress(TEXT, 1))())
    with local_work(tmp_path / "out") as work:
        pickled = pickle.dumps(open_known_sites([path], HEADER, work))
        sites = pickle.loads(pickled)
        assert bool(sites.indexed) == (form in ("tbi", "csi"))
        assert len(pickled) < 10_000
        assert any("sort" in stage.name for stage in work.stages) == (form == "unsorted")
        for contig, start, end in [
            (0, 0, 1000),
            (0, 2**20 - 5000, 2**20 + 5000),
            (1, 7_900_000, 8_100_000),
            (2, 0, 99),
        ]:
            before = ligate_fs.traffic()
            name = HEADER.contigs[contig]
            expected = {site[1:] for site in SITES if site[0] == name and site[1] < end and site[2] > start}
            assert found(sites, contig, start, end) == expected
            assert (ligate_fs.traffic() - before).bytes_read < path.stat().st_size / 3


def test_a_few_contigs_named_otherwise_only_go_unmasked(tmp_path, caplog):
    (tmp_path / "known.vcf").write_bytes(vcf([("chr1", 4, 5), ("chrMT", 72, 73)]))
    with local_work(tmp_path / "out") as work:
        sites = open_known_sites([tmp_path / "known.vcf"], HEADER, work)
        assert (found(sites, 0, 0, 10), found(sites, 2, 0, 99)) == ({(4, 5)}, set())
    assert "sites on chrMT" in caplog.text and "call that chrM" in caplog.text


def test_a_fault_deep_in_a_bed_file_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(site_blocks, "SPLIT_BYTES", 100)
    (tmp_path / "known.bed").write_text("chr1\t1\t2\n" * 50 + "chr1\t1 2\t30\n")
    with local_work(tmp_path / "out") as work, pytest.raises(InputError, match=r"known\.bed, line 51"):
        open_known_sites([tmp_path / "known.bed"], HEADER, work)


def test_several_files_an_empty_one_and_a_long_site(tmp_path):
    records = ["", "chr1\t5\t.\tAC\tA\t.\t.\t.\n", "chr1\t2\t.\tA\t<DEL>\t.\tFAIL\tEND=900\n"]
    for number, record in enumerate(records):
        (tmp_path / f"{number}.vcf").write_text(VCF_HEADER + record)
    with local_work(tmp_path / "out") as work:
        sites = open_known_sites(sorted(tmp_path.glob("*.vcf")), HEADER, work)
        assert found(sites, 0, 0, 10) == {(4, 6), (1, 900)}
        assert found(sites, 0, 800, 810) == {(1, 900)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (vcf([("1", 0, 1)]), r"(?s)known sites: 1\n.*reads: chr1, chr2, chrM.*differently"),
        (vcf([("1", 0, 1), ("chrM", 0, 1)]), r"\(1 and chr1\)"),
        (b"##contig=<ID=chrM,length=1002>\n" + vcf([]), "1,002 bases there and 1,000 in the reads"),
        (b"chr1\t1\t2\n", "is not a VCF"),
        (b"", "is not a VCF"),
        (vcf([]) + b"chr1\tx\t.\tA\tC\t.\t.\t.\n", "POS"),
        (bgzf.compress(vcf([("chr1", 0, 1)]))[:-28], "truncated"),
        (
            vcf([("chrM", at, at + 1) for at in range(40)]),
            r"(?s)different genomes.*sites: chrM:\d+ A.*: +chrM:\d+ [CGT]",
        ),
    ],
    ids=range(8),
)
def test_refusals(tmp_path, content, message):
    (tmp_path / "known.vcf").write_bytes(content)
    reference = open_reference(write_fasta(tmp_path / "ref.fa", {"chrM": random_bases(1000)}))
    with local_work(tmp_path / "out") as work, pytest.raises(InputError, match=message):
        open_known_sites([tmp_path / "known.vcf"], HEADER, work, reference)

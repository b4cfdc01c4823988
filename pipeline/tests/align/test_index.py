import os

import pysam
import pytest

import ligate
from harness.alignment import ONE_WORKER, aligned, fastq_files, lines
from harness.recalibration import write_fasta
from ligate.align import cache, index
from ligate_fs.errors import InputError


@pytest.fixture(autouse=True)
def indexes(tmp_path, monkeypatch):
    """An empty cache."""
    (folder := tmp_path / "indexes").mkdir()
    monkeypatch.setattr(cache, "cache_roots", lambda kind: [folder])
    return folder


@pytest.fixture
def reads(pairs, tmp_path):
    return fastq_files(tmp_path, pairs[0][:200], pairs[1][:200])


@pytest.fixture
def genome(sample):
    with pysam.FastaFile(str(sample.reference)) as fasta:
        return {name: fasta.fetch(name) for name in fasta.references}


def test_it_is_built_once_and_again_if_damaged(sample, reads, indexes, tmp_path, capsys):
    def run(reference):
        records = lines(aligned(reads, reference, tmp_path, ligate.Settings(workers=1, progress=True)))
        return records, "Indexing" in capsys.readouterr().err

    expected, built = run(sample.reference)
    (tmp_path / "copy.fa").write_bytes(sample.reference.read_bytes())
    assert built and run(tmp_path / "copy.fa") == (expected, False)
    with next(indexes.glob("*/index.mbw")).open("r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))
    assert run(sample.reference) == (expected, True)


def test_a_build_that_would_not_fit_is_refused(sample, reads, indexes, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "allowed_memory", lambda: 100_000)
    with pytest.raises(InputError, match=r"GB of memory.*ligate index"):
        aligned(reads, sample.reference, tmp_path)
    assert not [entry for entry in indexes.iterdir() if entry.is_dir()]


def test_alternative_contigs_take_no_reads_but_stay_in_the_header(sample, genome, reads, tmp_path):
    def placed(records):
        return [(record.reference_name, record.reference_start, record.mapping_quality) for record in records]

    copies = {
        "chr1_KI270762v1_alt": genome["chr1"][:4000],
        "HLA-A*01:01": genome["chr1"][4000:],
        "other": genome["chr2"],
    }
    reference = write_fasta(tmp_path / "alt.fa", copies | genome)
    (tmp_path / "alt.fa.alt").write_text("@SQ\tSN:chr2\tLN:10000\nother\t0\tchr2\t1\t60\t10000M\n")
    records = aligned(reads, reference, tmp_path)
    assert records[0].header.references == (*copies, *genome)
    assert placed(records) == placed(aligned(reads, sample.reference, tmp_path))
    assert min(record.mapping_quality for record in records) > 20


def test_a_prebuilt_index_is_fetched_and_checked(sample, genome, reads, moto_store, tmp_path):
    settings = ligate.Settings(workers=1, storage_options=moto_store.options)
    expected = lines(aligned(reads, sample.reference, tmp_path))
    ligate.build_index(sample.reference, moto_store.url("ref"), settings=settings)
    assert moto_store.keys() == ["ref.l2b", "ref.mbw"]
    assert lines(aligned(reads, sample.reference, tmp_path, settings, index=moto_store.url("ref"))) == expected

    prefix = tmp_path / "other"
    with pytest.raises(InputError, match=r"cannot find .*other.l2b"):
        aligned(reads, sample.reference, tmp_path, index=prefix)
    others = {
        "built from other bases": {"chr1": genome["chr2"], "chr2": genome["chr1"]},
        "differ in contig chr2": {"chr1": genome["chr1"]},
    }
    for message, contigs in others.items():
        ligate.build_index(write_fasta(tmp_path / "other.fa", contigs), prefix, settings=ONE_WORKER)
        with pytest.raises(InputError, match=message):
            aligned(reads, sample.reference, tmp_path, index=prefix)
    os.truncate(tmp_path / "other.mbw", 9000)
    with pytest.raises(InputError, match="cut short"):
        aligned(reads, sample.reference, tmp_path, index=prefix)

import os
from pathlib import Path

import pytest

import ligate_fs
from ligate_fs.errors import InputError
from ligate_sink.writing.collisions import refuse_overwriting


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.bam").touch()
    Path("soft.bam").symlink_to("in.bam")
    os.link("in.bam", "hard.bam")
    Path("here").symlink_to(".")


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        (["in.bam"], ["./here/in.bam"]),
        (["in.bam"], ["soft.bam"]),
        (["soft.bam"], ["in.bam"]),
        (["in.bam"], ["hard.bam"]),
        (["in.bam"], ["in.bai"]),
        (["in.bam"], ["in.bam/out.vcf"]),
        (["ref.fa.gz"], ["ref.dict"]),
        (["ref.fasta"], ["ref.fasta.fai"]),
        (["out.vcf.gz.tbi"], ["out.vcf.gz"]),
        (["s3://b/in.bam"], ["ligate://b/in.bam"]),
        (["s3a://b/in.bam"], ["s3://b/in.bam.bai"]),
        ([], ["w.bam", "w.bam.bai"]),
        ([], ["w.bai", "w.bam"]),
        ([], ["new.vcf", "here/new.vcf"]),
        ([], ["new", "new/metrics.txt"]),
        ([], ["new/metrics.txt", "new"]),
    ],
)
def test_outputs_that_would_destroy_a_file_are_refused(inputs, outputs):
    with pytest.raises(InputError, match="is also"):
        refuse_overwriting(inputs, outputs)


def test_files_that_only_share_a_stem_are_allowed():
    refuse_overwriting(
        ["in.bam", "s3://b/in.bam"], ["in.cram", "in.vcf.gz", "in.txt", "gs://b/in.bam", "s3://c/in.bam"]
    )


def test_the_pieces_of_a_manifest_are_inputs_too(moto_store):
    moto_store.put("a.vcf", b"one")
    source = ligate_fs.open_source(moto_store.url("a.vcf"), moto_store.options)
    job = ligate_fs.Job.start(moto_store.url("all.vcf"), storage_options=moto_store.options)
    job.begin_join(moto_store.url("all.vcf"), source.pieces(), "manifest").complete([])
    job.finish()
    manifest = ligate_fs.open_source(moto_store.url("all.vcf"), moto_store.options)
    with pytest.raises(InputError, match="a part of the input"):
        refuse_overwriting([manifest], [source.url])

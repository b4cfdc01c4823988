"""The germline commands as a whole: their agreement with each other, their refusals, and their resuming."""

import dataclasses
import gzip
import subprocess
import sys

import pysam
import pytest

import ligate_fs
from harness.commands import ligate, require, run_arguments, vcf_records
from ligate.caller.options import CallerOptions
from ligate.germline import commands
from ligate.germline.settings import Regions, Settings
from ligate.simulation import simulate

INLINE = Settings(workers=1)


def run(sample, output, **options):
    options.setdefault("settings", INLINE)
    return commands.run(sample.reads, sample.reference, sample.known, output, **options)


def reads_of(path):
    with pysam.AlignmentFile(path) as bam:
        return [read.to_string() for read in bam]


def test_bases_given_as_equals_are_the_references(sample, expected, tmp_path):
    short = dataclasses.replace(sample, reads=tmp_path / "equals.bam")
    short.reads.write_bytes(pysam.calmd("-e", "-b", str(sample.reads), str(sample.reference)))
    assert reads_of(short.reads)[0].count("=") > 100
    run(short, tmp_path / "out.vcf.gz", table=tmp_path / "table")
    assert vcf_records((tmp_path / "out.vcf.gz").read_bytes()) == expected
    with pytest.raises(ligate_fs.errors.InputError, match=r"equals\.bam: read .* needs the reference"):
        commands.apply_bqsr(short.reads, tmp_path / "table", tmp_path / "out.bam", settings=INLINE)


def test_names_that_are_not_in_utf8_keep_their_bytes(sample, tmp_path):
    text = pysam.view("-h", "--no-PG", str(sample.reads)).encode().replace(b"\tLB:", b"\tLB:\xfc", 1)
    (tmp_path / "in.sam").write_bytes(text)
    commands.markdup(tmp_path / "in.sam", tmp_path / "out.bam", metrics=tmp_path / "metrics", settings=INLINE)
    assert b"\n\xfc" in (tmp_path / "metrics").read_bytes()


def test_run_equals_its_stages_one_by_one(sample, expected, tmp_path):
    summary = run(
        sample,
        tmp_path / "a.vcf",
        output_bam=tmp_path / "a.bam",
        metrics=tmp_path / "a.txt",
        table=tmp_path / "a.table",
    )
    ligate("markdup", "-I", sample.reads, "-O", "marked.bam", "-M", "b.txt", cwd=tmp_path)
    known = ("-R", sample.reference, "--known-sites", sample.known)
    ligate("bqsr", "-I", "marked.bam", *known, "--table", "b.table.gz", "-O", "b.bam", cwd=tmp_path)
    ligate("apply-bqsr", "-I", "marked.bam", "--bqsr-recal-file", "b.table.gz", "-O", "c.bam", cwd=tmp_path)
    ligate("call", "-I", "c.bam", "-R", sample.reference, "-O", "c.vcf.gz", cwd=tmp_path)

    assert vcf_records((tmp_path / "c.vcf.gz").read_bytes()) == expected
    assert (tmp_path / "a.vcf").read_text().splitlines()[-len(expected) :] == expected
    assert reads_of(tmp_path / "a.bam") == reads_of(tmp_path / "b.bam") == reads_of(tmp_path / "c.bam")
    assert (tmp_path / "a.table").read_bytes() == gzip.decompress((tmp_path / "b.table.gz").read_bytes())
    assert (tmp_path / "a.txt").read_text().split("METRICS")[1] == (tmp_path / "b.txt").read_text().split("METRICS")[1]
    flagged = sum(int(line.split("\t")[1]) & 1024 > 0 for line in reads_of(tmp_path / "a.bam"))
    assert (summary.counts["reads"], summary.counts["duplicates"]) == (sample.read_count, flagged)
    assert summary.counts["variants"] == len(expected)


@pytest.mark.parametrize("mode", ["NONE", "GVCF"])
def test_records_depend_on_neither_shards_nor_workers_nor_input_order(sample, mode, tmp_path):
    pysam.sort("-n", "-o", str(tmp_path / "by-name.bam"), str(sample.reads))
    by_name = dataclasses.replace(sample, reads=tmp_path / "by-name.bam")
    outputs = []
    for source, settings in [
        (sample, INLINE),
        (sample, Settings(workers=1, shard_size=40_000)),
        (by_name, Settings(workers=2, shard_size=150_000)),
    ]:
        run(source, tmp_path / "out.vcf.gz", caller=CallerOptions(emit_ref_confidence=mode), settings=settings)
        outputs.append(vcf_records((tmp_path / "out.vcf.gz").read_bytes()))
    assert outputs[0] == outputs[1] == outputs[2] != []


def test_a_ready_table_or_none_takes_the_place_of_known_sites(sample, expected, tmp_path):
    def records(command, *inputs, **options):
        command(*inputs, tmp_path / "out.vcf.gz", settings=INLINE, **options)
        return vcf_records((tmp_path / "out.vcf.gz").read_bytes())

    table, marked = tmp_path / "table", tmp_path / "marked.bam"
    run(sample, tmp_path / "out.vcf.gz", table=table)
    commands.markdup(sample.reads, marked, settings=INLINE)
    assert records(commands.run, sample.reads, sample.reference, None, bqsr_table=table) == expected
    assert records(commands.call, marked, sample.reference, bqsr_table=table) == expected
    unrecalibrated = records(commands.call, marked, sample.reference)
    assert records(commands.run, sample.reads, sample.reference, None, no_bqsr=True) == unrecalibrated != expected


@pytest.mark.parametrize("form", ["-h", "-u"], ids=["SAM", "BAM"])
def test_an_aligner_can_feed_a_run_through_a_pipe(sample, expected, form, tmp_path):
    require("samtools")
    pysam.collate("-o", str(tmp_path / "grouped.bam"), str(sample.reads))
    piped = dataclasses.replace(sample, reads="-")
    with subprocess.Popen(["samtools", "view", form, tmp_path / "grouped.bam"], stdout=subprocess.PIPE) as aligner:
        ligate(*run_arguments(piped, tmp_path / "out" / "o.vcf.gz"), "--workers", 1, stdin=aligner.stdout)
    assert vcf_records((tmp_path / "out" / "o.vcf.gz").read_bytes()) == expected
    assert "empty" in ligate(*run_arguments(piped, tmp_path / "out" / "p.vcf.gz"), input="", check=False).stderr
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["o.vcf.gz", "o.vcf.gz.tbi"]


def test_a_cram_holds_the_reads_of_the_bam(sample, tmp_path):
    for name in "out.bam", "out.cram":
        run(sample, tmp_path / "out.vcf", output_bam=tmp_path / name, regions=Regions(["chr1:1-3000"]))
    decoding = {"reference_filename": str(sample.reference), "format_options": [b"decode_md=0"]}
    with pysam.AlignmentFile(tmp_path / "out.cram", **decoding) as cram:
        assert [read.to_string() for read in cram.fetch()] == reads_of(tmp_path / "out.bam")
    assert len(reads_of(tmp_path / "out.bam")) == sample.read_count


def test_regions_limit_the_calls(sample, expected, tmp_path):
    contig = next(iter(sample.contigs))
    regions = Regions([f"{contig}:5001-25000"], [f"{contig}:10001-15000"])
    run(sample, tmp_path / "out.vcf.gz", regions=regions)
    places = [tuple(line.split("\t")[:2]) for line in vcf_records((tmp_path / "out.vcf.gz").read_bytes())]
    everywhere = [tuple(line.split("\t")[:2]) for line in expected]
    assert places == [(c, p) for c, p in everywhere if c == contig and (int(p) - 1) // 5000 in (1, 3, 4)] != []


def test_a_join_by_manifest_reads_as_the_same_file(sample, expected, moto_store):
    url = moto_store.url("out.vcf.gz")
    run(sample, url, settings=Settings(workers=1, join="manifest", storage_options=moto_store.options))
    source = ligate_fs.open_source(url, moto_store.options)
    assert vcf_records(source.read(0, source.size)) == expected


def spoil(sample, folder, case):
    """Returns the spoilt sample and what the message must say."""
    if case == "missing":
        return dataclasses.replace(sample, known=folder / "absent.vcf.gz"), ["absent.vcf.gz", "No such file"]
    if case == "truncated":
        (folder / "cut.bam").write_bytes(sample.reads.read_bytes()[:-100_000])
        return dataclasses.replace(sample, reads=folder / "cut.bam"), ["cut.bam", "truncated"]
    if case == "damaged":
        data = bytearray(sample.reads.read_bytes())
        data[len(data) // 2] ^= 0xFF
        (folder / "flipped.bam").write_bytes(data)
        return dataclasses.replace(sample, reads=folder / "flipped.bam"), ["flipped.bam"]
    other = simulate(folder, length=60_000 if case == "other sequence" else 50_000, seed=6, depth=1)
    return dataclasses.replace(sample, reference=other.reference), [other.reference.name, "reference"]


@pytest.mark.parametrize("case", ["missing", "truncated", "damaged", "other sequence", "other lengths"])
def test_bad_input_gives_one_message_and_leaves_the_old_output(sample, case, tmp_path):
    (tmp_path / "out").mkdir()
    output = tmp_path / "out" / "old.vcf.gz"
    output.write_bytes(b"old")
    spoilt, words = spoil(sample, tmp_path, case)
    message = ligate(*run_arguments(spoilt, output), "--quiet", check=False).stderr
    assert message.count("ligate: ") == 1
    assert all(word in message for word in words), message
    assert [(file.name, file.read_bytes()) for file in output.parent.iterdir()] == [("old.vcf.gz", b"old")]


def test_a_missing_bucket_and_refused_keys_are_named(sample, minio_store):
    absent = ligate(*run_arguments(sample, "s3://absent/out.vcf.gz"), environ=minio_store.environ, check=False)
    assert "s3://absent" in absent.stderr and "bucket" in absent.stderr
    wrong = minio_store.environ | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    refused = ligate(*run_arguments(sample, minio_store.url("out.vcf.gz")), environ=wrong, check=False)
    assert minio_store.bucket in refused.stderr and "not-the-secret" not in refused.stderr
    assert minio_store.keys() == []


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (["-OVI", "false"], "No such option"),
        (["--min-prunning", "1"], "--min-pruning"),
        (["-O", "second.vcf.gz"], "more than once"),
        (["-stand-call-conf", "-5"], "at least"),
        (["--conf", "a=b"], "--spark-master"),
        (["--output-bam", "READS"], "is also an input"),
        (["--output-bam", "reads.sam"], "must end in .bam or .cram"),
        (["--no-bqsr"], "exactly one of"),
        (["--output-bam", "w.bam", "-M", "w.bam.bai"], "is also the index"),
        (["--prices", "READS"], "add --report"),
        (["-M", "."], "is a folder"),
        (["--table", "new/"], "is a folder"),
        (["--workers", "0"], "--workers"),
    ],
)
def test_wrong_options_are_refused(sample, extra, words, tmp_path):
    extra = [sample.reads if word == "READS" else word for word in extra]
    assert words in ligate(*run_arguments(sample, "out.vcf.gz"), *extra, cwd=tmp_path, check=False).stderr
    assert list(tmp_path.iterdir()) == []


def test_an_output_never_replaces_the_intervals(sample, tmp_path):
    sites = tmp_path / "sites.vcf.gz"
    sites.write_bytes(sample.known.read_bytes())
    with pytest.raises(ligate_fs.errors.InputError, match="is also an input"):
        commands.call(sample.reads, sample.reference, sites, regions=Regions([str(sites)]))
    assert sites.read_bytes() == sample.known.read_bytes()


def test_verbose_logs_stages_and_no_secret(sample, moto_store):
    environ = moto_store.environ | {"AWS_SECRET_ACCESS_KEY": "do-not-print"}
    log = ligate(*run_arguments(sample, moto_store.url("o.vcf.gz")), "--verbose", "--quiet", environ=environ).stderr
    assert "recalibrate and call: done in" in log and "do-not-print" not in log


def test_a_usage_error_shows_no_signature():
    message = ligate("call", "-I", "a", "-R", "b", "-O", "c", "https://127.0.0.1:9/a?sig=SECRET", check=False).stderr
    assert "extra argument" in message and "SECRET" not in message


def test_help_and_the_connector_load_no_heavy_library():
    script = "import sys, ligate_fs, ligate_sink, ligate.cli\nligate.cli.ligate(['--help'], standalone_mode=False)\n"
    script += "sys.exit(str(heavy) if (heavy := {'numpy', 'numba', 'pysam', 'botocore'} & set(sys.modules)) else 0)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")

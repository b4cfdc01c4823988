"""The built-in stages give what `ligate run` gives, and a changed threshold repeats only the genotyping."""

import re
import threading
import time
from pathlib import Path

import pysam
import pytest

import ligate_fs.paths
from harness.commands import tool, vcf_records
from harness.spark import spark_session, standalone_cluster, wait_for_executors
from harness.tuning import computed, shell, write_pipeline
from ligate import Fastq, run
from ligate.bqsr.table import RecalibrationTable
from ligate.caller.calling import Caller
from ligate.caller.options import CallerOptions
from ligate.germline.settings import Regions, Settings
from ligate.runtime import fingerprints
from ligate.simulation import simulate
from ligate.tune import Tuner
from ligate.tune.errors import Stopped
from ligate.tune.germline import stages
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf

STAGES = [
    {"name": "duplicates", "builtin": "markdup"},
    {"name": "bqsr", "builtin": "bqsr", "known_sites": "known.vcf.gz"},
    {"name": "call", "builtin": "call"},
]


@pytest.fixture
def sample(tmp_path):
    return simulate(tmp_path, length=40_000, depth=20, seed=5)


def pipeline(folder, *stages, **top):
    return write_pipeline(folder, "reads.bam", *stages, reference="ref.fa", region_size=5000, **top)


def records(text):
    return [line for line in text.decode().splitlines() if not line.startswith("#")]


def test_a_full_run_equals_ligate_run_at_any_threshold(tmp_path, sample, monkeypatch):
    def expected(threshold):
        options = {"caller": CallerOptions(stand_call_conf=threshold), "settings": Settings(workers=1)}
        run(sample.reads, sample.reference, sample.known, tmp_path / "plain.vcf.gz", **options)
        return vcf_records((tmp_path / "plain.vcf.gz").read_bytes())

    usual, strict = expected(30), expected(400)
    with Tuner(pipeline(tmp_path, *STAGES, result={"truth": "truth.vcf.gz"})) as tuner:
        first = tuner.run()
        assert records(tuner.read(first)) == usual
        monkeypatch.setattr(Caller, "candidates", None)
        second = tuner.run({"call.stand_call_conf": 400})
        assert records(tuner.read(second)) == strict and 0 < len(strict) < len(usual) and computed(second) == [0, 0, 1]
        tuner.write(second, tmp_path / "tuned.vcf.gz")
        assert vcf_records((tmp_path / "tuned.vcf.gz").read_bytes()) == strict
        with pysam.TabixFile(str(tmp_path / "tuned.vcf.gz")) as indexed:
            assert list(indexed.fetch("chr2")) == [line for line in strict if line.startswith("chr2")]
        assert not records(tuner.read(tuner.run({"call.stand_call_conf": 1e6}, output=tmp_path / "empty.vcf.gz")))
        assert vcf_records((tmp_path / "empty.vcf.gz").read_bytes()) == []
        before, after = (tuner.view(result).figures for result in (first, second))
        assert before["recall"] > 0.95 > after["recall"] and before["precision"] > 0.95 and 1 < before["Ti/Tv"] < 5
        assert tuner.compare(1, 2)["stages"][2]["lost"]["count"] == len(usual) - len(strict)


def test_samples_are_nested_regions_at_full_depth(tmp_path, sample):
    (tmp_path / "sure.bed").write_text("chr1\t0\t20000\nchr2\t0\t9000\n")
    with Tuner(
        pipeline(tmp_path, STAGES[0], STAGES[2], result={"truth": "truth.vcf.gz", "confident": "sure.bed"})
    ) as tuner:
        small, large, whole = (tuner.run(sample=size) for size in (2, 5, None))
        found = [set(records(tuner.read(result))) for result in (small, large, whole)]
        assert (large.records, large.total, large.unit) == (5, 8, "regions")
        assert set() < found[0] < found[1] < found[2]
        assert tuner.view(large).figures["recall"] > 0.9
        name = tuner.follow(small, "")["similar"][0]
        assert [stage["count"] for stage in tuner.follow(small, name)["stages"]][:2] in ([1, 1], [2, 2])
        contig, position, _, ref, alt = min(found[0]).split()[:5]
        for result in (small, whole):
            assert tuner.follow(result, f"{contig}:{position}:{ref}:{alt}")["site"]["called"]
    with Tuner(pipeline(tmp_path, *STAGES)) as tuner:
        assert [computed(tuner.run(sample=size))[:2] for size in (2, 3, 2)] == [[0, 1], [1, 1], [0, 0]]


def test_a_damaged_copy_of_the_callers_reads_is_made_again(tmp_path, sample):
    with Tuner(pipeline(tmp_path, STAGES[0], STAGES[2])) as tuner:
        result = tuner.run(sample=2)
        site = ":".join(records(tuner.read(result))[0].split()[:2])
        told = tuner.follow(result, site)["site"]
        (copy,) = tmp_path.glob(".ligate-tune/scratch/*/reads.bam")
        written = copy.stat().st_ino, copy.stat().st_mtime_ns
        assert tuner.follow(result, site)["site"] == told
        assert (copy.stat().st_ino, copy.stat().st_mtime_ns) == written
        no_reads = tmp_path / "no_reads.bam"
        tool("samtools", "view", "-b", "-H", "-o", no_reads, copy)
        tool("samtools", "index", "-c", no_reads)
        for ending in ("", ".csi"):
            Path(f"{copy}{ending}").write_bytes(Path(f"{no_reads}{ending}").read_bytes())
            assert tuner.follow(result, site)["site"] == told


def test_a_read_is_found_in_the_input_of_a_full_run_and_a_sample_can_be_exported(tmp_path, sample):
    tool("samtools", "view", "-T", sample.reference, "-o", tmp_path / "reads.cram", sample.reads)
    name, flag, contig, position, mapq, cigar, *_, qualities = tool("samtools", "view", sample.reads).split("\t")[:11]
    for reads in ("reads.cram", "reads.bam"):
        with Tuner(write_pipeline(tmp_path, reads, STAGES[0], reference="ref.fa")) as tuner:
            followed = tuner.follow(tuner.run(), name)["stages"]
            assert [stage["count"] for stage in followed] == [2, 2]
            shown = [name, f"{contig}:{position}", f"flag {flag}", f"MAPQ {mapq}", cigar, qualities]
            assert followed[1]["records"][0].split("\t") == shown
    with Tuner(pipeline(tmp_path, STAGES[0], STAGES[2])) as tuner:
        result = tuner.run(sample=2, seed=3)
        script = tuner.export(result.version, sample=2, seed=3)
        assert records(shell(script.replace(" -I ", " --workers 1 -I "))) == records(tuner.read(result)) != []
        assert len(re.findall(r"chr\d:\d+-\d+", tuner.export(result.version, "toml", sample=2, seed=3))) == 2


def test_an_upgrade_of_any_of_ligates_code_reruns_every_built_in_step(tmp_path, sample, monkeypatch):
    sources = fingerprints._sources()
    assert all(Path(module.__file__).read_bytes() in sources for module in (stages, bgzf, ligate_fs.paths))
    with Tuner(pipeline(tmp_path, STAGES[0], STAGES[2])) as tuner:
        first = tuner.run(sample=2)
        monkeypatch.setattr(fingerprints, "_sources", lambda: [*sources, b"a fix"])
        activities = set()
        second = tuner.run(sample=2, listen=lambda progress: activities.add(progress.activity))
    assert computed(second) == computed(first) and second.stages[0].reason == "ligate changed"
    assert {"finding the regions that have reads", "sampling regions"} <= activities


def test_from_a_sample_of_fastq_and_from_all_of_it(tmp_path, sample):
    first, second = map(str, sample.write_fastq())
    trim = {"run": "awk -v n={n} '{ print NR % 2 ? $0 : substr($0, 1, n) }'", "params": {"n": 150}, "split": "records"}
    align = {"name": "align", "builtin": "align", "sample_name": "S"}
    with Tuner(write_pipeline(tmp_path, [first, second], trim, align, *STAGES[1:], reference="ref.fa")) as tuner:
        some = tuner.run({"s1.n": 100}, sample=300)
        tuner.write(some, tmp_path / "some.bam", "align")
        assert tool("samtools", "view", "-c", "-F", 0x900, tmp_path / "some.bam") == "600\n"
        assert "less depth" in some.stages[-1].note and "--sample-name S -F1" in tuner.export(some.version)
        fastq, plain = Fastq(first, second, "S"), tmp_path / "plain.vcf.gz"
        run(fastq, sample.reference, sample.known, plain, settings=Settings(workers=1))
        assert records(tuner.read(tuner.run())) == vcf_records(plain.read_bytes()) != []


def test_a_file_that_an_option_names_is_a_dependency(tmp_path, sample):
    call = STAGES[2] | {"params": {"dbsnp": "ids.vcf"}}
    with Tuner(pipeline(tmp_path, call)) as tuner:
        for name in ("rs1", "rs2"):
            shell(
                f"gzip -dc truth.vcf.gz | awk -v OFS='\\t' '!/^#/ {{ $3 = \"{name}\" }} 1' > ids.vcf", folder=tmp_path
            )
            assert f"\t{name}\t".encode() in tuner.read(tuner.run(sample=2))
        with pytest.raises(InputError, match="is also an input"):
            tuner.run(output=tmp_path / "ids.vcf")


def test_built_in_stages_mix_with_commands(tmp_path, sample):
    keep = {"name": "keep", "run": "awk '/^#/ || $6 > 300'", "split": "records"}
    with Tuner(pipeline(tmp_path, {"name": "copy", "run": "cat"}, STAGES[2], keep)) as tuner:
        result = tuner.run({"call.kmer_size": "15, 25"}, sample=3)
        assert tuner.read(result) == shell(keep["run"], tuner.read(result, "call"))
        assert "ligate call -R ref.fa --kmer-size 15 --kmer-size 25 -I" in tuner.export(result.version)
        with pytest.raises(InputError, match=r"did you mean 'call\.stand_call_conf'"):
            tuner.run({"call.stand_call_con": 1})


def test_intervals_bound_the_samples_the_calls_and_the_score(tmp_path, sample):
    bed = tmp_path / "exome.bed"
    bed.write_text("".join(f"chr1\t{start}\t{start + 900}\n" for start in range(500, 14_000, 1500)))
    regions, inline = Regions([str(bed)], padding=50), Settings(workers=1)
    run(sample.reads, sample.reference, sample.known, tmp_path / "plain.vcf.gz", regions=regions, settings=inline)
    file = pipeline(tmp_path, *STAGES, intervals="exome.bed", interval_padding=50, result={"truth": "truth.vcf.gz"})
    with Tuner(file) as tuner:
        some, whole = tuner.run(sample=2), tuner.run()
        assert records(tuner.read(whole)) == vcf_records((tmp_path / "plain.vcf.gz").read_bytes())
        places = [{tuple(line.split()[:2]) for line in records(tuner.read(result))} for result in (some, whole)]
        assert some.total == 3 and set() < places[0] < places[1]
        assert tuner.view(whole).figures["recall"] > 0.9
        assert "-L exome.bed -ip 50" in tuner.export(whole.version)
        bed.write_text("chr2\t0\t9000\n")
        assert {line.split()[0] for line in records(tuner.read(tuner.run()))} == {"chr2"}


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_stopped_stage_goes_on_from_its_finished_shards(place, tmp_path, sample, moto_store, monkeypatch):
    def stopped(settings=None):
        cancel = threading.Event()
        with monkeypatch.context() as patch, pytest.raises(Stopped):
            patch.setattr(RecalibrationTable, "from_counts", lambda *given: cancel.set() or learn(*given))
            tuner.run(settings, cancel=cancel)

    def left_over():
        return [*(key for key in moto_store.keys() if "scratch" in key), *tmp_path.glob(".ligate-tune/scratch/*")]

    learn, file = RecalibrationTable.from_counts, pipeline(tmp_path, *STAGES[:2])
    with Tuner(file, moto_store.url("c") if place == "bucket" else None, storage_options=moto_store.options) as tuner:
        stopped()
        resumed = tuner.run()
        assert "went on from" in resumed.stages[1].messages and not left_over()
        with Tuner(file, tmp_path / "fresh") as fresh:
            assert fresh.read(fresh.run()) == tuner.read(resumed)
        stopped({"bqsr.low_quality_tail": 3})
        assert left_over()
        time.sleep(0.1)
        tuner.gc()
        assert not left_over()


@pytest.mark.slow
def test_on_a_spark_cluster_with_the_store_in_a_bucket(tmp_path, sample, moto_store):
    file = pipeline(tmp_path, *STAGES, {"run": "awk '/^#/ || $6 > 300'", "split": "records"}, batch_size=50_000)
    with standalone_cluster() as cluster, spark_session(cluster.url) as spark, Tuner(file) as here:
        wait_for_executors(spark, 2)
        with Tuner(file, moto_store.url("c"), spark=spark, storage_options=moto_store.options) as there:
            assert records(there.read(there.run())) == records(here.read(here.run())) != []


def test_with_the_store_in_a_bucket(tmp_path, sample, moto_store):
    with (
        Tuner(pipeline(tmp_path, *STAGES)) as here,
        Tuner(here.file, moto_store.url("c"), storage_options=moto_store.options) as there,
    ):
        result = there.run(sample=3)
        assert there.read(result) == here.read(here.run(sample=3))
        assert not [key for key in moto_store.keys() if "scratch" in key]
        site = ":".join(records(there.read(result))[0].split()[:2])
        assert there.follow(result, site)["site"]["called"]

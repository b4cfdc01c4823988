"""`ligate tune` as users run it, with real tools, on good and bad days."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import ligate_fs
from harness.commands import LIGATE, ligate, tool
from harness.spark import spark_session
from harness.tuning import computed, fasta, numbers, script, shell, wait_for, write_pipeline
from ligate.tune import Tuner
from ligate.tune.errors import ToolError
from ligate.tune.run import runner

REVERSE = {"run": "rev", "split": "records"}
KEEP = {"run": "grep -v {x}", "params": {"x": 7}, "split": "records"}


@pytest.fixture
def pipeline(tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(3000))
    return write_pipeline(tmp_path, "in.txt", REVERSE, KEEP, batch_size=2000)


def test_a_session_at_the_command_line(pipeline, tmp_path):
    def tune(*arguments, **options):
        return ligate("tune", *arguments, cwd=tmp_path, **options)

    tune("run", "pipeline.toml", "-O", "first")
    assert "x 7 → 8" in tune("run", pipeline, "--set", "s2.x=8").stderr
    assert "lost" in tune("diff", pipeline).stdout
    tune("name", pipeline, "v1", "plain")
    assert tune("restore", pipeline, "plain", "-O", "-").stdout == (tmp_path / "first").read_text()
    assert "[plain] [current]" in tune("history").stdout.splitlines()[0]
    assert json.loads(tune("run", pipeline, "--sample", 10, "--seed", 3, "--json").stdout)["records"] == 10
    assert "is also an input" in tune("run", pipeline, "--krona", "in.txt", check=False).stderr
    assert len(tune("sweep", pipeline, "s2.x=1,2").stdout.splitlines()) == 3
    assert "0 B left" in tune("gc", "--max-size", "0").stdout
    assert "did you mean 's2.x'" in tune("run", pipeline, "--set", "s2.y=1", check=False).stderr
    assert "No such file" in tune("run", "absent.toml", check=False).stderr


def test_a_malformed_spark_setting_is_not_repeated(pipeline):
    done = ligate("tune", "run", pipeline, "--conf", "hunter2", check=False)
    assert done.returncode == 2 and "--conf needs NAME=VALUE" in done.stderr and "hunter2" not in done.stderr


def test_a_revert_starts_no_tool_and_loads_nothing_heavy(pipeline):
    ligate("tune", "run", pipeline)
    program = f"""
import atexit, sys
sys.addaudithook(lambda event, _: event != "subprocess.Popen" or sys.exit("started a tool"))
atexit.register(lambda: print(*sys.modules))
sys.argv = ["ligate", "tune", "run", {str(pipeline)!r}]
from ligate.cli import main
main()"""
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "sqlite3" in loaded and not {"numpy", "numba", "fsspec", "aiohttp", "rich", "asyncio"} & set(loaded)


def test_processes_share_a_store(pipeline, tmp_path):
    values = [7, 7, 8, 8]
    runs = [
        [LIGATE, "tune", "run", pipeline, f"--set=s2.x={x}", "-O", tmp_path / f"out{at}"] for at, x in enumerate(values)
    ]
    processes = [subprocess.Popen(command) for command in [*runs, [LIGATE, "tune", "gc", pipeline, "--max-size=0"]]]
    assert [process.wait() for process in processes] == [0] * 5
    for at, x in enumerate(values):
        assert (tmp_path / f"out{at}").read_bytes() == shell(f"rev | grep -v {x}", numbers(3000))
    with Tuner(pipeline) as tuner:
        assert len(tuner.history()) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_ends_the_tools_and_publishes_nothing(pipeline, tmp_path, number):
    script(tmp_path / "slow", "echo $$ >> started; exec sleep 900")
    write_pipeline(tmp_path, "in.txt", "./slow", batch_size=2000)
    command = [LIGATE, "tune", "run", pipeline, "-O", tmp_path / "out"]
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        wait_for((tmp_path / "started").exists)
        # Sent to a thread's id, a signal lands on that thread, as it now and then does anyway.
        os.kill(max(thread.id for thread in psutil.Process(process.pid).threads()), number)
        assert process.wait(60) == 128 + number
        assert process.stderr.read().strip() == f"ligate: interrupted by {number.name}"
    assert not any(psutil.pid_exists(int(pid)) for pid in (tmp_path / "started").read_text().split())
    assert not (tmp_path / "out").exists()


def test_a_full_disk_loses_nothing(tmp_path):
    (tmp_path / "in.fa").write_bytes(fasta(100))
    pipeline = write_pipeline(tmp_path, "in.fa", "sh -c 'cat; yes | head -300000'")
    (tmp_path / "out").write_text("older")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))  # noqa: E731
    for place in (".ligate-tune", "out"):  # first the store is full, then the output's disk
        assert place in ligate("tune", "run", pipeline, "-O", tmp_path / "out", preexec_fn=limit, check=False).stderr
        assert (tmp_path / "out").read_text() == "older" and not any(tmp_path.glob(".ligate-tune/scratch/*"))
        assert sorted(path.name for path in tmp_path.iterdir()) == [".ligate-tune", "in.fa", "out", "pipeline.toml"]
        ligate("tune", "run", pipeline)
    assert "No space left" in ligate("tune", "run", pipeline, "-O", "/dev/full", check=False).stderr


def test_the_metagenomics_example_equals_the_plain_commands(tmp_path):
    if not (shutil.which("seqkit") and shutil.which("blastn")):
        pytest.skip("seqkit and blastn are not installed")
    home = tmp_path / "example"
    assert "Bacteroides fragilis" in ligate("tune", "example", "metagenomics", home, "--no-serve").stdout
    with Tuner(home / "pipeline.toml") as tuner:
        result = tuner.run(sample=2000)
        found, plain, records = tuner.read(result), tuner.export(result.version), tuner.read(result, "input")
        assert result.reused and tuner.krona(result).split("\t")[1:3] == ["Bacteria", "Bacteroidota"]
        shell("seqkit head -n 5 genomes.fasta | makeblastdb -dbtype nucl -title few -out refs/genomes", folder=home)
        assert tuner.view(tuner.run(sample=200)).figures["taxa"] == 5
    shell("makeblastdb -in genomes.fasta -dbtype nucl -out refs/genomes", folder=home)
    (home / "reads.fasta").write_bytes(records)
    assert found == shell(plain) and len(found.splitlines()) == 16


def test_bam_in_batches_and_samples(tmp_path, shared_data):
    reads = str(shared_data / "pipeline/reads.bam")
    expected = tool("samtools", "view", "-q", 30, reads)
    stages = ["samtools view -b -q 30", {"run": "samtools view -h {input}", "split": "records", "format": "sam"}]
    with Tuner(
        write_pipeline(
            tmp_path, reads, *stages, {"run": "samtools view -b --no-PG", "format": "bam"}, batch_size="200kB"
        )
    ) as tuner:
        result = tuner.run(output=tmp_path / "out.bam")
        tuner.write(result, tmp_path / "first.bam", "s1")
        assert min(computed(result)[:2]) > 3 and tuner.check() == {"s1": True, "s2": True}
        assert (
            tool("samtools", "view", tmp_path / "out.bam")
            == tool("samtools", "view", tmp_path / "first.bam")
            == expected
        )
        tuner.write(tuner.run(sample=77), tmp_path / "sample.bam", "input")
    drawn = tool("samtools", "view", tmp_path / "sample.bam").splitlines()
    assert len(drawn) == 77 and drawn == [
        line for line in tool("samtools", "view", reads).splitlines() if line in drawn
    ]


def test_bcftools_in_batches(tmp_path, shared_data):
    variants = str(shared_data / "formats/real/HiSeq.10000.vcf.bgz")
    expected = tool("bcftools", "view", "--no-version", "-i", "QUAL>100", variants)
    with Tuner(
        write_pipeline(tmp_path, variants, "bcftools view --no-version -i QUAL>100", batch_size="500kB")
    ) as tuner:
        assert tuner.read(result := tuner.run()).decode() == expected and computed(result)[0] > 3


@pytest.mark.parametrize("store", ["moto_store", "minio_store"])
def test_a_store_in_a_bucket_concatenates_the_output_on_the_server(tmp_path, request, store):
    bucket = request.getfixturevalue(store)
    data = b"".join(b">%d\n%s\n" % (number, b"ACGT" * 5000) for number in range(1500))
    bucket.put("in.fa", data)
    pipeline = write_pipeline(
        tmp_path, bucket.url("in.fa"), {"run": "tr {x} n", "params": {"x": "A"}, "split": "records"}
    )
    with Tuner(pipeline, bucket.url("cache"), storage_options=bucket.options) as tuner:
        tuner.run()
        before = ligate_fs.traffic()
        tuner.run(output=bucket.url("out.fa"))
        assert (ligate_fs.traffic() - before).bytes_copied > len(data) / 2
        assert bucket.get("out.fa") == data.replace(b"A", b"n")
        for digest, size in tuner.data(tuner.run()).content[-2:]:
            bucket.put(f"cache/blobs/{digest}", bytes(size))
        tuner.run(output=bucket.url("out.fa"))
        assert bucket.get("out.fa") == data.replace(b"A", b"n")
        assert tuner.read(tuner.run(sample=60)).count(b">") == 60
    assert {key.split("/")[0] for key in bucket.keys()} == {"in.fa", "out.fa", "cache"} and not bucket.uploads()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    shutil.copy(pipeline, elsewhere)
    flags = [elsewhere / "pipeline.toml", "--store", bucket.url("cache")]
    assert "reused" in ligate("tune", "run", *flags, "-O", tmp_path / "out", environ=bucket.environ).stderr
    assert (tmp_path / "out").read_bytes() == data.replace(b"A", b"n")
    ligate("tune", "gc", *flags, "--max-size=0", environ=bucket.environ)
    assert not [key for key in bucket.keys() if "/blobs/" in key]
    assert (
        "absent"
        in ligate("tune", "run", pipeline, "--store", "s3://absent/x", environ=bucket.environ, check=False).stderr
    )


def on_an_engine(pipeline, **engine):
    folder = pipeline.parent
    script(folder / "where", 'echo $PPID >> parents; [ "$1" = 7 ] || { echo refused >&2; exit 4; }; cat')
    write_pipeline(folder, "in.txt", REVERSE, KEEP, KEEP | {"run": "./where {x}"}, batch_size=5000)
    with Tuner(pipeline, **engine) as tuner:
        assert tuner.read(tuner.run()) == shell("rev | grep -v 7", numbers(3000))
        assert str(os.getpid()) not in (folder / "parents").read_text().split()
        with pytest.raises(ToolError, match="exit status 4\n  refused"):
            tuner.run({"s3.x": 8})
    with Tuner(pipeline) as tuner:
        assert computed(tuner.run({"s2.x": 8})) == [0, 3, 3]


def test_the_local_engine(pipeline, monkeypatch):
    monkeypatch.setattr(runner, "LOCAL_ENGINE_FROM", 0)
    on_an_engine(pipeline, workers=2)


@pytest.mark.slow
def test_the_spark_engine(pipeline):
    with spark_session() as spark:
        on_an_engine(pipeline, spark=spark)

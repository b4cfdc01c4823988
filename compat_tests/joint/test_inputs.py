"""The same records however the work is cut and the files are stored, and clear refusals of the rest."""

import gzip
import re
import resource
import shutil
from pathlib import Path

import pytest

import ligate
from harness import commands
from harness.cohorts import ONE_WORKER, records, sample_name
from harness.spark import QUICK_JVM, spark_home
from ligate.germline.joint_commands import combine_gvcfs, genotype
from ligate.joint import genotyper, shards, windows
from ligate.joint.options import GenotypeOptions
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf


@pytest.fixture
def run(people, tmp_path):
    def run(gvcfs, command=genotype, settings=ONE_WORKER, **options):
        command(gvcfs, people.reference, tmp_path / "out.vcf.gz", settings=settings, **options)
        return records(tmp_path / "out.vcf.gz")

    return run


def text_of(path):
    return gzip.decompress(path.read_bytes())


@pytest.mark.parametrize("command", [genotype, combine_gvcfs])
def test_shards_and_windows_change_nothing(run, gvcfs, command, monkeypatch):
    expected = run(gvcfs, command)
    assert run(gvcfs, command, ligate.Settings(workers=1, shard_size=30_000)) == expected
    monkeypatch.setattr(windows, "_LONGEST_WINDOW", 97)
    assert run(gvcfs, command) == expected


def test_epochs_change_only_the_order_of_alleles(run, gvcfs, monkeypatch):
    def sites(lines):
        return [(*each[:4], sorted(each[4].split(",")), each[5]) for each in (line.split("\t") for line in lines)]

    options = GenotypeOptions(max_alternate_alleles=20)
    whole = run(gvcfs, genotyping=options)
    monkeypatch.setattr(shards, "_EPOCH_FILE_BASES", 0)
    monkeypatch.setattr(shards, "_SHORTEST_EPOCH", 700)
    in_one_shard = run(gvcfs, genotyping=options)
    assert in_one_shard != whole
    assert sites(in_one_shard) == sites(whole)
    monkeypatch.setattr(shards, "_SHARD_BYTES", 0)
    monkeypatch.setattr(shards, "MAX_BLOCK", 0)
    assert run(gvcfs, genotyping=options) == in_one_shard


def test_any_way_of_storing(run, gvcfs, tmp_path):
    stored = {
        "a.g.vcf": lambda text: text,
        "b.g.vcf.gz": gzip.compress,
        "c.g.vcf.gz": bgzf.compress,
        "d.g.vcf": lambda text: text.replace(b"\n", b"\r\n") + b"\r\n",
        "e.gvcf.bgz": lambda text: bgzf.compress(text.replace(b"\n", b"\r\n")),
    }
    for (name, store), gvcf in zip(stored.items(), gvcfs):
        (tmp_path / name).write_bytes(store(text_of(gvcf)))
    for regions in (ligate.Regions(), ligate.Regions(["chr2:1000-2000", "chrX"])):
        assert run([tmp_path / name for name in stored], regions=regions) == run(gvcfs[:5], regions=regions)


def test_files_of_several_samples(run, people, gvcfs, tmp_path):
    def genotypes(lines):
        found = set()
        for columns in (line.split("\t") for line in lines[1:]):
            alleles = dict(enumerate([columns[3], *columns[4].split(",")]))
            calls = (re.split("[/|]", column.split(":")[0]) for column in columns[9:])
            found.add((*columns[:2], *(frozenset(alleles[int(a)] for a in call if a != ".") for call in calls)))
        return found

    batches = [tmp_path / "a.g.vcf.gz", tmp_path / "b.g.vcf.gz"]
    combine_gvcfs(gvcfs[:2], people.reference, batches[0], settings=ONE_WORKER)
    combine_gvcfs(gvcfs[2:5], people.reference, batches[1], settings=ONE_WORKER)
    direct, batched = run(gvcfs[:6]), run([*batches, gvcfs[5]])
    assert batched[0] == direct[0]
    assert len(genotypes(direct) & genotypes(batched)) > 0.8 * len(direct)  # The rest are ties between alleles.


def test_a_sample_without_data_is_not_called(run, gvcfs, tmp_path):
    text = text_of(gvcfs[1])
    (tmp_path / "part.g.vcf").write_bytes(text[: text.index(b"\nchr2\t") + 1])
    lines = [line.split("\t") for line in run([gvcfs[0], tmp_path / "part.g.vcf"])]
    column = lines[0].index(sample_name(1))
    assert {line[column] for line in lines[1:] if line[0] != "chr1"} == {"./."}


def test_files_without_records(run, gvcfs, tmp_path):
    text = text_of(gvcfs[1])
    (tmp_path / "empty.g.vcf").write_bytes(text[: text.index(b"\nchr1\t") + 1])
    assert len(run(tmp_path / "empty.g.vcf", settings=ligate.Settings(workers=1, shard_size=1))) == 1
    assert len(run(tmp_path / "empty.g.vcf", ligate.reblock_gvcf)) == 1
    assert len(run([gvcfs[0], tmp_path / "empty.g.vcf"])) == len(run(gvcfs[0]))


def test_intervals(run, gvcfs):
    deletion = next(line.split("\t") for line in run(gvcfs[:3])[20:] if len(line.split("\t")[3]) > 5)
    regions = ligate.Regions([f"chr1:{int(deletion[1]) + 4}-4000", "chr1:5000-5500"])
    overlapping = run(gvcfs[:3], regions=regions)
    assert overlapping[1].split("\t")[:2] == deletion[:2]
    starting = run(gvcfs[:3], regions=regions, genotyping=GenotypeOptions(only_output_calls_starting_in_intervals=True))
    assert overlapping[1] not in starting
    assert len(starting) > 10
    assert len(run(gvcfs[:3], regions=regions, genotyping=GenotypeOptions(merge_input_intervals=True))) > len(
        overlapping
    )


@pytest.mark.parametrize("form", ["{}\t{}\n", "{},{}\r\n\r\n", '"{}";"{}";\n'])
def test_lists_and_maps(run, gvcfs, tmp_path, form):
    (tmp_path / "all.list").write_text("".join(f"{gvcf}\r\n" for gvcf in gvcfs[:3]))
    assert run(tmp_path / "all.list") == run(gvcfs[:3])
    rows = [("sample", "path"), ("007", gvcfs[0]), ("NA", gvcfs[0])]
    (tmp_path / "map").write_text("".join(form.format(*row) for row in rows))
    lines = [line.split("\t") for line in run((), sample_name_map=tmp_path / "map")]
    assert lines[0][9:] == ["007", "NA"]
    assert all(line[9] == line[10] for line in lines[1:])


def _first_variant(change):
    return lambda text: re.sub(rb"(?m)^chr1\t.*,<NON_REF>.*$", lambda line: change(line[0]), text, count=1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace(sample_name(1).encode(), sample_name(0).encode()), "named twice"),
        (lambda text: re.sub(rb"(?m)^.*\t<NON_REF>.*\n", b"", text).replace(b",<NON_REF>", b""), "not a gVCF"),
        (_first_variant(lambda line: line.replace(b",<NON_REF>", b"")), "lacks <NON_REF>"),
        (lambda text: text.replace(b"length=6000", b"length=6001"), "another reference"),
        (lambda text: text.replace(b"chrX", b"X"), "no contig X"),
        (_first_variant(lambda line: re.sub(rb"\t[ACGT]", b"\tN", line, count=1)), "differs from the reference"),
        (
            lambda text: text.replace(b"chr1\t", b"chr0\t").replace(b"chr2\t", b"chr1\t").replace(b"chr0", b"chr2"),
            "sort",
        ),
        (lambda text: text.replace(b"RAW_MQandDP", b"RAW_MQ"), "RAW_MQ, as GATK wrote before 4.1"),
        (_first_variant(lambda line: line.replace(b",<NON_REF>", b",AAAAAAAT,<NON_REF>")), "too few PLs"),
        (_first_variant(lambda line: re.sub(rb"SB\t.", b"SB\t9", line)), "names an allele"),
        (_first_variant(lambda line: line + b"x"), "SB that is not made of whole numbers"),
        (lambda text: text.replace(b",Description=", b",", 1), "malformed header line"),
        (lambda text: text[:-20], "truncated"),
        (lambda text: bgzf.compress(text)[:-28], "truncated"),
        (lambda text: gzip.compress(text)[:-100], "truncated"),
    ],
)
def test_refusals_name_the_file(run, gvcfs, tmp_path, spoil, message):
    (tmp_path / "bad.g.vcf").write_bytes(spoil(text_of(gvcfs[1])))
    with pytest.raises(InputError, match=message) as raised:
        run([tmp_path / "bad.g.vcf", gvcfs[0]])
    assert "bad.g.vcf" in str(raised.value)
    assert not (tmp_path / "out.vcf.gz").exists()


def test_a_stale_index_is_refused(run, gvcfs, tmp_path):
    shutil.copy(gvcfs[0], tmp_path / "a.g.vcf.gz")
    shutil.copy(f"{gvcfs[1]}.tbi", tmp_path / "a.g.vcf.gz.tbi")
    with pytest.raises(InputError, match="stale"):
        run(tmp_path / "a.g.vcf.gz")


def test_command_line_with_few_open_files(run, people, gvcfs, tmp_path):
    (tmp_path / "map").write_text("".join(f"S{number}\t{gvcfs[number % 24]}\n" for number in range(300)))
    arguments = "--sample-name-map", tmp_path / "map", "-R", people.reference, "-O", tmp_path / "cli.vcf.gz"
    commands.ligate(
        *("genotype", *arguments, "-L", "chr2", "--workers", 2, "--shard-size", 1_000_000),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    assert records(tmp_path / "cli.vcf.gz") == run(
        (), sample_name_map=tmp_path / "map", regions=ligate.Regions(["chr2"])
    )


def test_resuming_in_a_bucket(run, people, gvcfs, moto_store, monkeypatch):
    for file in [*gvcfs[:3], *(Path(f"{gvcf}.tbi") for gvcf in gvcfs[:2])]:
        moto_store.put(file.name, file.read_bytes())
    settings = ligate.Settings(workers=1, shard_size=8000, storage_options=moto_store.options)
    arguments = [moto_store.url(gvcf.name) for gvcf in gvcfs[:3]], people.reference, moto_store.url("o.vcf.gz")
    started = []

    def dying(*shard):
        started.append(shard)
        if len(started) == 3:
            raise KeyboardInterrupt
        return windows.read_windows(*shard)

    monkeypatch.setattr(genotyper, "read_windows", dying)
    with pytest.raises(KeyboardInterrupt):
        genotype(*arguments, settings=settings)
    summary = genotype(*arguments, settings=settings)
    assert [stage.resumed_tasks for stage in summary.stages[:2]] == [1, 2]
    assert commands.vcf_records(moto_store.get("o.vcf.gz")) == run(gvcfs[:3])[1:]


@pytest.mark.slow
def test_on_spark(run, gvcfs, monkeypatch):
    spark_home()
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK_JVM)
    conf = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    assert run(gvcfs, settings=ligate.Settings(spark="local[2]", spark_conf=conf, shard_size=50_000)) == run(gvcfs)


@pytest.mark.parametrize("name", ["a\tb", "a\nb"])
def test_a_sample_name_cannot_add_a_column_or_a_line(name, tmp_path):
    with pytest.raises(InputError, match="has a tab, a line break"):
        ligate.genotype({name: "a.g.vcf"}, "ref.fa", tmp_path / "out.vcf")

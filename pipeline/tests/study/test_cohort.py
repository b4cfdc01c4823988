import gzip
from types import SimpleNamespace

import pysam
import pytest

import ligate
from harness import cohorts, commands
from ligate.simulation import simulate_family
from ligate.study import samples
from ligate.study.command import cohort
from ligate_fs.errors import InputError

ONE_WORKER = ligate.Settings(workers=1)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return simulate_family(tmp_path_factory.mktemp("family"), samples=4, length=12_000, depth=20)


@pytest.fixture
def run(family, tmp_path, monkeypatch):
    """Returns the commands that the samples needed, and the stages of the study itself."""
    calls = []

    def noting(command):
        def noted(*arguments, **options):
            calls.append(f"{command.__name__} {options['qc'].rpartition('/')[2]}")
            return command(*arguments, **options)

        return noted

    monkeypatch.setattr(samples, "commands", SimpleNamespace(run=noting(ligate.run), call=noting(ligate.call)))

    def run(rows, settings=ONE_WORKER, **options):
        calls.clear()
        (tmp_path / "samples.csv").write_text("\n".join(["sample,fastq_1,fastq_2,bam,gvcf", *rows]))
        files = tmp_path / "samples.csv", family[0].reference, family[0].known, tmp_path / "out"
        summary = cohort(*files, settings=settings, **options)
        return sorted(calls) + ["joint"] * any(stage.name == "write records" for stage in summary.stages)

    return run


def body(path):
    text = gzip.decompress(path.read_bytes()).decode()
    return text[text.index("#CHROM") :]


def test_reruns_do_only_what_changed(run, family, tmp_path):
    out = tmp_path / "out"
    rows = ["007,{},{}".format(*family[0].write_fastq()), f"NA,,,{family[1].reads}"]
    assert run(rows) == ["run 007", "run NA", "joint"]
    assert run(rows) == []
    given = tmp_path / "given.g.vcf.gz"
    caller = ligate.CallerOptions(emit_ref_confidence="GVCF")
    ligate.call(family[3].reads, family[0].reference, given, caller=caller, settings=ONE_WORKER)
    rows += [f"c,,,{family[2].reads}", f"d,,,,{given}"]
    assert run(rows) == ["run c", "joint"]

    gvcfs = {name: out / name / f"{name}.g.vcf.gz" for name in ("007", "NA", "c")} | {"d": given}
    ligate.genotype(gvcfs, family[0].reference, tmp_path / "direct.vcf.gz", settings=ONE_WORKER)
    whole = body(out / "cohort.vcf.gz")
    assert whole == body(tmp_path / "direct.vcf.gz")
    for name, person in zip(gvcfs, family):
        with pysam.VariantFile(out / "cohort.vcf.gz") as ours, pysam.VariantFile(person.truth) as truth:
            called = {(each.contig, each.pos) for each in ours if any(each.samples[name]["GT"])}
            true = {(each.contig, each.pos) for each in truth}
        assert len(called & true) > 0.7 * len(called | true)
    with pysam.AlignmentFile(out / "007" / "007.cram", reference_filename=str(family[0].reference)) as reads:
        assert sum(not (read.is_secondary or read.is_supplementary) for read in reads) == family[0].read_count
    assert (out / "cohort.html").read_text().count('<th scope="row">') == 4

    assert run(rows, filters=ligate.HardFilters(hard_filter=True)) == ["joint"]
    assert run(rows, caller=ligate.CallerOptions(stand_call_conf=50)) == ["joint"]
    assert run(rows, caller=ligate.CallerOptions(min_pruning=3)) == ["call 007", "call NA", "call c", "joint"]
    run(rows)
    assert body(out / "cohort.vcf.gz") == whole  # Calling from the CRAM equals calling on the way.
    (out / "c" / "c.g.vcf.gz").unlink()
    family[1].reads.write_bytes(family[1].reads.read_bytes())
    assert run(rows) == ["call c", "run NA", "joint"]


def test_calling_targets_again_from_the_cram_gives_the_same_gvcf(shared_data, tmp_path):
    data, gvcf = shared_data / "na12878-chr20", tmp_path / "a" / "a.g.vcf.gz"
    (tmp_path / "samples.csv").write_text(f"sample,bam\na,{data / 'reads.bam'}")
    targets = ligate.Regions([f"chr20:{start}-{start + 119}" for start in range(10_000_101, 10_020_000, 450)])
    bodies = []
    for _ in range(2):
        files = tmp_path / "samples.csv", data / "ref.fa.gz", None, tmp_path
        cohort(*files, no_bqsr=True, regions=targets, settings=ONE_WORKER)
        bodies.append(body(gvcf))
        gvcf.unlink()
    assert bodies[0] == bodies[1]


def test_a_bad_sample_stops_no_other(run, family, tmp_path):
    (tmp_path / "cut.bam").write_bytes(family[1].reads.read_bytes()[:20_000])
    rows = [f"a,,,{family[0].reads}", f"b,,,{tmp_path / 'cut.bam'}", f"c,,,{family[2].reads}"]
    with pytest.raises(InputError, match=r"1 of 3 samples failed:\n  b: .*cut.bam is truncated"):
        run(rows, ligate.Settings(workers=2))
    assert not (tmp_path / "out" / "cohort.vcf.gz").exists()
    assert "cut.bam is truncated" in (tmp_path / "out" / "cohort.html").read_text()
    rows[1] = f"b,,,{family[1].reads}"
    assert run(rows) == ["run b", "joint"]


def test_an_input_is_never_overwritten(run, family, tmp_path):
    (tmp_path / "out" / "a").mkdir(parents=True)
    (tmp_path / "out" / "a" / "a.g.vcf.gz").write_text("precious")
    with pytest.raises(InputError, match="is also an input"):
        run([f"a,,,{family[0].reads}", "b,,,,out/a/a.g.vcf.gz"])


def test_sex_sets_the_ploidy(tmp_path):
    people = cohorts.population(tmp_path, 15_000, spacing=100)
    (tmp_path / "haploid.bed").write_text("chrX\t0\t3000\t1\n")
    rows = [
        f"{name},{sex},{people.reads(at, tmp_path / f'{at}.bam')}"
        for at, (name, sex) in enumerate([("f", "XX"), ("m", "XY")])
    ]
    (tmp_path / "samples.csv").write_text("\n".join(["sample,sex,bam", *rows]))
    caller = ligate.CallerOptions(ploidy_regions=str(tmp_path / "haploid.bed"))
    cohort(tmp_path / "samples.csv", people.reference, None, tmp_path, no_bqsr=True, caller=caller, settings=ONE_WORKER)
    with pysam.VariantFile(tmp_path / "cohort.vcf.gz") as calls:
        ploidies = {(each.contig, *(len(call["GT"]) for call in each.samples.values())) for each in calls}
    assert ploidies == {("chr1", 2, 2), ("chr2", 2, 2), ("chrX", 2, 1)}


def test_a_name_that_the_locale_cannot_spell_is_refused(family, tmp_path):
    (tmp_path / "samples.csv").write_text(f"sample,bam\nZoë,{family[0].reads}\n", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    words = [tmp_path / "samples.csv", "-R", family[0].reference, "--no-bqsr", "-O", tmp_path / "out"]
    done = commands.ligate("cohort", *words, environ=ascii_only, check=False)
    assert "cannot be written in ascii: use UTF-8" in done.stderr and "Traceback" not in done.stderr

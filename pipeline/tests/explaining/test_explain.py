"""Variants are planted so that each is lost at one step."""

import gzip
import json
import random
import shutil
from pathlib import Path

import pysam
import pytest

import ligate
from harness.commands import ligate as command_line
from harness.commands import vcf_records
from ligate.explaining.page import render_page
from ligate.simulation import simulate, simulate_family
from ligate_fs.errors import InputError

INLINE = ligate.Settings(workers=1)
LENGTH = 100
# By position: the step that loses the variant, and how many of the 40 reads there show it.
PLANTED = {
    1000: (None, 20),
    2000: ("duplicates", 20),
    3000: ("mapping_quality", 20),
    4000: ("base_quality", 20),
    5000: ("activity", 1),
    6000: ("pruning", 4),
    7000: ("threshold", 8),
    8000: ("no_evidence", 0),
    9000: ("intervals", 20),
    10_000: ("downsampling", 12),
    11_000: (None, 20),
    11_020: ("genotyping", 7),
}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("planted"), random.Random(3)
    genome = "".join(draw.choices("ACGT", k=12_000))
    (folder / "ref.fa").write_text(f">c&1\n{genome}\n")
    lines = ["@SQ\tSN:c&1\tLN:12000", "@RG\tID:g\tSM:<i>"]
    for site, (step, carriers) in PLANTED.items():
        for number in range(120 if step == "genotyping" else 40):
            carries = number % 2 == 0 and number < 2 * carriers
            start = site - (50 if carries and step == "downsampling" else 11 + number * 2 % 79 + number // 40)
            bases, qualities = list(genome[start : start + LENGTH]), ["I"] * LENGTH
            if carries:
                bases[site - 1 - start] = "ACGT"["ACGT".index(genome[site - 1]) - 1]
                qualities[site - 1 - start] = "#" if step == "base_quality" else "I"
            flag, mapq = 1024 * (carries and step == "duplicates"), 5 if carries and step == "mapping_quality" else 60
            place = f"{flag}\tc&1\t{start + 1}\t{mapq}\t{LENGTH}M\t*\t0\t0"
            lines.append(f"<r{site}.{number}>\t{place}\t{''.join(bases)}\t{''.join(qualities)}\tRG:Z:g")
    (folder / "reads.sam").write_text("\n".join([*lines, ""]))
    pysam.sort("--write-index", "-o", str(folder / "reads.bam"), str(folder / "reads.sam"))
    options = ligate.CallerOptions(min_pruning=5, stand_call_conf=300, max_reads_per_alignment_start=2)
    regions = ligate.Regions(exclude=["c&1:8800-9200"])
    inputs = folder / "reads.bam", folder / "ref.fa"
    ligate.call(*inputs, folder / "calls.vcf.gz", regions=regions, caller=options, settings=INLINE)
    return folder / "calls.vcf.gz"


@pytest.mark.parametrize("site", PLANTED)
def test_the_step_that_lost_a_variant_is_named(planted, site):
    story = ligate.explain(planted, f"c&1:{site}")
    assert (story.lost_at, story.called) == (PLANTED[site][0], PLANTED[site][0] is None), story.verdict
    assert (story.record, story.notes) == (story.vcf_record, [])


def test_the_command_prints_text_or_data_and_draws_a_page(planted, tmp_path):
    text = command_line("explain", planted, "c&1:3,000", "-O", tmp_path / "page.html").stdout
    assert text.endswith("have too low a mapping quality (see --minimum-mapping-quality).\n")
    assert "Not used: mapping quality (20 shown)" in (tmp_path / "page.html").read_text()
    data = json.loads(command_line("explain", planted, "c&1:1000", "--json").stdout)
    assert (data["called"], data["lost_at"], data["reads"]) == (True, None, {"used": 40})
    assert sorted(data["genotyping"]["support"].values()) == [20, 20]


def test_names_stay_text_in_the_page(planted):
    page = render_page(ligate.explain(planted, "c&1:1000"))
    assert "&lt;r1000.0&gt;" in page and "&lt;i&gt;" in page and "<i>" not in page and "c&1" not in page


def test_the_verdict_is_about_the_allele_that_is_asked_for(planted):
    called = ligate.explain(planted, "c&1:1000").allele
    other = f"{called[0]}/{next(base for base in 'ACGT' if base not in called)}"
    assert ligate.explain(planted, "c&1:1000", allele=other).lost_at == "no_evidence"
    assert ligate.explain(planted, "c&1:1000", allele=called.lower()).called


@pytest.mark.parametrize("site", ["c&1", "c&1:5-9", "c&1:12001", "c&1:0", "chr1:5"])
def test_a_site_is_one_position_of_the_genome(planted, site):
    with pytest.raises(InputError, match=site):
        ligate.explain(planted, site)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=200_000, seed=20, depth=12)


def explained(vcf, count=4, **options):
    lines = [line for line in vcf_records(vcf.read_bytes()) if "END=" not in line]
    lines = random.Random(1).sample(lines, count)
    return lines, [ligate.explain(vcf, ":".join(line.split("\t")[:2]), **options) for line in lines]


@pytest.mark.parametrize("kept", ["table", "output_bam", "both, from FASTQ"])
def test_the_record_is_the_line_of_the_run(sample, kept, tmp_path):
    outputs = {"table": tmp_path / "a" / "table", "output_bam": tmp_path / "a" / "out.cram"}
    first, second = sample.write_fastq()
    reads = sample.reads if kept in outputs else ligate.Fastq((str(first),), (str(second),), "S")
    ligate.run(
        *(reads, sample.reference, sample.known, tmp_path / "a" / "out.vcf.gz"),
        **({kept: outputs[kept]} if kept in outputs else outputs),
        caller=ligate.CallerOptions(emit_ref_confidence="GVCF" if kept == "table" else "NONE"),
        settings=INLINE,
    )
    shutil.move(tmp_path / "a", tmp_path / "moved")
    lines, stories = explained(tmp_path / "moved" / "out.vcf.gz")
    assert [(story.record, story.notes) for story in stories] == [(line, []) for line in lines]
    assert all(bool(story.alleles[0].qualities_before) == (kept == "table") for story in stories)


def test_it_says_why_it_cannot_repeat_a_line(sample, tmp_path):
    reads, vcf = Path(shutil.copy(sample.reads, tmp_path)), tmp_path / "out.vcf.gz"
    ligate.run(reads, sample.reference, sample.known, vcf, regions=ligate.Regions(["chr1:1-9000"]), settings=INLINE)
    assert "table was not kept" in explained(vcf, 1)[1][0].notes[0]
    pysam.view("-b", "-s", "0.5", "-o", str(reads), str(sample.reads), catch_stdout=False)
    assert "has changed since the run" in explained(vcf, 1)[1][0].notes[0]
    reads.unlink()
    with pytest.raises(InputError, match=r"is not there any more.*Give -I"):
        explained(vcf, 1)
    assert explained(vcf, 1, reads=sample.reads)[1][0].called


def test_in_a_cohort_the_verdict_is_about_the_sample_whose_reads_are_given(tmp_path):
    mother, father, _ = simulate_family(tmp_path, length=10_000)
    gvcfs, gvcf = [tmp_path / "m.g.vcf.gz", tmp_path / "f.g.vcf.gz"], ligate.CallerOptions(emit_ref_confidence="GVCF")
    for parent, output in zip((mother, father), gvcfs):
        ligate.call(parent.reads, parent.reference, output, caller=gvcf, settings=INLINE)
    ligate.genotype(gvcfs, mother.reference, cohort := tmp_path / "cohort.vcf.gz", settings=INLINE)
    fields = next(line for line in vcf_records(cohort.read_bytes()) if "\t0/0:" in line).split("\t")
    site = ":".join(fields[:2])
    verdicts = [ligate.explain(cohort, site, reads=each.reads, reference=each.reference) for each in (father, mother)]
    assert [story.called for story in verdicts] == [not column.startswith("0/0") for column in fields[9:]]
    with pytest.raises(InputError, match=r"ask about one, such as .*m\.g\.vcf\.gz"):
        ligate.explain(cohort, site)


def test_a_header_supplies_no_endpoint_command_or_output(planted, tmp_path):
    text = gzip.decompress(planted.read_bytes()).decode()
    extra = f"--aligner 'touch {tmp_path}/ran' -bamout {tmp_path}/out.bam --storage-option endpoint_url=x"
    (tmp_path / "a.vcf").write_text(text.replace("ligate call ", f"ligate call {extra} "))
    assert ligate.explain(tmp_path / "a.vcf", "c&1:1000").called
    (tmp_path / "a.vcf").write_text(text.replace(str(planted.with_name("reads.bam")), "http://127.0.0.1:9/a.bam"))
    with pytest.raises(InputError, match="is not fetched"):
        ligate.explain(tmp_path / "a.vcf", "c&1:1000")
    assert [file.name for file in tmp_path.iterdir()] == ["a.vcf"]

"""The options that name files, ploidy by sex, contamination, and what can be seen of a call's steps."""

import gzip
import itertools
import pickle

import numpy as np
import pysam
import pytest

from harness.calling import CONTIG, Case, other_base, random_bases, tile
from ligate.caller.active_regions.read_filter import FATES
from ligate.caller.assembly.assembler import OUTCOMES
from ligate.caller.options import CallerOptions
from ligate.caller.ploidy import read_ploidy
from ligate.genotyping import variant_file
from ligate.intervals.spans import Intervals
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import BamHeader

REFERENCE = random_bases(2000)
SNVS = [(at, REFERENCE[at], other_base(REFERENCE[at])) for at in (400, 460, 1000, 1500)]
VCF_HEAD = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path, REFERENCE, tile(REFERENCE, SNVS) + tile(REFERENCE, name="s", start=5))


def vcf_text(rows, contig=CONTIG):
    return VCF_HEAD + "".join(
        f"{contig}\t{at + 1}\t{name}\t{ref}\t{alt}\t.\t{state}\t.\n" for at, name, ref, alt, state in rows
    )


@pytest.mark.parametrize("form", ["plain", "unsorted", "CRLF", "gzip", "bgzip", "indexed"])
def test_dbsnp_in_any_form_names_the_calls(case, tmp_path, monkeypatch, form):
    monkeypatch.setattr(variant_file, "_SPLIT_BYTES", 100)
    monkeypatch.setattr(variant_file, "_TILE", 401)
    (one, ref, alt), (two, ref2, alt2), (three, ref3, alt3), (four, ref4, alt4) = SNVS
    longer = REFERENCE[three + 1]
    rows = [
        (one, "rs1", ref, alt, "."),
        (one, "rs2", ref.lower(), f"{ref}A,{alt}", "PASS"),
        (two, "failed", ref2, alt2, "low"),
    ]
    rows += [(three, "rs3", ref3 + longer, f"{ref3},{alt3}{longer}", "."), (four, "other", ref4, other_base(alt4), ".")]
    text = (
        vcf_text(rows[:2] + rows[:1:-1] if form == "unsorted" else rows)
        .replace("\n", "\r\n" if form == "CRLF" else "\n")
        .encode()
    )
    path = tmp_path / "dbsnp.vcf"
    path.write_bytes(gzip.compress(text) if form == "gzip" else text)
    if form in ("bgzip", "indexed"):
        path = pysam.tabix_index(str(path), preset="vcf")
    if form == "bgzip":
        (tmp_path / "dbsnp.vcf.gz.tbi").unlink()
    caller = pickle.loads(pickle.dumps(case.caller(dbsnp=str(path))))
    found = [line.split("\t") for line in caller.call([(0, 0, 2000)], case.overlapping).text.decode().splitlines()]
    assert [(row[2], ";DB;" in row[7]) for row in found] == [
        ("rs1;rs2", True),
        (".", False),
        ("rs3", True),
        (".", False),
    ]


def test_variants_of_another_genome_are_refused(case, tmp_path):
    path = tmp_path / "other.vcf"
    path.write_text(vcf_text([(700, ".", "A", "C", ".")], contig="1"))
    with pytest.raises(InputError, match=r"other\.vcf shares no contig"):
        case.caller(dbsnp=str(path))
    path.write_text(vcf_text([(700, ".", other_base(REFERENCE[700]), REFERENCE[700], ".")]))
    with pytest.raises(InputError, match=r"other\.vcf: REF at chr1:701"):
        case.text(alleles=str(path))


def test_given_alleles_are_genotyped_without_evidence(case, tmp_path):
    path, deleted = tmp_path / "given.vcf", REFERENCE[1200:1203]
    path.write_text(
        vcf_text([(700, ".", REFERENCE[700], other_base(REFERENCE[700]), "."), (1200, ".", deleted, "<DEL>", ".")])
    )
    whole = case.records(alleles=str(path))
    assert {record.position: record.samples[0]["GT"] for record in whole} == {
        401: "0/1",
        461: "0/1",
        701: "0/0",
        1001: "0/1",
        1501: "0/1",
    }
    assert case.records([690, 700, 701], alleles=str(path)) == whole


@pytest.mark.parametrize(
    ("x_length", "y_length", "edges"),
    [
        (155_270_560, 59_373_566, (60_000, 2_699_520, 154_931_043, 155_260_560)),
        (156_040_895, 57_227_415, (10_000, 2_781_479, 155_701_382, 156_030_895)),
    ],
    ids=["GRCh37", "GRCh38"],
)
def test_sex_sets_the_ploidy(x_length, y_length, edges):
    header = BamHeader.from_text(f"@SQ\tSN:1\tLN:9\n@SQ\tSN:X\tLN:{x_length}\n@SQ\tSN:Y\tLN:{y_length}\n")
    male, female = (read_ploidy(header, CallerOptions(sex=sex)) for sex in ("male", "female"))
    around = np.array([[edge - 1, edge] for edge in edges]).ravel()
    assert male.of(1, around, around + 1).tolist() == [1, 2, 2, 1, 1, 2, 2, 1]
    assert [male.of(contig, np.array([5]), np.array([6])).item() for contig in (0, 2)] == [2, 1]
    assert (set(female.of(1, around, around + 1)), female.absent_contig, male.absent_contig) == ({2}, 2, None)


def test_another_reference_needs_ploidy_regions(tmp_path):
    header, bed = BamHeader.from_text("@SQ\tSN:chrX\tLN:900\n"), tmp_path / "ploidy.bed"
    with pytest.raises(InputError, match="--ploidy-regions"):
        read_ploidy(header, CallerOptions(sex="male"))
    bed.write_text("chrX\t100\t900\t1\n")
    for sex, ploidy in ("male", 1), ("female", 2):
        found = read_ploidy(header, CallerOptions(sex=sex, ploidy_regions=str(bed)))
        assert found.of(0, np.array([50, 500]), np.array([100, 501])).tolist() == [2, ploidy]
    for line, problem in (
        ("", "no regions"),
        ("chrX\t1\t9", "fourth column"),
        ("chrX\t1\t9\t0", "fourth"),
        ("X\t1\t9\t1", "no contig X"),
        ("chrX\t1\t901\t1", "not a part"),
    ):
        bed.write_text(line)
        with pytest.raises(InputError, match=problem):
            read_ploidy(header, CallerOptions(ploidy_regions=str(bed)))


def test_blocks_end_where_the_ploidy_changes_whatever_the_cuts(tmp_path):
    reference, bed = random_bases(90_000), tmp_path / "ploidy.bed"
    bed.write_text(f"{CONTIG}\t1000\t70000\t1\n")
    case, options = (
        Case(tmp_path, reference, tile(reference[:2000], SNVS)),
        {"emit_ref_confidence": "GVCF", "ploidy_regions": str(bed)},
    )
    whole = case.records(**options)
    assert [size for size, _ in itertools.groupby(len(record.samples[0]["GT"]) for record in whole)] == [3, 1, 3]
    assert case.records([990, 1010, 40_000, 69_900, 70_100], **options) == whole


def test_contamination_sets_a_minority_aside(tmp_path):
    case = Case(tmp_path, REFERENCE, tile(REFERENCE, SNVS[2:3], step=12) + tile(REFERENCE, name="s", step=3))
    assert len(case.calls()) == 1
    assert case.calls(contamination_fraction_to_filter=0.25) == []
    assert (
        case.text(contamination_fraction_to_filter=0.03)
        == case.text([990], contamination_fraction_to_filter=0.03)
        != case.text()
    )


@pytest.mark.parametrize("targets", [None, [(390, 410), (450, 470), (640, 660), (995, 1005), (1490, 1510)]])
def test_realigned_reads_are_sorted_and_do_not_depend_on_the_cuts(case, tmp_path, targets):
    options = {"bam_output": "reads.bam", "intervals": targets and Intervals.of((0, *each) for each in targets)}
    whole = b"".join(result.reads for result in case.results(**options))
    for cuts in [400], [380, 405, 430, 460, 480, 570, 990, 1002, 1010], range(37, 2000, 37):
        assert b"".join(result.reads for result in case.results(cuts, **options)) == whole
    with pysam.BGZFile(str(tmp_path / "reads.bam"), "wb") as out:
        out.write(case.caller().bamout_header().encode() + whole)
    reads = list(pysam.AlignmentFile(str(tmp_path / "reads.bam")))
    assert [read.reference_start for read in reads] == sorted(read.reference_start for read in reads)
    haplotypes = {read.get_tag("HC") for read in reads if read.get_tag("RG") != "a"}
    assert len(haplotypes) >= 6 and {read.get_tag("HC") for read in reads if read.has_tag("HC")} == haplotypes


def test_each_step_of_a_call_can_be_seen(case):
    caller = case.caller(stand_call_conf=5000)
    ((examined, calls),) = [each for each in caller.examine((0, 1000, 1001), case.overlapping) if len(each[0].spans)]
    assert {FATES[fate] for fate in caller.read_filter().fates(case.batch)} == {"used"}
    assert caller.walker(case.overlapping).activity(0, 900, 1100).positions.tolist() == [1000]
    assert [(k, OUTCOMES[outcome]) for k, outcome in examined.graphs.table[["k", "outcome"]].tolist()][-1] == (
        25,
        "assembled",
    )
    assert (len(examined.haplotypes.of(0)), examined.sites.spelled(0)) == (2, list(SNVS[2][1:]))
    assert examined.likelihoods.of(0).shape[0] == 2
    assert not calls.table["written"][0]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"annotation_group": ("AS_StandardAnnotation",)}, "-ERC GVCF"),
        ({"annotation": ("TandemRepeat",)}, "must be one of"),
        ({"annotation": ("Coverage",), "annotations_to_exclude": ("Coverage",)}, "both -A and -AX"),
        ({"sex": "male", "sample_ploidy": 4}, "diploid"),
    ],
)
def test_options_that_cannot_work_are_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        CallerOptions(**options)

"""ReblockGVCF against real GATK, and what joint genotyping makes of its output."""

import pytest

import ligate
from harness.cohorts import ONE_WORKER, differences, gatk_route, records
from harness.gatk import gatk
from ligate.germline.joint_commands import reblock_gvcf
from ligate.joint import windows
from ligate.joint.options import ReblockOptions
from ligate.joint.reblocking import reblocker
from ligate_fs.errors import InputError

WARP = ReblockOptions(gvcf_gq_bands=(20, 30, 40), floor_blocks=True, do_qual_score_approximation=True)
WARP_FLAGS = ("-do-qual-approx", "--floor-blocks", "-GQB", 20, "-GQB", 30, "-GQB", 40)
OTHERS = ReblockOptions(
    rgq_threshold_to_no_call=10, format_annotations_to_remove=("SB",), annotations_to_keep=("ExcessHet",)
)
OTHER_FLAGS = ("-rgq-threshold", 10, "--format-annotations-to-remove", "SB", "--annotations-to-keep", "ExcessHet")


@pytest.mark.parametrize(
    ("number", "options", "flags"),
    [
        (0, WARP, WARP_FLAGS),
        pytest.param(4, OTHERS, OTHER_FLAGS, marks=pytest.mark.slow),
        pytest.param(8, ReblockOptions(keep_all_alts=True), ["--keep-all-alts"], marks=pytest.mark.slow),
    ],
)
def test_against_gatk(people, gvcfs, tmp_path, monkeypatch, number, options, flags):
    ours, theirs = tmp_path / "o.g.vcf.gz", tmp_path / "g.g.vcf.gz"
    gatk("ReblockGVCF", "-R", people.reference, "-V", gvcfs[number], "-O", theirs, *flags)
    reblock_gvcf(gvcfs[number], people.reference, ours, reblocking=options, settings=ONE_WORKER)
    assert records(ours) == records(theirs)

    (tmp_path / "plain.g.vcf").write_text("\n".join(["##fileformat=VCFv4.2", *records(gvcfs[number]), ""]))
    monkeypatch.setattr(windows, "_MOST_TEXT_BYTES", 200)
    monkeypatch.setattr(reblocker, "_FEWEST_ROWS", 0)
    if not options.annotations_to_keep:
        settings = ligate.Settings(workers=1, shard_size=1)
        reblock_gvcf(tmp_path / "plain.g.vcf", people.reference, ours, reblocking=options, settings=settings)
        assert records(ours) == records(theirs)


def test_haploid_blocks_stay_haploid(people, gvcfs, tmp_path):
    reblock_gvcf(gvcfs[1], people.reference, tmp_path / "o.g.vcf", reblocking=WARP, settings=ONE_WORKER)
    on_x = [line.split("\t")[9] for line in records(tmp_path / "o.g.vcf") if line.startswith("chrX")]
    assert len(on_x) > 100
    assert not any("/" in column for column in on_x)


@pytest.fixture
def reblocked(people, gvcfs, tmp_path):
    outputs = [tmp_path / f"{number}.g.vcf.gz" for number in range(12)]
    for gvcf, output in zip(gvcfs, outputs):
        reblock_gvcf(gvcf, people.reference, output, reblocking=WARP, settings=ONE_WORKER)
    return outputs


def test_blocks_without_pls_are_reference_calls(people, reblocked, tmp_path):
    ligate.genotype(reblocked, people.reference, tmp_path / "o.vcf", settings=ONE_WORKER)
    lines = [line.split("\t") for line in records(tmp_path / "o.vcf")[1:] if line.startswith("chr1")]
    calls = [dict(zip(line[8].split(":"), column.split(":"))) for line in lines for column in line[9:]]
    in_blocks = {(call["GT"], call["GQ"] == "0") for call in calls if "GQ" in call and "PL" not in call}
    assert in_blocks == {("0/0", False), ("./.", True)}


@pytest.mark.slow
def test_genotyping_reblocked_files(people, reblocked, tmp_path):
    ours, theirs, group = tmp_path / "o.vcf.gz", tmp_path / "g.vcf.gz", ("StandardAnnotation", "AS_StandardAnnotation")
    flags = "-G", group[0], "-G", group[1]
    gatk_route(reblocked, people.reference, theirs, ("--call-genotypes", *flags), flags)
    options = ligate.GenotypeOptions(annotation_group=group, call_genotypes=True)
    ligate.genotype(reblocked, people.reference, ours, genotyping=options, settings=ONE_WORKER)
    assert not differences(ours, theirs)


def test_refusals(people, gvcfs, tmp_path):
    ligate.combine_gvcfs(gvcfs[:2], people.reference, tmp_path / "two.g.vcf", settings=ONE_WORKER)
    with pytest.raises(InputError, match="has 2 samples"):
        reblock_gvcf(tmp_path / "two.g.vcf", people.reference, tmp_path / "o.g.vcf", settings=ONE_WORKER)
    spoiled = [line + "x" if line.split("\t")[8].endswith("SB") else line for line in records(gvcfs[0])]
    (tmp_path / "bad.g.vcf").write_text("\n".join(["##fileformat=VCFv4.2", *spoiled, ""]))
    with pytest.raises(InputError, match=r"bad.g.vcf: the record at chr1:\d+ .* malformed"):
        reblock_gvcf(tmp_path / "bad.g.vcf", people.reference, tmp_path / "o.g.vcf", settings=ONE_WORKER)
    options = ReblockOptions(tree_score_threshold_to_no_call=0.2)
    with pytest.raises(InputError, match="TREE_SCORE"):
        reblock_gvcf(gvcfs[0], people.reference, tmp_path / "o.g.vcf", reblocking=options, settings=ONE_WORKER)

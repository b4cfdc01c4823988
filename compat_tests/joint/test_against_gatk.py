"""Joint genotyping and combining, line by line against real GATK."""

import pysam
import pytest

import ligate
from harness import cohorts
from harness.cohorts import ONE_WORKER, differences, gatk_route, records
from harness.gatk import gatk
from ligate.germline.joint_commands import combine_gvcfs, genotype
from ligate.joint.options import CombineOptions, GenotypeOptions, HardFilters

AS = ("StandardAnnotation", "AS_StandardAnnotation")
AS_FLAGS = ("-G", AS[0], "-G", AS[1])


@pytest.fixture(scope="module")
def by_gatk(people, gvcfs):
    output = people.reference.with_name("gatk.vcf.gz")
    return gatk_route(gvcfs, people.reference, output, AS_FLAGS, AS_FLAGS), output


def test_combining(people, gvcfs, by_gatk, tmp_path):
    options = CombineOptions(annotation_group=AS)
    combine_gvcfs(gvcfs, people.reference, tmp_path / "o.g.vcf.gz", combining=options, settings=ONE_WORKER)
    assert records(tmp_path / "o.g.vcf.gz") == records(by_gatk[0])


@pytest.mark.parametrize("combined", [False, True])
def test_genotyping(people, gvcfs, by_gatk, tmp_path, combined):
    options, output = GenotypeOptions(annotation_group=AS), tmp_path / "o.vcf.gz"
    inputs = by_gatk[0] if combined else gvcfs
    genotype(inputs, people.reference, output, genotyping=options, combine=not combined, settings=ONE_WORKER)
    assert not differences(output, by_gatk[1])
    text = "\n".join(records(output))
    assert all(mark in text for mark in (",*", "AS_InbreedingCoeff", "\t0|1:", "\t./.\t", "\t1:", "\t0/0/"))
    assert max(line.split("\t")[4].count(",") for line in records(output)) == 5


def test_non_variant_sites(people, by_gatk, tmp_path):
    ours, theirs, places = tmp_path / "o.vcf.gz", tmp_path / "g.vcf.gz", ["chr2:150-1500", "chrX:1-700"]
    flags = "-L", places[0], "-L", places[1], "-all-sites"
    gatk("GenotypeGVCFs", "-R", people.reference, "-V", by_gatk[0], "-O", theirs, *flags)
    options = {"genotyping": GenotypeOptions(include_non_variant_sites=True), "regions": ligate.Regions(places)}
    genotype(by_gatk[0], people.reference, ours, combine=False, settings=ONE_WORKER, **options)
    assert len(records(ours)) == 2052
    for one, other in differences(ours, theirs):  # What is left is rounding noise beside a chance of 1.
        one, other = (line.replace("QD=-0.00", "QD=0.00").split("\t") for line in (one, other))
        assert one == other or (min(float(one.pop(5)), float(other.pop(5))) > 110 and one == other)


@pytest.mark.slow
def test_other_options(people, gvcfs, tmp_path):
    ours, theirs = tmp_path / "o.vcf.gz", tmp_path / "g.vcf.gz"
    flags = "--max-alternate-alleles", 2, "-stand-call-conf", 10, "-A", "StrandBiasBySample", "-XL", "chr1:900-2000"
    bands = "--call-genotypes", "--break-bands-at-multiples-of", 50
    combined = gatk_route(gvcfs[:5], people.reference, theirs, bands, flags)
    combining = CombineOptions(call_genotypes=True, break_bands_at_multiples_of=50)
    combine_gvcfs(gvcfs[:5], people.reference, ours, combining=combining, settings=ONE_WORKER)
    assert records(ours) == records(combined)
    options = GenotypeOptions(
        call_genotypes=True, max_alternate_alleles=2, stand_call_conf=10, annotation=("StrandBiasBySample",)
    )
    regions = ligate.Regions(exclude=["chr1:900-2000"])
    genotype(gvcfs[:5], people.reference, ours, genotyping=options, regions=regions, settings=ONE_WORKER)
    assert not differences(ours, theirs)

    gatk("GenotypeGVCFs", "-R", people.reference, "-V", gvcfs[1], "-O", theirs)
    genotype(gvcfs[1], people.reference, ours, combine=False, settings=ONE_WORKER)
    assert not differences(ours, theirs)


def test_hard_filter(people, gvcfs, tmp_path):
    plain, ours, theirs = (tmp_path / f"{name}.vcf.gz" for name in ("plain", "ours", "theirs"))
    genotype(gvcfs[:8], people.reference, plain, settings=ONE_WORKER)
    filters = HardFilters(hard_filter=True, snv_min_mq=45.5, indel_min_qual=100)
    summary = genotype(gvcfs[:8], people.reference, ours, filters=filters, settings=ONE_WORKER)
    snv = {"QD": "< 2.0", "QUAL": "< 30.0", "SOR": "> 3.0", "FS": "> 60.0", "MQ": "< 45.5"}
    snv |= {"MQRankSum": "< -12.5", "ReadPosRankSum": "< -8.0"}
    indel = {"QD": "< 2.0", "QUAL": "< 100.0", "FS": "> 200.0", "ReadPosRankSum": "< -20.0"}
    kinds, flags = {}, []
    for kind, limits in (("vc.isSNP()", snv), ("!vc.isSNP()", indel)):
        for key, limit in limits.items():
            kinds.setdefault((key, limit), []).append(kind)
    for (key, limit), either in kinds.items():
        expression = f"({' || '.join(either)}) && {key} {limit}"
        flags += "--filter-name", key + limit[2:].removesuffix(".0"), "--filter-expression", expression
    gatk("VariantFiltration", "-V", plain, "-O", theirs, *flags)
    assert records(ours) == records(theirs)
    judged = [line.split("\t")[6] for line in records(ours)[1:]]
    assert summary.counts["filtered_variants"] == len(judged) - judged.count("PASS")
    assert {"PASS", "QD2", "QUAL100", "SOR3", "FS60", "MQ45.5", "ReadPosRankSum-8"} <= set(";".join(judged).split(";"))
    assert len(list(pysam.VariantFile(ours).fetch("chr1"))) > 50


@pytest.mark.slow
@pytest.mark.parametrize(("samples", "length"), [(3, 60_000), (40, 20_000), (200, 6_000)])
def test_simulated_reads(samples, length, tmp_path):
    people = cohorts.population(tmp_path, length, spacing=100, seed=samples)
    gvcfs = [cohorts.called_gvcf(people, number, tmp_path) for number in range(samples)]
    gatk_route(gvcfs, people.reference, tmp_path / "g.vcf.gz")
    summary = genotype(gvcfs, people.reference, tmp_path / "o.vcf.gz", settings=ONE_WORKER)
    assert summary.counts["variants"] > length / 150
    assert not differences(tmp_path / "o.vcf.gz", tmp_path / "g.vcf.gz")

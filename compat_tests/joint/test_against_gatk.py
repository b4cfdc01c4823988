"""Joint genotyping and combining, line by line against real GATK."""

import gzip
import zlib

import pysam
import pytest

import ligate
import ligate_sink
from harness import cohorts
from harness.cohorts import ONE_WORKER, differences, gatk_route, records
from harness.gatk import gatk
from ligate.germline.joint_commands import combine_gvcfs, genotype, reblock_gvcf
from ligate.joint.options import CombineOptions, GenotypeOptions, HardFilters, ReblockOptions
from ligate_sink.formats.vcf.header import VcfHeader, contig_line

AS = ("StandardAnnotation", "AS_StandardAnnotation")
AS_FLAGS = ("-G", AS[0], "-G", AS[1])


@pytest.fixture(scope="module")
def dbsnp(people):
    variants = [(name, each) for name, loci in people.loci.items() for locus in loci for each, _ in sorted(locus)]
    lines = [
        f"{name}\t{at + 1}\trs{number}\t{ref}\t{alt}\t.\t.\t."
        for number, (name, (at, ref, alt, _)) in enumerate(variants)
    ]
    header = VcfHeader.build(contig_line(name, len(bases)) for name, bases in people.genome.items())
    return ligate_sink.write_vcf([lines[::2]], people.reference.with_name("dbsnp.vcf.gz"), header.text).url


@pytest.fixture(scope="module")
def by_gatk(people, gvcfs, dbsnp):
    output = people.reference.with_name("gatk.vcf.gz")
    return gatk_route(gvcfs, people.reference, output, AS_FLAGS, (*AS_FLAGS, "-D", dbsnp)), output


def test_combining(people, gvcfs, by_gatk, tmp_path):
    options = CombineOptions(annotation_group=AS)
    combine_gvcfs(gvcfs, people.reference, tmp_path / "o.g.vcf.gz", combining=options, settings=ONE_WORKER)
    assert records(tmp_path / "o.g.vcf.gz") == records(by_gatk[0])


@pytest.mark.parametrize("combined", [False, True])
def test_genotyping(people, gvcfs, dbsnp, by_gatk, tmp_path, combined):
    options, output = GenotypeOptions(annotation_group=AS, dbsnp=dbsnp), tmp_path / "o.vcf.gz"
    inputs = by_gatk[0] if combined else gvcfs
    genotype(inputs, people.reference, output, genotyping=options, combine=not combined, settings=ONE_WORKER)
    assert not differences(output, by_gatk[1])
    text = "\n".join(records(output))
    assert all(mark in text for mark in (",*", ";DB;", "AS_InbreedingCoeff", "\t0|1:", "\t./.\t", "\t1:", "\t0/0/"))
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


@pytest.mark.slow
def test_real_reads(shared_data, tmp_path):
    """The reads of one person are dealt to six samples. GATK calls two of them, and all are also reblocked."""
    reference, region = tmp_path / "ref.fa", "chr20:10000001-10100000"
    reference.write_bytes(gzip.decompress((shared_data / "na12878-chr20" / "ref.fa.gz").read_bytes()))
    pysam.faidx(str(reference))
    reference.with_suffix(".dict").write_text(pysam.dict(str(reference)))
    with pysam.AlignmentFile(shared_data / "na12878-chr20" / "reads.bam") as file:
        reads = [read.to_dict() for read in file if read.next_reference_name in ("chr20", None)]
        length = file.get_reference_length("chr20")
    gvcfs, reblocked = ([tmp_path / f"{kind}{number}.g.vcf.gz" for number in range(6)] for kind in "gr")
    for number, gvcf in enumerate(gvcfs):
        header = pysam.AlignmentHeader.from_text(
            f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:chr20\tLN:{length}\n@RG\tID:a\tSM:S{number}\n"
        )
        with pysam.AlignmentFile(bam := tmp_path / f"{number}.bam", "wb", header=header) as out:
            for read in reads:
                if zlib.crc32(read["name"].encode()) % 6 == number:
                    out.write(pysam.AlignedSegment.from_dict(read | {"tags": ["RG:Z:a"]}, header))
        pysam.index(str(bam))
        if number < 2:
            gatk("HaplotypeCaller", "-R", reference, "-I", bam, "-O", gvcf, "-L", region, "-ERC", "GVCF", *AS_FLAGS)
        else:
            caller = ligate.CallerOptions(emit_ref_confidence="GVCF", annotation_group=AS)
            ligate.call(bam, reference, gvcf, regions=ligate.Regions([region]), caller=caller, settings=ONE_WORKER)
        warp = ReblockOptions(gvcf_gq_bands=(20, 30, 40), floor_blocks=True, do_qual_score_approximation=True)
        reblock_gvcf(gvcf, reference, reblocked[number], reblocking=warp, settings=ONE_WORKER)
    ours, theirs = tmp_path / "o.vcf.gz", tmp_path / "g.vcf.gz"
    flags = "-do-qual-approx", "--floor-blocks", "-GQB", 20, "-GQB", 30, "-GQB", 40
    gatk("ReblockGVCF", "-R", reference, "-V", gvcfs[0], "-O", theirs, *flags)
    assert records(reblocked[0]) == records(theirs)
    for inputs, combining in ((gvcfs, AS_FLAGS), (reblocked, (*AS_FLAGS, "--call-genotypes"))):
        gatk_route(inputs, reference, theirs, combining, AS_FLAGS)
        summary = genotype(
            inputs, reference, ours, genotyping=GenotypeOptions(annotation_group=AS), settings=ONE_WORKER
        )
        assert summary.counts["variants"] > 180
        assert not differences(ours, theirs)

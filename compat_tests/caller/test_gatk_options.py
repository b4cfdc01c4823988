"""The options that GATK workflows pass, beside real GATK HaplotypeCaller on real reads."""

import random
from collections import Counter

import pysam
import pytest

from harness.agreement import differing_records, read_records, real_sample
from harness.commands import ligate
from harness.gatk import gatk

INTERVAL = "chr20:10000001-10025000"
GVCF, STANDARD = "-ERC GVCF", "-G StandardAnnotation -G StandardHCAnnotation"
CASES = {
    "warp": f"{GVCF} {STANDARD} -G AS_StandardAnnotation -contamination 0.005 -GQB 10 -GQB 20 -GQB 90 -D known.vcf.gz "
    "--ploidy-regions ploidy.bed --alleles given.vcf.gz",
    "sarek": "--dbsnp known.vcf.gz --pcr-indel-model CONSERVATIVE --alleles given.vcf.gz --output-mode "
    "EMIT_ALL_ACTIVE_SITES -A AlleleFraction -A MappingQualityZero -A ClippingRankSumTest -A StrandBiasBySample",
    "given": "--alleles given.vcf.gz --force-call-filtered-alleles -AX DepthPerAlleleBySample -AX ExcessHet",
    "confident": "--output-mode EMIT_ALL_CONFIDENT_SITES -stand-call-conf 60 --ploidy-regions ploidy.bed",
    "all in a gVCF": f"{GVCF} --output-mode EMIT_ALL_ACTIVE_SITES -A AS_FisherStrand -AX Coverage",
    "few": "--disable-tool-default-annotations -A Coverage -A QualByDepth -A DepthPerSampleHC",
    "each position": "-ERC BP_RESOLUTION --ploidy-regions ploidy.bed -G AS_StandardAnnotation -D known.vcf.gz",
}


@pytest.fixture(scope="module")
def sample(shared_data, tmp_path_factory):
    """With known variants, ploidy regions, and alleles to force: known ones, made-up ones and filtered ones."""
    data, rng = shared_data / "na12878-chr20", random.Random(1)
    sample = real_sample(data, tmp_path_factory.mktemp("options"), share=0.5)
    for name in "known.vcf.gz", "known.vcf.gz.tbi":
        (sample.folder / name).write_bytes((data / name).read_bytes())
    spans = (10_002_000, 10_006_000, 1), (10_005_000, 10_008_100, 3), (10_012_000, 10_040_000, 1)
    (sample.folder / "ploidy.bed").write_text("".join("chr20\t{}\t{}\t{}\n".format(*span) for span in spans))
    rows = [line.split("\t")[1:5] for line in list(read_records(sample.known).values())[::7]]
    with pysam.FastaFile(str(sample.reference)) as fasta:
        for position in rng.sample(range(10_000_001, 10_025_000), 60):
            ref = fasta.fetch("chr20", position - 1, position - 1 + rng.choice([1, 1, 1, 2, 6])).upper()
            alts = {rng.choice([ref[0], ref[0] + "GA", rng.choice("ACGT") + ref[1:]]) for _ in range(2)} - {ref}
            rows.append([position, ".", ref, ",".join(sorted(alts)) or "."])
    lines = [
        "\t".join(map(str, ["chr20", *row, ".", rng.choice([".", "PASS", "PASS", "low"]), "."]))
        for row in sorted(rows, key=lambda row: int(row[0]))
    ]
    head = "##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
    (sample.folder / "given.vcf").write_text("\n".join([*head, *lines, ""]))
    pysam.tabix_index(str(sample.folder / "given.vcf"), preset="vcf")
    return sample


def call_with_both(sample, folder, flags, interval=INTERVAL):
    """`OUT` in a flag stands for a name of each caller's own."""
    for name, run in (
        ("ligate", lambda *words: ligate("call", *words, "--workers", "1")),
        ("gatk", lambda *words: gatk("HaplotypeCaller", *words)),
    ):
        words = [
            sample.folder / word if word.endswith((".gz", ".bed")) else word.replace("OUT", str(folder / name))
            for word in flags.split()
        ]
        run("-I", sample.reads, "-R", sample.reference, "-L", interval, "-O", folder / f"{name}.vcf.gz", *words)
    return folder / "ligate.vcf.gz", folder / "gatk.vcf.gz"


def declared(path):
    header = pysam.VariantFile(str(path)).header
    return {
        (kind, key, field.number, field.type)
        for kind in ("info", "formats")
        for key, field in getattr(header, kind).items()
    }


@pytest.mark.parametrize(
    "name", [name if name in ("warp", "sarek") else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_records_equal_gatks(sample, tmp_path, name):
    ours, theirs = call_with_both(sample, tmp_path, CASES[name])
    assert len(read_records(theirs)) > 60
    assert differing_records(ours, theirs) == []
    assert declared(ours) <= declared(theirs)


@pytest.mark.slow
def test_contamination_removes_as_many_reads_as_gatk(sample, tmp_path):
    """Which reads go is drawn at random, so QUAL differs a little, and a weak call may come or go."""
    ours, theirs = map(read_records, call_with_both(sample, tmp_path, "-contamination 0.2"))
    ligate("call", "-I", sample.reads, "-R", sample.reference, "-L", INTERVAL, "-O", tmp_path / "clean.vcf.gz")
    clean = read_records(tmp_path / "clean.vcf.gz")
    shared = ours.keys() & theirs.keys() & clean.keys()
    assert len(shared) >= len(ours.keys() | theirs.keys()) - 2

    def distance(records):
        return sum(abs(float(records[key].split("\t")[5]) - float(theirs[key].split("\t")[5])) for key in shared)

    assert distance(ours) < distance(clean) / 5


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", f"{GVCF} --bam-writer-type ALL_POSSIBLE_HAPLOTYPES"])
def test_realigned_reads_equal_gatks(sample, tmp_path, flags):
    def described(read):
        """GATK numbers its haplotypes through the run, and adds to the XA tag, twice for a repeated record."""
        is_haplotype = read.get_tag("RG") == "ArtificialHaplotypeRG"
        tags = dict(read.get_tags())
        tags["XA"] = frozenset(tags.get("XA", "").rpartition(";")[2].split(", ")) - {""}
        return *read.to_string().split("\t")[is_haplotype:11], frozenset(tags.items())

    call_with_both(sample, tmp_path, f"-bamout OUT.bam {flags}")
    ours, theirs = (
        Counter(map(described, pysam.AlignmentFile(str(tmp_path / f"{name}.bam")))) for name in ("ligate", "gatk")
    )
    assert theirs.total() > 2000
    assert ours == theirs

"""Our records are valid by Picard and samtools, and with bwa as the aligner our calls are GATK's."""

import collections
import contextlib
import random

import pysam
import pytest

import ligate
from harness.agreement import compare_records
from harness.alignment import (
    ONE_WORKER,
    READ_GROUP,
    aligned,
    as_fastq,
    chain_steps,
    fastq_files,
    lines,
    real_slice,
    repetitive_genome,
)
from harness.commands import tool
from harness.gatk import gatk
from harness.recalibration import write_fasta
from harness.sequences import mutate, random_bases
from ligate.qc.concordance import compare, read_alleles
from ligate_sink.reading.reference import open_reference

BWA = "bwa mem -K 100000000 -Y {index} -p -"
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    """A reference, and pairs with indels, Ns, adapters, chimeras, mates from elsewhere and reads of nothing."""
    folder, rng, genome = tmp_path_factory.mktemp("rough"), random.Random(2), repetitive_genome(60_000)
    genome["chr1"] = genome["chr1"][:9000] + "NNNRY" + genome["chr1"][9005:20_000].lower() + genome["chr1"][20_000:]

    def flipped(bases):
        return bases[::-1].translate(COMPLEMENT)

    def piece(size):
        contig = rng.choice(list(genome.values())).upper().replace("R", "A").replace("Y", "C")
        at = rng.randrange(-20, len(contig) - size + 20)
        return rng.choice([str, flipped])(contig[max(at, 0) : at + size])

    def record(number, bases):
        bases = rng.choices(
            [bases, mutate(rng, bases, 3), bases[:70] + piece(60), random_bases(rng, 90), bases[:99] + "N" + "A" * 25],
            [10, 6, 1, 1, 1],
        )[0]
        return f"@M:1:F:1:1:{number}:7\n{bases}\n+\n{''.join(rng.choices('#5?I', k=len(bases)))}\n".encode()

    fragments = [piece(rng.randrange(90, 500)) for _ in range(1500)]
    first = [record(number, bases[:131]) for number, bases in enumerate(fragments)]
    second = [record(at, piece(99) if at % 20 == 0 else flipped(bases)[:130]) for at, bases in enumerate(fragments)]
    reference = write_fasta(folder / "ref.fa", genome)
    pysam.faidx(str(reference))
    pysam.dict("-o", str(folder / "ref.dict"), str(reference))
    return reference, fastq_files(folder, first, second)


@pytest.fixture(scope="module")
def records(rough):
    reference, fastq = rough
    return aligned(fastq, reference, reference.parent)


def test_each_read_has_one_primary_record_with_its_bases(rough, records):
    given = [
        (read.name, read.sequence, read.quality)
        for file in (*rough[1].first, *rough[1].second)
        for read in pysam.FastxFile(file)
    ]
    written = [
        (read.query_name, read.get_forward_sequence(), pysam.qualities_to_qualitystring(read.get_forward_qualities()))
        for read in records
        if not read.is_supplementary
    ]
    assert sorted(written) == sorted(given)
    kinds = collections.Counter(bit for read in records for bit in (2, 4, 8, 2048) if read.flag & bit)
    assert kinds[2] > 2000 and min(kinds[4], kinds[8], kinds[2048]) > 50


def test_picard_finds_nothing_wrong(rough, records):
    assert "No errors found" in gatk("ValidateSamFile", "-I", rough[0].with_name("out.bam"), "-R", rough[0]).stdout


def test_samtools_would_change_no_mate_field_or_tag(rough, records, tmp_path):
    def facts(read):
        tags = [dict(read.tags).get(name) for name in ("NM", "MD", "MC", "MQ")]
        tags[2:] = [None, None] if read.mate_is_unmapped else tags[2:]  # samtools gives such a mate the CIGAR "*".
        tags[:2] = [None, None] if "NN" in read.query_sequence else tags[:2]  # Unlike Picard, it has N differ from N.
        return read.query_name, read.flag, read.next_reference_id, read.next_reference_start, *map(str, tags)

    with pysam.AlignmentFile(tmp_path / "bare.bam", "wb", header={"SQ": records[0].header["SQ"]}) as bare:
        for read in sorted(records, key=lambda read: read.query_name):
            copy = read.__copy__()
            copy.tags, copy.next_reference_start, copy.template_length = [], -1, 0
            bare.write(copy)
    pysam.fixmate(str(tmp_path / "bare.bam"), str(tmp_path / "fixed.bam"))
    (tmp_path / "all.bam").write_bytes(pysam.calmd("-b", str(tmp_path / "fixed.bam"), str(rough[0])))
    theirs = list(pysam.AlignmentFile(tmp_path / "all.bam"))
    assert sorted(map(facts, records)) == sorted(map(facts, theirs))
    lengths = {(read.query_name, read.flag): read.template_length for read in theirs if read.is_proper_pair}
    for read in records:
        if read.is_proper_pair and not read.is_supplementary:
            assert read.template_length == lengths[read.query_name, read.flag]


def test_sa_lists_the_other_parts_with_the_primary_first(records):
    parts = collections.defaultdict(list)
    for read in sorted(records, key=lambda read: read.is_supplementary):
        parts[read.query_name, read.is_read1].append(read)
    for own in parts.values():
        for read in own:
            others = [
                f"{other.reference_name},{other.reference_start + 1},{'+-'[other.is_reverse]},{other.cigarstring},"
                f"{other.mapping_quality},{other.get_tag('NM')}"
                for other in own
                if other is not read
            ]
            listed = dict(read.tags).get("SA", "").split(";")[:-1]
            assert sorted(listed) == sorted(others) and (not read.is_supplementary or listed[0] == others[0])


def test_another_aligners_records_come_through_unchanged(rough, tmp_path):
    def unmarked(reads):
        for read in reads:
            read.is_duplicate, read.tags = False, sorted(read.tags)
        return sorted(lines(reads))

    reference, fastq = rough
    tool("bwa", "index", "-p", tmp_path / "index", reference)
    group = r"@RG\tID:F.1.S"
    tool("bwa", "mem", "-Y", "-R", group, "-o", tmp_path / "bwa.sam", tmp_path / "index", *fastq.first, *fastq.second)
    ours = aligned(fastq, reference, tmp_path, command=BWA, index=str(tmp_path / "index"))
    assert unmarked(ours) == unmarked(list(pysam.AlignmentFile(tmp_path / "bwa.sam")))


def test_real_reads_give_the_true_variants(shared_data, tmp_path):
    sample, confident = real_slice(shared_data / "na12878-chr20", tmp_path)
    fastq = ligate.Fastq(*as_fastq(sample), "NA12878")
    ligate.run(fastq, sample.reference, sample.known, tmp_path / "calls.vcf.gz", settings=ONE_WORKER)
    reference = open_reference(sample.reference)
    snvs, indels = compare(
        *(read_alleles(file, reference) for file in (tmp_path / "calls.vcf.gz", sample.truth)), confident
    )
    assert snvs.f1 >= 0.99 and indels.f1 >= 0.97


@pytest.mark.slow
def test_with_bwa_the_calls_are_the_chains(shared_data, tmp_path):
    sample, _ = real_slice(shared_data / "na12878-chr20", tmp_path)
    tool("bwa", "index", sample.reference)
    with contextlib.chdir(tmp_path):
        for step in chain_steps(sample, *as_fastq(sample)):
            (tool if step[0].islower() else gatk)(*step)
    fastq, align = ligate.Fastq(*as_fastq(sample), read_groups=READ_GROUP), ligate.AlignOptions(BWA)
    ligate.run(fastq, sample.reference, sample.known, tmp_path / "ours.vcf.gz", align=align, settings=ONE_WORKER)
    equal = compare_records(tmp_path / "ours.vcf.gz", tmp_path / "chain.vcf.gz")
    assert equal["whole"] == equal["either"] > 200

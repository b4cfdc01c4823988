"""Reads with every mix of flags and mate fields that the SAM specification allows, beside real GATK."""

import random

import pysam
import pytest

from harness.agreement import differing_records, read_records
from harness.calling import other_base, random_bases
from harness.commands import ligate
from harness.gatk import gatk

LENGTH, SITES = 60_000, range(500, 59_500, 400)
FLAG_CHANCES = {0x1: 0.8, 0x2: 0.5, 0x4: 0.03, 0x8: 0.2, 0x10: 0.5, 0x20: 0.5, 0x40: 0.5, 0x80: 0.5}
FLAG_CHANCES |= {0x100: 0.04, 0x200: 0.04, 0x400: 0.04, 0x800: 0.1}


def odd_reads(rng, reference, site):
    """Around one SNV. Flags and mate fields are drawn apart; names are shared, and some records come several times."""
    for _ in range(30):
        start, clips = site - rng.randint(5, 75), [rng.choice([0, 0, 0, 4, 12]) for _ in range(2)]
        bases = list(reference[start : start + 80])
        bases[site - start] = rng.choice([reference[site], other_base(reference[site])])
        flag = sum(bit for bit, chance in FLAG_CHANCES.items() if rng.random() < chance)
        cigar = "".join(f"{size}{kind}" for size, kind in zip([clips[0], 80 - sum(clips), clips[1]], "SMS") if size)
        mate = rng.choice("====*2"), rng.choice([0, start + rng.randint(-60, 90), start + rng.randint(1, 30), 9])
        size = rng.choice([0, 1, -1, 1, -1]) * rng.choice([rng.randint(20, 110), 300])
        qualities = "".join(rng.choices("+5?FI", k=80))
        name, mapq = f"r{site}_{rng.randrange(18)}", rng.choice([60, 60, 60, 60, 30, 19, 0, 255])
        fields = name, flag, 1, start + clips[0] + 1, mapq, cigar, *mate, size, "".join(bases), qualities, "RG:Z:a"
        yield from [fields] * rng.choice([1, 1, 1, 1, 1, 2, 3])


@pytest.mark.parametrize(
    ("seed", "mode"),
    [
        (1, "GVCF"),
        *(pytest.param(seed, mode, marks=pytest.mark.slow) for seed, mode in [(2, "NONE"), (3, "BP_RESOLUTION")]),
    ],
)
def test_calls_equal_gatks(tmp_path, seed, mode):
    rng, reference, fasta, bam = (
        random.Random(seed),
        random_bases(LENGTH, seed),
        tmp_path / "ref.fa",
        tmp_path / "in.bam",
    )
    fasta.write_text(f">1\n{reference}\n>2\n{reference}\n")
    pysam.faidx(str(fasta))
    pysam.dict("-o", str(tmp_path / "ref.dict"), str(fasta))
    header = pysam.AlignmentHeader.from_text(
        f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:1\tLN:{LENGTH}\n@SQ\tSN:2\tLN:{LENGTH}\n@RG\tID:a\tSM:s\n"
    )
    with pysam.AlignmentFile(str(bam), "wb", header=header) as out:
        for fields in sorted((read for site in SITES for read in odd_reads(rng, reference, site)), key=lambda x: x[3]):
            read = pysam.AlignedSegment.fromstring("\t".join(map(str, [*fields[:6], "*", 0, *fields[8:]])), header)
            # Set apart, since the parser would mend a mate with a contig and no position.
            read.next_reference_id, read.next_reference_start = "*=2".index(fields[6]) - 1, fields[7] - 1
            out.write(read)
    pysam.index(str(bam))
    ours, theirs, common = tmp_path / "ligate.vcf.gz", tmp_path / "gatk.vcf.gz", ["-I", bam, "-R", fasta, "-ERC", mode]
    ligate("call", *common, "-O", ours, "--workers", "1")
    gatk("HaplotypeCaller", *common, "-O", theirs)
    assert sum("MLEAC" in line for line in read_records(theirs).values()) > 120
    if differing := differing_records(ours, theirs):  # A PL of x.5 is rounded either way by GATK's own two kernels.
        gatk("HaplotypeCaller", *common, "-O", theirs, "--pair-hmm-implementation", "LOGLESS_CACHING")
        assert not {line for line, _ in differing} & {line for line, _ in differing_records(ours, theirs)}

"""Calls a sample with ligate and with real GATK, and compares the records."""

import gzip
import zlib
from collections import Counter
from pathlib import Path

import pysam

from harness.commands import LIGATE
from harness.gatk import gatk_command
from harness.samples import Sample
from harness.vcf_records import Record

# The slices' references are real only here.
REAL_INTERVALS = {"na12878-chr20": "chr20:9995001-10105000", "pipeline": "20:998001-1004000"}


def call_command(caller, sample, output, *flags):
    """Both on one thread, with the same flags."""
    common = ["-I", sample.reads, "-R", sample.reference, "-O", output, *flags]
    if caller == "gatk":
        return gatk_command("HaplotypeCaller", *common, "--native-pair-hmm-threads", 1)
    return [LIGATE, "call", *map(str, common), "--workers", "1", "--quiet"]


def real_sample(source, folder, share=1.0, samples=1, reads="reads.bam"):
    """A folder of real reads, fit for GATK: thinned to a share, or dealt out to several samples by name."""
    sample = Sample(Path(folder))
    if sample.reads.with_suffix(".bam.bai").exists():
        return sample
    sample.folder.mkdir(parents=True, exist_ok=True)
    sample.reference.write_bytes(gzip.decompress((source / "ref.fa.gz").read_bytes()))
    pysam.faidx(str(sample.reference))
    pysam.dict("-o", str(sample.folder / "ref.dict"), str(sample.reference))
    with pysam.AlignmentFile(str(source / reads)) as original:
        header = original.header.to_dict()
        if samples > 1:
            header["RG"] = [{"ID": str(number), "SM": f"part{number}"} for number in range(samples)]
        header["RG"] = [{"PL": "ILLUMINA", **group} for group in header["RG"]]  # BaseRecalibrator needs a platform.
        with pysam.AlignmentFile(str(sample.reads), "wb", header=header) as out:
            for read in original:
                draw = zlib.crc32(read.query_name.encode())
                if samples > 1:
                    read.set_tag("RG", str(draw % samples))
                if draw < share * 2**32:
                    out.write(read)
    pysam.index(str(sample.reads))
    return sample


def read_records(path):
    """The lines, by contig and position."""
    with gzip.open(path, "rt") as lines:
        return {line[: line.index("\t", line.index("\t") + 1)]: line for line in lines if line[0] != "#"}


def _without_random_qd(line):
    """GATK draws a QD of 35 or more at random."""
    record = Record.parse(line)
    if "QD" in record.info:
        carriers = [sample.get("AD", "0") for sample in record.samples if set(sample["GT"]) - set("0./")]
        depths = [list(map(int, each.split(","))) for each in carriers]
        depth = sum(sum(each) for each in depths if sum(each[1:]) > 1) or sum(map(sum, depths))
        depth = depth or int(record.info.get("DP", 1))
        if float(record.qual) / depth > 34.99:
            del record.info["QD"]
    return record


def compare_records(ours, theirs):
    """How many positions have a record on either side, and at how many the two are equal in each way."""
    ours, theirs = read_records(ours), read_records(theirs)
    differing = [(line, theirs[key]) for key, line in ours.items() if theirs.get(key, line) != line]
    counts = Counter(dict.fromkeys(["whole", "QUAL", "PL", "AD"], len(ours.keys() & theirs.keys()) - len(differing)))
    counts["either"] = len(ours.keys() | theirs.keys())
    for pair in differing:
        one, two = map(_without_random_qd, pair)
        counts.update(whole=one == two, QUAL=one.qual == two.qual)
        for field in "PL", "AD":
            counts[field] += [each.get(field) for each in one.samples] == [each.get(field) for each in two.samples]
    return counts


def differing_records(ours, theirs):
    """Pairs of lines at one position that differ in more than a random QD. A line that one side lacks is None."""
    ours, theirs = read_records(ours), read_records(theirs)
    pairs = [(ours.get(key), theirs.get(key)) for key in ours | theirs if ours.get(key) != theirs.get(key)]
    return [
        (one, two) for one, two in pairs if not (one and two and _without_random_qd(one) == _without_random_qd(two))
    ]


def print_agreement(ours, theirs):
    differing = differing_records(ours, theirs)
    print(f"{ours.name}: {len(differing):,} of {len(read_records(theirs)):,} lines differ from GATK's", flush=True)
    for one, other in differing[:10]:
        print(f"  ligate: {str(one).strip()}\n  GATK:   {str(other).strip()}")

"""Simulated cohorts with overlapping indels, many-allele sites, uncovered stretches and a mixed-sex chrX."""

import gzip
import itertools
import random
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam

import ligate
import ligate_fs
import ligate_sink
from harness.gatk import gatk
from ligate.genotyping.header import NON_REF_LINE, field_lines
from ligate.simulation.genome import BASES, Variant, build_haplotype, draw_contig, letters
from ligate.simulation.sequencing import READ_GROUP, sequence_contig
from ligate_sink.formats.vcf.header import VcfHeader, contig_line

READ_LENGTH = 100
ONE_WORKER = ligate.Settings(workers=1)


@dataclass(frozen=True)
class Population:
    reference: Path
    genome: dict
    loci: dict  # for each contig, lists of (variant, frequency) of which a haplotype carries one at most

    def reads(self, number, path, depth=20):
        """Writes one person's reads. Odd numbers are male."""
        rng = np.random.default_rng([7, number])
        lines = [
            "@HD\tVN:1.6\tSO:coordinate",
            *(f"@SQ\tSN:{name}\tLN:{len(bases)}" for name, bases in self.genome.items()),
            f"@RG\tID:{READ_GROUP}\tSM:{sample_name(number)}\tLB:library\tPL:ILLUMINA",
        ]
        depth *= rng.uniform(0.4, 1.3)
        chunks = []
        for contig, (name, bases) in enumerate(self.genome.items()):
            haplotypes = [
                build_haplotype(bases, _inherit(self.loci[name], rng), 0) for _ in range(ploidy(number, name))
            ]
            pairs = round(depth * len(haplotypes) * len(bases) / READ_LENGTH / 4)
            hole = rng.integers(len(bases))
            for batch in sequence_contig(contig, (haplotypes * 2)[:2], contig * 10**6, pairs, READ_LENGTH, 0, rng):
                covered = (batch.end < hole) | (batch.start > hole + len(bases) // 20)
                chunks.append(batch.data[np.repeat(covered, batch.sizes)].tobytes())
        job = ligate_fs.Job.start(path)
        output = ligate_sink.BamOutput(path, "\n".join([*lines, ""]), job=job, level=1)
        output.commit([output.write_part(0, chunks)])
        job.finish()
        return path


def sample_name(number):
    return f"S{number * 7919 % 10007}"  # not in the order of the files


def ploidy(number, contig):
    return 1 if contig == "chrX" and number % 2 else 2


def population(folder, length, spacing=250, seed=1):
    """`length` bases in chr1, chr2 and chrX, with a variable locus every `spacing` bases or so."""
    rng = np.random.default_rng(seed)
    shares = {"chr1": 0.5, "chr2": 0.3, "chrX": 0.2}
    genome = {name: draw_contig(int(length * share), rng) for name, share in shares.items()}
    loci = {name: _loci(bases, spacing, rng) for name, bases in genome.items()}
    reference = Path(folder, "ref.fa")
    reference.write_text("".join(f">{name}\n{letters(bases)}\n" for name, bases in genome.items()))
    pysam.faidx(str(reference))
    reference.with_suffix(".dict").write_text(pysam.dict(str(reference)))
    return Population(reference, genome, loci)


def _loci(bases, spacing, rng):
    def snv(at):
        return Variant(at, BASES[bases[at]], BASES[bases[at] ^ rng.choice([2, 2, 2, 2, 1, 3])], (1, 1))

    def indel(at):
        size, anchor = int(rng.integers(1, 14)), BASES[bases[at]]
        if rng.random() < 0.6:
            return Variant(at, letters(bases[at : at + 1 + size]), anchor, (1, 1))
        return Variant(at, anchor, anchor + letters(rng.integers(0, 4, size, np.uint8)), (1, 1))

    loci, at = [], 200
    while (at := at + 30 + int(rng.exponential(spacing - 30))) < len(bases) - 200:
        kind = rng.random()
        if kind < 0.75:
            loci.append([(snv(at) if kind < 0.65 else indel(at), rng.beta(0.4, 1))])
            continue
        if kind < 0.92:  # overlapping
            variants = [(snv, indel)[rng.integers(2)](at + int(rng.integers(8))) for _ in range(5)]
        else:  # many alleles
            variants = [snv(at), *(indel(at) for _ in range(10))]
        loci.append(list(zip(variants, rng.dirichlet(np.ones(len(variants) + 1)))))
    return loci


def _inherit(loci, rng):
    carried = []
    for locus, draw in zip(loci, rng.random(len(loci))):
        for variant, frequency in locus:
            if (draw := draw - frequency) < 0:
                carried.append(variant)
                break
    return carried


def odd_gvcf(people, number, path, allele_specific=True):
    """Writes a gVCF of drawn numbers, with the corner cases that reads seldom give: ties, no depth, no-calls, gaps."""
    rng = random.Random(number)
    fields = ["GT", "AD", "DP", "GQ", "MIN_DP", "PGT", "PID", "PL", "PS", "SB"]
    keys = ["DP", "END", "ExcessHet", "MLEAC", "MLEAF", "RAW_MQandDP", "BaseQRankSum", "MQRankSum", "ReadPosRankSum"]
    keys += ["AS_RAW_MQ", "AS_SB_TABLE", "AS_RAW_BaseQRankSum", "AS_RAW_MQRankSum", "AS_RAW_ReadPosRankSum"]
    header = [NON_REF_LINE, *field_lines([*(f"FORMAT/{key}" for key in fields), *(f"INFO/{key}" for key in keys)])]
    header += [contig_line(name, len(bases)) for name, bases in people.genome.items()]
    lines = []
    for contig, bases in people.genome.items():
        text, copies = letters(bases), 3 if (number, contig) == (2, "chr2") else ploidy(number, contig)
        sites = {}
        for variant, frequency in itertools.chain(*people.loci[contig]):
            if rng.random() < 0.1 + frequency:
                sites.setdefault(variant.start, {})[variant.ref, variant.alt] = None
        at = 0
        for start in [*sorted(sites), len(text)]:
            while at < start:
                end = min(at + 1 + int(rng.expovariate(1 / 12)), start)
                if rng.random() < 0.95:
                    lines.append(
                        f"{contig}\t{at + 1}\t.\t{text[at]}\t<NON_REF>\t.\t.\tEND={end}\t{_block(rng, copies)}"
                    )
                at = end
            if start in sites:
                ref = max((ref for ref, _ in sites[start]), key=len)
                alts = [alt + ref[len(own) :] for own, alt in sites[start]] + ["*"] * (
                    start < at and rng.random() < 0.8
                )
                name = f"rs{start}{rng.choice('ab')}" if rng.random() < 0.1 else "."
                call = _variant(rng, len(alts) + 2, copies, start, allele_specific)
                lines.append(f"{contig}\t{start + 1}\t{name}\t{ref}\t{','.join(alts)},<NON_REF>\t{call}")
                at = max(at, start + len(ref))
    ligate_sink.write_vcf([lines], path, VcfHeader.build(header, [sample_name(number)]).text)
    return path


def _joined(values, separator=","):
    return separator.join(map(str, values))


def _block(rng, copies):
    depth, quality = rng.choice([0, 0, 1, 9, 20, 31]), rng.choice([0, 0, 1, 2, 21, 35, 60, 120])
    pls = [0, *(quality * (1 + 9 * more) + rng.choice([0, more]) for more in range(copies))]
    return (
        f"GT:DP:GQ:MIN_DP:PL\t{_joined([0] * copies, '/')}:{depth}:{min(quality, 99)}:{depth * 2 // 3}:{_joined(pls)}"
    )


def _variant(rng, alleles, copies, start, allele_specific):
    genotypes = sorted(itertools.combinations_with_replacement(range(alleles), copies), key=lambda each: each[::-1])
    called = rng.choice([each for each in genotypes if each[-1] < alleles - 1])
    scale = rng.choice([1, 1, 3, 20, 150, 400])
    pls = [0 if each == called else rng.randint(scale // 3, 2 * scale) for each in genotypes]
    depths = [rng.choice([0, 1, 7, 12, 60] if allele in called else [0, 0, 0, 1]) for allele in range(alleles)]
    forward = [rng.randint(0, depth) for depth in depths]
    depth = sum(depths) + rng.randint(0, 2)
    info = [f"DP={depth}"] * bool(depth) + [f"RAW_MQandDP={depth * rng.randint(900, 3600) + 1},{depth + 1}"]
    info += [f"MLEAC={_joined([1] * (alleles - 1))}", *["ExcessHet=3.0103"] * (copies == 2)]
    for key in ("BaseQRankSum", "MQRankSum", "ReadPosRankSum") if depths[0] else ():
        info.append(f"{key}={rng.gauss(0, 6):.3f}")
        values = [rng.choice([f"{rng.gauss(0, 1):.1f},1"] * 4 + ["NaN", ""]) for _ in range(alleles - 1)]
        info += [f"AS_RAW_{key}=|{'|'.join(values)}"] * allele_specific
    if allele_specific:
        info.append(f"AS_RAW_MQ={'|'.join(f'{depth * rng.randint(900, 3600)}.00' for depth in depths)}")
        info.append(f"AS_SB_TABLE={'|'.join(f'{some},{depth - some}' for some, depth in zip(forward, depths))}")
    phased = copies == 2 and rng.random() < 0.3
    values = {
        "GT": _joined(["."] * copies if sorted(pls)[1] == 0 and rng.random() < 0.5 else called, "|" if phased else "/"),
        "AD": _joined(depths),
        "DP": sum(depths),
        "GQ": min(sorted(pls)[1], 99),
        **({"PGT": rng.choice(["0|1", "1|0"]), "PID": f"{start + 1}_A_C", "PS": start + 1} if phased else {}),
        "PL": _joined(pls),
        "SB": _joined([forward[0], depths[0] - forward[0], sum(forward[1:]), sum(depths[1:]) - sum(forward[1:])]),
    }
    return f"{pls[0]}\t.\t{';'.join(sorted(info))}\t{':'.join(values)}\t{_joined(values.values(), ':')}"


def called_gvcf(people, number, folder, **options):
    """One person's gVCF from ligate's caller. Men's chrX is haploid and they lack a stretch; some have other bands."""
    reads, output = people.reads(number, Path(folder, f"{number}.bam")), Path(folder, f"{number}.g.vcf.gz")
    options |= {"emit_ref_confidence": "GVCF"} | ({} if number % 5 else {"gvcf_gq_bands": (10, 20, 30, 60)})
    parts = [(2, ligate.Regions())]
    if number % 2:
        gap = f"chr2:{number}-{number + 300}"
        parts = [(2, ligate.Regions(exclude=["chrX", gap])), (1, ligate.Regions(["chrX"]))]
    found = []
    for copies, regions in parts:
        caller = ligate.CallerOptions(sample_ploidy=copies, **options)
        ligate.call(reads, people.reference, output, regions=regions, caller=caller, settings=ONE_WORKER)
        found.append(gzip.decompress(output.read_bytes()).decode().splitlines())
    header = [line for line in found[0] if line.startswith("#")]
    ligate_sink.write_vcf([[line for line in lines if line[0] != "#"] for lines in found], output, header)
    return output


def records(path):
    """A VCF's lines from #CHROM on."""
    data = Path(path).read_bytes()
    text = (gzip.decompress(data) if str(path).endswith(".gz") else data).decode()
    return text[text.index("#CHROM") :].splitlines()


def differences(ours, theirs):
    """The pairs of lines that differ, but for a QD or AS_QD that GATK draws at random."""
    pairs = itertools.zip_longest(records(ours), records(theirs), fillvalue="")
    return [(one, other) for one, other in pairs if one != other and _without_draws(one) != _without_draws(other)]


def _without_draws(line):
    columns = line.split("\t")
    if len(columns) < 10 or columns[5] in (".", "QUAL"):
        return columns
    info = dict(entry.partition("=")[::2] for entry in columns[7].split(";"))
    samples = [dict(zip(columns[8].split(":"), column.split(":"))) for column in columns[9:]]
    carriers = [sample for sample in samples if re.search("[1-9]", sample["GT"])]
    depths = [[int(depth) for depth in sample["AD"].split(",")] for sample in carriers if sample.get("AD", ".") != "."]
    supported = [each for each in depths if sum(each[1:]) > 1]
    if float(columns[5]) >= 35 * sum(map(sum, supported or depths)):
        info.pop("QD", None)
    for alt, value in enumerate(info.pop("AS_QD", "").split(","), 1):
        drawn = float(columns[5]) >= 34.5 * sum(each[0] + each[alt] for each in supported) if value else True
        info[alt] = None if (drawn or "*" in columns[4]) and 15 < float(value or 30) < 45 else value
    return [*columns[:7], info, *columns[8:]]


def gatk_route(gvcfs, reference, output, combining=(), genotyping=()):
    """CombineGVCFs and GenotypeGVCFs. Returns the combined file."""
    combined = Path(f"{output}.combined.g.vcf.gz")
    gatk(
        "CombineGVCFs", "-R", reference, *(word for gvcf in gvcfs for word in ("-V", gvcf)), "-O", combined, *combining
    )
    gatk("GenotypeGVCFs", "-R", reference, "-V", combined, "-O", output, *genotyping)
    return combined

"""A made-up sample with the awkward shapes of a human genome on GRCh38, at any scale.

It has 3,366 contigs, long runs of N, satellite arrays at 2,000x whose reads mostly map poorly, a mitochondrion at
3,000x, 1% of reads with no contig, and a known site in every 20 bases, as dbSNP 146 has.
"""

import itertools

import numpy as np
import pysam

from harness.samples import Sample
from ligate.simulation.genome import BASES, Variant, build_haplotype, draw_contig, draw_variants, letters
from ligate.simulation.sequencing import sequence_contig
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader

MEGABASES = [
    248,
    242,
    198,
    190,
    182,
    171,
    159,
    145,
    138,
    134,
    135,
    133,
    114,
    107,
    102,
    90,
    83,
    80,
    59,
    64,
    47,
    51,
    156,
    57,
]
DEPTH, READ_LENGTH, SITE_SPACING = 30, 150, 20
SATELLITE_BASES, SATELLITE_UNIT, SATELLITE_DEPTH = 4000, 171, 2000
_LONGEST_STRETCH = 4_000_000


def _layout(length):
    """Each contig as stretches of (kind, bases, depth)."""
    for name, megabases in zip([*range(1, 23), "X", "Y"], MEGABASES):
        size = length * megabases // sum(MEGABASES)
        arms = [
            [("unique", arm // pieces, DEPTH)] * pieces
            for arm in (size * 35 // 100, size * 60 // 100)
            for pieces in [-(-arm // _LONGEST_STRETCH)]
        ]
        centromere = [("satellite", SATELLITE_BASES, SATELLITE_DEPTH), ("gap", size * 5 // 100, 0)]
        yield f"chr{name}", [("gap", 1000, 0), *arms[0], *centromere, *arms[1], ("gap", 1000, 0)]
    yield "chrM", [("unique", 16_569, 3000)]
    for name, count, size, depth in [
        ("chrUn_{}v1", 170, 6000, DEPTH),
        ("chr6_{}v1_alt", 261, 4000, 2),
        ("chrUn_{}v1_decoy", 2385, 2000, 3),
        ("HLA-A*01:{}", 525, 3000, 0),
    ]:
        yield from ((name.format(number), [("unique", size, depth)]) for number in range(count))


def _stretch(kind, size, rng):
    if kind == "unique":
        bases = draw_contig(size, rng)
        return bases, draw_variants(bases, rng)
    bases = np.resize(draw_contig(SATELLITE_UNIT, rng), size)
    bases[rng.random(size) < 0.02] ^= 1
    return bases, [Variant(at, BASES[bases[at]], BASES[bases[at] ^ 2], (0, 1)) for at in range(300, size - 300, 45)]


def _known_sites(name, offset, bases, variants, rng):
    positions = np.flatnonzero(rng.random(len(bases)) < 1 / SITE_SPACING)
    sites = [(at, BASES[base], BASES[base ^ 2]) for at, base in zip(positions.tolist(), bases[positions].tolist())]
    sites += [variant[:3] for variant in variants if rng.random() < 0.92]
    info = "dbSNPBuildID=146;SSR=0;SAO=0;VP=0x050000020005000002000100;WGT=1"
    lines = (
        f"{name}\t{offset + at + 1}\trs{at}\t{ref}\t{alt}\t.\t.\tRS={at};{info}\n" for at, ref, alt in sorted(sites)
    )
    return "".join(lines).encode()


def _unplaced(first_pair, pairs, rng):
    haplotype = build_haplotype(draw_contig(100_000, rng), [], 0)
    for records in sequence_contig(0, [haplotype] * 2, first_pair, pairs, READ_LENGTH, 0, rng):
        rows = records.data.reshape(len(records.sizes), -1)
        cigar_at = 36 + rows[0, 12]
        rows = np.delete(rows, range(cigar_at, cigar_at + 4), axis=1)
        fixed = rows[:, :36].copy()
        fixed.view("<i4")[:, [0, 1, 2, 6, 7, 8]] = rows.shape[1] - 4, -1, -1, -1, -1, 0
        fixed[:, 13], fixed.view("<u2")[:, 7:9] = 0, (4680, 0)
        fixed.view("<u2")[:, 9] = fixed.view("<u2")[:, 9] & 0xC0 | 0xD
        yield np.hstack([fixed, rows[:, 36:]]).ravel()


def genome_sample(folder, length, seed=1):
    """Made unless `folder` has it."""
    sample = Sample(folder)
    if (folder / "reads.bam.bai").exists():
        return sample
    folder.mkdir(parents=True, exist_ok=True)
    rng, layout, pairs_made = np.random.default_rng(seed), dict(_layout(length)), 0
    lengths = {name: sum(size for _, size, _ in stretches) for name, stretches in layout.items()}
    sequences = "".join(f"@SQ\tSN:{name}\tLN:{size}\n" for name, size in lengths.items())
    header = f"@HD\tVN:1.6\tSO:coordinate\n{sequences}@RG\tID:lane1\tSM:sample\tLB:library\tPL:ILLUMINA\n"
    with sample.reads.open("wb") as bam, sample.known.open("wb") as known, sample.reference.open("w") as fasta:
        bam.write(bgzf.deflate(BamHeader.from_text(header).encode())[0])
        known.write(bgzf.deflate(b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")[0])
        for contig, (name, stretches) in enumerate(layout.items()):
            text = ""
            for kind, size, depth in stretches:
                if kind == "gap":
                    text += "N" * size
                    continue
                bases, variants = _stretch(kind, size, rng)
                known.write(bgzf.deflate(_known_sites(name, len(text), bases, variants, rng), 1)[0])
                copies = [build_haplotype(bases, variants, copy) for copy in (0, 1)]
                copies = [copy._replace(origin=copy.origin + len(text)) for copy in copies]
                pairs = depth * size // READ_LENGTH // 2
                for records in (
                    sequence_contig(contig, copies, pairs_made, pairs, READ_LENGTH, 0.08, rng) if pairs else ()
                ):
                    if kind == "satellite":
                        mapping_qualities = np.cumsum(records.sizes) - records.sizes + 13
                        records.data[mapping_qualities] = rng.choice([0, 0, 0, 9, 27], len(records.sizes))
                    bam.write(bgzf.deflate(records.data, 1)[0])
                text, pairs_made = text + letters(bases), pairs_made + pairs
            lines = (text[at : at + 60] for at in range(0, len(text), 60))
            fasta.writelines(f"{line}\n" for line in itertools.chain([f">{name}"], lines))
        bam.writelines(bgzf.deflate(data, 1)[0] for data in _unplaced(pairs_made, pairs_made // 100, rng))
        for file in bam, known:
            file.write(bgzf.compress(b""))
    pysam.faidx(str(sample.reference))
    pysam.dict("-o", str(folder / "ref.dict"), str(sample.reference))
    pysam.tabix_index(str(sample.known), preset="vcf", force=True)
    pysam.index(str(sample.reads))
    return sample

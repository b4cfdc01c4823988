"""Made-up VCF and SAM records, and htslib's view of a file, for the sink's tests."""

import functools
import gzip
import random
from pathlib import Path

import pysam

CONTIGS = {"chr1": 5_000_000, "chr2": 300_000_000, "chr10": 2_000_000, "chrUn": 1000}
DEFINITIONS = (
    '##INFO=<ID=END,Number=1,Type=Integer,Description="End">\n'
    '##INFO=<ID=NOTE,Number=1,Type=String,Description="Filler">\n'
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    '##ALT=<ID=NON_REF,Description="Any other allele">\n'
)


def vcf_header(contigs=CONTIGS, samples=("one",), extra=""):
    listed = "".join(f"##contig=<ID={name},length={length}>\n" for name, length in contigs.items())
    columns = [
        "#CHROM",
        "POS",
        "ID",
        "REF",
        "ALT",
        "QUAL",
        "FILTER",
        "INFO",
        *(["FORMAT", *samples] if samples else []),
    ]
    return "##fileformat=VCFv4.2\n" + DEFINITIONS + extra + listed + "\t".join(columns) + "\n"


def vcf_line(contig, position, samples=1, info=".", ref="A", alt="C"):
    genotypes = "\tGT" + "\t0/1" * samples if samples else ""
    return f"{contig}\t{position}\t.\t{ref}\t{alt}\t50.00\tPASS\t{info}{genotypes}\n"


# Under vcf_header(), which defines none of their keys or the last contig.
UNDECLARED_LINES = [
    "chr1\t1\t.\tA\tC\t+1e3\tLowQD;q10\tDB;MIXED\tGT:DP\t0/1:7\n",
    "chr1\t2\t.\tAn\t*,<DEL>,A[chr2:5[,a\tNaN\tLowQD\tMIXED=a,b;AF=.5\tGT:own:DP\t4|.:x y\n",
    "new\t3\t.\tA\t.\t.\t.\tMIXED;\tDP\t.\n",
]
# The columns after POS, which htslib or htsjdk cannot read.
UNREADABLE_FIELDS = {
    ".||C|.|.|.|GT|0/1": "empty REF",
    "|A|C|.|.|.|GT|0/1": "empty column",
    ".|R|C|.|.|.|GT|0/1": "REF with letters",
    ".|A|,C|.|.|.|GT|0/1": "an ALT",
    ".|A|-|.|.|.|GT|0/1": "an ALT",
    ".|A|C,a|.|.|.|GT|0/1": "twice",
    ".|A|C|1,5|.|.|GT|0/1": "QUAL",
    ".|A|C|-9|.|.|GT|0/1": "QUAL",
    ".|A|C|.|0|.|GT|0/1": "no valid name",
    ".|A|C|.|low, bad|.|GT|0/1": "no valid name",
    ".|A|C|.|.|END=x|GT|0/1": "Type",
    ".|A|C|.|.|.|GT:DP|0/1:1.5": "Type",
    ".|A|C|.|.|.|GT:PL|0/1:1,x": "Type",
    ".|A|C|.|.|.|DP:GT|1:0/1": "GT after",
    ".|A|C|.|.|.|GT|0/2": "a GT",
    ".|A|C|.|.|.|GT|A/C": "a GT",
    ".|A|C|.|.|.|GT|0/1:5": "more values",
}


def _places(rng, count, contigs):
    """Sorted (contig, position, span): some in clusters, some on the edges of bins, and a few very long."""
    names = list(contigs)
    places = []
    for _ in range(count):
        contig = rng.randrange(len(names))
        length = contigs[names[contig]]
        edge = (rng.randrange(length) >> 14 << 14) + rng.randint(-1, 2)
        position = min(max(rng.choice([rng.randrange(length), rng.randrange(100_000), edge]), 1), length)
        span = rng.choice([1, 1, 1, 1, 30, 150, 150, rng.choice([150, 20_000, 200_000, 9_000_000])])
        places.append((contig, position, min(span, length - position + 1)))
    return [(names[contig], position, span) for contig, position, span in sorted(places)]


def vcf_lines(count, seed=0, contigs=CONTIGS, samples=1, filler=20):
    rng = random.Random(seed)
    lines = []
    for contig, position, span in _places(rng, count, contigs):
        note = f"NOTE={rng.randbytes(filler).hex()}"
        if span > 30:
            lines.append(vcf_line(contig, position, samples, f"END={position + span - 1};{note}", alt="<DEL>"))
        else:
            lines.append(vcf_line(contig, position, samples, note, ref="A" * span))
    return lines


def noise(number, size):
    """Lines for a partition that compress to about `size` bytes."""
    rng = random.Random(number)
    positions = range(number * 10**6 + 1, number * 10**6 + 1 + -(-size // 820) * 40, 40)
    return [vcf_line("chr2", position, info=f"NOTE={rng.randbytes(800).hex()}") for position in positions]


def sam_header(contigs=CONTIGS, order="coordinate", extra="@RG\tID:g\tSM:one\n"):
    listed = "".join(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in contigs.items())
    return f"@HD\tVN:1.6\tSO:{order}\n{listed}{extra}"


def sam_lines(count, seed=0, contigs=CONTIGS, unplaced=3):
    rng = random.Random(seed)
    places = [*_places(rng, count, contigs), *[("*", 0, 1)] * unplaced]
    lines = []
    for number, (contig, position, span) in enumerate(places):
        flag, cigar = (4, "*") if span == 1 else (0, f"{span}M{50 - span}S" if span < 50 else f"20M{span - 49}N29M1S")
        bases, qualities = "".join(rng.choices("ACGT", k=50)), "".join(rng.choices("#5?I", k=50))
        mapq = 0 if flag else 60
        lines.append(
            f"r{number}\t{flag}\t{contig}\t{position}\t{mapq}\t{cigar}\t*\t0\t0\t{bases}\t{qualities}\tRG:Z:g\n"
        )
    return lines


def cut(lines, count, seed=0):
    """`count` partitions of random sizes, some perhaps empty."""
    borders = sorted(random.Random(seed).choices(range(len(lines) + 1), k=count - 1))
    return [lines[start:end] for start, end in zip([0, *borders], [*borders, len(lines)])]


def text_of(path):
    with gzip.open(path) as file:  # gzip.decompress takes quadratic time over many blocks.
        return file.read().decode()


def sam_of(path):
    with pysam.AlignmentFile(str(path), check_sq=False) as file:
        return [record.to_string() + "\n" for record in file.fetch(until_eof=True)]


def write_shard(path, header, lines, index=True):
    """A whole file as htslib writes it. In a VCF, the header shares a block with the first records."""
    path = str(path)
    if path.endswith(".bam"):
        with pysam.AlignmentFile(path, "wb", header=pysam.AlignmentHeader.from_text(header)) as out:
            for line in lines:
                out.write(pysam.AlignedSegment.fromstring(line.rstrip("\n"), out.header))
        if index:
            pysam.index(*(["-c"] if index == "csi" else []), path)
    else:
        with pysam.BGZFile(path, "wb1") as out:
            out.write((header + "".join(lines)).encode())
        if index:
            pysam.tabix_index(path, preset="vcf", force=True, csi=index == "csi")
    return path


def random_regions(contigs, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        contig = rng.choice(list(contigs))
        start = rng.choice([rng.randrange(contigs[contig]), rng.randrange(120_000), rng.randrange(200) << 14])
        yield contig, start, start + rng.choice([1, 100, 20_000, 3_000_000])


def assert_index_agrees(path, contigs=CONTIGS, ending=None, seed=0, queries=40):
    """Queries through the index beside `path` give what they give through one that htslib builds afresh."""
    path = str(path)
    is_bam = path.endswith(".bam")
    own, fresh = path + (ending or (".bai" if is_bam else ".tbi")), path + ".fresh.csi"
    regions = [*random_regions(contigs, queries, seed), *((contig, None, None) for contig in list(contigs)[:10])]
    if is_bam:
        pysam.index("-c", "-o", fresh, path)
        with (
            pysam.AlignmentFile(path, index_filename=own) as ours,
            pysam.AlignmentFile(path, index_filename=fresh) as theirs,
        ):
            assert (ours.get_index_statistics(), ours.nocoordinate) == (
                theirs.get_index_statistics(),
                theirs.nocoordinate,
            )
            for region in [*regions, ("*",)]:
                assert list(map(str, ours.fetch(*region))) == list(map(str, theirs.fetch(*region))), region
    else:
        pysam.tabix_index(path, preset="vcf", index=fresh, csi=True, force=True)
        with pysam.TabixFile(path, index=own) as ours, pysam.TabixFile(path, index=fresh) as theirs:
            assert ours.contigs == theirs.contigs
            for region in regions:
                if region[0] in theirs.contigs:
                    assert list(ours.fetch(*region)) == list(theirs.fetch(*region)), region
    Path(fresh).unlink()


def download(store, key, folder):
    """An object and those whose keys extend its own, such as indexes, fetched by plain boto3."""
    for entry in store.client.list_objects_v2(Bucket=store.bucket, Prefix=key)["Contents"]:
        store.client.download_file(store.bucket, entry["Key"], str(Path(folder, Path(entry["Key"]).name)))
    return Path(folder, Path(key).name)


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


CRAM_CONTIGS = {"a": 30_000, "b": 400, "c": 500, "d": 9000}


@functools.cache
def _genome():
    rng = random.Random(0)
    letters = {
        name: rng.choices("ACGTacgtNRY", [200] * 4 + [20] * 4 + [2, 1, 1], k=n) for name, n in CRAM_CONTIGS.items()
    }
    return {name: "".join(bases) for name, bases in letters.items()}


def cram_reference(path):
    Path(path).write_text("".join(f">{name}\n{bases}\n" for name, bases in _genome().items()))
    pysam.faidx(str(path))
    return str(path)


def _aligned(rng, contig, start):
    """A CIGAR, bases, the end on the reference, and true MD and NM tags."""
    under, bases, md, matches, edits = _genome()[contig].upper(), "", "", 0, 0
    middle = rng.choice(["M"] * 8 + ["MIM", "MDM", "MNM", "MDIM", "MPIM", "=X=", "MIDM"])
    cigar = [(rng.randint(1, 5 if one in "IDX" else 40), one) for one in rng.choice(["", "", "S", "HS"]) + middle]
    cigar += [(rng.randint(1, 9), one) for one in rng.choice(["", "", "S", "SH", "I"])]
    for count, operation in cigar:
        letters = under[start : start + count]
        if operation in "M=X":
            for letter in letters:
                bases += rng.choice("ACGTACGTNM=") if rng.random() < 0.02 else letter
                same = bases[-1] == letter
                md, matches, edits = (md, matches + 1, edits) if same else (f"{md}{matches}{letter}", 0, edits + 1)
        bases += "".join(rng.choices("ACGT", k=count * (operation in "IS")))
        md, matches = (f"{md}{matches}^{letters}", 0) if operation == "D" else (md, matches)
        edits += count * (operation in "ID")
        start += count * (operation in "M=XDN")
    return (
        "".join(f"{count}{operation}" for count, operation in cigar),
        bases,
        start,
        [f"MD:Z:{md}{matches}", f"NM:i:{edits}"],
    )


def aligned_lines(pairs, seed=0):
    """Sorted SAM lines on CRAM_CONTIGS: mostly ordinary pairs, and every oddity that a CRAM must cope with."""
    rng, rows = random.Random(seed), []
    extras = ["RG:Z:g"] * 9 + [
        "RG:Z:h",
        "RG:Z:other",
        "XA:A:x",
        "XF:f:1.5",
        "XB:B:s,-3,900",
        "XH:H:1AE3",
        "XE:Z:",
        "XI:i:-70000",
    ]
    for number in range(pairs):
        (contig,) = rng.choices(list(CRAM_CONTIGS), CRAM_CONTIGS.values())
        first = rng.randrange(CRAM_CONTIGS[contig] - 380)
        starts = first, first + rng.choice([0, 3, 90, 250])
        reads = [_aligned(rng, contig, start) for start in starts]
        flags = rng.choice(
            [(99, 147)] * 6 + [(163, 83), (1123, 1171), (65, 129), (73, 133), (77, 141), (355, 2195), (0, 16)]
        )
        length = 0 if flags[1] & 4 else reads[1][2] - first + (rng.random() < 0.1)
        for mate, (flag, start, (cigar, bases, _, tags)) in enumerate(zip(flags, starts, reads)):
            qualities = rng.choices(["".join(rng.choices("#5?I", k=len(bases))), "*"], [30, 1])[0]
            bases, qualities = ("*", "*") if flag == 355 else (bases, qualities)
            tags = rng.choices([tags, tags[:1], tags[1:], [], ["MD:Z:7", "NM:i:9"]], [9, 1, 1, 1, 1])[0]
            place, other = [contig, start + 1, 60, cigar], ["=", starts[1 - mate] + 1, length * (1 - 2 * mate)]
            place, tags = ([contig, start + 1, 0, "*"], []) if flag & 4 else (place, tags)
            place = ["*", 0, 0, "*"] if flags == (77, 141) else place
            other = ["*", 0, 0] if flags in ((77, 141), (0, 16)) else other
            tags = [*tags, *{tag[:2]: tag for tag in rng.sample(extras, 2)}.values()]
            rows.append([f"r{number}", flag, *place, *other, bases, qualities, *tags])
    rows.sort(key=lambda row: (row[2].replace("*", "z"), row[3]))
    return ["\t".join(map(str, row)) + "\n" for row in rows]


def write_cram_shard(path, header, lines, reference, index=True):
    """As htslib writes version 3.0, in containers of a few hundred reads."""
    options = {"reference_filename": reference, "format_options": [b"version=3.0", b"seqs_per_slice=250"]}
    with pysam.AlignmentFile(str(path), "wc", header=pysam.AlignmentHeader.from_text(header), **options) as out:
        for line in lines:
            out.write(pysam.AlignedSegment.fromstring(line.rstrip("\n"), out.header))
    if index:
        pysam.index(str(path))
    return str(path)

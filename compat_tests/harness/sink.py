"""Made-up VCF and SAM records, and htslib's view of a file, for the sink's tests."""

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
            lines.append(vcf_line(contig, position, samples, f"END={position + span - 1};{note}", alt="<NON_REF>"))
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
    return gzip.decompress(Path(path).read_bytes()).decode()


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
        with pysam.BGZFile(path, "wb") as out:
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

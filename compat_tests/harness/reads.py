"""Reads for tests, from SAM text or a BAM file. htslib does the encoding."""

import contextlib
import itertools
import random
import tempfile
from pathlib import Path

import numpy as np
import pysam

import ligate_fs
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.work import Work
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader


def load_bam(path):
    """The header and all reads of a BAM file, in the file's order."""
    data = bgzf.inflate(Path(path).read_bytes(), str(path))
    header, size = BamHeader.decode(data.data, str(path))
    return header, Decoder(header, str(path)).decode(data[size:])


def bam_from_sam(text, path, sort=True, index=False):
    """Write SAM text as a BAM file. Lines may be indented, and a line with no tab is split at blanks."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [line if "\t" in line else "\t".join(line.split()) for line in lines]
    header = pysam.AlignmentHeader.from_text("".join(f"{line}\n" for line in lines if line.startswith("@")))
    reads = [pysam.AlignedSegment.fromstring(line, header) for line in lines if not line.startswith("@")]
    if sort:
        reads.sort(key=lambda read: (read.reference_id < 0, read.reference_id, read.reference_start))
    with pysam.AlignmentFile(str(path), "wb", header=header) as out:
        for read in reads:
            out.write(read)
    if index:
        pysam.index(str(path))
    return path


def batch_from_sam(text):
    """The header and the reads of SAM text, stably sorted by coordinate."""
    with tempfile.TemporaryDirectory() as folder:
        return load_bam(bam_from_sam(text, Path(folder) / "reads.bam"))


@contextlib.contextmanager
def local_work(output, workers=1, storage_options=None):
    """A job beside `output`, and an engine."""
    with LocalEngine(workers) as engine:
        job = ligate_fs.Job.start(str(output), storage_options=storage_options)
        try:
            yield Work(engine, job)
        finally:
            job.finish()


def all_reads(reads, marks=None, cuts=None):
    """Every shard's own reads, end to end."""
    batches = []
    for shard in reads.shards(cuts):
        with reads.open(shard, marks and marks.for_shard(shard)) as view:
            batches += view.owned()
    return ReadBatch.concatenate(batches)


def split_records(batch):
    """Each read's raw record."""
    batch = batch.compact()
    return [record.tobytes() for record in np.split(batch.data, batch.record_at[1:])] if batch.count else []


TANGLE_CONTIGS = {"a": 60_000, "b": 300, "empty": 1000, "c": 40_000}
_TANGLE_GROUPS = {"g1": "\tLB:one", "g2": "\tLB:one", "g3": "\tLB:two", "g4": ""}


def tangled_sam(seed, molecules=500, stretch=20, order="coordinate"):
    """Reads with all that makes duplicates hard: many copies, clips and deletions of up to `stretch` bases, distant
    and absent and unmapped mates, fragments, supplementary and secondary records, tied scores and close clusters."""
    rng = random.Random(seed)
    lines = [f"@HD\tVN:1.6\tSO:{order}", *(f"@SQ\tSN:{name}\tLN:{size}" for name, size in TANGLE_CONTIGS.items())]
    lines += [f"@RG\tID:{group}\tSM:s{library}" for group, library in _TANGLE_GROUPS.items()]

    def anywhere():
        contig = rng.choices("abc", [10, 1, 6])[0]
        return contig, rng.randrange(1, TANGLE_CONTIGS[contig], 7), rng.random() < 0.5

    def align(end):
        """Contig, position, CIGAR and strand of a read of 40 bases that has this 5' end, if one fits."""
        contig, five_prime, reverse = end
        hard, soft, gap = (rng.choice([0, 0, 0, rng.randint(1, most)]) for most in (stretch, 10, stretch))
        start = five_prime - hard - soft - (40 - soft + gap) + 1 if reverse else five_prime + hard + soft
        if not 1 <= start <= TANGLE_CONTIGS[contig] - 40 - gap:
            return contig, five_prime, "40M", reverse
        pieces = [(hard, "H"), (soft, "S"), *([(20 - soft, "M"), (gap, "D"), (20, "M")] if gap else [(40 - soft, "M")])]
        cigar = "".join(f"{size}{kind}" for size, kind in (pieces[::-1] if reverse else pieces) if size)
        return contig, start, cigar, reverse

    def write(name, group, flag, own, mate):
        contig, start, cigar, reverse = own
        flag |= 16 * reverse | 32 * mate[3] | 1024 * (rng.random() < 0.1) | 512 * (rng.random() < 0.03)
        bases, qualities = "".join(rng.choices("ACGT", k=40)), rng.choice("55?I") * 38 + "#/"
        fields = name, flag, contig, start, 0 if flag & 4 else 30, cigar, mate[0], mate[1], 0, bases, qualities
        lines.append("\t".join(map(str, fields)) + "\tDT:Z:LB" * (rng.random() < 0.05) + f"\tRG:Z:{group}")

    nowhere, serial = ("*", 0, "*", False), itertools.count()
    for _ in range(molecules):
        left = anywhere()
        near = left[0], min(left[1] + rng.choice([0, 70, 350]), TANGLE_CONTIGS[left[0]]), not left[2]
        right = anywhere() if rng.random() < 0.2 else near
        for _ in range(rng.choice([1, 1, 2, 3, 7])):
            x, y = rng.randrange(0, 300, 60), rng.randrange(32_600, 32_900, 60)
            name = rng.choice([f"m:{next(serial)}:f:1:{rng.randint(1, 2)}:{x}:{y}"] * 5 + [f"read{next(serial)}"])
            group = rng.choices(list(_TANGLE_GROUPS), [8, 2, 1, 1])[0]
            kind = rng.choices(["pair", "single", "half", "orphan", "unplaced", "no mate"], [30, 4, 3, 1, 1, 1])[0]
            one, other, (first, second) = align(left), align(right), rng.sample([64, 128], 2)
            flag = {"single": 0, "half": 9 | first}.get(kind, 1 | first)
            if kind == "unplaced":
                write(name, group, 77, nowhere, nowhere)
                write(name, group, 141, nowhere, nowhere)
                continue
            mate = {"single": nowhere, "no mate": nowhere, "half": (*one[:2], "*", False)}.get(kind, other)
            write(name, group, flag, one, mate)
            if kind in ("pair", "half"):
                write(name, group, 1 | second | 4 * (kind == "half"), mate, one)
            if rng.random() < 0.15:
                write(name, group, flag | rng.choice([256, 2048]), align(rng.choice([anywhere(), near])), mate)
    return "\n".join(lines) + "\n"


def _set(**fields):
    return lambda read, _: [setattr(read, name, value) for name, value in fields.items()]


def _unpair(read, _):
    read.is_paired, read.query_name = False, f"{int(read.is_read2)}{read.query_name}"


def _fill_unmapped(read, rng):
    if read.is_unmapped and read.reference_id >= 0:
        read.cigarstring, read.mapping_quality, read.is_reverse = f"{read.query_length}M", 30, rng.random() < 0.5


# What the SAM specification lets a template's records say, or leaves without meaning.
ODD_FIELDS = {
    "unpaired with mate fields": _unpair,
    "no mate contig": _set(next_reference_id=-1),
    "no mate position": _set(next_reference_start=-1),
    "no template length": _set(template_length=0),
    "any template length": lambda read, rng: setattr(read, "template_length", rng.randint(-90, 90)),
    "any mate strand": lambda read, rng: setattr(read, "mate_is_reverse", rng.random() < 0.5),
    "any proper pair bit": lambda read, rng: setattr(read, "is_proper_pair", rng.random() < 0.5),
    "unknown segment": _set(is_read1=False, is_read2=False),
    "middle segment": _set(is_read1=True, is_read2=True),
    "unmapped with an alignment": _fill_unmapped,
}


def with_odd_fields(source, path, seed, kinds=tuple(ODD_FIELDS), unmarked=False):
    """A copy of a BAM file in which each template has up to two of these kinds of ODD_FIELDS."""
    with pysam.AlignmentFile(source) as reads, pysam.AlignmentFile(path, "wb", template=reads) as out:
        for read in reads:
            rng = random.Random(f"{seed} {read.query_name}")
            for kind in sorted(rng.sample(kinds, rng.choice([0, 1, 1, 2])), key=kinds.index):
                ODD_FIELDS[kind](read, rng)
            read.is_duplicate = read.is_duplicate and not unmarked
            out.write(read)
    return path

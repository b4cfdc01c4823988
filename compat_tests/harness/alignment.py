"""Helpers for the tests and benchmarks of alignment."""

import pysam

import ligate

ONE_WORKER = ligate.Settings(workers=1)
READ_GROUP = r"@RG\tID:lane1\tSM:S\tLB:S\tPL:ILLUMINA"


def fastq_files(folder, *contents, **fields):
    """Writes each content, which is bytes or a list of records, and returns them as one lane."""
    files = [folder / f"R{number}.fq" for number in range(1, len(contents) + 1)]
    for file, content in zip(files, contents):
        file.write_bytes(content if isinstance(content, bytes) else b"".join(content))
    return ligate.Fastq(*files, **{"sample_name": "S"} | fields)


def aligned(reads, reference, folder, settings=ONE_WORKER, **options):
    """The records that `ligate align` writes."""
    ligate.align_reads(reads, reference, folder / "out.bam", align=ligate.AlignOptions(**options), settings=settings)
    with pysam.AlignmentFile(folder / "out.bam") as bam:
        return list(bam)


def lines(records):
    return [record.to_string() for record in records]

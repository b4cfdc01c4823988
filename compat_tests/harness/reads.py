"""Reads for tests, from SAM text or a BAM file. htslib does the encoding."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pysam

from ligate.reads.decoding import Decoder
from ligate_sink.bam_reading.header import BamHeader


def load_bam(path):
    """The header and all reads of a BAM file, in the file's order."""
    data = gzip.decompress(Path(path).read_bytes())
    header, size = BamHeader.decode(data, str(path))
    return header, Decoder(header, str(path)).decode(np.frombuffer(data, np.uint8)[size:].copy())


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

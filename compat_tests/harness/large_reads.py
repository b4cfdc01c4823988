"""Large inputs made quickly from small ones, and what a command spends on them."""

import gzip
import multiprocessing
import os
import re
import subprocess
import time
from typing import NamedTuple

import numpy as np
import pysam

from harness.reads import load_bam
from harness.samples import Sample
from ligate.reads.names import name_hashes
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import CONTIG_AT, MATE_CONTIG_AT, MATE_START_AT, NAME_AT, START_AT


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_memory: int


def run_measured(command, folder=None, environ=None):
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), cwd=folder, env=os.environ | (environ or {})) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return Measured(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)


def once(path, make):
    """In a child process: on Linux a command's peak memory starts at that of whoever ran it."""
    if not path.exists():
        child = multiprocessing.get_context("fork").Process(target=make, args=[path])
        child.start()
        child.join()
        assert child.exitcode == 0
    return path


def _words(batch):
    return np.ndarray(len(batch.data) - 3, "<i4", batch.data, strides=(1,))


def _write(path, groups, contigs, pieces):
    lines = ["@HD\tVN:1.6\tSO:coordinate", *(f"@SQ\tSN:{name}\tLN:{size}" for name, size in contigs), *groups]
    with path.open("wb") as out:
        out.write(bgzf.deflate(BamHeader.from_text("\n".join(lines)).encode())[0])
        out.writelines(bgzf.deflate(piece, 1)[0] for piece in pieces)
        out.write(bgzf.EOF_BLOCK)
    pysam.index(str(path))
    return path


def repeat_sample(sample, folder, copies):
    """The reads, reference and known sites of a sample, on several copies of its genome."""
    folder.mkdir()
    larger, fasta = Sample(folder), sample.reference.read_text()
    repeat_genome(sample.reads, larger.reads, copies)
    larger.reference.write_text("".join(re.sub(r">\S+", rf"\g<0>_{copy}", fasta) for copy in range(copies)))
    pysam.faidx(str(larger.reference))
    lines = gzip.decompress(sample.known.read_bytes()).decode().splitlines(keepends=True)
    head = [line for line in lines if line.startswith(("##fileformat", "#CHROM"))]
    sites = [line.replace("\t", f"_{copy}\t", 1) for copy in range(copies) for line in lines if line[0] != "#"]
    larger.known.write_bytes(bgzf.compress("".join(head + sites).encode()))
    pysam.tabix_index(str(larger.known), preset="vcf")


def repeat_genome(source, path, copies, distant_share=0.03):
    """The placed reads of `source` on several copies of its contigs. Some pairs lie across two copies."""
    header, batch = load_bam(source)
    batch = batch.take((batch.contig >= 0) & (batch.mate_contig >= 0)).compact()
    distant = name_hashes(batch) % 1000 < 1000 * distant_share
    towards = np.where(batch.flag & 64, 1, -1) * distant
    count = len(header.contigs)

    def pieces():
        for copy in range(copies):
            _words(batch)[batch.record_at + CONTIG_AT] = batch.contig + count * copy
            _words(batch)[batch.record_at + MATE_CONTIG_AT] = batch.mate_contig + count * ((copy + towards) % copies)
            label = (copy + np.minimum(towards, 0)) % copies
            batch.data[batch.record_at + NAME_AT], batch.data[batch.record_at + NAME_AT + 1] = 65 + np.array(
                divmod(label, 26)
            )
            yield batch.data

    contigs = [(f"{name}_{copy}", size) for copy in range(copies) for name, size in zip(header.contigs, header.lengths)]
    return _write(path, header.lines("@RG"), contigs, pieces())


def rearrange(source, path, contigs, length):
    """The reads of `source` on `contigs` contigs of `length` bases: cut apart, or piled up if that is too few bases."""
    header, batch = load_bam(source)
    batch = batch.take((batch.contig >= 0) & (batch.mate_contig >= 0))
    starts = np.cumsum([0, *header.lengths])
    own, mate = starts[batch.contig] + batch.start, starts[batch.mate_contig] + batch.mate_start
    for at, contig_at, start_at in ((own, CONTIG_AT, START_AT), (mate, MATE_CONTIG_AT, MATE_START_AT)):
        _words(batch)[batch.record_at + contig_at], _words(batch)[batch.record_at + start_at] = divmod(
            at % (contigs * length), length
        )
    records = batch.take(np.argsort(own % (contigs * length), kind="stable")).records()
    return _write(path, header.lines("@RG"), [(f"c{number}", length + 200) for number in range(contigs)], [records])

"""Inputs whose cost could grow faster than they do, each at one size and at ten times that, with one worker.

Targets: ten times the input takes at most eleven times as long, and the process stays under 2 GB.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pysam

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.commands import LIGATE, tool
from harness.large_reads import once, repeat_sample, run_measured
from harness.reads import load_bam
from harness.recalibration import VCF_HEADER
from harness.samples import Sample
from ligate.simulation import simulate
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.layout import CONTIG_AT, FLAG_AT


def simulated(folder, length, depth=30):
    return Sample(once(folder / f"{length}-{depth}", lambda path: simulate(path, length=length, depth=depth)))


def run(sample, reads=None, known=None):
    return ["run", "-I", reads or sample.reads, "-R", sample.reference, "--known-sites", known or sample.known]


def unplaced_reads(folder, times):
    """0.8 and 8 million reads with no contig, after 10,000 that have one."""

    def write(path):
        header, batch = load_bam(sample.reads)
        with path.open("wb") as out:
            out.write(bgzf.deflate(header.encode() + batch.data.tobytes(), 1)[0])
            batch.data[batch.record_at[:, None] + CONTIG_AT + np.arange(8)] = 255
            batch.data[batch.record_at + FLAG_AT] |= 12
            out.writelines([bgzf.deflate(batch.data, 1)[0]] * 80 * times)
            out.write(bgzf.EOF_BLOCK)
        pysam.index(str(path))

    sample = simulated(folder, 50_000)
    return run(sample, once(folder / f"unplaced-{times}.bam", write))


def pile(folder, times):
    """160,000 and 1.6 million reads on two contigs of 2,000 bases."""
    return run(simulated(folder, 4000, 6000 * times))


def depth_of_6000(folder, times):
    """One and ten copies of 4,000 bases. The time goes by the number of variants, so that must grow tenfold too."""
    one = simulated(folder, 4000, 6000)
    sample = Sample(once(folder / f"deep-{times}", lambda path: repeat_sample(one, path, times)))
    return ["call", "-I", sample.reads, "-R", sample.reference]


def unordered_known_sites(folder, times):
    """A site at every base of 0.3 and 3 Mb, shuffled, under reads at 3x."""

    def write(path):
        with pysam.FastaFile(sample.reference) as fasta:
            sites = [
                f"{name}\t{at}\t.\t{base}\t<*>\t.\t.\t.\n"
                for name in fasta.references
                for at, base in enumerate(fasta[name], 1)
            ]
        np.random.default_rng(1).shuffle(sites)
        path.write_text(VCF_HEADER + "".join(sites))

    sample = simulated(folder, 300_000 * times, 3)
    return run(sample, known=once(folder / f"shuffled-{times}.vcf", write))


def cram(folder, times):
    """0.3 and 3 Mb at 30x, with its index."""
    sample = simulated(folder, 300_000 * times)
    arguments = "view", "-C", "--write-index", "-T", sample.reference, sample.reads, "-o"
    return run(sample, once(folder / f"{times}.cram", lambda path: tool("samtools", *arguments, path)))


def main():
    cases = {case.__name__: case for case in (unplaced_reads, pile, depth_of_6000, unordered_known_sites, cram)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--scratch", type=Path, help="a folder in which the inputs are kept between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.scratch or Path(temporary)).resolve()

        def measure(words):
            return run_measured([LIGATE, *words, "--quiet", "--workers", 1, "-O", Path(temporary, "out.vcf.gz")])

        measure(run(simulated(folder, 50_000)))  # Compiles, if need be.
        print("| Input | CPU s, MB | Ten times: CPU s, MB | Ratio |\n|---|---|---|---|")
        for name in arguments.only:
            small, large = (measure(cases[name](folder, times)) for times in (1, 10))
            cells = " | ".join(f"{each.cpu_seconds:.1f}, {each.peak_memory >> 20}" for each in (small, large))
            print(f"| {name.replace('_', ' ')} | {cells} | {large.cpu_seconds / small.cpu_seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()

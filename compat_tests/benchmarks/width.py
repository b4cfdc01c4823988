"""`ligate run` and `call` on inputs of many shapes, at two sizes, beside `bcftools mpileup | bcftools call`.

The peer marks no duplicates, recalibrates nothing and assembles nothing. It runs on the smaller size only.
"""

import argparse
import gzip
import os
import shlex
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import pysam

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.commands import LIGATE, tool
from harness.large_reads import once, run_measured
from harness.samples import Sample
from ligate.simulation import simulate
from ligate_sink.formats import bgzf

PYTHON = """
import sys
from ligate.germline import commands, settings
commands.run(*sys.argv[1:], settings=settings.Settings(workers=1))
"""


class Case(NamedTuple):
    sample: Sample
    reads: Path | None = None
    known: Path | None = None
    flags: tuple = ()
    command: str = "run"
    peer: str = "bcftools mpileup -Ou -f {reference} {reads} | bcftools call -mv"


class Shapes:
    """Each method makes one case, with as many sequenced bases as `bases` at 30x."""

    def __init__(self, folder, bases):
        self._folder, self._bases = folder / str(bases), bases
        self._plain = self._simulated("plain")

    def _simulated(self, name, **options):
        return Sample(once(self._folder / name, lambda path: simulate(path, **{"length": self._bases} | options)))

    def _samtools(self, name, *arguments):
        return once(self._folder / name, lambda path: tool("samtools", *arguments, "-o", path, self._plain.reads))

    def _intervals(self, size, step):
        starts = range(0, self._bases // 2 - size + 1, step)
        bed = self._folder / f"every-{step}.bed"
        bed.write_text("".join(f"{name}\t{at}\t{at + size}\n" for name in ("chr1", "chr2") for at in starts))
        return Case(self._plain, flags=("-L", bed), peer=Case._field_defaults["peer"].replace("-Ou", f"-Ou -T {bed}"))

    def plain(self):
        return Case(self._plain)

    def contigs_of_2000_bases(self):
        return Case(self._simulated("contigs", contigs=self._bases // 2000))

    def reads_of_250_bases(self):
        return Case(self._simulated("long", read_length=250))

    def an_exon_every_2000_bases(self):
        return self._intervals(170, 2000)

    def an_interval_every_40_bases(self):
        return self._intervals(20, 40)

    def gvcf(self):
        peer = "bcftools mpileup -Ou -a DP -f {reference} {reads} | bcftools call -m --gvcf 10,20,30"
        return Case(self._plain, flags=("-ERC", "GVCF"), peer=peer)

    def exome_gvcf(self):
        exome = self.an_exon_every_2000_bases()
        peer = self.gvcf().peer.replace("-Ou", f"-Ou -T {exome.flags[1]}")
        return exome._replace(flags=(*exome.flags, "-ERC", "GVCF"), peer=peer)

    def cram(self):
        return Case(
            self._plain, self._samtools("reads.cram", "view", "-C", "--write-index", "-T", self._plain.reference)
        )

    def one_gene_of_a_cram(self):
        gene = "chr2:50001-80000"
        return self.cram()._replace(flags=("-L", gene), peer=self.plain().peer.replace("-Ou", f"-Ou -r {gene}"))

    def unsorted(self):
        peer = "samtools sort -u {reads} | " + self.plain().peer.replace("{reads}", "-")
        return Case(self._plain, self._samtools("collated.bam", "collate", "--output-fmt", "bam,level=1"), peer=peer)

    def depth_of_6000(self):
        deep = self._simulated("deep", length=self._bases // 200, depth=6000)
        return Case(deep, command="call", peer=self.plain().peer.replace("-Ou", "-Ou -d 10000"))

    def samples_100(self):
        def deal(path):
            with pysam.AlignmentFile(source.reads) as reads:
                groups = [{"ID": str(number), "SM": f"s{number}"} for number in range(100)]
                header = reads.header.to_dict() | {"RG": groups}
                with pysam.AlignmentFile(path, "wb", header=header, format_options=["level=1"]) as out:
                    for read in reads:
                        read.set_tag("RG", str(zlib.crc32(read.query_name.encode()) % 100))
                        out.write(read)
            pysam.index(str(path))

        source = self._simulated("cohort", length=self._bases // 20, depth=600)
        return Case(source, once(self._folder / "cohort.bam", deal), command="call")

    def known_sites_of_1000_samples(self):
        def write(path):
            lines = gzip.decompress(self._plain.known.read_bytes()).decode().splitlines()
            head = [line for line in lines if line.startswith("##")]
            head.append(
                "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT" + "".join(f"\ts{n}" for n in range(1000))
            )
            with pysam.FastaFile(self._plain.reference) as fasta, path.open("wb") as out:
                out.write(bgzf.deflate("\n".join([*head, ""]).encode())[0])
                for name in fasta.references:
                    for start in range(0, len(bases := fasta[name]), 100_000):
                        sites = range(start, min(start + 100_000, len(bases)), 100)
                        rows = (f"{name}\t{at + 1}\t.\t{bases[at]}\t<*>\t.\t.\t.\tGT{genotypes(at)}\n" for at in sites)
                        out.write(bgzf.deflate("".join(rows).encode(), 1)[0])
                out.write(bgzf.EOF_BLOCK)

        def genotypes(at):
            return "\t0|0" * (at % 997) + "\t0|1" + "\t0|0" * (999 - at % 997)

        return Case(self._plain, known=once(self._folder / "cohort.vcf.gz", write))

    def from_python(self):
        return Case(self._plain, command="python")


def our_command(case, output, engine):
    sample = case.sample
    reads, known = case.reads or sample.reads, case.known or sample.known
    if case.command == "python":
        return [sys.executable, "-c", PYTHON, reads, sample.reference, known, output]
    sites = ["--known-sites", known] if case.command == "run" else []
    files = ["-I", reads, "-R", sample.reference, *sites, "-O", output]
    return [LIGATE, case.command, "--quiet", *engine, *files, *case.flags]


def peer_command(case, output):
    files = {"reference": case.sample.reference, "reads": case.reads or case.sample.reads}
    pipe = case.peer.format_map({name: shlex.quote(str(path)) for name, path in files.items()})
    return ["bash", "-o", "pipefail", "-c", f'({pipe} -Oz -o "$0") 2>/dev/null', output]


def main():
    names = [name for name in vars(Shapes) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--bases", nargs="+", type=int, default=[800_000, 8_000_000])
    parser.add_argument("--scratch", type=Path, help="a folder in which the inputs are kept between runs")
    parser.add_argument("--spark-master", help="else one worker, pinned to one core")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    engine = ["--spark-master", arguments.spark_master] if arguments.spark_master else ["--workers", 1]
    if not arguments.spark_master:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as temporary:
        sizes = [Shapes((arguments.scratch or Path(temporary)).resolve(), bases) for bases in arguments.bases]
        output = Path(temporary, "out.vcf.gz")
        run_measured(our_command(sizes[0].plain(), output, ["--workers", 1]))  # Compiles, if need be.
        titles = ["Input", *(f"{bases / 1e6:g} Mb: s (CPU), MB" for bases in arguments.bases), "Peer, s", "Ratio"]
        print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
        for name in arguments.only:
            cases = [getattr(shapes, name)() for shapes in sizes]
            ours = [run_measured(our_command(case, output, engine)) for case in cases]
            cells = [f"{each.seconds:.1f} ({each.cpu_seconds:.1f}), {each.peak_memory >> 20}" for each in ours]
            if not arguments.no_peer:
                theirs = run_measured(peer_command(cases[0], output)).seconds
                cells += [f"{theirs:.1f}", f"{theirs / ours[0].seconds:.1f}"]
            print(f"| {name.replace('_', ' ')} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""PairHMM and Smith-Waterman beside Intel GKL (Debian's libgkl-jni and libgkl-java), on the work of real regions.

The work is recorded from a run of the caller. Both sides get one thread, and the best CPU time of a few rounds counts.
Prefix NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+bmi,+bmi2 to hold ligate to AVX2; GKL is not held.
"""

import argparse
import math
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.agreement import REAL_INTERVALS, real_sample
from harness.assembly import Loaded
from harness.calling import Alignments
from harness.fixtures import SHARED_DATA
from harness.samples import Sample
from ligate.caller.likelihoods.pairhmm import PairHmm, Sequences
from ligate.caller.likelihoods.read_likelihoods import ReadScorer
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.smith_waterman import HAPLOTYPE_TO_REFERENCE, READ_TO_HAPLOTYPE

TARGET = 2.5
ROUNDS = 5
JARS = "/usr/share/java/gkl.jar", "/usr/share/java/commons-logging.jar"


def best_time(work):
    times = []
    for _ in range(ROUNDS + 1):
        began = time.thread_time()
        results = work()
        times.append(time.thread_time() - began)
    return min(times), results


def slices(bases, rows):
    return [bases[first:stop].tobytes() for first, stop in zip(rows["begin"], rows["stop"])]


def counted(rows):
    """A count, and then each row's byte strings with their lengths, as Java reads them."""
    return struct.pack(">i", len(rows)) + b"".join(struct.pack(">i", len(x)) + x for row in rows for x in row)


def run_gkl(folder, regions, alignments):
    work = [struct.pack(">i", len(regions)), *(counted(rows) for region in regions for rows in region)]
    work += [struct.pack(">4i", *scoring[:4]) + counted(pairs) for scoring, pairs in alignments.items()]
    files = [folder / name for name in ("work", "likelihoods", "alignments")]
    files[0].write_bytes(b"".join(work))
    java = ["java", "-Xmx2g", "-XX:+UseSerialGC", "-Djava.library.path=/usr/lib/jni", "-cp", ":".join(JARS)]
    source = Path(__file__).with_name("GklTiming.java")
    done = subprocess.run([*java, source, *files, str(ROUNDS)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return list(map(float, done.stdout.split())), np.fromfile(files[1], ">f8"), files[2].read_text().splitlines()


def workload(examined, options):
    """The PairHMM's arguments for each batch; the same by region, as byte strings; and the pairs that are aligned."""
    batches, regions, alignments = [], [], {HAPLOTYPE_TO_REFERENCE: [], READ_TO_HAPLOTYPE: []}
    for each in examined:
        qualities, groups = ReadScorer(options).qualities(each.window.reads, each.reads), each.likelihoods.groups
        reads, haplotypes = (
            Sequences(x.bases, x.table["begin"].copy(), x.table["stop"].copy()) for x in (each.reads, each.haplotypes)
        )
        batches.append((reads, qualities, haplotypes, groups))
        spelled = slices(haplotypes.bases, each.haplotypes.table)
        for region, (first, last, first_haplotype, last_haplotype, _) in enumerate(groups.tolist()):
            flanked = [b"N" * 10 + haplotype.bases + b"N" * 10 for haplotype in each.assembled.of(region)]
            alignments[HAPLOTYPE_TO_REFERENCE] += [(flanked[0], other) for other in flanked[1:]]
            rows = list(zip(*(slices(column, each.reads.table[first:last]) for column in (reads.bases, *qualities))))
            alignments[READ_TO_HAPLOTYPE] += [
                (spelled[best], row[0]) for best, row in zip(each.likelihoods.best[first:], rows)
            ]
            regions += [(rows, list(zip(spelled[first_haplotype:last_haplotype])))] if rows else []
    # GATK gives GKL only the pairs in which the query is no substring of the target.
    return (
        batches,
        regions,
        {key: [pair for pair in pairs if pair[1] not in pair[0]] for key, pairs in alignments.items()},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=Path, help="a folder with reads.bam and ref.fa; default: real NA12878 reads")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sample = Sample(options.sample) if options.sample else real_sample(SHARED_DATA / "na12878-chr20", folder)
        loaded = Loaded(sample, [] if options.sample else [REAL_INTERVALS["na12878-chr20"]], CallerOptions())
        batches, regions, alignments = workload(loaded.examined(), CallerOptions())
        gkl_times, gkl_likelihoods, gkl_alignments = run_gkl(Path(folder), regions, alignments)

    hmm = PairHmm()
    seconds, found = best_time(lambda: [hmm.log10_likelihoods(*batch) for batch in batches])
    lengths = np.array([len(read[0]) for reads, _ in regions for read in reads])
    cells = sum(math.prod(sum(len(row[0]) for row in rows) for rows in region) for region in regions) / 1e9
    ours = np.split(np.concatenate(found), np.cumsum([len(reads) * len(haplotypes) for reads, haplotypes in regions]))
    by_read = [values.reshape(-1, len(reads)).T.ravel() for values, (reads, _) in zip(ours, regions)]
    difference = np.abs(np.concatenate(by_read) - gkl_likelihoods).max()
    ratio = gkl_times[0] / seconds
    print(f"{len(regions)} regions, reads of {lengths.min()} to {lengths.max()} bases, {cells:.2f} billion cells")
    print(f"PairHMM: {cells / seconds:.1f} billion cells a second, GKL {cells / gkl_times[0]:.1f}: {ratio:.1f}x")
    print(
        f"  target {TARGET}x {'met' if ratio >= TARGET else 'MISSED'}; log10 values differ by {difference:.1e} at most"
    )

    expected = iter(gkl_alignments)
    for name, (scoring, pairs), theirs in zip(("haplotypes", "reads"), alignments.items(), gkl_times[1:]):
        seconds, found = best_time(Alignments(pairs, scoring).run)
        equal = sum(f"{offset} {cigar}" == next(expected) for offset, cigar in found.results())
        print(f"Smith-Waterman, {name}: {seconds * 1e3:.1f} ms, GKL {theirs * 1e3:.1f}: {theirs / seconds:.1f}x")
        print(f"  {equal} of {len(pairs)} alignments equal")


if __name__ == "__main__":
    main()

"""PairHMM and Smith-Waterman beside Intel GKL (Debian's libgkl-jni and libgkl-java), on the work of real regions.

The work is recorded from a run of the caller. Both sides get one thread, and the best CPU time of a few rounds counts.
Prefix NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+bmi,+bmi2 to hold ligate to AVX2; GKL is not held.
"""

import argparse
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.agreement import real_sample
from harness.assembly import Loaded
from harness.fixtures import SHARED_DATA
from harness.samples import Sample
from harness.sequences import cigar_text, pack
from ligate.caller.options import CallerOptions
from ligate.caller.pairhmm import PairHmm
from ligate.caller.smith_waterman import HAPLOTYPE_TO_REFERENCE, READ_TO_HAPLOTYPE, Aligner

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


def slices(bases, begin, end):
    return [bases[first:stop].tobytes() for first, stop in zip(begin, end)]


def counted(rows):
    """A count, and then each row's byte strings with their lengths, as Java reads them."""
    return struct.pack(">i", len(rows)) + b"".join(struct.pack(">i", len(x)) + x for row in rows for x in row)


def run_gkl(folder, regions, alignments):
    work = [struct.pack(">i", len(regions))]
    for region in regions:
        work.append(counted(list(zip(*(slices(column, *region[4:6]) for column in region[:4])))))
        work.append(counted(list(zip(slices(*region[6:])))))
    for scoring, batches in alignments.items():
        work.append(struct.pack(">4i", *scoring[:4]) + counted([pair for batch in batches for pair in batch]))
    files = [folder / name for name in ("work", "likelihoods", "alignments")]
    files[0].write_bytes(b"".join(work))
    java = ["java", "-Xmx2g", "-XX:+UseSerialGC", "-Djava.library.path=/usr/lib/jni", "-cp", ":".join(JARS)]
    source = Path(__file__).with_name("GklTiming.java")
    done = subprocess.run([*java, source, *files, str(ROUNDS)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return list(map(float, done.stdout.split())), np.fromfile(files[1], ">f8"), files[2].read_text().splitlines()


def unsolved_pairs(call):
    """GATK gives GKL only the pairs in which the query is no substring of the target."""
    return [(target, query) for target, query in zip(slices(*call[:3]), slices(*call[3:6])) if query not in target]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=Path, help="a folder with reads.bam and ref.fa; default: real NA12878 reads")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sample = Sample(options.sample) if options.sample else real_sample(SHARED_DATA / "na12878-chr20", folder)
        loaded = Loaded(sample, [], CallerOptions())
        regions = [call for call, _ in loaded.record(PairHmm, "log10_likelihoods")]
        alignments = {HAPLOTYPE_TO_REFERENCE: [], READ_TO_HAPLOTYPE: []}
        for call, _ in loaded.record(Aligner, "align"):
            alignments[call[6]].append(unsolved_pairs(call))
        gkl_times, gkl_likelihoods, gkl_alignments = run_gkl(Path(folder), regions, alignments)

    hmm, aligner = PairHmm(), Aligner()
    seconds, found = best_time(lambda: [hmm.log10_likelihoods(*region) for region in regions])
    lengths = np.concatenate([region[5] - region[4] for region in regions])
    cells = sum(int((region[5] - region[4]).sum()) * int((region[8] - region[7]).sum()) for region in regions) / 1e9
    difference = np.abs(np.concatenate([each.T.ravel() for each in found]) - gkl_likelihoods).max()
    ratio = gkl_times[0] / seconds
    print(f"{len(regions)} regions, reads of {lengths.min()} to {lengths.max()} bases, {cells:.2f} billion cells")
    print(f"PairHMM: {cells / seconds:.1f} billion cells a second, GKL {cells / gkl_times[0]:.1f}: {ratio:.1f}x")
    print(
        f"  target {TARGET}x {'met' if ratio >= TARGET else 'MISSED'}; log10 values differ by {difference:.1e} at most"
    )

    expected = iter(gkl_alignments)
    for name, (scoring, batches), theirs in zip(("haplotypes", "reads"), alignments.items(), gkl_times[1:]):
        calls = [[*pack([t for t, _ in batch]), *pack([q for _, q in batch]), scoring] for batch in batches if batch]
        seconds, found = best_time(lambda calls=calls: [aligner.align(*call) for call in calls])
        rows = [(each.cigar, *row) for each in found for row in zip(each.offset, each.cigar_begin, each.cigar_end)]
        equal = sum(f"{offset} {cigar_text(cigar[a:b])}" == next(expected) for cigar, offset, a, b in rows)
        print(f"Smith-Waterman, {name}: {seconds * 1e3:.1f} ms, GKL {theirs * 1e3:.1f}: {theirs / seconds:.1f}x")
        print(f"  {equal} of {len(rows)} alignments equal")


if __name__ == "__main__":
    main()

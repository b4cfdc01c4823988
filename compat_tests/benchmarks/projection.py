"""The report's model against real runs: fit it to a small run on one worker, and predict larger ones."""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from ligate.germline.commands import run
from ligate.germline.settings import Settings
from ligate.report.projection import predict
from ligate.simulation import simulate


def measure(sample, workers):
    """In a new process, so that each run pays for its own start-up."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        files = sample.reads, sample.reference, sample.known, sample.reads.with_name("out.vcf.gz")
        return pool.submit(run, *files, settings=Settings(workers=workers)).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabases", type=float, nargs="+", default=[4, 12], help="the first is fitted to")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(simulate(Path(folder, "tiny")), 1)  # compiles, if need be
        sizes = arguments.megabases
        samples = [simulate(f"{folder}/{seed}", length=int(size * 1e6), seed=seed) for seed, size in enumerate(sizes)]
        fitted = measure(samples[0], 1)
        print(f"Fitted to {sizes[0]} Mb on one worker, which took {fitted.seconds:.1f} s")
        print("| Mb at 30x | Workers | Predicted, s | Measured, s | Error |\n|---|---|---|---|---|")
        for size, sample in zip(sizes[1:], samples[1:]):
            for workers in sorted({1, len(os.sched_getaffinity(0))}):
                real = measure(sample, workers)
                seconds = predict(fitted, real.counts["bases"] / fitted.counts["bases"], workers).seconds
                error = seconds / real.seconds - 1
                print(f"| {size} | {workers} | {seconds:.1f} | {real.seconds:.1f} | {error:+.0%} |", flush=True)


if __name__ == "__main__":
    main()

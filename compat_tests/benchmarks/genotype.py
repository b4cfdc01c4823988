"""`ligate genotype` on one core, start-up included: beside its peers, on larger cohorts, and on a slow store.

The larger cohorts name the 40 files again and again, so they have no more variant sites than the 40 samples do.
"""

import argparse
import os
import resource
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import cohorts, stores
from harness.commands import LIGATE
from harness.gatk import gatk_command
from harness.large_reads import run_measured

SAMPLES, LENGTH = 40, 250_000


def genotyping(*words):
    return [LIGATE, "genotype", "--quiet", "--workers", 1, *words]


def beside_peers(folder, gvcfs):
    def seconds(*command):
        return run_measured(command, folder).cpu_seconds

    def gatk(tool, *words):
        return seconds(*gatk_command(tool, "--verbosity", "ERROR", "--QUIET", "true", *words))

    inputs = [word for gvcf in gvcfs for word in ("-V", gvcf)]
    ours = min(seconds(*genotyping(*inputs, "-R", "ref.fa", "-O", "ours.vcf.gz")) for _ in range(3))
    combining = gatk("CombineGVCFs", *inputs, "-R", "ref.fa", "-O", "combined.vcf.gz")
    combining += gatk("GenotypeGVCFs", "-V", "combined.vcf.gz", "-R", "ref.fa", "-O", "gatk.vcf.gz")
    assert not cohorts.differences(folder / "ours.vcf.gz", folder / "gatk.vcf.gz")
    workspace = "--genomicsdb-workspace-path", "database", "--overwrite-existing-genomicsdb-workspace"
    database = gatk("GenomicsDBImport", *inputs, *workspace, "-L", "chr1", "-L", "chr2", "-L", "chrX")
    database += gatk("GenotypeGVCFs", "-V", "gendb://database", "-R", "ref.fa", "-O", "database.vcf.gz")
    merging = min(seconds("bcftools", "merge", "--gvcf", "ref.fa", "-Ou", "-o", os.devnull, *gvcfs) for _ in range(2))
    inflating = seconds("sh", "-c", 'for file; do bgzip -t "$file"; done', "sh", *gvcfs)
    print(f"| Work | CPU-s | Times ligate's |\n|---|---|---|\n| `ligate genotype` | {ours:.2f} | |")
    peers = {"CombineGVCFs, GenotypeGVCFs": combining, "GenomicsDBImport, GenotypeGVCFs": database}
    for name, theirs in (peers | {"`bcftools merge --gvcf`": merging, "inflating the inputs": inflating}).items():
        print(f"| {name} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


def write_map(folder, urls, samples):
    (folder / "samples.map").write_text("".join(f"S{at}\t{urls[at % len(urls)]}\n" for at in range(samples)))
    return "--sample-name-map", folder / "samples.map"


def scaling(folder, gvcfs, sizes, where):
    print("| Samples | CPU-s | CPU-ms a sample | Peak memory, MB |\n|---|---|---|---|")
    for samples in sizes:
        command = genotyping(*write_map(folder, gvcfs, samples), *where, "-R", "ref.fa", "-O", "o.vcf.gz")
        _, seconds, memory = run_measured(command, folder)
        print(f"| {samples:,} | {seconds:.1f} | {1000 * seconds / samples:.1f} | {memory / 1e6:.0f} |", flush=True)


def slow_store(folder, gvcfs, sizes, where):
    def measure(url, samples, environ):
        inputs = write_map(folder, [url(gvcf.name) for gvcf in gvcfs], samples)
        return run_measured(genotyping(*inputs, *where, "-R", url("ref.fa"), "-O", url("o.vcf.gz")), folder, environ)

    with stores.minio_server() as server, stores.delayed(server.endpoint_url, 0.02) as relay:
        bucket = stores.new_bucket(server)
        for file in [*gvcfs, *folder.glob("*.g.vcf.gz.tbi"), *folder.glob("ref.fa*")]:
            bucket.put(file.name, file.read_bytes())
        print("| Samples | Local, s (CPU-s) | With 20 ms a request | Longer by |\n|---|---|---|---|")
        for samples in sizes:
            local = measure(str, samples, {})
            remote = measure(bucket.url, samples, bucket.environ | {"AWS_ENDPOINT_URL": relay})
            cells = [f"{each.seconds:.1f} ({each.cpu_seconds:.1f})" for each in (local, remote)]
            print(f"| {samples:,} | {' | '.join(cells)} | {remote.seconds / local.seconds - 1:.0%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the cohort is made, or lies from an earlier run.")
    parser.add_argument("--only", choices=["peers", "scaling", "store"])
    parser.add_argument("--samples", type=int, nargs="+", default=[40, 200, 2000])
    parser.add_argument("-L", help="A region, to which the larger cohorts are confined.")
    given = parser.parse_args()
    folder, where = given.folder.resolve(), ["-L", given.L] if given.L else []
    gvcfs = [folder / f"{number}.g.vcf.gz" for number in range(SAMPLES)]
    if not gvcfs[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        people = cohorts.population(folder, LENGTH)
        gvcfs = [cohorts.called_gvcf(people, number, folder) for number in range(SAMPLES)]
    if given.only in (None, "peers"):
        beside_peers(folder, gvcfs)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    if given.only in (None, "scaling"):
        scaling(folder, gvcfs, given.samples, where)
    if given.only in (None, "store"):
        slow_store(folder, gvcfs, given.samples, where)


if __name__ == "__main__":
    main()

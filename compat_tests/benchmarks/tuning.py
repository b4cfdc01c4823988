"""The tuner beside Snakemake, the shell pipe and seqkit. `snakemake` and `seqkit` are found on PATH.

mario     four `cat` stages over FASTA records of 100 to 5,000 bases, as in the Mario paper's benchmark
server    the same stages on one record, and a revert of the large run, in a running server
sample    drawing 10,000 records
germline  a changed threshold on the germline example, in a running server
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.commands import LIGATE
from harness.tuning import Server, write_pipeline

SNAKEFILE = """
rule all:
    input: "s4.fa"
for number in range(1, 5):
    rule:
        name: f"s{number}"
        input: "in.fa" if number == 1 else f"s{number - 1}.fa"
        output: f"s{number}.fa"
        params: command=config["commands"][number - 1]
        shell: "{params.command} < {input} > {output}"
"""
# `cat` writes what it reads, so the store keeps no second copy. With `tr`, every stage's output is new and is written.
CHAINS = {
    "cat": (["cat"] * 4, ["cat", "cat", "cat -u", "cat -u"]),
    "tr": (["tr A a", "tr C c", "tr G g", "tr T t"], ["tr A a", "tr C c", "tr G n", "tr T x"]),
}


def write_records(path, count):
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        for number, length in enumerate(rng.integers(100, 5001, count)):
            file.write(
                b">r%d\n%s\n"
                % (number, np.frombuffer(b"ACGT", np.uint8)[rng.integers(0, 4, length, np.uint8)].tobytes())
            )
        file.flush()
        os.fsync(file.fileno())
    time.sleep(0.05)


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def with_cpu(command, folder):
    before = cpu_seconds()
    return timed(command, folder), cpu_seconds() - before


def timed(command, folder):
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True, shell=isinstance(command, str))
    return time.perf_counter() - began


def fresh(folder):
    for path in folder.iterdir():
        if path.name != "in.fa":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def stages(commands, split="records"):
    """Each has a parameter of its own. Equal commands on equal bytes would otherwise run only once."""
    return [{"run": run, "params": {"place": place, "edit": 0}, "split": split} for place, run in enumerate(commands)]


def mario(folder, rounds, chain, split):
    first, changed = CHAINS[chain]
    seconds = defaultdict(list)
    steps = (("first run", first), ("last two changed", changed), ("reverted", first))
    for _ in range(rounds):
        for name, flags in (("ligate tune run", []), ("ligate tune run -O", ["-O", "out.fa"])):
            fresh(folder)
            for step, commands in steps:
                write_pipeline(folder, "in.fa", *stages(commands, split))
                seconds[name, step].append(with_cpu([LIGATE, "tune", "run", "pipeline.toml", *flags], folder))
        subprocess.run(f"cat in.fa | {' | '.join(first)} | cmp - out.fa", shell=True, cwd=folder, check=True)
        fresh(folder)
        (folder / "Snakefile").write_text(SNAKEFILE)
        for step, commands in steps if shutil.which("snakemake") else ():
            (folder / "config.json").write_text(json.dumps({"commands": commands}))
            seconds["Snakemake", step].append(
                with_cpu(["snakemake", "--cores", "all", "--configfile", "config.json"], folder)
            )
        fresh(folder)
        for step, commands in (("first run", first), ("last two changed", changed[2:])):
            seconds["shell pipe", step].append(with_cpu(f"< in.fa {' | '.join(commands)} > '{step}.fa'", folder))
    middle = {key: np.median(values, axis=0) for key, values in seconds.items()}
    print(f'four {chain} stages, split = "{split}"')
    for (name, step), (value, cpu) in middle.items():
        ratio = f"{value / middle['Snakemake', step][0]:5.2f} of Snakemake" if ("Snakemake", step) in middle else ""
        print(f"  {name:20}{step:18}{value:6.2f} s{cpu:6.2f} CPU-s  {ratio}")


def call(page, **body):
    began = time.perf_counter()
    answer = page.run(**body)
    return 1000 * (time.perf_counter() - began), answer["result"]


def server(folder):
    def edits(first, last):
        return {"s1.edit": first, "s2.edit": first, "s3.edit": last, "s4.edit": last}

    fresh(folder)
    write_records(folder / "one.fa", 1)
    milliseconds = defaultdict(list)
    with Server(write_pipeline(folder, "one.fa", *stages(["cat"] * 4))) as page:
        print(f"one record, the server's very first request: {call(page)[0]:.1f} ms")
        for number in range(1, 41):
            for step, last, ran in (
                ("first run", number, 4),
                ("last two changed", -number, 2),
                ("reverted", number, 0),
            ):
                taken, result = call(page, settings=edits(number, last))
                assert sum(stage["computed"] for stage in result["stages"]) == ran
                milliseconds[f"one record, {step}"].append(taken)
    with Server(write_pipeline(folder, "in.fa", *stages(["cat"] * 4))) as page:
        for number in range(42):
            taken, result = call(page, settings=edits(0, number % 2))
            milliseconds["all records, reverted"] += [taken] * result["reused"]
    for name, values in milliseconds.items():
        print(f"{name}: {statistics.median(values):.1f} ms")


def sample(folder, rounds):
    seconds = defaultdict(list)
    ours = [LIGATE, "tune", "run", "pipeline.toml", "--sample", "10000", "-O", "ours.fa", "--seed"]
    for _ in range(rounds):
        fresh(folder)
        write_pipeline(folder, "in.fa", {"run": "cat"})
        seconds["ligate, empty store"].append(timed([*ours, "1"], folder))
        seconds["ligate, another seed"].append(timed([*ours, "2"], folder))
        seconds["seqkit sample -2"].append(
            timed(["seqkit", "sample", "-2", "-n", "10000", "-o", "theirs.fa", "in.fa"], folder)
        )
    peer = statistics.median(seconds["seqkit sample -2"])
    for name, values in seconds.items():
        middle = statistics.median(values)
        print(f"10,000 records, {name}: {middle:.2f} s, {middle / peer:.2f} of seqkit")


def germline(folder):
    timed([LIGATE, "tune", "example", "germline", "example", "--no-serve"], folder)
    with Server(folder / "example/pipeline.toml") as page:
        for size in (10, None):
            call(page, sample=size)
            time.sleep(2)  # a user looks at the first result
            taken = [
                call(page, sample=size, settings={"call.stand_call_conf": value})[0] for value in range(40, 110, 10)
            ]
            print(f"threshold, {size or 'all'}: first {taken[0]:.0f} ms, median {statistics.median(taken):.0f} ms")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["mario", "server", "sample", "germline"]))
@click.option("--records", default=200_000)
@click.option("--rounds", default=3)
@click.option("--chain", type=click.Choice(list(CHAINS)), default="cat")
@click.option("--split", type=click.Choice(["records", "none"]), default="records")
def main(parts, records, rounds, chain, split):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if parts != ("germline",):
            write_records(folder / "in.fa", records)
        runs = {
            "mario": lambda: mario(folder, rounds, chain, split),
            "server": lambda: server(folder),
            "sample": lambda: sample(folder, rounds),
            "germline": lambda: germline(folder),
        }
        for part in parts or runs:
            runs[part]()


if __name__ == "__main__":
    main()

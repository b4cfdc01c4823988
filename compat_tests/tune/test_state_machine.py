"""After any edits, reverts, resamples, swapped files, clean-ups and kills, the output is that of the plain commands."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from harness.commands import LIGATE
from harness.tuning import script, shell, write_pipeline
from ligate.tune import Tuner
from ligate.tune.errors import Stopped, ToolError

# Each stage as the pipeline file has it, and as it is typed in a shell.
STAGES = {
    "keep": ({"run": "grep -v {x}", "split": "records"}, "{{ grep -v {x} || true; }}"),
    "swap": ({"run": "tr {x} _", "split": "records"}, "tr {x} _"),
    "lookup": ({"run": "./lookup refs/db {x}", "split": "records"}, "./lookup refs/db {x}"),
    "files": ({"run": "cp {input} {output}", "split": "records"}, "cat"),
    "unique": ({"run": "sort -u -k1.{x}"}, "sort -u -k1.{x}"),
    "count": (
        {"run": "grep -c {x}", "split": "records", "merge": "awk '{ n += $1 } END { print n }'"},
        "{{ grep -c {x} || true; }}",
    ),
}
# The last stage of every chain. When the fuse is lit, it writes half a result and then kills ligate or fails.
FUSE = """if mv fuse burnt 2>/dev/null; then echo half; [ "$(cat burnt)" = kill ] && kill -9 $PPID; exit 7; fi; cat"""
chains = st.lists(st.sampled_from(list(STAGES)), min_size=1, max_size=3, unique=True)
digits = st.integers(1, 3)


class Tuning(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "refs").mkdir()
        script(self.folder / "fuse.sh", FUSE)
        self.sample, self.seed, self.versions, self.samples = None, 0, {}, {}
        self.swap_input(120, run=False)
        self.swap_database(1, run=False)
        self.swap_tool("a", run=False)

    @initialize(chain=chains)
    def begin(self, chain):
        self.write(chain)
        self.tuner = self.cleanup.enter_context(Tuner(self.file, workers=2))
        self.run()

    def teardown(self):
        self.cleanup.close()

    def write(self, chain):
        self.chain, self.values = chain, {f"{name}.x": 1 for name in chain}
        stages = [{"name": name, "params": {"x": 1}} | STAGES[name][0] for name in chain]
        self.file = write_pipeline(self.folder, "in.txt", *stages, "./fuse.sh", batch_size=200)

    def records(self, sample, seed):
        """From a store of its own, so that nothing that has happened can have touched it."""
        if (key := (self.data, sample, seed)) not in self.samples:
            other = self.cleanup.enter_context(tempfile.TemporaryDirectory())
            with Tuner(write_pipeline(other, str(self.folder / "in.txt"), {"run": "cat"})) as fresh:
                self.samples[key] = drawn = fresh.read(fresh.run(sample=sample, seed=seed))
            everything = self.data.splitlines()
            assert len(set(drawn.splitlines()) & set(everything)) == min(sample or 10**9, len(everything))
        return self.samples[key] if sample else self.data

    def verify(self, chain, values, sample, seed):
        pipe = " | ".join(STAGES[name][1].format(x=values[f"{name}.x"]) for name in chain)
        assert (self.folder / "out").read_bytes() == shell(pipe, self.records(sample, seed), self.folder)

    def run(self, **options):
        result = self.tuner.run(self.values, sample=self.sample, seed=self.seed, output=self.folder / "out", **options)
        self.versions[result.version] = self.chain, dict(self.values)
        self.verify(self.chain, self.values, self.sample, self.seed)

    def edit(self, place, value):
        self.values[f"{self.chain[place % len(self.chain)]}.x"] = value

    @rule(place=digits, value=digits)
    def edit_parameter(self, place, value):
        self.edit(place, value)
        self.run()

    @rule(chain=chains)
    def edit_file(self, chain):
        self.write(chain)
        self.run()

    @rule(sample=st.sampled_from([None, 1, 30, 50, 70, 100, 110]), seed=st.integers(0, 1))
    def resample(self, sample, seed):
        self.sample, self.seed = sample, seed
        self.run()

    @precondition(lambda self: self.versions)
    @rule(choice=st.integers(0, 20), pin=st.booleans())
    def revert(self, choice, pin):
        number = sorted(self.versions)[choice % len(self.versions)]
        result = self.tuner.restore(number, output=self.folder / "out")
        self.versions[result.version] = self.versions[number]
        self.verify(*self.versions[number], result.sample, result.seed)
        self.tuner.pin(number, pin)

    @rule(count=st.sampled_from([120, 121, 150]))
    def swap_input(self, count, run=True):
        self.data = "".join(f"{number * 7919 % 1000}\n" for number in range(count)).encode()
        (self.folder / "in.txt").write_bytes(self.data)
        run and self.run()

    @rule(value=digits)
    def swap_database(self, value, run=True):
        (self.folder / "refs/db.index").write_text(str(value))
        os.utime(self.folder / "refs/db.index", (1, 1))
        run and self.run()

    @rule(letter=st.sampled_from("ab"))
    def swap_tool(self, letter, run=True):
        script(self.folder / "lookup", f'sed "s/$2/{letter}$(cat "$1.index")/"')
        run and self.run()

    @rule(size=st.sampled_from([0, 500, 2000]))
    def clean_up(self, size):
        self.tuner.gc(size)
        self.run()

    @rule(place=digits, value=digits, after=st.integers(0, 4))
    def supersede(self, place, value, after):
        cancel, events = threading.Event(), iter(range(100))
        with contextlib.suppress(Stopped):
            other = dict.fromkeys(self.values, value + 3)
            self.tuner.run(
                other, sample=self.sample, cancel=cancel, listen=lambda _: next(events) >= after and cancel.set()
            )
        self.edit_parameter(place, value)

    @rule(place=digits, value=digits, how=st.sampled_from(["kill", "kill", "fail"]))
    def crash(self, place, value, how):
        self.edit(place, value)
        (self.folder / "fuse").write_text(how)
        before = (self.folder / "out").read_bytes()
        if how == "fail":
            with pytest.raises(ToolError, match="exit status 7"):
                self.run(force=[f"s{len(self.chain) + 1}"])
        else:
            flags = [f"--set={name}={value}" for name, value in self.values.items()] + [f"--seed={self.seed}"]
            flags += [f"--sample={self.sample}"] * bool(self.sample) + [f"--force=s{len(self.chain) + 1}"]
            ended = subprocess.run([LIGATE, "tune", "run", self.file, "-O", self.folder / "out", *flags])
            assert ended.returncode == -signal.SIGKILL
        assert (self.folder / "out").read_bytes() == before
        self.run()


@pytest.mark.parametrize("examples", [8, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.timeout(3000)
def test_the_output_is_always_that_of_the_plain_commands(examples):
    limits = {"max_examples": examples, "stateful_step_count": 15, "deadline": None}
    run_state_machine_as_test(
        Tuning, settings=settings(derandomize=True, database=None, suppress_health_check=list(HealthCheck), **limits)
    )

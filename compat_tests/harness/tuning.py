"""Inputs, pipelines and a running page for the tuner's tests and benchmarks."""

import http.client
import json
import os
import random
import signal
import subprocess
import time
import urllib.parse
from pathlib import Path

import tomli_w

from harness.commands import LIGATE


def fasta(count, seed=1, lengths=(20, 120)):
    rng = random.Random(seed)
    records = []
    for number in range(count):
        bases = "".join(rng.choices("ACGT", k=rng.randint(*lengths)))
        records.append(f">r{number} a>b\n" + "".join(f"{bases[at : at + 60]}\n" for at in range(0, len(bases), 60)))
    return "".join(records).encode()


def fastq(count, mate="", seed=1):
    """Qualities begin with @ and + often, as they may."""
    rng = random.Random(f"{seed}{mate}")
    reads = ((number, rng.randint(1, 40)) for number in range(count))
    return "".join(
        f"@r{number}{mate}\n{''.join(rng.choices('ACGT', k=size))}\n+\n{''.join(rng.choices('@+>I', k=size))}\n"
        for number, size in reads
    ).encode()


def numbers(count):
    return "".join(f"{number}\n" for number in range(count)).encode()


def write_pipeline(folder, input, *stages, **top):
    """A stage is a table, or a command that may run on batches."""
    tables = [{"run": stage, "split": "records"} if isinstance(stage, str) else stage for stage in stages]
    named = [{"name": f"s{number}"} | table for number, table in enumerate(tables, 1)]
    path = Path(folder, "pipeline.toml")
    path.write_text(tomli_w.dumps({"input": input, **top, "stage": named}))
    return path


def keep():
    return {"run": "grep -v {x}", "params": {"x": "7"}, "split": "records"}


def script(path, text):
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


def shell(command, data=b"", folder=None):
    return subprocess.run(["bash", "-c", command], input=data, capture_output=True, check=True, cwd=folder).stdout


def computed(result):
    return [stage.computed for stage in result.stages]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Server:
    """`ligate tune serve`, called as the page's scripts call it, over one connection."""

    def __init__(self, pipeline, *arguments, environ=None):
        self._command, self._environ = [LIGATE, "tune", "serve", pipeline, *map(str, arguments)], environ
        self.start(self._command)

    def start(self, command=None):
        """Again, with no arguments but the pipeline file."""
        environ = os.environ | (self._environ or {})
        self.process = subprocess.Popen(command or self._command[:4], stdout=subprocess.PIPE, text=True, env=environ)
        self.url = self.process.stdout.readline().strip()
        address = urllib.parse.urlsplit(self.url)
        self.token, self.state = address.query.removeprefix("token="), {"revision": 0}
        self.connection = http.client.HTTPConnection(address.netloc, timeout=300)

    def close(self, number=signal.SIGTERM):
        self.connection.close()
        self.process.send_signal(number)
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def call(self, name, **body):
        data = json.dumps(body | {"since": self.state["revision"]}).encode()
        self.connection.request("POST", f"/api/{name}", data, {"Authorization": f"Bearer {self.token}"})
        reply = json.load(self.connection.getresponse())
        self.state |= reply.pop("changes") | {"revision": reply.pop("revision")}
        return reply

    def finished(self, job):
        while self.state[job]["phase"] == "running":
            self.call("state")
        return self.state[job]

    def run(self, **config):
        assert "error" not in self.call("run", config=config, asked=True)
        assert self.finished("run")["phase"] == "done", self.state["run"]
        return self.state["shown"]

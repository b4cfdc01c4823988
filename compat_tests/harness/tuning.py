"""Inputs, pipelines and a running page for the tuner's tests and benchmarks."""

import contextlib
import http.client
import json
import random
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


class Page:
    """The server as the page's scripts call it, over one connection."""

    def __init__(self, url):
        self.url = url
        address = urllib.parse.urlsplit(url)
        self.token = address.query.removeprefix("token=")
        self.connection = http.client.HTTPConnection(address.netloc, timeout=300)

    def events(self, call, **body):
        self.connection.request(
            "POST", f"/api/{call}", json.dumps(body).encode(), {"Authorization": f"Bearer {self.token}"}
        )
        return [json.loads(line) for line in self.connection.getresponse().read().splitlines()]

    def call(self, call, **body):
        last = self.events(call, **body)[-1]
        assert last["event"] == "done", last
        return last


@contextlib.contextmanager
def served(pipeline, *arguments):
    with subprocess.Popen(
        [LIGATE, "tune", "serve", pipeline, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            page = Page(server.stdout.readline().strip())
            with contextlib.closing(page.connection):
                yield page
        finally:
            server.terminate()

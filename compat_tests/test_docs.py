"""The manual is true: its examples run and print what it shows, its messages are the code's, and its links hold.

CONTRIBUTING.md says how a page marks its blocks.
"""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.commands import LIGATE, require
from harness.stores import plain_client
from ligate.germline.demo import save_family
from ligate_fs.stores.embedded import embedded_store

ROOT = Path(__file__).resolve().parents[1]
OUTSIDE_THE_SITE = sorted(ROOT.glob("*.md"))
PAGES = OUTSIDE_THE_SITE + sorted((ROOT / "docs").rglob("*.md"))
RUNNERS = {"sh": ["bash", "-e", "-c"], "python": [sys.executable, "-c"]}
OTHER_PROGRAMS = r"\b(?:bcftools|blastn|bwa|samtools|seqkit)\b"


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    found = re.findall(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', page.read_text(), re.MULTILINE | re.DOTALL)
    return [Block(*block) for block in found]


def texts(page, language, title=""):
    return "".join(block.text for block in blocks(page) if block[:2] == (language, title))


def quotes(text, quotation):
    """Whether the text has the quotation, in which three dots stand for anything."""
    text = " ".join(text.split())
    return all(" ".join(piece.split()) in text for piece in quotation.split("..."))


@pytest.fixture(scope="module")
def demo_files(tmp_path_factory):
    return save_family(str(tmp_path_factory.mktemp("demo")), length=20_000, seed=1)


@pytest.fixture(scope="module")
def store():
    with embedded_store() as store:
        store.make_bucket("bucket")
        yield store


@pytest.fixture
def environment(store, demo_files, tmp_path):
    """The demo's files, and nothing else, are in the test's folder and in the bucket."""
    client = plain_client(store.endpoint_url)
    for found in client.list_objects_v2(Bucket="bucket").get("Contents", []):
        client.delete_object(Bucket="bucket", Key=found["Key"])
    for file in demo_files:
        client.put_object(Bucket="bucket", Key=file.name, Body=file.read_bytes())
        (tmp_path / file.name).write_bytes(file.read_bytes())
    path = os.pathsep.join([str(Path(LIGATE).parent), os.environ["PATH"]])
    return os.environ | store.environ | {"PATH": path, "SPARK_LOCAL_IP": "127.0.0.1", "SLURM_CPUS_PER_TASK": "1"}


@pytest.mark.parametrize(
    ("page", "language"),
    [pytest.param(page, kind, id=f"{page.stem}-{kind}") for page in PAGES for kind in RUNNERS if texts(page, kind)],
)
def test_examples_run(page, language, environment, tmp_path):
    script = texts(page, language)
    require(*re.findall(OTHER_PROGRAMS, script))
    for block in blocks(page):
        if "." in block.title:
            (tmp_path / block.title).write_text(block.text)
    result = subprocess.run(
        [*RUNNERS[language], script],
        cwd=tmp_path,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    shown = texts(page, "text", "output").splitlines() if language == "sh" else []
    assert [line for line in shown if not quotes(result.stdout, line)] == [], result.stdout


def test_every_block_names_its_language():
    assert [page.name for page in PAGES if not all(block.language for block in blocks(page))] == []


def test_troubleshooting_quotes_the_real_messages():
    modules = [ast.parse(file.read_text()) for file in ROOT.glob("*/ligate*/**/*.py")]
    constants = [node.value for module in modules for node in ast.walk(module) if isinstance(node, ast.Constant)]
    messages = "\0".join(value for value in constants if isinstance(value, str))
    first_cells = re.findall(r"^\|(.*?)\|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    quoted = re.findall(r"`(.*?)`", "\n".join(first_cells))
    assert quoted
    assert [quotation for quotation in quoted if not quotes(messages, quotation)] == []


def test_the_site_builds_and_every_link_holds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "--known-sites" in (tmp_path / "reference/cli/index.html").read_text()
    assert "stand_call_conf" in (tmp_path / "reference/python/index.html").read_text()
    for page in OUTSIDE_THE_SITE:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?(.*?)\)", page.read_text()):
            assert (ROOT / file).exists(), f"{page.name} links to {file}"
            if anchor and file.startswith("docs/"):
                built = tmp_path / file.removeprefix("docs/").removesuffix(".md").removesuffix("index") / "index.html"
                assert f'id="{anchor}"' in built.read_text(), f"{page.name} links to {file}#{anchor}"

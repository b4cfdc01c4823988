"""The committed jar is what its source compiles to."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness.java import maven
from ligate_fs.adapter.spark_conf import JAR

SOURCE = Path(__file__).resolve().parents[2] / "connector" / "java"


def entries(jar):
    with zipfile.ZipFile(jar) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_jar_matches_its_source(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "java", ignore=shutil.ignore_patterns("target"))
    maven("--file", tmp_path / "java", "package", f"-Djar.directory={tmp_path}")
    built, committed = entries(tmp_path / JAR.name), entries(JAR)

    [jdk] = (line for line in committed["META-INF/MANIFEST.MF"].splitlines() if line.startswith(b"Build-Jdk-Spec"))
    if jdk not in built["META-INF/MANIFEST.MF"]:
        pytest.skip(f"another javac gives other bytes; the jar has {jdk.decode()}")
    stale = sorted(name for name in built | committed if built.get(name) != committed.get(name))
    assert not stale, "run: mvn -f connector/java clean package"


def test_the_jar_runs_on_java_8():
    versions = {int.from_bytes(data[6:8]) for name, data in entries(JAR).items() if name.endswith(".class")}
    assert versions == {52}


def test_the_jar_is_in_git_so_that_installing_needs_no_compiler():
    if not (SOURCE.parents[1] / ".git").exists():
        pytest.skip("not a git checkout")
    subprocess.run(["git", "ls-files", "--error-unmatch", JAR.name], cwd=JAR.parent, check=True)

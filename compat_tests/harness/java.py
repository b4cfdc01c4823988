"""Jars from Maven, and the tests' own Java classes, both kept between runs."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs
import pytest

from harness.spark import QUICK_JVM, spark_home

JAVA_SOURCES = Path(__file__).resolve().parents[1] / "hadoop" / "java"
_CACHE = platformdirs.user_cache_path("ligate-tests")


def maven(*arguments):
    """Runs Maven, or skips the test if there is none."""
    if not (shutil.which("mvn") and shutil.which("javac")):
        pytest.skip("needs Maven and a JDK")
    _run(["mvn", "--batch-mode", "--quiet", *arguments], env=os.environ | {"MAVEN_OPTS": QUICK_JVM})


def jars(profile, **versions):
    """The class path of one profile of hadoop/java/pom.xml, as a list. `hadoop="3.3.6"` sets hadoop.version."""
    pom = JAVA_SOURCES / "pom.xml"
    options = [f"-P{profile}", *(f"-D{name}.version={version}" for name, version in versions.items())]
    listing = _cached(pom.read_text(), *options).with_suffix(".classpath")
    if not (listing.exists() and all(Path(jar).exists() for jar in listing.read_text().split(os.pathsep))):
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
        maven("--file", pom, *options, goal, f"-Dmdep.outputFile={listing}")
    return listing.read_text().split(os.pathsep)


def compiled(class_path, folder):
    """A folder of classes, compiled from hadoop/java/`folder`."""
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    sources = sorted((JAVA_SOURCES / folder).glob("*.java"))
    classes = _cached(*(source.read_text() for source in sources), *class_path)
    if not classes.exists():
        building = Path(tempfile.mkdtemp(dir=_CACHE))
        quick = [f"-J{option}" for option in QUICK_JVM.split()]
        _run(["javac", *quick, "-proc:none", "-cp", os.pathsep.join(class_path), "-d", building, *sources])
        shutil.move(building, classes)
    return str(classes)


def disq_class_path():
    """Disq, htsjdk and the classes in hadoop/java/disq, to go beside pyspark's jars."""
    libraries = jars("disq")
    return [*libraries, compiled([*libraries, f"{spark_home()}/jars/*"], "disq")]


def _cached(*inputs):
    _CACHE.mkdir(parents=True, exist_ok=True)
    return _CACHE / hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:20]


def _run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr

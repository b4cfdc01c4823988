"""ligate's command line, run as a user runs it."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LIGATE = str(Path(sys.executable).with_name("ligate"))


def ligate(*arguments, environ=None, check=True, **options):
    command = [LIGATE, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | (environ or {}), capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode == 0) == check, result.stderr
    return result


def run_arguments(sample, output):
    return ["run", "-I", sample.reads, "-R", sample.reference, "--known-sites", sample.known, "-O", output]


def vcf_records(compressed):
    return [line for line in gzip.decompress(compressed).decode().splitlines() if not line.startswith("#")]


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def tool(program, *arguments):
    """What another program prints. Skips the test if it is not installed."""
    require(program)
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=True).stdout

import ast
import importlib
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from ligate_sink.jit import folders, keys

HELPERS = """
from typing import NamedTuple
import numpy as np
from numba.extending import intrinsic
from ligate_sink.jit.kernels import leaf

FACTOR, UNUSED = 2, 7
TABLE = np.array([0, 10])


class Pair(NamedTuple):
    first: int
    second: int

    def describe(self):
        return "a pair"


@intrinsic
def one(_):
    from numba import types
    return types.int64(), lambda context, builder, *_: context.get_constant(types.int64, 1)


@leaf
def scaled(value):
    return value * FACTOR + TABLE[0]


def plain_helper():
    return "plain"
"""
PROGRAM = """
import helpers_of_kernel
from helpers_of_kernel import plain_helper, scaled
from ligate_sink.jit.kernels import kernel


@kernel
def compute(pair):
    return scaled(pair.first) + helpers_of_kernel.UNUSED * 0  # no plain_helper


def wrapper():
    return compute(helpers_of_kernel.Pair(first=6, second=1))
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports the program afresh, as a new process would, after some edits to its source."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("LIGATE_CACHE_DIR", str(tmp_path / "cache"))

    def load(*edits):
        for name, text in ("helpers_of_kernel", HELPERS), ("program_with_kernel", PROGRAM):
            for edit in edits:
                text = text.replace(*edit)
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        keys._read.cache_clear()  # Two edits may fall within one tick of the file system's clock.
        importlib.invalidate_caches()
        return importlib.import_module("program_with_kernel")

    return load


def run(program):
    """The result, and whether the kernel had to be compiled."""
    return program.wrapper(), bool(program.compute.stats.cache_misses)


def digest(program):
    return keys.digest(program.compute.py_func, (numba.typeof(program.helpers_of_kernel.Pair(1, 2)),))


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        (("pair.first", "pair.second"), True),
        (("value * FACTOR", "value + FACTOR"), True),
        (("= 2, 7", "= 3, 7"), True),
        (("= 2, 7", "= 2, 8"), True),
        (("[0, 10]", "[1, 10]"), True),
        (("first: int\n    second: int", "second: int\n    first: int"), True),
        (("leaf", "routine"), True),
        (('"plain"', '"other"'), False),
        (('"a pair"', '"two numbers"'), False),
        (("first=6", "first=5"), False),
        (("import numpy as np", "import numpy as np\nimport os"), False),
        (("types.int64, 1", "types.int64, 2"), False),
    ],
)
def test_the_key_follows_just_what_is_compiled(load, edit, matters):
    assert (digest(load()) != digest(load(edit))) == matters


def test_the_key_follows_an_intrinsic(load):
    used = "TABLE[0]", "one()"
    assert digest(load(used)) == digest(load(used)) != digest(load(used, ("types.int64, 1", "types.int64, 2")))


def test_a_kernel_is_compiled_only_when_it_is_new_changed_or_damaged(load, tmp_path):
    assert run(load()) == (12, True)
    assert run(load()) == (12, False)
    (file,) = tmp_path.rglob("*.kernel")
    whole = file.read_bytes()
    for place in np.random.default_rng(1).integers(len(whole), size=3):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert run(load()) == (12, True)
    file.write_bytes(whole[:100])
    assert run(load()) == (12, True)
    assert run(load()) == (12, False)
    assert run(load(("= 2, 7", "= 3, 7"))) == (18, True)


def test_a_read_only_cache_is_read_and_new_kernels_go_to_a_private_folder(load, tmp_path, monkeypatch):
    run(load())
    # Root may write anywhere, so permissions would prove nothing.
    monkeypatch.setattr(os, "access", lambda path, mode: "cache" not in Path(path).parts)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run(load()) == (12, False)
    assert run(load(("= 2, 7", "= 3, 7"))) == (18, True)
    assert run(load(("= 2, 7", "= 3, 7"))) == (18, False)
    assert len(list(tmp_path.glob("cache/**/*.kernel"))) == len(list(tmp_path.glob("ligate-*/**/*.kernel"))) == 1
    folders.writable().parent.chmod(0o777)
    assert folders.writable() is None
    assert run(load(("= 2, 7", "= 3, 7"))) == (18, True)


def test_a_kernel_is_kept_although_home_cannot_be_written(load, tmp_path, monkeypatch):
    for name in "LIGATE_CACHE_DIR", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "program_with_kernel.py"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert [run(load()), run(load())] == [(12, True), (12, False)]


def test_processes_that_start_together_compile_once_and_the_others_load_no_compiler(load, tmp_path):
    load()
    script = "import sys, program_with_kernel as p; print(p.wrapper(), 'numba.np.linalg' in sys.modules)"
    started = [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(process.communicate()[0] for process in started) == [b"12 False\n", b"12 False\n", b"12 True\n"]
    assert [file.suffix for file in tmp_path.glob("cache/kernels/*/*")] == [".kernel"]


COMPILE_ALL = """
import sys
from ligate.runtime import warm_up
warm_up._all_modules = lambda: ["program_with_kernel"]
warm_up.compile_all(sys.argv[1:], 1, print)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
def test_another_processor_uses_the_kernels_of_its_level(load, tmp_path):
    load(("def wrapper", "def warm_up"))
    subprocess.run([sys.executable, "-c", COMPILE_ALL, "x86-64-v2", "x86-64-v4"], cwd=tmp_path, check=True)
    assert len(list(tmp_path.rglob("*.kernel"))) == 3
    script = "import program_with_kernel as p; print(p.warm_up(), len(p.compute.stats.cache_misses))"
    older = {"NUMBA_CPU_NAME": "westmere", "NUMBA_CPU_FEATURES": folders.X86_LEVELS["x86-64-v2"] + ",+aes"}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | older) == b"12 0\n"


def test_no_compiled_code_calls_a_kernel():
    """A kernel that was loaded from disk has no bitcode to link with."""
    root = Path(__file__).parents[3]
    compiled, kernels = [], set()
    for file in [*root.glob("sink/ligate_sink/**/*.py"), *root.glob("pipeline/ligate/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            marks = {getattr(mark, "id", None) for mark in getattr(node, "decorator_list", ())}
            if marks & {"kernel", "leaf_kernel", "routine", "leaf"}:
                compiled.append((file, node))
            if marks & {"kernel", "leaf_kernel"}:
                kernels.add((file if node.name.startswith("_") else None, node.name))
    assert kernels
    for file, function in compiled:
        called = {getattr(node.func, "id", None) for node in ast.walk(function) if isinstance(node, ast.Call)}
        assert not {(place, name) for place in (file, None) for name in called} & kernels, (file, function.name)

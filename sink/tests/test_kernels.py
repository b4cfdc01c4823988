import ast
import os
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys
import numpy as np
from ligate_sink.jit.kernels import kernel

@kernel
def doubled(values):
    return np.full(1, values.sum() * {factor})

print(doubled(np.arange(4))[0], doubled(np.ones(3))[0], "numba.np.linalg" in sys.modules)
"""


def run(folder, factor=2, cache="cache"):
    """The results, and whether Numba's compiler was loaded."""
    (folder / "program.py").write_text(PROGRAM.format(factor=factor))
    environment = os.environ | {"LIGATE_CACHE_DIR": str(folder / cache)}
    return subprocess.check_output([sys.executable, folder / "program.py"], env=environment, text=True).split()


def test_a_kernel_is_compiled_only_when_it_is_new_changed_or_damaged(tmp_path):
    assert run(tmp_path) == ["12", "6.0", "True"]
    assert run(tmp_path) == ["12", "6.0", "False"]
    for file in tmp_path.rglob("*.kernel"):
        file.write_bytes(file.read_bytes()[:100])
    assert run(tmp_path) == ["12", "6.0", "True"]
    assert run(tmp_path, factor=3) == ["18", "9.0", "True"]


def test_a_kernel_runs_where_it_cannot_be_kept(tmp_path):
    assert run(tmp_path, cache="program.py/cache") == ["12", "6.0", "True"]


def test_no_compiled_code_calls_a_kernel():
    """A kernel that was loaded from disk has no bitcode to link with."""
    root = Path(__file__).parents[2]
    compiled, kernels = [], set()
    for file in [*root.glob("sink/ligate_sink/**/*.py"), *root.glob("pipeline/ligate/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            marks = {getattr(mark, "id", None) for mark in getattr(node, "decorator_list", ())}
            if marks & {"kernel", "routine", "leaf"}:
                compiled.append((file, node))
            if "kernel" in marks:
                kernels.add((file if node.name.startswith("_") else None, node.name))
    assert kernels
    for file, function in compiled:
        called = {getattr(node.func, "id", None) for node in ast.walk(function) if isinstance(node, ast.Call)}
        assert not {(place, name) for place in (file, None) for name in called} & kernels, (file, function.name)

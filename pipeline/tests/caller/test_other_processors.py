"""The vector kernels, compiled for processors other than this one."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")]

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}
PLAIN = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
KERNEL_TESTS = [
    next(Path(__file__).parent.glob(f"*/test_{name}.py"))
    for name in ("pairhmm", "smith_waterman", "assembly", "regions")
]

PRINT_LIKELIHOODS = """
import runpy, sys
test = runpy.run_path(sys.argv[1])
print(test["likelihoods"](*test["region"](4, 50, 14, 150)).tolist())
"""
WRITE_LLVM = """
import gc, pathlib, sys, numba
from ligate.caller import warm_up
from ligate.caller.sequences import simd
simd.IS_X86 = False
for name in dir(warm_up):
    if name.startswith("warm_up"):
        getattr(warm_up, name)()
for each in gc.get_objects():
    if isinstance(each, numba.core.dispatcher.Dispatcher) and each.stats.cache_path and each.signatures:
        pathlib.Path(sys.argv[1], each.__name__ + ".ll").write_text(each.inspect_llvm(each.signatures[0]))
"""


def python(*arguments, **environment):
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_kernels_pass_their_tests_on_avx2():
    assert " passed" in python("-m", "pytest", "-q", *KERNEL_TESTS, **AVX2)


def test_avx2_gives_the_same_likelihoods_to_the_bit():
    arguments = "-c", PRINT_LIKELIHOODS, KERNEL_TESTS[0]
    assert python(*arguments, **AVX2) == python(*arguments)


def test_the_kernels_compile_to_arm_vector_code(tmp_path):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple = "aarch64-unknown-linux-gnu"
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(cpu="neoverse-n1")
    except RuntimeError:
        pytest.skip("this llvmlite has no Arm target")
    python("-c", WRITE_LLVM, tmp_path, LIGATE_CACHE_DIR=str(tmp_path), **PLAIN)
    code = {}
    for file in tmp_path.glob("*.ll"):
        # Numba's own reference counting arrives already lowered for x86.
        text = re.sub(r"(?ms)^define [^\n]*@NRT_decref\(.*?^}", "declare void @NRT_decref(ptr)", file.read_text())
        assert not re.search(r"call .*@llvm\.x86", text)
        module = binding.parse_assembly(text)
        module.triple, module.data_layout = triple, str(machine.target_data)
        code[file.stem] = machine.emit_assembly(module)
    assert re.search(r"fmla\s+v\d+\.4s", code["_forward"])
    assert re.search(r"smax\s+v\d+\.4s", code["_align_all"])
    for name in "_build", "_screen":
        assert re.search(r"cmeq\s+v\d+\.16b", code[name])

"""`ligate compile` leaves the commands nothing to compile."""

import subprocess
import sys

import pytest

PROGRAM = """
import pickle
import ligate
from ligate.runtime import warm_up
from ligate.simulation import simulate
from ligate_sink.jit.cache import signatures_in_use

def in_use():
    return {(module, name, str(pickle.loads(types))) for module, name, types in signatures_in_use()}

sample = simulate("sample", length=20_000)
warm_up.compile_all([], 1, str)
compiled, settings = in_use(), ligate.Settings(workers=1, progress=False)
inputs = sample.reads, sample.reference, sample.known
ligate.run(*inputs, "a.vcf.gz", output_bam="a.cram", qc="a", settings=settings)
gvcf = ligate.CallerOptions(emit_ref_confidence="GVCF")
ligate.run(*inputs, "a.g.vcf.gz", output_bam="a.bam", caller=gvcf, settings=settings)
ligate.genotype(["a.g.vcf.gz"], sample.reference, "cohort.vcf.gz", settings=settings)
print(*sorted(in_use() - compiled), sep="\\n", end="")
"""


@pytest.mark.slow
def test_the_warm_up_modules_cover_every_kernel_that_the_commands_use(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True) == ""

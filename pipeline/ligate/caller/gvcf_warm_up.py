"""Compiles the kernels that only a gVCF needs."""

from ligate.caller import warm_up
from ligate.caller.options import CallerOptions


def warm_up_gvcf() -> None:
    warm_up.warm_up_calls(CallerOptions(emit_ref_confidence="GVCF"))

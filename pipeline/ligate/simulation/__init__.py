"""Made-up samples with known variants, for the demo and for examples. The same arguments give the same files."""

from ligate.simulation.sample import Sample, simulate, simulate_family

__all__ = ["Sample", "simulate", "simulate_family"]

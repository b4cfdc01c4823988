"""Interactive tuning of a chain of tools. `Tuner` is the Python API; the command and the page are built on it.

A pipeline file and some settings make a `Plan`, whose commands have cache keys. Data is a `Dataset` of
content-addressed batches, and a step maps a command's key and its input to output batches. The `Store` remembers
steps, and the `History` whole runs.
"""

from ligate.tune.tuner import Tuner

__all__ = ["Tuner"]

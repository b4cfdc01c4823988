"""Interactive tuning of a chain of tools. `Tuner` is the Python API; the command and the page are built on it.

A pipeline file and some settings make a `Plan`, whose commands have keys. Data is a `Dataset` of content-addressed
parts, and a step maps (command key, input parts) to output parts. The `Store` remembers steps, `History` whole runs.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ligate.tune.tuner import Tuner

__all__ = ["Tuner"]


def __getattr__(name: str) -> Any:
    if name != "Tuner":
        raise AttributeError(name)
    from ligate.tune.tuner import Tuner

    return Tuner

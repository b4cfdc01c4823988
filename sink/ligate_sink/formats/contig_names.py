"""One way to say that two inputs do not name their contigs alike."""

from collections.abc import Iterable, Sequence

from ligate_fs.errors import InputError

_SHOWN = 6


def some(names: Sequence[str]) -> str:
    shown = ", ".join(name[:60] for name in names[:_SHOWN]) or "(none)"
    return shown if len(names) <= _SHOWN else f"{shown} and {len(names) - _SHOWN:,} more"


def other_spellings(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For each name that `known` lacks but has under another convention (1 and chr1, MT and chrM), that spelling."""
    exact = set(known)
    by_stem = {_stem(name): name for name in exact}
    return {name: by_stem[_stem(name)] for name in names if name not in exact and _stem(name) in by_stem}


def mismatch(problem: str, side: str, names: Sequence[str], other_side: str, other_names: Sequence[str]) -> InputError:
    lines = [problem, f"  {side}: {some(names)}", f"  {other_side}: {some(other_names)}"]
    for name, other in list(other_spellings(names, other_names).items())[:1]:
        lines.append(f"  They name contigs differently ({name} and {other}): use files made for the same reference.")
    return InputError("\n".join(lines))


def _stem(name: str) -> str:
    stem = name.lower().removeprefix("chr")
    return "mt" if stem == "m" else stem

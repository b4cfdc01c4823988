"""`ligate compile`."""

import functools
import platform

import click

_LEVELS = ("x86-64-v2", "x86-64-v3", "x86-64-v4")


@click.command("compile", short_help="Compile the kernels now, as for a container image.")
@click.option(
    "--level",
    "levels",
    type=click.Choice([*_LEVELS, "none"]),
    multiple=True,
    help="An x86-64 level to compile for, besides this processor. Repeatable. [default: all three, on x86-64]",
)
@click.option("--workers", type=click.IntRange(1), help="Processes. [default: this machine's cores]")
def compile(levels: tuple[str, ...], workers: int | None) -> None:
    """Fill the kernel cache, so that no later run has to compile anything.

    The cache is the folder that LIGATE_CACHE_DIR names, or else ~/.cache/ligate. It may be read-only afterwards. A
    machine with another processor uses the kernels of its x86-64 level: v4 has AVX-512, v3 AVX2, and v2 SSE4.2.
    """
    from ligate.runtime.warm_up import compile_all

    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    wanted = [level for level in _LEVELS if level in levels or (is_x86 and not levels)]
    if wanted and not is_x86:
        raise click.UsageError("kernels for x86-64 can be compiled only on an x86-64 machine")
    compile_all(wanted, workers, functools.partial(click.echo, err=True))

"""How far each stage has got, on standard error: bars in a terminal, and a line now and then in a log."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

Progress = Callable[[str, int], Callable[[], None]]
"""Takes a stage's name and its number of tasks. What it returns is called as each task ends."""

_SECONDS_BETWEEN_LINES = 10


def unseen(stage: str, tasks: int) -> Callable[[], None]:
    return lambda: None


@contextlib.contextmanager
def showing_progress(shown: bool) -> Iterator[Progress]:
    if not (shown and sys.stderr.isatty()):
        yield _Lines if shown else unseen
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, TimeElapsedColumn
    from rich.progress import Progress as Bars

    columns = (*Bars.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Bars(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bars:
        yield functools.partial(_bar, bars)


def _bar(bars: "rich.progress.Progress", stage: str, tasks: int) -> Callable[[], None]:
    return functools.partial(bars.advance, bars.add_task(stage, total=tasks))


class _Lines:
    def __init__(self, stage: str, tasks: int) -> None:
        self._stage, self._tasks, self._done, self._said = stage, tasks, 0, time.monotonic()

    def __call__(self) -> None:
        self._done += 1
        if self._done == self._tasks or time.monotonic() - self._said >= _SECONDS_BETWEEN_LINES:
            print(f"{self._stage}: {self._done:,} of {self._tasks:,} tasks done", file=sys.stderr, flush=True)
            self._said = time.monotonic()

"""What the stages may ask of an engine. Tasks must be repeatable: an engine may run one twice, even at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once. It may size the work, but must never change a result."""

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """Run `task` on every item, as workers come free. Results come in the order of the items."""

    def shuffle(
        self,
        scatter: Callable[[T], Iterable[tuple[int, bytes]]],
        items: Sequence[T],
        gather: Callable[[int, Iterable[bytes]], R],
        partitions: int,
    ) -> Iterator[R]:
        """Send each chunk that `scatter` yields to its partition; `gather` gets a partition's chunks in any order."""

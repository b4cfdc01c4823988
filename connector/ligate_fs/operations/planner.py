"""The join planner: a pure function from source sizes and a store's rules to the parts of one upload."""

from collections.abc import Sequence
from typing import NamedTuple

from ligate_fs.errors import InputError
from ligate_fs.stores.rules import Rules


class Span(NamedTuple):
    source: int
    start: int
    length: int


class Part(NamedTuple):
    """One range that the store copies, or a run of ranges that somebody fetches and uploads."""

    number: int
    copied: bool
    spans: tuple[Span, ...]

    @property
    def size(self) -> int:
        return sum(span.length for span in self.spans)


def plan_join(sizes: Sequence[int], rules: Rules, copyable: Sequence[bool] | None = None) -> list[Part]:
    """Parts 1..n that hold the sources' bytes in order. `copyable` is false for sources that lie outside the store."""
    total = sum(sizes)
    if total > rules.max_part * rules.max_parts:
        raise InputError(
            f"{total:,} bytes do not fit the store's {rules.max_parts:,} parts of {rules.max_part:,} bytes"
        )
    can_copy = [rules.part_copy and (copyable is None or copyable[source]) for source in range(len(sizes))]
    floor = rules.min_part
    while not rules.equal_parts and 2 * floor <= rules.max_part:
        parts = _plan_freely(sizes, can_copy, rules, floor)
        if len(parts) <= rules.max_parts:
            return parts
        floor += floor // 4 + 1
    size = min(max(rules.upload_part, rules.min_part, -(-total // rules.max_parts)), rules.max_part)
    return _plan_equally(sizes, can_copy, rules, size)


class _Plan:
    """Finished parts, and a run of spans that is not yet a part."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.run: list[Span] = []
        self.run_size = 0

    def fetch(self, source: int, start: int, end: int, part_size: int) -> None:
        while start < end:
            length = min(end - start, part_size - self.run_size)
            self.run.append(Span(source, start, length))
            self.run_size += length
            start += length
            if self.run_size == part_size:
                self.end_run()

    def end_run(self) -> None:
        if self.run:
            self.parts.append(Part(len(self.parts) + 1, False, tuple(self.run)))
            self.run, self.run_size = [], 0

    def copy(self, source: int, start: int, end: int, count: int) -> None:
        """Even shares, so that no short remainder is left over."""
        self.end_run()
        edges = [start + (end - start) * share // count for share in range(count + 1)]
        for first, last in zip(edges, edges[1:]):  # noqa: RUF007
            self.parts.append(Part(len(self.parts) + 1, True, (Span(source, first, last - first),)))


def _plan_freely(sizes: Sequence[int], can_copy: list[bool], rules: Rules, floor: int) -> list[Part]:
    """Copy every range of `floor` bytes or more. A shorter run before it borrows just enough to reach `floor`."""
    upload_size = min(max(rules.upload_part, floor), rules.max_part)
    copy_size = min(max(rules.copy_part, 2 * floor), rules.max_part)
    plan = _Plan()
    left = sum(sizes)
    for source, size in enumerate(sizes):
        left -= size
        borrowed = max(floor - plan.run_size, 0) if plan.run else 0
        rest = size - borrowed
        # Only the last part may be short, and S3 copies a range only out of a source above the minimum.
        if can_copy[source] and (rest >= floor or (left == 0 and rest > 0 and size > rules.min_part)):
            plan.fetch(source, 0, borrowed, upload_size)
            plan.copy(source, borrowed, size, -(-rest // copy_size))
        else:
            plan.fetch(source, 0, size, upload_size)
    plan.end_run()
    return plan.parts


def _plan_equally(sizes: Sequence[int], can_copy: list[bool], rules: Rules, part_size: int) -> list[Part]:
    """Cut at multiples of one size, and copy the parts that happen to lie within one source."""
    plan = _Plan()
    for source, size in enumerate(sizes):
        plan.fetch(source, 0, size, part_size)
    plan.end_run()

    def is_copied(part: Part) -> bool:
        source = part.spans[0].source
        return len(part.spans) == 1 and can_copy[source] and sizes[source] > rules.min_part

    return [part._replace(copied=is_copied(part)) for part in plan.parts]

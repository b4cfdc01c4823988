"""A file that is being joined, and that nobody can see yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ligate_fs
from ligate_fs import Join
from ligate_fs.settings import StorageOptions
from ligate_sink.executors import Map, map_in_batches, thread_map

_TASKS_AT_ONCE = 4


@dataclass
class Draft:
    url: str
    join: Join
    indexes: dict[str, bytes]  # by URL
    receipts: list[Any] = field(default_factory=list)

    @property
    def proves_its_sources(self) -> bool:
        """A fetch does, but some stores copy a range without checking its version or its length."""
        return bool(self.join.tasks) and not any(task.copied for task in self.join.tasks)

    def publish(self, options: StorageOptions) -> None:
        self.join.complete(self.receipts)
        list(thread_map(lambda url: ligate_fs.write_bytes(url, self.indexes[url], options), list(self.indexes)))


def fill(drafts: Sequence[Draft], run: Map) -> None:
    """Have workers put the drafts' bytes in place. Only the driver publishes, so a zombie among them does no harm."""
    owners = [draft for draft in drafts for _ in draft.join.tasks]
    tasks = [(draft.join, task) for draft in drafts for task in draft.join.tasks]
    for receipt, draft in zip(map_in_batches(run, _run_task, tasks, _TASKS_AT_ONCE), owners):
        draft.receipts.append(receipt)


def _run_task(item: tuple[Join, Any]) -> Any:
    join, task = item
    return join.run(task)

"""A file that is being concatenated, and that nobody can see yet."""

import functools
import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import ligate_fs
from ligate_fs import Job, Join, Piece
from ligate_fs.errors import LigateError
from ligate_fs.jobs.join import OpenJoin, PartTask, Receipt
from ligate_sink.writing.executors import THREADS, Map, map_in_batches, thread_map
from ligate_sink.writing.parts import Part

_TASKS_AT_ONCE = 4
_WORTH_COPYING_AHEAD = 5 << 20


class Draft:
    """`ends` are what comes before and after the records, as stored."""

    join: Join  # once it is open or planned

    def __init__(self, job: Job, url: str, strategy: str, ends: tuple[bytes, bytes]) -> None:
        self.url, self.ends = url, ends
        self._job, self._strategy = job, strategy
        self._open: OpenJoin | None = None
        self._sent = 0
        self.receipts: dict[int, Receipt] = {}
        self._ahead: dict[int, PartTask] = {}  # what the receipts of `copying_ahead` stand for

    def open(self) -> OpenJoin | None:
        """The upload, before its plan is known, where the output and the store allow that."""
        if self._open is None and self._strategy == "copy" and (join := self._job.open_join(self.url)):
            self._open = self.join = join
        return self._open

    def copying_ahead(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Pass parts on. While later ones are being written, the store already copies those that have come in order.

        What is not done when the parts end, or has failed, is left to `fill`.
        """
        leading: list[Part] = []
        ended = threading.Event()

        def copy() -> None:
            while not ended.is_set() and (join := self.open()):
                join.plan(self._pieces(leading.copy()))
                fixed = join.tasks[:-1]  # the last depends on what follows it
                tasks = [task for task in fixed if task.copied and task.number not in self._ahead][:THREADS]
                if not tasks:
                    return
                for task, receipt in zip(tasks, thread_map(join.run, tasks)):
                    self._ahead[task.number], self.receipts[task.number] = task, receipt

        copying: Future[None] | None = None
        with ThreadPoolExecutor(1) as aside:
            try:
                for part in parts:
                    if part.number == len(leading):
                        leading.append(part)
                        if part.size >= _WORTH_COPYING_AHEAD and (copying is None or copying.done()):
                            copying = aside.submit(copy)
                    yield part
            finally:
                ended.set()

    def plan(self, parts: Sequence[Part]) -> None:
        if self._open:
            self._open.plan(self._pieces(parts), sent=self._sent)
        else:
            self.join = self._job.begin_join(self.url, self._pieces(parts), self._strategy)

    def adopt(self, receipts: Sequence[Receipt]) -> None:
        """Workers have sent the whole file to `open()` themselves."""
        self._sent = len(receipts)
        self.receipts = {receipt.number: receipt for receipt in receipts}

    @property
    def proves_its_sources(self) -> bool:
        """A fetch does, but some stores copy a range without checking its version or its length."""
        return bool(self.receipts) and not any(task.copied for task in self.join.tasks)

    def tasks_left(self) -> list[PartTask]:
        return [task for task in self.join.tasks if self._ahead.get(task.number) != task]

    def publish(self, indexes: dict[str, bytes], size: int | None = None) -> None:
        """Given its `size`, it makes sure that the indexes do not come to lie beside another writer's file."""
        self.join.complete(self.receipts.values())
        options = self._job.storage_options
        requests = [functools.partial(ligate_fs.write_bytes, url, data, options) for url, data in indexes.items()]
        look = functools.partial(ligate_fs.find_sources, [self.url], options)
        is_checked = bool(indexes) and size is not None
        results = list(thread_map(operator.call, [*requests, *[look] * is_checked]))
        if is_checked and not (results[-1][0] and results[-1][0].size == size):
            ligate_fs.remove_files(list(indexes), options, plain=True)
            raise LigateError(f"{self.url} was replaced by another writer just after it was published")

    def abort(self) -> None:
        if hasattr(self, "join"):
            self.join.abort()

    def _pieces(self, parts: Sequence[Part]) -> list[Piece | bytes]:
        """Neighbouring ranges of one object become one piece, which may then be long enough to copy."""
        pieces: list[Piece | bytes] = [self.ends[0]]
        for piece in (piece for part in parts for piece in part.pieces):
            if isinstance(last := pieces[-1], Piece) and last.cut(last.length, piece.length) == piece:
                pieces[-1] = last.cut(0, last.length + piece.length)
            else:
                pieces.append(piece)
        return [*pieces, self.ends[1]]


def fill(drafts: Sequence[Draft], run: Map) -> None:
    """Have workers put the drafts' bytes in place. Only the driver publishes, so a zombie among them does no harm."""
    left = [(draft, task) for draft in drafts for task in draft.tasks_left()]
    receipts = map_in_batches(run, _run_task, [(draft.join, task) for draft, task in left], _TASKS_AT_ONCE)
    for receipt, (draft, _) in zip(receipts, left):
        draft.receipts[receipt.number] = receipt


def _run_task(item: tuple[Join, PartTask]) -> Receipt:
    join, task = item
    return join.run(task)

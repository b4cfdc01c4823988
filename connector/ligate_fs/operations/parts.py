"""Carrying out the planner's parts: the store copies what it can, and the rest is fetched and uploaded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ligate_fs.loop import each, together
from ligate_fs.objects import uploads
from ligate_fs.objects.pieces import Loose, read_pieces
from ligate_fs.objects.uploads import Upload
from ligate_fs.operations.planner import plan_join
from ligate_fs.stores.store import Attributes, Piece, Store

Progress = Callable[[int], object] | None
"""Told how many more bytes are done."""


class PartTask(NamedTuple):
    """Everything needed to make one part. Doing it twice, anywhere, gives the same part."""

    number: int
    copied: bool
    pieces: tuple[Piece | Loose, ...]
    offset: int
    size: int


def plan_tasks(store: Store, path: str, pieces: Sequence[Piece | Loose]) -> list[PartTask]:
    copyable = [isinstance(piece, Piece) and store.can_copy(piece, path) for piece in pieces]
    tasks, offset = [], 0
    for part in plan_join([piece.length for piece in pieces], store.rules(path), copyable):
        ranges = tuple(pieces[span.source].cut(span.start, span.length) for span in part.spans)
        tasks.append(PartTask(part.number, part.copied, ranges, offset, part.size))
        offset += part.size
    return tasks


def fit_one_request(tasks: Sequence[PartTask]) -> bool:
    return len(tasks) <= 1 and not any(task.copied for task in tasks)


async def run_task(store: Store, upload: Upload, task: PartTask) -> str:
    if task.copied and isinstance(piece := task.pieces[0], Piece):
        return await store.copy_part(upload.path, upload.id, task.number, piece)
    return await upload.put_part(store, task.number, [await read_pieces(store, task.pieces)])


async def run_tasks(store: Store, upload: Upload, tasks: Sequence[PartTask], progress: Progress = None) -> list[str]:
    receipts = {}

    async def run(task: PartTask) -> None:
        receipts[task.number] = await run_task(store, upload, task)
        if progress:
            progress(task.size)

    fetched = [task for task in tasks if not task.copied]
    at_once = max(uploads.MEMORY // max((task.size for task in fetched), default=1), 1)
    await together(each(run, fetched, at_once), each(run, [task for task in tasks if task.copied]))
    return [receipts[task.number] for task in tasks]


async def write_object(
    store: Store,
    path: str,
    pieces: Sequence[Piece | Loose],
    *,
    expect: str | None = None,
    attributes: Attributes | None = None,
    progress: Progress = None,
) -> str:
    """Write the pieces as one plain object, all at once or not at all, and return its ETag."""
    tasks = plan_tasks(store, path, pieces)
    if not fit_one_request(tasks):
        async with uploads.uploading(store, path, attributes) as upload:
            return await upload.complete(store, await run_tasks(store, upload, tasks, progress), expect)
    data = await read_pieces(store, pieces)
    etag = await store.put(path, [data], expect=expect, attributes=attributes)
    if progress:
        progress(len(data))
    return etag

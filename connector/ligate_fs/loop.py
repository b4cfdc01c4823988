"""The event loop on which blocking callers run the connector's coroutines, and bounded concurrency."""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREAD = "ligate-io"

# Not fsspec's loop: workers that never use the fsspec API would pay for importing it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def get_loop() -> asyncio.AbstractEventLoop:
    """This process's loop. A forked child gets its own, and never touches the one it inherited."""
    pid = os.getpid()
    if pid not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(pid, loop) is loop:
            threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
        else:
            loop.close()
    return _loops[pid]


@atexit.register
def _close_connections() -> None:
    if loop := _loops.get(os.getpid()):
        asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).exception(timeout=5)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, get_loop())


def run(work: Coroutine[Any, Any, T]) -> T:
    """Block until the coroutine ends. An interrupt cancels it, and gives it a moment to clean up."""
    if threading.current_thread().name == _THREAD:
        work.close()
        raise RuntimeError("a blocking ligate call was made on ligate's own event loop")
    if sys.is_finalizing():
        work.close()
        raise RuntimeError("a ligate call was made while Python was shutting down")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = submit(watched())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(5)
        raise


async def together(*work: Awaitable[Any]) -> list[Any]:
    """Like asyncio.gather, but the first failure stops the rest before it is raised."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel(tasks)
        raise


async def cancel(tasks: Iterable[asyncio.Future[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def each(function: Callable[[T], Awaitable[R]], items: Iterable[T], limit: int = 32) -> list[R]:
    """The function's results in the items' order, with at most `limit` calls under way."""
    results: list[Any] = list(items)
    if len(results) <= 1:
        return [await function(item) for item in results]
    places = iter(range(len(results)))

    async def work() -> None:
        for place in places:
            results[place] = await function(results[place])

    await together(*(work() for _ in range(min(limit, len(results)))))
    return results

"""Temporary folders that do not outlast a killed run: the next run on the machine removes them."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """A private folder in `TMPDIR`. It is locked while in use, and the system frees the lock however a process ends."""
    while True:
        folder = Path(tempfile.mkdtemp(prefix=f"ligate-{purpose}-", suffix=".scratch"))
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(_locked(folder))
                folder.stat()
            except (BlockingIOError, FileNotFoundError):  # Another run took it for abandoned before it was locked.
                continue
            stack.callback(_remove, folder, os.getpid())
            yield folder
            return


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked copy leaves the folder to its parent.
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob("ligate-*.scratch"):
        with contextlib.suppress(OSError), _locked(folder):
            shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # NFS locks only files that are open for writing.
    descriptor = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)

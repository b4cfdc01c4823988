"""The local disk as a store, so that jobs and joins run the same on it."""

import asyncio
import errno
import fcntl
import hashlib
import itertools
import os
import re
import secrets
import stat
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ligate_fs.counters import count
from ligate_fs.errors import changed, path_error
from ligate_fs.paths import HIDDEN
from ligate_fs.stores.store import ABSENT, Attributes, Buffer, Into, Page, Store, Stored, deliver

PARTIAL = re.compile(rf"{re.escape(HIDDEN)}-[0-9a-f]{{16}}(-[0-9a-f]+)?")
"""The name of a file that is being written."""


def describe(path: str, status: os.stat_result | None = None) -> Stored:
    status = status or Path(path).stat()
    if stat.S_ISDIR(status.st_mode):
        raise path_error(errno.EISDIR, path)
    if not stat.S_ISREG(status.st_mode):
        raise path_error(errno.ESPIPE, path, "not a regular file, so it cannot be read by ranges")
    return Stored(path, status.st_size, f"{status.st_mtime_ns:x}-{status.st_size:x}", status.st_mtime)


@contextmanager
def opened(path: str, version: str) -> Iterator[BinaryIO]:
    """The file, which must still be that version once it has been read."""
    with Path(path).open("rb") as file:
        yield file
        if describe(path, os.fstat(file.fileno())).etag != version:
            raise changed(path)


def read_range(path: str, version: str, start: int, length: int) -> bytes:
    with opened(path, version) as file:
        file.seek(start)
        data = file.read(length)
    if len(data) != length:
        raise path_error(errno.EIO, path, f"it ends before byte {start + length:,}")
    count(read=length)
    return data


@contextmanager
def naming(path: str) -> Iterator[None]:
    """A full disk names no file, and a temporary name means nothing to the user."""
    try:
        yield
    except OSError as error:
        raise path_error(error.errno or errno.EIO, path, error.strerror) from None


def _create(path: Path) -> BinaryIO:
    """Another job that is ending may remove an empty hidden folder just as this one needs it."""
    for _ in range(10):
        try:
            return path.open("xb")
        except FileNotFoundError:
            with suppress(FileNotFoundError, FileExistsError):
                path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("xb")


def replaceable(path: str) -> int | None:
    """The permissions of the file at `path`, if any. A rename would put a plain file in a pipe's or device's place."""
    try:
        mode = Path(path).stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        raise path_error(errno.EISDIR, path)
    if not stat.S_ISREG(mode) or Path(path).parent == Path("/dev"):
        raise path_error(errno.ESPIPE, path, "an output must be a regular file, not a pipe or a device")
    return mode & 0o777


def replace(temporary: Path, path: str) -> None:
    """A private file stays private when it is written again."""
    if (mode := replaceable(path)) is not None:
        with suppress(OSError):  # some filesystems have no permissions
            temporary.chmod(mode)
    temporary.replace(path)


def is_abandoned(temporary: Path) -> bool:
    """A writer holds a lock on its temporary file, which ends with its process."""
    with suppress(OSError), temporary.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


class LocalWriter:
    """Writes under a temporary name, and renames. It removes what a killed writer of the same path left.

    Other processes open a `shared` one by its name, so that name is never used twice.
    """

    def __init__(self, path: str, shared: bool = False) -> None:
        self.path = path
        usual = Path(path).with_name(f"{HIDDEN}-{hashlib.sha256(os.fsencode(Path(path).name)).hexdigest()[:16]}")
        unique = (usual.with_name(f"{usual.name}-{secrets.token_hex(8)}") for _ in itertools.count())
        with naming(path):
            replaceable(path)
            for left in usual.parent.glob(f"{usual.name}*") if shared else [usual]:
                if is_abandoned(left):
                    left.unlink(missing_ok=True)
            self.temporary = next(filter(self._claim, unique if shared else itertools.chain([usual], unique)))

    def _claim(self, temporary: Path) -> bool:
        try:
            self.file = _create(temporary)
        except FileExistsError:
            return False
        with suppress(OSError):  # some filesystems have no locks
            fcntl.flock(self.file, fcntl.LOCK_EX)
        if not self._is_at(temporary):  # another writer took it for abandoned before it was locked
            self.file.close()
        return not self.file.closed

    def _is_at(self, temporary: Path) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self.file.fileno()), temporary.stat())
        return False

    def write(self, body: Sequence[Buffer]) -> None:
        with naming(self.path):
            self.file.writelines(body)
        count(written=sum(map(len, body)))

    def publish(self) -> str:
        """The rename happens while the lock is held."""
        with naming(self.path):
            self.file.flush()
            os.close(os.dup(self.file.fileno()))  # NFS reports a failed write at a close
            version = describe(self.path, os.fstat(self.file.fileno())).etag
            if not self._is_at(self.temporary):
                raise changed(self.path)
            replace(self.temporary, self.path)
            self.file.close()
        return version

    def discard(self) -> None:
        """Once the file is closed, the name may be another writer's."""
        if not self.file.closed and self._is_at(self.temporary):
            self.temporary.unlink(missing_ok=True)
        with suppress(OSError):
            self.file.close()


def write_file(path: str, body: Sequence[Buffer]) -> str:
    writer = LocalWriter(path)
    try:
        writer.write(body)
        return writer.publish()
    except BaseException:
        writer.discard()
        raise


def remove_empty_folders(root: str) -> None:
    for folder, _, _ in os.walk(root, topdown=False):
        with suppress(OSError):
            Path(folder).rmdir()


class LocalStore(Store):
    """It has no uploads, and lists only whole trees, in no order."""

    async def head(self, path: str) -> Stored | None:
        try:
            return describe(path)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None

    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        stored = describe(path)
        length = len(range(stored.size)[start:end])
        return deliver(await asyncio.to_thread(read_range, path, etag or stored.etag, start, length), stored, into)

    async def put(
        self, path: str, body: Sequence[Buffer], *, expect: str | None = None, attributes: Attributes | None = None
    ) -> str:
        if expect == ABSENT:
            # Written in place: an empty file that held the name meanwhile would, after a kill, pass for a damaged one.
            file = _create(Path(path))
            try:
                with naming(path), file:
                    file.writelines(body)
            except OSError:
                await self.delete([path])
                raise
            return describe(path).etag
        if expect is not None and describe(path).etag != expect:
            raise changed(path)
        return await asyncio.to_thread(write_file, path, body)

    async def delete(self, doomed: Sequence[str]) -> None:
        """Also removes the hidden folders that this leaves empty, as a store's would vanish."""
        for path in doomed:
            Path(path).unlink(missing_ok=True)
        folders = {folder for path in doomed for folder in Path(path).parents if HIDDEN in folder.parts}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()

    async def pages(
        self, prefix: str, *, shallow: bool = False, after: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Page, None]:
        if shallow or after:
            raise NotImplementedError("the local disk lists only whole trees")
        for folder, _, names in os.walk(prefix.rpartition("/")[0] or "/"):
            objects = []
            for path in sorted(f"{folder.rstrip('/')}/{name}" for name in names):
                with suppress(OSError):
                    if path.startswith(prefix):
                        objects.append(describe(path))
            yield Page(objects, [], True)

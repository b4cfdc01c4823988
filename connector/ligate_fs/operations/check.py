"""Trying all that ligate needs of a store, so that a user learns in seconds what a run would hit after an hour."""

import errno
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from ligate_fs import paths
from ligate_fs.counters import traffic
from ligate_fs.errors import CopyRefusedError, FileChangedError, InputError, NoSuchBucketError, StoreError
from ligate_fs.loop import run
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings, StorageOptions
from ligate_fs.stores.store import ABSENT, Piece, Store, with_token

_TEXT = b"ligate fs check wrote this, and it can be deleted.\n"
_NO_CONDITIONS = "--storage-option store=gcs makes ligate do without it"


class Finding(NamedTuple):
    ability: str
    outcome: str
    """One of ok, MISSING, limited (ligate works all the same), and untried (after an earlier failure)."""
    advice: str = ""

    @property
    def is_fatal(self) -> bool:
        return self.outcome == "MISSING"

    def __str__(self) -> str:
        return f"{self.outcome:8} {self.ability}" + "".join(f"\n{'':8}   {line}" for line in self.advice.splitlines())


class _Step(NamedTuple):
    ability: str
    attempt: Callable[[], Awaitable[object]]
    s3_permission: str
    gcs_permission: str
    remedy: str = ""
    """What to do if the store lacks the ability itself."""
    loss: str = ""
    """If ligate works without the ability, what is lost."""


def check_store(url: paths.Url, storage_options: StorageOptions = None) -> list[Finding]:
    """Works in a hidden folder under `url`, and removes it."""
    path = paths.from_url(url)
    if paths.is_local(path) or paths.is_read_only(path):
        raise InputError(f"{paths.shown(url)}: only a folder on s3:// or gs:// can be checked")
    return run(_Trial(open_store(Settings.parse(storage_options)), path).run())


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise StoreError(errno.EIO, otherwise)


class _Trial:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._rules = store, store.rules(folder)
        self._scratch = paths.hidden_beside(f"{folder}/", f"check-{secrets.token_hex(8)}")
        self._written: set[str] = set()
        self._uploads: list[tuple[str, str]] = []
        self._small = Piece("", "", 0, 0)

    def _steps(self) -> list[_Step]:
        create, get, delete = (f"storage.objects.{verb}" for verb in ("create", "get", "delete"))
        parts = f"{create} and {get}, also under {paths.to_url(paths.bucket(self._scratch))}/{paths.HIDDEN}/uploads/"
        joins = (
            "concatenate objects with compose" if self._rules.whole_objects else "copy parts of objects into an upload"
        )
        steps = [
            _Step("write an object", self._write, "s3:PutObject", create),
            _Step("read a range of an object", self._read, "s3:GetObject", get),
            _Step("list a folder", self._list, "s3:ListBucket", "storage.objects.list", "It needs ListObjectsV2"),
            _Step("create a file only if it is absent", self._create, "s3:PutObject", create, _NO_CONDITIONS),
            _Step(
                "replace a file only if it is unchanged",
                self._replace,
                "s3:PutObject and s3:GetObject",
                f"{create} and {delete}",
                _NO_CONDITIONS,
            ),
            _Step("copy an object", self._copy, "s3:GetObject and s3:PutObject", f"{get} and {create}"),
            _Step("upload in parts", self._upload, "s3:PutObject", parts),
            _Step(joins, self._copy_parts, "s3:GetObject and s3:PutObject", parts),
        ]
        if self._rules.keeps_empty_uploads:
            needed = "s3:ListBucketMultipartUploads and s3:ListMultipartUploadParts"
            loss = "ligate works without it, but `ligate fs gc` can then miss an empty upload"
            steps.append(_Step("list unfinished uploads", self._list_uploads, needed, "", loss=loss))
        return [
            *(step for step in steps if self._rules.part_copy or step.attempt != self._copy_parts),
            _Step("abort an upload", self._abort, "s3:AbortMultipartUpload", delete),
            _Step("delete objects", self._delete, "s3:DeleteObject", delete, _NO_CONDITIONS),
        ]

    async def run(self) -> list[Finding]:
        first, *others = self._steps()
        try:
            findings = [await self._try(first)]
            if findings[0].is_fatal:
                # A bucket that is only read from still deserves an answer.
                listing = _Step("list a folder", self._first_page, "s3:ListBucket", "storage.objects.list")
                return [*findings, await self._try(listing), Finding("all that needs an object", "untried")]
            findings += [await self._try(step) for step in others]
        finally:
            await self._clean()
        if self._written:
            findings.append(Finding("clean up", "MISSING", f"Remove {paths.to_url(self._scratch)}/ yourself."))
        return findings

    async def _try(self, step: _Step) -> Finding:
        try:
            await step.attempt()
        except NoSuchBucketError:
            raise
        except OSError as error:
            advice = step.remedy
            if isinstance(error, PermissionError):
                is_gcs = self._scratch.startswith(paths.GCS)
                advice = f"It needs the permission {step.gcs_permission if is_gcs else step.s3_permission}"
            cause = str(error.strerror)
            lines = [cause[:1].upper() + cause[1:], advice, step.loss]
            outcome = "limited" if step.loss or isinstance(error, CopyRefusedError) else "MISSING"
            return Finding(step.ability, outcome, "\n".join(f"{line}." for line in lines if line))
        return Finding(step.ability, "ok")

    def _path(self, name: str) -> str:
        self._written.add(path := f"{self._scratch}/{name}")
        return path

    async def _put(self, name: str, data: bytes = _TEXT, expect: str | None = None) -> Piece:
        path = self._path(name)
        return Piece(paths.to_url(path), await self._store.put(path, [data], expect=expect), 0, len(data))

    async def _write(self) -> None:
        try:
            self._small = await self._put("small")
        except PermissionError:
            self._written.clear()
            raise

    async def _read(self) -> None:
        data, _ = await self._store.get(self._small.path, start=3, end=9, etag=self._small.version)
        _expect(data == _TEXT[3:9], "the store sent other bytes than were asked for")

    async def _first_page(self) -> list[str]:
        pages = [page async for page in self._store.pages(f"{self._scratch}/", shallow=True)]
        return [stored.path for page in pages for stored in page.objects]

    async def _list(self) -> None:
        _expect(await self._first_page() == [self._small.path], "a new object was not in the listing")

    async def _create(self) -> None:
        await self._put("once", expect=ABSENT)
        with suppress(FileExistsError):
            await self._put("once", b"second", ABSENT)
            _expect(False, "the store ignored the condition, so two writers could both believe that they came first")

    async def _replace(self) -> None:
        first = await self._put("replaced")
        await self._put("replaced", b"second", first.version)
        with suppress(FileChangedError):
            await self._put("replaced", b"third", first.version)
            _expect(False, "the store ignored the condition, so one writer could undo another's append")

    async def _copy(self) -> None:
        await self._store.copy(self._small, self._path("copy"))

    async def _begin(self, name: str) -> tuple[str, str]:
        path = self._path(name)
        self._uploads.append((path, (await self._store.create_upload(path, with_token(None, name)))[0]))
        return self._uploads[-1]

    async def _complete(self, name: str, receipts: list[str], size: int) -> None:
        path, upload = self._uploads[-1]
        await self._store.complete_upload(path, upload, receipts, name, ABSENT)
        self._uploads.pop()
        with suppress(PermissionError):  # That is the finding of another step.
            data, _ = await self._store.get(path, start=size - len(_TEXT) - 1, end=size + 1)
            _expect(data == b"\0" + _TEXT, "the parts were put together wrongly")

    async def _upload(self) -> None:
        upload, size = await self._begin("uploaded"), self._rules.min_part
        receipts = [
            await self._store.upload_part(*upload, 1, [bytes(size)]),
            await self._store.upload_part(*upload, 2, [_TEXT]),
        ]
        await self._complete("uploaded", receipts, size + len(_TEXT))

    async def _copy_parts(self) -> None:
        large = await self._put("large", bytes(self._rules.min_part + 1))
        source = large if self._rules.whole_objects else large.cut(1, large.length - 1)
        upload = await self._begin("joined")
        copied = traffic().bytes_copied
        receipts = [await self._store.copy_part(*upload, 1, source), await self._store.upload_part(*upload, 2, [_TEXT])]
        await self._complete("joined", receipts, source.length + len(_TEXT))
        if traffic().bytes_copied == copied:
            raise CopyRefusedError(
                errno.EXDEV, "the store refused, so concatenated bytes will pass through the workers"
            )

    async def _list_uploads(self) -> None:
        path, upload = await self._begin("listed")
        _expect(upload in await self._store.empty_uploads(path, 0, float("inf")), "an open upload was not listed")

    async def _abort(self) -> None:
        await self._store.upload_part(*await self._begin("aborted"), 1, [_TEXT])
        while self._uploads:
            await self._store.abort_upload(*self._uploads[-1])
            self._uploads.pop()

    async def _delete(self) -> None:
        await self._store.delete(sorted(self._written))
        self._written.clear()

    async def _clean(self) -> None:
        for upload in self._uploads:
            with suppress(OSError):
                await self._store.abort_upload(*upload)
        with suppress(OSError):
            for path in sorted(self._written):
                await self._store.delete([path])
                self._written.remove(path)

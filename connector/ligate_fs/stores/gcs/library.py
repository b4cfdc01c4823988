"""Running google-cloud-storage's blocking calls in threads, under its retry policy, with errors that users can read."""

import asyncio
import errno
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ligate_fs import paths
from ligate_fs.errors import InputError, LigateError, StoreError, changed, path_error
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.transport import PerLoop, attempt, log_retry

try:
    import google.auth
    import requests
    from google.api_core.exceptions import GoogleAPICallError, RetryError
    from google.auth.credentials import AnonymousCredentials
    from google.auth.exceptions import GoogleAuthError
    from google.cloud import storage
    from google.cloud.storage.exceptions import DataCorruption
    from google.cloud.storage.retry import DEFAULT_RETRY
except ImportError:
    raise LigateError("gs:// needs the gcs extra: in ligate's folder, run pip install '.[gcs]'") from None

T = TypeVar("T")

# For the sake of tracing, each client would otherwise fetch its buckets' metadata in the background.
os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")

RETRY = DEFAULT_RETRY
_ATTEMPTS_WHEN_UNREACHED = 3
_NO_CREDENTIALS = (
    "run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS; "
    "for a public bucket, use --no-sign-request, or anon=True in Python"
)


class Library:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(settings.connections, "ligate-gcs")
        self._own = threading.local()
        self._reached = False
        self.timeout = settings.connect_timeout, settings.read_timeout
        self.credentials: Any = None
        self.endpoint = ""
        """These two are known once `connected.get()` has returned."""
        self.connected = PerLoop(self._connect)

    @cached_property
    def _project(self) -> str | None:
        """Finds the credentials too. That may ask the metadata server, so it blocks."""
        project = self._settings.project or os.environ.get("GOOGLE_CLOUD_PROJECT")
        if self._settings.anonymous or self._settings.gcs_emulator:
            self.credentials = AnonymousCredentials()
            return project
        self.credentials, default = google.auth.default(scopes=storage.Client.SCOPE)
        return project or getattr(self.credentials, "quota_project_id", None) or default

    @property
    def payer(self) -> str | None:
        return self._project if self._settings.requester_pays else None

    @property
    def client(self) -> Any:
        """One for each thread, since a client keeps only ten connections."""
        if not hasattr(self._own, "client"):
            project = self._project
            options = {"api_endpoint": self._settings.gcs_emulator}
            self._own.client = storage.Client(project, self.credentials, client_options=options)
            self.endpoint = self._own.client.api_endpoint
        return self._own.client

    def bucket(self, path: str) -> Any:
        return self.client.bucket(paths.bucket(path).removeprefix(paths.GCS), self.payer)

    def blob(self, path: str) -> Any:
        return self.bucket(path).blob(path.partition("/")[2])

    async def _connect(self, _: object) -> None:
        await self._in_thread("Connect", paths.GCS, lambda: self.client)

    async def call(self, operation: str, path: str, send: Callable[..., T], written: int = 0) -> T:
        """`send` makes one attempt, in a thread, with the keyword arguments that it is given for the library."""
        await self.connected.get()
        attempts, stopped = 0, threading.Event()

        def send_once() -> T:
            with attempt(operation, path, written):
                result = send(retry=None, timeout=self.timeout)
            self._reached = True
            return result

        def on_error(error: Exception) -> None:
            nonlocal attempts
            attempts += 1
            self._reached |= isinstance(error, GoogleAPICallError)
            limit = self._settings.max_attempts or (None if self._reached else _ATTEMPTS_WHEN_UNREACHED)
            if stopped.is_set() or attempts == limit:
                raise error
            log_retry(operation, path, f"HTTP {error.code}" if isinstance(error, GoogleAPICallError) else error)

        retried: Callable[[], T] = RETRY(send_once, on_error=on_error)
        return await self._in_thread(operation, path, retried, stopped)

    async def _in_thread(
        self, operation: str, path: str, work: Callable[[], T], stopped: threading.Event | None = None
    ) -> T:
        running = self._threads.submit(work)
        future = asyncio.wrap_future(running)
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            # A write that landed after its caller had cleaned up would stay for ever.
            future.add_done_callback(lambda done: done.cancelled() or done.exception())
            if stopped and not running.cancel():
                stopped.set()
                await asyncio.wait([future], timeout=10)
            raise
        except (GoogleAPICallError, RetryError, GoogleAuthError, DataCorruption, requests.RequestException) as error:
            raise _explain(operation, paths.to_url(path), error) from None
        except UnicodeError:
            raise InputError(f"{paths.to_url(path)!a}: a name in a store must be valid UTF-8") from None


def _explain(operation: str, url: str, error: Any) -> OSError:
    error = error.cause if isinstance(error, RetryError) else error
    if isinstance(error, GoogleAuthError):
        return path_error(errno.EACCES, url, f"no Google credentials: {_NO_CREDENTIALS} ({error})")
    if isinstance(error, requests.RequestException) and error.request:
        cause = f"no answer from {urlsplit(str(error.request.url)).netloc}: {type(error).__name__}"
        return StoreError(errno.EIO, f"{operation} failed ({cause})", url)
    if not isinstance(error, GoogleAPICallError):
        return StoreError(errno.EIO, f"{operation} failed ({error})", url)
    status = int(error.code or 0)
    try:
        cause = error.response.json()["error"]["message"]
    except (AttributeError, ValueError, LookupError, TypeError):
        cause = f"HTTP {status}"
    if status == 404:
        return path_error(errno.ENOENT, url)
    if status == 412:
        return changed(url)
    if status in (401, 403):
        return path_error(errno.EACCES, url, f"the store refused the credentials or denied {operation} ({cause})")
    if "requester pays" in cause.lower():
        return path_error(
            errno.EACCES, url, "the bucket bills its readers: give --request-payer and --storage-option project=NAME"
        )
    failure = StoreError(errno.EIO, f"{operation} failed ({cause})", url)
    failure.status = status
    return failure

"""One run of an unmodified tool: no shell, its own process group, and its error lines kept for when it fails."""

import contextlib
import fcntl
import os
import select
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import IO

from ligate.tune.cache import outputs
from ligate.tune.cache.stopping import Stop
from ligate.tune.cache.store import Store, discard
from ligate.tune.config import templates
from ligate.tune.data import streams
from ligate.tune.data.datasets import Dataset
from ligate.tune.data.formats import split_records
from ligate.tune.errors import ToolError
from ligate.tune.run.plan import Command, process_environment

_PIPE_SIZE = 1 << 20
_SMALLEST_PIPE = 1 << 16
_POLL_SECONDS = 0.05
_FILL_SECONDS = 0.0004  # Most tools write a few kB at a time. Waking for each costs more than the tool's own work.
_LOG_BYTES = 8192
_LOG_LINES = 40


class Tool:
    """Use as a context manager, and call `read` until it returns 0. It does so only if the tool succeeded."""

    def __init__(self, command: Command, data: Dataset, store: Store, stop: Stop) -> None:
        self._command, self._data, self._store, self._stop = command, data, store, stop
        self._placeholders = templates.placeholders(command.template)
        self._cleanup = contextlib.ExitStack()
        self._feeder: threading.Thread | None = None
        self._feeding_error: BaseException | None = None
        self._read_files: streams.ReadInto | None = None
        self._trickling = False

    @property
    def writes_pairs(self) -> bool:
        return "output1" in self._placeholders

    def __enter__(self) -> "Tool":
        self._stop.check()
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def read(self, into: memoryview) -> int:
        if self._process.stdout is None:
            self._read_files = self._read_files or self._open_outputs()
            return self._read_files(into)
        if self._trickling:
            time.sleep(_FILL_SECONDS)
        while not self._readable.poll(_POLL_SECONDS * 1000):
            self._stop.check()
        self._stop.check()
        if count := os.readv(self._process.stdout.fileno(), [into]):
            self._trickling = self._data.size > _PIPE_SIZE and count < min(len(into), _SMALLEST_PIPE)
            return count
        self._finish()
        return 0

    def messages(self) -> str:
        """The last lines that the tool wrote to standard error."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_BYTES, max(size - _LOG_BYTES, 0)) if size else b""
        return "\n".join(tail.decode(errors="replace").rstrip().splitlines()[-_LOG_LINES:])

    def failure(self, what: str) -> ToolError:
        if {"|", ">", "<", "&&", ";", ">>"} & set(self._command.template):
            what += " (no shell is involved: make each command of a pipe a stage)"
        return ToolError(self._command.stage.name, what, self.messages(), self._command.text)

    def _start(self) -> None:
        command = self._command
        self._files = self._make_files() if self._placeholders & {*templates.FILES} else {}
        self._log = self._cleanup.enter_context(_anonymous_file())
        argv = command.argv(self._files)
        try:
            self._process = subprocess.Popen(
                argv,
                executable=command.search.program(argv[0]),
                cwd=command.search.folder,
                env=process_environment(command),
                stdin=subprocess.DEVNULL if self._placeholders & {*templates.INPUTS} else subprocess.PIPE,
                stdout=self._log if self._placeholders & {*templates.OUTPUTS} else subprocess.PIPE,
                stderr=self._log,
                bufsize=0,
                process_group=0,
            )
        except OSError as error:
            raise self.failure(f"could not start {shlex.quote(argv[0])}: {error.strerror}") from None
        self._cleanup.callback(self._end)
        large = self._data.size > select.PIPE_BUF or self._data.inflated
        if self._process.stdout is not None:
            self._readable = select.poll()
            self._readable.register(self._process.stdout, select.POLLIN)
        for pipe in filter(None, (self._process.stdin, self._process.stdout) if large else ()):
            with contextlib.suppress(OSError, AttributeError):  # a user's share of large pipes may be used up
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        if self._process.stdin is not None and large:
            self._feeder = threading.Thread(target=self._feed, args=[self._process.stdin], daemon=True)
            self._feeder.start()
        elif self._process.stdin is not None:
            self._feed(self._process.stdin)

    def _make_files(self) -> dict[str, str]:
        folder = self._store.scratch()
        os.mkdir(folder, 0o700)
        self._cleanup.callback(discard, folder)
        produced = Dataset(self._command.stage.format, ()).kind
        files = {
            name: f"{folder}/{name}.{(self._data.kind if name in templates.INPUTS else produced).extension}"
            for name in self._placeholders & {*templates.FILES}
        }
        if "input" in files:
            with open(files["input"], "xb", buffering=0) as file:
                outputs.send(self._store, self._data, file.fileno(), level=1)
        if "input1" in files:
            if not self._data.splittable:
                raise ToolError(self._command.stage.name, "needs pairs, and got other data", "", self._command.text)
            with open(files["input1"], "xb") as first, open(files["input2"], "xb") as second:
                for part in self._data.filled:
                    reads, mates = streams.deinterleave(
                        b"".join(split_records(self._data.kind, self._store.read(part.body)))
                    )
                    first.write(reads)
                    second.write(mates)
        return files

    def _feed(self, pipe: IO[bytes]) -> None:
        try:
            outputs.send(self._store, self._data, pipe.fileno(), level=1)
        except BrokenPipeError:
            pass  # a tool such as head may leave early
        except BaseException as error:
            self._feeding_error = error
        finally:
            pipe.close()

    def _open_outputs(self) -> streams.ReadInto:
        self._finish()
        names = ["output1", "output2"] if self.writes_pairs else ["output"]
        for name in names:
            if not os.path.isfile(self._files[name]):
                raise self.failure(f"did not write {{{name}}}")
        files = [self._cleanup.enter_context(open(self._files[name], "rb")) for name in names]  # noqa: SIM115
        return streams.reader_of(streams.interleave(*files)) if self.writes_pairs else files[0].readinto

    def _finish(self) -> None:
        if self._process.returncode is None:
            self._wait()
        self._stop.check()
        if self._feeding_error is not None:
            raise self._feeding_error
        if (status := self._process.returncode) not in self._command.stage.ok:
            reason = f"failed with exit status {status}" if status >= 0 else f"was ended by signal {-status}"
            raise self.failure(reason + (f" ({signal.strsignal(-status)})" if status < 0 else ""))

    def _wait(self) -> None:
        """Popen.wait with a timeout sleeps in steps, which would double the time of a quick tool."""
        with contextlib.suppress(AttributeError, OSError):
            handle = os.pidfd_open(self._process.pid)
            self._cleanup.callback(os.close, handle)
            ended = select.poll()
            ended.register(handle, select.POLLIN)
            while not ended.poll(_POLL_SECONDS * 1000):
                self._stop.check()
            self._kill_group()  # whatever it has left behind
        while self._process.poll() is None:
            self._stop.check()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_SECONDS)

    def _kill_group(self) -> None:
        if self._process.returncode is None:  # until it is waited for, its id cannot pass to another process
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _end(self) -> None:
        self._kill_group()
        self._process.wait()
        if self._process.stdout is not None:
            self._process.stdout.close()
        if self._feeder is not None:
            self._feeder.join(1)


@contextlib.contextmanager
def _anonymous_file() -> Iterator[IO[bytes]]:
    in_memory = hasattr(os, "memfd_create")
    with open(os.memfd_create("log"), "ab+", 0) if in_memory else tempfile.TemporaryFile("ab+", 0) as file:
        yield file

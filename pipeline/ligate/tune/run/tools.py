"""One run of an unmodified tool: no shell, its own process group, and its error lines kept for when it fails."""

import contextlib
import fcntl
import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from typing import IO

from ligate.tune.cache import outputs
from ligate.tune.cache.stopping import Stop
from ligate.tune.cache.store import Store, discard
from ligate.tune.config import templates
from ligate.tune.data import streams
from ligate.tune.data.datasets import Dataset
from ligate.tune.data.formats import FORMATS, split_records
from ligate.tune.errors import ToolError
from ligate.tune.run.plan import Command
from ligate_fs.errors import redact

_PIPE_SIZE = 1 << 20
_SMALLEST_PIPE = 1 << 16
_POLL_MILLISECONDS = 50
_FILL_SECONDS = 0.0004  # Most tools write a few kB at a time. Waking for each costs more than the tool's own work.
_LOG_BYTES = 8192
_LOG_LINES = 40
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|\(B)|[\x00-\x08\x0e-\x1f\x7f]")


class Tool(contextlib.ExitStack):
    """A context manager. The stream that `output` gives comes to its end only if the tool succeeded."""

    def __init__(self, command: Command, data: Dataset, store: Store, stop: Stop) -> None:
        super().__init__()
        self._command, self._data, self._store, self._stop = command, data, store, stop
        self._placeholders = templates.placeholders(command.template) & {*templates.FILES}
        self.pairs = "output1" in self._placeholders
        self._feeder: threading.Thread | None = None
        self._feeding_error: BaseException | None = None
        self._trickling = False

    def output(self) -> streams.Stream:
        """Start the tool."""
        self._stop.check()
        files = self._make_files() if self._placeholders else {}
        self._start(self._command.argv(files))
        if self._process.stdout is not None:
            return streams.stream_from(self._read)
        self._finish()
        names = ["output1", "output2"] if self.pairs else ["output"]
        for name in names:
            if not os.path.isfile(files[name]):
                raise self.failure(f"did not write {{{name}}}")
        first, *mates = (self.enter_context(outputs.open_url(files[name], None)) for name in names)
        return streams.stream_of(streams.interleave(first, *mates)) if mates else first

    def messages(self) -> str:
        """The last lines that the tool wrote to standard error, as plain text."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_BYTES, max(size - _LOG_BYTES, 0)).decode(errors="replace")
        return redact("\n".join(_TERMINAL_CODES.sub("", tail).rstrip().splitlines()[-_LOG_LINES:]))

    def failure(self, what: str) -> ToolError:
        if {"|", ">", "<", "&&", ";", ">>"} & set(self._command.template):
            what += " (no shell is involved: make each command of a pipe a stage)"
        return ToolError(self._command.stage.name, what, self.messages(), self._command.text)

    def _start(self, argv: list[str]) -> None:
        command = self._command
        self._log = self.enter_context(tempfile.TemporaryFile("ab+", 0))  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                argv,
                executable=command.search.program(argv[0]),
                cwd=command.search.folder,
                env=command.process_environment,
                stdin=subprocess.DEVNULL if self._placeholders & {*templates.INPUTS} else subprocess.PIPE,
                stdout=self._log if self._placeholders & {*templates.OUTPUTS} else subprocess.PIPE,
                stderr=self._log,
                bufsize=0,
                process_group=0,
            )
        except OSError as error:
            raise self.failure(f"could not start {shlex.quote(argv[0])}: {error.strerror}") from None
        self.callback(self._end)
        large = self._data.size > select.PIPE_BUF or self._data.inflated
        for pipe in filter(None, (self._process.stdin, self._process.stdout) if large else ()):
            with contextlib.suppress(OSError, AttributeError):  # a user's share of large pipes may be used up
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        if self._process.stdin is not None and large:
            self._feeder = threading.Thread(target=self._feed, args=[self._process.stdin], daemon=True)
            self._feeder.start()
        elif self._process.stdin is not None:
            self._feed(self._process.stdin)

    def _make_files(self) -> dict[str, str]:
        os.mkdir(folder := self._store.scratch(), 0o700)
        self.callback(discard, folder)
        data, produced = self._data, FORMATS[self._command.stage.format]
        files = {
            name: f"{folder}/{name}.{(data.kind if name in templates.INPUTS else produced).extension}"
            for name in self._placeholders
        }
        if "input" in files:
            with open(files["input"], "xb", buffering=0) as file:
                outputs.send(self._store, data, file.fileno(), level=1)
        if "input1" in files:
            if not data.splittable:
                raise ToolError(self._command.stage.name, "needs pairs, and got other data", "", self._command.text)
            with open(files["input1"], "xb") as first, open(files["input2"], "xb") as second:
                for batch in data.filled:
                    reads = split_records(FORMATS["fastq"], self._store.read(batch.body))
                    first.writelines(reads[::2])
                    second.writelines(reads[1::2])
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

    def _read(self, into: memoryview) -> int:
        assert self._process.stdout is not None
        if self._trickling:
            time.sleep(_FILL_SECONDS)
        self._wait_for(pipe := self._process.stdout.fileno())
        if count := os.readv(pipe, [into]):
            self._trickling = self._data.size > _PIPE_SIZE and count < min(len(into), _SMALLEST_PIPE)
        else:
            self._finish()
        return count

    def _wait_for(self, descriptor: int) -> None:
        ready = select.poll()
        ready.register(descriptor, select.POLLIN)
        while not ready.poll(_POLL_MILLISECONDS):
            self._stop.check()
        self._stop.check()

    def _finish(self) -> None:
        if self._process.returncode is None:
            # Popen.wait with a timeout sleeps in steps, which would double the time of a quick tool.
            with contextlib.suppress(AttributeError, OSError):
                self.callback(os.close, handle := os.pidfd_open(self._process.pid))
                self._wait_for(handle)
                self._kill_group()  # whatever it has left behind
        while self._process.poll() is None:
            self._stop.check()
            time.sleep(0.001)
        if self._feeding_error is not None:
            raise self._feeding_error
        if (status := self._process.returncode) not in self._command.stage.ok:
            killed = f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else ""
            raise self.failure(killed or f"failed with exit status {status}")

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

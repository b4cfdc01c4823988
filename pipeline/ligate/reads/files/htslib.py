"""Turning pieces of SAM or CRAM into BAM records with htslib.

It runs in a child process. That is the only way to hear its warnings, to keep it from the network by its environment
without changing ours, and to survive its crashing on a damaged file.
"""

import contextlib
import errno
import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import ligate_fs
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.cram_reference import SparseFasta
from ligate.runtime.scratch import scratch_folder
from ligate_fs.errors import InputError
from ligate_sink.reading.bam_stream import read_between
from ligate_sink.reading.inputs import InputFile

# Its input ends when its parent does, however that happens, and it then removes its folder.
_SERVER = """
import json, os, shutil, sys, pysam
pysam.set_verbosity(3)
try:
    for line in sys.stdin:
        try:
            pysam.view(*json.loads(line), catch_stdout=False)
        except pysam.SamtoolsError:
            os.write(2, b"\\nfailed\\n")
        else:
            os.write(2, b"\\ndone\\n")
finally:
    shutil.rmtree(os.getcwd())
"""
# htslib only warns of this, and carries on with the read unmapped.
_FATAL_WARNING = "unrecognized"
# Or glibc hands each container's buffers back to the kernel, and fetching them again takes a fifth of the time.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_FULL = 1 << 20  # htslib does not say why a write failed.

_threads = threading.local()


class Htslib:
    """A thread's child process and its folder. It serves many pieces, since starting takes as long as 100,000 reads."""

    def __init__(self) -> None:
        stack = contextlib.ExitStack()
        self._close = weakref.finalize(self, _close, os.getpid(), stack)
        self._owner = os.getpid()
        self._folder = stack.enter_context(scratch_folder("htslib"))
        self.fasta = SparseFasta(self._folder / "ref.fa")
        environment = (
            _KEEP_FREED_MEMORY | os.environ | dict.fromkeys(["REF_PATH", "REF_CACHE", "TMPDIR"], str(self._folder))
        )
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self._child = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVER],
                cwd=self._folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
            )
        )

    @staticmethod
    def of_thread() -> "Htslib":
        running: Htslib | None = getattr(_threads, "htslib", None)
        if running is None or running._owner != os.getpid() or running._child.poll() is not None:
            running = _threads.htslib = Htslib()
        return running

    def decode(
        self, name: str, pieces: Iterable[bytes], decoder: Decoder, options: Sequence[str] = ()
    ) -> Iterator[ReadBatch]:
        """The reads of the file that `pieces` make. `name` is the file to blame."""
        with (self._folder / "reads").open("wb") as file:
            file.writelines(pieces)
        output = self._folder / f"{secrets.token_hex(8)}.bam"
        try:
            self._view(name, "-u", "--no-PG", *options, "-o", output.name, "reads")
            bam = InputFile.open(ligate_fs.open_source(output))
            for records in read_between(bam.source, decoder.contigs, bam.body, bam.source.size << 16):
                yield decoder.decode(records.data, records.record_at)
        finally:
            output.unlink(missing_ok=True)

    def _view(self, name: str, *arguments: str) -> None:
        assert self._child.stdin and self._child.stdout
        lines = []
        try:
            with contextlib.suppress(BrokenPipeError):
                self._child.stdin.write(json.dumps(arguments).encode() + b"\n")
            for line in self._child.stdout:
                lines.append(line.decode(errors="replace").strip())
                if lines[-1] in ("done", "failed"):
                    break
            self._require_success(name, lines)
        except BaseException:  # It may be in the middle of a piece, or have met a damaged one.
            self._child.kill()
            self._close()
            raise

    def _require_success(self, name: str, lines: list[str]) -> None:
        if lines[-1:] == ["done"] and not any(_FATAL_WARNING in line for line in lines):
            return
        if shutil.disk_usage(self._folder.parent).free < _FULL:
            raise OSError(errno.ENOSPC, f"No space left for converting {name}; set TMPDIR", str(self._folder.parent))
        faults = [line for line in lines if line.startswith("[E:") or _FATAL_WARNING in line]
        fault = next(iter(faults or [line for line in lines[::-1] if line not in ("", "failed")]), "it is damaged")
        cause = (fault.partition("] ")[2] or fault).removesuffix("; treated as unmapped")
        hint = ". The reference is not the one it was made with" if "MD5" in cause else ""
        raise InputError(f"cannot read {name}: {cause}{hint}")


def _close(owner: int, stack: contextlib.ExitStack) -> None:
    if os.getpid() == owner:  # A forked copy leaves the child to its parent.
        stack.close()

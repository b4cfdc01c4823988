"""The calls to minibwa, and a process that lets all of a machine's workers share one loaded index.

minibwa loads an index into private memory, so only forked processes can share it. The server loads it once and forks
for each call. It imports little, so that it has no threads and its children cost almost no memory.
"""

import contextlib
import gc
import os
import pickle
import signal
import socketserver
import sys
import threading
import time
from array import array
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import minibwa

HIT_FIELDS = ("ref_start", "ref_end", "query_start", "query_end", "reverse", "mapq", "proper_pair", "is_supplementary")

_READS_AT_ONCE = 512  # A read in a repeat has up to 50 secondary hits, which are dropped.
_IDLE_SECONDS = 30
# At minibwa's default of 8, a pair that one base places in a segmental duplication often gets a MAPQ just under the
# caller's threshold of 20, where BWA gives it just over. The variants there would be lost.
_MISMATCH_PENALTY = 10

InsertSize = tuple[int, int, int, int]  # The mean, the standard deviation, and the bounds of a proper pair.


class RawHits(NamedTuple):
    """Primary and supplementary alignments, in the order of the reads."""

    reads: "array[int]"
    contigs: "array[int]"  # By their order in the index.
    fields: "array[int]"  # HIT_FIELDS, hit after hit.
    cigars: bytes  # A line for each, without clips.


class LoadedIndex:
    def __init__(self, prefix: str) -> None:
        self._index = minibwa.Index.load(prefix)
        self._numbers: dict[str | None, int] = {name: at for at, (name, _) in enumerate(self._index.contigs())}

    def contigs(self) -> list[tuple[str, int]]:
        return list(self._index.contigs())

    def map(self, text: bytes, insert_size: InsertSize | None) -> RawHits:
        """`text` has a line of name and a line of bases for each read. With an `insert_size`, they come in pairs."""
        options = minibwa.Opts()
        options.set_mismatch_penalty(_MISMATCH_PENALTY)
        if insert_size:
            options.set_pe_insert_size(*insert_size)
        lines = text.decode("latin-1").split("\n")
        reads, contigs, fields, cigars = array("q"), array("q"), array("q"), list[str]()
        for start in range(0, len(lines) // 2, _READS_AT_ONCE):
            own = lines[2 * start : min(2 * (start + _READS_AT_ONCE), len(lines) - 1)]
            names, bases = own[::2], [letters or "N" for letters in own[1::2]]  # It refuses an empty read.
            if insert_size:
                mates = names[::2], bases[::2], names[1::2], bases[1::2]
                found = list(chain(*map(minibwa.map_pair, repeat(self._index), repeat(options), *mates)))
            else:
                found = minibwa.map_many(self._index, options, names, bases)
            kept = []
            for read, hits in enumerate(found, start):
                for hit in hits:
                    if not hit.is_secondary:
                        reads.append(read)
                        kept.append(hit)
            contigs.extend([self._numbers[hit.contig] for hit in kept])
            fields.fromlist(list(chain.from_iterable(map(attrgetter(*HIT_FIELDS), kept))))
            cigars += [hit.cigar_string for hit in kept]
        return RawHits(reads, contigs, fields, "\n".join([*cigars, ""]).encode())


def python_command(*arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run `main` with these arguments."""
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()", *arguments]
    return command, os.environ | {"PYTHONPATH": search_path}


def main() -> None:
    action, *arguments = sys.argv[1:]
    if action == "build":
        _build(*arguments)
    else:
        _serve(*arguments)


def _build(fasta: str, prefix: str) -> None:
    # minibwa holds the interpreter while it builds, so this process waits for its input to close while a child builds.
    if not (child := os.fork()):
        minibwa.Index.build(fasta, prefix)
        return

    def end_with_parent() -> None:
        os.read(0, 1)
        os.kill(child, signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    sys.exit(os.waitpid(child, 0)[1] != 0)


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = request_queue_size = 4096
    timeout = 0.2


def _serve(prefix: str, address: str) -> None:
    """Until nobody is connected, and either the process that started it has gone or it has been idle for a while."""
    starter, index = os.getppid(), LoadedIndex(prefix)
    gc.freeze()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(EOFError, ConnectionError, pickle.UnpicklingError):  # The worker has gone.
                method, *arguments = pickle.load(self.rfile)
                result = getattr(index, method)(*arguments)
                self.wfile.write(pickle.dumps((result, time.process_time())))

    with _Server(address, Handler) as server:
        print("ready", flush=True)
        busy_at = time.monotonic()
        while server.active_children or (os.getppid() == starter and time.monotonic() < busy_at + _IDLE_SECONDS):
            server.handle_request()
            busy_at = time.monotonic() if server.active_children else busy_at
            server.service_actions()
        Path(address).unlink(missing_ok=True)

"""The child process of io.ligate.LigateFileSystem. It serves calls until its standard input closes."""

import contextlib
import fcntl
import logging
import os
import signal
import sys

from ligate_fs.adapter.mount import mount
from ligate_fs.adapter.server import Server
from ligate_fs.adapter.wire import ProtocolError

PIPE_BYTES = 1 << 20
CLEAN_UP_SECONDS = 10


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # Ctrl-C in a Spark shell reaches the whole process group, and only cancels the running job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    # Private copies, so that neither a stray print nor a credential helper can touch the conversation.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for pipe in calls, replies:
        with contextlib.suppress(AttributeError, OSError):  # Linux only, and within a quota for each user.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    server = Server(replies, mount)
    status = 1
    try:
        server.serve(calls)
        status = 0
    except (ProtocolError, OSError) as error:
        print(error, file=sys.stderr)
    finally:
        signal.alarm(CLEAN_UP_SECONDS)
        server.release_all()
        # Calls still running belong to a JVM that is gone, and must stop as they would have stopped inside it.
        os._exit(status)


main()

"""An in-memory S3 store on loopback, for demos and tests. It is moto, in a child process."""

import importlib.util
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ligate_fs.errors import LigateError
from ligate_fs.loop import run
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings


@dataclass(frozen=True)
class EmbeddedStore:
    endpoint_url: str
    key: str = "ligate-test"
    secret: str = "ligate-test"

    @property
    def options(self) -> dict[str, Any]:
        """Storage options that reach this store."""
        return {"endpoint_url": self.endpoint_url, "key": self.key, "secret": self.secret}

    @property
    def environ(self) -> dict[str, str]:
        """The same, as environment variables."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint_url,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def make_bucket(self, name: str) -> None:
        run(open_store(Settings.parse(self.options)).create_bucket(name))


@contextmanager
def embedded_store() -> Iterator[EmbeddedStore]:
    """Returns at once: the port is already open, and the first request waits while the server loads."""
    if not all(importlib.util.find_spec(name) for name in ("moto", "flask", "flask_cors")):
        raise LigateError("the embedded store needs the demo extra: in ligate's folder, run pip install '.[demo]'")
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        store = EmbeddedStore(f"http://127.0.0.1:{listener.getsockname()[1]}")
        server = subprocess.Popen(
            [sys.executable, "-m", "ligate_fs.stores.embedded", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env={name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | store.environ,
            start_new_session=True,
        )
    with server:
        try:
            yield store
        finally:
            server.kill()


def _serve(descriptor: int) -> None:
    """Serve until standard input closes, which it does however the parent ends."""
    import logging
    import threading

    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True, fd=descriptor)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))

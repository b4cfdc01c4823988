"""The page's server. It starts programs, so it listens on loopback only, and wants its token and its own origin."""

import contextlib
import hmac
import importlib.resources
import json
import logging
import mimetypes
import os
import secrets
import urllib.parse
from collections.abc import Callable, Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ligate.tune.cache.store import decode_record, discard, encode_record
from ligate.tune.data.datasets import key_of
from ligate.tune.web.queries import QUERIES, download
from ligate.tune.web.session import ACTIONS, Session
from ligate.tune.web.state import Json, failure
from ligate_fs.errors import InputError

_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Transfer-Encoding": "chunked",  # A download that breaks off then never passes for a whole one.
}
_POLL_SECONDS = 10
_MAX_BODY = 1 << 20

logger = logging.getLogger(__name__)


def serve(session: Session, port: int | None, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. `announce` is given the page's address, which holds the token."""
    # The address is kept, so that open tabs and bookmarks work after a restart.
    file = Path(session.tuner.home, f"address-{key_of(session.tuner.file, os.getuid())[:16]}")
    is_ours = file.exists() and file.stat().st_uid == os.getuid()
    last = (is_ours and decode_record(file.read_text(errors="replace"))) or [0, secrets.token_urlsafe(24)]
    with _listening([last[0], 0] if port is None else [port]) as server:
        server.session, server.token = session, last[1]
        if not is_ours or port is not None or last[0] == 0:
            discard(str(file))
            with open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as saved:
                saved.write(encode_record([server.server_port, server.token]))
        try:
            with contextlib.suppress(KeyboardInterrupt):
                announce(f"http://127.0.0.1:{server.server_port}/?token={server.token}")
                server.serve_forever()
        finally:
            session.state.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
    session: Session
    token: str

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.info("a request ended early", exc_info=True)


def _listening(ports: list[int]) -> _Server:
    try:
        return _Server(("127.0.0.1", ports[0]), _Handler)
    except OSError as error:
        if not ports[1:]:
            raise InputError(f"cannot listen on port {ports[0]}: {error.strerror}") from None
        return _listening(ports[1:])


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def do_GET(self) -> None:
        if (path := self._admitted()) == "/output":
            try:
                name, chunks = download(self.server.session.tuner, _object(self._query.get("result", "")))
            except Exception as error:
                return self._refuse(HTTPStatus.CONFLICT, failure(error)["message"])
            self._answer("application/octet-stream", chunks, {"Content-Disposition": f"attachment; filename={name}"})
        elif path is not None:
            files = {
                f"/static/{file.name}": file for file in (importlib.resources.files(__package__) / "page").iterdir()
            }
            files["/"] = files["/static/index.html"]
            if path == "/static/plotly.js":
                files[path] = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
            if path not in files:
                return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
            self._answer(mimetypes.guess_type(files[path].name)[0] or "text/plain", [files[path].read_bytes()])

    def do_POST(self) -> None:
        """Every answer has the state's changes since the revision `since`; an `answer` or an `error` may come too."""
        if (path := self._admitted()) is None:
            return None
        name, session, size = path.removeprefix("/api/"), self.server.session, self.headers["Content-Length"] or ""
        if name not in ("state", *ACTIONS, *QUERIES):
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such call.")
        try:
            body = _object(self.rfile.read(min(abs(int(size)), _MAX_BODY)))
            since = int(body.get("since", 0))
        except (ValueError, TypeError):
            return self._refuse(HTTPStatus.BAD_REQUEST, "Expected a JSON object.")
        try:
            reply: Json = {"answer": QUERIES[name](session.tuner, body)} if name in QUERIES else {}
            reply |= {"answer": getattr(session, name)(body)} if name in ACTIONS else {}
        except Exception as error:
            reply = {"error": failure(error)}
        reply |= session.state.since(since, _POLL_SECONDS * (name == "state"))
        return self._answer("application/json", [json.dumps(reply).encode()])

    def log_message(self, format: str, *args: Any) -> None:
        """Requests hold the token, so they are not logged."""

    def _admitted(self) -> str | None:
        """The path, or None if the request has been refused."""
        url, host = urllib.parse.urlsplit(self.path), self.headers["Host"] or ""
        self._query = dict(urllib.parse.parse_qsl(url.query))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or self._query.get("token", "")
        # The scripts and styles are the same for everyone, and a browser sends no token for them.
        is_open = self.command == "GET" and url.path.startswith("/static/")
        # Any port will do, for the sake of SSH tunnels. Any other name would be a site that points its DNS here.
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            self._refuse(HTTPStatus.FORBIDDEN, "This server answers only as 127.0.0.1 or localhost.")
        elif self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._refuse(HTTPStatus.FORBIDDEN, "Requests from other sites are refused.")
        elif not is_open and not hmac.compare_digest(token.encode(errors="replace"), self.server.token.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the address that `ligate tune serve` printed, with its token.")
        else:
            return url.path
        return None

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._answer("text/plain; charset=utf-8", [reason.encode()], {"Connection": "close"}, status)

    def _answer(self, kind: str, chunks: Iterable[bytes], headers: Json | None = None, status: int = 200) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.writelines([b"%x\r\n" % len(chunk), chunk, b"\r\n"])
        self.wfile.write(b"0\r\n\r\n")


def _object(text: str | bytes) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(text), dict):
            return body
    raise InputError("expected a JSON object")

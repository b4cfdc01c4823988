"""A loopback server that says what a test tells it to, for what only real services do."""

import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Heard:
    method: str
    target: str
    headers: Message
    body: bytes | None = None
    """None if the request was answered before its body was read."""


def s3_error(status, code, **headers):
    return status, headers, f"<Error><Code>{code}</Code><Message>as scripted</Message></Error>".encode()


@contextmanager
def scripted(answers, certificate=None):
    """Yields the endpoint's URL and what it has heard. `answers` is a list or a function of the request.

    An answer is (status, headers, body). A redirect is sent without reading the request's body, as AWS does it.
    """
    heard = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle_expect_100(self):
            return True

        def answer(self):
            heard.append(request := Heard(self.command, self.path, self.headers))
            status, headers, body = answers(request) if callable(answers) else answers.pop(0)
            if status // 100 != 3:
                if "expect" in self.headers:
                    super().handle_expect_100()
                request.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response_only(status)
            usual = {"etag": '"e"', "last-modified": formatdate(1e9, usegmt=True), "date": formatdate(usegmt=True)}
            for name, value in {**usual, "content-length": len(body), "connection": "close", **headers}.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, request, client_address):
            """Clients hang up on bodies that they do not want."""

    with Server(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{'https://localhost' if certificate else 'http://127.0.0.1'}:{server.server_port}", heard
        server.shutdown()


def file_answer(data, request, **headers):
    """What a web server that honours Range answers."""
    if "range" not in request.headers:
        return 200, headers, data
    first, last = request.headers["range"].removeprefix("bytes=").split("-")
    part = data[int(first) : int(last) + 1 if last else None]
    if not part:
        return 416, {**headers, "content-range": f"bytes */{len(data)}"}, b""
    return 206, {**headers, "content-range": f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}"}, part

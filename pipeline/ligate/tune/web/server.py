"""The page's server. It starts programs, so it listens on loopback only, and wants its token and its own origin."""

import asyncio
import contextlib
import hmac
import importlib.util
import json
import secrets
import signal
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web

from ligate.tune.cache import outputs
from ligate.tune.tuner import Tuner
from ligate.tune.web.session import Json, Session, failure
from ligate_fs.errors import InputError, LigateError

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_PAGE = Path(__file__).parent / "page"
_CALLS = frozenset(
    ("describe", "run", "sweep", "stop_sweep", "history", "annotate", "baseline", "compare", "follow", "check")
) | {"export", "gc", "everything"}
_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_LINES = "application/x-ndjson"


def serve(
    tuner: Tuner,
    port: int = 0,
    settings: Mapping[str, object] | None = None,
    sample: int | None = None,
    seed: int = 0,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve until Ctrl-C. `announce` is given the page's address, which holds the token."""
    session = Session(tuner, settings or {}, sample, seed)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
    if tuner.pipeline.samples_regions:
        threading.Thread(target=_load_caller, daemon=True).start()
    with listener, ThreadPoolExecutor(32) as threads:
        asyncio.run(_Server(session, listener, threads).serve(announce))


def _load_caller() -> None:
    """So that the first changed threshold does not wait for the caller's code."""
    importlib.import_module("ligate.tune.germline.stages").load_genotyper()


class _Server:
    def __init__(self, session: Session, listener: socket.socket, threads: ThreadPoolExecutor) -> None:
        self._session, self._listener, self._threads = session, listener, threads
        self._token = secrets.token_urlsafe(24)

    async def serve(self, announce: Callable[[str], None]) -> None:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._admit(request)
            return await handler(request)

        app = web.Application(middlewares=[guard])
        app.on_response_prepare.append(_add_headers)
        plotly = importlib.util.find_spec("plotly")
        assert plotly and plotly.origin
        app.router.add_get("/", _file(_PAGE / "index.html"))
        app.router.add_get("/static/plotly.js", _file(Path(plotly.origin).parent / "package_data" / "plotly.min.js"))
        app.router.add_static("/static", _PAGE)
        app.router.add_get("/output", self._download)
        app.router.add_post("/api/{call}", self._call)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        ended = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, ended.set)
        try:
            await web.SockSite(runner, self._listener).start()
            announce(f"http://127.0.0.1:{self._listener.getsockname()[1]}/?token={self._token}")
            await ended.wait()
        finally:
            await asyncio.to_thread(self._session.close)
            await runner.cleanup()

    def _admit(self, request: web.Request) -> None:
        # Any port will do, for the sake of SSH tunnels. Any other name would be a site that points its DNS here.
        if request.host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise web.HTTPForbidden(text="This server answers only as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{request.host}") != f"http://{request.host}":
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        given = request.headers.get("Authorization", "").removeprefix("Bearer ") or request.query.get("token", "")
        # The scripts and styles are the same for everyone, and a browser sends no token for them.
        if not request.path.startswith("/static/") and not hmac.compare_digest(
            given.encode(errors="replace"), self._token.encode()
        ):
            raise web.HTTPForbidden(text="Open the address that `ligate tune serve` printed, with its token.")

    async def _call(self, request: web.Request) -> web.StreamResponse:
        """Answers with lines of JSON: any number of events, then one of done, error and stopped."""
        if (name := request.match_info["call"]) not in _CALLS:
            raise web.HTTPNotFound
        body, loop = _object(await request.read()), asyncio.get_running_loop()
        events: asyncio.Queue[tuple[bytes, bool]] = asyncio.Queue()

        def emit(event: Json, last: bool = False) -> None:
            with contextlib.suppress(RuntimeError):  # the server has ended
                loop.call_soon_threadsafe(events.put_nowait, (json.dumps(event).encode() + b"\n", last))

        def work() -> None:
            try:
                emit(getattr(self._session, name)(body, emit) | {"event": "done"}, last=True)
            except Exception as error:
                emit(failure(error), last=True)

        self._threads.submit(work)
        line, last = await events.get()
        if last:
            return web.Response(body=line, content_type=_LINES)
        response = web.StreamResponse(headers={"Content-Type": _LINES})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await response.write(line)
            while not last:
                line, last = await events.get()
                await response.write(line)
        return response

    async def _download(self, request: web.Request) -> web.StreamResponse:
        tuner, loop = self._session.tuner, asyncio.get_running_loop()
        try:
            result = await loop.run_in_executor(
                self._threads, self._session.stored, _object(request.query.get("run", "{}"))
            )
            data = await loop.run_in_executor(self._threads, tuner.data, result)
        except (LigateError, OSError) as error:
            raise web.HTTPConflict(text=str(error)) from None
        extension = data.kind.extension if data.splittable or data.format == "bam" else "txt"
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Disposition": f"attachment; filename=output.{extension}",
        }
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        chunks = outputs.chunks(tuner.store, data)
        with contextlib.suppress(ConnectionError):
            while (chunk := await loop.run_in_executor(self._threads, next, chunks, None)) is not None:
                await response.write(chunk)
        return response


def _object(text: str | bytes) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(text), dict):
            return body
    raise web.HTTPBadRequest(text="Expected a JSON object.")


def _file(path: Path) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(path)

    return handle


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)

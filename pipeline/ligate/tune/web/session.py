"""What the page can ask of a `Tuner`. Each call blocks, takes and gives JSON values, and knows nothing of HTTP.

A run's events go only to the call that started it, so two configurations can never mix. A newer call from the same
tab stops the older one.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ligate.tune.analysis import comparing, views
from ligate.tune.cache.cleanup import store_size
from ligate.tune.cache.history import describe
from ligate.tune.errors import SettingError, Stopped, ToolError
from ligate.tune.project import Request
from ligate.tune.run.results import Progress, Result
from ligate.tune.tuner import Tuner
from ligate_fs.errors import InputError, LigateError

Json = dict[str, Any]
Emit = Callable[[Json], None]

_FIRST_NEWS = 0.02
_BETWEEN_NEWS = 0.15


class Session:
    def __init__(self, tuner: Tuner, settings: Mapping[str, object], sample: int | None, seed: int) -> None:
        self.tuner = tuner
        pipeline, head = tuner.pipeline, tuner.log.head()
        self._start = Request(
            pipeline, pipeline.settle(settings), sample or (10 if pipeline.samples_regions else 2000), seed
        )
        if pipeline.format == "bytes" and not pipeline.samples_regions:
            self._start = replace(self._start, sample=None)
        if (
            head and head.text == pipeline.text and not settings and sample is None
        ):  # go on where the last session ended
            run = next((run for run in head.runs if run.sample), None)
            self._start = replace(self._start, settings=head.provenance["values"])
            self._start = replace(self._start, sample=run.sample, seed=run.seed) if run else self._start
        self._lock, self._order = threading.Lock(), threading.Lock()
        self._current: dict[str, tuple[int, threading.Event]] = {}
        self._everything: Json = {"state": "none"}
        self._everything_thread: threading.Thread | None = None
        self._pause = threading.Event()

    def close(self) -> None:
        self._pause.set()
        for _, cancel in list(self._current.values()):
            cancel.set()
        if self._everything_thread is not None:
            self._everything_thread.join()

    def describe(self, body: Json, emit: Emit) -> Json:
        pipeline = self.request(body).pipeline
        stages = [
            {
                "name": stage.name,
                "help": stage.help,
                "split": stage.split,
                "builtin": stage.builtin,
                "parameters": list(map(vars, stage.parameters.values())),
            }
            for stage in pipeline.stages
        ]
        start = {"settings": self._start.settings, "sample": self._start.sample, "seed": self._start.seed}
        return {
            "file": self.tuner.name,
            "inputs": pipeline.inputs,
            "stages": stages,
            "start": start,
            "text": pipeline.text,
        }

    def run(self, body: Json, emit: Emit) -> Json:
        cancel = self._supersede("run", body)
        request = self.request(body)
        request.pipeline.settle(request.settings)
        self.tuner.force(_field(body, "force", list, []))
        with _News(self.tuner, request, emit) as listen:
            result = self.tuner.submit(replace(request, listen=listen, cancel=cancel))
        return self._outcome(result)

    def sweep(self, body: Json, emit: Emit) -> Json:
        request = replace(self.request(body), cancel=self._supersede("sweep", body))
        axes = {name: _field(body["axes"], name, list, []) for name in _field(body, "axes", dict, {})}
        for point in comparing.sweep(self.tuner, request, axes):
            emit({"event": "point", **point})
        return {}

    def stop_sweep(self, body: Json, emit: Emit) -> Json:
        self._supersede("sweep", body)
        return {}

    def history(self, body: Json, emit: Emit) -> Json:
        versions = {version.number: version for version in self.tuner.history()}
        text = self.tuner.pipeline.text
        listed = [
            {name: value for name, value in vars(version).items() if name != "text"}
            | {
                "runs": list(map(vars, version.runs)),
                "label": describe(version, versions.get(version.parent or 0)),
                "same_file": version.text == text,
            }
            for version in versions.values()
        ]
        return {"versions": listed, "stored": store_size(self.tuner)}

    def annotate(self, body: Json, emit: Emit) -> Json:
        version = _field(body, "version", int, 0)
        self.tuner.annotate(version, name=_field(body, "name", str, None), note=_field(body, "note", str, None))
        if "pinned" in body:
            self.tuner.pin(version, _field(body, "pinned", bool, True))
        return {}

    def baseline(self, body: Json, emit: Emit) -> Json:
        """Another version's view on the same records."""
        request, version = self.request(body), self.tuner.log.version(_field(body, "version", int, 0))
        return vars(self.tuner.view(comparing.on_records(self.tuner, version, request.sample, request.seed)[0]))

    def compare(self, body: Json, emit: Emit) -> Json:
        return self.tuner.compare(_field(body, "before", int, 0), _field(body, "after", int, 0))

    def follow(self, body: Json, emit: Emit) -> Json:
        return self.tuner.follow(self.stored(body), _field(body, "name", str, ""))

    def check(self, body: Json, emit: Emit) -> Json:
        request = self.request(body)
        return {
            "verdicts": comparing.check_splits(self.tuner, replace(request, sample=min(request.sample or 300, 300)))
        }

    def export(self, body: Json, emit: Emit) -> Json:
        if (kind := _field(body, "kind", str, "")) == "krona":
            return {"text": self.tuner.krona(self.stored(body))}
        return {"text": self.tuner.export(_field(body, "version", int, 0), kind)}

    def gc(self, body: Json, emit: Emit) -> Json:
        return vars(self.tuner.gc(_field(body, "max_size", str, "0")))

    def everything(self, body: Json, emit: Emit) -> Json:
        """Start, pause or look at the one full run, which goes on when its tab is closed."""
        action = _field(body, "action", str, "status")
        if action == "status":
            return self._everything
        request = replace(self.request(body), sample=None) if action == "start" else None
        with self._lock:
            self._pause.set()
            if self._everything_thread is not None:
                self._everything_thread.join()
            if request is not None:
                self._pause = threading.Event()
                self._everything = {"state": "running", "request": body}
                self._everything_thread = threading.Thread(
                    target=self._run_everything, args=[request, body, self._pause]
                )
                self._everything_thread.start()
        return self._everything

    def request(self, body: Json) -> Request:
        """`base` is a version whose pipeline file stands in for today's."""
        base = _field(body, "base", int, None)
        pipeline = self.tuner.pipeline if base is None else self.tuner.request_for(base).pipeline
        return Request(pipeline, _field(body, "settings", dict, {}), body.get("sample"), _field(body, "seed", int, 0))

    def stored(self, body: Json) -> Result:
        return self.tuner.submit(replace(self.request(body), recorded=False, need_data=True))

    def _run_everything(self, request: Request, body: Json, pause: threading.Event) -> None:
        def update(news: Json) -> None:
            with self._order:
                if pause is self._pause:
                    self._everything = self._everything | news

        try:
            output = _field(body, "output", str, "") or None
            with _News(self.tuner, request, lambda progress: update({"progress": progress})) as listen:
                result = self.tuner.submit(replace(request, listen=listen, cancel=pause), output)
            update({"state": "done", **self._outcome(result)})
        except Stopped:
            update({"state": "paused"})
        except Exception as error:
            update({"state": "failed", **failure(error)})

    def _outcome(self, result: Result) -> Json:
        estimate = result.estimate(self.tuner.resources.count)
        return {"result": result.to_json(), "view": vars(self.tuner.view(result)), "estimate": estimate}

    def _supersede(self, what: str, body: Json) -> threading.Event:
        """Calls may overtake each other on the way, so the tab numbers them."""
        slot, serial, cancel = f"{what} {body.get('tab')}", _field(body, "serial", int, 0), threading.Event()
        with self._order:
            earlier_serial, earlier = self._current.get(slot, (0, cancel))
            if serial < earlier_serial:
                raise Stopped("the run was stopped")
            self._current[slot] = serial, cancel
        if earlier is not cancel:
            earlier.set()
        return cancel


class _News:
    """Passes on a run's latest progress, at a pace that leaves the cores to the run. A quick run sends none."""

    def __init__(self, tuner: Tuner, request: Request, emit: Emit) -> None:
        self._store, self._display, self._emit = tuner.store, request.pipeline.display, emit
        self._latest: queue.SimpleQueue[Progress | None] = queue.SimpleQueue()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Callable[[Progress], None]:
        return self._listen

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._latest.put(None)

    def _listen(self, progress: Progress) -> None:
        self._latest.put(progress)
        if self._thread.ident is None:
            self._thread.start()

    def _report(self) -> None:
        pause = _FIRST_NEWS
        while not self._ended.wait(pause):
            progress = self._latest.get()
            while not self._latest.empty():
                progress = self._latest.get()
            if progress is None:
                return
            began, view = time.monotonic(), None
            with contextlib.suppress(LigateError, OSError):  # the run itself tells of what is wrong
                view = progress.output and views.summarise(self._store, progress.output, self._display)
            stages = [dict(vars(report)) for report in progress.stages]
            counts = {"activity": progress.activity, "done": progress.done, "total": progress.total}
            if not self._ended.is_set():
                self._emit({"event": "progress", **counts, "stages": stages, "view": view and vars(view)})
            pause = max(_BETWEEN_NEWS, 4 * (time.monotonic() - began)) if view else _FIRST_NEWS


def failure(error: Exception) -> Json:
    if isinstance(error, Stopped):
        return {"event": "stopped"}
    if isinstance(error, ToolError):
        stage, what, lines, command = error.args[:4]
        notes = getattr(error, "__notes__", [])
        details = {"stage": stage, "lines": lines, "command": command, "notes": notes}
        return {"event": "error", "message": f"Stage {stage} {what}", **details}
    if isinstance(error, SettingError):
        return {"event": "error", "message": str(error), "parameter": error.args[0], "reason": error.args[1]}
    is_expected = isinstance(error, LigateError | OSError)
    return {"event": "error", "message": str(error) if is_expected else f"internal error: {error!r}"}


def _field(body: Json, name: str, kind: type, default: Any) -> Any:
    if (value := body.get(name)) is None:
        return default
    if type(value) is not kind:
        raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
    return value

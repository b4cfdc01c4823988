"""What the page can ask of a `Tuner`. It knows nothing of HTTP.

Actions change the state and return at once. Queries name a stored result, by its version, sample and seed, and change
nothing. So whatever is shown, downloaded or exported belongs to one result, however the files have changed since.
"""

import contextlib
import importlib
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, replace
from typing import Any

from ligate.tune.analysis import comparing, views
from ligate.tune.analysis.records import Reader
from ligate.tune.cache import outputs
from ligate.tune.cache.cleanup import store_size
from ligate.tune.cache.history import describe
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.data.datasets import key_of
from ligate.tune.project import Request
from ligate.tune.run.results import Progress, Result, region_texts
from ligate.tune.tuner import Tuner
from ligate.tune.web.state import Job, Json, State
from ligate_fs import paths
from ligate_fs.errors import InputError, LigateError

ACTIONS = ("run", "stop", "sweep", "everything", "annotate", "gc")
QUERIES = ("compare", "follow", "check", "export")

_IDLE = {"phase": "none"}
_FIRST_NEWS = 0.02
_BETWEEN_NEWS = 0.15


class Session:
    def __init__(self, tuner: Tuner, request: Request, given: Collection[str]) -> None:
        """It goes on where the last session ended, but for those of `request`'s settings, sample and seed `given`."""
        self.tuner, self._pipeline = tuner, request.pipeline
        tuner.may_repeat_everything = False
        asked = {"settings": self._pipeline.values(request.settings), "sample": request.sample, "seed": request.seed}
        saved = tuner.database.recall(f"page {tuner.database.pipeline}") or {"config": self._first_config(request)}
        config = saved["config"] | {name: asked[name] for name in given}
        config |= {"base": None, "version": None} if given else {}
        self._full_text: str = saved.get("full_text", "")
        jobs = {name: saved.get(name, _IDLE) for name in ("run", "baseline", "sweep", "full")}
        jobs = {name: job | {"phase": job["phase"].replace("running", "stopped")} for name, job in jobs.items()}
        self.state = State({"pipeline": self._outline(), "config": config, "shown": None, **self._history(), **jobs})
        if self._pipeline.samples_regions:  # so that the first changed threshold does not wait for the caller's code
            threading.Thread(target=importlib.import_module, args=["ligate.tune.germline.runner"], daemon=True).start()

    def run(self, body: Json) -> None:
        """Make `config` the page's, and show its result. Only if it is `asked` for may that be a run on everything."""
        given, force = _field(body, "config", dict, self.state["config"]), _field(body, "force", list, [])
        config = {name: _field(given, name, int, None) for name in ("sample", "base", "version")}
        config |= {"settings": _field(given, "settings", dict, {}), "seed": _field(given, "seed", int, 0)}
        if config == self.state["config"] and self.state["run"]["phase"] == "running" and not body.get("asked"):
            return
        with self.state.lock:
            try:
                self._pipeline = pipeline = self.tuner.pipeline if config["base"] is None else self._file_of(config)
            except (LigateError, OSError) as error:
                self.state.update(config=config)
                return self._start("run", {}, lambda _, error=error: _raise(error))  # type: ignore[misc]
            dropped = [name for name in config["settings"] if name not in pipeline.parameters]
            config["settings"] = _changed_only(pipeline, config["settings"])
            request = Request(pipeline, config["settings"], config["sample"], config["seed"])
            self.tuner.force(request, force)
            if config["sample"] is None:
                request = replace(request, need_data=bool(body.get("asked")), may_run=bool(body.get("asked")))
            self.state.update(config=config, **({"pipeline": self._outline()} if self._is_new(pipeline) else {}))
            self._start("run", {"dropped": dropped}, lambda job: self._show(job, request, config))

    def stop(self, body: Json) -> None:
        self.state.stop(_field(body, "job", str, "run"))

    def sweep(self, body: Json) -> None:
        request, axes = self._request(), _field(body, "axes", list, [])
        texts = [(_field(axis, "name", str, ""), _field(axis, "text", str, "")) for axis in axes]
        points = comparing.sweep_points(request, [(name, comparing.split_values(text)) for name, text in texts])

        def work(job: Job) -> None:
            for point in comparing.sweep(self.tuner, replace(request, cancel=job.cancel), points):
                job.publish({"points": [*self.state["sweep"]["points"], point]})

        about = {"axes": axes, "first": points[0], "count": len(points), "points": [], "stale": False}
        self._start("sweep", about | {"context": self._sweep_context(request, points[0])}, work)

    def everything(self, body: Json) -> Json | None:
        """Start the run on everything, or `resume` it. It goes on when its tab is closed."""
        if body.get("resume") and self.state["full"]["phase"] != "none":
            about, pipeline = self.state["full"], self.tuner.parse(self._full_text)
        else:
            pipeline, output, shown = self._pipeline, _field(body, "output", str, "").strip(), self.state["shown"]
            about = {"config": self.state["config"], "file": self.state["pipeline"]["digest"]}
            about |= {"output": output and pipeline.locate(output), "replace": _field(body, "replace", bool, False)}
            about["sampled"] = shown and {name: shown[name] for name in ("result", "extrapolated", "figures")}
        request, output = Request(pipeline, about["config"]["settings"], None, about["config"]["seed"]), about["output"]
        if output:
            self.tuner.check_outputs(pipeline, request.settings, [output])
            if not (about["replace"] or body.get("resume")) and self._exists(output):
                return {"exists": output}

        def work(job: Job) -> None:
            with self._reporting(job, pipeline) as listen:
                result = self.tuner.submit(replace(request, need_data=True, listen=listen, cancel=job.cancel))
            job.publish({"outcome": self._outcome(result)})
            if output and not about["replace"] and self._exists(output):
                raise InputError(f"{output} has appeared in the meantime, and was left as it is")
            if output:
                self.tuner.write(result, output)

        self._full_text = pipeline.text
        self._start("full", about, work)
        self._save()
        return None

    def annotate(self, body: Json) -> None:
        version = _field(body, "version", int, 0)
        self.tuner.annotate(version, name=_field(body, "name", str, None), note=_field(body, "note", str, None))
        if "pinned" in body:
            self.tuner.pin(version, _field(body, "pinned", bool, True))
            self._find_baseline()
        self._save()

    def gc(self, body: Json) -> None:
        self.tuner.gc(0)
        self._save()

    def compare(self, body: Json) -> Json:
        old, new = (self.tuner.database.version(_field(body, side, int, 0)) for side in ("before", "after"))
        return comparing.compare(self.tuner, old, new, _field(body, "sample", int, None), _field(body, "seed", int, 0))

    def follow(self, body: Json) -> Json:
        return self.tuner.follow(self._result(body), _field(body, "name", str, ""))

    def check(self, body: Json) -> Json:
        request = self._request()
        return comparing.check_splits(self.tuner, replace(request, sample=min(request.sample or 300, 300)))

    def export(self, body: Json) -> Json:
        result, kind = self._result(body), _field(body, "kind", str, "")
        if kind == "krona":
            return {"text": self.tuner.krona(result)}
        sample = result.sample if result.is_sample else None
        return {"text": self.tuner.export(result.version or 0, kind, sample=sample, seed=result.seed)}

    def download(self, body: Json) -> tuple[str, Iterator[bytes]]:
        """A file's name and its content."""
        result, store = self._result(body), self.tuner.store

        def name() -> str:
            data = self.tuner.data(result)
            first, *_ = (store.read(blob)[:2] for blob in data.content) if data.content else [b""]
            kind = Reader(self.tuner, result.pipeline, data).kind
            return f"v{result.version}.{kind.extension}" + ".gz" * (first == b"\x1f\x8b" and kind.name != "bam")

        return self.tuner.reading([result], name), outputs.chunks(store, self.tuner.data(result))

    def _show(self, job: Job, request: Request, config: Json) -> None:
        version = config["version"] and self.tuner.database.version(config["version"])
        changed = self.tuner.changes_since(version) if version else []
        if changed:  # It cannot be run again, so it is shown on records that it has run on.
            run = version.run_on(request.sample, request.seed) or version.runs[0]
            result = self.tuner.result_of(version, run.sample, run.seed)
            config = config | {"sample": run.sample, "seed": run.seed}
        else:
            with self._reporting(job, request.pipeline) as listen:
                result = self.tuner.submit(replace(request, listen=listen, cancel=job.cancel))
            config = config | {"version": None}
        shown = self._outcome(result) | {"changed": changed}
        first = self.state["sweep"].get("first")
        context = first and not changed and self._sweep_context(request, first)
        with self.state.lock:
            sweep = self.state["sweep"]
            if first and sweep["first"] is first:
                sweep = sweep | {"stale": context != sweep["context"]}
            job.publish({"phase": "done"}, shown=shown, config=config, sweep=sweep)
        self._find_baseline()

    def _find_baseline(self) -> None:
        """The view of the latest pinned version, on the same records as the result that is shown."""
        result = (self.state["shown"] or {}).get("result")
        pinned = result and self.tuner.database.latest_pinned(but=result["version"])

        def work(job: Job) -> None:
            if result and pinned:
                other = self.tuner.result_of(pinned, result["sample"], result["seed"], job.cancel)
                job.publish({"version": pinned.number, "view": vars(self.tuner.view(other))})

        if pinned or self.state["baseline"].get("of"):
            self.state.start("baseline", {"of": result and pinned and result["key"]}, work, lambda: None)

    def _outcome(self, result: Result) -> Json:
        view, version = self.tuner.view(result), self.tuner.database.version(result.version or 0)
        regions = self.tuner.sampled_regions(result.key) if result.pipeline.samples_regions else None
        return {
            "result": result.to_json(),
            "view": vars(view),
            "figures": view.figures,
            "extrapolated": views.extrapolate(result, view),
            "estimate": result.estimate(self.tuner.resources),
            "provenance": version.provenance | {"created": version.created},
            "regions": region_texts(regions),
        }

    @contextlib.contextmanager
    def _reporting(self, job: Job, pipeline: Pipeline) -> Iterator[Callable[[Progress], None]]:
        """Publishes a run's latest progress, at a pace that leaves the cores to the run. A quick run has none."""
        news, ended = dict[str, Progress](), threading.Event()

        def report() -> None:
            pause = _FIRST_NEWS
            while not ended.wait(pause):
                if progress := news.pop("latest", None):
                    began, view = time.monotonic(), None
                    with contextlib.suppress(LigateError, OSError):  # the run itself tells of what is wrong
                        if progress.output:
                            reader = Reader(self.tuner, pipeline, progress.output)
                            view = vars(views.summarise(reader, pipeline.display))
                    counts = {"activity": progress.activity, "done": progress.done, "total": progress.total}
                    job.publish({"progress": counts | {"stages": list(map(asdict, progress.stages)), "view": view}})
                    pause = max(_BETWEEN_NEWS, 4 * (time.monotonic() - began)) if view else _FIRST_NEWS

        threading.Thread(target=report, daemon=True).start()
        try:
            yield lambda progress: news.update(latest=progress)
        finally:
            ended.set()

    def _start(self, name: str, about: Json, work: Callable[[Job], None]) -> None:
        self.state.start(name, about, work, self._save)

    def _save(self) -> None:
        """Show the history as it is now, and keep what a later session needs to go on."""
        with contextlib.suppress(LigateError, OSError), self.state.lock:
            kept = {name: self.state[name] for name in ("config", "sweep", "full")}
            self.tuner.database.remember(f"page {self.tuner.database.pipeline}", kept | {"full_text": self._full_text})
            self.state.update(**self._history())

    def _history(self) -> Json:
        versions, today = self.tuner.history(), ""
        provenances: dict[int | None, Any] = {version.number: version.provenance for version in versions}
        with contextlib.suppress(LigateError, OSError):
            today = self.tuner.pipeline.text
        listed = [
            {name: getattr(version, name) for name in ("number", "parent", "name", "note", "pinned")}
            | {"runs": list(map(vars, version.runs)), "values": version.provenance["values"]}
            | {"label": ", ".join(describe(provenances.get(version.parent), version.provenance))}
            | {"same_file": version.text == today}
            for version in versions
        ]
        return {"versions": listed, "stored": store_size(self.tuner.store)}

    def _first_config(self, request: Request) -> Json:
        pipeline, head = request.pipeline, self.tuner.database.head()
        usual = 10 if pipeline.samples_regions else None if pipeline.format == "bytes" else 2000
        config: Json = {
            "settings": {},
            "sample": request.sample or usual,
            "seed": request.seed,
            "base": None,
            "version": None,
        }
        if head and head.text == pipeline.text:
            config["settings"] = head.provenance["values"]
            config |= next(({"sample": run.sample, "seed": run.seed} for run in head.runs if run.sample), {})
        return config

    def _outline(self) -> Json:
        pipeline = self._pipeline
        stages = [
            {"name": stage.name, "help": stage.help, "split": stage.split, "builtin": stage.builtin}
            | {"parameters": list(map(vars, stage.parameters.values()))}
            for stage in pipeline.stages
        ]
        about = {"file": paths.shown(self.tuner.name), "folder": pipeline.folder, "digest": key_of(pipeline.text)}
        return about | {"inputs": list(map(paths.shown, pipeline.inputs)), "stages": stages}

    def _is_new(self, pipeline: Pipeline) -> bool:
        return bool(self.state["pipeline"]["digest"] != key_of(pipeline.text))

    def _file_of(self, config: Json) -> Pipeline:
        return self.tuner.parse(self.tuner.database.version(config["base"]).text)

    def _request(self) -> Request:
        config = self.state["config"]
        return Request(self._pipeline, config["settings"], config["sample"], config["seed"])

    def _result(self, body: Json) -> Result:
        version = self.tuner.database.version(_field(body, "version", int, 0))
        result = self.tuner.result_of(version, _field(body, "sample", int, None), _field(body, "seed", int, 0))
        if _field(body, "key", str, result.key) != result.key:
            raise InputError(f"v{version.number} has since been run with another order or region size: show it again")
        return result

    def _sweep_context(self, request: Request, first: Json) -> str:
        """Equal for as long as a sweep's points would give the same: only what is swept may differ."""
        for values in (
            first,
            {name: each.default for name, each in request.pipeline.parameters.items() if name in first},
        ):
            with contextlib.suppress(LigateError, OSError):  # The first point may be one that fails.
                key, _ = self.tuner.identify(replace(request, settings={**request.settings, **values}))
                return key_of(key, vars(request.pipeline.display))
        return ""

    def _exists(self, url: str) -> bool:
        if "://" not in url:
            return os.path.lexists(url)
        with contextlib.suppress(FileNotFoundError), outputs.open_url(url, self.tuner.storage_options):
            return True
        return False


def _changed_only(pipeline: Pipeline, settings: Json) -> Json:
    """The known settings that differ from their defaults. A bad value stays, for the run to refuse in its place."""
    changed = {}
    for name in (name for name in settings if name in pipeline.parameters):
        parameter, changed[name] = pipeline.parameters[name], settings[name]
        with contextlib.suppress(InputError):
            changed[name] = parameter.check(settings[name])
            if changed[name] == parameter.default:
                del changed[name]
    return changed


def _raise(error: Exception) -> None:
    raise error


def _field(body: Any, name: str, kind: type, default: Any) -> Any:
    if (value := body.get(name) if isinstance(body, dict) else None) is None:
        return default
    if type(value) is not kind:
        raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
    return value

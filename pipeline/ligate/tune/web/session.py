"""The page's actions. Each changes the state and returns at once. Nothing here knows of HTTP."""

import contextlib
import importlib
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
from ligate.tune.web.state import Job, Json, State, failure, field
from ligate_fs import paths
from ligate_fs.errors import InputError, LigateError

ACTIONS = ("run", "stop", "sweep", "everything", "annotate", "gc")

_IDLE = {"phase": "none"}
_FIRST_NEWS = 0.02
_BETWEEN_NEWS = 0.15


class Session:
    def __init__(self, tuner: Tuner, request: Request, given: Collection[str]) -> None:
        """It goes on where the last session ended, but for those of `request`'s settings, sample and seed `given`."""
        self.tuner, self._pipeline = tuner, request.pipeline
        self._saving, self._labels = threading.Lock(), dict[int, str]()
        tuner.may_repeat_everything = False
        asked = {"settings": self._pipeline.values(request.settings), "sample": request.sample, "seed": request.seed}
        saved = tuner.database.recall(f"page {tuner.database.pipeline}") or {"config": self._first_config(request)}
        config = saved["config"] | {name: asked[name] for name in given}
        config |= {"base": None, "version": None} if given else {}
        self._full_text: str = saved.get("full_text", "")
        jobs = {name: saved.get(name, _IDLE) for name in ("run", "baseline", "sweep", "full")}
        jobs = {name: job | {"phase": job["phase"].replace("running", "stopped")} for name, job in jobs.items()}
        self.state = State({"pipeline": self._outline(), "config": config, "shown": None, **self._history(), **jobs})
        if any(stage.builtin == "call" for stage in self._pipeline.stages):
            threading.Thread(target=_load_caller, daemon=True).start()

    def run(self, body: Json) -> None:
        """Make `config` the page's, and show its result. Only if it is `asked` for may that be a run on everything."""
        given, asked = field(body, "config", self.state["config"]), field(body, "asked", False)
        config: Json = {name: field(given, name, 0) or None for name in ("sample", "base", "version")}
        config |= {"settings": field(given, "settings", {}), "seed": field(given, "seed", 0)}
        with self.state.lock:
            try:
                base = config["base"] and self.tuner.database.version(config["base"])
                pipeline = self.tuner.parse(base.text) if base else self.tuner.pipeline
            except (LigateError, OSError) as error:
                self.state.stop("run")
                return self.state.update(config=config, run={"phase": "failed", "error": failure(error)})
            dropped = [name for name in config["settings"] if name not in pipeline.parameters]
            config["settings"] = _changed_only(pipeline, config["settings"])
            is_same = pipeline.text == self._pipeline.text and config == self.state["config"]
            if is_same and self.state["run"]["phase"] == "running" and not asked:
                return None
            request = Request(pipeline, config["settings"], config["sample"], config["seed"])
            self.tuner.force(request, field(body, "force", []))
            if config["sample"] is None:
                request = replace(request, need_data=asked, may_run=asked)
            self._pipeline = pipeline
            self.state.update(config=config, pipeline=self._outline())
            return self._start("run", {"dropped": dropped}, lambda job: self._show(job, request, config))

    def stop(self, body: Json) -> None:
        self.state.stop(field(body, "job", "run"))

    def sweep(self, body: Json) -> None:
        request, axes = self._request(), field(body, "axes", list[Json]())
        texts = [(field(axis, "name", ""), field(axis, "text", "")) for axis in axes]
        points = comparing.sweep_points(request, [(name, comparing.split_values(text)) for name, text in texts])

        def work(job: Job) -> None:
            for point in comparing.sweep(self.tuner, replace(request, cancel=job.cancel), points):
                job.publish({"points": [*self.state["sweep"]["points"], point]})

        context = None if self.state["config"]["version"] else self._sweep_context(request, points[0])
        about = {"axes": axes, "count": len(points), "points": [], "context": context, "stale": not context}
        self._start("sweep", about, work)

    def everything(self, body: Json) -> Json | None:
        """Start the run on everything, or `resume` it. It goes on when its tab is closed."""
        if body.get("resume") and self.state["full"]["phase"] != "none":
            about, pipeline = self.state["full"], self.tuner.parse(self._full_text)
        else:
            pipeline, output, shown = self._pipeline, field(body, "output", "").strip(), self.state["shown"]
            about = {"config": self.state["config"], "file": self.state["pipeline"]["digest"]}
            about |= {"output": output and pipeline.locate(output), "replace": field(body, "replace", False)}
            about["sampled"] = shown and {name: shown[name] for name in ("result", "extrapolated", "view")}
        request, output = Request(pipeline, about["config"]["settings"], None, about["config"]["seed"]), about["output"]
        if output:
            self.tuner.check_outputs(pipeline, request.settings, [output])
            if not (about["replace"] or body.get("resume")) and outputs.exists(output, self.tuner.storage_options):
                return {"exists": output}

        def work(job: Job) -> None:
            with self._reporting(job, pipeline) as listen:
                result = self.tuner.submit(replace(request, need_data=True, listen=listen, cancel=job.cancel))
            job.publish({"outcome": self._outcome(result)})
            if output and not about["replace"] and outputs.exists(output, self.tuner.storage_options):
                raise InputError(f"{output} has appeared in the meantime, and was left as it is")
            if output:
                self.tuner.write(result, output)

        self._full_text = pipeline.text
        self._start("full", about, work)
        self._save()
        return None

    def annotate(self, body: Json) -> None:
        version = field(body, "version", 0)
        self.tuner.annotate(version, **{name: field(body, name, "") for name in ("name", "note") if name in body})
        if "pinned" in body:
            self.tuner.pin(version, field(body, "pinned", True))
            self._find_baseline()
        self._save()

    def gc(self, body: Json) -> None:
        self.tuner.gc(0)
        self._save()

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
        axes = self.state["sweep"].get("axes")
        context = axes and not changed and self._sweep_context(request, [axis["name"] for axis in axes])
        with self.state.lock:
            sweep = self.state["sweep"]
            if axes and sweep["axes"] is axes:
                sweep = sweep | {"stale": not context or context != sweep["context"]}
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
        with contextlib.suppress(LigateError, OSError), self._saving:
            kept = {name: self.state[name] for name in ("config", "sweep", "full")}
            self.tuner.database.remember(f"page {self.tuner.database.pipeline}", kept | {"full_text": self._full_text})
            self.state.update(**self._history())

    def _history(self) -> Json:
        versions, today = self.tuner.history(), ""
        provenances: dict[int | None, Any] = {version.number: version.provenance for version in versions}
        for new in (version for version in versions if version.number not in self._labels):
            self._labels[new.number] = ", ".join(describe(provenances.get(new.parent), new.provenance))
        with contextlib.suppress(LigateError, OSError):
            today = self.tuner.pipeline.text
        listed = [
            {name: getattr(version, name) for name in ("number", "parent", "name", "note", "pinned")}
            | {"runs": list(map(vars, version.runs)), "values": version.provenance["values"]}
            | {"label": self._labels[version.number], "same_file": version.text == today}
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

    def _request(self) -> Request:
        config = self.state["config"]
        return Request(self._pipeline, config["settings"], config["sample"], config["seed"])

    def _sweep_context(self, request: Request, swept: Collection[str]) -> str | None:
        """Equal for as long as a sweep's points would give the same: only what is swept may differ."""
        settings = {name: value for name, value in request.settings.items() if name not in swept}
        with contextlib.suppress(LigateError, OSError):
            return key_of(self.tuner.identify(replace(request, settings=settings))[0], vars(request.pipeline.display))
        return None


def _load_caller() -> None:
    """So that the first changed threshold does not wait for the caller's code."""
    from ligate.caller.warm_up import warm_up_calls

    warm_up_calls()
    importlib.import_module("ligate.tune.germline.runner")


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

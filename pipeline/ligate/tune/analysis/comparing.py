"""Questions that take several runs: two versions side by side, a sweep, and whether a stage may be split."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from blake3 import blake3

from ligate.tune.analysis import records
from ligate.tune.cache import outputs
from ligate.tune.cache.history import Version, changes
from ligate.tune.cache.store import Store
from ligate.tune.data.datasets import Dataset
from ligate.tune.errors import Evicted
from ligate.tune.project import Request
from ligate.tune.run.results import Result
from ligate.tune.run.runner import comparable_header
from ligate.tune.tuner import Tuner
from ligate_fs.errors import InputError

MAX_SWEEP = 400


def compare(tuner: Tuner, before: str | int, after: str | int) -> dict[str, Any]:
    old, new = tuner.log.version(before), tuner.log.version(after)
    sample, seed = new.runs[0].sample, new.runs[0].seed
    (first, first_data), (second, second_data) = (on_records(tuner, version, sample, seed) for version in (old, new))
    stages = [
        {
            "name": report.name,
            "before": first.stages[first.pipeline.position(report.name)].records_out,
            "after": report.records_out,
            **records.differences(tuner.store, first_data[report.name], second_data[report.name]),
        }
        for report in second.stages
        if report.name in first_data
    ]
    return {
        "before": old.number,
        "after": new.number,
        "sample": sample,
        "seed": seed,
        "changes": [f"{stage}: {text}" if stage else text for stage, text in changes(old.provenance, new.provenance)],
        "views": [vars(tuner.view(result)) for result in (first, second)],
        "stages": stages,
    }


def _stored_result(tuner: Tuner, version: Version, sample: int | None, seed: int) -> Result | None:
    """The version's own result on these records, made with the tools and files of its day."""
    run = next((run for run in version.runs if run.sample == sample and (run.seed == seed or sample is None)), None)
    summary = run and tuner.log.summary(run.result)
    return Result.from_json(summary, tuner.request_for(version.number).pipeline) if summary else None


def on_records(tuner: Tuner, version: Version, sample: int | None, seed: int) -> tuple[Result, dict[str, Dataset]]:
    def with_data(result: Result) -> tuple[Result, dict[str, Dataset]]:
        return result, {report.name: tuner.data(result, report.name) for report in result.stages}

    if stored := _stored_result(tuner, version, sample, seed):
        with contextlib.suppress(Evicted):
            return with_data(stored)
    request = replace(tuner.request_for(version.number), sample=sample, seed=seed, recorded=False, need_data=True)
    if changed := changes(version.provenance, tuner.provenance(request)):
        reason = ": ".join(filter(None, changed[0]))
        raise InputError(f"v{version.number} has no stored output on these records, and cannot be repeated: {reason}")
    return with_data(tuner.submit(request))


def sweep_points(request: Request, axes: Mapping[str, Sequence[object]]) -> list[dict[str, Any]]:
    """Checked, and in the order that reuses the most: the earlier stage's parameter changes slowest."""
    if len(axes) not in (1, 2) or not all(axes.values()):
        raise InputError("a sweep needs values for one or two parameters")
    pipeline = request.pipeline
    checked = {name: list(dict.fromkeys(map(pipeline.parameter(name).check, values))) for name, values in axes.items()}
    names = sorted(checked, key=lambda name: pipeline.position(name.partition(".")[0]))
    points = list(itertools.islice(itertools.product(*(checked[name] for name in names)), MAX_SWEEP + 1))
    if len(points) > MAX_SWEEP:
        raise InputError(f"a sweep has at most {MAX_SWEEP} points")
    return [dict(zip(names, point)) for point in points]


def sweep(tuner: Tuner, request: Request, axes: Mapping[str, Sequence[object]]) -> Iterator[dict[str, Any]]:
    """The points stay out of the history's tree, but adopting one afterwards runs nothing."""
    for point in sweep_points(request, axes):
        result = tuner.submit(replace(request, settings={**request.settings, **point}, recorded=False))
        yield {"settings": point, "figures": tuner.view(result).figures, "seconds": result.seconds}


def check_splits(tuner: Tuner, request: Request) -> dict[str, bool]:
    result = tuner.submit(replace(request, recorded=False, need_data=True))
    plan = tuner.bind(result.pipeline, result.values)
    verdicts = {}
    with contextlib.ExitStack() as cleanup:
        worker = tuner.runner(request, plan, cleanup).worker
        for previous, bound in zip(("input", *(each.stage.name for each in plan.stages)), plan.stages):
            if bound.command is not None and bound.stage.split != "none":
                whole = tuner.data(result, previous)
                for command in filter(None, (bound.command, bound.merge)):
                    whole = Dataset(bound.stage.format, tuple(worker.step(command, whole, batch=False).parts))
                split = tuner.data(result, bound.stage.name)
                verdicts[bound.stage.name] = _essence(tuner.store, whole) == _essence(tuner.store, split)
    return verdicts


def _essence(store: Store, data: Dataset) -> str:
    """A digest that compression and the header's notes on how a tool was called do not change."""
    data = records.Reader(store, data).data
    hasher = blake3(comparable_header(store.read(data.header)) if data.header else b"")
    for chunk in outputs.chunks(
        store, Dataset("bytes", tuple(part._replace(header=None, inflated=False) for part in data.parts))
    ):
        hasher.update(chunk)
    return hasher.hexdigest()

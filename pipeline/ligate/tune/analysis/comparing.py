"""Questions that take several runs: two versions side by side, a sweep, and whether a stage may be split."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from blake3 import blake3

from ligate.tune.analysis.records import Reader, differences
from ligate.tune.analysis.views import view_of
from ligate.tune.cache.history import Version, describe
from ligate.tune.data.datasets import Dataset
from ligate.tune.errors import Stopped
from ligate.tune.project import Project, Request
from ligate.tune.run.runner import comparable_header
from ligate_fs.errors import InputError, LigateError

MAX_SWEEP = 400


def common_records(old: Version, new: Version) -> tuple[int | None, int]:
    """A sample size and seed on which both have run; else one of their samples, since a sample is quick to run."""
    both = [run for run in new.runs if old.run_on(run.sample, run.seed)]
    run = next(iter(both + [run for run in new.runs + old.runs if run.sample]))
    return run.sample, run.seed


def compare(project: Project, old: Version, new: Version, sample: int | None, seed: int) -> dict[str, Any]:
    first, second = results = [project.result_of(version, sample, seed) for version in (old, new)]
    earlier = {report.name: report for report in first.stages}

    def stage(name: str) -> dict[str, Any]:
        return differences(*(Reader(project, result.pipeline, project.data(result, name)) for result in results))

    def read() -> dict[str, Any]:
        stages = [
            {"name": report.name, "before": earlier[report.name].records_out, "after": report.records_out}
            | stage(report.name)
            for report in second.stages
            if report.name in earlier
        ]
        return {"views": [vars(view_of(project, result)) for result in results], "stages": stages}

    about = {"before": old.number, "after": new.number, "sample": sample, "seed": seed}
    return about | {"changes": describe(old.provenance, new.provenance)} | project.reading(results, read)


def split_values(text: str) -> list[str]:
    """Values with commas between them. One that holds a comma is written in double quotes."""
    try:
        return [value.strip() for row in csv.reader([text], skipinitialspace=True, strict=True) for value in row]
    except csv.Error as error:
        raise InputError(f"cannot read the values {text}: {error}") from None


def sweep_points(request: Request, axes: Iterable[tuple[str, Sequence[object]]]) -> list[dict[str, object]]:
    """Checked, and in the order that reuses the most: the earlier stage's parameter changes slowest."""
    pipeline, checked = request.pipeline, dict[str, list[object]]()
    for name, values in axes:
        if name in checked:
            raise InputError(f"{name} is on both axes: choose two different parameters")
        checked[name] = list(dict.fromkeys(map(pipeline.parameter(name).check, values)))
    if len(checked) not in (1, 2) or not all(checked.values()):
        raise InputError("a sweep needs values for one or two parameters")
    names = sorted(checked, key=lambda name: pipeline.position(name.partition(".")[0]))
    points = list(itertools.islice(itertools.product(*(checked[name] for name in names)), MAX_SWEEP + 1))
    if len(points) > MAX_SWEEP:
        raise InputError(f"a sweep has at most {MAX_SWEEP} points")
    return [dict(zip(names, point)) for point in points]


def sweep(project: Project, request: Request, points: Iterable[dict[str, object]]) -> Iterator[dict[str, Any]]:
    """A point that fails has an `error`. Points stay out of the history's tree, but adopting one runs nothing."""
    for point in points:
        try:
            result = project.submit(replace(request, settings={**request.settings, **point}, recorded=False))
            view = project.reading([result], lambda result=result: view_of(project, result))  # type: ignore[misc]
        except Stopped:
            raise
        except LigateError as error:
            yield {"settings": point, "figures": {}, "error": str(error)}
        else:
            yield {"settings": point, "figures": view.figures, "seconds": result.seconds}


def check_splits(project: Project, request: Request) -> dict[str, bool]:
    def essence(data: Dataset) -> str:
        """A digest that compression and the header's notes on how a tool was called do not change."""
        reader, hasher = Reader(project, result.pipeline, data), blake3()
        for number, batch in enumerate(itertools.chain(reader.batches(), [b""])):
            hasher.update(batch if number else comparable_header(reader.header) + batch)
        return hasher.hexdigest()

    result = project.submit(replace(request, recorded=False, need_data=True))
    plan, verdicts = project.binder.bind(result.pipeline, result.values), {}
    with project.runner(request, plan) as runner:
        for previous, bound in zip(("input", *(each.stage.name for each in plan.stages)), plan.stages):
            if bound.stage.split != "none":
                whole = project.data(result, previous)
                for command in bound.commands:
                    whole = Dataset(bound.stage.format, tuple(runner.worker.step(command, whole, batch=False).batches))
                verdicts[bound.stage.name] = essence(whole) == essence(project.data(result, bound.stage.name))
    return verdicts

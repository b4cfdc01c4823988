"""`Tuner`: everything that the command and the page can do with a pipeline file."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ligate.tune.analysis import comparing, exporting, following, views
from ligate.tune.cache import cleanup, outputs
from ligate.tune.cache.history import Version
from ligate.tune.config.tables import parse_size
from ligate.tune.project import Project, Request, Settings, absolute
from ligate.tune.run.results import Progress, Result
from ligate_fs.errors import InputError
from ligate_fs.paths import Url

Sample = int | Literal["all"] | None


class Tuner(Project):
    """`Tuner(pipeline, store)` opens a pipeline file. `store` is a folder or a bucket's URL.

    Where `sample` or `seed` is None, the pipeline file's is used; without one there, everything and 0.
    """

    def request(self, settings: Settings | None = None, sample: Sample = None, seed: int | None = None) -> Request:
        pipeline = self.pipeline
        size = pipeline.sample if sample is None else None if sample == "all" else sample
        return Request(pipeline, settings or {}, size, pipeline.seed if seed is None else seed)

    def run(
        self,
        settings: Settings | None = None,
        *,
        sample: Sample = None,
        seed: int | None = None,
        output: Url | None = None,
        force: Iterable[str] = (),
        listen: Callable[[Progress], None] = lambda _: None,
        cancel: threading.Event | None = None,
    ) -> Result:
        """Run on a sample or on everything. `force` names stages whose stored results are to be trusted no longer."""
        request = replace(self.request(settings, sample, seed), listen=listen, cancel=cancel)
        self.force(request, force)
        return self.submit(request, output)

    def restore(self, version: str | int, *, output: Url | None = None) -> Result:
        """Go back to a version, on the records that it last ran on. Tools and files count as they are today."""
        return self.submit(self.request_for(self.database.version(version)), output)

    def force(self, request: Request, stages: Iterable[str]) -> None:
        pipeline = request.pipeline
        if salts := {pipeline.stages[pipeline.position(name)].name: os.urandom(8).hex() for name in stages}:
            self.database.add_salts(salts)

    def draw(self, request: Request, output: Url) -> None:
        """Write the records that the first stage would get, and run nothing."""
        self.check_outputs(request.pipeline, request.settings, [output])
        with self.runner(request, self.binder.bind(request.pipeline, request.settings)) as runner:
            data = runner.select(source := self.input(request), request.sample, request.seed)
            self.output_files.write(source.dataset() if data.origin else data, absolute(output))

    def read(self, result: Result, stage: str | None = None) -> bytes:
        return self.reading([result], lambda: b"".join(outputs.chunks(self.store, self.data(result, stage))))

    def view(self, result: Result) -> views.View:
        """The last stage's output as the file's [result] table says: counts, a histogram, taxa, variants or a table."""
        return self.reading([result], lambda: views.view_of(self, result))

    def krona(self, result: Result) -> str:
        """The result's lineages and counts in Krona's text format."""
        return self.reading([result], lambda: views.krona(self, result))

    def follow(self, result: Result, name: str) -> dict[str, Any]:
        """The records called `name`, as they went in and as each stage left them."""
        return self.reading([result], lambda: following.follow(self, result, name))

    def history(self) -> list[Version]:
        return self.database.versions()

    def annotate(self, version: str | int, *, name: str | None = None, note: str | None = None) -> None:
        number = self.database.version(version).number
        if name and (name.lower().removeprefix("v").isdigit() or len(name) > 100):
            raise InputError(f"{name!r} cannot be a name: it looks like a version's number, or is over 100 characters")
        if name and any(each.name == name and each.number != number for each in self.history()):
            raise InputError(f"another version is called {name!r}")
        for column, text in (("name", name), ("note", note)):
            if text is not None:
                self.database.update(number, column, text)

    def gc(self, max_size: int | str = 0) -> cleanup.Freed:
        """Free stored outputs, intermediates first, down to a size such as "2GB". The history stays."""
        versions = self.history()
        for version in (version for version in versions if version.pinned):
            self.pin(version.number)  # in case its list of blobs is damaged
        last = (data for version in versions for run in version.runs for data in self.datasets(run.result)[-1:])
        final = {blob.digest for data in last for blob in data.content}
        return cleanup.collect(self.store, self.home, parse_size(max_size), final)

    def compare(self, before: str | int, after: str | int) -> dict[str, Any]:
        """Two versions on the same records: those on which both have run, or else a sample of either."""
        old, new = map(self.database.version, (before, after))
        return comparing.compare(self, old, new, *comparing.common_records(old, new))

    def sweep(
        self,
        axes: Mapping[str, Sequence[object]],
        settings: Settings | None = None,
        *,
        sample: Sample = None,
        seed: int | None = None,
    ) -> list[dict[str, Any]]:
        """Every combination of the values of one or two parameters, each with its result's figures, or its error."""
        request = self.request(settings, sample, seed)
        return list(comparing.sweep(self, request, comparing.sweep_points(request, axes.items())))

    def check(self, settings: Settings | None = None, *, sample: Sample = 300, seed: int | None = 0) -> dict[str, bool]:
        """For each stage that is declared splittable: whether it gives the same on batches as on a whole sample."""
        return comparing.check_splits(self, self.request(settings, sample, seed))

    def export(self, version: str | int, kind: str = "script", *, sample: int | None = None, seed: int = 0) -> str:
        """A version as a plain shell script, as a pipeline file ("toml"), or its provenance ("json").

        It runs on everything, unless a `sample` is given.
        """
        return exporting.export(self, self.database.version(version), kind, sample, seed)

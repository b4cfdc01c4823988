"""`Tuner`: everything that the command and the page can do with a pipeline file."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ligate.tune.errors import Evicted
from ligate.tune.run.results import Progress, Result
from ligate_fs.errors import InputError

if TYPE_CHECKING:
    from ligate.tune.analysis.views import View
    from ligate.tune.cache.cleanup import Freed

from ligate.tune.project import Path, Project, Request, Settings


class Tuner(Project):
    """`Tuner(pipeline, store)` opens a pipeline file. `store` is a folder or a bucket's URL."""

    def run(
        self,
        settings: Settings | None = None,
        *,
        sample: int | None = None,
        seed: int = 0,
        output: Path | None = None,
        force: Iterable[str] = (),
        listen: Callable[[Progress], None] = lambda _: None,
        cancel: threading.Event | None = None,
    ) -> Result:
        """Run on a sample or on everything. `force` names stages whose stored results are to be trusted no longer."""
        request = Request(self.pipeline, settings or {}, sample, seed, listen=listen, cancel=cancel)
        self.force(force)
        return self.submit(request, output)

    def restore(self, version: str | int, *, output: Path | None = None) -> Result:
        """Go back to a version, on the records that it last ran on. Tools and files count as they are today."""
        return self.submit(self.request_for(version), output)

    def force(self, stages: Iterable[str]) -> None:
        if salts := {self.pipeline.stages[self.pipeline.position(name)].name: os.urandom(8).hex() for name in stages}:
            self.log.add_salts(salts)

    def read(self, result: Result, stage: str | None = None) -> bytes:
        from ligate.tune.cache import outputs

        return b"".join(outputs.chunks(self.store, self.data(result, stage)))

    def view(self, result: Result) -> "View":
        """The last stage's output as the file's [result] table says: counts, a histogram, taxa, variants or a table."""
        from ligate.tune.analysis.views import view_of

        try:
            return view_of(self, result)
        except Evicted:  # the summary has outlived the output
            again = self.submit(Request(result.pipeline, result.values, result.sample, result.seed, False, True))
            if again.key != result.key:
                raise
            return view_of(self, again)

    def krona(self, result: Result) -> str:
        """The result's lineages and counts in Krona's text format."""
        from ligate.tune.analysis.views import krona

        return krona(self, result)

    def annotate(self, version: str | int, *, name: str | None = None, note: str | None = None) -> None:
        number = self.log.version(version).number
        if name and (name.lower().removeprefix("v").isdigit() or len(name) > 100):
            raise InputError(f"{name!r} cannot be a name: it looks like a version's number, or is over 100 characters")
        if name and any(each.name == name and each.number != number for each in self.history()):
            raise InputError(f"another version is called {name!r}")
        if columns := {column: text for column, text in (("name", name), ("note", note)) if text is not None}:
            self.log.update(number, **columns)

    def gc(self, max_size: int | str = 0) -> "Freed":
        """Free stored outputs, intermediates first, down to a size such as "2GB". The history stays."""
        from ligate.tune.cache.cleanup import collect

        return collect(self, max_size)

    def compare(self, before: str | int, after: str | int) -> dict[str, Any]:
        """Two versions on the same records, those of `after`'s last run."""
        from ligate.tune.analysis.comparing import compare

        return compare(self, before, after)

    def follow(self, result: Result, name: str) -> dict[str, Any]:
        """The records called `name`, as they went in and as each stage left them."""
        from ligate.tune.analysis.records import follow

        return follow(self, result, name)

    def sweep(
        self,
        axes: Mapping[str, Sequence[object]],
        settings: Settings | None = None,
        *,
        sample: int | None = None,
        seed: int = 0,
    ) -> list[dict[str, Any]]:
        """Every combination of the values of one or two parameters, each with the figures of its result."""
        from ligate.tune.analysis.comparing import sweep

        return list(sweep(self, Request(self.pipeline, settings or {}, sample, seed), axes))

    def check(self, settings: Settings | None = None, *, sample: int = 300, seed: int = 0) -> dict[str, bool]:
        """For each stage that is declared splittable: whether it gives the same on batches as on a whole sample."""
        from ligate.tune.analysis.comparing import check_splits

        return check_splits(self, Request(self.pipeline, settings or {}, sample, seed))

    def export(self, version: str | int, kind: str = "script") -> str:
        """A version as a plain shell script, as a pipeline file ("toml"), or its provenance ("json")."""
        from ligate.tune.analysis.exporting import export

        return export(self, self.log.version(version), kind)

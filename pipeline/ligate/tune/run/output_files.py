"""The files that a run writes for its user. None may replace a file that the pipeline reads."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ligate.tune.cache import outputs
from ligate.tune.cache.fingerprints import has_aged, signature_of
from ligate.tune.cache.history import History
from ligate.tune.cache.store import Store
from ligate.tune.data.datasets import Dataset
from ligate.tune.run.plan import Plan
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions

_WORTH_REMEMBERING = 64 << 20  # an output this large is not written again while it is still in place
_STORE_FILES = ("blobs/", "steps/", "pins/", "history.sqlite", "ligate-tune.json")


@dataclass(frozen=True)
class OutputFiles:
    store: Store
    history: History
    home: str
    pipeline_file: str
    storage_options: StorageOptions

    def check(self, plan: Plan, urls: Sequence[str]) -> None:
        from ligate_sink.writing.collisions import refuse_overwriting

        pipeline, urls = plan.pipeline, [url for url in urls if not outputs.is_stream(url)]
        names = filter(None, [*pipeline.inputs, pipeline.reference, pipeline.display.truth, pipeline.display.confident])
        read = {self.pipeline_file, *map(pipeline.locate, names), *(url for each in plan.stages for url in each.files)}
        # A file that merely lies near one that is named may be replaced, if it is still what an earlier run wrote.
        own = set(filter(self._written_before, urls))
        for command in plan.commands:
            nearby = {*command.found.nearby, *(name for name in command.indirect if name.startswith("/"))}
            read |= command.found.named | (set(map(os.path.normpath, nearby)) - own)
        refuse_overwriting(read, urls)
        reserved = tuple(
            f"{top}/{name}" for top in (self.store.url, os.path.realpath(self.home)) for name in _STORE_FILES
        )
        for url in urls:
            if (url if "://" in url else os.path.realpath(url)).startswith(reserved):
                raise InputError(f"{url} belongs to the tuning store: give the output another name")
            outputs.check_writable(url, self.storage_options)

    def write(self, data: Dataset, url: str, *, is_called: bool = False) -> None:
        """The built-in caller's output is compressed and indexed if its name says so. A tool's is never changed."""
        if is_called and url.lower().endswith((".gz", ".bgz")):
            outputs.write_indexed_vcf(self.store, data, url, self.storage_options)
        elif self._written_before(url) != data.digest:
            outputs.write(self.store, data, url, self.storage_options)
            time.sleep(0.025 * (data.size > _WORTH_REMEMBERING))  # see has_aged
        if os.path.isfile(url):
            status = os.stat(url)
            self.history.remember(f"output {url}", data.digest if has_aged(status) else True, signature_of(status))

    def _written_before(self, url: str) -> str | bool | None:
        """True if the file is as a run left it; its data's digest if no change to it could have gone unseen."""
        return self.history.recall(f"output {url}", signature_of(os.stat(url))) if os.path.isfile(url) else None

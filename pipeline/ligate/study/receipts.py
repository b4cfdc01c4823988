"""What a rerun need not do again. A receipt lists the steps that made some files, and what each was made from."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import ligate_fs
from ligate import __version__
from ligate.runtime.fingerprints import fingerprint
from ligate.runtime.options import StageOptions, given_values
from ligate_fs import paths
from ligate_fs.stores.settings import StorageOptions

_VERSION = 1


def step_key(files: Sequence[str], options: Sequence[StageOptions], storage_options: StorageOptions, *more: str) -> str:
    """It changes with ligate's release, an option, or the version of a file, which may be one that an option names."""
    given = [(spec, value) for each in options for spec, value in given_values(each)]
    named = [str(value) for spec, value in given if spec.role]  # A region that is no file has no version.
    words = [(spec.flags[-1], paths.shown(str(value)) if spec.role else str(value)) for spec, value in given]
    return fingerprint((__version__, words, _versions([*files, *named], storage_options), more))


def _versions(files: Sequence[str], storage_options: StorageOptions) -> list[str | None]:
    sources = ligate_fs.find_sources(files, storage_options)
    return [f"{source.size} {source.version}" if source else None for source in sources]


@dataclasses.dataclass
class Receipt:
    url: str
    storage_options: StorageOptions
    steps: dict[str, Any]

    @classmethod
    def read(cls, url: str, storage_options: StorageOptions) -> "Receipt":
        """One that is absent, damaged or of another version lists nothing."""
        (source,) = ligate_fs.find_sources([url], storage_options)
        try:
            stored = json.loads(source.read(0, source.size)) if source else {}
            steps = (
                {name: dict(step) for name, step in stored["steps"].items()} if stored["version"] == _VERSION else {}
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            steps = {}
        return cls(url, storage_options, steps)

    def result(self, step: str, key: str, outputs: Sequence[str]) -> dict[str, Any] | None:
        """What the step gave, if it was done from the same inputs and its outputs are as it left them."""
        done = self.steps.get(step, {})
        is_current = done.get("key") == key and done.get("outputs") == _versions(outputs, self.storage_options)
        return done.get("result") if is_current else None

    def note(self, step: str, key: str, outputs: Sequence[str], result: Mapping[str, Any]) -> None:
        self.steps[step] = {"key": key, "outputs": _versions(outputs, self.storage_options), "result": result}
        text = json.dumps({"version": _VERSION, "steps": self.steps}, indent=1) + "\n"
        ligate_fs.write_bytes(self.url, text.encode(), self.storage_options)

"""The page's questions. Each names stored results, by version, sample and seed, and changes nothing.

So whatever is shown, downloaded or exported belongs to one result, however the files have changed since.
"""

from collections.abc import Iterator
from dataclasses import replace

from ligate.tune.analysis import comparing
from ligate.tune.analysis.records import Reader
from ligate.tune.cache import outputs
from ligate.tune.run.results import Result
from ligate.tune.tuner import Tuner
from ligate.tune.web.state import Json, field
from ligate_fs.errors import InputError


def compare(tuner: Tuner, body: Json) -> Json:
    old, new = (tuner.database.version(field(body, side, 0)) for side in ("before", "after"))
    return comparing.compare(tuner, old, new, field(body, "sample", 0) or None, field(body, "seed", 0))


def follow(tuner: Tuner, body: Json) -> Json:
    return tuner.follow(_result(tuner, body), field(body, "name", ""))


def check(tuner: Tuner, body: Json) -> Json:
    request = tuner.request_for(tuner.database.version(field(body, "version", 0)))
    return comparing.check_splits(tuner, replace(request, sample=min(request.sample or 300, 300)))


def export(tuner: Tuner, body: Json) -> str:
    result, kind = _result(tuner, body), field(body, "kind", "")
    if kind == "krona":
        return tuner.krona(result)
    return tuner.export(result.version or 0, kind, sample=result.sample if result.is_sample else None, seed=result.seed)


def download(tuner: Tuner, body: Json) -> tuple[str, Iterator[bytes]]:
    """A file's name and its content, which is checked before any of it is sent."""
    result = _result(tuner, body)

    def name() -> str:
        heads = [tuner.store.read(blob)[:2] for blob in tuner.data(result).content]
        kind = Reader(tuner, result.pipeline, tuner.data(result)).kind
        return f"v{result.version}.{kind.extension}" + ".gz" * (heads[:1] == [b"\x1f\x8b"] and kind.name != "bam")

    return tuner.reading([result], name), outputs.chunks(tuner.store, tuner.data(result))


QUERIES = {query.__name__: query for query in (compare, follow, check, export)}


def _result(tuner: Tuner, body: Json) -> Result:
    version = tuner.database.version(field(body, "version", 0))
    result = tuner.result_of(version, field(body, "sample", 0) or None, field(body, "seed", 0))
    if field(body, "key", result.key) != result.key:
        raise InputError(f"v{version.number} has since been run with another order or region size: show it again")
    return result

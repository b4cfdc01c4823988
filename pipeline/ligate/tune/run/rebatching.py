"""Stored data cut anew, where a stage needs other borders than those it came with."""

from collections.abc import Callable, Iterator

from ligate.tune.cache import outputs
from ligate.tune.cache.store import Store
from ligate.tune.data import streams
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Dataset, key_of
from ligate.tune.data.formats import FORMATS, Malformed
from ligate.tune.run import steps
from ligate_fs.errors import InputError


def inflate_bam(store: Store, data: Dataset, size: int, check: Callable[[], None], name: str = "the data") -> Dataset:
    """A BAM file's bytes as parts of whole records. `check` may raise to stop the work."""
    try:
        return _recut(store, data, Rules(FORMATS["bam"], size, strict=True, index=store.put), check)
    except (Malformed, streams.DamagedGzip) as error:
        raise InputError(f"{name} is not valid as BAM: {error.args[-1]}") from None


def regroup(store: Store, data: Dataset, size: int, check: Callable[[], None]) -> Dataset:
    """Parts that keep neighbouring lines with the same first column together."""
    header = store.read(data.header).count(b"\n") if data.header else 0
    return _recut(store, data, Rules(data.kind, size, header_lines=header, grouped=True), check)


def _recut(store: Store, data: Dataset, rules: Rules, check: Callable[[], None]) -> Dataset:
    def chunks() -> Iterator[bytes]:
        for chunk in outputs.chunks(store, data):
            check()
            yield chunk

    def compute() -> steps.Outcome:
        read = streams.reader_of(chunks())
        if rules.kind.name == "bam":
            read = streams.inflating(streams.buffered(read))
        return steps.Outcome(cut(read, rules, store.put))

    key = key_of("recut", data.digest, data.header, rules.kind.name, rules.size, rules.grouped)
    return Dataset(data.format, tuple(steps.cached(store, key, compute).parts))

"""The unit of caching: one command on one batch or on all its input. These functions run on workers."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ligate.tune.cache import outputs
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.stopping import Stop
from ligate.tune.cache.store import Store
from ligate.tune.data import streams
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Batch, Dataset, blobs_of, key_of, splittable
from ligate.tune.data.formats import FORMATS, Malformed
from ligate.tune.errors import DependencyChanged, Stopped, ToolError
from ligate.tune.run.plan import Command
from ligate.tune.run.tools import Tool
from ligate_fs.errors import InputError


@dataclass
class Outcome:
    batches: list[Batch] = field(default_factory=list)
    seconds: float = 0  # what it took when it was computed
    computed: int = 0
    reused: int = 0
    messages: str = ""
    start_up: float = 0  # the share of `seconds` that more data would not lengthen; below 0 if workers shared the rest

    def add(self, other: "Outcome") -> None:
        self.batches += other.batches
        self.seconds += other.seconds
        self.start_up += other.start_up
        self.computed += other.computed
        self.reused += other.reused
        self.messages = self.messages or other.messages


def recall(store: Store, key: str) -> Outcome | None:
    try:
        record = store.record(f"steps/{key}")
        batches = list(map(Batch.load, record["parts"]))
        found = Outcome(batches, record["seconds"], reused=1, messages=record["messages"], start_up=record["start_up"])
    except (TypeError, KeyError):  # It is missing, or is a damaged one of version 1, which has no digest.
        return None
    return found if store.has(blobs_of(batches)) else None


def cached(store: Store, key: str, compute: Callable[[], Outcome]) -> Outcome:
    """When two processes compute one step at once, both go on with the result that was stored first.

    If `compute` gives `seconds`, they are those of its work on the data, and the rest of its time is start-up.
    """
    if found := recall(store, key):
        return found
    began = time.perf_counter()
    outcome = compute()
    seconds = time.perf_counter() - began
    outcome.start_up = seconds - outcome.seconds if outcome.seconds else 0
    outcome.seconds, outcome.computed = seconds, 1
    record = {"parts": outcome.batches, "seconds": seconds, "messages": outcome.messages, "start_up": outcome.start_up}
    if store.put_record(f"steps/{key}", record, replace=False) is not record:
        if first := recall(store, key):
            outcome.batches = first.batches
        else:
            store.put_record(f"steps/{key}", record)
    return outcome


@dataclass(frozen=True)
class Worker:
    store: Store
    fingerprints: Fingerprints
    stop: Stop

    def step(self, command: Command, data: Dataset, *, batch: bool) -> Outcome:
        key = key_of(command.key, batch, data.kind.name, data.digest)
        try:
            outcome = cached(self.store, key, functools.partial(self._run, command, data, batch))
        except ToolError as error:
            if len(error.args) == 4:
                error.args += (data,)  # for whoever wants to repeat the failure
            raise
        if outcome.computed and not command.stage.repeatable:
            self.store.put_record(f"pins/{key}", sorted(blob.digest for blob in blobs_of(outcome.batches)))
        return outcome

    def run_chain(self, commands: Sequence[Command], batch: tuple[Dataset, bool]) -> list[Outcome]:
        """Take a batch through these commands, for as long as what comes out can be run on alone.

        The flag says whether it is the last batch. Results come back in order, so a failure stops the other batches,
        which give no outcomes, lest they hold up the news.
        """
        (data, last), outcomes = batch, list[Outcome]()
        try:
            for command in commands:
                outcomes.append(outcome := Outcome())
                for each in data.filled:
                    self.stop.check()
                    outcome.add(self.step(command, Dataset(data.format, (each,)), batch=True))
                if not splittable(outcome.batches, last=last):
                    break
                data = Dataset(command.stage.format, tuple(outcome.batches))
        except Stopped:
            return []
        except Exception:
            self.stop.set()
            raise
        return outcomes

    def inflate_bam(self, data: Dataset, size: int, name: str = "the data") -> Dataset:
        """A BAM file's bytes as batches of whole records."""
        try:
            return self._cut_again(data, Rules(FORMATS["bam"], size, strict=True, index=self.store.put))
        except Malformed as error:
            raise InputError(f"{name} is not valid as BAM: {error.args[1]}") from None

    def regroup(self, data: Dataset, size: int) -> Dataset:
        """Batches that keep neighbouring lines with the same first column together."""
        header = self.store.read(data.header).count(b"\n") if data.header else 0
        return self._cut_again(data, Rules(data.kind, size, header_lines=header, grouped=True))

    def _cut_again(self, data: Dataset, rules: Rules) -> Dataset:
        def chunks() -> Iterator[bytes]:
            for chunk in outputs.chunks(self.store, data):
                self.stop.check()
                yield chunk

        def compute() -> Outcome:
            return Outcome(cut(streams.inflated(streams.stream_of(chunks())), rules, self.store.put))

        key = key_of("recut", data.digest, data.header, rules.kind.name, rules.size, rules.grouped)
        return Dataset(data.format, tuple(cached(self.store, key, compute).batches))

    def _run(self, command: Command, data: Dataset, batch: bool) -> Outcome:
        stage = command.stage
        kind = FORMATS["bytes" if stage.format == "bam" else stage.format]
        with self.store.staging() as keep, Tool(command, data, self.store, self.stop) as tool:
            try:
                stream = tool.output()
                if not batch:
                    rules = Rules(kind, command.batch_size, True, 0 if stage.merge else stage.header, strict=tool.pairs)
                else:
                    if stage.format in ("bam", "sam") and streams.is_gzip(stream):  # so that batches concatenate
                        stream, kind = streams.inflated(stream), FORMATS["bam"]
                    repeated = None if stage.merge else functools.partial(self._from_header_alone, command, data)
                    size = max(2 * command.batch_size, 1 << 20)
                    rules = Rules(kind, size, False, stage.header, strict=tool.pairs, repeated=repeated)
                batches = cut(stream, rules, keep, data.batches if kind is data.kind else ())
            except Malformed as error:
                raise tool.failure(f"wrote unusable output: {error.args[1]}") from None
            finally:
                if not self.stop.is_set():
                    self._recheck(command)
            return Outcome(batches, messages=tool.messages())

    def _from_header_alone(self, command: Command, data: Dataset) -> bytes:
        """What a tool such as `cut` makes of the header that each batch repeats: the plain pipe has that once."""
        if data.header is None or not data.filled:
            return b""
        header = Dataset(data.format, (Batch(data.header._replace(size=0), data.header, 0, inflated=data.inflated),))
        try:
            batches = self.step(command, header, batch=False).batches
        except ToolError:
            return b""
        return b"".join(outputs.chunks(self.store, Dataset("bytes", tuple(batches))))

    def _recheck(self, command: Command) -> None:
        differing = command.search.find(self.fingerprints).digests.items() ^ command.found.digests.items()
        if changed := {word for word, _ in differing}.difference(command.volatile):
            raise DependencyChanged(*sorted(changed))

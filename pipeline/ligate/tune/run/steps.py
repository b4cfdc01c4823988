"""The unit of caching: one command on one batch or on all its input. These functions run on workers."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ligate.tune.cache import outputs
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.stopping import Stop
from ligate.tune.cache.store import Store
from ligate.tune.data import streams
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Dataset, Part, blobs_of, key_of, splittable
from ligate.tune.data.formats import FORMATS, GZIP_MAGIC, Malformed
from ligate.tune.errors import DependencyChanged, Stopped, ToolError
from ligate.tune.run.plan import Command
from ligate.tune.run.tools import Tool


@dataclass
class Outcome:
    parts: list[Part] = field(default_factory=list)
    seconds: float = 0  # what it took when it was computed
    computed: int = 0
    reused: int = 0
    messages: str = ""
    start_up: float = 0  # the part of `seconds` that more data would not lengthen; below 0 if workers shared the rest

    def add(self, other: "Outcome") -> None:
        self.parts += other.parts
        self.seconds += other.seconds
        self.start_up += other.start_up
        self.computed += other.computed
        self.reused += other.reused
        self.messages = self.messages or other.messages


def recall(store: Store, key: str) -> Outcome | None:
    record = store.record(f"steps/{key}")
    if record is None or not store.has_all(blobs_of(parts := list(map(Part.load, record["parts"])))):
        return None
    return Outcome(parts, record["seconds"], reused=1, messages=record["messages"], start_up=record["start_up"])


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
    record = {name: getattr(outcome, name) for name in ("parts", "seconds", "messages", "start_up")}
    if store.put_record(f"steps/{key}", record, replace=False) is not record:
        if first := recall(store, key):
            outcome.parts = first.parts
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
            self.store.put_record(f"pins/{key}", sorted(blob.digest for blob in blobs_of(outcome.parts)))
        return outcome

    def lane(self, commands: Sequence[Command], batch: tuple[Dataset, bool]) -> list[Outcome]:
        """Take a batch through these commands, for as long as what comes out can be run on alone.

        The flag says whether it is the last batch. A batch with no records left goes no further.
        """
        data, last = batch
        outcomes = []
        for command in commands:
            outcomes.append(outcome := Outcome())
            for part in data.filled:
                self.stop.check()
                outcome.add(self.step(command, Dataset(data.format, (part,)), batch=True))
            if not splittable(outcome.parts, last=last):
                break
            data = Dataset(command.stage.format, tuple(outcome.parts))
        return outcomes

    def lane_or_failure(self, commands: Sequence[Command], batch: tuple[Dataset, bool]) -> list[Outcome] | Exception:
        """Results come back in order, so a failure also stops the lanes ahead of it from holding up the news."""
        try:
            return self.lane(commands, batch)
        except Stopped as error:
            return error
        except Exception:
            self.stop.set()
            raise

    def _run(self, command: Command, data: Dataset, batch: bool) -> Outcome:
        with self.store.staging() as staging, Tool(command, data, self.store, self.stop) as tool:
            try:
                read, rules = self._rules(tool, command, data, batch)
                parts = cut(read, rules, staging.add, data.parts if rules.kind is data.kind else ())
            except (Malformed, streams.DamagedGzip) as error:
                raise tool.failure(f"wrote unusable output: {error.args[-1]}") from None
            finally:
                if not self.stop.is_set():
                    self._recheck(command)
            return Outcome(parts, messages=tool.messages())

    def _rules(self, tool: Tool, command: Command, data: Dataset, batch: bool) -> tuple[streams.ReadInto, Rules]:
        stage = command.stage
        read: streams.ReadInto = tool.read
        kind = FORMATS["bytes" if stage.format == "bam" else stage.format]
        if not batch:
            header = 0 if stage.merge else stage.header
            return read, Rules(kind, command.batch_size, header_lines=header, strict=tool.writes_pairs)
        if stage.format in ("bam", "sam"):  # batches of BAM can be joined only once they are inflated
            stream = streams.buffered(read)
            read = stream.readinto
            if stream.peek(1)[:1] == GZIP_MAGIC[:1]:
                read, kind = streams.inflating(stream), FORMATS["bam"]
        repeated = None if stage.merge else functools.partial(self._from_header_alone, command, data)
        size = max(2 * command.batch_size, 1 << 20)
        return read, Rules(kind, size, False, stage.header, strict=tool.writes_pairs, repeated=repeated)

    def _from_header_alone(self, command: Command, data: Dataset) -> bytes:
        """What a tool such as `cut` makes of the header that each batch repeats: the plain pipe has that once."""
        if data.header is None or not data.filled:
            return b""
        header = Dataset(data.format, (Part(data.header._replace(size=0), data.header, 0, inflated=data.inflated),))
        try:
            parts = self.step(command, header, batch=False).parts
        except ToolError:
            return b""
        return b"".join(outputs.chunks(self.store, Dataset("bytes", tuple(parts))))

    def _recheck(self, command: Command) -> None:
        found, expected = command.search.find(self.fingerprints), command.dependencies
        changed = {word for word in found.keys() | expected.keys() if found.get(word) != expected.get(word)}
        if changed := changed.difference(command.volatile):
            raise DependencyChanged(*sorted(changed))

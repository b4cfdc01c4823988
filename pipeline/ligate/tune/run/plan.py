"""A pipeline bound to values and to the files as they are now. Every stage gets the key that its cache hangs on."""

import os
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ligate.tune.cache.fingerprints import Fingerprints, Search
from ligate.tune.config import builtins, templates
from ligate.tune.config.parameters import Value
from ligate.tune.config.pipeline_file import Pipeline, Stage, locate
from ligate.tune.data.datasets import key_of
from ligate.tune.errors import ToolError
from ligate_fs.errors import InputError

# These change what sort, awk and their kin write, and nobody thinks of declaring them.
_LOCALE = ("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_NUMERIC", "LC_TIME", "TZ")
_VERSION_SECONDS = 60


@dataclass(frozen=True)
class Command:
    """All that a worker needs to run one tool."""

    stage: Stage
    template: tuple[str, ...]
    values: Mapping[str, str]
    environment: Mapping[str, str | None]
    search: Search
    dependencies: Mapping[str, str]
    volatile: Collection[str]  # dependencies that the tool is known to change
    batch_size: int
    key: str

    def argv(self, files: Mapping[str, str]) -> list[str]:
        return templates.fill(self.template, {**self.values, **files}, self.stage.flags)

    @property
    def text(self) -> str:
        return shlex.join(self.argv({}))


@dataclass(frozen=True)
class BoundStage:
    stage: Stage
    key: str
    text: str
    dependencies: Mapping[str, str]
    command: Command | None = None
    merge: Command | None = None
    version: str = ""
    options: Any = None  # of a built-in stage
    base_key: str = ""  # of a built-in stage: its key but for the options


@dataclass(frozen=True)
class Plan:
    pipeline: Pipeline
    folder: str
    values: Mapping[str, Value]
    stages: tuple[BoundStage, ...]

    def provenance(self, input_digest: str) -> dict[str, Any]:
        stages = [
            {
                "name": each.stage.name,
                "key": each.key,
                "run": shlex.join(each.stage.run + each.stage.merge) or each.stage.builtin,
                "command": each.text,
                "version": each.version,
                "files": dict(each.dependencies),
            }
            for each in self.stages
        ]
        return {"input": list(self.pipeline.inputs), "digest": input_digest, "values": self.values, "stages": stages}


@dataclass
class Binder:
    folder: str
    fingerprints: Fingerprints
    own_paths: frozenset[str]  # the store and the pipeline file, which are nobody's dependency
    salts: Mapping[str, str] = field(default_factory=dict)  # per stage, changed to force a rerun
    volatile: Collection[str] = ()

    def bind(self, pipeline: Pipeline, values: Mapping[str, Value]) -> Plan:
        stages = []
        for stage in pipeline.stages:
            own = {name: values[parameter.name] for name, parameter in stage.parameters.items()}
            try:
                stages.append((self._builtin if stage.builtin else self._tool)(pipeline, stage, own))
            except InputError as error:
                raise error if type(error) is not InputError else InputError(f"stage {stage.name}: {error}") from None
        return Plan(pipeline, self.folder, values, tuple(stages))

    def _tool(self, pipeline: Pipeline, stage: Stage, values: Mapping[str, Value]) -> BoundStage:
        texts = {name: stage.parameters[name].word(value) for name, value in values.items()}
        version = _version(self._command(pipeline, stage, stage.version, texts, "")) if stage.version else ""
        command = self._command(pipeline, stage, stage.run, texts, version)
        merge = self._command(pipeline, stage, stage.merge, texts, version) if stage.merge else None
        key = key_of(command.key, stage.split, merge and merge.key)
        dependencies = {**command.dependencies, **(merge.dependencies if merge else {})}
        text = f"{command.text} | {merge.text}" if merge else command.text
        return BoundStage(stage, key, text, dependencies, command, merge, version)

    def _command(
        self, pipeline: Pipeline, stage: Stage, template: tuple[str, ...], texts: dict[str, str], version: str
    ) -> Command:
        templates.refuse_shell_text(stage.name, template, texts)
        argv = templates.fill(template, texts | {name: f"\0{name}" for name in templates.FILES}, stage.flags)
        environment = {name: os.environ.get(name) for name in (*_LOCALE, *stage.env)}
        given = {name: templates.fill([value], texts)[0] for name, value in stage.env.items() if value is not None}
        environment |= given
        ignored = {os.path.normpath(locate(name, self.folder)) for name in templates.fill(stage.ignore, texts)}
        named = [text for name, text in texts.items() if stage.parameters[name].type == "str"]
        search = Search(
            # A value may name a file even where the word around it does not.
            words=(*argv, *(value for name, value in given.items() if name != "PATH"), *named),
            needs=tuple(templates.fill(stage.needs, texts)),
            folder=self.folder,
            program_path=environment.get("PATH") or os.environ.get("PATH", os.defpath),
            database_path=environment.get("BLASTDB") or os.environ.get("BLASTDB", ""),
            ignored=self.own_paths | ignored,
        )
        if not argv or search.program(argv[0]) is None:
            raise InputError(_no_program(argv[0] if argv else "", self.folder))
        found = search.find(self.fingerprints)
        volatile = frozenset(self.volatile) & found.keys()
        # A parameter that no word uses still counts: it is the way to tell two runs of one command apart.
        unused = {
            name: text for name, text in texts.items() if name not in templates.placeholders(stage.run + stage.merge)
        }
        key = key_of(
            [
                argv,
                unused,
                environment,
                found,
                version,
                self.salts.get(stage.name),
                os.urandom(8).hex() * bool(volatile),
            ],
            [stage.format, stage.header, stage.ok, bool(stage.merge), pipeline.batch_size],
        )
        return Command(stage, template, texts, environment, search, found, volatile, pipeline.batch_size, key)

    def _builtin(self, pipeline: Pipeline, stage: Stage, values: Mapping[str, Value]) -> BoundStage:
        options = builtins.options(stage.name, stage.builtin, values)
        files = [*filter(None, [pipeline.reference, pipeline.intervals]), *stage.needs]
        found = {name: self.fingerprints.of(locate(name, self.folder)) for name in files}
        found["ligate"] = builtins.code_digest(self.fingerprints)
        base_key = key_of(stage.builtin, list(found.values()), pipeline.interval_padding, self.salts.get(stage.name))
        text = shlex.join(builtins.command_line(pipeline, stage, options))
        return BoundStage(stage, key_of(base_key, repr(options)), text, found, options=options, base_key=base_key)


def process_environment(command: Command) -> dict[str, str] | None:
    """None if the tool can inherit this process's."""
    if all(os.environ.get(name) == value for name, value in command.environment.items()):
        return None
    return {name: value for name, value in {**os.environ, **command.environment}.items() if value is not None}


def _no_program(word: str, folder: str) -> str:
    if word and os.path.isfile(os.path.join(folder, word)):
        return f"{word} is a file, not a program: make it executable and write it as a path, such as ./{word}"
    return f"there is no program {word!r}" + ("" if "/" in word else " on PATH")


def _version(command: Command) -> str:
    import subprocess

    try:
        done = subprocess.run(
            command.argv({}),
            cwd=command.search.folder,
            env=process_environment(command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_VERSION_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ToolError(command.stage.name, f"gave no version in {_VERSION_SECONDS} s", "", command.text) from None
    # The exit status does not count: many tools tell their version only in a usage message.
    return done.stdout.decode(errors="replace").strip()

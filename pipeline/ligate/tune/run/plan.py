"""A pipeline bound to values and to the files as they are now. Every stage gets its cache key."""

import dataclasses
import os
import shlex
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ligate.runtime.options import declared, given_values
from ligate.tune.cache.dependencies import Found, Search
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.history import History
from ligate.tune.cache.indirect import Indirect
from ligate.tune.cache.store import Store
from ligate.tune.config import builtins, templates
from ligate.tune.config.parameters import Value
from ligate.tune.config.pipeline_file import Pipeline, Stage
from ligate.tune.data.datasets import key_of
from ligate.tune.errors import ToolError
from ligate_fs import paths
from ligate_fs.errors import InputError, redact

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
    found: Found
    indirect: dict[str, str]  # digests of what the tool finds by itself
    changed: dict[str, str]  # those of them that are in the key
    volatile: Collection[str]  # dependencies that the tool is known to change
    batch_size: int
    key: str

    def argv(self, files: Mapping[str, str]) -> list[str]:
        return templates.fill(self.template, {**self.values, **files}, self.stage.flags)

    @property
    def text(self) -> str:
        return redact(shlex.join(self.argv({})))

    @property
    def process_environment(self) -> dict[str, str] | None:
        """None if the tool can inherit this process's."""
        if all(os.environ.get(name) == value for name, value in self.environment.items()):
            return None
        return {name: value for name, value in {**os.environ, **self.environment}.items() if value is not None}


@dataclass(frozen=True)
class BoundStage:
    stage: Stage
    key: str
    text: str
    digests: Mapping[str, str]  # of what it depends on, by the name that the pipeline file uses
    commands: tuple[Command, ...] = ()  # the tool, then its merge command; none for a built-in stage
    version: str = ""
    options: Any = None  # of a built-in stage
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)  # of a built-in stage: digests by URL
    base_key: str = ""  # of a built-in stage: its key but for the options


@dataclass(frozen=True)
class Plan:
    pipeline: Pipeline
    values: Mapping[str, Value]
    stages: tuple[BoundStage, ...]

    @property
    def commands(self) -> list[Command]:
        return [command for bound in self.stages for command in bound.commands]

    def provenance(self, input_digest: str) -> dict[str, Any]:
        stages = [
            {
                "name": each.stage.name,
                "key": each.key,
                "run": redact(shlex.join(each.stage.run + each.stage.merge)) or each.stage.builtin,
                "command": each.text,
                "version": each.version,
                "files": dict(each.digests),
                "indirect": {name: digest for command in each.commands for name, digest in command.changed.items()},
            }
            for each in self.stages
        ]
        inputs = list(map(paths.shown, self.pipeline.inputs))
        return {"input": inputs, "digest": input_digest, "values": self.values, "stages": stages}


@dataclass(frozen=True)
class Binder:
    store: Store
    history: History
    fingerprints: Fingerprints
    own_paths: frozenset[str]  # the store and the pipeline file, which are nobody's dependency

    def bind(self, pipeline: Pipeline, settings: Mapping[str, object], volatile: Collection[str] = ()) -> Plan:
        stages, values, salts = [], pipeline.values(settings), self.history.salts()
        for stage in pipeline.stages:
            own, salt = stage.own_values(values), salts.get(stage.name)
            try:
                if stage.builtin:
                    stages.append(self._builtin(pipeline, stage, own, salt))
                else:
                    stages.append(self._tool(pipeline, stage, own, salt, volatile))
            except InputError as error:
                raise error if type(error) is not InputError else InputError(f"stage {stage.name}: {error}") from None
        return Plan(pipeline, values, tuple(stages))

    def indirect(self, search: Search) -> Indirect:
        return Indirect(search, self.fingerprints, self.store, self.history)

    def _tool(
        self, pipeline: Pipeline, stage: Stage, values: Mapping[str, Value], salt: str | None, volatile: Collection[str]
    ) -> BoundStage:
        texts = {name: stage.parameters[name].word(value) for name, value in values.items()}
        given = {name: templates.fill([value], texts)[0] for name, value in stage.env.items() if value is not None}
        environment = {name: os.environ.get(name) for name in (*_LOCALE, *stage.env)} | given
        # A value may name a file even where the word around it does not.
        other_words = [value for name, value in given.items() if name != "PATH"]
        other_words += [text for name, text in texts.items() if stage.parameters[name].type == "str"]
        ignored = {os.path.normpath(pipeline.locate(name)) for name in templates.fill(stage.ignore, texts)}
        # A parameter that no word uses still counts: it is the way to tell two runs of one command apart.
        unused = {name: texts[name] for name in texts.keys() - templates.placeholders(stage.run + stage.merge)}

        def command(template: tuple[str, ...], version: str) -> Command:
            templates.refuse_shell_text(stage.name, template, texts)
            argv = templates.fill(template, texts | {name: f"\0{name}" for name in templates.FILES}, stage.flags)
            search = Search(
                words=(*argv, *other_words),
                needs=tuple(templates.fill(stage.needs, texts)),
                folder=pipeline.folder,
                program_path=environment.get("PATH") or os.environ.get("PATH", os.defpath),
                database_path=environment.get("BLASTDB") or os.environ.get("BLASTDB", ""),
                ignored=self.own_paths | ignored,
            )
            if not argv or search.program(argv[0]) is None:
                raise InputError(_no_program(argv[0] if argv else "", pipeline.folder))
            found = search.find(self.fingerprints)
            indirect, changed = self.indirect(search).compare(found)
            unstable = frozenset(volatile) & found.digests.keys()
            salts = [salt, changed] if changed else salt, os.urandom(8).hex() * bool(unstable)
            key = key_of(
                [argv, unused, environment, found.digests, version, *salts],
                [stage.format, stage.header, stage.ok, bool(stage.merge), pipeline.batch_size],
            )
            return Command(
                stage,
                template,
                texts,
                environment,
                search,
                found,
                indirect,
                changed,
                unstable,
                pipeline.batch_size,
                key,
            )

        version = _version(command(stage.version, "")) if stage.version else ""
        commands = tuple(command(template, version) for template in (stage.run, stage.merge) if template)
        key = key_of(commands[0].key, stage.split, commands[1].key if stage.merge else None)
        digests = {word: digest for each in commands for word, digest in each.found.digests.items()}
        return BoundStage(stage, key, " | ".join(each.text for each in commands), digests, commands, version)

    def _builtin(self, pipeline: Pipeline, stage: Stage, values: Mapping[str, Value], salt: str | None) -> BoundStage:
        from ligate.runtime.fingerprints import build_digest

        options = builtins.options(stage.name, stage.builtin, values)
        names = [*filter(None, [pipeline.reference, pipeline.intervals]), *stage.needs]
        names += [value for spec, value in given_values(options) if spec.role == "input"]
        if stage.builtin == "align":  # Another aligner reads the index beside the reference, unless one is named.
            index = options.index or (pipeline.reference if options.command else "")
            words, path = (*shlex.split(options.command or "''"), index), os.environ.get("PATH", os.defpath)
            found = Search(words, (), pipeline.folder, path, "", self.own_paths).find(self.fingerprints)
            names += sorted(found.named | found.nearby)
        files = {url: self.fingerprints.of(url) for url in map(pipeline.locate, names)}
        digests = {paths.shown(name): files[pipeline.locate(name)] for name in names} | {"ligate": build_digest()}
        base_key = key_of(stage.builtin, list(digests.values()), pipeline.interval_padding, stage.sample_name, salt)
        text = redact(shlex.join(command_line(pipeline, stage, options)))
        key = key_of(base_key, repr(options))
        return BoundStage(
            stage, key, text, digests, options=with_located_files(pipeline, options), files=files, base_key=base_key
        )


def command_line(pipeline: Pipeline, stage: Stage, options: Any) -> list[str]:
    """The `ligate` command that does what a built-in stage does, but for its input and output."""
    bounds = [("-L", pipeline.intervals), ("-ip", pipeline.interval_padding)] * (stage.builtin != "align")
    given = [("-R", pipeline.reference), *bounds, ("--sample-name", stage.sample_name)]
    given = [pair for pair in given if pair[1]] + [("--known-sites", sites) for sites in stage.needs]
    given += [(spec.flags[0], value) for spec, value in given_values(options)]
    words = (str(word).lower() if isinstance(word, bool) else str(word) for pair in given for word in pair)
    return ["ligate", stage.builtin, *words]


def with_located_files(pipeline: Pipeline, options: Any) -> Any:
    files: dict[str, Any] = {}
    for field in declared(options):
        spec = field.metadata["option"]
        if (spec.role == "input" or spec.metavar == "PREFIX") and (value := getattr(options, field.name)):
            files[field.name] = pipeline.locate(value) if isinstance(value, str) else tuple(map(pipeline.locate, value))
    return dataclasses.replace(options, **files)


def _no_program(word: str, folder: str) -> str:
    if word and os.path.isfile(os.path.join(folder, word)):
        return f"{word} is a file, not a program: make it executable and write it as a path, such as ./{word}"
    return f"there is no program {word!r}" + ("" if "/" in word else " on PATH")


def _version(command: Command) -> str:
    try:
        done = subprocess.run(
            command.argv({}),
            cwd=command.search.folder,
            env=command.process_environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_VERSION_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ToolError(command.stage.name, f"gave no version in {_VERSION_SECONDS} s", "", command.text) from None
    # The exit status does not count: many tools tell their version only in a usage message.
    return done.stdout.decode(errors="replace").strip()

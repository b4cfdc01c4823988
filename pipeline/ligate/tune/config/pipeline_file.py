"""The pipeline file: read, checked and turned into plain values. Nothing here looks at any other file."""

import contextlib
import functools
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from ligate.tune.config import builtins, templates
from ligate.tune.config.parameters import Parameter, Value, declare
from ligate.tune.config.tables import Table, parse_size
from ligate.tune.errors import unknown
from ligate_fs import paths
from ligate_fs.errors import InputError

FILE_VERSION = 1
MAX_FILE_BYTES = 1 << 20
MAX_STAGES = 200
BATCH_SIZE = 16 << 20

_FORMATS = ("lines", "fasta", "fastq", "pairs", "sam", "vcf", "bam", "bytes")
_EXTENSIONS = {
    **{name: name for name in _FORMATS},
    **dict.fromkeys(("fa", "fna", "faa", "ffn", "frn", "fas", "fsa", "mfa"), "fasta"),
    **dict.fromkeys(("txt", "text", "tsv", "tab", "csv", "bed", "jsonl", "ndjson", "list", "log", "paf"), "lines"),
    "fq": "fastq",
    "cram": "bytes",
}
_TOP_KEYS = ("input", "format", "header", "ordered", "batch_size", "folder", "sample", "seed", "stage", "result")
_GERMLINE_KEYS = ("reference", "intervals", "interval_padding", "region_size")
_COMMAND_KEYS = ("run", "split", "format", "header", "merge", "needs", "ignore", "env", "version", "ok", "repeatable")
_STAGE_KEYS = ("name", "params", "help", "builtin", "known_sites", "sample_name", *_COMMAND_KEYS)
_RESULT_KEYS = ("show", "column", "weight", "separator", "truth", "confident")
_SHOWS = ("table", "counts", "histogram", "taxa", "lengths", "variants")


@dataclass(frozen=True)
class Stage:
    name: str
    parameters: Mapping[str, Parameter]
    format: str  # of its output
    help: str = ""
    builtin: str = ""
    run: tuple[str, ...] = ()
    split: str = "none"
    header: int = 0
    merge: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    env: Mapping[str, str | None] = field(default_factory=dict)  # None: inherited
    version: tuple[str, ...] = ()
    ok: tuple[int, ...] = (0,)
    repeatable: bool = True
    sample_name: str = ""

    @property
    def flags(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.flag]

    def own_values(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {name: values[parameter.name] for name, parameter in self.parameters.items()}


@dataclass(frozen=True)
class Display:
    """How the last stage's output is shown. Columns count from 1, and 0 is none."""

    show: str = ""
    column: int = 1
    weight: int = 0
    separator: str = ";"
    truth: str = ""
    confident: str = ""


@dataclass(frozen=True)
class Pipeline:
    text: str
    folder: str  # where tools run, and what paths are relative to
    sample: int | None
    seed: int
    inputs: tuple[str, ...]
    format: str
    header: int
    ordered: bool
    batch_size: int
    reference: str
    intervals: str
    interval_padding: int
    region_size: int
    stages: tuple[Stage, ...]
    display: Display

    @property
    def samples_regions(self) -> bool:
        """Whether a sample is of regions at full depth. Reads that are still to be aligned have no regions."""
        builtin = {stage.builtin for stage in self.stages} - {""}
        return bool(builtin) and "align" not in builtin

    def locate(self, name: str) -> str:
        return locate(name, self.folder)

    def position(self, name: str) -> int:
        names = [stage.name for stage in self.stages]
        if name not in names:
            raise unknown("stage", name, names)
        return names.index(name)

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        """By `stage.parameter`."""
        return {parameter.name: parameter for stage in self.stages for parameter in stage.parameters.values()}

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise unknown("parameter", name, self.parameters)
        return self.parameters[name]

    def values(self, settings: Mapping[str, object]) -> dict[str, Value]:
        """Every parameter's checked value, so that leaving one out equals giving its default."""
        values = {name: parameter.default for name, parameter in self.parameters.items()}
        return values | {name: self.parameter(name).check(value) for name, value in settings.items()}


def read(file: IO[bytes], url: str) -> str:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{url} is over {MAX_FILE_BYTES >> 20} MiB, too large for a pipeline file")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{url} is not UTF-8 text, as TOML must be: save it as UTF-8") from None


@functools.lru_cache(maxsize=32)
def parse(text: str, name: str, folder: str = "") -> Pipeline:
    with _within(name):
        try:
            document = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid TOML: {error}") from None
        if (version := document.pop("version", FILE_VERSION)) != FILE_VERSION:
            raise InputError(f"it has version {version!r}, and this ligate reads version {FILE_VERSION}")
        return _pipeline(text, folder, Table(document, _TOP_KEYS + _GERMLINE_KEYS))


def _pipeline(text: str, folder: str, table: Table) -> Pipeline:
    inputs = table.texts("input")
    if len(inputs) not in (1, 2):
        raise InputError('input must name one file, or the two of a pair: input = "reads.fastq"')
    extension = re.sub(r"\.b?gz$", "", paths.shown(inputs[0]).lower()).rpartition(".")[2]
    if (kind := _EXTENSIONS.get(table.choice("format", _EXTENSIONS, extension))) is None:
        raise InputError(f"the extension of {inputs[0]} names no format: set format to {', '.join(_FORMATS)}")
    if len(inputs) == 2 and kind not in ("fastq", "pairs"):
        raise InputError("two inputs must be the two FASTQ files of paired reads")
    kind = "pairs" if len(inputs) == 2 else kind
    entries = table.values.get("stage")
    if not isinstance(entries, list) or not 1 <= len(entries) <= MAX_STAGES:
        raise InputError(f"it needs 1 to {MAX_STAGES} stages, each under [[stage]]")
    stages: list[Stage] = []
    for number, entry in enumerate(entries, 1):
        with _within(f"stage {entry.get('name', number) if isinstance(entry, dict) else number}"):
            stages.append(_stage(Table(entry, _STAGE_KEYS), stages[-1].format if stages else kind))
            if stages[-1].name in ("input", *(stage.name for stage in stages[:-1])):
                raise InputError("that name is taken")
            if stages[-1].builtin in ("align", "bqsr", "call") and "reference" not in table:
                raise InputError('it needs a reference: put reference = "ref.fa" at the top of the file')
    with _within("[result]"):
        display = _display(Table(table.values.get("result", {}), _RESULT_KEYS))
    if display.confident and not (display.truth and "reference" in table):
        raise InputError("[result]: confident needs a truth set, and a reference at the top of the file")
    if table.count("header") and kind != "lines":
        raise InputError("header counts the title lines of an input of lines; other formats have their own rule")
    batch_size = parse_size(table.values.get("batch_size", BATCH_SIZE))
    if not 1 <= batch_size <= 1 << 30:
        raise InputError("batch_size must be between 1 byte and 1GiB")
    if (region_size := table.count("region_size", 10_000)) < 1000:
        raise InputError("region_size must be at least 1000")
    if "intervals" in table and not ("reference" in table and any(stage.builtin for stage in stages)):
        raise InputError("intervals are for the built-in stages, and need a reference")
    return Pipeline(
        text=text,
        folder=os.path.normpath(locate(table.get("folder", str, ""), folder)),
        sample=table.get("sample", int),
        seed=table.get("seed", int, 0),
        inputs=inputs,
        format=kind,
        header=table.count("header"),
        ordered=table.get("ordered", bool, True),
        batch_size=batch_size,
        reference=table.get("reference", str, ""),
        intervals=table.get("intervals", str, ""),
        interval_padding=table.count("interval_padding"),
        region_size=region_size,
        stages=tuple(stages),
        display=display,
    )


def _stage(table: Table, given: str) -> Stage:
    name = table.require("name", str)
    if not re.fullmatch(r"[^.=\x00-\x1f]{1,64}", name) or name != name.strip():
        raise InputError("a name has 1 to 64 characters, with no . or = and no blank at either end")
    for key, owner in (("known_sites", "bqsr"), ("sample_name", "align")):
        if bool(table.texts(key)) != (table.choice("builtin", builtins.BUILTINS) == owner):
            raise InputError(f'builtin = "{owner}" needs {key}, and no other stage takes it')
    if "builtin" in table:
        return _builtin_stage(name, table, given)
    parameters = {key: declare(f"{name}.{key}", entry) for key, entry in table.get("params", dict, {}).items()}
    for key in parameters:
        if key in templates.FILES or not re.fullmatch(r"[A-Za-z_][\w-]*", key):
            raise InputError(f"a parameter cannot be called {key!r}")
    run = templates.split(table.require("run", str), parameters)
    files = templates.placeholders(run)
    kind = _EXTENSIONS.get(table.choice("format", _EXTENSIONS), given)
    for (whole, *mates), side in ((templates.INPUTS, given), (templates.OUTPUTS, kind)):
        if files & {*mates} and (not files >= {*mates} or whole in files or side != "pairs"):
            raise InputError(
                f"{{{mates[0]}}} and {{{mates[1]}}} go together, in place of {{{whole}}}, for paired reads"
            )
    split = table.choice("split", ("none", "records", "groups"), "none")
    if split == "none" and "merge" in table:
        raise InputError('merge combines batches, so it needs split = "records" or "groups"')
    if split == "groups" and given not in ("lines", "sam", "vcf"):
        raise InputError(f'split = "groups" needs lines, sam or vcf as input, not {given}')
    # grep says with status 1 that nothing matched, which in one batch of many is no failure.
    ok = table.get("ok", list, [0, 1] if re.fullmatch(r"(.*/)?([efz]?grep|rg)", run[0]) else [0])
    if not ok or not all(type(status) is int for status in ok):
        raise InputError("ok must list exit statuses, such as [0, 1]")
    return Stage(
        name,
        parameters,
        kind,
        help=table.get("help", str, ""),
        run=run,
        split=split,
        header=table.count("header"),
        merge=templates.split(table.get("merge", str), parameters) if "merge" in table else (),
        needs=table.texts("needs"),
        ignore=table.texts("ignore"),
        env=_environment(table),
        version=templates.split(table.get("version", str), parameters) if "version" in table else (),
        ok=tuple(ok),
        repeatable=table.get("repeatable", bool, True),
    )


def _builtin_stage(name: str, table: Table, given: str) -> Stage:
    builtin = table.choice("builtin", builtins.BUILTINS)
    for key in _COMMAND_KEYS:
        if key in table:
            raise InputError(f"a built-in stage takes no {key}")
    if given not in (taken := builtins.BUILTINS[builtin].reads):
        raise InputError(f"{builtin} needs {' or '.join(taken[:2])} as input, not {given}")
    parameters = builtins.parameters(name, builtin, table.get("params", dict, {}))
    kind = builtins.BUILTINS[builtin].writes
    sites, sample = table.texts("known_sites"), table.get("sample_name", str, "")
    return Stage(name, parameters, kind, table.get("help", str, ""), builtin, needs=sites, sample_name=sample)


def _environment(table: Table) -> dict[str, str | None]:
    """A table sets variables; a list names inherited ones that the tool depends on."""
    given: Any = table.values.get("env")
    if isinstance(given, dict):
        values = Table(given, given)
        environment = {name: values.get(name, str) for name in given}
    else:
        environment = dict.fromkeys(table.texts("env"))
    for name in environment:
        if not re.fullmatch(r"\w+", name):
            raise InputError(f"env: {name!r} is not the name of a variable")
    return environment


def _display(table: Table) -> Display:
    display = Display(
        table.choice("show", _SHOWS, "variants" if "truth" in table else ""),
        table.count("column", 1),
        table.count("weight"),
        table.get("separator", str, ";"),
        table.get("truth", str, ""),
        table.get("confident", str, ""),
    )
    if not display.column or not display.separator:
        raise InputError("column counts from 1, and separator cannot be empty")
    return display


def locate(name: str, folder: str) -> str:
    name = name.removeprefix("file://")
    return name if "://" in name else os.path.join(folder, os.path.expanduser(name))


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None

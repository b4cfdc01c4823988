"""A version, written out so that it can be repeated or cited without the store."""

import json
import os
import shlex
import tomllib
from collections.abc import Mapping

from ligate.tune.cache.history import Version
from ligate.tune.config import builtins, templates
from ligate.tune.config.parameters import Value
from ligate.tune.config.pipeline_file import Pipeline, Stage
from ligate.tune.data.formats import FORMATS
from ligate.tune.errors import unknown
from ligate.tune.project import Project

KINDS = ("script", "toml", "json")

_INTERLEAVE = """awk 'NR % 4 == 1 && NR > 1 { mate() } { print } END { if (NR) mate() }
  function mate(  i, line) { for (i = 0; i < 4; i++) if ((getline line < "/dev/fd/3") > 0) print line }'"""


def export(project: Project, version: Version, kind: str) -> str:
    if kind not in KINDS:
        raise unknown("kind of export", kind, KINDS)
    pipeline, values = project.request_for(version.number).pipeline, version.provenance["values"]
    if kind == "toml":
        return _toml(pipeline, values)
    if kind == "script":
        return _script(project.folder, pipeline, version)
    runs = [{"sample": run.sample, "seed": run.seed, "result": run.headline} for run in version.runs]
    about = {"format": 1, "version": version.number, "name": version.name, "note": version.note, "runs": runs}
    return json.dumps(about | version.provenance, indent=2) + "\n"


def _toml(pipeline: Pipeline, values: Mapping[str, Value]) -> str:
    import tomli_w

    document = tomllib.loads(pipeline.text)
    for table, stage in zip(document["stage"], pipeline.stages):
        for name, parameter in stage.parameters.items():
            if (value := values[parameter.name]) != parameter.default:
                entry = table.setdefault("params", {}).get(name)
                kept = {key: each for key, each in entry.items() if key != "value"} if isinstance(entry, dict) else {}
                table["params"][name] = kept | {"default": value} if kept else value
    return tomli_w.dumps(document)


def _script(folder: str, pipeline: Pipeline, version: Version) -> str:
    """One command after another, each on all its input, from file to file."""
    lines = ["#!/bin/bash", f"# v{version.number} on all records. The result goes to standard output."]
    for stage in version.provenance["stages"]:
        notes = [f"{word} {digest}" for word, digest in stage["files"].items()] + stage["version"].splitlines()[:1]
        lines += [f"# {stage['name']}: {' '.join(note.split())}" for note in notes]
    lines += [
        "set -euo pipefail",
        f"cd {shlex.quote(folder)}",
        "work=$(mktemp -d)",
        """trap 'rm -rf "$work"' EXIT""",
        "",
    ]
    kind = pipeline.format
    current = _file("0", kind)
    readers = [_reader(name, kind) for name in pipeline.inputs]
    lines.append(
        f"{readers[0]} | {_INTERLEAVE} 3< <({readers[1]}) > {current}" if readers[1:] else f"{readers[0]} > {current}"
    )
    for number, stage in enumerate(pipeline.stages, 1):
        values = {name: version.provenance["values"][each.name] for name, each in stage.parameters.items()}
        following = _file(str(number), stage.format)
        if stage.builtin:
            options = builtins.options(stage.name, stage.builtin, values)
            command = builtins.command_line(pipeline, stage, options)
            lines.append(f"{shlex.join(command)} -I {current} -O {following}")
        elif stage.merge:
            lines += _command(stage, stage.run, values, current, between := _file(f"{number}-unmerged", stage.format))
            lines += _command(stage, stage.merge, values, between, following)
        else:
            lines += _command(stage, stage.run, values, current, following)
        current = following
    return "\n".join([*lines, f"cat {current}", ""])


def _reader(name: str, kind: str) -> str:
    path = shlex.quote(os.path.expanduser(name.removeprefix("file://")))
    fetch = "curl -fsSL" if name.startswith("http") else "ligate fs cat" if "://" in path else "cat --"
    return f"{fetch} {path}" + ("" if kind in ("bam", "bytes") else " | gzip -dcf")


def _file(name: str, kind: str) -> str:
    return f'"$work"/{name}.{FORMATS[kind].extension}'


def _command(
    stage: Stage, template: tuple[str, ...], values: Mapping[str, Value], source: str, target: str
) -> list[str]:
    used = templates.placeholders(template)
    files = {"input": source, "output": target} | {
        name: _file(name, "pairs") for name in templates.FILES if name[-1].isdigit()
    }
    texts = {name: stage.parameters[name].word(value) for name, value in values.items()}
    argv = templates.fill(template, texts | {name: f"\0{name}\0" for name in files}, stage.flags)
    settings = [f"{name}={templates.fill([value], texts)[0]}" for name, value in stage.env.items() if value is not None]
    quoted = (
        "".join(
            files[piece] if place % 2 else shlex.quote(piece) for place, piece in enumerate(word.split("\0")) if piece
        )
        or "''"
        for word in [*(["env", *settings] if settings else []), *argv]
    )
    line = " ".join(quoted) + (" < /dev/null" if used & {*templates.INPUTS} else f" < {source}")
    line += " >&2" if used & {*templates.OUTPUTS} else f" > {target}"
    if allowed := [f"$? == {status}" for status in stage.ok if status]:
        line += f" || (( {' || '.join(allowed)} ))"
    lines = [line]
    if "input1" in used:
        deal = "awk -v a={input1} -v b={input2} '{{ print > ((NR - 1) % 8 < 4 ? a : b) }}' {input}"
        lines.insert(0, deal.format(**files))
    if "output1" in used:
        lines.append(f"{_INTERLEAVE} < {files['output1']} 3< {files['output2']} > {target}")
    return lines

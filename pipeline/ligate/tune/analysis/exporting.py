"""A version, written out so that it can be repeated or cited without the store."""

import json
import os
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import replace

from ligate.tune.cache.history import Version
from ligate.tune.config import builtins, templates
from ligate.tune.config.parameters import Value
from ligate.tune.config.pipeline_file import Stage
from ligate.tune.data.formats import FORMATS
from ligate.tune.errors import unknown
from ligate.tune.project import Project, Request
from ligate.tune.run.plan import command_line
from ligate.tune.run.results import region_texts
from ligate_fs.errors import InputError

KINDS = ("script", "toml", "json")

_INTERLEAVE = """awk 'NR % 4 == 1 && NR > 1 { mate() } { print } END { if (NR) mate() }
  function mate(  i, line) { for (i = 0; i < 4; i++) if ((getline line < "/dev/fd/3") > 0) print line }'"""


def export(project: Project, version: Version, kind: str, sample: int | None, seed: int) -> str:
    """What is exported names the pipeline's folder, so that it can be saved and run anywhere."""
    if kind not in KINDS:
        raise unknown("kind of export", kind, KINDS)
    request = replace(project.request_for(version), sample=sample, seed=seed)
    run = version.run_on(sample, seed)
    regions = region_texts(project.sampled_regions(run.result) if run else None)
    if sample and request.pipeline.samples_regions and not (run and project.datasets(run.result)):
        raise InputError(f"v{version.number} has not run on that sample, so its regions are not known")
    if kind == "toml":
        return "".join(f"# sampled region: {text}\n" for text in regions) + _toml(request)
    if kind == "script":
        return _script(request, version, regions)
    runs = [{"sample": run.sample, "seed": run.seed, "result": run.headline} for run in version.runs]
    about = {"format": 1, "version": version.number, "name": version.name, "note": version.note, "runs": runs}
    scope = {"sample": sample, "seed": seed, "regions": regions}
    return json.dumps(about | scope | version.provenance, indent=2) + "\n"


def _toml(request: Request) -> str:
    import tomli_w

    pipeline, values = request.pipeline, request.pipeline.values(request.settings)
    document = {key: value for key, value in tomllib.loads(pipeline.text).items() if key not in ("sample", "seed")}
    document["folder"] = pipeline.folder
    if request.sample or not pipeline.ordered:
        document |= {"seed": request.seed} | ({"sample": request.sample} if request.sample else {})
    for table, stage in zip(document["stage"], pipeline.stages):
        for name, value in stage.own_values(values).items():
            if value != stage.parameters[name].default:
                entry = table.setdefault("params", {}).get(name)
                kept = {key: each for key, each in entry.items() if key != "value"} if isinstance(entry, dict) else {}
                table["params"][name] = kept | {"default": value} if kept else value
    return tomli_w.dumps(document)


def _script(request: Request, version: Version, regions: list[str]) -> str:
    """One command after another, each on all its input, from file to file."""
    pipeline = request.pipeline
    scope = f"a sample of {request.sample}, seed {request.seed}" if request.sample else "all records"
    lines = ["#!/bin/bash", f"# v{version.number} on {scope}. The result goes to standard output."]
    for stage in version.provenance["stages"]:
        notes = [f"{word} {digest}" for word, digest in stage["files"].items()] + stage["version"].splitlines()[:1]
        lines += [f"# {stage['name']}: {' '.join(note.split())}" for note in notes]
    lines += ["set -euo pipefail", f"cd {shlex.quote(pipeline.folder)}", "work=$(mktemp -d)"]
    lines += ["""trap 'rm -rf "$work"' EXIT""", ""]
    is_extracted = regions and (pipeline.format != "sam" or pipeline.stages[0].builtin)
    current = _file("0", "bam" if is_extracted else pipeline.format)
    first, *mates = (_reader(name, pipeline.format) for name in pipeline.inputs)
    if request.sample:
        lines.append(f'printf %s {shlex.quote(_toml(request))} > "$work"/pipeline.toml')
        lines.append(f'ligate tune sample "$work"/pipeline.toml -O {current}')
    else:
        lines.append(f"{first} | {_INTERLEAVE} 3< <({mates[0]}) > {current}" if mates else f"{first} > {current}")
    if regions:
        lines.append("printf '%s\\n' " + " \\\n  ".join(map(shlex.quote, regions)) + ' > "$work"/regions.list')
    for number, stage in enumerate(pipeline.stages, 1):
        values = stage.own_values(pipeline.values(request.settings))
        following = _file(str(number), stage.format)
        if stage.builtin:
            in_regions = regions and stage.builtin == "call"
            bounded = replace(pipeline, intervals="", interval_padding=0) if in_regions else pipeline
            command = shlex.join(command_line(bounded, stage, builtins.options(stage.name, stage.builtin, values)))
            command += ' -L "$work"/regions.list' if in_regions else ""
            lines.append(
                f"{command} {'-F1' if stage.builtin == 'align' else '-I'} {current} -O {following} --provenance false"
            )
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

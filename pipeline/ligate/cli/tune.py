"""`ligate tune`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ligate.cli.flags import combined

if TYPE_CHECKING:
    from ligate.tune.project import Request
    from ligate.tune.tuner import Tuner

_DEFAULT_FILE = "pipeline.toml"

_store = click.option(
    "--store", metavar="URL", help="A folder or a bucket's prefix. [default: .ligate-tune beside the file]"
)
_file = combined(click.argument("pipeline"), _store)
_optional_file = combined(click.argument("pipeline", default=_DEFAULT_FILE), _store)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON to standard output.")
_choice = combined(
    click.option("--set", "settings", metavar="STAGE.PARAMETER=VALUE", multiple=True, help="Set a parameter."),
    click.option("--sample", type=int, metavar="N", help="Use N random records (regions, with germline stages)."),
    click.option("--seed", type=int, default=0, show_default=True, help="Decides which records a sample holds."),
)
_resources = combined(
    click.option("--workers", type=int, help="Batches at once. [default: one a core]"),
    click.option("--spark-master", metavar="URL", help="Run the batches on Spark."),
    click.option("--conf", metavar="KEY=VALUE", multiple=True, help="A Spark setting."),
)
_output = combined(
    click.option("-O", "--output", metavar="URL", help="Write the last stage's bytes here; - is standard output."),
    click.option("--stage", metavar="NAME", help="Write this stage's output instead; `input` is the sampled records."),
    click.option("--krona", metavar="URL", help="Write the result's lineages in Krona's text format."),
    _json,
)


@click.group()
def tune() -> None:
    """Tune a chain of tools on samples; go back for free."""


@tune.command()
@_file
@_choice
@_output
@click.option("--force", metavar="STAGE", multiple=True, help="Trust this stage's stored results no longer.")
@_resources
def run(settings: Sequence[str], sample: int | None, seed: int, force: Sequence[str], **flags: Any) -> None:
    """Run on a sample or on everything, reusing all that is stored."""
    from ligate.tune.project import Request

    with _open(flags) as tuner:
        request = Request(tuner.pipeline, _pairs("--set", settings), sample, seed)
        tuner.force(force)
        _run(tuner, request, **flags)


@tune.command()
@_file
@click.argument("version")
@_output
@_resources
def restore(version: str, **flags: Any) -> None:
    """Go back to VERSION (a number or a name), on the records that it last ran on."""
    with _open(flags) as tuner:
        _run(tuner, tuner.request_for(version), **flags)


@tune.command()
@_file
@_choice
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. [default: a free one]")
@_resources
def serve(settings: Sequence[str], sample: int | None, seed: int, port: int, **flags: Any) -> None:
    """Serve the page, and print its address."""
    from ligate.tune.web.server import serve

    with _open(flags) as tuner:
        serve(tuner, port, _pairs("--set", settings), sample, seed, click.echo)


@tune.command()
@_optional_file
@_json
def history(as_json: bool, **flags: Any) -> None:
    """Show the tree of configurations that have been run."""
    from dataclasses import asdict

    from ligate.tune import terminal

    with _open(flags) as tuner:
        versions, head = tuner.history(), tuner.log.head()
    click.echo(
        json.dumps(list(map(asdict, versions))) if as_json else terminal.tree(versions, head.number if head else None)
    )


@tune.command()
@_file
@click.argument("before", required=False)
@click.argument("after", required=False)
@_json
def diff(before: str | None, after: str | None, as_json: bool, **flags: Any) -> None:
    """Compare two versions on the same records. AFTER defaults to the current one, BEFORE to its parent."""
    from ligate.tune import terminal

    with _open(flags) as tuner:
        later = tuner.log.version(after) if after else tuner.log.head()
        if later is None or not (earlier := before or later.parent):
            raise click.UsageError("there are no two versions to compare yet")
        found = tuner.compare(earlier, later.number)
    click.echo(json.dumps(found) if as_json else terminal.comparison(found))


@tune.command()
@_file
@click.argument("version")
@click.argument("name", required=False)
@click.option("--note", help="A remark to keep with the version.")
def name(version: str, name: str | None, note: str | None, **flags: Any) -> None:
    """Give VERSION a name or a note."""
    with _open(flags) as tuner:
        tuner.annotate(version, name=name, note=note)


@tune.command()
@_file
@click.argument("version")
@click.option("--remove", is_flag=True, help="Unpin it.")
def pin(version: str, remove: bool, **flags: Any) -> None:
    """Keep VERSION's outputs through gc."""
    with _open(flags) as tuner:
        tuner.pin(version, not remove)


@tune.command()
@_file
@click.argument("version")
@click.option("--as", "kind", type=click.Choice(["script", "toml", "json"]), default="script", show_default=True)
def export(version: str, kind: str, **flags: Any) -> None:
    """Print VERSION as a plain shell script, as a pipeline file, or its provenance."""
    with _open(flags) as tuner:
        click.echo(tuner.export(version, kind), nl=False)


@tune.command()
@_file
@click.argument("axes", metavar="STAGE.PARAMETER=A,B,C...", nargs=-1, required=True)
@_choice
@_json
@_resources
def sweep(
    axes: Sequence[str], settings: Sequence[str], sample: int | None, seed: int, as_json: bool, **flags: Any
) -> None:
    """Try every combination of values for one or two parameters."""
    from ligate.tune import terminal

    values = {key: text.split(",") for key, text in _pairs("a sweep", axes).items()}
    with _open(flags) as tuner:
        points = tuner.sweep(values, _pairs("--set", settings), sample=sample, seed=seed)
    rows = [[*point["settings"].values(), *map(terminal.figure, point["figures"].values())] for point in points]
    click.echo(
        json.dumps(points) if as_json else terminal.table([[*points[0]["settings"], *points[0]["figures"]], *rows])
    )


@tune.command()
@_file
@click.argument("record")
@_choice
@_json
def follow(record: str, settings: Sequence[str], sample: int | None, seed: int, as_json: bool, **flags: Any) -> None:
    """Show the record with this name as each stage leaves it."""
    from ligate.tune import terminal
    from ligate.tune.project import Request

    with _open(flags) as tuner:
        request = Request(tuner.pipeline, _pairs("--set", settings), sample, seed, recorded=False, need_data=True)
        found = tuner.follow(tuner.submit(request), record)
    if as_json:
        return click.echo(json.dumps(found))
    if not any(stage["count"] for stage in found["stages"]):
        similar = f"; similar names: {' '.join(found['similar'][:10])}" if found["similar"] else ""
        raise click.ClickException(f"no record is called {record}{similar}")
    for stage in found["stages"]:
        click.echo(f"{stage['stage']}: {stage['count'] or ('gone here' if stage['dropped'] else 'none')}")
        if stage["records"]:
            click.echo(terminal.table(["", line] for text in stage["records"] for line in text.splitlines()))


@tune.command()
@_file
@_choice
def check(settings: Sequence[str], sample: int | None, seed: int, **flags: Any) -> None:
    """Test each `split` declaration: run a sample (300 records) whole and in batches, and compare."""
    with _open(flags) as tuner:
        verdicts = tuner.check(_pairs("--set", settings), sample=sample or 300, seed=seed)
    for stage, same in verdicts.items():
        click.echo(f"{stage}: {'the same' if same else 'DIFFERENT'} in batches")
    if not all(verdicts.values()):
        raise click.ClickException('a stage that differs needs split = "none", a header count or a merge command')


@tune.command()
@_optional_file
@click.option("--max-size", metavar="SIZE", default="1GB", show_default=True, help="What the stored outputs may take.")
def gc(max_size: str, **flags: Any) -> None:
    """Free stored outputs, intermediates first. Pinned versions, running work and the history stay."""
    from ligate.tune.config.tables import show_size

    with _open(flags) as tuner:
        done = tuner.gc(max_size)
    click.echo(
        f"freed {show_size(done.freed)}; {show_size(done.left)} left, {show_size(done.spared)} of it pinned or in use"
    )


@tune.command()
@click.argument("name", type=click.Choice(["germline", "metagenomics"]))
@click.argument("folder", required=False)
@click.option("--serve/--no-serve", "serving", default=True, help="Serve the page, or run once on a sample and end.")
@click.pass_context
def example(context: click.Context, name: str, folder: str | None, serving: bool) -> None:
    """Make an example's data and pipeline file in FOLDER (default: NAME-example), and open it."""
    from ligate.tune import examples

    file, sample = examples.make(name, folder or f"{name}-example")
    click.echo(f"the example is in {file}", err=True)
    context.invoke(run, pipeline=file, sample=sample)
    if serving:
        context.invoke(serve, pipeline=file, sample=sample)


def _open(flags: dict[str, Any]) -> "Tuner":
    """Takes its own flags out of `flags`."""
    from ligate.tune.tuner import Tuner

    return Tuner(
        flags.pop("pipeline"),
        flags.pop("store"),
        workers=flags.pop("workers", None),
        spark=flags.pop("spark_master", None),
        spark_conf=_pairs("--conf", flags.pop("conf", ())),
    )


def _pairs(what: str, given: Sequence[str]) -> dict[str, str]:
    for text in given:
        if "=" not in text:
            raise click.UsageError(f"{what} needs NAME=VALUE, not {text}")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in given)}


def _run(
    tuner: "Tuner", request: "Request", output: str | None, stage: str | None, krona: str | None, as_json: bool
) -> None:
    from dataclasses import replace

    from ligate.tune import terminal

    if output == "-" and as_json:
        raise click.UsageError("-O - and --json both need standard output")
    with terminal.progress_bar() as listen:
        request = replace(request, listen=listen, need_data=krona is not None)
        result = tuner.submit(request, output, stage)
        view = tuner.view(result) if request.pipeline.display.show else None
    if krona is not None:
        import ligate_fs

        ligate_fs.write_bytes(krona, tuner.krona(result).encode())
    click.echo(terminal.run_summary(result, tuner.resources.count), err=True)
    if as_json:
        click.echo(json.dumps(result.to_json() | {"view": view and vars(view)}))
    elif view is not None:
        click.echo(terminal.view_summary(view), err=output == "-")

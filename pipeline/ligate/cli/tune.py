"""`ligate tune`."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import click

from ligate.cli.flags import Decorator, combined
from ligate.cli.storage import with_storage_options

if TYPE_CHECKING:
    from ligate.tune.project import Request
    from ligate.tune.tuner import Tuner


def _with_tuner(file: Decorator) -> Decorator:
    """The command gets an open `Tuner`, and a `Request` if it has the flags of `_choice`, in place of their flags."""

    def decorate(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def opened(pipeline: str, store: str | None, storage_options: Any, **flags: Any) -> None:
            from ligate.tune import Tuner

            workers, spark = flags.pop("workers", None), flags.pop("spark_master", None)
            engine = {"workers": workers, "spark": spark, "spark_conf": dict(_pairs("--conf", flags.pop("conf", ())))}
            with Tuner(pipeline, store, storage_options=storage_options, **engine) as tuner:
                if "settings" in flags:
                    settings = dict(_pairs("--set", flags.pop("settings")))
                    flags["request"] = tuner.request(settings, flags.pop("sample"), flags.pop("seed"))
                command(tuner, **flags)

        where = "A folder or a bucket's prefix. [default: .ligate-tune beside the file]"
        return combined(file, click.option("--store", metavar="URL", help=where), with_storage_options)(opened)

    return decorate


def _sample_size(text: str) -> int | str:
    try:
        return "all" if text.strip().lower() == "all" else int(text.replace(",", ""))
    except ValueError:
        raise ValueError(f"{text!r} is neither a whole number nor all") from None


_file = _with_tuner(click.argument("pipeline"))
_optional_file = _with_tuner(click.argument("pipeline", default="pipeline.toml"))
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON to standard output.")
_choice = combined(
    click.option("--set", "settings", metavar="STAGE.PARAMETER=VALUE", multiple=True, help="Set a parameter."),
    click.option(
        "--sample", type=_sample_size, metavar="N|all", help="Use N random records, or regions of aligned reads."
    ),
    click.option("--seed", type=int, help="Decides which records a sample holds. [default: 0]"),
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
def run(tuner: "Tuner", request: "Request", force: Sequence[str], **flags: Any) -> None:
    """Run on a sample or on everything, reusing all that is stored."""
    tuner.force(request, force)
    _run(tuner, request, **flags)


@tune.command()
@_file
@click.argument("version")
@_output
@_resources
def restore(tuner: "Tuner", version: str, **flags: Any) -> None:
    """Go back to VERSION (a number or a name), on the records that it last ran on."""
    found = tuner.database.version(version)
    for change in tuner.changes_since(found):
        click.echo(f"note: this is no longer v{found.number}: {change}", err=True)
    _run(tuner, tuner.request_for(found), **flags)


@tune.command()
@_file
@_choice
@click.option("-O", "--output", metavar="URL", default="-", help="[default: standard output]")
def sample(tuner: "Tuner", request: "Request", output: str) -> None:
    """Write the records of a sample, and run no stage."""
    tuner.draw(request, output)


@tune.command()
@_file
@_choice
@click.option("--port", type=click.IntRange(0, 65535), help="On 127.0.0.1. [default: the last one, or a free one]")
@_resources
@click.pass_context
def serve(context: click.Context, tuner: "Tuner", request: "Request", port: int | None) -> None:
    """Serve the page, and print its address."""
    from ligate.tune.web.server import serve
    from ligate.tune.web.session import Session

    given = {name for name in ("settings", "sample", "seed") if context.params.get(name) not in (None, ())}
    serve(Session(tuner, request, given), port, click.echo)


@tune.command()
@_optional_file
@_json
def history(tuner: "Tuner", as_json: bool) -> None:
    """Show the tree of versions that have been run."""
    from ligate.tune.terminal import tree

    versions, head = tuner.history(), tuner.database.head()
    click.echo(json.dumps(list(map(asdict, versions))) if as_json else tree(versions, head.number if head else None))


@tune.command()
@_file
@click.argument("before", required=False)
@click.argument("after", required=False)
@_json
def diff(tuner: "Tuner", before: str | None, after: str | None, as_json: bool) -> None:
    """Compare two versions on the same records. AFTER defaults to the current one, BEFORE to its parent."""
    from ligate.tune.terminal import comparison

    later = tuner.database.version(after) if after else tuner.database.head()
    if later is None or not (earlier := before or later.parent):
        raise click.UsageError("there are no two versions to compare yet")
    found = tuner.compare(earlier, later.number)
    click.echo(json.dumps(found) if as_json else comparison(found))


@tune.command()
@_file
@click.argument("version")
@click.argument("name", required=False)
@click.option("--note", help="A remark to keep with the version.")
def name(tuner: "Tuner", version: str, name: str | None, note: str | None) -> None:
    """Give VERSION a name or a note."""
    tuner.annotate(version, name=name, note=note)


@tune.command()
@_file
@click.argument("version")
@click.option("--remove", is_flag=True, help="Unpin it.")
def pin(tuner: "Tuner", version: str, remove: bool) -> None:
    """Keep VERSION's outputs through gc."""
    tuner.pin(version, not remove)


@tune.command()
@_file
@click.argument("version")
@click.option("--as", "kind", type=click.Choice(["script", "toml", "json"]), default="script", show_default=True)
@click.option("--sample", type=int, metavar="N", help="Make it run on this sample. [default: everything]")
@click.option("--seed", type=int, default=0, show_default=True)
def export(tuner: "Tuner", version: str, kind: str, sample: int | None, seed: int) -> None:
    """Print VERSION as a plain shell script, as a pipeline file, or its provenance."""
    click.echo(tuner.export(version, kind, sample=sample, seed=seed), nl=False)
    if kind != "json" and sample is None and (last := tuner.database.version(version).runs[0]).sample:
        click.echo(
            f"note: it runs on everything; for its last result, add --sample {last.sample} --seed {last.seed}", err=True
        )


@tune.command()
@_file
@click.argument("axes", metavar="STAGE.PARAMETER=A,B,C...", nargs=-1, required=True)
@_choice
@_json
@_resources
def sweep(tuner: "Tuner", request: "Request", axes: Sequence[str], as_json: bool) -> None:
    """Try every combination of values for one or two parameters. Put a value that holds a comma in double quotes."""
    from ligate.tune.analysis import comparing
    from ligate.tune.terminal import sweep_table

    values = [(key, comparing.split_values(text)) for key, text in _pairs("a sweep", axes)]
    points = list(comparing.sweep(tuner, request, comparing.sweep_points(request, values)))
    click.echo(json.dumps(points) if as_json else sweep_table(points))
    if errors := [point["error"] for point in points if "error" in point]:
        raise click.ClickException(f"{len(errors)} of {len(points)} points failed. The first: {errors[0]}")


@tune.command()
@_file
@click.argument("record")
@_choice
@_json
def follow(tuner: "Tuner", request: "Request", record: str, as_json: bool) -> None:
    """Show the record with this name as each stage leaves it."""
    from ligate.tune.terminal import followed

    found = tuner.follow(tuner.submit(replace(request, recorded=False)), record)
    if not (as_json or found["site"] or any(stage["count"] for stage in found["stages"])):
        similar = f"; similar names: {' '.join(found['similar'][:10])}" if found["similar"] else ""
        raise click.ClickException(f"no record is called {record}{similar}")
    click.echo(json.dumps(found) if as_json else followed(found))


@tune.command()
@_file
@_choice
def check(tuner: "Tuner", request: "Request") -> None:
    """Test each `split` declaration: run a sample (300 records) whole and in batches, and compare."""
    verdicts = tuner.check(request.settings, sample=request.sample or 300, seed=request.seed)
    for stage, same in verdicts.items():
        click.echo(f"{stage}: {'the same' if same else 'DIFFERENT'} in batches")
    if not all(verdicts.values()):
        raise click.ClickException('a stage that differs needs split = "none", a header count or a merge command')


@tune.command()
@_optional_file
@click.option("--max-size", metavar="SIZE", default="1GB", show_default=True, help="What the stored outputs may take.")
def gc(tuner: "Tuner", max_size: str) -> None:
    """Free stored outputs, intermediates first. Pinned versions, running work and the history stay."""
    from ligate.tune.config.tables import show_size

    freed, left, spared = map(show_size, asdict(tuner.gc(max_size)).values())
    click.echo(f"freed {freed}; {left} left, {spared} of it pinned or in use")


@tune.command()
@click.argument("name", type=click.Choice(["germline", "metagenomics"]))
@click.argument("folder", required=False)
@click.option("--serve/--no-serve", "serving", default=True, help="Serve the page, or run once on a sample and end.")
@click.pass_context
def example(context: click.Context, name: str, folder: str | None, serving: bool) -> None:
    """Make an example's data and pipeline file in FOLDER (default: NAME-example), and open it."""
    from ligate.tune import examples

    file, size = examples.make(name, folder or f"{name}-example")
    click.echo(f"the example is in {file}", err=True)
    context.invoke(run, pipeline=file, sample=size)
    if serving:
        context.invoke(serve, pipeline=file)


def _pairs(what: str, given: Sequence[str]) -> list[tuple[str, str]]:
    for number, text in enumerate(given, 1):
        if "=" not in text:
            shown = f"number {number}" if what == "--conf" else text  # A Spark setting may hold a secret.
            raise click.UsageError(f"{what} needs NAME=VALUE, but {shown} has no =")
    return [(key.strip(), value) for key, _, value in (text.partition("=") for text in given)]


def _run(
    tuner: "Tuner", request: "Request", output: str | None, stage: str | None, krona: str | None, as_json: bool
) -> None:
    from ligate.tune import terminal

    if output == "-" and as_json:
        raise click.UsageError("-O - and --json both need standard output")
    if krona is not None:
        tuner.check_outputs(request.pipeline, request.settings, [*filter(None, [output]), krona])
    with terminal.progress_bar() as listen:
        result = tuner.submit(replace(request, listen=listen), output, stage)
        view = tuner.view(result) if request.pipeline.display.show else None
    if krona is not None:
        import ligate_fs

        ligate_fs.write_bytes(krona, tuner.krona(result).encode(), tuner.storage_options)
    click.echo(terminal.run_summary(result, tuner.resources), err=True)
    if as_json:
        click.echo(json.dumps(result.to_json() | {"view": view and vars(view)}))
    elif view is not None:
        click.echo(terminal.view_summary(view), err=output == "-")

"""From parsed flags to a call of a command, and the few lines that end it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ligate.cli.flags import combined, stage_flags, take_options
from ligate.cli.storage import with_storage_options
from ligate.germline.settings import Settings

if TYPE_CHECKING:
    from ligate.report.summary import RunSummary

_COUNTS = (
    "samples",
    "computed_samples",
    "reads",
    "duplicates",
    "malformed_reads",
    "filtered_reads",
    "variants",
    "snvs",
    "indels",
    "filtered_variants",
)
_LABELS = {
    "duplicates": "primary duplicates",
    "malformed_reads": "malformed, so not analysed",
    "filtered_reads": "not used for calling",
    "snvs": "SNVs",
    "computed_samples": "samples computed in this run",
    "filtered_variants": "failed --hard-filter",
}

settings_flags = combined(
    stage_flags(Settings),
    with_storage_options,
    click.option("--conf", multiple=True, metavar="KEY=VALUE", help="A Spark setting. Repeatable."),
    click.option(
        "--quiet",
        "--QUIET",
        type=bool,
        default=False,
        is_flag=False,
        flag_value=True,
        metavar="[true|false]",
        help="No progress bars and no summary.",
    ),
)


def execute(command: Callable[..., "RunSummary"], flags: dict[str, Any], **option_classes: type) -> None:
    """Call `command` with `settings`, an instance of each of `option_classes` by its keyword, and the other flags."""
    options: dict[str, Any] = {keyword: take_options(kind, flags) for keyword, kind in option_classes.items()}
    settings = take_settings(flags)
    summary = command(**flags, **options, settings=settings)
    if settings.progress:
        print_summary(summary)


def take_settings(flags: dict[str, Any]) -> Settings:
    flags["spark_conf"] = {}
    for number, pair in enumerate(flags.pop("conf"), 1):
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.UsageError(f"--conf number {number} is not KEY=VALUE")  # it may hold a secret
        flags["spark_conf"][key] = value
    flags["progress"] = not flags.pop("quiet")
    return take_options(Settings, flags)


def print_summary(summary: "RunSummary") -> None:
    rows = [(_LABELS.get(name, name), f"{summary.counts[name]:,}") for name in _COUNTS if name in summary.counts]
    for stage in summary.stages:
        resumed = f" ({stage.resumed_tasks} of {len(stage.tasks)} tasks resumed)" if stage.resumed_tasks else ""
        rows.append((f"time: {stage.name}", f"{stage.seconds:.1f} s{resumed}"))
    rows.append(("time: total", f"{summary.seconds:.1f} s, {summary.workers} {summary.engine} worker(s)"))
    rows.extend(("wrote", url) for url in summary.outputs)
    width = max(len(label) for label, _ in rows)
    click.echo("\n".join(f"{label:<{width}}  {value}" for label, value in rows), err=True)

"""`ligate demo`."""

import click


@click.command()
@click.option("--save", metavar="FOLDER", help="Run nothing, but save a made-up family's data in a new local folder.")
@click.option("--length", type=click.IntRange(10_000, 10_000_000), default=60_000, show_default=True, help="Bases.")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="Decides the sample.")
@click.option("--workers", type=click.IntRange(1), help="Worker processes.  [default: 2, or 1 on one core]")
@click.option("--report", metavar="FILE", help="Also write the run's report, as .html or .json.")
def demo(save: str | None, length: int, seed: int, workers: int | None, report: str | None) -> None:
    """Run the main job on made-up reads and an embedded store. It needs no account and no Java."""
    from ligate.germline.demo import run_demo, save_family

    if save is None:
        click.echo(run_demo(length, seed, workers, report, say=lambda line: click.echo(line, err=True)))
    elif workers or report:
        raise click.UsageError("--save runs nothing, so it takes neither --workers nor --report")
    else:
        click.echo("\n".join(map(str, save_family(save, length, seed))))

"""`ligate spark-conf`."""

import json
import shlex

import click


@click.command("spark-conf")
@click.option("--jar", is_flag=True, help="Print only the path of the adapter's jar.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["properties", "args", "json"]),
    default="properties",
    show_default=True,
    help="Lines for spark-defaults.conf, arguments for spark-submit, or JSON.",
)
@click.option("--scheme", "schemes", multiple=True, metavar="NAME", help="Also serve NAME:// URLs, such as s3a or gs.")
@click.option(
    "--gatk",
    "buckets",
    multiple=True,
    metavar="BUCKET",
    help="Print the Java options under which GATK finds this bucket at hdfs://BUCKET/. May be repeated.",
)
@click.option("--set", "pairs", multiple=True, metavar="NAME=VALUE", help="Add the setting fs.ligate.NAME.")
def spark_conf(
    jar: bool, style: str, schemes: tuple[str, ...], buckets: tuple[str, ...], pairs: tuple[str, ...]
) -> None:
    """Print the settings that give Spark or GATK ligate:// paths."""
    from ligate_fs.adapter import spark_conf as spark

    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write NAME=VALUE", param_hint="--set")
    settings = dict(pair.split("=", 1) for pair in pairs)
    conf = spark.spark_conf(settings, schemes=[scheme.removesuffix("://") for scheme in schemes])
    if jar:
        click.echo(spark.JAR)
    elif buckets:
        click.echo(shlex.join(spark.gatk_java_options(buckets, settings)))
    elif style == "json":
        click.echo(json.dumps(conf, indent=2))
    elif style == "args":
        click.echo(shlex.join(word for name, value in conf.items() for word in ("--conf", f"{name}={value}")))
    else:
        width = max(map(len, conf))
        click.echo("\n".join(f"{name:{width}} {value}" for name, value in conf.items()))

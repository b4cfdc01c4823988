"""`ligate merge`."""

import dataclasses
import functools
import importlib
import re
import sys
from typing import TYPE_CHECKING, Any

import click

from ligate.cli.storage import with_storage_options

if TYPE_CHECKING:
    from ligate_sink.merging.merge import AnyFormat
    from ligate_sink.merging.shard_lists import Found

_MOST_SHARDS_NAMED = 64


def _one_output(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str:
    """To bcftools, -O is the type, as in `-Oz -o FILE`. Here the file's name decides that."""
    names = [value for value in values if not re.fullmatch(r"[vzbu][0-9]?", value)]
    if len(names) != 1:
        raise click.BadParameter("name one output file, such as all.vcf.gz")
    return names[0]


def _preload() -> None:
    for module in "merging.shards", "formats.vcf.lines":
        importlib.import_module(f"ligate_sink.{module}")


def _with_provenance(found: "Found", options: dict[str, Any], first: "AnyFormat") -> "AnyFormat":
    """The header states the options that decide the records, and the shards if they are few."""
    from ligate.runtime.provenance import Provenance
    from ligate_sink.formats.vcf.format import VcfFormat

    words = ["merge", *(f"--{flag}" for flag in ("sort", "interleave") if options[flag])]
    if len(found.shards) <= _MOST_SHARDS_NAMED:
        words += ["--sort"] * (found.unordered and not options["sort"]) + [source.url for source, _ in found.shards]
    provenance = Provenance(tuple(words), {})
    if isinstance(first, VcfFormat):
        return VcfFormat(provenance.in_vcf(first.header))
    return dataclasses.replace(first, header=provenance.in_bam(first.header))


@click.command(short_help="Concatenate VCF, BAM or CRAM shards into one indexed file.")
@click.argument("shards", nargs=-1)
@click.option(
    "-I", "--input", "--INPUT", "inputs", multiple=True, help="A shard, glob, folder or list, as GATK takes them."
)
@click.option(
    "-O",
    "-o",
    "--output",
    "--OUTPUT",
    required=True,
    multiple=True,
    callback=_one_output,
    help="A .vcf.gz, .vcf, .bam or .cram file.",
)
@click.option("--list", "--file-list", "-f", "lists", multiple=True, help="A file that names one shard a line.")
@click.option("--sort", is_flag=True, help="Put named shards in genomic order, as those of a glob or folder are.")
@click.option(
    "--interleave", is_flag=True, help="Let VCF shards overlap, and merge them record by record, as MergeVcfs does."
)
@click.option("-R", "--reference", help="The reference FASTA, if BAM shards are to become a CRAM.")
@click.option("-D", "--sequence-dictionary", "dictionary", help="A .dict file, whose contigs a VCF's header takes.")
@click.option(
    "--index", help="tbi, bai, crai, csi, sbi or none; several with commas. [default: the format's usual one]"
)
@click.option(
    "--join",
    type=click.Choice(["copy", "manifest"]),
    default="copy",
    show_default=True,
    help="A manifest copies nothing, but only ligate reads it, and the shards must stay.",
)
@click.option(
    "--workers", type=click.IntRange(1), help="Processes. [default: one, or this machine's cores for much work]"
)
@with_storage_options
def merge(
    shards: tuple[str, ...],
    inputs: tuple[str, ...],
    output: str,
    lists: tuple[str, ...],
    workers: int | None,
    **options: Any,
) -> None:
    """Concatenate the shards of a scatter-gather workflow, each a whole VCF, BAM or CRAM, into one indexed file.

    SHARDS are paths in order, a quoted glob, a folder, or a list file (.list, .txt, .args). Blocks are copied inside
    the store, and the shards' indexes are merged, or built where they are missing. The shards are left as they are.
    """
    if not (shards or inputs or lists):
        raise click.UsageError("name the shards to merge")
    if sum(map(bool, (shards, inputs, lists))) > 1:
        raise click.UsageError(
            "give the shards one way (as arguments, with -I, or with --list), so that their order is clear"
        )
    from ligate.runtime.engines.local import LocalEngine
    from ligate.runtime.progress import showing_progress
    from ligate_sink.merging.merge import merge_shards
    from ligate_sink.merging.shard_lists import find_shards

    found = find_shards([*shards, *inputs], lists, output, options["storage_options"])
    is_laborious = found.is_laborious or (
        output.lower().endswith(".cram") and options["reference"] and len(found.shards) > 1
    )
    with (
        LocalEngine(workers or (None if is_laborious else 1), preload=_preload) as engine,
        showing_progress(sys.stderr.isatty()) as progress,
    ):
        written = merge_shards(
            found,
            output,
            executor=engine if engine.workers > 1 else None,
            annotate=functools.partial(_with_provenance, found, options),
            advance=progress("shards", len(found.shards)),
            **options,
        )
    records = "" if written.records is None else f"{written.records:,} records, "
    indexes = ", ".join(url.rpartition(".")[2] for url in written.indexes) or "none"
    click.echo(
        f"{written.url}: {len(found.shards):,} shards, {records}{written.size:,} bytes; index: {indexes}", err=True
    )

"""The commands on gVCFs: joint genotyping, combining and reblocking. Their code is imported where it is used."""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ligate.germline.command import Command, Urls
from ligate.germline.settings import Regions, Settings
from ligate.joint.lists import name_gvcfs
from ligate.joint.options import CombineOptions, GenotypeOptions, HardFilters, ReblockOptions
from ligate.report.summary import RunSummary
from ligate_fs.errors import InputError
from ligate_fs.paths import Url

if TYPE_CHECKING:
    from ligate.joint.shards import Targets
    from ligate_sink.formats.arrays import Buffer
    from ligate_sink.reading.reference import Reference
    from ligate_sink.writing.output import Output
    from ligate_sink.writing.parts import Part

log = logging.getLogger(__name__)

KERNELS = ("ligate.joint.warm_up", "ligate_sink.warm_up")


def genotype(
    variants: Urls | Mapping[str, Url],
    reference: Url,
    output: Url,
    *,
    sample_name_map: Url | None = None,
    regions: Regions = Regions(),
    genotyping: GenotypeOptions = GenotypeOptions(),
    filters: HardFilters = HardFilters(),
    combine: bool = True,
    settings: Settings = Settings(),
) -> RunSummary:
    """Genotype gVCFs jointly, as CombineGVCFs followed by GenotypeGVCFs does.

    `variants` are gVCFs or `.list` files of them, or else a mapping from new names for the samples to their gVCFs.
    Without `combine` it is GenotypeGVCFs alone, which takes one file and heeds the genotypes in it.
    """
    name = "genotype" if combine else "gatk GenotypeGVCFs"
    return _merge(name, variants, sample_name_map, reference, output, regions, genotyping, filters, combine, settings)


def combine_gvcfs(
    variants: Urls,
    reference: Url,
    output: Url,
    *,
    regions: Regions = Regions(),
    combining: CombineOptions = CombineOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Merge gVCFs into one with all their samples, as CombineGVCFs does."""
    return _merge(
        "gatk CombineGVCFs", variants, None, reference, output, regions, combining, HardFilters(), True, settings
    )


def reblock_gvcf(
    variants: Urls,
    reference: Url,
    output: Url,
    *,
    regions: Regions = Regions(),
    reblocking: ReblockOptions = ReblockOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Shrink one sample's gVCF, as ReblockGVCF does."""
    named = name_gvcfs(variants, None, settings.storage_options)
    if len(named) > 1:
        raise InputError("reblocking takes one gVCF: concatenate a sample's shards first, with `ligate merge`")
    inputs = {"-V": named[0].url, "-R": reference}
    with Command("gatk ReblockGVCF", inputs, {"-O": output}, [regions, reblocking], settings) as this:
        this.start_engine(())  # Its few kernels are not worth compiling those of genotyping for.
        this.request_job()
        from ligate.joint.inputs import open_gvcfs
        from ligate.joint.reblocking.reblocker import Reblocker, seek_loci

        genome, targets = _open_genome(this, regions)
        contigs = dict(zip(genome.names, genome.lengths))
        opened = open_gvcfs(named, this.inputs["-V"], contigs, seek_loci(len(contigs)), this.work)
        reblocker = Reblocker(opened, genome, targets, reblocking)
        return this.summarise(
            _write(this, output, reblocker.header, reblocker.run, reblocker.shards(settings.shard_size))
        )


def _open_genome(this: Command, regions: Regions) -> tuple["Reference", "Targets"]:
    from ligate.joint.shards import Targets
    from ligate_sink.reading.reference import open_reference

    genome = open_reference(this.inputs["-R"][0], this.storage_options, this.start_job().job)
    return genome, Targets.of(this.read_intervals(regions, genome.names, genome.lengths), genome.lengths)


def _merge(
    name: str,
    variants: Urls | Mapping[str, Url],
    sample_map: Url | None,
    reference: Url,
    output: Url,
    regions: Regions,
    options: GenotypeOptions | CombineOptions,
    filters: HardFilters,
    combine: bool,
    settings: Settings,
) -> RunSummary:
    named = name_gvcfs(variants, sample_map, settings.storage_options)
    if len(named) > 1 and not combine:
        raise InputError("GenotypeGVCFs takes one gVCF: combine them first, or use `ligate genotype`")
    inputs = {"-V": [each.url for each in named], "--sample-name-map": sample_map, "-R": reference}
    with Command(name, inputs, {"-O": output}, [regions, options, filters], settings) as this:
        this.start_engine(KERNELS)
        this.request_job(named)
        from ligate.genotyping.variant_file import VariantFile
        from ligate.joint.genotyper import Genotyper
        from ligate.joint.inputs import open_gvcfs
        from ligate.joint.shards import Epochs

        genome, targets = _open_genome(this, regions)
        spanning = isinstance(options, GenotypeOptions) and options.merge_input_intervals
        traversed = targets.spanned() if spanning else targets
        epochs = Epochs(traversed, genome.lengths, len(named))
        opened = open_gvcfs(
            named, this.inputs["-V"], dict(zip(genome.names, genome.lengths)), epochs.seek_loci, this.work
        )
        dbsnp = None
        if isinstance(options, GenotypeOptions) and options.dbsnp:
            indexing = functools.partial(this.work.map, "index dbSNP")
            dbsnp = VariantFile.open(options.dbsnp, genome.names, this.storage_options, indexing)
        genotyper = Genotyper(opened, genome, traversed, targets, options, filters, dbsnp, combine)
        counts = _write(this, output, genotyper.header, genotyper.run, epochs.shards(opened, settings.shard_size))
        counts["samples"] = sum(len(gvcf.samples) for gvcf in opened.gvcfs)
        if counts["skipped_sites"]:
            log.warning("%d sites have more than 50 alleles and are left out, as in GATK", counts["skipped_sites"])
        return this.summarise(counts)


Produce = Callable[[Any, Counter[str]], Iterable["Buffer"]]


def _write(this: Command, url: Url, header: str, produce: Produce, shards: Sequence[Any]) -> Counter[str]:
    output, counts = this.vcf_output(url, header, this.settings.compression_level), Counter[str]()
    task = functools.partial(_write_part, output, produce)

    def parts() -> Iterable["Part"]:
        for part, own in this.work.map("write records", task, list(enumerate(shards))):
            counts.update(own)
            yield part

    output.commit(parts(), functools.partial(this.work.map, "concatenate VCF", resumable=False), len(shards))
    return counts


def _write_part(output: "Output", produce: Produce, numbered: tuple[int, Any]) -> tuple["Part", Counter[str]]:
    counts = Counter[str]()
    return output.write_part(numbered[0], produce(numbered[1], counts)), counts

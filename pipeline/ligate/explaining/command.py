"""`ligate explain`: finds a run's inputs and options, reruns one neighbourhood, and sets that beside the VCF."""

import dataclasses
import re
from typing import TYPE_CHECKING

import ligate_fs
from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.duplicates.options import DuplicateOptions
from ligate.explaining.story import Change, Explanation
from ligate.explaining.verdict import Loss, find_loss, likeliest_allele
from ligate.germline.command import Urls
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.runtime.scratch import scratch_folder
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions

if TYPE_CHECKING:
    from ligate.explaining.origin import Origin
    from ligate_sink.formats.vcf.records import VcfRecord
    from ligate_sink.reading.inputs import InputFile


def explain(
    vcf: Url | None,
    site: str,
    *,
    allele: str | None = None,
    reads: Urls = (),
    reference: Url | None = None,
    bqsr_table: Url | None = None,
    regions: Regions | None = None,
    caller: CallerOptions | None = None,
    page: Url | None = None,
    storage_options: StorageOptions = None,
) -> Explanation:
    """Why a variant at `site`, such as "chr20:10097436", is in `vcf` or not. `allele` is spelled "A>G" or "A/G".

    `reads` to `caller` replace what the VCF's provenance names. With no VCF, the reads are called as they are.
    `page` is an HTML file to write.
    """
    from ligate.explaining.origin import Origin
    from ligate_sink.reading.inputs import InputFile

    calls = InputFile.open(ligate_fs.open_source(vcf, storage_options)) if vcf else None
    origin = Origin(calls, storage_options)
    regions, options = regions or origin.options(Regions), caller or origin.options(CallerOptions)
    tables = [bqsr_table] if bqsr_table else origin.files("-bqsr") or origin.files("--table")
    inputs = {"-I": reads or _reads_of(origin, bool(tables)), "-R": reference or origin.files("-R")}
    if missing := [flag for flag, urls in inputs.items() if not urls]:
        raise InputError(" ".join([*origin.notes, f"Give {' and '.join(missing)}."]))

    settings = Settings(workers=1, storage_options=storage_options)
    with scratch_folder("explain") as folder:
        outputs = {"scratch": folder / "job", "-O": page}
        with Run("explain", inputs | {"-bqsr": tables, "VCF": vcf}, outputs, [regions, options], settings) as this:
            this.begin((), regions)
            story = _trace(this, origin, options, calls, site, _change(allele) if allele else None)
            if page:
                from ligate.explaining.page import render_page

                this.write_text(page, lambda: render_page(story))
    return story


def _reads_of(origin: "Origin", has_table: bool) -> list[str]:
    """The input shows the qualities before recalibration. The output is exact without a table, sorted and indexed."""
    if origin.values["--output-bam"] and not (has_table and origin.has_indexed_reads()):
        return origin.files("--output-bam") or origin.files("-I")
    if origin.values["-F1"]:
        origin.notes.append("The run started from FASTQ and kept no --output-bam, so its alignments are gone.")
    return origin.files("-I") or origin.files("--output-bam")


def _change(text: str) -> Change:
    if not (match := re.fullmatch(r"\s*([ACGTN]+)\s*[>/]\s*([ACGTN]+)\s*", text, re.IGNORECASE)):
        raise InputError(f"an allele is REF/ALT, such as A/G or AT/A, not {text[:80]!r}")
    return Change.of(match[1], match[2])


def _trace(
    this: Run, origin: "Origin", options: CallerOptions, calls: "InputFile | None", site: str, wanted: Change | None
) -> Explanation:
    from ligate.bqsr.applying import Recalibrator
    from ligate.bqsr.table import RecalibrationTable
    from ligate.explaining.neighbourhood import Neighbourhood
    from ligate.explaining.tracing import Tracer
    from ligate_sink.formats.vcf.records import VcfRecord

    contig, position = _position(this, site)
    caller = this.caller(options)
    # Of a cohort's samples, only those count whose reads are at hand.
    columns = [column for column, name in enumerate(origin.samples) if name in caller.samples.names]
    covering = _records_at(calls, contig, position, this.storage_options) if calls else []
    record = next((each for each in reversed(covering) if each.position == position), None)
    if record is None and not wanted:  # Inside a deletion that was called, that deletion is meant.
        record = next((each for each in covering if _called_alleles(each, columns)), None)
        position = record.position if record else position
    story = Explanation(contig, position, notes=origin.notes)
    story.vcf_record = str(record).rstrip("\n") if record else None

    is_raw, recalibrator = not origin.wrote(this.header.fields("@PG")), None
    lacks_table = is_raw and not this.inputs["-bqsr"] and bool(origin.values["--known-sites"] or origin.values["-bqsr"])
    if is_raw and this.inputs["-bqsr"]:
        table = RecalibrationTable.load(this.inputs["-bqsr"][0], this.storage_options)
        recalibrator = Recalibrator(
            table, this.header, dataclasses.replace(origin.options(BqsrOptions), allow_missing_read_group=True)
        )
    elif lacks_table:
        story.notes.append(
            "The run's recalibration table was not kept, so the qualities here are the input's. "
            "Make it again with `ligate run ... --table FILE`, and pass it as -bqsr FILE."
        )
    duplicates = origin.options(DuplicateOptions) if is_raw and origin.command == "run" else None
    padding = 0 if origin.only_reads_on_intervals else options.assembly_region_padding
    source, number = (
        this.open_reads(analysed=True, padding=padding, random_access=True),
        this.header.contigs.index(contig),
    )
    Tracer(Neighbourhood(source, this.work, duplicates, recalibrator, caller, number), position - 1, story).trace()

    if calls is None:
        story.vcf_record, record = story.record, VcfRecord.parse(story.record, "the call") if story.record else None
    in_vcf = _called_alleles(record, columns) if record else []
    story.allele = str(wanted) if wanted else in_vcf[0] if in_vcf else None
    seen = (
        next((each for each in story.alleles if each.allele == story.allele), None)
        if story.allele
        else likeliest_allele(story)
    )
    story.called = story.allele in in_vcf
    if story.record != story.vcf_record and not story.notes:
        story.notes.append("An input has changed since the run, or the VCF was edited or made by another version.")
    if record and story.called:
        story.verdict = f"Called: {', '.join([str(wanted)] if wanted else in_vcf)} with QUAL {record.qual}."
        return story
    if number == caller.ploidy.absent_contig:
        loss = Loss("intervals", "a female's Y is not called", "--sex")
    elif this.intervals and not this.intervals.within(number, position - 1, position):
        loss = Loss("intervals", "the position lies outside the run's intervals", "-L")
    else:
        loss = find_loss(story, seen, options) or _unexplained(record, lacks_table)
    story.lost_at, story.option = loss.step, loss.option
    story.allele = story.allele or (seen.allele if seen and loss.step != "no_evidence" else None)
    story.verdict = f"Not called: {loss.reason}{f' (see {loss.option})' if loss.option else ''}."
    return story


def _unexplained(record: "VcfRecord | None", lacks_table: bool) -> Loss:
    if record and record.is_filtered:
        return Loss("filter", f"its record has the FILTER {record.filter}")
    if lacks_table:
        return Loss("recalibration", "it is called without recalibration, so the run's table lost it", "--known-sites")
    return Loss("unknown", "these reads and options give a call, but the VCF does not hold it")


def _position(this: Run, site: str) -> tuple[str, int]:
    from ligate_sink.formats.regions import parse_region

    lengths = dict(zip(this.header.contigs, this.header.lengths))
    contig, start, end = parse_region(site.strip(), lengths)
    if contig not in lengths:
        raise InputError(f"{site}: the reads have no contig {contig}; theirs are {', '.join(list(lengths)[:3])}...")
    if end != start + 1 or not 0 <= start < lengths[contig]:
        raise InputError(f"{site}: name one position, from {contig}:1 to {contig}:{lengths[contig]}")
    return contig, end


def _records_at(calls: "InputFile", contig: str, position: int, storage_options: StorageOptions) -> list["VcfRecord"]:
    """Those whose REF covers the position."""
    from ligate_sink.formats.vcf.records import parse_records
    from ligate_sink.reading.indexes import find_index
    from ligate_sink.reading.text import region_text

    index = find_index(calls.source, storage_options) if calls.compression == "bgzf" else None
    text = region_text(calls.source, index, contig, position - 1, position) if index else calls.body_lines()
    records = parse_records(text, calls.source.url)
    return [each for each in records if each.contig == contig and 0 <= position - each.position < len(each.ref)]


def _called_alleles(record: "VcfRecord", columns: list[int]) -> list[str]:
    """The ALT alleles in the genotypes of these samples, or else of any. With no genotypes, all of them."""
    genotypes = [column.partition(":")[0] for column in record.genotypes.split("\t") if record.format.startswith("GT")]
    genotypes = [genotype for column, genotype in enumerate(genotypes) if column in columns] or genotypes
    carried = set(re.split(r"[/|]", "/".join(genotypes)))
    alts = [alt for number, alt in enumerate(record.alts, 1) if str(number) in carried or not genotypes]
    return [] if record.is_filtered else [str(Change.of(record.ref, alt)) for alt in alts if alt.isalpha()]

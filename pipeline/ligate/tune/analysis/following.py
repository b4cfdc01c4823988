"""One record or variant, as each stage leaves it."""

import re
from collections.abc import Iterator
from typing import Any

from ligate.tune.analysis.records import SHOWN_NAMES, Reader
from ligate.tune.config import builtins
from ligate.tune.project import Project
from ligate.tune.run.plan import with_located_files
from ligate.tune.run.results import Result, region_texts
from ligate_sink.formats.vcf.records import VcfRecord

_SHOWN_RECORDS = 20
_SITE = re.compile(r"([^:]+):(\d{1,10})(:[ACGTN]+:[^:]+)?")
_NEARBY = 1000  # An indel in a repeat may be written this far from where it is left-aligned.


def follow(project: Project, result: Result, name: str) -> dict[str, Any]:
    """With no record of that name, `similar` lists names that contain it. For a variant, `site` tells its fate."""
    wanted, pipeline = name.strip(), result.pipeline
    formats = {"input": pipeline.format} | {stage.name: stage.format for stage in pipeline.stages}
    site = _SITE.fullmatch(wanted) if "vcf" in formats.values() else None
    stages: list[dict[str, Any]] = []
    similar: dict[bytes, None] = {}
    for stage in (stage for stage, kind in formats.items() if not site or kind in ("vcf", "lines")):
        reader = Reader(project, pipeline, project.data(result, stage))
        if site and reader.kind.name == "vcf":
            found = list(_at_site(project, result, reader, site))
        else:
            found = list(_named(reader, wanted.encode(), similar))
        shown = [reader.show(record) for record in found[:_SHOWN_RECORDS]]
        dropped = not found and bool(stages) and stages[-1]["count"] > 0
        stages.append({"stage": stage, "count": len(found), "records": shown, "dropped": dropped})
    names = [] if any(stage["count"] for stage in stages) else [label.decode(errors="replace") for label in similar]
    return {"name": name, "stages": stages, "similar": names, "site": site and _fate(project, result, site, stages)}


def _named(reader: Reader, wanted: bytes, similar: dict[bytes, None]) -> Iterator[bytes]:
    """A line goes by its first column, or by all its text."""
    for batch in reader.batches():
        if not wanted and len(similar) >= SHOWN_NAMES:
            return
        # A variant's name is made of several columns, so it is not in the text.
        for record in reader.split(batch) if wanted in batch or reader.kind.name == "vcf" else ():
            if wanted and wanted in (label := reader.kind.label(record), record.strip()):
                yield record
            elif len(similar) < SHOWN_NAMES and wanted in (label := reader.kind.label(record)):
                similar[label] = None


def _at_site(project: Project, result: Result, reader: Reader, site: re.Match[str]) -> Iterator[bytes]:
    from ligate.tune.analysis.accuracy import allele_names

    prefix = f"{site[1]}\t".encode()
    for line in (line for line in reader if line.startswith(prefix)):
        record = VcfRecord.parse(line.decode(errors="replace"), "the stage's output")
        if abs(record.position - int(site[2])) <= _NEARBY:
            locus = f"{record.contig}:{record.position}"
            spelled = [locus, *(f"{locus}:{record.ref}:{alt}" for alt in (record.alt, *record.alts))]
            if site[0] in spelled or site[0] in allele_names(project, result.pipeline, line):
                yield line


def _fate(project: Project, result: Result, site: re.Match[str], stages: list[dict[str, Any]]) -> dict[str, Any]:
    """A `verdict`; with the built-in caller, also its explanation as `text` and as a `page` of HTML."""
    sampled = project.sampled_regions(result.key)
    if sampled and not any(contig == site[1] and start < int(site[2]) <= end for contig, start, end in sampled):
        return {"verdict": "It lies outside the sampled regions."}
    found = _explain(project, result, site[0], region_texts(sampled))
    filters = [text.split("\t")[6] for text in stages[-1]["records"] if text.count("\t") > 6]
    if filters and not {".", "PASS"} & set(filters):
        return found | {"verdict": f"It was called, and then filtered as {filters[0]}."}
    if stages[-1]["count"]:
        return found | {"verdict": "It is in the result."}
    if removing := next((stage for stage in stages if stage["dropped"]), None):
        return found | {"verdict": f"Stage {removing['stage']} removed it."}
    if found.get("called"):
        return found | {"verdict": "It is not in the result, though today's caller calls it from the same reads."}
    return {"verdict": "No stage has it."} | found


def _explain(project: Project, result: Result, name: str, sampled: list[str]) -> dict[str, Any]:
    pipeline, options = result.pipeline, project.storage_options
    for before, stage in zip(("input", *(stage.name for stage in pipeline.stages)), pipeline.stages):
        if stage.builtin == "call":
            from ligate.tune.analysis.sites import explain_site, reads_file

            reads = reads_file(project, project.data(result, before))
            caller = builtins.options(stage.name, "call", stage.own_values(pipeline.values(result.values)))
            return explain_site(reads, pipeline, with_located_files(pipeline, caller), sampled, name, options)
    return {}

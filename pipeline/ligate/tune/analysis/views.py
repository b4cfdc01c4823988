"""The last stage's output, summarised for a chart. Tallies add up over batches, so a view can grow during a run."""

import bisect
import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ligate.tune.analysis.records import Reader
from ligate.tune.config.pipeline_file import Display
from ligate.tune.data.datasets import key_of
from ligate.tune.project import Project
from ligate.tune.run.results import Result
from ligate_sink.formats.vcf.records import parse_records

# Its keys are labels or numbers. A key that begins with a tab, as no label does, counts something else.
Tally = Counter[Any]

MAX_LABELS = 3000
_TABLE_ROWS = 100
_TALLIES_KEPT = 4096
_TRANSITIONS = ("AG", "GA", "CT", "TC")
_OTHER_COUNTS = ("\tskipped", "\tvariants", "\tSNVs", "\tindels", "\tfiltered", "\tti", "\ttv")
_USUAL_SHOWS = {"vcf": "variants", "fasta": "lengths", "fastq": "lengths", "pairs": "lengths"}
_SUMS = ("counted", "variants", "SNVs", "indels", "filtered", "false calls", "missed")

_tallies: dict[tuple[Any, ...], Tally] = {}


@dataclass
class View:
    show: str
    figures: dict[str, float | None]  # all exact
    # Labels by falling count. For a histogram, its numbers, rounded if there are very many; for variants, their QUAL.
    tally: dict[str, float] = field(default_factory=dict)
    total: float = 0
    rows: list[list[str]] = field(default_factory=list)
    separator: str = ";"
    note: str = ""
    headline: str = ""
    examples: dict[str, list[str]] = field(default_factory=dict)  # by figure, the names of the first that it counts


@functools.cache
def _build() -> str:
    from ligate.runtime.fingerprints import build_digest

    return build_digest()


def view_of(project: Project, result: Result) -> View:
    pipeline, display = result.pipeline, result.pipeline.display
    scoring = filter(None, (display.truth, display.confident, pipeline.reference)) if display.truth else ()
    files = [project.fingerprints.of(pipeline.locate(name)) for name in scoring]
    name = f"view {key_of(result.key, result.digest, vars(display), files)}"
    if stored := project.database.recall(name, _build()):
        view = View(**stored)
    else:
        view = summarise(Reader(project, pipeline, project.data(result)), display)
        if display.truth:
            from ligate.tune.analysis.accuracy import accuracy

            figures, view.examples = accuracy(project, result)
            view.figures |= figures
            view.headline += "" if figures["F1"] is None else f", F1 {figures['F1']:.4f}"
        project.database.remember(name, vars(view), _build())
    if view.headline:
        project.database.set_headline(result.key, view.headline)
    return view


def summarise(reader: Reader, display: Display) -> View:
    data, show = reader.data, display.show or _USUAL_SHOWS.get(reader.kind.name, "table")
    size: dict[str, float | None] = {"bytes": data.size} if data.records is None else {data.kind.unit: data.records}
    if show == "table":
        return _table(reader, size)
    tally = _tally(reader, replace(display, show=show))
    counts = {name[1:]: tally.pop(name, 0) for name in _OTHER_COUNTS}
    view = View(show, {}, total=sum(tally.values()), separator=display.separator)
    if skipped := counts["skipped"]:
        view.note = f"{skipped:,} lines lack the column or the number that [result] names, and are left out."
        view.note += " Columns need tabs or spaces between them."
    if show == "variants":
        view.figures = {name: counts[name] for name in ("variants", "SNVs", "indels", "filtered")}
        view.figures["Ti/Tv"] = counts["ti"] / counts["tv"] if counts["tv"] else None
        view.headline = f"{counts['variants']:,} variants"
    elif show in ("counts", "taxa"):
        top = max(tally.values()) / view.total if view.total else None
        view.figures = {"counted": view.total, "taxa" if show == "taxa" else "distinct": len(tally), "top share": top}
        view.headline = f"{view.total:,.0f} in {len(tally):,} {'taxa' if show == 'taxa' else 'groups'}"
    else:
        view.figures = size | {"median": _median(tally)}
    if show not in ("counts", "taxa") and len(tally) > MAX_LABELS:
        exact, tally = tally, Counter()
        for number, count in exact.items():
            tally[f"{number:.3g}"] += count
    view.tally = {str(label): count for label, count in tally.most_common(MAX_LABELS)}
    return view


def _table(reader: Reader, size: dict[str, float | None]) -> View:
    rows = [reader.show(each).split("\t") for each in itertools.islice(reader, _TABLE_ROWS)]
    if len(rows) == 1 and len(rows[0]) == 1:  # A lone number, as from `wc -l`, is the figure to tune.
        with contextlib.suppress(ValueError):
            return View("table", size | {"value": _number(rows[0][0])}, rows=rows, headline=rows[0][0].strip())
    titles = reader.header.splitlines() if reader.kind.name == "lines" else []
    note = f"The first {_TABLE_ROWS} rows." * (len(rows) == _TABLE_ROWS)
    return View("table", size, rows=[reader.show(title).split("\t") for title in titles] + rows, note=note)


def extrapolate(result: Result, view: View) -> dict[str, int]:
    """A sample's sums, scaled up to everything. There are none if a stage may do anything but treat records alike."""
    if not (result.records and result.total and result.is_sample):
        return {}
    by_region, stages = result.pipeline.samples_regions, result.pipeline.stages
    if not all(by_region if stage.builtin else stage.split == "records" and not stage.merge for stage in stages):
        return {}
    sums = (*_SUMS, result.stages[-1].unit)
    scale = result.total / result.records
    return {name: round(value * scale) for name, value in view.figures.items() if name in sums and value is not None}


def krona(project: Project, result: Result) -> str:
    """The input of Krona's ktImportText: a count, then the lineage from its root, all separated by tabs."""
    display = replace(result.pipeline.display, show="taxa")
    tally = _tally(Reader(project, result.pipeline, project.data(result)), display)
    del tally["\tskipped"]
    rows = ([f"{count:.15g}", *map(str.strip, label.split(display.separator))] for label, count in tally.most_common())
    return "".join("\t".join(filter(None, row)) + "\n" for row in rows)


def _tally(reader: Reader, display: Display) -> Tally:
    total: Tally = Counter()
    if not reader.is_batched:
        for batch in reader.batches():
            total.update(_count(reader, batch, display))
        return total
    for each in reader.data.filled:
        if (tally := _tallies.get(key := (each.body, reader.kind.name, display))) is None:
            tally = _count(reader, reader.store.read(each.body), display)
            if len(_tallies) > _TALLIES_KEPT:
                _tallies.clear()
            if len(tally) <= 4 * MAX_LABELS:
                _tallies[key] = tally
        total.update(tally)
    return total


def _count(reader: Reader, batch: bytes, display: Display) -> Tally:
    if display.show == "lengths":
        return Counter(length for record in reader.split(batch) for length in _lengths(reader.kind.name, record))
    if display.show == "variants":
        return Counter(_variant_counts(batch))
    tally: Tally = Counter()
    for line in batch.decode(errors="replace").split("\n"):
        if line.strip() and not line.startswith("#"):
            label, weight = _entry(line.rstrip("\r"), display)
            tally[label] += weight
    return tally


def _entry(line: str, display: Display) -> tuple[Any, Any]:
    # Without tabs, the last column in use takes the rest of the line: `uniq -c` writes "  12 Escherichia coli".
    fields = line.split("\t") if "\t" in line else line.split(None, max(display.column, display.weight, 2) - 1)
    if "\t" not in line and display.column == 1 and not display.weight:
        fields = [line]
    try:
        label = fields[display.column - 1].strip()
        weight = _number(fields[display.weight - 1]) if display.weight else 1
        return _number(label) if display.show == "histogram" else label, weight
    except (IndexError, ValueError):
        return "\tskipped", 1


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return int(number) if number.is_integer() else number


def _lengths(kind: str, record: bytes) -> list[int]:
    if kind == "fasta":
        bases = record.partition(b"\n")[2]
        return [len(bases) - bases.count(b"\n") - bases.count(b"\r")]
    if kind == "bam":
        return [int.from_bytes(record[20:24], "little")]
    if kind == "sam":
        return [len(record.split(b"\t", 10)[9].strip(b"*"))]
    lines = record.splitlines()
    return list(map(len, lines[1::4] if kind in ("fastq", "pairs") else lines[:1]))


def _variant_counts(text: bytes) -> Iterator[Any]:
    """As `bcftools stats` counts: records, but for Ti/Tv, which counts alleles."""
    for record in parse_records([text], "the last stage's output"):
        if record.is_reference_block:
            continue
        changes = [_trimmed(record.ref.upper(), alt.upper()) for alt in record.alts if alt.isalpha()]
        snvs = [ref + alt for ref, alt in changes if len(ref) == len(alt) == 1]
        yield from ("\tti" if change in _TRANSITIONS else "\ttv" for change in snvs)
        kinds = True, snvs, any(bool(ref) != bool(alt) for ref, alt in changes), record.is_filtered
        yield from itertools.compress(("\tvariants", "\tSNVs", "\tindels", "\tfiltered"), kinds)
        with contextlib.suppress(ValueError):
            yield _number(record.qual)


def _trimmed(ref: str, alt: str) -> tuple[str, str]:
    for _ in range(2):
        same = sum(itertools.takewhile(bool, map(str.__eq__, ref, alt)))
        ref, alt = ref[same:][::-1], alt[same:][::-1]
    return ref, alt


def _median(tally: Tally) -> float | None:
    values = sorted(+tally)
    ranks = list(itertools.accumulate(tally[value] for value in values))
    if not values:
        return None
    median: float = (values[bisect.bisect_left(ranks, ranks[-1] / 2)] + values[bisect.bisect(ranks, ranks[-1] / 2)]) / 2
    return median

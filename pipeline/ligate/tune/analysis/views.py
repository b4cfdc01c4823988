"""The last stage's output, summarised for a chart. Tallies add up over parts, so a view can grow during a run."""

import functools
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ligate.tune.cache.store import Store
from ligate.tune.config.pipeline_file import Display, locate
from ligate.tune.data.datasets import Dataset, Part, key_of
from ligate.tune.run.results import Result

if TYPE_CHECKING:
    from ligate.tune.analysis.records import Reader
    from ligate.tune.project import Project

Tally = Counter[str]

MAX_LABELS = 3000
_TABLE_ROWS = 100
_TALLIES_KEPT = 4096
_TRANSITIONS = ("AG", "GA", "CT", "TC")
# Keys of a tally that are not labels. No label begins with a tab.
_SKIPPED, _SNVS, _INDELS, _TI = "\tskipped", "\tsnvs", "\tindels", "\ttransitions"

_tallies: dict[tuple[Any, ...], Tally] = {}


@dataclass
class View:
    show: str
    figures: dict[str, float | None]  # the first is the headline
    # Labels by falling count; for a histogram, numbers of three digits; for variants, their QUAL.
    tally: dict[str, float] = field(default_factory=dict)
    total: float = 0
    rows: list[list[str]] = field(default_factory=list)
    separator: str = ";"
    note: str = ""
    headline: str = ""


def view_of(project: "Project", result: Result) -> View:
    display = result.pipeline.display
    truth = [
        project.fingerprints.of(locate(name, project.folder)) for name in (display.truth, display.confident) if name
    ]
    name = f"view {key_of(result.key, result.digest, vars(display), truth)}"
    if stored := project.log.recall(name):
        view = View(**json.loads(stored))
    else:
        view = summarise(project.store, project.data(result), display)
        if display.truth:
            from ligate.tune.analysis.accuracy import accuracy

            view.figures |= accuracy(project, result)
            view.headline += f", F1 {view.figures['F1']:.3f}"
        project.log.remember(name, "", json.dumps(vars(view)))
    if view.headline:
        project.log.set_headline(result.key, view.headline)
    return view


def summarise(store: Store, data: Dataset, display: Display) -> View:
    from ligate.tune.analysis.records import Reader

    reader = Reader(store, data if data.format != "bam" or data.size < 1 << 28 else data._replace(parts=()))
    display = replace(display, show=display.show or _usual_show(reader))
    size: dict[str, float | None] = {"bytes": data.size} if data.records is None else {data.kind.unit: data.records}
    if display.show == "table":
        records = itertools.chain.from_iterable(map(reader.records, reader.runs()))
        return View(
            "table", size, rows=[reader.show(each).split("\t") for each in itertools.islice(records, _TABLE_ROWS)]
        )
    tally = tally_of(reader, display)
    special = {name: tally.pop(name, 0) for name in (_SKIPPED, _SNVS, _INDELS, _TI)}
    view = View(display.show, {}, dict(tally.most_common(MAX_LABELS)), sum(tally.values()), separator=display.separator)
    if skipped := special[_SKIPPED]:
        view.note = f"{skipped:,} lines lack the column or the number that [result] names, and are left out"
    if display.show == "variants":
        snvs, indels, transitions = special[_SNVS], special[_INDELS], special[_TI]
        ratio = transitions / (snvs - transitions) if snvs > transitions else None
        view.figures = {"variants": snvs + indels, "SNVs": snvs, "indels": indels, "Ti/Tv": ratio}
        view.headline = f"{snvs + indels:,} variants"
    elif display.show in ("counts", "taxa"):
        kinds = "taxa" if display.show == "taxa" else "distinct"
        view.figures = {
            "counted": view.total,
            kinds: len(tally),
            "top share": max(tally.values()) / view.total if view.total else None,
        }
        view.headline = f"{view.total:,.0f} in {len(tally):,} {'taxa' if display.show == 'taxa' else 'groups'}"
    else:
        view.figures = size | {"median": _median(tally)}
    return view


def tally_of(reader: "Reader", display: Display) -> Tally:
    total: Tally = Counter()
    for run in reader.runs():
        key = (tuple(part.body for part in run), reader.kind.name, display)
        if (tally := _tallies.get(key)) is None:
            tally = _count(reader, run, display)
            if len(_tallies) > _TALLIES_KEPT:
                _tallies.clear()
            if len(tally) <= MAX_LABELS:
                _tallies[key] = tally
        total.update(tally)
    return total


def krona(project: "Project", result: Result) -> str:
    """The input of Krona's ktImportText: a count, then the lineage from its root, all separated by tabs."""
    from ligate.tune.analysis.records import Reader

    display = replace(result.pipeline.display, show="taxa")
    tally = tally_of(Reader(project.store, project.data(result)), display)
    del tally[_SKIPPED]
    lineages = (
        (count, [rank.strip() for rank in label.split(display.separator)]) for label, count in tally.most_common()
    )
    return "".join("\t".join([f"{count:.15g}", *filter(None, ranks)]) + "\n" for count, ranks in lineages)


def _usual_show(reader: "Reader") -> str:
    return {"vcf": "variants", "fasta": "lengths", "fastq": "lengths", "pairs": "lengths"}.get(
        reader.kind.name, "table"
    )


def _count(reader: "Reader", run: tuple[Part, ...], display: Display) -> Tally:
    if display.show == "lengths":
        lengths = Counter(length for record in reader.records(run) for length in _lengths(reader.kind.name, record))
        entries: Iterator[tuple[str, Any]] = ((_rounded(length), count) for length, count in lengths.items())
    elif display.show == "variants":
        entries = _variants(reader.read(run))
    else:
        lines = reader.read(run).decode(errors="replace").split("\n")
        entries = (_entry(line.rstrip("\r"), display) for line in lines if line.strip() and not line.startswith("#"))
    tally: Tally = Counter()
    for label, weight in entries:
        tally[label] += weight
    return tally


def _entry(line: str, display: Display) -> tuple[str, float]:
    # Without tabs, the last column in use takes the rest of the line: `uniq -c` writes "  12 Escherichia coli".
    fields = line.split("\t") if "\t" in line else line.split(None, max(display.column, display.weight, 2) - 1)
    if "\t" not in line and display.column == 1 and not display.weight:
        fields = [line]
    try:
        label = fields[display.column - 1].strip()
        weight = _number(fields[display.weight - 1]) if display.weight else 1
        return _rounded(_number(label)) if display.show == "histogram" else label, weight
    except (IndexError, ValueError):
        return _SKIPPED, 1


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
    lines = record.splitlines()
    return list(map(len, lines[1::4] if kind in ("fastq", "pairs") else lines[:1]))


def _variants(text: bytes) -> Iterator[tuple[str, int]]:
    from ligate.qc.concordance import read_alleles

    for allele in read_alleles(text):
        yield (_SNVS if allele.is_snv else _INDELS), 1
        yield _TI, allele.ref + allele.alt in _TRANSITIONS
    for line in text.splitlines():
        fields = line.split(b"\t", 7)
        if len(fields) == 8 and fields[5] != b"." and fields[6] in (b".", b"PASS") and not line.startswith(b"#"):
            yield _rounded(float(fields[5])), 1


@functools.lru_cache(maxsize=1 << 14)
def _rounded(number: float) -> str:
    return f"{number:.3g}"


def _median(tally: Tally) -> float | None:
    values = sorted((float(label), count) for label, count in tally.items())
    half, seen = sum(tally.values()) / 2, itertools.accumulate(count for _, count in values)
    return next((value for (value, _), below in zip(values, seen) if below >= half), None)

"""The cohort's page: a row for each sample, with its outliers marked. It needs no script and no network."""

import importlib.resources
import string
from collections.abc import Mapping, Sequence
from html import escape

from ligate.study.outliers import DEVIATIONS, FEWEST_SAMPLES, find_outliers, karyotype
from ligate.study.samples import Outcome

_FIGURES = {
    "reads": ("Reads", "{:,.0f}"),
    "percent_aligned": ("Aligned", "{:.1f}%"),
    "percent_duplicates": ("Duplicates", "{:.1f}%"),
    "mean_coverage": ("Mean coverage", "{:.1f}x"),
    "percent_20x": ("At 20x", "{:.1f}%"),
    "snvs": ("SNVs", "{:,.0f}"),
    "indels": ("Indels", "{:,.0f}"),
    "ti_tv": ("Ti/Tv", "{:.2f}"),
    "het_hom": ("Het/hom", "{:.2f}"),
}
_NONE = "&ndash;"


def cohort_page(outcomes: Sequence[Outcome], counts: Mapping[str, int], problem: str | None) -> str:
    """`counts` are of the joint VCF, and `problem` says why there is none."""
    remarks = find_outliers(outcomes)
    headlines = {"Samples": len(outcomes), "Marked": sum(map(bool, remarks))}
    headlines["Failed"] = sum(outcome.error is not None for outcome in outcomes)
    if not problem:
        headlines |= {"Variant sites": counts["variants"], "SNV alleles": counts["snvs"]}
        headlines["Indel alleles"] = counts["indels"]
    titles = [
        "Sample",
        "Remarks",
        "Patient",
        "Sex in sheet",
        "Sex by reads",
        *(title for title, _ in _FIGURES.values()),
    ]
    template = string.Template((importlib.resources.files("ligate.study") / "page.html").read_text("utf-8"))
    return template.substitute(
        problem=f'<p class="problem" role="alert">{escape(problem)}</p>' if problem else "",
        headlines="".join(f"<div>{title}<b>{count:,}</b></div>" for title, count in headlines.items()),
        titles="".join(f'<th scope="col">{title}</th>' for title in titles),
        rows="\n".join(map(_row, outcomes, remarks)),
        deviations=DEVIATIONS,
        fewest=FEWEST_SAMPLES,
    )


def _row(outcome: Outcome, remarks: Mapping[str, str]) -> str:
    def cell(text: str, key: str = "") -> str:
        return f"<td><mark>{text}</mark></td>" if key in remarks else f"<td>{text or _NONE}</td>"

    sample, figures = outcome.sample, outcome.figures
    notes = f"Failed: {outcome.error}" if outcome.error else "; ".join(remarks.values())
    cells = [
        f'<th scope="row">{escape(sample.name)}</th><td>{escape(notes)}</td>',
        cell(escape(sample.patient)),
        cell(karyotype(sample.sex)),
        cell(karyotype(figures.get("sex")), "sex"),
        *(cell(form.format(figures[key]) if key in figures else "", key) for key, (_, form) in _FIGURES.items()),
    ]
    kind = "failed" if outcome.error else "outlier" if remarks else "usual"
    return f'<tr class="{kind}">{"".join(cells)}</tr>'

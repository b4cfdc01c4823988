"""Write the report as JSON, or as one HTML page that needs no network."""

import importlib.resources
import json
import string
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import ligate_fs
from ligate.report.prices import load_prices
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions

if TYPE_CHECKING:
    from ligate.report.summary import RunSummary


def check_report(url: str, prices: str | None = None, storage_options: StorageOptions = None) -> None:
    """Refuse, before the work, a name or a price table that `write_report` would refuse after it."""
    _is_page(url)
    load_prices(prices, storage_options)


def write_report(
    summary: "RunSummary", url: str, prices: str | None = None, storage_options: StorageOptions = None
) -> None:
    from ligate.report.contents import describe_run

    report = describe_run(summary, load_prices(prices, storage_options))
    text = _page(report) if _is_page(url) else json.dumps(report, indent=1, allow_nan=False) + "\n"
    ligate_fs.write_bytes(url, text.encode(), storage_options)


def _is_page(url: str) -> bool:
    suffix = PurePosixPath(url).suffix.lower()
    if suffix not in (".html", ".htm", ".json"):
        raise InputError(f"{url}: a report's name must end in .html or .json")
    return suffix != ".json"


def _page(report: dict[str, Any]) -> str:
    own, charts = importlib.resources.files("ligate.report"), importlib.resources.files("plotly")
    return string.Template((own / "page.html").read_text("utf-8")).substitute(
        # With no "<" in it, no file name can end the element that holds the data.
        report=json.dumps(report, allow_nan=False).replace("<", "\\u003c"),
        plotly=(charts / "package_data" / "plotly.min.js").read_text("utf-8"),
        script=(own / "page.js").read_text("utf-8"),
    )

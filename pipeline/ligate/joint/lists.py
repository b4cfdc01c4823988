"""The gVCFs that `-V`, `.list` files and a sample map name."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ligate.runtime import tables
from ligate.runtime.options import as_tuple
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions

MOST_FILES = 20_000


class Named(NamedTuple):
    """A gVCF as the user names it. A sample map gives it a sample's name, and may say where its index is."""

    url: str
    sample: str | None = None
    index_url: str | None = None


def name_gvcfs(
    variants: Url | Sequence[Url] | Mapping[str, Url], sample_map: Url | None, storage_options: StorageOptions
) -> list[Named]:
    """Each of `variants` is a gVCF or a `.list` of them. Relative paths start at the working folder, as in GATK."""
    named = []
    if isinstance(variants, Mapping):
        named, variants = [Named(os.fspath(url), sample) for sample, url in variants.items()], ()
    for url in as_tuple(variants):
        if url.startswith("gendb"):
            raise InputError(f"{url} is a GenomicsDB workspace: give the gVCFs that it was made from")
        is_list = paths.shown(url).lower().endswith((".list", ".args"))
        rows = tables.read_list(url, storage_options, ("gvcf", "path", "file")) if is_list else None
        named += [Named(url)] if rows is None else [Named(row.cells[0]) for row in rows]
    rows = iter(()) if sample_map is None else tables.read_table(sample_map, storage_options, _is_mapping)
    for number, row in enumerate(rows):
        cells = [cell for cell in row.cells if cell]
        if number == 0 and not any("." in cell or "/" in cell for cell in cells[1:]) and len(cells) != 1:
            continue  # titles
        if not _is_mapping(row.cells) or not all(row.cells[:2]):
            raise row.error("expected a sample's name, its gVCF and, if you like, that file's index")
        named.append(Named(cells[1], cells[0], *cells[2:]))
    if odd := next((each for each in named if each.sample and not each.sample.isprintable()), None):
        problem = "has a tab, a line break or a hidden character, or is not in UTF-8"
        raise InputError(f"the sample name {odd.sample!r} for {odd.url} {problem}")
    if not named:
        raise InputError("no gVCF is named: give -V or --sample-name-map, and see that a list is not empty")
    if len(named) > MOST_FILES:
        raise InputError(f"{len(named):,} gVCFs are more than the limit of {MOST_FILES:,}")
    return named


def _is_mapping(cells: list[str]) -> bool:
    return 2 <= sum(map(bool, cells)) <= 3

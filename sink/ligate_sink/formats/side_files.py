"""The names of the files that lie beside a data file. This module is quick to import."""

from ligate_fs import paths

_INDEXED = (".bam", ".cram", ".vcf", ".gz", ".bgz", ".bgzf", ".bed")
_FASTA = (".fa", ".fasta", ".fna")


def index_urls(url: str) -> list[str]:
    """Where a file's region index may be, likeliest first."""
    ending = _ending(paths.shown(url))
    beside = {".bam": [(".bai", ""), (".bai", ending), (".csi", "")], ".cram": [(".crai", ""), (".crai", ending)]}
    return [paths.with_ending(url, *change) for change in beside.get(ending.lower(), [(".tbi", ""), (".csi", "")])]


def stale_urls(url: str) -> list[str]:
    """Every name under which a reader might find an index of an older file at this URL."""
    if url.lower().endswith(".bam"):
        return [*index_urls(url), f"{url[:-4]}.csi", f"{url}.sbi", f"{url}.splitting-bai"]
    if url.lower().endswith(".cram"):
        return [*index_urls(url), f"{url}.bai"]
    return [*index_urls(url), *(url + ending for ending in (".bai", ".sbi", ".idx", ".gzi"))]


def dictionary_url(reference: str) -> str:
    """ref.dict for ref.fa or ref.fa.gz, as GATK has it."""
    name = paths.shown(reference)
    inflated = name.removesuffix(".gz").removesuffix(".bgz")
    return paths.with_ending(reference, ".dict", _ending(inflated) + name[len(inflated) :])


def side_files(url: str) -> list[str]:
    """All that may belong to a file, as far as its name tells."""
    if url.lower().removesuffix(".gz").removesuffix(".bgz").endswith(_FASTA):
        return [f"{url}.fai", f"{url}.gzi", dictionary_url(url)]
    return stale_urls(url) if url.lower().endswith(_INDEXED) else []


def _ending(url: str) -> str:
    _, dot, ending = paths.name(url).rpartition(".")
    return dot and dot + ending

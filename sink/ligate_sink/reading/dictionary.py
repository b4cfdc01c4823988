"""A reference's sequence dictionary: its .dict file, and the MD5 by which a CRAM names each contig's bases."""

import contextlib
import hashlib
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import ligate_fs
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.contig_names import some
from ligate_sink.formats.delimited import text_lines
from ligate_sink.formats.side_files import dictionary_url
from ligate_sink.reading.reference import Reference
from ligate_sink.reading.sources import full_url
from ligate_sink.reading.text import all_text

log = logging.getLogger(__name__)

_STEP = 8 << 20
_CONTIGS_AT_ONCE = 8


def read_dictionary(url: paths.Url, storage_options: StorageOptions) -> BamHeader:
    file = ligate_fs.open_source(url, storage_options)
    listed = BamHeader.from_text("\n".join(map(str.rstrip, text_lines(all_text(file), file.url))), file.url)
    if not listed.contigs:
        raise InputError(f"{file.url} is not a sequence dictionary: it has no @SQ lines")
    return listed


def with_checksums(header: BamHeader, reference: Reference, storage_options: StorageOptions) -> BamHeader:
    """The header with M5 on each @SQ line whose contig is in the reference. Refuses a contig of another length.

    An M5 that the header has is replaced if it differs, as for a masked copy: no other bases can decode the file.
    """
    shared = {name: length for name, length in zip(header.contigs, header.lengths) if name in reference}
    for name, length in shared.items():
        if reference.length(name) != length:
            raise InputError(
                f"{name} has {length:,} bases in the reads, but {reference.length(name):,} in {reference.url}"
            )
    stated = {line["SN"]: line["M5"].lower() for line in header.fields("@SQ") if "M5" in line}
    sums = _from_dictionary(reference, storage_options)
    unsure = [name for name in shared if name not in sums or stated.get(name, sums[name]) != sums[name]]
    with ThreadPoolExecutor(_CONTIGS_AT_ONCE) as threads:
        sums |= zip(unsure, threads.map(lambda name: _checksum(reference, name), unsure))
    if changed := [name for name in shared if stated.get(name, sums[name]) != sums[name]]:
        log.warning(
            "The bases of %s differ from those that the reads' header names on %s; the CRAM names the former",
            reference.url,
            some(changed),
        )

    def completed(line: re.Match[str]) -> str:
        if line[1] not in shared or stated.get(line[1]) == sums[line[1]]:
            return line[0]
        kept = re.sub(r"\t(M5|UR):[^\t]*", "", line[0]) if line[1] in stated else line[0]
        return f"{kept}\tM5:{sums[line[1]]}"

    return BamHeader.from_text(re.sub(r"(?m)^@SQ\b.*\tSN:([^\t\n]*).*", completed, header.text))


def _from_dictionary(reference: Reference, storage_options: StorageOptions) -> dict[str, str]:
    """From the .dict beside the reference, if that lists the same contigs. It spares reading the whole genome."""
    with contextlib.suppress(FileNotFoundError, PermissionError, InputError):
        listed = read_dictionary(dictionary_url(full_url(reference.source)), storage_options)
        if (list(listed.contigs), list(listed.lengths)) == (reference.names, reference.lengths):
            return {line["SN"]: line["M5"].lower() for line in listed.fields("@SQ") if "M5" in line}
    return {}


def _checksum(reference: Reference, name: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for start in range(0, reference.length(name), _STEP):
        digest.update(reference.letters(name, start, start + _STEP))
    return digest.hexdigest()

"""The lines of a text file that a user wrote or saved, wherever it lives and whether or not it is gzipped."""

import codecs
from collections.abc import Iterator

from ligate_fs.errors import InputError
from ligate_sink.bgzf import READ_SIZE, Source
from ligate_sink.text import all_text


def lines(source: Source, read_size: int = READ_SIZE) -> Iterator[str]:
    """Without their ends, which may be LF, CRLF or CR."""
    for text in all_text(source, read_size):
        if b"\0" in text:
            raise InputError(f"{source.url} is not UTF-8 text: it is binary, or was saved as UTF-16")
        for line in text.removeprefix(codecs.BOM_UTF8).splitlines():
            yield line.decode(errors="replace")

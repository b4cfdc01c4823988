"""Reading users' text files, wherever they live and whether or not they are gzipped, and a job's staged ones."""

import itertools
import secrets
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import ligate_fs
from ligate_fs.paths import Url
from ligate_sink.formats.delimited import text_lines
from ligate_sink.reading.sources import READ_SIZE, Source
from ligate_sink.reading.text import all_text

File: TypeAlias = Url | ligate_fs.Source


def lines(source: Source, read_size: int = READ_SIZE) -> Iterator[str]:
    """A text file's lines without their ends, which may be LF, CRLF or CR."""
    return text_lines(all_text(source, read_size), source.url)


def stage_together(job: ligate_fs.Job, folder: str, contents: Sequence[bytes]) -> list[ligate_fs.Piece]:
    """Where each is staged. They share a new file in `folder`, so that one request stores them all."""
    whole = job.put(f"{folder}/{secrets.token_hex(8)}", b"".join(contents))
    starts = itertools.accumulate(map(len, contents), initial=0)
    return [whole.cut(start, len(data)) for start, data in zip(starts, contents)]


def staged_source(job: ligate_fs.Job, pieces: Sequence[ligate_fs.Piece], name: str = "staged") -> ligate_fs.Source:
    """Pieces of files in a job, as one file."""
    return ligate_fs.Source(job.url(name), "", 0.0, pieces, job.settings)

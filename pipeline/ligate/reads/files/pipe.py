"""Reads from a pipe. Every command reads its input more than once, so they are first kept in the job."""

import secrets
from typing import BinaryIO

import ligate_fs
from ligate.runtime.streams import staged_source
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.cram import containers

_READ_SIZE = 4 << 20
_GZIP = b"\x1f\x8b"


def keep_pipe(pipe: BinaryIO, job: ligate_fs.Job) -> ligate_fs.Source:
    """All that the pipe brings, as a file for `open_inputs`. SAM text is compressed on the way."""
    if pipe.isatty():
        raise InputError("-I - reads SAM or BAM from a pipe, but standard input is a terminal")
    data = pipe.read(_READ_SIZE)
    if not data:
        raise InputError("standard input is empty: the program that feeds it may have failed")
    is_text = not data.startswith((_GZIP, containers.MAGIC))
    with job.create(f"reads/{secrets.token_hex(8)}") as stream:
        while data:
            stream.write(bgzf.deflate(data, 1)[0] if is_text else data)
            last, data = data[-1:], pipe.read(_READ_SIZE)
        if is_text:
            if last != b"\n":
                raise InputError("standard input ends within a line: the program that feeds it may have failed")
            stream.write(bgzf.EOF_BLOCK)
    return staged_source(job, [stream.piece], "standard-input")

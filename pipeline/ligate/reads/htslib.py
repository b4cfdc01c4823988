"""Turning pieces of SAM or CRAM into BAM records with htslib.

It runs in a child process. That is the only way to hear its warnings, to keep it from the network by its environment
without changing ours, and to survive its crashing on a damaged file.
"""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import ligate_fs
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.bam_stream import read_between, read_header

_VIEW = """
import sys, pysam
pysam.set_verbosity(3)
try:
    pysam.view(*sys.argv[1:], catch_stdout=False)
except pysam.SamtoolsError:
    sys.exit(1)
"""
# htslib only warns of this, and carries on with the read unmapped.
_FATAL_WARNING = "unrecognized"
_FULL = 1 << 20  # htslib does not say why a write failed.


def convert(
    name: str, pieces: Iterable[bytes], options: Sequence[str] = (), links: Mapping[str, int] | None = None
) -> Iterator[tuple[BamHeader, ReadBatch]]:
    """The header and the reads of a file made of `pieces`; at least one batch. `links` names open files for it."""
    with tempfile.TemporaryDirectory(prefix="ligate-") as folder:
        with Path(folder, "reads").open("wb") as file:
            file.writelines(pieces)
        for link, descriptor in (links or {}).items():
            Path(folder, link).symlink_to(f"/dev/fd/{descriptor}")
        files = list((links or {}).values())
        command = [sys.executable, "-P", "-c", _VIEW, "-u", "--no-PG", *options, "-o", "out.bam", "reads"]
        environment = os.environ | {
            "REF_PATH": folder,
            "REF_CACHE": folder,
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        }
        done = subprocess.run(
            command, cwd=folder, env=environment, pass_fds=files, stdin=subprocess.DEVNULL, capture_output=True
        )
        lines = done.stderr.decode(errors="replace").splitlines()
        faults = [line.partition("] ")[2] or line for line in lines if line[:3] == "[E:" or _FATAL_WARNING in line]
        if done.returncode and shutil.disk_usage(folder).free < _FULL:
            raise OSError(errno.ENOSPC, f"No space left for converting {name}; set TMPDIR", tempfile.gettempdir())
        if done.returncode or any(_FATAL_WARNING in fault for fault in faults):
            cause = (faults or [line.partition("] ")[2] or line for line in lines[-2:]] or ["it is damaged"])[0]
            hint = ". The reference is not the one it was made with" if "MD5" in cause else ""
            raise InputError(f"cannot read {name}: {cause.removesuffix('; treated as unmapped')}{hint}")
        converted = ligate_fs.open_source(Path(folder, "out.bam"))
        header, first_record = read_header(converted)
        yield header, ReadBatch.empty()
        decoder = Decoder(header, name)
        for records in read_between(converted, decoder.contigs, first_record, converted.size << 16):
            yield header, decoder.decode(records.data, records.record_at)

"""minibwa's index of a reference: which contigs it holds, and building it or finding a prebuilt one."""

import contextlib
import dataclasses
import functools
import os
import re
import struct
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import psutil

import ligate_fs
from ligate.align import cache
from ligate.align.index_server import python_command
from ligate.runtime.allowance import allowed_memory
from ligate.runtime.fingerprints import fingerprint
from ligate_fs import paths
from ligate_fs.errors import InputError, LigateError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.arrays import Bytes, Offsets
from ligate_sink.reading.reference import Reference

ENDINGS = (".l2b", ".mbw")
ALT_ENDINGS = (".alt", ".64.alt")

# GRCh38's ALT and HLA contigs and its patches, and hg19's alternative haplotypes.
_ALTERNATIVE = re.compile(r"HLA-.*|.*_(alt|fix|hap\d+)")
_BASES_AT_ONCE = 1 << 24
_SECONDS_BETWEEN_LINES = 30
_BASES_A_SECOND = 3e6


def find_files(prefix: str, endings: Iterable[str], storage_options: StorageOptions) -> dict[str, ligate_fs.Source]:
    """Those that exist, by ending."""
    found = {}
    for ending in endings:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # S3 says 403 to those who may not list.
            found[ending] = ligate_fs.open_source(paths.with_ending(prefix, ending), storage_options)
    return found


def alternative_contigs(reference: Reference, listings: Iterable[ligate_fs.Source] = ()) -> set[str]:
    """Contigs that repeat a part of another, by their names and by BWA's `.alt` files. Never all of the contigs."""
    listed = {line.split(b"\t")[0].decode() for file in listings for line in file.read(0, file.size).splitlines()}
    found = {name for name in reference.names if name in listed or _ALTERNATIVE.fullmatch(name)}
    return found if len(found) < len(reference.names) else set()


@dataclasses.dataclass(frozen=True)
class Index:
    """Picklable. Each machine makes or fetches the files when it first needs them.

    minibwa does not know of alternative contigs: reads would map equally well to one and to the region that it
    repeats, and calling would ignore them. So they are left out.
    """

    reference: Reference = dataclasses.field(compare=False)  # `checksum` stands for it.
    contigs: dict[str, int]  # Their lengths.
    prebuilt: str | None
    prebuilt_files: Mapping[str, ligate_fs.Source]
    announce: bool = dataclasses.field(compare=False)
    checksum: str = ""  # Of the reference. It must be set before the files are asked for.

    @classmethod
    def of(cls, reference: Reference, prebuilt: str | None, storage_options: StorageOptions, announce: bool) -> "Index":
        listings = find_files(reference.url, ALT_ENDINGS, storage_options)
        left_out = alternative_contigs(reference, listings.values())
        contigs = {
            name: size for name, size in zip(reference.names, reference.lengths) if size and name not in left_out
        }
        files = {}
        if prebuilt is not None:
            prebuilt = paths.to_url(paths.from_url(re.sub(r"\.(l2b|mbw)$", "", os.fspath(prebuilt))))
            files = find_files(prebuilt, ENDINGS, storage_options)
            if missing := [ending for ending in ENDINGS if ending not in files]:
                raise InputError(
                    f"--index: cannot find {paths.shown(prebuilt)}{missing[0]}. `ligate index` makes minibwa's index; "
                    "another aligner's needs --aligner"
                )
            _require_whole(files[".mbw"])
        return cls(reference, contigs, prebuilt, files, announce)

    def with_checksum(self) -> "Index":
        checksum = fingerprint((cache.checksum(self.reference.source), self.contigs))  # type: ignore[arg-type]
        return dataclasses.replace(self, checksum=checksum)

    def local_prefix(self) -> str:
        """Where the files are on this machine, after they have been checked."""
        if self.prebuilt is None:
            prefix = str(cache.cached_folder(f"minibwa-{self.checksum}", self._build) / cache.PREFIX)
        else:
            prefix = cache.local_prefix(self.prebuilt, self.prebuilt_files)
        self._fasta(verify=True)
        return prefix

    def save(self, urls: Sequence[str], storage_options: StorageOptions) -> None:
        """Copy the files, in the order of ENDINGS."""
        prefix = self.with_checksum().local_prefix()
        for ending, url in zip(ENDINGS, urls):
            ligate_fs.write_bytes(url, np.memmap(prefix + ending, np.uint8, "r"), storage_options)

    def bases(self) -> Bytes:
        """The reference's letters, mapped into memory and so shared between workers. `starts` finds the contigs."""
        return np.asarray(np.memmap(self._fasta(verify=False), np.uint8, "r"))

    @functools.cached_property
    def starts(self) -> Offsets:
        titles = np.array([len(_title(name)) for name in self.contigs])
        lengths = np.array(list(self.contigs.values()))
        return np.array(np.cumsum(titles + lengths + 1) - lengths - 1)

    def _fasta(self, verify: bool) -> Path:
        def write(folder: Path) -> None:
            with (folder / "ref.fa").open("wb") as fasta:
                for name, length in self.contigs.items():
                    starts = range(0, length, _BASES_AT_ONCE)
                    fasta.write(_title(name))
                    fasta.writelines(self.reference.letters(name, at, at + _BASES_AT_ONCE) for at in starts)
                    fasta.write(b"\n")

        return cache.cached_folder(f"bases-{self.checksum}", write, verify=verify) / "ref.fa"

    def _require_memory_to_build(self) -> None:
        bases = sum(self.contigs.values())
        needed = bases * (11.5 if 2 * bases < 2**31 - 2**20 else 19.5)  # The suffix array has 32 or 64 bits an entry.
        if needed > (free := min(allowed_memory(), psutil.virtual_memory().available)):
            raise InputError(
                f"building the index of {self.reference.url} takes {needed / 1e9:.1f} GB of memory, but only "
                f"{free / 1e9:.1f} GB is free. Run `ligate index` on a larger machine, and give its output as --index"
            )

    def _build(self, folder: Path) -> None:
        self._require_memory_to_build()
        expected, start = sum(self.contigs.values()) / _BASES_A_SECOND, time.monotonic()
        self._say(f"Indexing {self.reference.url} for alignment. This happens once; the index is kept in {folder}")
        # In a process of its own, it can be interrupted and gives all its memory back.
        command, environment = python_command("build", str(self._fasta(verify=True)), str(folder / cache.PREFIX))
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as builder:
            while _still_runs(builder):
                minutes = (time.monotonic() - start) / 60
                self._say(f"Indexing: {minutes:.1f} of about {max(expected / 60, minutes + 1):.0f} minutes")
            if builder.returncode:
                said = builder.stderr and builder.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise LigateError(f"minibwa could not index {self.reference.url}: {said or 'it was killed'}")
        _require_whole(ligate_fs.open_source(folder / f"{cache.PREFIX}.mbw"))

    def _say(self, line: str) -> None:
        if self.announce:
            print(line, file=sys.stderr, flush=True)


def _title(contig: str) -> bytes:
    return f">{contig}\n".encode(errors="surrogateescape")


def _still_runs(process: "subprocess.Popen[bytes]") -> bool:
    try:
        process.wait(_SECONDS_BETWEEN_LINES)
    except subprocess.TimeoutExpired:
        return True
    return False


def _require_whole(transform: ligate_fs.Source) -> None:
    """minibwa notices neither a full disk nor a file that was cut short, and would then align reads wrongly."""
    magic, sampling_bits, length = struct.unpack("<4sI32xQ", transform.read(0, 48).ljust(48))
    blocks, samples = -(-length // 128), (length >> min(sampling_bits, 64)) + 1
    if magic != b"MBW\2" or transform.size != 88 + 64 * blocks + 8 * samples:
        raise InputError(f"{transform.url} is cut short, or is not an index that this version of minibwa reads")

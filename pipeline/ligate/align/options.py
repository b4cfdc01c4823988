"""The FASTQ files of a sample, and the choice of aligner."""

import dataclasses
import shlex

from ligate.runtime.options import StageOptions, option
from ligate_fs.errors import InputError


@dataclasses.dataclass(frozen=True)
class Fastq(StageOptions):
    """A sample's reads. `first`, `second` and `read_groups` each take one value, or a list with one for each lane."""

    first: tuple[str, ...] = option(
        (), "-F1", "--fastq", help="FASTQ: first, single or interleaved reads. Once for each lane.", role="input"
    )
    second: tuple[str, ...] = option((), "-F2", "--fastq2", help="The mates of each -F1.", role="input")
    sample_name: str | None = None  # Its flag, --sample-name, also chooses among the samples of aligned reads.
    read_groups: tuple[str, ...] = option(
        (), "--read-group", help=r"As '@RG\tID:x\tLB:y'. One for all lanes, or one for each.", metavar="LINE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        lanes = len(self.first)
        if not lanes and (self.second or self.sample_name or self.read_groups):
            raise InputError("-F2, --sample-name and --read-group go with FASTQ given as -F1")
        if len(self.second) not in (0, lanes):
            raise InputError(f"give one -F2 for each -F1, in the same order: not {len(self.second)} for {lanes}")
        if len(self.read_groups) not in (0, 1, lanes):
            raise InputError(f"give one --read-group, or one for each -F1: not {len(self.read_groups)} for {lanes}")


@dataclasses.dataclass(frozen=True)
class AlignOptions(StageOptions):
    command: str | None = option(
        None,
        "--aligner",
        help="A program to use instead of minibwa, as 'bwa mem -Y {index} -p -'. It reads FASTQ and writes SAM.",
        metavar="COMMAND",
    )
    index: str | None = option(
        None, "--index", help="A prebuilt index, without its files' endings. Else one is built.", metavar="PREFIX"
    )

    def __post_init__(self) -> None:
        try:
            if self.command is not None and not shlex.split(self.command):
                raise InputError("--aligner needs a command")
        except ValueError as error:
            raise InputError(f"--aligner is not a command line: {error}") from error

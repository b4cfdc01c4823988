"""What made a file, as its header states it. With no date, secret or worker count, equal runs give equal files."""

import dataclasses
import itertools
import re
import shlex
from collections.abc import Mapping

from ligate import __version__
from ligate_sink.formats.bam.header import BamHeader

_COMMAND_LINE = re.compile(r'^##ligateCommandLine=<ID=[^,]*,Version="([^"]*)",CommandLine="(.*)">$', re.MULTILINE)
_INPUT = re.compile(r'^##ligateInput=<ID=[^,]*,URL="(.*)",Size=(\d+)>$', re.MULTILINE)
_MOST_INPUTS = 64  # A cohort's header does not repeat each of thousands of files.


@dataclasses.dataclass(frozen=True)
class Provenance:
    """`arguments` follow `ligate` on a command line that gives the same records. `sizes` are its inputs', by URL."""

    arguments: tuple[str, ...]
    sizes: Mapping[str, int]
    reference: str | None = None
    version: str = __version__

    @classmethod
    def of_vcf(cls, header: str) -> "Provenance | None":
        """That of the last ligate command that the header names."""
        if not (commands := list(_COMMAND_LINE.finditer(header))):
            return None
        version, line = commands[-1].groups()
        sizes = {_unescape(url): int(size) for url, size in _INPUT.findall(header, commands[-1].end())}
        return cls(tuple(shlex.split(_unescape(line))[1:]), sizes, version=version)

    def in_vcf(self, header: str) -> str:
        meta, mark, columns = header.rpartition("#CHROM\t")
        lines = [line for line in meta.split("\n")[:-1] if not (self.reference and line.startswith("##reference="))]
        lines = [line for line in lines if not line.startswith(("##source=ligate", "##ligateInput="))]
        lines.append(f"##source=ligate {self.version}")
        if self.reference:
            lines.append(f"##reference={'' if '://' in self.reference else 'file://'}{_printable(self.reference)}")
        name = _unused(self.arguments[0], set(re.findall(r"^##ligateCommandLine=<ID=([^,]*)", meta, re.MULTILINE)))
        lines.append(f'##ligateCommandLine=<ID={name},Version="{self.version}",CommandLine="{_escape(self._line)}">')
        for number, (url, size) in enumerate(itertools.islice(self.sizes.items(), _MOST_INPUTS), 1):
            lines.append(f'##ligateInput=<ID={number},URL="{_escape(_printable(url))}",Size={size}>')
        return "\n".join([*lines, mark + columns])

    def in_bam(self, header: BamHeader) -> BamHeader:
        """As samtools does, it adds a program to the end of each chain of @PG lines."""
        lines = [line.split("\t") for line in header.text.split("\n") if line.startswith("@PG\t")]
        programs = [{field[:2]: field[3:] for field in line} for line in lines]
        taken = {program.get("ID") for program in programs}
        followed = {program.get("PP") for program in programs}
        text = header.text
        for previous in [each["ID"] for each in programs if "ID" in each and each["ID"] not in followed] or [""]:
            taken.add(name := _unused("ligate", taken))
            chained = f"\tPP:{previous}" if previous else ""
            text += f"@PG\tID:{name}\tPN:ligate{chained}\tVN:{self.version}\tCL:{self._line}\n"
        return dataclasses.replace(header, text=text)

    @property
    def _line(self) -> str:
        return _printable(shlex.join(["ligate", *self.arguments]))


def _unused(name: str, taken: set[str] | set[str | None]) -> str:
    names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(1)))
    return next(each for each in names if each not in taken)


def _printable(text: str) -> str:
    """A tab or a line end in a file's name must not start a field or a line of the header."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)

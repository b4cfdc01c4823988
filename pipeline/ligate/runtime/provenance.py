"""What made a file, as its header states it. With no date, secret or worker count, equal runs give equal files."""

import contextlib
import dataclasses
import re
import shlex
from collections.abc import Mapping

from ligate import __version__
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.vcf.header import VcfHeader, quoted

_COMMAND_LINE = re.compile(r'^##ligateCommandLine=<ID=[^,]*,Version="([^"]*)",CommandLine="(.*)">$', re.MULTILINE)
_INPUT = re.compile(r'^##ligateInput=<ID=[^,]*,URL="(.*)",Size=(\d+)>$', re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Provenance:
    """`arguments` follow `ligate` on a command line that gives the same records. `sizes` are its inputs', by URL."""

    arguments: tuple[str, ...]
    sizes: Mapping[str, int]
    reference: str | None = None
    version: str = __version__

    @classmethod
    def of_vcf(cls, header: VcfHeader) -> list["Provenance"]:
        """Of each ligate command that the header names, in the order in which they ran."""
        sizes = {_unescape(url): int(size) for url, size in _INPUT.findall(header.text)}
        found = []
        for version, line in _COMMAND_LINE.findall(header.text):
            with contextlib.suppress(ValueError):  # Somebody has edited it.
                found += [
                    cls(tuple(words), sizes, version=version) for words in [shlex.split(_unescape(line))[1:]] if words
                ]
        return found

    def in_vcf(self, header: VcfHeader) -> VcfHeader:
        """The commands that made its inputs stay. A command's inputs follow its own line."""
        replaced = ("##source=ligate", *["##reference="] * bool(self.reference))
        lines = [line for line in header.lines if not line.startswith(replaced)]
        lines.append(f"##source=ligate {self.version}")
        if self.reference:
            lines.append(f"##reference={'' if '://' in self.reference else 'file://'}{_printable(self.reference)}")
        earlier = len(_COMMAND_LINE.findall(header.text))
        name = f"{self.arguments[0]}.{earlier}" if earlier else self.arguments[0]
        lines.append(f'##ligateCommandLine=<ID={name},Version="{self.version}",CommandLine={quoted(self._line)}>')
        for number, (url, size) in enumerate(self.sizes.items(), 1):
            lines.append(f"##ligateInput=<ID={name}.{number},URL={quoted(_printable(url))},Size={size}>")
        return VcfHeader.of([*lines, "\t".join(header.columns)])

    def in_bam(self, header: BamHeader) -> BamHeader:
        return header.with_program("ligate", VN=self.version, CL=self._line)

    @property
    def _line(self) -> str:
        return _printable(shlex.join(["ligate", *self.arguments]))


def _printable(text: str) -> str:
    """A tab or a line end in a file's name must not start a field or a line of the header."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)

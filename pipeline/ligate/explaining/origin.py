"""What a VCF's provenance says of the run that made it. The header is only text: it names files and sets options."""

import dataclasses
import itertools
import shlex
import typing
from collections import defaultdict
from typing import Any, TypeVar

import ligate_fs
from ligate.runtime.options import StageOptions, declared
from ligate.runtime.provenance import Provenance
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.side_files import index_urls
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.reading.inputs import InputFile

OptionsT = TypeVar("OptionsT", bound=StageOptions)

_CALLING_COMMANDS = ("run", "call")
_SWITCHES = ("--no-bqsr", "--only-reads-on-intervals")


class Origin:
    """`notes` gathers whatever keeps a rerun from being exact."""

    def __init__(self, vcf: InputFile | None, storage_options: StorageOptions) -> None:
        self._url, self._storage_options = vcf.source.url if vcf else "", storage_options
        header = vcf.format.header if vcf else VcfHeader.build([])
        if not isinstance(header, VcfHeader):
            raise InputError(f"{self._url} is not a VCF")
        self.notes: list[str] = []
        commands = Provenance.of_vcf(header)
        stated = next((each for each in reversed(commands) if each.arguments[0] in _CALLING_COMMANDS), None)
        self.command = stated.arguments[0] if stated else None
        self._sizes = stated.sizes if stated else {}
        self._words = stated.arguments if stated else ()
        self.only_reads_on_intervals = self.command == "run" or "--only-reads-on-intervals" in self._words
        self.values: dict[str, list[str]] = defaultdict(list)
        words = [word for word in self._words[1:] if word not in _SWITCHES]
        for flag, value in zip(words[::2], words[1::2]):
            self.values[flag].append(value)
        self.samples = header.samples
        if gvcfs := [
            after for each in commands[-1:] for flag, after in itertools.pairwise(each.arguments) if flag == "-V"
        ]:
            self.notes.append(
                f"{self._url} was made from gVCFs. For an exact answer, ask about one, such as {gvcfs[0]}."
            )
        elif vcf and stated is None:
            self.notes.append(f"{self._url} names no run of ligate's caller, so the default options are used.")
        elif stated and stated is not commands[-1]:
            self.notes.append("The VCF was put together from others, so the intervals of their runs are not known.")
            self.values["-L"] = self.values["-XL"] = []

    def options(self, kind: type[OptionsT]) -> OptionsT:
        """Those that the run was given, less any that name an output or a file which is gone."""
        chosen: dict[str, Any] = {}
        for field in declared(kind):
            spec = field.metadata["option"]
            item_type: Any = next(iter(typing.get_args(field.type)), field.type)
            texts = self.values[spec.flags[0]] if spec.role != "output" else []
            if spec.role:
                texts = [t for t in texts if (spec.role == "regions" and "/" not in t) or self._find(t, spec.flags[0])]
            try:
                items = [text == "true" if item_type is bool else item_type(text) for text in texts]
            except ValueError as error:
                raise InputError(f"{self._url}: its header gives {spec.flags[0]} a wrong value: {error}") from None
            if items:
                chosen[field.name] = tuple(items) if isinstance(field.default, tuple) else items[-1]
        return dataclasses.replace(kind(), **chosen)

    def files(self, flag: str) -> list[str]:
        """All the files that a flag named, or none if any cannot be had."""
        found = [self._find(name, flag) for name in self.values[flag]]
        return [url for url in found if url] if all(found) else []

    def has_indexed_reads(self) -> bool:
        """Whether the run's input can be read by locus, as it must be for a quick answer."""
        urls = [url for url in self.values["-I"] if not paths.is_read_only(paths.from_url(url))]
        found = (ligate_fs.find_sources(index_urls(url), self._storage_options) for url in urls)
        return bool(urls) and all(map(any, found))

    def wrote(self, program_lines: list[dict[str, str]]) -> bool:
        """Whether these @PG lines say that the run itself wrote the reads, so that they are marked and recalibrated."""
        stated = (line.get("CL", "") for line in program_lines[-1:])
        return self.command == "run" and any(
            shlex.join(["ligate", *self._words]).startswith(line) for line in stated if line
        )

    def _find(self, name: str, flag: str) -> str | None:
        url = name if name.startswith("/") or "://" in name else f"{paths.parent(self._url)}/{name}"
        if paths.is_read_only(paths.from_url(url)):
            self.notes.append(f"{flag} {paths.shown(url)} is not fetched: a header may name only files and buckets.")
            return None
        (source,) = [None] if name == "-" else ligate_fs.find_sources([url], self._storage_options)
        if source is None:
            self.notes.append(f"{flag} {name}, which the run named, is not there any more.")
        elif self._sizes.get(name, source.size) != source.size:
            self.notes.append(f"{flag} {name} has changed since the run: its size is another.")
        return url if source else None

"""The index and the checksum that a workflow's next step expects beside a tool's output, under GATK's names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import ligate_fs
from ligate.cli.gatk import tools
from ligate.cli.gatk.arguments import ARGUMENT_FILES, Argument
from ligate_fs.stores.settings import StorageOptions

_OUTPUTS = ("O", "output", "OUTPUT", "output-bam", "bamout", "bam-output")
_METRICS = ("M", "METRICS_FILE", "metrics-file")
_READ_SIZE = 8 << 20


@dataclass(frozen=True)
class SideFiles:
    """Those of one output."""

    url: str
    indexed: bool
    index_name: str | None  # Where it is not ligate's.
    md5: bool

    @classmethod
    def of(cls, tool: tools.Tool, given: Sequence[Argument]) -> list["SideFiles"]:
        from ligate_sink.writing.collisions import refuse_overwriting

        def switch(names: frozenset[str], default: bool) -> bool:
            return next((argument.is_true for argument in reversed(given) if argument.name in names), default)

        wanted = []
        for url in (argument.value for argument in given if argument.name in _OUTPUTS and argument.value):
            kind = "reads" if url.lower().endswith((".bam", ".cram")) else "variants"
            short = f"{url[:-4]}.bai" if url.lower().endswith(".bam") and not tool.spark else None
            indexed = switch(tools.INDEX_SWITCHES[kind], tool.indexes)
            wanted.append(cls(url, indexed, short, switch(tools.MD5_SWITCHES[kind], False)))
        checksums = [argument.value for argument in given if argument.value and argument.value.endswith(".md5")]
        refuse_overwriting(checksums, [f"{each.url}.md5" for each in wanted if each.md5])
        # The command itself never hears of these files, only of what they hold.
        written = [each for each in given if each.name in (*_OUTPUTS, *_METRICS)]
        lists = [each for each in given if each not in written and (each.names_a_list or each.name in ARGUMENT_FILES)]
        for output in written:
            refuse_overwriting([each.value for each in lists if each.value], [output.value] if output.value else [])
        return wanted

    def write(self, storage_options: StorageOptions) -> None:
        """Once the output is published with ligate's own index."""
        if not self.indexed:
            ligate_fs.remove_files([self.url + ending for ending in (".bai", ".crai", ".tbi", ".csi")], storage_options)
        elif self.index_name and (index := ligate_fs.find_sources([f"{self.url}.bai"], storage_options)[0]):
            ligate_fs.write_bytes(self.index_name, index.read(0, index.size), storage_options)
            ligate_fs.remove_files([index.url], storage_options)
        if self.md5:
            source, digest = ligate_fs.open_source(self.url, storage_options), hashlib.md5(usedforsecurity=False)
            for start in range(0, source.size, _READ_SIZE):
                digest.update(source.read(start, start + _READ_SIZE))
            ligate_fs.write_bytes(f"{self.url}.md5", digest.hexdigest().encode(), storage_options)

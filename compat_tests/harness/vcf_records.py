"""A VCF line, split into its fields as text."""

from dataclasses import dataclass


@dataclass
class Record:
    position: int  # 1-based.
    ref: str
    alts: list
    qual: str
    info: dict
    samples: list

    @classmethod
    def parse(cls, line):
        _, position, _, ref, alts, qual, _, info, keys, *samples = line.rstrip("\n").split("\t")
        fields = dict(field.partition("=")[::2] for field in info.split(";") if field != ".")
        columns = [dict(zip(keys.split(":"), sample.split(":"))) for sample in samples]
        return cls(int(position), ref, alts.split(","), qual, fields, columns)

    @property
    def end(self):
        return int(self.info.get("END", self.position + len(self.ref) - 1))

    @property
    def brief(self):
        return self.position, self.ref, ",".join(self.alts), *[sample["GT"] for sample in self.samples]

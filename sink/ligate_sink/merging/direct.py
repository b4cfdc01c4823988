"""Merging shards that are too small for the store to copy, and that must be read whole anyway.

Whoever reads a group of them sends it straight on as one part of the output, so each byte is fetched once and stored
once. That is a bet that the shards' given order and the first one's header will stand. If it is lost, the parts are
concatenated in the usual way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ligate_fs.jobs.join import OpenJoin, Receipt
from ligate_fs.stores.rules import Rules


@dataclass(frozen=True)
class Direct:
    join: OpenJoin
    rules: Rules
    ends: tuple[bytes, bytes]
    groups: int

    def send(self, group: int, blocks: Sequence[bytes]) -> Receipt | None:
        """None if the group is too short for a part."""
        is_last = group == self.groups - 1
        body = [self.ends[0] * (group == 0), *blocks, self.ends[1] * is_last]
        return self.join.send(group + 1, body) if is_last or sum(map(len, body)) >= self.rules.min_part else None

"""Finding each read's mate among keys.

Real files hold names with more than two primary records, and mate positions that are out of date. So records first
pair up with those of their name that agree on both positions, and only the rest by name alone. Either way they pair off
in coordinate order, as in Picard. The first step looks at two places only, so a shard that has both can take it alone.
"""

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.keys import MATE, Keys
from ligate.reads.names import mix
from ligate_sink.formats.arrays import run_starts

Rows = NDArray[np.int64]


def pair_up(keys: Keys) -> tuple[Rows, Rows]:
    """The rows of the two mates of each pair. All the waiting records of each name must be here."""
    rows = np.flatnonzero(keys.role == MATE)
    one, other = _pair_off(keys, rows, _links(keys)[rows])
    single = keys.role == MATE
    single[one] = single[other] = False
    more, their_mates = _pair_off(keys, np.flatnonzero(single), keys.template[single])
    return np.append(one, more), np.append(other, their_mates)


def plain_pairs(keys: Keys, mate_here: NDArray[np.bool_]) -> tuple[Rows, Rows]:
    """The pairs that one shard can be sure of: two records, and no third, that point at each other."""
    rows = np.flatnonzero((keys.role == MATE) & mate_here)
    links = _links(keys)[rows]
    order = np.argsort(links)
    firsts = run_starts(links[order].view(np.int64))
    firsts = firsts[np.diff(firsts, append=len(rows)) == 2]
    return rows[order[firsts]], rows[order[firsts + 1]]


def _links(keys: Keys) -> NDArray[np.uint64]:
    """Equal for records of one name that agree on where the two mates start."""
    leftmost = keys.start + np.minimum(keys.mate_offset, 0)
    return mix(keys.template, leftmost.astype(np.int64) << 32 | np.abs(keys.mate_offset))


def _pair_off(keys: Keys, rows: Rows, groups: NDArray[np.uint64]) -> tuple[Rows, Rows]:
    order = np.argsort(groups)
    rows, groups = rows[order], groups[order]
    firsts = run_starts(groups.view(np.int64))
    sizes = np.diff(firsts, append=len(rows))
    crowd = np.flatnonzero(np.repeat(sizes > 2, sizes))
    crowded = keys.take(rows[crowd])
    rows[crowd] = rows[crowd][np.lexsort((crowded.score, crowded.end, crowded.flag, crowded.loci(), groups[crowd]))]
    seconds = np.flatnonzero((np.arange(len(rows)) - np.repeat(firsts, sizes)) & 1)
    return rows[seconds - 1], rows[seconds]

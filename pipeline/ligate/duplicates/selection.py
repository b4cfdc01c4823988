"""Picard's rules for which reads are duplicates, applied to keys among which every duplicate set is whole."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.hash_table import among, repeated
from ligate.duplicates.keys import FRAGMENT, LIBRARY_DUPLICATE, OPTICAL_DUPLICATE, Keys
from ligate.duplicates.metrics import Libraries, Tally
from ligate.duplicates.optical import LARGEST_SET, NO_LOCATION, find_optical, parse_locations
from ligate.duplicates.options import DuplicateOptions
from ligate.reads.flags import FIRST_OF_PAIR
from ligate.reads.names import mix
from ligate_sink.formats.arrays import run_starts

Rows = NDArray[np.int64]


class Selector(NamedTuple):
    """The methods write the duplicate types into the keys."""

    options: DuplicateOptions
    libraries: Libraries

    def pair_sets(self, keys: Keys, one: Rows, other: Rows) -> NDArray[np.uint64]:
        """Equal for the pairs of one duplicate set."""
        ends = keys.end[one], keys.end[other]
        return mix(mix(self.libraries.seeds(keys.group[one]), np.minimum(*ends)), np.maximum(*ends))

    def end_sets(self, keys: Keys, rows: Rows | slice) -> NDArray[np.uint64]:
        """Equal for reads of one library and one end."""
        return mix(self.libraries.seeds(keys.group[rows]), keys.end[rows])

    def select_pairs(self, keys: Keys, one: Rows, other: Rows) -> Tally:
        sets = self.pair_sets(keys, one, other)
        contested = repeated(sets)
        singles = len(sets) - len(contested)
        one, other, sets = one[contested], other[contested], sets[contested]
        order, locations = self._best_first(keys, one, sets, keys.score[one].astype(np.int32) + keys.score[other])
        one, other, sets = one[order], other[order], sets[order]
        firsts = run_starts(sets.view(np.int64))
        sizes = np.diff(firsts, append=len(sets))
        survives = np.zeros(len(sets), np.bool_)
        survives[firsts] = True
        # A pair that is in the input twice cannot be told from its copy, so both stay if one does.
        survives |= keys.template[one] == np.repeat(keys.template[one[firsts]], sizes)

        # Pairs whose first reads lie on opposite strands came from different clusters.
        # If both mates or neither claim to be the first, the later one's word holds, as in Picard.
        ranks = [keys.take(rows).loci() << 1 | keys.end[rows] & 1 for rows in (one, other)]
        later = np.where(ranks[0] > ranks[1], one, other)
        first_read = np.where(keys.flag[later] & FIRST_OF_PAIR, later, one + other - later)
        neighbourhood = mix(mix(sets, keys.group[one]), keys.end[first_read] & 1)
        locations[0, np.repeat(sizes > LARGEST_SET, sizes)] = NO_LOCATION
        optical = find_optical(neighbourhood, locations, survives, self.options.optical_duplicate_pixel_distance)
        keys.duplicate_type[one] = keys.duplicate_type[other] = ~survives * np.where(
            optical, OPTICAL_DUPLICATE, LIBRARY_DUPLICATE
        )

        opticals = np.add.reduceat(optical.astype(np.int64), firsts)
        tally = self.libraries.tally("read_pair_optical_duplicates", keys.group[one[optical]])
        tally += Counter({("all_sets", 1): singles, ("non_optical_sets", 1): singles})
        if self.options.no_optical_duplicates:  # Picard counts the larger sets only while it looks for optical ones.
            return tally
        tally += _histogram("all_sets", sizes) + _histogram("non_optical_sets", sizes - opticals)
        return tally + _histogram("optical_sets", opticals[opticals > 0] + 1)

    def select_fragments(self, keys: Keys, wanted: NDArray[np.bool_], mate_ends: Rows) -> None:
        """A fragment loses to any mate with its end, and else to a better fragment."""
        rows = np.flatnonzero((keys.role == FRAGMENT) & wanted)
        if not len(rows):
            return
        sets = self.end_sets(keys, rows)
        blocked = among(sets, self.end_sets(keys, mate_ends))
        keys.duplicate_type[rows[blocked]] = LIBRARY_DUPLICATE
        contested = np.flatnonzero(~blocked)[repeated(sets[~blocked])]
        rows, sets = rows[contested], sets[contested]
        order, _ = self._best_first(keys, rows, sets, keys.score[rows].astype(np.int32))
        rows, firsts = rows[order], run_starts(sets[order].view(np.int64))
        # A record that is in the input twice cannot be told from its copy, so both stay if one does.
        ids = keys.take(rows).record_ids()
        keys.duplicate_type[rows[ids != np.repeat(ids[firsts], np.diff(firsts, append=len(rows)))]] = LIBRARY_DUPLICATE

    def _best_first(
        self, keys: Keys, rows: Rows, sets: NDArray[np.uint64], score: NDArray[np.int32]
    ) -> tuple[Rows, NDArray[np.int16]]:
        """An order that keeps each set together with its survivor first, and the rows' locations in that order."""
        tile, x, y = locations = parse_locations(keys.name[rows])
        if self.options.no_optical_duplicates:
            locations[:] = NO_LOCATION
        order = np.lexsort((keys.flag[rows], keys.group[rows], keys.name[rows], y, x, tile, -score, sets))
        return order, locations[:, order]


def inherited_types(primaries: Keys, dependents: Keys) -> NDArray[np.uint8]:
    """For each dependent, the gravest type of any of its primaries among these."""
    types = np.zeros(dependents.count, np.uint8)
    for kind in (LIBRARY_DUPLICATE, OPTICAL_DUPLICATE):
        types[among(dependents.segment_ids(), primaries.segment_ids()[primaries.duplicate_type == kind])] = kind
    return types


def _histogram(name: str, sizes: Rows) -> Tally:
    values, counts = np.unique(sizes, return_counts=True)
    return Counter({(name, size): count for size, count in zip(values.tolist(), counts.tolist())})

"""Looking up many 64-bit hashes at once."""

import numpy as np
from numpy.typing import NDArray


class HashTable:
    """Values by well-mixed hashes. A bitmap of the low bits answers for most absent keys, and a search for the rest."""

    def __init__(self, hashes: NDArray[np.uint64], values: NDArray[np.uint8]) -> None:
        order = np.argsort(hashes)
        self._hashes, self._values = hashes[order], values[order]
        self._present = _Bitmap(hashes)

    def get(self, hashes: NDArray[np.uint64]) -> NDArray[np.uint8]:
        """0 for those that are absent."""
        values = np.zeros(len(hashes), np.uint8)
        likely = self._present.may_hold(hashes)
        at = np.searchsorted(self._hashes, hashes[likely]).clip(max=len(self._hashes) - 1)
        found = self._hashes[at] == hashes[likely]
        values[likely[found]] = self._values[at[found]]
        return values


def among(wanted: NDArray[np.uint64], known: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """As `np.isin`, but quick when there are few of either."""
    if len(known) > len(wanted):
        known = known[_Bitmap(wanted).may_hold(known)]
    return HashTable(known, np.ones(len(known), np.uint8)).get(wanted).view(np.bool_)


def repeated(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The rows whose hash occurs more than once."""
    ordered = np.sort(hashes)
    return np.flatnonzero(among(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))


class _Bitmap:
    def __init__(self, hashes: NDArray[np.uint64]) -> None:
        self._bits = np.zeros(1 << min(len(hashes).bit_length() + 4, 26), np.bool_)
        self._bits[self._slots(hashes)] = True

    def may_hold(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return np.flatnonzero(self._bits[self._slots(hashes)])

    def _slots(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return hashes.view(np.int64) & len(self._bits) - 1

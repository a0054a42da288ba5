"""Words and phrases as numbers, so that a guard can know them again without holding them."""

from collections.abc import Iterable

import numpy as np
import xxhash


def hashes_of(strings: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, strings)), np.uint64).view(np.int64)


def places_in(known: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Where each hash stands in the sorted array `known`, or -1."""
    if not len(known):
        return np.full(len(hashes), -1)
    places = known.searchsorted(hashes).clip(max=len(known) - 1)
    return np.where(known[places] == hashes, places, -1)

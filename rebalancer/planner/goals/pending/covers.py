"""The fewest pods of a node whose going makes up a shortfall."""

from itertools import combinations, islice
from math import comb

import numpy as np

from rebalancer.scheduler.nodes import Ints

_MOST_COMBINATIONS = 3000  # of one size; past that, a greedy choice has to do
_ALTERNATIVES = 4


def covers(sizes: Ints, shortfall: Ints) -> list[tuple[int, ...]]:
    """Sets of rows of `sizes` that add up to `shortfall`: the fewest pods, then the smallest.

    Small pods find a place more easily, so a few sets of more and smaller pods follow.
    """
    if not (short := shortfall > 0).any():
        return [()]
    shares = sizes[:, short] / shortfall[short]
    if (shares.sum(axis=0) < 1 - 1e-9).any():
        return []
    bulk = (sizes / np.maximum(sizes.sum(axis=0), 1)).sum(axis=1)
    greedy = _greedy(shares)
    found = {greedy}
    least = int(max((np.sort(shares, axis=0)[::-1].cumsum(axis=0) < 1 - 1e-9).sum(axis=0))) + 1
    for count in range(least, min(len(greedy) + 1, len(sizes)) + 1):
        if comb(len(sizes), count) > _MOST_COMBINATIONS:
            break
        sets = np.array(list(combinations(range(len(sizes)), count)))
        sums = shares[sets].sum(axis=1)
        # A set that would do without one of its pods is no better than that smaller set.
        padded = (sums[:, None] - shares[sets] >= 1 - 1e-9).all(axis=2).any(axis=1)
        sets = sets[(sums >= 1 - 1e-9).all(axis=1) & ~padded]
        by_bulk = sets[bulk[sets].sum(axis=1).argsort(kind="stable")].tolist()
        found.update(map(tuple, islice(by_bulk, _ALTERNATIVES)))
    return sorted(found, key=lambda rows: (len(rows), bulk[list(rows)].sum(), rows))


def _greedy(shares: np.ndarray) -> tuple[int, ...]:
    missing, rows = np.ones(shares.shape[1]), list[int]()
    while (missing > 1e-9).any():
        gains = np.minimum(shares, np.maximum(missing, 0)).sum(axis=1)
        gains[rows] = -1
        rows.append(int(gains.argmax()))
        missing -= shares[rows[-1]]
    return tuple(sorted(rows))

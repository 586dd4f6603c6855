"""The fewest pods of a node whose going makes up a shortfall."""

from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from rebalancer.scheduler.nodes import Floats, Ints

_MOST_COMBINATIONS = 5000  # of one size; past that, a greedy choice has to do
_WHOLE = 1 - 1e-12  # of a shortfall, allowing for rounding


def cover(sizes: Ints, shortfall: Ints) -> list[int] | None:
    """Rows of `sizes` that add up to `shortfall`: the fewest, then the smallest, then the first."""
    if not (short := shortfall > 0).any():
        return []
    totals = sizes.sum(axis=0)
    if (totals < shortfall).any():
        return None
    shares = sizes[:, short] / shortfall[short]
    bulk = sizes @ (1 / np.maximum(totals, 1))
    count = int((np.sort(shares, axis=0)[::-1].cumsum(axis=0) < _WHOLE).sum(axis=0).max()) + 1
    while comb(len(sizes), count) <= _MOST_COMBINATIONS:
        sets = _subsets(len(sizes), count)
        if len(sets := sets[(shares[sets].sum(axis=1) >= _WHOLE).all(axis=1)]):
            best: list[int] = sets[bulk[sets].sum(axis=1).argmin()].tolist()
            return best
        count += 1
    return _greedy(shares, bulk)


@cache
def _subsets(rows: int, count: int) -> Ints:
    return np.array(list(combinations(range(rows), count)))


def _greedy(shares: Floats, bulk: Floats) -> list[int]:
    """Takes the pods that do the most, until one can do the rest, and then the smallest such."""
    missing, rows, left = np.full(shares.shape[1], _WHOLE), list[int](), shares.copy()
    while not (enough := (left >= missing).all(axis=1)).any():
        rows.append(row := int(np.minimum(left, missing).sum(axis=1).argmax()))
        missing, left[row] = np.maximum(missing - left[row], 0), 0
    return [*rows, int(np.where(enough, bulk, np.inf).argmin())]

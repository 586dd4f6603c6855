"""On a large cluster the scheduler scores only a run of neighbouring nodes, from anywhere."""

from itertools import zip_longest

import numpy as np

from rebalancer.cluster.podspec import ZONE
from rebalancer.scheduler.nodes import Ints, Mask, NodeTable, Points, lowest

_ALWAYS_SCORED = 100


def sample_size(nodes: int, percent: int = 0) -> int:
    """How many feasible nodes it finds before it stops. `percent` is percentageOfNodesToScore."""
    return max(_ALWAYS_SCORED, nodes * (percent or max(5, 50 - nodes // 125)) // 100)


def search_orders(table: NodeTable) -> list[Ints]:
    """It takes the zones in turn, and a zone's nodes in the order that it first heard of them.

    That is by name if it started after them, and else by age.
    """
    zone = table.topology(ZONE).domain.tolist()
    by_name = range(table.count)
    orders = []
    for heard in (by_name, sorted(by_name, key=lambda node: table.nodes[node].created)):
        zones: dict[int, list[int]] = {}
        for node in heard:
            zones.setdefault(zone[node], []).append(node)
        turns = zip_longest(*zones.values())
        orders.append(np.array([n for turn in turns for n in turn if n is not None], np.int64))
    return orders[:1] if np.array_equal(orders[0], orders[1]) else orders


def worst_best(scores: Points, size: int) -> int:
    """The lowest score that is the best of some `size` neighbours in a ring, or in any column."""
    best, span = np.concatenate([scores, scores[: size - 1]]), 1
    while span < size:
        step = min(span, size - span)
        best, span = np.maximum(best[:-step], best[step:]), span + step
    return lowest(best)


def fewest_in_a_run(marked: Mask, size: int) -> int:
    """The fewest marked among any `size` neighbours in a ring, or in any column."""
    counts = np.concatenate([marked, marked[:size]]).cumsum(axis=0, dtype=np.int32)
    return int((counts[size:] - counts[:-size]).min())

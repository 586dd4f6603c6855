"""A pool that was scaled up is spread over; one that only had nodes replaced is packed."""

from dataclasses import replace
from datetime import timedelta

import pytest

from rebalancer.autoscaler.growth import has_regrown, nodes_kept
from rebalancer.autoscaler.pools import find_pools
from rebalancer.cluster.memory import Drain, Memory
from rebalancer.policy.schema import Pools
from testbed.statuses import autoscaler_status
from testbed.world import World

HELD = "rebalancer/avoid=drain-4000000000:PreferNoSchedule"


def pool(old, load, ages, **status):
    """The old nodes are each `load` full, and the others are empty."""
    w = World()
    for number in range(old):
        w.node(f"old{number}")
        w.pod(f"load{number}", f"old{number}", cpu=4 * load)
    for number, age in enumerate(ages):
        w.node(f"new{number}", age=age)
    autoscaler_status(w, ("default", old + len(ages), 1), **status)
    return w


def mode(w, **changes):
    return find_pools(replace(w.snapshot(), **changes), Pools(), w.now)[0].mode


@pytest.mark.parametrize(
    ("old", "load", "ages", "expected"),
    [
        pytest.param(23, 0.3, ["50m"], "pack", id="one-replaced"),
        pytest.param(23, 0.9, ["1m"], "pack", id="one-replaced-in-a-full-pool"),
        pytest.param(2, 0.5, ["5m"], "pack", id="one-of-three-replaced"),
        pytest.param(1, 0.3, ["5m"], "pack", id="one-of-two-replaced"),
        pytest.param(8, 0.5, ["5m", "25m", "45m", "55m"], "pack", id="many-replaced-in-turn"),
        pytest.param(18, 0.4, ["5m"] * 3, "pack", id="three-replaced-at-once"),
        pytest.param(2, 0.8, ["5m"], "spread", id="two-to-three"),
        pytest.param(1, 0.8, ["59m"], "spread", id="one-to-two"),
        pytest.param(1, 0.8, ["61m"], "pack", id="an-hour-later"),
        pytest.param(20, 0.7, ["2m"] * 10, "spread", id="by-half"),
        pytest.param(2, 0.25, ["2m"] * 2, "spread", id="doubled-ahead-of-load"),
        pytest.param(20, 0.75, ["2m"] * 3, "spread", id="three-added-at-once"),
        pytest.param(30, 0.9, ["2m", "30m"], "spread", id="creeping-up"),
    ],
)
def test_number_and_load_tell_growth_from_replacement(old, load, ages, expected):
    assert mode(pool(old, load, ages)) == expected


@pytest.mark.parametrize(("load", "expected"), [(3, "pack"), (3.6, "spread")])
def test_a_pool_with_hourly_churn_has_grown_only_if_it_needs_the_node(load, expected):
    w = pool(1, load / 4, ["10m", "70m", "130m"], scaled_up="10m")
    w.pod("second", "new1", cpu=load)
    w.pod("third", "new2", cpu=load)
    assert mode(w) == expected


def test_less_load_is_enough_where_the_node_was_asked_for():
    w = pool(2, 0.55, ["20m"])
    assert mode(w) == "pack"
    w.pod("waited", "new0", cpu=0.1, age="22m")
    assert mode(w) == "spread"
    assert mode(pool(2, 0.55, ["20m"], scaled_up="19m")) == "spread"
    assert mode(pool(2, 0.2, ["20m"], scaled_up="19m")) == "pack"


def test_the_load_that_packing_itself_has_raised_is_no_growth():
    w = pool(2, 0.8, ["40m"])
    emptied = Drain("gone", "default", w.now - timedelta(minutes=20))
    assert mode(w, memory=Memory(drains=[emptied])) == "pack"


@pytest.mark.parametrize(
    ("gone", "joins", "expected"),
    [
        ([], {}, True),
        (["emptied"], {}, True),
        (["emptied"], {"ready": False}, True),
        (["emptied"], {"age": "0s"}, False),
        (["a"], {}, False),
        (["emptied", "a"], {}, False),
    ],
    ids=str,
)
def test_a_replacement_after_an_emptying_is_no_regrowth(gone, joins, expected):
    w = World()
    w.nodes("a", "b")
    w.node("emptied", taints=[HELD])
    kept = nodes_kept(w.snapshot().nodes.values())
    for name in gone:
        w.remove(w.get("Node", name))
    w.node("new", **{"age": "30m"} | joins)
    at = w.now - timedelta(minutes=70)
    assert has_regrown(w.snapshot().nodes.values(), at, kept) == expected

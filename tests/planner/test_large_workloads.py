"""Where the scheduler samples, not every replica of a large workload is tried."""

from random import Random

import pytest

from rebalancer.planner.goals.apart import ReplicasApart
from rebalancer.planner.goals.ranking import GOALS
from rebalancer.planner.planner import Planner, make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Policy
from testbed.messy import NOW
from testbed.placement import spreads
from testbed.world import ZONE, World


class TriesEveryReplica(ReplicasApart):
    replicas_in_vain = 10**6


def crowded_world(random):
    w, names = World(NOW), [f"n{number:03}" for number in range(150)]
    for number, name in enumerate(names):
        w.node(name, cpu=16, memory=64, zone="abc"[number % 3])
        share = 0.01 + 0.7 * random.random()
        w.statefulset(f"pin-{name}", [name], cpu=16 * share, memory=64 * share)
    strategy = {"maxSurge": 0, "maxUnavailable": "25%"}
    homes = random.choices(random.sample(names, 75), k=300)
    w.deployment("web", homes, strategy=strategy, **spreads("web", ZONE, hard=False))
    return w


@pytest.mark.parametrize("seed", range(12))
def test_replicas_that_fail_do_not_hold_back_those_that_want_other_nodes(seed):
    w, request = crowded_world(Random(seed)), Request(only=frozenset({Goal.APART}))
    quick = make_plan(w.snapshot(), Policy(), w.now, request)
    ranking = [TriesEveryReplica if goal is ReplicasApart else goal for goal in GOALS]
    planner = Planner(Policy(), request, w.now, ranking)
    planner.observe(w.snapshot(), w.now)
    thorough = planner.predict()
    assert quick.moves == thorough.moves
    assert {r.pod for r in quick.refusals} == {r.pod for r in thorough.refusals}

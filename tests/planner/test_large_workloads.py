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


def loaded(cores):
    w, names = World(NOW), [f"n{number:03}" for number in range(len(cores))]
    for number, name in enumerate(names):
        w.node(name, cpu=16, memory=64, zone="abc"[number % 3])
        w.pod(f"fixed-{name}", name, cpu=cores[number], memory=4 * cores[number])
    return w, names


def apart(w):
    return make_plan(w.snapshot(), Policy(), w.now, Request(only=frozenset({Goal.APART})))


@pytest.mark.parametrize("seed", range(3))
def test_long_line_of_replicas_shares_the_taints_that_spread_it_fully(seed):
    random = Random(seed)
    w, names = loaded([random.randrange(4, 33) / 4 for _ in range(300)])
    w.deployment("web", random.choices(names[:40], k=200), cpu=0.1)
    w.deployment("api", random.choices(names, k=480), cpu=0.1)
    plan = apart(w)
    assert plan.refusals == []
    assert sum(len(move.steer) for move in plan.moves) < 5 * len(plan.moves)


def test_slight_skew_over_zones_is_not_worth_many_taints():
    w, names = loaded([1, 1, 12] * 30 + [15.95, 15.95, 12] * 70)
    homes = names[0::3][:81] + names[1::3][:80] + names[2::3][:79]
    w.deployment("web", homes, cpu=0.1, **spreads("web", ZONE, hard=False))
    plan = apart(w)
    assert plan.moves or plan.refusals
    assert all(len(move.steer) <= 2 for move in plan.moves)


def test_one_crowded_replica_is_not_worth_many_taints():
    w, names = loaded([1] * 150 + [12] * 150)
    w.deployment("web", names[:150] + names[:1], cpu=0.1)
    plan = apart(w)
    assert plan.moves == []
    assert {refusal.reason for refusal in plan.refusals} == {"bad-landing"}

"""What the goal `pending` promises, on seeded clusters of pods with every kind of obstacle."""

import dataclasses
from datetime import timedelta
from functools import cache
from random import Random

from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PinSet
from rebalancer.planner.goals.pending.waiting import as_newcomer
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from rebalancer.scheduler.filters import feasible
from rebalancer.scheduler.state import ClusterState
from testbed.outcomes import app, outcome
from testbed.placement import avoids, follows, spreads
from testbed.simulation import play
from testbed.world import HOST, ZONE, World

SEEDS = range(150)
ONLY = Request(only=frozenset({"pending"}))
PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}


def crowded_world(random):
    world, free = World(), {}
    for number in range(random.randint(3, 7)):
        world.node(name := f"n{number}", cpu=8, zone="ab"[number % 2], pods=random.choice((6, 110)))
        free[name] = [8 - random.uniform(0.5, 3.5), 5]
    for number in range(30):
        cpu, kind = random.choice((0.25, 0.5, 1, 1.5, 2)), random.choice("ddddddskbpaz")
        roomy = [name for name, (left, slots) in free.items() if left >= cpu and slots]
        on = random.sample(roomy, min(len(roomy), 1 if kind == "p" else random.randint(1, 2)))
        if not on or (kind == "p" and any(p["metadata"]["name"][0] == "p" for p in world.pods())):
            continue
        for name in on:
            free[name] = [free[name][0] - cpu, free[name][1] - 1]
        name = f"{kind}{number}"
        if kind == "s":
            world.statefulset(name, on, cpu=cpu)
        elif kind == "b":
            world.pod(name, on[0], cpu=cpu)
        else:
            rules = {"k": {"namespace": "kube-system"}, "p": PORT, "a": avoids(name)}
            rules["z"] = spreads(name, ZONE, maxSkew=2)
            world.deployment(name, on, cpu=cpu, **rules.get(kind, {}))
    for number in range(random.randint(1, 3)):
        other = random.choice(world.pods())["metadata"]["labels"]["app"]
        rule = random.choice(({}, {}, {}, PORT, avoids(other, HOST), follows(other, HOST)))
        priority = random.choice((0, 0, 10))
        cpu = random.choice((3, 4, 5, 6))
        before = world.snapshot()
        pod = world.pod(f"waiting{number}", cpu=cpu, priority=priority, **rule)
        new = as_newcomer(world.snapshot().pods["apps", pod["metadata"]["name"]])
        if feasible(ClusterState(before), new).any():  # the scheduler would have bound it
            pod["status"]["phase"] = "Failed"
    return world


@cache
def runs():
    found = []
    for seed in SEEDS:
        world = crowded_world(Random(seed))
        snapshot = world.snapshot()
        if seed % 2:
            snapshot = dataclasses.replace(snapshot, pins=PinSet(Meta("rebalancer-pins")))
        found.append((seed, outcome(snapshot, Policy(), world.now, ONLY, seed=seed)))
    assert sum(len(result.moves) > 1 for _, result in found) >= 30
    return found


def test_every_pod_for_which_a_move_is_made_is_placed():
    for seed, result in runs():
        waiting = {f"apps/{pod.name}" for pod in result.run.snapshot.pods.values() if not pod.node}
        assert not waiting & {move.why.split()[-1] for move in result.run.moves}, seed


def test_stateful_system_and_ownerless_pods_never_give_way():
    for seed, result in runs():
        assert not [app(move) for move in result.run.moves if app(move)[0] in "skb"], seed


def test_no_pod_is_lost_and_none_lands_badly():
    for seed, result in runs():
        assert len(result.run.snapshot.pods) == len(result.before.pods), seed
        assert not result.run.misses, seed


def test_each_pending_pod_is_named_once_in_the_plan():
    for seed, result in runs():
        named = [one.pod for one in (*result.plan.admitted, *result.plan.refusals)]
        waiting = [pod.name for pod in result.before.pods.values() if pod.phase == "Pending"]
        assert sorted(named) == sorted(waiting), seed


def test_a_second_run_makes_no_move():
    for seed, result in runs():
        later = result.run.now + timedelta(minutes=10)
        assert not play(result.run.snapshot, Policy(), later, ONLY).moves, seed

"""A large packing plan names landings without scoring them. They must still be good ones."""

import dataclasses
from collections import Counter, defaultdict
from random import Random

import pytest

from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PinSet
from rebalancer.cluster.quantities import amounts
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Agreement, Request
from rebalancer.policy.schema import Goal, Limits, Policy
from testbed.messy import NOW
from testbed.placement import avoids, spreads
from testbed.simulation import play
from testbed.world import HOST, ZONE, World

PACKING = Request(only=frozenset({Goal.CONSOLIDATE}))
QUICKLY = Policy(limits=Limits(in_flight=100))
RULES = {
    "plain": lambda app: {},
    "alone": avoids,
    "shy": lambda app: avoids(app, hard=False),
    "zoned": lambda app: spreads(app, ZONE),
    "leaning": lambda app: spreads(app, ZONE, hard=False),
    "both": lambda app: spreads(app, ZONE, HOST),
    "rival": lambda app: avoids("plain-0"),
}


def quiet_cluster(seed, *, pins=False, count=210):
    """Every rule holds at the start: a workload takes the zones in turn, and no node twice."""
    random, w = Random(seed), World(NOW)
    names = [f"n{number:03}" for number in range(count)]
    for number, name in enumerate(names):
        w.node(name, cpu=8, memory=32, zone="abc"[number % 3], age=f"{random.randrange(48, 999)}h")
    w.deployment("plain-0", names[:3], cpu=0.1)
    for number in range(1, count * 2):
        kind = random.choice(("plain", "plain", "plain", *RULES))
        app, first, replicas = f"{kind}-{number}", random.randrange(3), random.choice((1, 2, 3, 7))
        rows = random.sample(range(1, count // 3), replicas)
        homes = [names[3 * row + (first + turn) % 3] for turn, row in enumerate(rows)]
        cpu = random.choice((0.1, 0.2, 0.5, 0.9))
        w.deployment(app, homes, cpu=cpu, memory=cpu * random.choice((1, 4)), **RULES[kind](app))
    w.autoscaler(default=1)
    return dataclasses.replace(w.snapshot(), pins=PinSet(Meta("rebalancer-pins")) if pins else None)


@pytest.mark.parametrize("pins", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_landing_of_a_plan_fits_and_keeps_the_rules(seed, pins):
    snapshot = quiet_cluster(seed, pins=pins)
    plan = make_plan(snapshot, QUICKLY, NOW, PACKING)
    pods = {pod.uid: pod for pod in snapshot.pods.values()}
    zone = {name: node.labels[ZONE] for name, node in snapshot.nodes.items()}
    homes, used = defaultdict(list), defaultdict(Counter)
    for pod in pods.values():
        homes[pod.labels["app"]].append(pod.node)
        used[pod.node].update(pod.requests)

    def skew(app):
        counts = Counter(zone[node] for node in homes[app])
        return max(counts.values()) - min(counts[name] for name in "abc")

    assert len(plan.freed) > 60
    for move in plan.moves:
        pod = pods[move.uid]
        app, kind = pod.labels["app"], pod.labels["app"].partition("-")[0]
        zones_before = len({zone[node] for node in homes[app]})
        assert move.target not in {hold.node for hold in plan.freed}
        assert kind not in ("alone", "both") or move.target not in homes[app], move
        assert kind != "rival" or move.target not in homes["plain-0"], move
        homes[app].append(move.target)
        assert kind not in ("zoned", "both") or skew(app) <= 1, move  # the old pod still counts
        homes[app].remove(move.source)
        assert kind not in ("zoned", "both", "leaning") or skew(app) <= 1, move
        assert len({zone[node] for node in homes[app]}) >= min(2, zones_before), move
        used[move.target].update(pod.requests)
        room = amounts(snapshot.nodes[move.target].status.allocatable)
        assert all(amount <= room[name] for name, amount in used[move.target].items()), move


@pytest.mark.parametrize(("seed", "pins"), [(0, False), (1, False), (2, True)])
def test_the_run_frees_the_nodes_that_its_plan_named(seed, pins):
    snapshot = quiet_cluster(seed, pins=pins)
    plan = make_plan(snapshot, QUICKLY, NOW, PACKING)
    run = play(snapshot, QUICKLY, NOW, PACKING, seed=seed)
    assert not run.misses
    emptied = snapshot.nodes.keys() - {pod.node for pod in run.snapshot.pods.values()}
    assert {hold.node for hold in plan.freed} <= emptied
    assert {move.source for move in run.moves} <= emptied
    assert sorted(move.uid for move in run.moves) == sorted(move.uid for move in plan.moves)


def empty_nodes(spot=lambda number: False):
    w, names = World(NOW), [f"n{number:03}" for number in range(150)]
    for number, name in enumerate(names):
        labels = {"cloud.google.com/gke-spot": "true"} if spot(number) else {}
        w.node(name, cpu=8, memory=32, zone="abc"[number % 3], labels=labels)
    return w, names


def with_pins(w):
    w.autoscaler(default=1)
    return dataclasses.replace(w.snapshot(), pins=PinSet(Meta("rebalancer-pins")))


def test_no_pod_is_sent_to_a_rival_that_has_as_many_replicas():
    (w, names), random = empty_nodes(), Random(0)
    for number in range(150):
        homes = random.sample(names, 12)
        w.deployment(f"host-{number}", homes[:6], cpu=0.2)
        w.deployment(f"rival-{number}", homes[6:], cpu=0.2, **avoids(f"host-{number}"))
    snapshot = with_pins(w)
    plan = make_plan(snapshot, QUICKLY, NOW, PACKING)
    pairs = {pod.uid: pod.labels["app"].split("-") for pod in snapshot.pods.values()}
    homes = defaultdict(list)
    for pod in snapshot.pods.values():
        homes[tuple(pairs[pod.uid])].append(pod.node)

    assert len(plan.freed) > 60
    for move in plan.moves:
        role, number = pairs[move.uid.rstrip("+")]
        assert move.target not in homes["rival" if role == "host" else "host", number], move
        homes[role, number].remove(move.source)
        homes[role, number].append(move.target)


def spread_out(replicas, skew):
    (w, names), random = empty_nodes(), Random(0)
    for number in range(1200 // replicas):
        homes = [random.choice(names[(number + turn) % 3 :: 3]) for turn in range(replicas)]
        app = f"zoned-{number}"
        w.deployment(app, homes, cpu=0.3, **spreads(app, ZONE, maxSkew=skew))
    return with_pins(w)


@pytest.mark.parametrize(("replicas", "skew"), [(40, 1), (5, 2)])
def test_no_move_of_a_plan_leaves_a_spread_beyond_its_skew(replicas, skew):
    snapshot = spread_out(replicas, skew)
    plan = make_plan(snapshot, QUICKLY, NOW, PACKING)
    zone = {name: node.labels[ZONE] for name, node in snapshot.nodes.items()}
    apps, counts = {}, defaultdict(Counter)
    for pod in snapshot.pods.values():
        apps[pod.uid] = pod.labels["app"]
        counts[apps[pod.uid]][zone[pod.node]] += 1

    assert len(plan.freed) > 60
    for move in plan.moves:
        tally = counts[apps[move.uid.rstrip("+")]]
        tally[zone[move.source]] -= 1
        tally[zone[move.target]] += 1
        assert max(tally.values()) - min(tally[name] for name in "abc") <= skew, move


def test_a_node_is_not_given_up_while_other_replicas_moves_fill_the_spread():
    snapshot = spread_out(40, 1)
    plan = make_plan(snapshot, QUICKLY, NOW, PACKING)
    run = play(snapshot, QUICKLY, NOW, dataclasses.replace(PACKING, agreed=Agreement.to(plan)))

    assert len(run.moves) > 100
    in_use = {pod.node for pod in run.snapshot.pods.values()}
    assert not {move.source for move in run.moves} & in_use


def test_room_on_spot_nodes_is_no_reason_to_begin_a_node():
    w, names = empty_nodes(spot=lambda number: number % 3)
    for number, name in enumerate(names):
        if number % 3 or number > 30:
            w.pod(f"bare-{name}", name, cpu=1)
        else:
            w.deployment(f"plain-{name}", [name], cpu=1)
        if number in (0, 3):  # its spread calls for another zone, and those have only spot nodes
            w.deployment(f"zoned-{name}", [name], cpu=0.3, **spreads(f"zoned-{name}", ZONE))

    plan = make_plan(with_pins(w), QUICKLY, NOW, PACKING)

    assert {move.source for move in plan.moves} == set(names[6:31:3])

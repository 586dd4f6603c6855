"""Packing where most pods skip the rehearsal, the scheduler samples, and a choice is resumed."""

import dataclasses
from collections import Counter, defaultdict
from random import Random

import pytest
from msgspec.structs import replace

from rebalancer.cluster.marks import taint_mark
from rebalancer.cluster.quantities import amounts
from rebalancer.planner.goals.consolidate.plenty import PlentyOfRoom
from rebalancer.planner.planner import Planner, make_plan
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Policy
from testbed.messy import NOW
from testbed.placement import avoids, spreads
from testbed.simulation import play
from testbed.world import POOL, ZONE, World

PACKING = Request(only=frozenset({Goal.CONSOLIDATE}))
RULES_AND_PACKING = Request(only=frozenset({Goal.RULES, Goal.CONSOLIDATE}))
# Few waves, so that the autoscaler's status is still fresh at the end.
QUICKLY = replace(Policy(), limits=replace(Policy().limits, in_flight=60))


def idle_world(random, count, pods_a_node=8):
    w, zones = World(NOW), "abc"[: random.randint(1, 3)]
    pools = random.sample([("small", 4, 16), ("roomy", 4, 32), ("large", 8, 32)], 2)
    for number in range(count):
        pool, cpu, memory = random.choice(pools)
        zone, age = zones[number % len(zones)], f"{random.randrange(48, 999)}h"
        w.node(f"{pool}-{number:03}", cpu=cpu, memory=memory, pool=pool, zone=zone, age=age)
    names = [node["metadata"]["name"] for node in w.all("Node")]
    for number in range(count * pods_a_node // 4):
        app, homes = f"app{number}", random.sample(names, random.choice((1, 2, 2, 3, 12)))
        kinds = [avoids(app), avoids(app, hard=False), spreads(app, ZONE, hard=False)]
        kinds += [{"strategy": "Recreate"}] * (len(homes) > 1)
        options = random.choice(kinds) if random.random() < 0.3 else {}
        cpu = random.choice((0.05, 0.1, 0.1, 0.2, 0.5)) * 8 / pods_a_node
        w.deployment(app, homes, cpu=cpu, memory=cpu * random.choice((1, 2, 4)), **options)
    w.autoscaler({pool: 1 for pool, _, _ in pools})
    return w


def zones_and_nodes(snapshot):
    homes = defaultdict(set)
    for pod in snapshot.pods.values():
        homes[pod.labels["app"]].add(pod.node)
    return {
        app: (min(2, len({snapshot.nodes[n].labels[ZONE] for n in nodes})), min(2, len(nodes)))
        for app, nodes in homes.items()
    }


def fullness(snapshot):
    """Of the nodes in use, taken together, by their fuller resource."""
    used, room = Counter(), Counter()
    for pod in snapshot.pods.values():
        used.update(pod.requests)
    for name in {pod.node for pod in snapshot.pods.values()}:
        room.update(amounts(snapshot.nodes[name].status.allocatable))
    return max(used[resource] / room[resource] for resource in ("cpu", "memory"))


def moved(snapshot, plan):
    targets = {(move.namespace, move.pod): move.target for move in plan.moves}
    pods = {
        key: replace(pod, node=targets.get(key, pod.node)) for key, pod in snapshot.pods.items()
    }
    return dataclasses.replace(snapshot, pods=pods)


def half_emptied(run):
    begun = {move.source for move in run.moves if move.why == "to free the node"}
    return begun & {pod.node for pod in run.snapshot.pods.values()}


@pytest.mark.parametrize("seed", range(8))
def test_nodes_go_whole_up_to_the_ceiling_and_replicas_stay_apart(seed):
    random = Random(seed)
    w = idle_world(random, random.choice((60, 90, 160)))
    before = w.snapshot()
    run = play(before, QUICKLY, w.now, PACKING, seed=seed)
    assert not run.misses
    assert not half_emptied(run)
    assert 0.78 < fullness(run.snapshot) <= 0.85
    after = zones_and_nodes(run.snapshot)
    for app, (zones, nodes) in zones_and_nodes(before).items():
        assert after[app][0] >= zones, app
        assert after[app][1] >= nodes, app


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("outside", [0, 120])
def test_choice_allows_for_the_pods_that_a_hard_rule_moves_first(seed, outside):
    """Those from `outside` add to the load of the nodes that were chosen to stay."""
    random = Random(seed)
    w = idle_world(random, 160)
    names = [node["metadata"]["name"] for node in w.all("Node")]
    for number in range(25):
        w.deployment(f"pair{number}", [random.choice(names)] * 2, **avoids(f"pair{number}"))
    w.node("barred", cpu=64, memory=64, pool="fixed", taints=["dedicated=db:NoSchedule"])
    for number in range(outside):
        w.deployment(f"stray{number}", ["barred"], cpu=0.2)
    plan = make_plan(w.snapshot(), QUICKLY, w.now, RULES_AND_PACKING)
    assert sum(move.goal == "rules" for move in plan.moves) == 25 + outside
    assert not {move.target for move in plan.moves} & {hold.node for hold in plan.freed}
    after = moved(w.snapshot(), plan)
    assert not {pod.node for pod in after.pods.values()} & {hold.node for hold in plan.freed}
    assert 0.78 < fullness(after) <= 0.85


def with_strays(strays):
    """Forty nodes that are a third full, and others that a hard rule is about to empty."""
    w, homes = World(NOW), [f"n{number:02}" for number in range(40)] * 30
    lodgings = [f"s{number}" for number in range(strays)]
    for number, name in enumerate(homes[:40] + lodgings):
        w.node(name, cpu=16, memory=64, zone="abc"[number % 3])
    Random(1).shuffle(homes)
    for start in range(0, len(homes), 4):
        w.deployment(f"app{start}", homes[start : start + 4], cpu=0.2, memory=0.2)
    w.node("db", cpu=16, memory=64, pool="db", taints=["db=1:NoSchedule"])
    tolerant = {"tolerations": [{"key": "db", "operator": "Exists"}]}
    w.pod("anchor", "db", cpu=0.1, **tolerant)
    w.statefulset("db", lodgings, cpu=0.1, nodeSelector={POOL: "db"}, **tolerant)
    return w


@pytest.mark.parametrize(("strays", "minimum", "kept"), [(2, 1, 18), (4, 22, 22)])
def test_choice_does_not_count_on_a_node_that_a_hard_rule_has_emptied(strays, minimum, kept):
    w = with_strays(strays)
    w.autoscaler(default=minimum)
    after = moved(w.snapshot(), make_plan(w.snapshot(), Policy(), w.now, RULES_AND_PACKING))
    assert len({pod.node for pod in after.pods.values()} - {"db"}) == kept


def test_no_hand_over_begins_once_a_hard_rule_has_used_up_the_cap():
    w = with_strays(4)
    w.nodes("h1", "h2", cpu=16, memory=64)
    w.deployment("dns", ["h1", "h2"], namespace="kube-system", cpu=0.1)
    w.autoscaler(default=1)
    policy = replace(Policy(), limits=replace(Policy().limits, moves=4))
    plan = make_plan(w.snapshot(), policy, w.now, RULES_AND_PACKING)
    assert (len(plan.moves), plan.freed, plan.hand_overs) == (4, [], [])


@pytest.mark.parametrize("seed", [52, 91, 160, 380, 417, 493])
def test_no_node_is_left_half_empty_when_soft_anti_affinity_comes_to_outweigh_the_taint(seed):
    random = Random(seed)
    w = idle_world(random, random.choice((20, 30, 40, 50)), random.choice((3, 8, 8, 16)))
    assert not half_emptied(play(w.snapshot(), Policy(), w.now, PACKING, seed=seed))


def test_a_node_is_not_begun_while_one_of_its_doubtful_pods_has_to_wait():
    random = Random(96)
    w = idle_world(random, random.choice((15, 20, 30)), random.choice((3, 8, 8)))
    assert not half_emptied(play(w.snapshot(), Policy(), w.now, PACKING, seed=96))


def test_the_end_of_a_long_choice_is_dropped_when_pods_grow_meanwhile():
    w = idle_world(Random(1), 90, pods_a_node=24)

    def larger(pod):
        return replace(pod, requests={name: 3 * size // 2 for name, size in pod.requests.items()})

    # The default window lets 60 moves be under way at once.
    steady = play(w.snapshot(), Policy(), w.now, PACKING)
    grown = play(w.snapshot(), Policy(), w.now, PACKING, meddle=larger)
    assert 500 < len(grown.moves) < len(steady.moves)
    assert not half_emptied(grown)
    assert fullness(grown.snapshot) < 0.87  # the last wave's growth comes after the last check


def test_a_long_choice_goes_on_past_a_stretch_of_nodes_that_fail():
    w = idle_world(Random(1), 90, pods_a_node=24)
    for node in w.all("Node"):
        w.deployment(f"only-{node['metadata']['name']}", [node["metadata"]["name"]], cpu=0.001)
    order = list(dict.fromkeys(m.source for m in make_plan(w.snapshot(), QUICKLY, w.now).moves))
    planner, sources, failing = Planner(QUICKLY, PACKING, w.now), set(), set(order[4:40])
    planner.observe(w.snapshot(), w.now)
    while move := planner.next_move():
        sources.add(move.source)
        planner.landed(move, planner.imagine(move, move.target))
        planner.ended(move, made=True)
        for node in failing:
            planner.skip(f"apps/Deployment/only-{node}", Blocked(Reason.BACKOFF, "it failed"))
    assert not sources & failing
    assert set(order[40:]) <= sources


def paired_world(count, dear):
    """Every app has a replica in each of two zones. The first `dear` nodes cost the most."""
    w, random = World(NOW), Random(1)
    for number in range(count):
        pool, memory = ("dear", 64) if number < dear else ("usual", 16)
        w.node(f"n{number:03}", memory=memory, pool=pool, zone="abc"[number % 3])
    for number in range(count * 3):
        first = number % count
        second = (first + 3 * random.randrange(count // 3) + random.choice((1, 2))) % count
        homes = [f"n{first:03}", f"n{second:03}"]
        w.deployment(f"app{number}", homes, cpu=random.choice((0.1, 0.2, 0.3)))
    w.autoscaler({"dear": 0, "usual": 1} if dear else {"usual": 1})
    return w


def test_to_keep_replicas_in_two_zones_takes_few_taints():
    w = paired_world(300, dear=0)
    plan = make_plan(w.snapshot(), Policy(), w.now, PACKING)
    assert len(plan.freed) > 180
    assert sum(len(move.steer) for move in plan.moves) < len(plan.moves) / 2


def test_a_pool_as_long_as_the_scheduler_s_sample_is_freed_by_trying_again():
    w = paired_world(300, dear=150)
    plan = make_plan(w.snapshot(), Policy(), w.now, PACKING)
    assert sum(hold.pool == "dear" for hold in plan.freed) == 150
    assert all(move.tries > 1 for move in plan.moves)
    assert sum(len(move.steer) for move in plan.moves) < len(plan.moves)


def test_where_cpu_is_scarce_the_nodes_that_cost_most_for_their_cpu_go():
    w = World(NOW)
    for number in range(90):
        pool, memory = ("roomy", 64) if number % 2 else ("lean", 32)
        w.node(name := f"n{number:02}", cpu=16, memory=memory, pool=pool)
        for index in range(30 if number % 2 else 20):  # the lean ones would take fewer moves
            w.deployment(f"{name}-{index}", [name], cpu=0.3, memory=0.3)
    w.autoscaler(roomy=0, lean=0)
    freed = Counter(hold.pool for hold in make_plan(w.snapshot(), Policy(), w.now).freed)
    assert freed == {"roomy": 40}


def test_tries_wait_for_quota_that_other_moves_hold():
    w = paired_world(300, dear=150)
    w.quota({"pods": "1814"}, {"pods": "1800"})
    plan = make_plan(w.snapshot(), Policy(), w.now, PACKING)
    assert sum(hold.pool == "dear" for hold in plan.freed) == 150
    assert {move.source for move in plan.moves} == {hold.node for hold in plan.freed}


@pytest.mark.parametrize("seed", range(3))
def test_a_node_keeps_its_hold_while_its_last_pod_is_slow_to_start(seed):
    random = Random(seed)
    w = idle_world(random, 30)

    def start(pod):
        return random.choice((2, 2, 40)), None

    run = play(w.snapshot(), Policy(), w.now, PACKING, seed=seed, start=start)
    emptied = {move.source for move in run.moves} - {p.node for p in run.snapshot.pods.values()}
    assert len(emptied) > 10
    assert emptied <= {name for name, node in run.snapshot.nodes.items() if taint_mark(node)}


def test_a_long_plan_lets_go_of_what_it_knew_of_the_pods_that_have_gone(monkeypatch):
    w, review, known = idle_world(Random(1), 160), PlentyOfRoom.review, []
    snapshot = w.snapshot()

    def watched(plenty, node):
        review(plenty, node)
        known.append(sum(map(plenty.has_room, snapshot.pods.values())))

    monkeypatch.setattr(PlentyOfRoom, "review", watched)
    plan = make_plan(snapshot, QUICKLY, w.now, PACKING)
    assert 0 < known[-1] < len(plan.moves) / 3

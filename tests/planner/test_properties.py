"""The promises, on random clusters and policies with every goal on, pins and drains.

The checks read the API objects themselves, and share no code with the scheduler model.
PROPERTY_EXAMPLES sets how many clusters each test tries.
"""

import os
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from random import Random

from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner.plan import NEW_NODE
from rebalancer.planner.planner import make_plan
from testbed.messy import NOW, messy_job, messy_policy, messy_world
from testbed.outcomes import policy_of, refreshed
from testbed.simulation import play

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", 150))


def on_random_clusters(test):
    quick = settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return quick(given(seed=st.integers(0, 2**32))(test))


def draw(seed):
    """The world, and what the planner is given: a snapshot, a policy and a request."""
    rng = Random(seed)
    world, policy = messy_world(rng), policy_of(messy_policy(rng))
    snapshot, request = messy_job(rng, world)
    return world, snapshot, policy, request


def planned(seed):
    world, snapshot, policy, request = draw(seed)
    return world, policy, make_plan(snapshot, policy, NOW, request)


def app_of(pod):
    return pod["metadata"]["namespace"], pod["metadata"]["labels"]["app"]


def requests(pod):
    asked = pod["spec"]["containers"][0]["resources"]["requests"]
    return Counter(cpu=int(asked["cpu"][:-1]), memory=int(asked["memory"][:-2]))


def picks(holder, term, pod):
    wanted = term["labelSelector"]["matchLabels"]["app"]
    return app_of(pod) == (holder["metadata"]["namespace"], wanted)


def terms(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, [])


def failed_filters(pod, node, nodes, present, counted):
    """`present` are (pod, node name) that hold room; `counted`, those that count for spread."""
    spec, labels, name = pod["spec"], node["metadata"]["labels"], node["metadata"]["name"]

    def near(key, other):
        return nodes[other]["metadata"]["labels"][key] == labels[key]

    def selected(candidate):
        return spec.get("nodeSelector", {}).items() <= candidate["metadata"]["labels"].items()

    used = sum((requests(p) for p, at in present if at == name), requests(pod))
    room = node["status"]["allocatable"]
    if used["cpu"] > int(room["cpu"][:-1]) or used["memory"] > int(room["memory"][:-2]):
        yield "room"
    if node["spec"].get("unschedulable"):
        yield "cordon"
    if not selected(node):
        yield "selector"
    for taint in node["spec"]["taints"]:
        keys = {toleration.get("key") for toleration in spec.get("tolerations", [])}
        if taint["effect"] == "NoSchedule" and not keys & {None, taint["key"]}:
            yield "taint"
    for other, at in present:
        for holder, subject in ((pod, other), (other, pod)):
            for term in terms(holder, "podAntiAffinity"):
                if picks(holder, term, subject) and near(term["topologyKey"], at):
                    yield "anti-affinity"
    for term in terms(pod, "podAffinity"):
        homes = [at for other, at in present if picks(pod, term, other)]
        first = not homes and picks(pod, term, pod)
        if not first and not any(near(term["topologyKey"], at) for at in homes):
            yield "affinity"
    for rule in spec.get("topologySpreadConstraints", []):
        if rule["whenUnsatisfiable"] == "DoNotSchedule":
            domain = {
                n: o["metadata"]["labels"][rule["topologyKey"]]
                for n, o in nodes.items()
                if selected(o)
            }
            counts = Counter(domain.get(at) for other, at in counted if picks(pod, rule, other))
            if counts[domain[name]] + 1 - min(counts[d] for d in domain.values()) > rule["maxSkew"]:
                yield "spread"


def replay(world, plan):
    """Yields each move with its pod, the cluster at its launch, and the wave's moves before it."""
    pods = {(p["metadata"]["namespace"], p["metadata"]["name"]): p for p in world.all("Pod")}
    homes = {key: pod["spec"]["nodeName"] for key, pod in pods.items()}
    wave = []
    for move in plan.moves:
        wave = [(m, p) for m, p in wave if m.wave == move.wave]
        pod = pods[key := (move.namespace, move.pod)]
        assert homes[key] == move.source
        staying = [(pods[k], at) for k, at in homes.items() if k != key]
        leaving = [(m, p) for m, p in [*wave, (move, pod)] if "/StatefulSet/" not in m.workload]
        present = staying + [(p, m.source) for m, p in leaving]
        counted = staying + [(p, m.source) for m, p in leaving if m.method == "surge"]
        yield move, pod, present, counted, [m for m, _ in wave]
        homes[key] = move.target
        if move.target == NEW_NODE:
            del homes[key]
        wave.append((move, pod))


@example(seed=141204505)  # a pinned pod leaves a node that is kept
@on_random_clusters
def test_no_move_breaks_a_filter(seed):
    world, _, plan = planned(seed)
    nodes = {node["metadata"]["name"]: node for node in world.all("Node")}
    for move, pod, present, counted, _ in replay(world, plan):
        assert move.target != move.source
        assert not (move.pinned and move.steer)
        if move.target == NEW_NODE:
            assert (move.goal, move.method) == ("drain", "surge")
            continue
        assert not list(failed_filters(pod, nodes[move.target], nodes, present, counted)), move


@on_random_clusters
def test_no_move_breaks_a_budget_or_takes_the_last_ready_pod(seed):
    world, _, plan = planned(seed)
    replicas = Counter(map(app_of, world.all("Pod")))
    budgets = {b["metadata"]["name"]: b["spec"] for b in world.all("PodDisruptionBudget")}
    for move, pod, _, _, before in replay(world, plan):
        whole = replicas[app_of(pod)]
        down = sum(m.workload == move.workload and m.method == "evict" for m in [*before, move])
        budget = budgets.get(app_of(pod)[1], {})
        assert budget.get("minAvailable") != "100%"
        assert budget.get("maxUnavailable") != 0
        least = budget.get("minAvailable", whole - budget.get("maxUnavailable", whole))
        assert whole - down >= max(1, least), move


@on_random_clusters
def test_no_move_breaks_a_protection(seed):
    world, policy, plan = planned(seed)
    budgeted = {budget["metadata"]["name"] for budget in world.all("PodDisruptionBudget")}
    for move, pod, *_ in replay(world, plan):
        _, kind, name = move.workload.split("/")
        assert kind in ("Deployment", "StatefulSet")
        assert not pod["metadata"]["annotations"]
        if move.goal == "drain":
            assert world.get("Node", move.source)["spec"]["unschedulable"]
        elif move.namespace == "kube-system":
            siblings = [p for p in world.all("Pod") if app_of(p) == app_of(pod)]
            assert move.goal in ("rules", "consolidate") or (move.goal == "apart" and siblings[1:])
        if kind == "StatefulSet":
            assert move.goal in ("rules", "drain") or (
                move.goal == "consolidate" and name in budgeted
            )
        if move.method == "surge":
            assert policy.methods.surge
            assert world.get("Deployment", name)["spec"]["strategy"]["type"] == "RollingUpdate"
        assert policy.methods.steer or not move.steer


@on_random_clusters
def test_a_finished_run_leaves_nothing_to_move_whichever_tied_node_is_picked(seed):
    _, snapshot, policy, request = draw(seed)
    run = play(snapshot, policy, NOW, request, seed=seed)
    assert not run.misses
    # No node joins a simulated cluster, so a move that waits for one is undone, and tried again.
    assume(all(result.move.target != NEW_NODE for result in run.ledger.moves))
    assert not make_plan(refreshed(run.snapshot, run.now), policy, run.now, request).moves
    now = run.now + timedelta(hours=25)
    assert not make_plan(refreshed(run.snapshot, now), policy, now, request).moves


@on_random_clusters
def test_the_order_of_objects_does_not_matter(seed):
    world, snapshot, policy, request = draw(seed)
    objects = Random(seed).sample(world.objects, len(world.objects))
    shuffled = replace(Snapshot.from_objects(objects), pins=snapshot.pins)
    assert make_plan(shuffled, policy, NOW, request) == make_plan(snapshot, policy, NOW, request)


def test_the_random_clusters_exercise_every_goal_and_method():
    plans = [plan for *_, plan in map(planned, range(60))]
    moves = [move for plan in plans for move in plan.moves]
    assert any(move.pinned for move in moves)
    assert {m.goal for m in moves} == {
        "drain",
        "rules",
        "preferences",
        "consolidate",
        "apart",
        "balance",
    }
    assert {m.method for m in moves} == {"evict", "surge"}
    assert any(move.steer for move in moves)
    assert any(plan.hand_overs for plan in plans)

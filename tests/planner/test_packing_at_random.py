"""What packing promises, on seeded clusters with zones, replicas, system pods and caps."""

from random import Random

import pytest

from rebalancer.autoscaler.drain import THRESHOLD
from testbed.outcomes import run_once
from testbed.placement import avoids, spreads
from testbed.world import ZONE, World


def random_world(random):
    w, names = World(), [f"n{number}" for number in range(random.randint(3, 9))]
    zones = "abc"[: random.randint(1, 3)]
    for number, name in enumerate(names):
        w.node(name, cpu=random.choice((4, 8)), zone=zones[number % len(zones)])
    for number in range(random.randint(3, 9)):
        app, homes = f"app{number}", random.sample(names, random.randint(1, 3))
        kinds = [{}, {}, avoids(app), avoids(app, hard=False), spreads(app, ZONE, hard=False)]
        options = random.choice([*kinds, {"namespace": "kube-system"}, {"strategy": "Recreate"}])
        w.deployment(app, homes, cpu=random.choice((0.1, 0.2, 0.4)), **options)
    if random.random() < 0.5:
        w.pod("fixed", random.choice(names))
    w.autoscaler(default=random.randint(1, 2))
    return w


@pytest.mark.parametrize("seed", range(70))
def test_nodes_are_freed_whole_and_each_that_stays_has_a_reason(seed):
    random = Random(seed)
    w, cap = random_world(random), random.choice((None, None, 2, 5))
    result = run_once(w, only={"consolidate"}, max_moves=cap)
    after = result.run.snapshot
    sources = {source for _, source, _ in result.moves}
    assert cap is None or len(result.moves) <= cap
    assert sources <= set(result.held)
    # Soft anti-affinity can outweigh our taint, and so leave a pod one node that it can be steered
    # to. If that node can be freed afterwards, it is, so that the next run finds nothing to do.
    for app, _, target in result.moves:
        spec = w.pods(app)[0]["spec"]
        assert target not in result.held or "preferredDuring" in str(spec.get("affinity"))
    for pod in after.pods.values():
        handed_over = f"rebalancer-{pod.labels['app']}" in result.temporary_budgets
        too_many = cap and sum(p.node == pod.node for p in result.before.pods.values()) > cap
        assert pod.node not in result.held or handed_over or too_many
    explained = {refusal.node for refusal in result.run.refusals}
    for name in result.layout().keys() - set(result.held):
        used = sum(pod.requests["cpu"] for pod in after.pods.values() if pod.node == name)
        size = int(after.nodes[name].status.allocatable["cpu"].removesuffix("m"))
        assert used / size >= THRESHOLD or name in explained


@pytest.mark.parametrize("seed", range(30))
def test_next_run_moves_nothing_and_keeps_the_holds(seed):
    first = run_once(random_world(Random(seed)))
    second = first.later(minutes=10)
    assert (second.moves, second.held) == ([], first.held)
    assert second.temporary_budgets == first.temporary_budgets

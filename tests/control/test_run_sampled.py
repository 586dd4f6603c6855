"""Over 100 nodes the scheduler scores a sample, which can miss all the new nodes."""

from rebalancer.executor.results import Outcome
from rebalancer.planner.planner import make_plan
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Limits, Methods, Policy
from testbed import runs
from testbed.world import World

NEW = {f"new-{number}" for number in range(4)}


def evenly_loaded_with_a_few_new_nodes():
    world = World()
    world.nodes(*NEW, age="10m")
    for number in range(240):
        world.node(name := f"old-{number:03}")
        world.pod(f"fixed-{number}", name, cpu=1.5)
        if number % 10 == 0:
            world.deployment(f"app-{number}", on=[name], cpu=0.5)
        else:
            world.pod(f"more-{number}", name, cpu=0.5)
    return world


def test_new_pods_are_made_until_one_lands_on_a_new_node(cluster):
    cluster.load(evenly_loaded_with_a_few_new_nodes())
    cluster.kubelets.start_delay = 3

    result = runs.run(cluster, Policy(limits=Limits(moves=8)))

    assert [move.outcome for move in result.moves] == [Outcome.DONE] * 8
    assert {move.landed for move in result.moves} <= NEW
    assert sum(move.discarded for move in result.moves) > 0
    assert cluster.record.disruptions.total() == 8
    assert not cluster.record.outages
    assert runs.marks(cluster) == []


def test_a_pool_that_fills_whole_samples_is_emptied_onto_the_rest(cluster):
    world = World()
    for number in range(130):
        world.node(name := f"dear-{number:03}", memory=64, pool="dear", zone="abc"[number % 3])
    for number in range(30):
        world.node(name := f"usual-{number:02}", pool="usual", zone="abc"[number % 3], age="2d")
        world.pod(f"fixed-{number}", name, cpu=1)
    for number in range(12):
        world.deployment(f"app-{number}", on=[f"dear-{10 * number + n:03}" for n in (0, 1)])
    world.autoscaler(dear=0, usual=1)
    cluster.load(world)
    cluster.kubelets.start_delay = 3

    result = runs.run(cluster, Policy())

    assert [move.outcome for move in result.moves] == [Outcome.DONE] * 24
    assert all(move.move.tries > 1 and move.landed.startswith("usual") for move in result.moves)
    zones = {(move.move.workload, int(move.landed[-2:]) % 3) for move in result.moves}
    assert len(zones) == 24
    assert not cluster.record.outages


def test_without_surge_nothing_moves_and_the_empty_nodes_say_why():
    world = evenly_loaded_with_a_few_new_nodes()
    for deployment in world.all("Deployment"):
        deployment["metadata"]["annotations"]["rebalancer/allow"] = "downtime"

    plan = make_plan(world.snapshot(), Policy(methods=Methods(surge=False)), world.now)

    assert plan.moves == []
    assert {refusal.node for refusal in plan.refusals} == NEW
    assert {refusal.reason for refusal in plan.refusals} <= {Reason.BAD_LANDING, Reason.NO_OWNER}

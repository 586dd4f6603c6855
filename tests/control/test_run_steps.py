"""Steps of several moves, and room for Pending pods, with the real scheduler."""

from rebalancer.executor.results import Outcome
from testbed import runs
from testbed.placement import avoids, follows
from testbed.world import World


def run_cleanly(cluster):
    turned_away = set(cluster.record.unschedulable)
    result = runs.run(cluster)
    cluster.settle()
    assert {one.outcome for one in result.moves} == {Outcome.DONE}
    assert (result.exit_code, cluster.record.outages) == (0, set())
    assert cluster.record.unschedulable <= turned_away
    return result


def await_refusal(cluster, app):
    cluster.wait_for(lambda: "Unschedulable" in str([p["status"] for p in cluster.pods(app)]))


def test_a_daemon_sets_pod_starts_after_one_move(cluster):
    world = World()
    world.node("n1", labels={"agent": "yes"})
    world.node("n2")
    world.pod("fixed", "n1", cpu=3.4)
    world.pod("other", "n2", cpu=3.3)
    world.deployment("web", ["n1", "n1", "n2"], cpu=0.2)
    world.daemonset("agent", [], cpu=0.3, nodeSelector={"agent": "yes"})
    cluster.load(world)
    await_refusal(cluster, "agent")

    result = run_cleanly(cluster)

    assert len(result.moves) == 1
    assert (cluster.homes("agent"), cluster.homes("web")) == (["n1"], ["n1", "n2", "n2"])


def test_the_room_goes_to_the_waiting_pod_and_not_to_a_replacement_or_another_goal(cluster):
    """n1 is the emptiest node, so the scheduler would put each replacement back there."""
    world = World()
    world.node("n1", cpu=8)
    world.nodes("n2", "n3")
    for app, node in (("a", "n1"), ("b", "n1"), ("c", "n2"), ("d", "n3")):
        world.deployment(app, [node] * (1 if node == "n1" else 2), cpu=1)
    world.deployment("big", [None], cpu=7.5)
    cluster.load(world)
    await_refusal(cluster, "big")

    result = run_cleanly(cluster)

    assert sorted(runs.outcomes(result))[:2] == ["a", "b"]
    assert [one.app for one in cluster.record.landings if one.node == "n1"] == ["big"]
    assert not runs.memory(cluster).backoffs


def test_pods_that_must_share_a_node_move_together(cluster):
    world = World()
    world.nodes("n1", "n2")
    world.pod("fixed", "n2", cpu=2)
    world.deployment("anchor", ["n1"], cpu=0.3)
    world.deployment("follower", ["n1"], cpu=0.3, **follows("anchor"))
    world.autoscaler(default=1)
    cluster.load(world)

    result = run_cleanly(cluster)

    assert len(result.moves) == 2
    assert (cluster.homes("anchor"), cluster.homes("follower")) == (["n2"], ["n2"])


def test_a_pod_leaves_a_kept_node_so_that_another_can_be_freed(cluster):
    world = World()
    world.nodes("n1", "n2", "n3", "n4")
    world.deployment("bulk", ["n1", "n2"] * 4, cpu=0.95)
    world.deployment("loner", ["n3", "n4"], cpu=0.4, **avoids("loner"))
    world.autoscaler(default=1)
    cluster.load(world)

    result = run_cleanly(cluster)

    assert len(result.moves) <= 3
    assert len({*cluster.homes("bulk"), *cluster.homes("loner")}) == 3

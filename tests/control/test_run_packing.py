"""The life of holds and temporary PDBs, over several runs."""

import math

from rebalancer.cluster.memory import Subject
from rebalancer.executor.results import Action, Outcome
from testbed import runs
from testbed.proxy import Fault, FaultProxy
from testbed.runs import first_pod
from testbed.world import World

BUDGETS = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets"


def two_nodes(apps=1, dns=True):
    """n2 has to stay, and has room for all that is on n1."""
    world = World()
    world.nodes("n1", "n2")
    world.pod("fixed", on="n2", cpu=1)
    if dns:
        world.deployment("dns", on=["n1", "n2"], namespace="kube-system")
    for number in range(apps):
        world.deployment(f"app{number}", on=["n1"], cpu=0.2)
    world.autoscaler(default=1)
    return world


def run_later(cluster, minutes):
    """With the autoscaler's status as fresh as it would be then."""
    then = World(now=runs.later(minutes=minutes).now().replace(microsecond=0))
    then.nodes(*(node["metadata"]["name"] for node in cluster.api.items("/api/v1/nodes")))
    status = then.autoscaler(default=1)
    change = {"metadata": {"annotations": status["metadata"]["annotations"]}}
    cluster.api.patch(status, change | {"data": status["data"]})
    return runs.run(cluster, timing=runs.later(minutes=minutes))


def kinds(marks):
    return sorted(mark.kind for mark in marks)


def test_two_nodes_go_to_one_and_a_node_that_is_never_removed_is_not_emptied_again(cluster):
    world = two_nodes()
    cluster.load(world)

    first = runs.run(cluster)

    assert runs.outcomes(first) == {"app0": [Outcome.DONE]}
    assert (cluster.homes("app0"), cluster.homes("dns")) == (["n2"], ["n1", "n2"])
    assert kinds(first.marks) == ["pdb", "taint"]
    (budget,) = cluster.api.items(BUDGETS)
    assert (budget["spec"]["maxUnavailable"], budget["status"]["disruptionsAllowed"]) == (1, 1)
    assert [drain.node for drain in runs.memory(cluster).drains] == ["n1"]

    held = run_later(cluster, 20)
    assert (held.moves, held.changes, held.marks) == ([], [], first.marks)

    expired = run_later(cluster, 31)
    assert [change.action for change in expired.changes] == [Action.REMOVED] * 2
    assert any("did not remove node n1" in note for note in expired.notes)
    assert [b.subject for b in runs.memory(cluster).backoffs] == [Subject.POOL]
    assert runs.marks(cluster) == []

    cluster.api.patch(world.get("Deployment", "app0"), {"spec": {"replicas": 2}})
    cluster.wait_for(lambda: cluster.homes("app0") == ["n1", "n2"])
    again = run_later(cluster, 60)
    assert (again.moves, again.marks) == ([], [])


def test_our_budget_goes_when_a_users_appears_over_it(cluster):
    cluster.load(two_nodes())
    runs.run(cluster)
    cluster.api.create(World().pdb("dns", name="theirs", namespace="kube-system", minAvailable=1))

    result = runs.run(cluster)

    assert [budget["metadata"]["name"] for budget in cluster.api.items(BUDGETS)] == ["theirs"]
    assert any("theirs selects the same pods" in change.detail for change in result.changes)


def test_our_budget_goes_with_its_node_and_a_pool_that_grows_back_is_left_alone(cluster):
    world = two_nodes()
    cluster.load(world)
    runs.run(cluster)
    cluster.api.evict(world.get("Pod", first_pod("dns")))
    cluster.api.delete("/api/v1/nodes/n1")
    cluster.settle()

    assert run_later(cluster, 12).marks == []
    assert not runs.memory(cluster).backoffs

    grown = World(now=runs.later(minutes=20).now().replace(microsecond=0))
    grown.node("n3", age="0s")
    cluster.add(grown)
    result = run_later(cluster, 25)

    assert any("grew again" in note for note in result.notes)
    assert [b.subject for b in runs.memory(cluster).backoffs] == [Subject.POOL]


def test_where_kube_system_refuses_a_budget_the_run_says_so_and_goes_on(cluster):
    cluster.load(two_nodes())
    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(Fault.FORBIDDEN, lambda call: call.path == BUDGETS, math.inf)
        result = runs.run(proxy)

    assert result.exit_code == 0
    assert any("No temporary PodDisruptionBudget" in note for note in result.notes)
    assert (cluster.homes("app0"), cluster.homes("dns")) == (["n2"], ["n2", "n2"])
    assert not cluster.record.outages


def test_a_pod_that_waits_for_room_stops_a_drain_and_the_node_is_released(cluster):
    cluster.load(two_nodes(apps=3, dns=False))
    waiting = World().pod("large", cpu=3.9)

    def arrive(call):
        if runs.is_detaching(call) and not cluster.pods("large"):
            cluster.api.create({key: waiting[key] for key in waiting.keys() - {"status"}})
            cluster.wait_for(lambda: cluster.record.unschedulable)

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.before_write = arrive
        result = runs.run(proxy)

    assert sum(one.outcome is Outcome.DONE for one in result.moves) == 1
    assert (result.exit_code, runs.marks(cluster)) == (0, [])

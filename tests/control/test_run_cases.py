"""Small clusters that an eviction on hope gets wrong."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rebalancer.cluster.memory import Subject
from rebalancer.executor.results import Ending, Outcome
from rebalancer.planner.plan import Method
from rebalancer.planner.reasons import Reason
from testbed import runs
from testbed.api import path_of
from testbed.proxy import FaultProxy
from testbed.world import HOST, ZONE, World


def scheduler_that_sends_all_to(node):
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
    hidden = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    plugin = {"name": "NodeAffinity", "args": {"addedAffinity": hidden}}
    return {"profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [plugin]}]}


def test_a_rule_that_cannot_be_seen_costs_one_attempt_and_then_a_lasting_back_off(cluster):
    world = World()
    world.nodes("n1", "n2")
    world.deployment("web", on=["n1"] * 4, cpu=0.5, strategy=runs.EVICTS)
    cluster.load(world, scheduler_config=scheduler_that_sends_all_to("n1"))

    first = runs.run(cluster)
    second = runs.run(cluster, timing=runs.later(minutes=20))

    (miss,) = first.moves
    assert (miss.outcome, miss.landed, miss.predicted) == (Outcome.MISSED, "n1", False)
    assert (first.exit_code, second.moves) == (0, [])
    assert Reason.BACKOFF in {refusal.reason for refusal in second.remaining.refusals}
    assert cluster.record.disruptions["web"] == 1


def test_a_surge_that_lands_badly_loses_only_its_new_pod_and_three_such_stop_the_run(cluster):
    world = runs.with_system_pool()
    for number in range(5):
        world.deployment(f"app{number}", on=["system"])
    cluster.kubelets.start_delay = 3
    cluster.load(world, scheduler_config=scheduler_that_sends_all_to("system"))

    result = runs.run(cluster, runs.SYSTEM_POOL)

    assert [one.outcome for one in result.moves] == [Outcome.UNDONE] * 3
    assert (result.ending, result.exit_code) == (Ending.FAILURES, 1)
    assert not cluster.record.disruptions
    assert runs.marks(cluster) == []


def test_three_replicas_leave_a_tainted_node_one_at_a_time(cluster):
    world = World()
    world.node("n1", taints=["retired:NoSchedule"])
    world.nodes("n2", "n3")
    world.deployment("web", on=["n1"] * 3, cpu=0.5)
    cluster.load(world)

    result = runs.run(cluster)

    assert runs.outcomes(result) == {"web": [Outcome.DONE] * 3}
    assert (len(result.plan.moves), result.remaining.moves) == (3, [])
    assert "n1" not in cluster.homes("web")
    assert cluster.record.lowest_ready["web"] >= 2
    with FaultProxy(cluster.kubeconfig) as proxy:
        assert runs.run(proxy).moves == []
        assert proxy.writes
        assert all(call.is_lease for call in proxy.writes)


def test_a_lone_replica_under_a_budget_frees_its_node_new_pod_first(cluster):
    world = World()
    world.nodes("n1", "n2")
    world.deployment("app", on=["n1"], cpu=0.5)
    world.pod("fixed", on="n2", cpu=2)
    budget = world.pdb("app", minAvailable=1)
    world.autoscaler(default=1)
    cluster.load(world)

    (moved,) = runs.run(cluster).moves

    assert (moved.move.method, moved.outcome) == (Method.SURGE, Outcome.DONE)
    assert cluster.homes("app") == ["n2"]
    assert cluster.api.get(budget)["spec"] == budget["spec"]
    assert not cluster.record.outages
    assert not cluster.record.unschedulable
    assert runs.run(cluster).moves == []


def test_the_first_pass_mends_a_hard_spread_as_the_dry_run_said(cluster):
    world = World()
    world.node("n1", zone="a")
    world.node("n2", zone="b")
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": "web"}}
    world.deployment("web", on=["n1"] * 3 + ["n2"], cpu=0.5, topologySpreadConstraints=[rule])
    cluster.load(world)

    result = runs.run(cluster)

    assert [one.move for one in result.moves] == result.plan.moves
    assert runs.outcomes(result) == {"web": [Outcome.DONE]}
    assert cluster.homes("web") == ["n1", "n1", "n2", "n2"]


def test_a_namespace_selector_that_is_not_enforced_costs_one_disruption_at_most(cluster):
    world = World()
    world.nodes("n1", "n2")
    world.node("own", labels={"team": "a"})
    world.namespace("apps", annotations={"openshift.io/node-selector": "team=a"})
    for app in ("web", "api"):
        world.deployment(app, on=["n1", "n1", "n2"], strategy=runs.EVICTS)
    cluster.load(world)

    first = runs.run(cluster)
    second = runs.run(cluster, timing=runs.later(days=1))

    assert (len(first.moves), second.moves, first.exit_code) == (1, [], 0)
    assert any("namespace's node selector" in note for note in first.notes)
    assert [b.subject for b in runs.memory(cluster).backoffs] == [Subject.NAMESPACE]
    assert Reason.SELECTOR_NOT_ENFORCED in {r.reason for r in second.remaining.refusals}


def test_a_move_takes_at_most_five_api_calls(cluster):
    world = runs.with_tainted_node()
    for number in range(20):
        world.deployment(f"lone{number}", on=["old"], cpu=0.01)
        world.deployment(f"pair{number}", on=["old", "new"], cpu=0.01, strategy=runs.EVICTS)
    cluster.load(world)

    result = runs.run(cluster)

    assert [one.outcome for one in result.moves] == [Outcome.DONE] * 40
    assert result.api_calls <= 5 * 40


def test_a_replacement_that_is_ready_on_a_bad_node_is_kept_and_reported(cluster):
    world = runs.with_system_pool()
    world.deployment("app", on=["system"])
    cluster.kubelets.start_delay = 0
    cluster.load(world, scheduler_config=scheduler_that_sends_all_to("system"))

    def hold_the_reply(call):
        if runs.is_detaching(call):
            cluster.wait_for(lambda: cluster.record.ready["app"] == 2)
            cluster.settle(quiet=0.2)

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.after_write = hold_the_reply
        result = runs.run(proxy, runs.SYSTEM_POOL)

    assert runs.outcomes(result) == {"app": [Outcome.MISSED]}
    assert cluster.record.evicted == [runs.first_pod("app")]
    assert not cluster.record.not_by_eviction


def test_a_replacement_that_stops_being_ready_does_not_cost_the_old_pod(cluster):
    world = runs.with_tainted_node()
    world.deployment("app", on=["old"], spec={"minReadySeconds": 2})
    cluster.load(world)

    def fail_once_ready():
        cluster.wait_for(lambda: cluster.record.ready["app"] == 2)
        (new,) = (pod for pod in cluster.pods("app") if pod["spec"]["nodeName"] == "new")
        unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        cluster.api.patch(f"{path_of(new)}/status", unready)

    with ThreadPoolExecutor() as pool:
        failing = pool.submit(fail_once_ready)
        result = runs.run(cluster, runs.limited(start_timeout=4))
        failing.result()

    assert runs.outcomes(result) == {"app": [Outcome.UNDONE]}
    assert cluster.homes("app") == ["old"]
    assert not cluster.record.outages


def test_a_fault_in_a_listener_still_puts_the_pod_back(cluster):
    world = runs.with_tainted_node()
    world.deployment("never-ready", on=["old"])
    cluster.load(world)

    def closed_terminal(*_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        runs.run(cluster, observer=runs.watching(move_landed=closed_terminal))

    assert runs.marks(cluster) == []

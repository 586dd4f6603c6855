"""Following the audit does no harm, and gives what it promises."""

import shlex
from random import Random

import pytest

from benchmarks.clusters import build
from rebalancer.audit.audit import audit
from rebalancer.audit.findings import Severity
from rebalancer.autoscaler.drain import SAFE_TO_EVICT
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Policy
from rebalancer.report.audit import audit_view, short_audit_view
from rebalancer.report.terminal import Terminal
from testbed.messy import messy_world
from testbed.stock import stock_cluster
from testbed.world import ZONE, World

PINNED = {SAFE_TO_EVICT: "false"}


def run(w):
    return audit(w.snapshot(), Policy(), w.now)


def of(result, check):
    return [finding for finding in result.findings if finding.id == check]


def commands_of(result):
    fixes = (fix for finding in result.findings for fix in (finding.fix, *finding.alternatives))
    return [command for fix in fixes for command in fix.commands]


def saving_of(w):
    only = Request(frozenset({Goal.CONSOLIDATE}))
    return make_plan(w.snapshot(), Policy(), w.now, only).monthly_saving


@pytest.fixture(scope="module")
def stock():
    return run(stock_cluster())


def mixed_pools(apps=6, system_cpu=4, **shop):
    """Each pool runs a pod that belongs on the other."""
    w = World()
    w.node("s", pool="system", cpu=system_cpu)
    w.nodes("a", "b", pool="apps")
    w.deployment("shop", ["s"], **shop)
    w.deployment("metrics", ["a"], namespace="kube-system", cpu=0.5)
    w.deployment("api", ["a", "b"] * (apps // 2), cpu=0.7)
    w.autoscaler(apps=2)
    return w


def test_of_two_taints_that_would_leave_no_node_one_is_only_a_choice():
    result = run(mixed_pools())
    (first,), (second,) = (
        of(result, "apps-on-system-pool"),
        of(result, "system-pods-on-autoscaled-pool"),
    )
    assert "CriticalAddonsOnly" in first.fix.summary
    (taint,) = second.alternatives
    assert "nodeSelector" in second.fix.commands[-1]
    assert second.fix.restarts < taint.restarts
    assert "Never apply it with the fix for apps-on-system-pool of Pool/system" in taint.risk


def test_no_command_sends_pods_to_a_pool_that_has_no_room():
    (finding,) = of(run(mixed_pools(system_cpu=0.4)), "system-pods-on-autoscaled-pool")
    assert (finding.fix.commands, finding.alternatives) == ((), ())
    assert "has room" in finding.fix.summary


def test_no_taint_is_advised_that_would_part_a_pod_from_its_volume():
    w = mixed_pools(claims=["data"])
    w.volume("data", local_to="s")
    (finding,) = of(run(w), "apps-on-system-pool")
    assert finding.fix.commands == ()
    assert "new pods of shop would have no node" in finding.fix.summary


def test_a_providers_taint_command_keeps_the_pools_other_taints():
    w = mixed_pools()
    w.get("Node", "s")["spec"]["taints"].append({"key": "old", "effect": "PreferNoSchedule"})
    (finding,) = of(run(w), "apps-on-system-pool")
    assert "=old:PreferNoSchedule,CriticalAddonsOnly=" in " ".join(finding.fix.commands)


@pytest.mark.parametrize(
    ("options", "evidence"),
    [
        ({"nodeSelector": {"disk": "ssd"}}, "disk=ssd, which no node has"),
        ({"nodeSelector": {ZONE: "east"}}, "does not tolerate: team=data:NoSchedule"),
        ({"nodeSelector": {ZONE: "west"}, "claims": ["data"]}, "volumes are out of reach"),
    ],
)
def test_a_workload_whose_new_pods_would_have_no_node(options, evidence):
    w = World()
    w.node("a", zone="east", taints=["team=data:NoSchedule"])
    w.node("b", zone="west")
    w.volume("data", zone="east")
    w.deployment("web", ["a"], **options)
    (finding,) = run(w).findings
    assert (finding.id, finding.severity) == ("workload-has-no-node", Severity.CRITICAL)
    assert evidence in finding.evidence[0]


def test_no_command_touches_what_an_operator_or_the_provider_would_put_back(stock):
    kept = ("payments-postgresql", "alertmanager-", "statefulset/prometheus-", "coredns")
    assert [c for c in commands_of(stock) if any(name in c for name in kept)] == []
    (primary,) = (f for f in stock.findings if f.subject.endswith("postgresql-primary"))
    assert primary.severity is Severity.INFO
    assert "in Cluster payments-postgresql" in primary.fix.summary


@pytest.mark.parametrize(
    ("options", "budget", "kept"),
    [
        ({}, {"minAvailable": 1}, True),
        ({}, {"minAvailable": 2}, False),
        ({}, {"minAvailable": "100%"}, False),
        ({}, {"maxUnavailable": 0}, False),
        ({"strategy": "Recreate"}, {"minAvailable": 1}, False),
        ({"strategy": {"maxSurge": 0}}, {"minAvailable": 1}, False),
        ({"claims": ["data"]}, {"minAvailable": 1}, False),
    ],
)
def test_a_lone_replica_keeps_its_budget_where_a_surge_satisfies_it(options, budget, kept):
    w = World()
    w.nodes("a", "b")
    w.volume("data")
    w.deployment("cart", ["a"], **options)
    w.pdb("cart", **budget)
    (finding,) = run(w).findings
    assert ("rebalancer watch" in finding.fix.summary) == kept
    assert bool(finding.fix.commands) == ("down while it restarts" in finding.fix.risk) != kept


def test_such_a_budget_fails_no_audit_once_watch_is_installed():
    w = World()
    w.nodes("a", "b")
    w.deployment("cart", ["a"])
    w.pdb("cart", minAvailable=1)
    assert run(w).reaches(Severity.CRITICAL)
    watch = w.deployment("rebalancer", ["b"], namespace="rebalancer")
    watch["metadata"]["labels"]["app.kubernetes.io/name"] = "rebalancer"
    assert not run(w).reaches(Severity.WARNING)


def test_a_budget_is_not_both_deleted_and_changed():
    w = World()
    w.nodes("a", "b")
    w.deployment("web", ["a", "b"])
    w.pdb("web", name="first", maxUnavailable=1)
    w.pdb("web", name="second", maxUnavailable=0)
    commands = [command for finding in run(w).findings for command in finding.fix.commands]
    assert [shlex.split(command)[3] for command in commands] == ["delete"]


@pytest.mark.parametrize("held", [False, True])
def test_a_run_is_advised_only_if_it_would_move_the_pods(held):
    w = World()
    w.node("s", pool="system", taints=["CriticalAddonsOnly=true:NoSchedule"])
    w.nodes("a", "b", pool="apps")
    options = {"annotations": PINNED} if held else {}
    w.deployment("shop", ["s"], **options)
    spread = [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]
    w.deployment("cart", ["a", "a"], topologySpreadConstraints=spread, **options)
    findings = run(w).findings
    assert [bool(finding.fix.commands) for finding in findings] == [not held] * 2
    assert all(("safe-to-evict" in finding.fix.summary) == held for finding in findings)


@pytest.mark.parametrize("cpu", [0.1, 1.5, 1.9])
def test_the_money_is_what_a_plan_saves_once_the_fixes_are_applied(cpu):
    def cluster(annotations):
        w = World()
        for name in "abcd":
            w.node(name)
            w.deployment(f"web-{name}", [name], cpu=cpu, annotations=annotations)
        w.autoscaler(default=1)
        return w

    result, reached = run(cluster(PINNED)), saving_of(cluster({}))
    assert len(result.findings) == 4
    assert (result.saving.today, result.saving.fixed) == (0, reached)
    assert sum(f.monthly_cost for f in result.findings) == pytest.approx(reached, abs=0.05)


def test_a_lower_minimum_is_priced_by_a_plan_too():
    def cluster(minimum, **options):
        w = World()
        w.nodes(*"abcd")
        w.deployment("web", [*"abcd"], cpu=0.5, **options)
        w.autoscaler(default=minimum)
        return w

    (finding,) = run(cluster(4)).findings
    assert finding.monthly_cost == pytest.approx(saving_of(cluster(2)), abs=0.05)
    assert finding.monthly_cost > 0
    assert [f.monthly_cost for f in run(cluster(4, annotations=PINNED)).findings] == [0]


def test_the_stock_clusters_figures_add_up(stock):
    assert stock.saving.today == saving_of(stock_cluster())
    assert 0 < sum(finding.monthly_cost for finding in stock.findings) <= stock.saving.fixed


@pytest.mark.parametrize("width", [80, 120])
def test_the_stock_cluster_fits_80_lines_and_all_has_the_rest(stock, width):
    short = Terminal(width).draw(short_audit_view(stock))
    assert len(short.splitlines()) <= 80
    assert all(f"[{finding.id}]" in short for finding in stock.findings)
    first = short.partition("DO THESE FIRST")[2].partition("OTHER FINDINGS")[0]
    assert (first.count("[pdb-never-allows]"), first.count("[scale-down-blocked]")) == (2, 1)
    whole = Terminal(everything=True).draw(audit_view(stock))
    assert all(command in whole for command in commands_of(stock))
    assert all(finding.subject in whole for finding in stock.findings)


def test_an_advised_run_names_the_policy_that_it_was_planned_under():
    w = stock_cluster()
    result = audit(w.snapshot(), Policy(), w.now, policy_file="my policy.yaml")
    runs = [shlex.split(c) for c in commands_of(result) if c.startswith("rebalancer run")]
    assert {words[-1] for words in runs} == {"--policy=my policy.yaml"}


def test_a_large_clusters_saving_is_that_of_a_plan_cut_short():
    w = build("pack", 100)
    w.pods()[-1]["metadata"]["annotations"] |= PINNED
    result = run(w)
    request = Request(frozenset({Goal.CONSOLIDATE}), max_moves=1000)
    assert result.saving.partial
    assert result.saving.fixed == make_plan(w.snapshot(), Policy(), w.now, request).monthly_saving
    assert "saves at least $" in short_audit_view(result).verdict


@pytest.mark.parametrize("seed", range(30))
def test_no_messy_cluster_is_promised_more_than_a_plan_saves(seed):
    w = messy_world(Random(seed))
    result = run(w)
    promised = sum(finding.monthly_cost for finding in result.findings)
    assert promised <= (result.saving.fixed if result.saving else 0) + 0.05
    assert not result.saving or result.saving.today == saving_of(w)
    assert all(finding.fix.summary for finding in result.findings)

"""Moves that are due, made without downtime; and stock clusters where none is."""

import pytest
from msgspec.structs import replace

from testbed.outcomes import run_once, settle
from testbed.placement import avoids, follows, prefers, requires, spreads
from testbed.world import HOST, ZONE, World

SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"


@pytest.fixture
def w():
    return World()


def test_lone_gpu_pod_goes_to_its_preferred_node_new_pod_first(w):
    w.nodes("n1", "n2", gpu=1)
    w.deployment("app", ["n2"], gpu=1, **prefers(HOST, "n1"))
    result = settle(w)
    assert (result.moves, result.methods) == ([("app", "n2", "n1")], ["surge"])


def test_gpu_pods_that_want_each_others_node_stay(w):
    w.nodes("n1", "n2", gpu=1)
    w.deployment("a", ["n2"], gpu=1, **prefers(HOST, "n1"))
    w.deployment("b", ["n1"], gpu=1, **prefers(HOST, "n2"))
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"no-fit"})


def test_pod_takes_the_room_that_another_leaves_in_the_same_run(w):
    w.nodes("n1", "n2", "n3", gpu=1)
    w.deployment("a", ["n1"], gpu=1, **prefers(HOST, "n2"))
    w.deployment("b", ["n2"], gpu=1, **prefers(HOST, "n3"))
    assert settle(w).moves == [("b", "n2", "n3"), ("a", "n1", "n2")]


@pytest.mark.parametrize(
    ("replicas", "options", "ready"),
    [
        (3, {}, 3),
        (3, {"strategy": "Recreate"}, 2),
        (2, {"strategy": {"maxSurge": 0, "maxUnavailable": "100%"}}, 1),
        (8, {}, 8),
        (20, {"strategy": {"maxUnavailable": "100%"}}, 20),
        (20, {"strategy": {"maxSurge": 0, "maxUnavailable": "100%"}}, 18),
    ],
)
def test_tainted_node_is_left_a_few_pods_at_a_time(w, replicas, options, ready):
    w.node("n1", taints=["retired=yes:NoSchedule"])
    w.nodes("n2", "n3")
    w.deployment("web", ["n1"] * replicas, cpu=1.5 / replicas, **options)
    result = settle(w)
    assert len(result.moves) == replicas
    assert result.fewest_ready("web") == ready
    assert sorted(result.layout("web").values()) == [replicas // 2, (replicas + 1) // 2]


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param({"nodeSelector": {"role": "app"}}, id="selector"),
        pytest.param(requires("role", "app"), id="affinity"),
        pytest.param(avoids("noisy"), id="anti-affinity"),
        pytest.param(follows("cache"), id="pod-affinity"),
    ],
)
def test_broken_rule_is_mended(w, rule):
    w.node("n1")
    w.node("n2", labels={"role": "app"})
    w.pod("noisy", "n1")
    w.pod("cache", "n2", cpu=2)
    w.deployment("app", ["n1"], **rule)
    assert settle(w).moves == [("app", "n1", "n2")]


def test_of_two_pods_that_must_be_apart_only_one_moves(w):
    w.nodes("n1", "n2", "n3")
    w.deployment("a", ["n1"], **avoids("b"))
    w.deployment("b", ["n1"], **avoids("a"))
    assert len(settle(w).moves) == 1


def test_pod_with_no_rule_does_not_pay_for_an_unmovable_neighbours(w):
    w.nodes("n1", "n2")
    w.pod("fixed", "n1", **avoids("app"))
    w.deployment("app", ["n1"])
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"no-owner"})


@pytest.mark.parametrize("hard", [True, False], ids=["hard", "soft"])
@pytest.mark.parametrize(
    ("counts", "moves"),
    [((3, 1), 1), ((2, 1), 0), ((6, 0), 3), ((4, 2, 0), 2), ((3, 3, 0), 2), ((2, 2, 0), 1)],
)
def test_zone_spread_is_mended_by_the_fewest_moves(w, hard, counts, moves):
    homes = []
    for zone, count in zip("abc", counts, strict=False):
        w.node(zone, zone=zone)
        homes += [zone] * count
    w.deployment("web", homes, cpu=0.5, **spreads("web", ZONE, hard=hard))
    assert len(settle(w).moves) == moves


@pytest.mark.parametrize("budget", [{"minAvailable": 1}, {"maxUnavailable": 1}], ids=str)
def test_lone_pod_under_a_budget_frees_its_node_new_pod_first(w, budget):
    w.nodes("n1", "n2")
    w.deployment("app", ["n1"], cpu=0.5)
    w.pdb("app", **budget)
    w.pod("fixed", "n2", cpu=2)
    w.autoscaler(default=1)
    result = settle(w)
    assert (result.moves, result.methods) == ([("app", "n1", "n2")], ["surge"])
    assert result.run.snapshot.budgets == result.before.budgets


@pytest.mark.parametrize(
    ("budget", "unready_for", "moves"),
    [
        ({"minAvailable": 1}, "1d", 1),
        ({"maxUnavailable": 1}, "1d", 1),
        ({"minAvailable": 1}, "10m", 0),
        ({"minAvailable": 2}, "1d", 0),
        ({"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "1d", 1),
    ],
    ids=str,
)
def test_long_unready_pod_goes_where_the_api_server_allows_it(w, budget, unready_for, moves):
    w.nodes("n1", "n2")
    w.deployment("web", ["n2", "n1"], cpu=0.5, ready=1, age=unready_for)
    w.pdb("web", **budget)
    w.pod("fixed", "n2", cpu=2)
    w.autoscaler(default=1)
    result = settle(w)
    assert result.moves == [("web", "n1", "n2")] * moves
    assert result.methods == ["evict"] * moves
    assert bool(result.reasons) == (not moves)


@pytest.mark.parametrize(
    ("kind", "options", "budget"),
    [
        ("deployment", {"strategy": "Recreate"}, {"minAvailable": 1}),
        ("deployment", {"strategy": {"maxSurge": 0}}, {"minAvailable": "50%"}),
        ("deployment", {}, {"maxUnavailable": 0}),
        ("replicaset", {}, {"minAvailable": 1}),
    ],
    ids=str,
)
def test_budget_that_cannot_be_met_is_named(w, kind, options, budget):
    w.nodes("n1", "n2")
    w.pod("fixed", "n1", cpu=2)
    getattr(w, kind)("app", ["n1"], cpu=1, **options)
    w.pdb("app", name="guard", **budget)
    result = settle(w)
    assert result.moves == []
    assert "budget: PDB guard" in result.text


def inject_sidecars(w, app, cpu, where):
    for pod in w.pods(app):
        proxy = {"name": "istio-proxy", "resources": {"requests": {"cpu": cpu}}}
        proxy["volumeMounts"] = [{"name": "istio-data", "mountPath": "/var/lib/istio/data"}]
        proxy |= {"restartPolicy": "Always"} if where == "initContainers" else {}
        pod["spec"].setdefault(where, []).append(proxy)
        pod["spec"]["volumes"] = [{"name": "istio-data", "emptyDir": {}}]


@pytest.mark.parametrize("where", ["containers", "initContainers"])
@pytest.mark.parametrize(("taken", "moves"), [(None, 4), (3.2, 2), (3.7, 0)])
def test_injected_sidecar_counts_for_the_fit_and_its_volumes_are_scratch(w, where, taken, moves):
    w.nodes("n1", "n2")
    w.deployment("web", ["n1"] * 8, cpu=0.25)
    inject_sidecars(w, "web", "100m", where)
    if taken:
        w.pod("fixed", "n2", cpu=taken)
    assert settle(w).moves == [("web", "n1", "n2")] * moves


def test_lone_pod_with_an_injected_volume_moves(w):
    w.node("n1", taints=["retired=yes"])
    w.node("n2")
    w.deployment("app", ["n1"])
    inject_sidecars(w, "app", "100m", "containers")
    assert settle(w).moves == [("app", "n1", "n2")]


@pytest.mark.parametrize("autoscaled", [False, True])
@pytest.mark.parametrize(
    "first", [{"cordoned": True}, {"taints": ["ToBeDeletedByClusterAutoscaler=1"]}], ids=str
)
def test_nothing_moves_while_someone_else_drains_the_pool(w, first, autoscaled):
    w.node("n1", **first)
    w.nodes("n2", "n3")
    w.node("n4", age="2m")
    w.deployment("web", ["n1", "n2", "n2", "n2", "n3", "n3"], cpu=1)
    if autoscaled:
        w.autoscaler(default=1)
    result = settle(w)
    assert (result.moves, result.held) == ([], [])
    assert "n1" in result.plan.pools[0].paused


def test_upgrade_of_one_pool_does_not_stop_another(w):
    w.node("n1", cordoned=True, pool="a")
    w.node("n2", pool="a")
    w.nodes("m1", "m2", pool="b")
    w.deployment("web", ["m1"] * 4, cpu=0.5)
    assert settle(w).moves == [("web", "m1", "m2")] * 2


def operator(kind, version):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "boss", "uid": kind}}


@pytest.mark.parametrize("autoscaled", [False, True])
def test_stateful_and_batch_pods_stay_on_a_hot_node(w, autoscaled):
    w.nodes("n1", "n2")
    w.statefulset("redis", ["n1", "n1"], cpu=0.4)
    w.pod("executor", "n1", cpu=1, owner=operator("Pod", "v1"))
    w.pod("runner", "n1", cpu=1, owner=operator("EphemeralRunner", "actions.github.com/v1alpha1"))
    w.pod("step", "n1", cpu=0.5, owner=operator("Workflow", "argoproj.io/v1alpha1"))
    w.pod("lookalike", "n1", cpu=0.5, owner=operator("StatefulSet", "apps.kruise.io/v1beta1"))
    if autoscaled:
        w.autoscaler(default=2)
    result = settle(w)
    assert result.moves == []
    assert result.reasons == {"stateful", "owner", "no-owner"}


def without_selector(pod):
    return replace(pod, spec=replace(pod.spec, node_selector=None), node="n2")


@pytest.mark.parametrize("apps", [1, 2, 6])
def test_unenforced_namespace_selector_costs_one_disruption(w, apps):
    w.nodes("n1", "n2")
    w.node("t1", labels={"team": "x"}, pool="team")
    w.namespace("apps", annotations={SELECTOR: "team=x"})
    for number in range(apps):
        w.deployment(f"app{number}", (["n1", "n2"] * 3)[number::apps])
    first = run_once(w, meddle=without_selector)
    assert len(first.moves) == 1
    assert "selector-not-enforced" in {refusal.reason for refusal in first.run.refusals}
    second = first.later(days=2, meddle=without_selector)
    assert second.moves == []
    assert "selector-not-enforced" in second.reasons


def test_enforced_namespace_selector_brings_every_pod_home(w):
    w.nodes("n1", "n2")
    w.node("t1", labels={"team": "x"}, pool="team")
    w.namespace("apps", annotations={SELECTOR: "team=x"})
    w.deployment("web", ["n1", "n2"] * 3)
    assert settle(w).layout("web") == {"t1": 6}


KARPENTER = {"pool": None, "labels": {"karpenter.sh/nodepool": "general"}}


def test_karpenters_uneven_nodes_are_left_alone(w):
    w.nodes("n1", "n2", "n3", **KARPENTER)
    w.deployment("web", ["n1"] * 5 + ["n2"], cpu=0.7)
    w.deployment("app", ["n3"], cpu=0.2)
    result = settle(w)
    assert (result.moves, result.held) == ([], [])


def test_replicas_all_on_one_karpenter_node_are_parted_once_and_without_a_taint(w):
    w.nodes("n1", "n2", **KARPENTER)
    w.deployment("web", ["n1"] * 4, cpu=0.5)
    w.deployment("app", ["n2"], cpu=0.2)
    result = settle(w)
    assert result.moves == [("web", "n1", "n2")]
    assert result.run.moves[0].steer == ()


def test_karpenters_empty_node_is_not_put_back_to_use(w):
    w.nodes("n1", "n2", **KARPENTER)
    w.deployment("web", ["n1"] * 4, cpu=0.5)
    assert settle(w).moves == []

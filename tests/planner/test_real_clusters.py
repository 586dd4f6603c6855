"""Spot nodes, system pools, devices, pod slots and preferred pod affinity; and advice."""

import shlex

import pytest

from rebalancer.audit.audit import audit
from testbed.outcomes import policy_of, run_once, settle
from testbed.placement import avoids, prefers
from testbed.world import HOST, POOL, ZONE, World

SPOT = {"eks.amazonaws.com/capacityType": "SPOT"}
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def w():
    return World()


def likes(app, key=HOST):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}}


@pytest.mark.parametrize("options", [avoids("dns", hard=False), {}], ids=["soft-rule", "no-rule"])
def test_system_replicas_that_share_a_node_are_parted(w, options):
    w.nodes("n1", "n2", "n3")
    w.deployment("dns", ["n1", "n1"], namespace="kube-system", **options)
    assert len(settle(w).moves) == 1


@pytest.mark.parametrize("device", ["nvidia.com/gpu", "google.com/tpu", "aws.amazon.com/neuron"])
@pytest.mark.parametrize("replicas", [1, 6])
def test_devices_are_not_spread_over_a_node_that_is_wholly_free(w, device, replicas):
    for node in w.nodes("n1", "n2"):
        node["status"]["allocatable"][device] = "8"
    asks = {"resources": {"requests": {"cpu": "500m", device: "1"}, "limits": {device: "1"}}}
    for number in range(6 // replicas):
        w.deployment(f"app{number}", ["n1"] * replicas, container=asks)
    assert settle(w).moves == []


def test_pod_slots_count_as_load(w):
    for node in w.nodes("n1", "n2"):
        node["status"]["allocatable"]["pods"] = "11"
    for number in range(10):
        w.deployment(f"app{number}", ["n1"], cpu=None, memory=None)
    result = settle(w)
    assert 3 <= len(result.moves) <= 5
    assert result.plan.nodes[0].before == 90.9


def test_the_dearer_node_is_freed_and_half_of_each_workload_stays_steady(w):
    w.nodes("d1", "d2", pool="steady")
    w.node("s1", pool="spot", labels=SPOT)
    w.pod("fixed", "d1", cpu=1.6)
    for number in range(3):
        w.deployment(f"pair{number}", ["d1", "d2"], cpu=0.6)
    for number in range(2):
        w.deployment(f"lone{number}", ["s1"], cpu=0.6)
    w.autoscaler(steady=0, spot=0)
    result = settle(w)
    assert (result.held, {move[1:] for move in result.moves}) == (["d2"], {("d2", "s1")})
    assert len(result.moves) == 3


TOLERATES = {"tolerations": [{"key": "eks.amazonaws.com/capacityType", "value": "SPOT"}]}


@pytest.mark.parametrize(
    ("replicas", "options", "budget", "to_spot"),
    [
        (1, {}, None, 0),
        (2, {}, None, 1),
        (5, {}, None, 2),
        (5, {}, {"minAvailable": 4}, 1),
        (4, {"namespace": "kube-system"}, None, 0),
        (4, {"kind": "statefulset"}, None, 0),
        (1, TOLERATES, None, 1),
        (3, prefers(*next(iter(SPOT.items()))), None, 3),
        (1, {"tolerations": [{"key": "other", "operator": "Exists"}]}, None, 0),
    ],
    ids=str,
)
def test_how_many_replicas_may_go_to_spot(w, replicas, options, budget, to_spot):
    w.node("d1", taints=["retired=yes"])
    w.node("s1", pool="spot", labels=SPOT)
    options = dict(options)
    getattr(w, options.pop("kind", "deployment"))("x", ["d1"] * replicas, **options)
    if budget:
        w.pdb("x", **budget)
    assert settle(w).layout().get("s1", 0) == to_spot


@pytest.mark.parametrize(("namespace", "held"), [("apps", []), ("kube-system", ["n1"])])
def test_only_system_pods_are_packed_onto_a_system_pool(w, namespace, held):
    w.node("n1")
    w.node("sys", pool="system", labels={"kubernetes.azure.com/mode": "system"})
    w.pod("fixed", "sys", cpu=1)
    w.deployment("x", ["n1"], namespace=namespace)
    w.autoscaler(default=0, system=1)
    assert settle(w).held == held


@pytest.mark.parametrize(
    ("pool", "rule", "reported", "held"),
    [
        ("system", {}, True, []),
        ("core", {}, False, ["n1"]),
        ("core", {"only": ["kube-system"]}, True, []),
        ("core", {"homeOf": ["kube-system"]}, False, ["n1"]),
        ("system", {"only": ["kube-system", "apps"]}, False, ["n1"]),
    ],
    ids=str,
)
def test_packing_avoids_the_pools_where_the_audit_reports_apps(w, pool, rule, reported, held):
    policy = {"pools": {"rules": [{"nodes": f"{POOL}={pool}"} | rule] if rule else []}}
    w.node("n1")
    w.node("sys", pool=pool)
    w.pod("fixed", "sys", cpu=1)
    w.deployment("x", ["n1"])
    w.autoscaler({"default": 0, pool: 1})
    assert settle(w, policy).held == held
    found = {finding.id for finding in audit(w.snapshot(), policy_of(policy), w.now).findings}
    assert ("apps-on-system-pool" in found) == reported


def test_a_pod_moves_beside_the_pod_that_it_prefers(w):
    w.nodes("n1", "n2", "n3")
    w.deployment("cache", ["n2"])
    w.deployment("web", ["n1"], **likes("cache"))
    assert settle(w).moves == [("web", "n1", "n2")]
    assert settle(w, {"goals": {"preferences": {"podAffinity": False}}}).moves == []


@pytest.mark.parametrize(
    ("liked", "key", "moves"), [("cache", HOST, 1), ("web", HOST, 0), ("cache", ZONE, 2)]
)
def test_a_preference_never_puts_a_workloads_replicas_together(w, liked, key, moves):
    for number, zone in enumerate("abbccc"):
        w.node(f"n{number}", zone=zone)
    w.deployment("cache", ["n5"])
    w.deployment("web", ["n0", "n1", "n2"], **likes(liked, key))
    result = settle(w)
    assert len(result.moves) == moves
    zones = {result.before.nodes[node].labels[ZONE] for node in result.layout("web")}
    assert (max(result.layout("web").values()), len(zones) > 1) == (1, True)


def data_at(path):
    mounts = [{"name": "store", "mountPath": path}]
    return {"volumes": [{"name": "store", "emptyDir": {}}], "container": {"volumeMounts": mounts}}


def pinned_nodes(w):
    w.nodes("n1", "n2", "n3", "n4")
    w.pod("fixed", "n4", cpu=1)
    w.deployment("redis-cart", ["n1"], namespace="shop", **data_at("/data"))
    w.deployment("fresh", ["n2"], age="1m")
    w.deployment("ledger", ["n2"], strategy="Recreate", **data_at("/srv/uploads"))
    w.deployment("web", ["n3"])
    w.autoscaler(default=1)


def test_every_pod_that_keeps_a_node_is_named_and_what_lasts_comes_first(w):
    pinned_nodes(w)
    refusals = run_once(w).plan.refusals
    assert [(r.node, r.reason) for r in refusals] == [
        ("n1", "local-data"),
        ("n2", "local-data"),
        ("n2", "young"),
        ("n4", "no-owner"),
    ]


def test_a_young_pod_that_could_never_move_is_not_told_to_wait(w):
    w.node("n1", taints=["retired=yes"])
    w.node("n2")
    w.deployment("x", ["n1"], age="1m", strategy="Recreate")
    assert run_once(w).reasons == {"downtime"}


def test_the_advice_says_what_it_frees_and_risks_and_works_at_once(w):
    pinned_nodes(w)
    first = run_once(w)
    (advice,) = first.plan.advice
    assert (advice.change, advice.nodes) == ("allow local data for shop/redis-cart", ("n1",))
    assert advice.risk == "its /data is lost"
    assert advice.monthly_saving == first.plan.monthly_saving
    *_, namespace, target, _, annotation = shlex.split(advice.commands[0])
    key, _, value = annotation.partition("=")
    deployment = first.run.snapshot.deployments[namespace, target.removeprefix("deployment/")]
    deployment.metadata.annotations = {key: value}
    second = first.later(minutes=1)
    assert second.held == ["n1", "n3"]
    assert {move.harm for move in second.plan.moves} - {""} == {"its /data is lost"}


def test_the_advice_names_every_protection_that_stands_in_the_way(w):
    pinned_nodes(w)
    w.remove(w.pods("fresh")[0])
    advice = {one.nodes: one for one in run_once(w).plan.advice}["n2",]
    assert advice.change == "allow local data and downtime for apps/ledger"
    assert advice.risk == "its /srv/uploads is lost, and it is down until its replacement is Ready"
    assert advice.commands[0].endswith("rebalancer/allow=downtime,local-data")


def test_no_advice_is_given_that_the_pools_minimum_would_defeat(w):
    pinned_nodes(w)
    w.remove(w.all("ConfigMap")[0])
    w.autoscaler(default=3)
    assert run_once(w).plan.advice == []

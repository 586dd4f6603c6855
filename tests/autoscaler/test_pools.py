from dataclasses import replace

import pytest
import yaml

from rebalancer.autoscaler.pools import find_pools, hourly_price, pool_name
from rebalancer.policy.schema import Mode, Pools, PoolSettings
from testbed.statuses import autoscaler_status as status
from testbed.world import World

DELETING = "ToBeDeletedByClusterAutoscaler=1:NoSchedule"
OURS = "rebalancer/avoid=drain-4000000000:PreferNoSchedule"
ROLE = "node-role.kubernetes.io/"
OPENSHIFT = {"node.openshift.io/os_id": "rhcos"}
UUID = "0ac4f1de-77b2-4c1d-9f3e-5a6b7c8d9e0f"


def pools(w, settings=None, **options):
    return {p.name: p for p in find_pools(w.snapshot(), settings or Pools(), w.now, **options)}


def groups(pool):
    return sorted((group.nodes, group.minimum) for group in pool.groups)


def three(**options):
    w = World()
    w.nodes("a", "b")
    w.node("c", **options)
    return w


def own(**options):
    return Pools(settings=(PoolSettings("default", **options),))


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ({"cloud.google.com/gke-nodepool": "web"}, "web"),
        ({"eks.amazonaws.com/nodegroup": "web"}, "web"),
        ({"alpha.eksctl.io/nodegroup-name": "web"}, "web"),
        ({"kubernetes.azure.com/agentpool": "web"}, "web"),
        ({"karpenter.sh/nodepool": "web", "agentpool": ""}, "web"),
        (OPENSHIFT | {ROLE + "worker": ""}, "worker"),
        (OPENSHIFT | {ROLE + "worker": "", ROLE + "infra": ""}, "infra"),
        (OPENSHIFT | {ROLE + "master": ""}, "control-plane"),
        ({ROLE + "control-plane": ""}, "control-plane"),
        ({"doks.digitalocean.com/node-pool": "web"}, "web"),
        ({"hcloud/node-group": "web"}, "web"),
        ({"k8s.scaleway.com/pool-name": "web", "k8s.scaleway.com/pool": UUID}, "web"),
        ({"nodepool": "web"}, "web"),
        ({"nodepool": "mine", "agentpool": "web"}, "web"),
        ({"lke.linode.com/pool-id": "4711"}, "4711"),
        ({"kops.k8s.io/instancegroup": "web"}, "web"),
        ({"kops.k8s.io/instancegroup": "cp-a", ROLE + "control-plane": ""}, "control-plane"),
        ({"cluster.x-k8s.io/deployment-name": "web"}, "web"),
        ({}, "unlabelled"),
        ({"team": "blue", "agentpool": "web"}, "blue"),
    ],
)
def test_a_node_is_in_the_pool_that_its_labels_name(labels, name):
    w = World()
    w.node("n", pool=None, labels=labels)
    assert pool_name(w.snapshot().nodes["n"], Pools(label="team")) == name


def test_a_price_is_the_policys_or_else_follows_size():
    w = World()
    w.node("n", cpu=4, memory="16Gi", gpu=1)
    node = w.snapshot().nodes["n"]
    assert hourly_price(node, Pools()) == pytest.approx(1.144236)
    assert hourly_price(node, own(price=0)) == 0


@pytest.mark.parametrize(
    ("node", "autoscaler", "settings", "mode", "why"),
    [
        ({}, None, None, Mode.SPREAD, "no autoscaler"),
        ({}, {"default": 1}, None, Mode.PACK, "above its minimum of 1"),
        ({}, {"default": 3}, None, Mode.SPREAD, "at its minimum"),
        ({"taints": [DELETING, OURS]}, {"default": 2}, None, Mode.SPREAD, "at its minimum"),
        ({"age": "1m"}, {"default": 1}, None, Mode.PACK, "above"),
        ({}, {"default": 1, "age": "14m"}, None, Mode.PACK, "above"),
        ({}, {"default": 1, "age": "16m"}, None, Mode.REPAIR, "16 minutes old"),
        ({"pool": "other"}, {"other": 0}, None, Mode.SPREAD, "no autoscaler"),
        ({}, {"scaled-to-zero": 0}, None, Mode.SPREAD, "no autoscaler"),
        ({}, None, own(min_nodes=1), Mode.PACK, "above"),
        ({}, {"default": 1}, own(min_nodes=3), Mode.SPREAD, "at its minimum"),
        ({}, {"default": 3, "age": "1h"}, own(min_nodes=1), Mode.PACK, "above"),
        ({}, {"default": 1}, own(mode=Mode.REPAIR), Mode.REPAIR, "policy"),
        ({}, None, Pools(mode=Mode.PACK), Mode.PACK, "policy"),
        ({"labels": {"karpenter.sh/nodepool": "default"}}, None, None, Mode.REPAIR, "Karpenter"),
    ],
)
def test_modes(node, autoscaler, settings, mode, why):
    w = three(**node)
    if autoscaler:
        w.autoscaler(**autoscaler)
    pool = pools(w, settings)["default"]
    assert (pool.mode, pool.paused) == (mode, "")
    assert why in pool.why
    if mode is Mode.PACK:
        assert sorted(name for group in pool.groups for name in group.nodes) == pool.nodes


def test_onto_spreads_a_pool_that_would_be_packed():
    w = three()
    w.autoscaler(default=1)
    assert pools(w, onto=frozenset("c"))["default"].mode is Mode.SPREAD


def test_a_status_that_cannot_be_read_means_repair():
    w = three()
    denied = replace(w.snapshot(), missing=frozenset({"cluster-autoscaler-status"}))
    assert find_pools(denied, Pools(), w.now)[0].mode is Mode.REPAIR
    w.autoscaler()["data"]["status"] = "}{"
    assert pools(w)["default"].mode is Mode.REPAIR


def test_a_scale_up_is_seen():
    w = three()
    data = w.autoscaler(default=1)["data"]
    assert not pools(w)["default"].scaling_up
    data["status"] = data["status"].replace("NoActivity", "InProgress")
    assert pools(w)["default"].scaling_up


def test_the_note_on_an_unmatched_group_holds_the_policy_that_matches_it():
    w = three()
    status(w, ("my-asg", 3, 2))
    pool = pools(w)["default"]
    assert pool.mode is Mode.REPAIR
    advice = yaml.safe_load(pool.note[pool.note.index("pools:") : pool.note.index(";")])
    pool = pools(w, Pools(settings=(PoolSettings(**advice["pools"]["settings"][0]),)))["default"]
    assert (pool.mode, pool.note, groups(pool)) == (Mode.PACK, "", [(["a", "b", "c"], 2)])


def test_gke_groups_are_zonal_and_their_names_are_cut_short():
    w = World()
    url = "https://www.googleapis.com/compute/v1/projects/p/zones/{}/instanceGroups/{}-grp"
    east, west = "gke-production-general-purpo-1a2b3c4d", "gke-production-general-purpo-5e6f7a8b"
    w.nodes(f"{east}-x1", f"{east}-x2", pool="general-purpose", zone="z-a")
    w.node(f"{west}-y1", pool="general-purpose", zone="z-b")
    status(w, (url.format("z-a", east), 2, 1), (url.format("z-b", west), 1, 1))
    expected = [([f"{east}-x1", f"{east}-x2"], 1), ([f"{west}-y1"], 1)]
    assert groups(pools(w)["general-purpose"]) == expected


def test_gke_groups_are_matched_by_pool_and_zone_where_node_names_do_not_help():
    w = World()
    w.node("a", pool="web-pool", zone="z-a")
    w.node("b", pool="web-pool", zone="z-b")
    w.node("c", pool="pool", zone="z-a")
    url = "projects/p/zones/{}/instanceGroups/gke-my-prod-web-pool-{}-grp"
    status(w, (url.format("z-a", "1a2b3c4d"), 1, 0), (url.format("z-b", "5e6f7a8b"), 1, 1))
    assert groups(pools(w)["web-pool"]) == [(["a"], 0), (["b"], 1)]
    assert not pools(w)["pool"].autoscaled


@pytest.mark.parametrize(
    ("label", "node", "group"),
    [
        ("eks.amazonaws.com/nodegroup", "ip-10-0-0-1", f"eks-web-{UUID}"),
        ("alpha.eksctl.io/nodegroup-name", "ip-1", "eksctl-prod-nodegroup-web-NodeGroup-1AB2C"),
        ("agentpool", "aks-web-12345678-vmss00000a", "aks-web-12345678-vmss"),
        ("agentpool", "renamed", "aks-web-12345678-vmss"),
        ("agentpool", "aksweb000001", "aksweb"),
        ("kops.k8s.io/instancegroup", "i-0abc", "web.prod.example.com"),
        ("kops.k8s.io/instancegroup", "x", "zones/z-b/instanceGroups/b-web-prod-k8s-local"),
        ("nodepool", "web-node-1a2b3c", "web"),
    ],
)
def test_a_group_is_matched_as_its_provider_names_it(label, node, group):
    w = World()
    w.node(node, pool=None, labels={label: "web"})
    w.node("other", pool=None, labels={label: "web2"})
    status(w, (group, 1, 0))
    found = pools(w)
    assert groups(found["web"]) == [([node], 0)]
    assert (found["web2"].mode, found["web2"].autoscaled) == (Mode.SPREAD, False)


def test_an_exact_name_comes_before_a_pattern():
    w = World()
    w.node("a", pool="aks-web-1-vmss")
    w.node("b", pool="web")
    status(w, ("aks-web-1-vmss", 1, 0))
    assert [name for name, pool in pools(w).items() if pool.autoscaled] == ["aks-web-1-vmss"]


def test_openshift_workers_outside_an_autoscaled_machine_set_are_kept():
    w = World()
    for node, machine in {"a": "east-x1", "b": "east-x2", "c": "west-y1"}.items():
        link = {"machine.openshift.io/machine": f"openshift-machine-api/prod-{machine}"}
        w.node(node, pool=None, labels=OPENSHIFT | {ROLE + "worker": ""}, annotations=link)
    status(w, ("MachineSet/openshift-machine-api/prod-east", 2, 1))
    assert groups(pools(w)["worker"]) == [(["a", "b"], 1), (["c"], 1)]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ([("asg-z-b", 1, 1), ("asg-z-a", 2, 0)], [(["a", "b"], 0), (["c"], 1)]),
        ([("one", 1, 1), ("two", 2, 0)], [(["a", "b"], 0), (["c"], 1)]),
        ([("one", 1, 1), ("two", 1, 1), ("three", 1, 0)], [(["a", "b", "c"], 2)]),
    ],
    ids=["by-name", "by-size", "together"],
)
def test_several_groups_of_a_pool_are_shared_out_by_zone(listed, expected):
    w = World()
    w.nodes("a", "b", zone="z-a")
    w.node("c", zone="z-b")
    status(w, *listed)
    assert groups(pools(w, own(groups=tuple(g[0] for g in listed)))["default"]) == expected


@pytest.mark.parametrize(
    ("node", "why"),
    [
        ({"cordoned": True}, "cordoned"),
        ({"taints": [DELETING]}, "being deleted"),
        ({"taints": ["karpenter.sh/disrupted:NoSchedule"]}, "being deleted"),
        ({"taints": [OURS], "cordoned": True}, "cordoned"),
        ({"taints": [DELETING, OURS], "cordoned": True}, None),
        ({"taints": ["DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule"]}, None),
        ({"ready": False}, None),
    ],
)
def test_what_others_do_to_one_node_pauses_its_pool(node, why):
    paused = pools(three(**node))["default"].paused
    assert why in paused if why else not paused


@pytest.mark.parametrize(("age", "paused"), [("5h", True), ("7h", False)])
def test_a_forgotten_cordon_pauses_nothing(age, paused):
    w = three(cordoned=True)
    w.get("Node", "c")["spec"]["taints"][0]["timeAdded"] = w.ago(age)
    assert bool(pools(w)["default"].paused) == paused


@pytest.mark.parametrize("field", ["kubeletVersion", "osImage"])
@pytest.mark.parametrize(
    ("age", "version", "paused"), [("19m", "2", True), ("21m", "2", False), ("1m", "1", False)]
)
def test_the_gaps_of_a_rolling_upgrade_are_covered(field, age, version, paused):
    w = three(age=age)
    for node, own_version in zip(w.all("Node"), ["1", "1", version], strict=True):
        node["status"]["nodeInfo"] = {field: own_version}
    assert bool(pools(w)["default"].paused) == paused


@pytest.mark.parametrize(("healthy", "paused"), [(10, True), (100, False)])
def test_two_unready_nodes_are_trouble_only_in_a_small_pool(healthy, paused):
    w = World()
    w.nodes(*map(str, range(healthy)))
    w.nodes("x", "y", ready=False)
    assert bool(pools(w)["default"].paused) == paused

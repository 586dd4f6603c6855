"""Objects that real clusters hold and tidy examples do not."""

import pytest

from rebalancer.policy.schema import Goal
from testbed.outcomes import run_once, settle
from testbed.placement import prefers, requires
from testbed.shapes import clone, owner_reference, pod_template
from testbed.world import HOST, World

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
FOREIGN = [{OS: "windows"}, {ARCH: "arm64"}]
EVICTS = {"maxSurge": 0, "maxUnavailable": 1}


def retiring(**second):
    w = World()
    w.node("n1", taints=["retired=yes"])
    w.node("n2", **second)
    return w


def parent(kind, api_version):
    meta = {"name": "x", "uid": "uid-of-x"}
    return [owner_reference({"apiVersion": api_version, "kind": kind, "metadata": meta})]


@pytest.mark.parametrize("controlled", [False, True])
def test_old_replica_set_that_selects_no_hash_would_delete_a_detached_pod(controlled):
    w = retiring()
    deployment = w.deployment("x", ["n1"])
    old = w.replicaset("old", [], labels={"app": "x"})
    if controlled:  # as a Deployment does with the bare ReplicaSet that it succeeds
        old["metadata"]["ownerReferences"] = [owner_reference(deployment)]
    result = settle(w)
    assert result.moves == []
    assert "ReplicaSet old would adopt it" in result.text


@pytest.mark.parametrize(("older", "reasons"), [(0, set()), (1, {"rollout"})])
def test_deployment_config_with_two_active_controllers_is_in_a_rollout(older, reasons):
    w = retiring()
    for name, homes in (("x-2", ["n1", "n2"]), ("x-1", ["n2"] * older)):
        template = pod_template(name)
        controller = w.make(
            "v1",
            "ReplicationController",
            name,
            "apps",
            meta={"ownerReferences": parent("DeploymentConfig", "apps.openshift.io/v1")},
            spec={"replicas": len(homes), "selector": {"app": name}, "template": template},
        )
        for number, node in enumerate(homes):
            w.pod(f"{name}-{number}", node, owner=controller, labels={"app": name})
    result = settle(w)
    assert (result.reasons, len(result.moves)) == (reasons, 1 - older)


def test_webhooks_node_selector_is_expected_on_an_argo_rollouts_new_pod_too():
    w = retiring()
    w.node("full", cpu="100m", labels={"team": "a"})
    w.get("Node", "n1")["metadata"]["labels"]["team"] = "a"
    replica_set = w.replicaset("x", ["n1", "full"])
    replica_set["metadata"]["ownerReferences"] = parent("Rollout", "argoproj.io/v1alpha1")
    replica_set["spec"]["template"] = clone(replica_set["spec"]["template"])
    for pod in w.pods("x"):
        pod["spec"]["nodeSelector"] = {"team": "a"}
    result = run_once(w)
    assert (result.moves, result.reasons) == ([], {"no-fit"})


@pytest.mark.parametrize("labels", FOREIGN, ids=str)
def test_pod_is_not_sent_where_its_image_may_not_run(labels):
    w = retiring(labels=labels)
    w.node("full", cpu="100m")
    w.deployment("x", ["n1", "full"], strategy=EVICTS)
    result = settle(w)
    assert result.moves == []
    assert "another operating system or architecture" in result.text


@pytest.mark.parametrize("labels", FOREIGN, ids=str)
def test_pod_is_steered_off_an_empty_node_of_another_platform(labels):
    w = retiring(labels=labels, cpu=64, memory=256)
    w.node("n3", cpu=1)
    w.deployment("x", ["n1"], cpu=0.5)
    assert settle(w).moves == [("x", "n1", "n3")]


def test_nodes_of_another_platform_are_no_room_to_pack_into():
    w = World()
    w.node("linux")
    w.node("windows", pool="windows", labels={OS: "windows"})
    w.deployment("x", ["linux"])
    w.autoscaler(default=0)
    result = settle(w)
    assert (result.moves, result.held) == ([], [])


@pytest.mark.parametrize(
    ("homes", "options"),
    [
        (["n1", "n2"], {}),
        (["n1"], prefers(ARCH, "arm64")),
        (["n1"], requires(ARCH, "amd64", "arm64")),
        (["n1"], {"tolerations": [{"key": ARCH, "operator": "Exists"}]}),
        (["n1"], {"nodeSelector": {HOST: "n2"}}),
    ],
    ids=["a-replica-runs-there", "preferred", "allowed", "tolerated", "nowhere-else"],
)
def test_pod_that_is_known_to_suit_another_architecture_goes_there(homes, options):
    w = retiring(labels={ARCH: "arm64"})
    w.deployment("x", homes, **options)
    assert settle(w).moves == [("x", "n1", "n2")]


def test_virtual_node_is_no_room_to_pack_into():
    w = World()
    w.node("real")
    w.node("aci", pool=None, cpu=10_000, memory=4096, labels={"type": "virtual-kubelet"})
    w.deployment("x", ["real"])
    w.autoscaler(default=0)
    assert settle(w).moves == []


@pytest.mark.parametrize(
    "taint",
    [
        "eks.amazonaws.com/nodegroup=unschedulable:NoSchedule",
        "node.gke.io/balloon-pod-resize=true:NoSchedule",
        "cni.istio.io/not-ready:NoSchedule",
    ],
)
def test_taint_that_the_platform_will_deal_with_is_no_reason_to_leave(taint):
    w = World()
    w.node("n1", taints=[taint])
    w.node("n2")
    w.deployment("x", ["n1"])
    assert settle(w).moves == []


@pytest.mark.parametrize(
    "other",
    [None, {"ready": False}, {"taints": ["ToBeDeletedByClusterAutoscaler=1:NoSchedule"]}],
    ids=["gone", "not-ready", "being-deleted"],
)
def test_replica_on_a_node_that_is_lost_covers_for_no_one(other):
    w = retiring()
    if other:
        w.node("n3", pool="spot", **other)
    w.deployment("x", ["n1", "n3"], strategy=EVICTS)
    result = settle(w, only={Goal.RULES})
    assert (result.moves, result.reasons) == ([], {"short"})


@pytest.mark.parametrize(
    ("ready", "order", "moves"),
    [(1, "OrderedReady", 1), (0, "OrderedReady", 0), (0, "Parallel", 1)],
)
def test_unready_stateful_pod_goes_only_if_it_would_be_made_again(ready, order, moves):
    w = retiring()
    w.statefulset("x", ["n2", "n1"], ready=ready, spec={"podManagementPolicy": order})
    assert len(run_once(w).moves) == moves


def test_disk_that_many_nodes_may_only_read_rules_out_a_surge():
    w = retiring()
    for half in w.volume("data"):
        half["spec"]["accessModes"] = ["ReadWriteOnce", "ReadOnlyMany"]
    w.deployment("x", ["n1"], claims=["data"])
    assert settle(w).reasons == {"downtime"}


@pytest.mark.parametrize("sizes", [[], [{}], [{}, {"cpu": "0", "memory": "0", "pods": "0"}]])
def test_nodes_that_are_missing_or_have_no_size(sizes):
    w = World()
    for number, size in enumerate(sizes):
        w.node(f"n{number}")["status"]["allocatable"] = size
    w.deployment("x", ["n0", "n0", None])
    w.deployment("y", ["n0", "n0"])
    w.pod("bare", "gone")
    w.autoscaler(default=0)
    assert run_once(w).moves == []

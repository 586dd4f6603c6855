"""The test cluster must tell the truth, or every other live test proves nothing."""

import pytest

from testbed.api import Api, ApiError
from testbed.cluster import most_allocated
from testbed.shapes import is_ready
from testbed.world import World


def one_of_everything():
    w = World()
    w.nodes("n1", "n2", zone="a")
    w.node("n3", cordoned=True)
    w.deployment("web", on=["n1", "n1", "n2"], ready=2)
    w.deployment("lone", on=["n1"], strategy="Recreate")
    w.replicaset("plain", on=["n2"])
    w.volume("data", zone="a")
    w.statefulset("db", on=["n1", "n2"], claims=["data"])
    w.daemonset("proxy")
    w.job("batch", on=["n1"])
    w.pod("bare", on="n2")
    w.pdb("web", maxUnavailable="50%")
    w.pdb("db", minAvailable=1)
    w.pdb("lone", minAvailable="1%")
    w.pdb("batch", maxUnavailable=1)
    w.hpa("web", 2, 5)
    w.service("web")
    w.quota({"pods": "100"})
    w.limit_range(defaultRequest={"cpu": "100m"})
    w.csi_node("n1", 3)
    w.priority_class("high", 1000)
    w.autoscaler(default=1)
    return w


def test_real_controllers_agree_with_a_built_world(cluster):
    w = one_of_everything()
    cluster.load(w)
    cluster.settle()

    assert {p["metadata"]["uid"] for p in cluster.pods()} == {
        p["metadata"]["uid"] for p in w.pods()
    }
    for built in w.objects:
        live = cluster.api.get(built)
        assert live["metadata"]["creationTimestamp"] == built["metadata"]["creationTimestamp"]
        counts = {k: v for k, v in built.get("status", {}).items() if isinstance(v, int)}
        assert {k: live["status"].get(k, 0) for k in counts} == counts, built["kind"]


def test_the_record_tells_evictions_deletions_and_outages_apart(cluster):
    w = World()
    w.node("n1", cordoned=True)
    w.node("n2")
    w.deployment("web", on=["n1", "n1"])
    w.deployment("lone", on=["n1"])
    w.deployment("never-ready", on=["n1"])
    w.deployment("huge", on=["n1"], cpu=5)
    for _ in range(2):  # the same uids and names come back after a wipe
        cluster.load(w)
        evicted = [w.pods(app)[0] for app in ("web", "never-ready", "huge")]
        for pod in evicted:
            cluster.api.evict(pod)
        cluster.api.delete(w.pods("lone")[0])
        cluster.wait_for(lambda: len(cluster.record.landings) == 3 and cluster.record.unschedulable)
        cluster.settle()

        record = cluster.record
        assert cluster.homes("web") == ["n1", "n2"]
        assert record.disruptions == {"web": 1, "lone": 1, "never-ready": 1, "huge": 1}
        assert record.outages == {"lone", "never-ready", "huge"}
        assert record.lowest_ready == {"web": 1, "lone": 0, "never-ready": 0, "huge": 0}
        assert record.evicted == [pod["metadata"]["name"] for pod in evicted]
        assert record.not_by_eviction == [w.pods("lone")[0]["metadata"]["name"]]
        assert [name.split("-")[0] for name in record.unschedulable] == ["huge"]
        assert {landing.node for landing in record.landings} == {"n2"}
        assert [is_ready(pod) for pod in cluster.pods("lone")] == [True]
        assert [is_ready(pod) for pod in cluster.pods("never-ready")] == [False]


def test_a_reset_leaves_nothing_behind(cluster):
    w = one_of_everything()
    w.namespace("kube-system", annotations={"left": "over"})
    cluster.load(w, controllers=False)
    cluster.kubectl("create", "configmap", "extra")
    assert cluster.writes() == [("create", "configmaps", "extra", 201)]

    cluster.reset()

    assert cluster.pods() == cluster.api.items("/api/v1/nodes") == cluster.writes() == []
    assert cluster.api.items("/api/v1/namespaces/default/configmaps") == []
    assert "annotations" not in cluster.api.get("/api/v1/namespaces/kube-system")["metadata"]


def test_a_service_account_has_only_the_rights_it_is_given(cluster):
    api = Api(cluster.plane.port, cluster.token_for("default/reader"), cluster.plane.ca)
    with pytest.raises(ApiError, match="403"):
        api.items("/api/v1/pods")


def test_a_packing_scheduler_and_the_kubelets_outlive_an_api_server_restart(cluster):
    w = World()
    w.nodes("n1", "n2")
    w.pod("ballast", on="n2", cpu=2, memory="8Gi")
    cluster.load(w, controllers=False, kubelets=True)
    cluster.restart_apiserver()
    cluster.plane.start_scheduler(most_allocated())
    cluster.api.create(World().pod("new"))

    cluster.wait_for(lambda: cluster.record.ready["new"])
    assert cluster.homes("new") == ["n2"]


def test_admission_plugins_and_policies_apply_until_the_next_reset(cluster):
    w = World()
    annotations = {
        "scheduler.alpha.kubernetes.io/node-selector": "pool=a",
        "scheduler.alpha.kubernetes.io/defaultTolerations": '[{"key": "spot"}]',
    }
    w.namespace("apps", annotations=annotations)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [{"expression": "object.metadata.name != 'banned'"}],
    }
    binding = {"policyName": "names", "validationActions": ["Deny"]}
    version = "admissionregistration.k8s.io/v1"
    w.make(version, "ValidatingAdmissionPolicy", "names", spec=policy)
    w.make(version, "ValidatingAdmissionPolicyBinding", "names", spec=binding)
    cluster.load(w, controllers=False)

    def is_banned():
        try:
            cluster.api.create(World().pod("banned", namespace="default"), dry_run=True)
        except ApiError as error:
            return error.status == 422
        return False

    admitted = cluster.api.create(World().pod("allowed"))["spec"]
    assert admitted["nodeSelector"] == {"pool": "a"}
    assert {"key": "spot"} in admitted["tolerations"]
    cluster.wait_for(is_banned)
    cluster.reset()
    assert not is_banned()

"""The chart on a real control plane that refuses writes in kube-system, as GKE Autopilot does."""

import json

import pytest

from testbed.chart import ACCOUNT, CHART, container_args, helm, pod_specs
from testbed.proxy import FaultProxy
from testbed.world import World

REFUSAL = "kube-system is managed"
SUSPENDED = {"cronJob": {"suspend": True}}


def refusal(cluster, namespace, **options):
    probe = ("-n", namespace, "create", "configmap", "probe", "--dry-run=server")
    return cluster.kubectl(*probe, check=False, **options).stderr


@pytest.fixture
def closed(cluster):
    """Node c can be freed. Node d could be too, by a hand-over and a surge in kube-system."""
    world = World()
    world.nodes("a", "b", "c", "d")
    world.pod("anchor-a", "a", cpu=2)
    world.pod("anchor-b", "b", cpu=2)
    world.deployment("web", ["a", "b", "c"], strategy={"maxUnavailable": 1})
    world.deployment("lone", ["c"])
    world.deployment("dns", ["a", "d"], namespace="kube-system")
    world.deployment("metrics", ["d"], namespace="kube-system")
    world.autoscaler(default=1)
    cluster.load(world)
    cluster.kubectl("create", "namespace", "rebalancer")

    admin = cluster.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}").stdout
    users = [admin, "system:serviceaccount:rebalancer:rebalancer"]
    everything = {key: ["*"] for key in ("apiGroups", "apiVersions", "operations")}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [everything | {"resources": ["*/*"]}]},
            "matchConditions": [
                {"name": "customers", "expression": f"request.userInfo.username in {users}"}
            ],
            "validations": [
                {
                    "expression": "request.?namespace.orValue('') != 'kube-system'",
                    "message": REFUSAL,
                }
            ],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "closed", "validationActions": ["Deny"]},
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "closed"}}
    objects = "".join(json.dumps(common | {"kind": k, "spec": s}) for k, s in specs.items())
    cluster.kubectl("create", "-f", "-", input=objects)
    cluster.wait_for(lambda: REFUSAL in refusal(cluster, "kube-system"), what="the closing")
    yield cluster
    cluster.kubectl("delete", "-f", "-", input=objects)
    cluster.wait_for(lambda: not refusal(cluster, "kube-system"), what="the opening")


def test_one_value_installs_it_and_a_run_writes_nothing_in_kube_system(closed, tmp_path):
    def install(**values):
        command = ("upgrade", "--install", "rebalancer", CHART)
        return helm(*command, values=SUSPENDED | values, cluster=closed)

    with pytest.raises(ChildProcessError, match=REFUSAL):
        install()
    helm("uninstall", "rebalancer", "--no-hooks", cluster=closed)
    notes = install(kubeSystemClosed=True)
    assert "kubectl -n rebalancer create configmap rebalancer-pause" in notes
    account = closed.kubeconfig_for(ACCOUNT)
    closed.wait_for(
        lambda: "only its own" in refusal(closed, "rebalancer", kubeconfig=account),
        what="the admission policy",
    )

    cronjob = closed.api.get("/apis/batch/v1/namespaces/rebalancer/cronjobs/rebalancer")
    args = container_args(closed, pod_specs([cronjob])["CronJob"], tmp_path)
    with FaultProxy(account) as proxy:
        done = closed.rebalancer(*args, "-o", "json", kubeconfig=proxy.kubeconfig)
    assert done.returncode == 0, done.stderr
    assert {result["outcome"] for result in json.loads(done.stdout)["moves"]} == {"done"}
    assert "c" not in closed.homes("web") + closed.homes("lone")
    assert [call for call in proxy.writes if "kube-system" in call.path] == []
    assert [call for call in proxy.calls if call.status in (403, 422)] == []
    closed.kubectl("-n", "rebalancer", "get", "lease/rebalancer", "configmap/rebalancer-memory")

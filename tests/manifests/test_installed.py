"""The chart and the kustomize bases on a real control plane.

No container can run there, so each container's command is run as a process, with the mounted
policy and the token of its service account.
"""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from manifests.generate import KINDS
from testbed import runs
from testbed.admission import deny
from testbed.chart import (
    ACCOUNT,
    ROOT,
    container_args,
    grants,
    helm,
    install,
    pod_specs,
    render,
    wait_until_confined,
)
from testbed.monitoring import total
from testbed.proxy import Fault, FaultProxy
from testbed.tools import tool
from testbed.world import World

PODS = "/api/v1/namespaces/rebalancer/pods"
CRONJOB = "/apis/batch/v1/namespaces/rebalancer/cronjobs/rebalancer"
BUDGETS = "/apis/policy/v1/poddisruptionbudgets"
SUSPENDED = {"cronJob": {"suspend": True}}
VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


def work_for_every_method():
    """Node c can be freed: by an eviction, a surge and a hand-over, steered away from it."""
    world = World()
    world.nodes("a", "b", "c")
    world.pod("anchor-a", "a", cpu=2)
    world.pod("anchor-b", "b", cpu=2)
    world.deployment("web", ["a", "b", "c", "c"], strategy={"maxSurge": 0, "maxUnavailable": 1})
    world.deployment("lone", ["c"])
    world.deployment("dns", ["a", "c"], namespace="kube-system")
    world.autoscaler(default=1)
    return world


def cronjob_args(cluster, folder):
    cronjob = cluster.api.get(CRONJOB)
    return container_args(cluster, pod_specs([cronjob])["CronJob"], folder)


def right_used(call):
    """The verb and resource that RBAC checks for a request."""
    parts = call.path.split("/")[3 if call.path.startswith("/api/") else 4 :]
    resource, *rest = parts[2:] if parts[0] == "namespaces" and parts[2:] else parts
    verb = VERBS[call.method] if rest or call.is_write else "watch" if call.is_watch else "list"
    return verb, "/".join([resource, *rest[1:]])


def leftovers(cluster):
    tainted = [n for n in cluster.api.items("/api/v1/nodes") if n["spec"].get("taints")]
    detached = [
        p for p in cluster.pods() if "rebalancer/detached" in p["metadata"].get("annotations", ())
    ]
    return [obj["kind"] for obj in (*tainted, *detached, *cluster.api.items(BUDGETS))]


def test_the_cronjob_uses_every_method_and_every_right_and_uninstalls_cleanly(cluster, tmp_path):
    cluster.load(work_for_every_method())
    account = install(cluster, **SUSPENDED)
    with FaultProxy(account) as proxy:
        # A node is read only after a write has failed.
        proxy.inject(Fault.ERROR, lambda call: call.path == "/api/v1/nodes/c" and call.is_write)
        args = cronjob_args(cluster, tmp_path)
        more = ("-o", "json", "--metrics-file", tmp_path / "run.prom")
        done = cluster.rebalancer(*args, *more, kubeconfig=proxy.kubeconfig)
        assert done.returncode == 0, done.stderr
        moves = json.loads(done.stdout)["moves"]
        assert {result["outcome"] for result in moves} == {"done"}
        assert {result["move"]["method"] for result in moves} == {"evict", "surge"}
        # Node c is the emptiest, so the scheduler avoids it only because it was tainted first.
        assert next(c for c in proxy.writes if c.method == "PATCH").path == "/api/v1/nodes/c"
        assert "c" not in cluster.homes("web") + cluster.homes("lone")
        assert leftovers(cluster) == ["Node", "PodDisruptionBudget"]
        assert not cluster.record.outages
        metrics = (tmp_path / "run.prom").read_text()
        assert total(metrics, "last_run_moves", result="done") == len(moves)
        assert total(metrics, "marks") == 2

        with ThreadPoolExecutor() as pool:
            uninstall = pool.submit(
                helm, "uninstall", "rebalancer", "--timeout=90s", cluster=cluster
            )
            (hook,) = cluster.wait_for(lambda: cluster.api.items(PODS), what="the hook's pod")
            cluster.kubectl("-n", "kube-system", "get", "configmap", "rebalancer-pause")
            hook_args = container_args(cluster, hook["spec"], tmp_path)
            cleanup = cluster.rebalancer(*hook_args, kubeconfig=proxy.kubeconfig)
            cluster.settle()
            status = {"status": {"phase": "Succeeded"}}
            cluster.api.patch(f"{PODS}/{hook['metadata']['name']}/status", status)
            uninstall.result()
        assert cleanup.returncode == 0, cleanup.stderr

    assert leftovers(cluster) == []
    assert "rebalancer-pause" not in cluster.kubectl("get", "configmaps", "-A").stdout
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies"
    assert "rebalancer" not in cluster.kubectl("get", kinds, "-A").stdout

    calls = [
        call
        for call in proxy.calls
        if call.path.count("/") > (2 if call.path.startswith("/api/") else 3)
    ]
    assert [call for call in calls if call.status == 403] == []
    read = {
        (verb, resource) for verb, _, resource, _ in grants(render(kind="Deployment", dryRun=True))
    }
    granted = {(verb, resource) for verb, _, resource, _ in grants(render())}
    everyones = {("create", "selfsubjectaccessreviews")}
    for_a_refused_pod = {("list", "events")}  # the next test needs it
    assert {*map(right_used, calls)} - read - everyones == granted - read - for_a_refused_pod


def test_the_account_learns_from_events_why_a_stateful_pod_was_refused(cluster, tmp_path):
    world = runs.with_tainted_node()
    world.statefulset("stateful", on=["old", "new"])
    cluster.load(world)
    account = install(cluster, **SUSPENDED)
    deny(cluster, "pods", "false", ("-n", "apps", "run", "probe", "--image=probe"))
    done = cluster.rebalancer(*cronjob_args(cluster, tmp_path), "-o", "json", kubeconfig=account)
    (result,) = json.loads(done.stdout)["moves"]
    assert "the platform says no" in result["detail"]


def test_the_read_only_role_serves_a_dry_run_and_an_audit(cluster, tmp_path):
    cluster.load(work_for_every_method(), controllers=False)
    account = install(cluster, dryRun=True, **SUSPENDED)
    cluster.wait_for(
        lambda: not cluster.kubectl("get", "nodes", kubeconfig=account, check=False).returncode
    )
    before = len(cluster.writes())
    more = ("-o", "json", "--metrics-file", tmp_path / "plan.prom")
    plan = cluster.rebalancer(*cronjob_args(cluster, tmp_path), *more, kubeconfig=account)
    assert plan.returncode == 0, plan.stderr
    moves = json.loads(plan.stdout)["moves"]
    assert total((tmp_path / "plan.prom").read_text(), "planned_moves") == len(moves) > 0
    audit = cluster.rebalancer("audit", "-o", "json", kubeconfig=account)
    assert json.loads(audit.stdout) | {"created": ""} == json.loads(
        cluster.rebalancer("audit", "-o", "json").stdout
    ) | {"created": ""}
    assert cluster.writes()[before:] == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_kustomize_base_applies_and_its_pods_pass_restricted_pod_security(cluster, kind):
    cluster.load(World())
    base = ROOT / "manifests/kustomize" / kind.lower()
    built = subprocess.check_output([tool("kustomize"), "build", base], text=True)
    assert cluster.kubectl("apply", "--validate=strict", "-f", "-", input=built).stderr == ""
    wait_until_confined(cluster, cluster.kubeconfig_for(ACCOUNT))
    if kind == "CronJob":
        cluster.kubectl("-n", "rebalancer", "create", "job", "now", "--from=cronjob/rebalancer")
    cluster.wait_for(lambda: cluster.api.items(PODS), what="a pod")

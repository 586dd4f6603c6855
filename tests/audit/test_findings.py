import shlex
from dataclasses import replace

import pytest

from rebalancer.audit.audit import audit
from rebalancer.audit.catalogue import CHECKS
from rebalancer.audit.findings import Severity
from rebalancer.cluster.marks import SILENCE
from rebalancer.policy.schema import Audit, Policy
from rebalancer.scheduler.admission import DEFAULT_TOLERATIONS, NODE_SELECTOR
from testbed.audit_cases import CASES, stage
from testbed.world import World

BY_NAME = {case.name: case for case in CASES}


def run(w, policy=None, **changes):
    return audit(replace(w.snapshot(), **changes), policy or Policy(), w.now)


def found(*args, **changes):
    return [(finding.id, finding.subject) for finding in run(*args, **changes).findings]


def staged(name):
    return stage([BY_NAME[name]])[:2]


def test_every_finding_has_a_case():
    assert {case.finding for case in CASES} == CHECKS.keys()


@pytest.mark.parametrize("case", CASES, ids=BY_NAME)
def test_a_cluster_shows_the_finding_and_its_twin_shows_nothing(case):
    w, policy, (subject,) = stage([case])
    assert (case.finding, subject) in found(w, policy)
    assert found(*stage([case], sick=False)[:2]) == []


def test_the_result_does_not_depend_on_the_order_of_objects():
    w, policy, _ = stage(CASES)
    snapshot = w.snapshot()
    backwards = type(snapshot).from_objects(reversed(w.objects))
    result = audit(snapshot, policy, w.now)
    assert result == audit(backwards, policy, w.now)
    ranks = [finding.severity.rank for finding in result.findings]
    assert ranks == sorted(ranks, reverse=True)


def test_fail_on_counts_graver_findings_too():
    result = run(*staged("one-node"))
    assert [result.reaches(severity) for severity in Severity] == [True, True, False]


@pytest.mark.parametrize(
    ("pattern", "silenced"),
    [
        ("pdb-never-allows", 1),
        ("pdb-*", 1),
        ("pdb-never-allows:lone-replica/*", 1),
        ("pdb-never-allows:other/*", 0),
        ("pdb-overlap", 0),
    ],
)
def test_the_policy_silences(pattern, silenced):
    result = run(staged("lone-replica")[0], Policy(audit=Audit((pattern,))))
    assert (result.silenced, len(result.findings), result.notes) == (silenced, 1 - silenced, [])


def test_a_silence_that_names_no_finding_is_pointed_out():
    assert "'pdb-never'" in run(World(), Policy(audit=Audit(("pdb-never",)))).notes[0]


@pytest.mark.parametrize(
    ("case", "kind", "name"),
    [
        ("lone-replica", "PodDisruptionBudget", "web"),
        ("lone-replica", "Namespace", "lone-replica"),
        ("one-node", "Deployment", "web"),
        ("windows-agent", "DaemonSet", "agent"),
        ("bare-pod", "Node", "bare-pod-a"),
        ("high-minimum", "Node", "high-minimum-c"),
        ("untainted", "Namespace", "untainted"),
    ],
)
def test_an_annotation_silences(case, kind, name):
    w, policy = staged(case)
    w.get(kind, name)["metadata"]["annotations"][SILENCE] = f"other, {BY_NAME[case].finding}"
    result = run(w, policy)
    assert (result.silenced, result.findings) == (1, [])


def test_a_check_that_lacks_a_kind_is_skipped_and_says_so():
    w, policy = staged("csi-driver")
    missing = frozenset({"PersistentVolume", "StatefulSet"})
    assert len(found(w, policy, missing=missing)) == 1  # no pod hints that there are any
    w.pod("user", "csi-driver-a", namespace="csi-driver", claims=["data"])
    result = run(w, policy, missing=missing)
    assert result.findings == []
    assert "daemonset-unused-csi-driver" in result.notes[0]


def test_a_hostile_name_stays_one_word_of_a_command():
    w, name = World(), "x'; touch $(id) `id` \"y"
    w.pdb("nothing", name=name)
    (finding,) = run(w).findings
    assert f"poddisruptionbudget/{name}" in shlex.split(finding.fix.commands[0])


def test_the_share_that_daemon_sets_reserve_is_given_for_every_pool():
    w = World()
    w.node("small", pool="small", cpu=2, memory=4)
    w.node("large", pool="large", cpu=8, memory=32)
    w.daemonset("logs", cpu=0.2, memory=1)
    rows = [(row.pool, row.daemon_sets, row.cpu, row.memory) for row in run(w).overhead]
    assert rows == [("large", 1, 2.5, 3.1), ("small", 1, 10, 25)]


def test_openshifts_default_selector_keeps_an_agent_off_the_infra_nodes():
    w = World()
    for name, role in {"w1": "worker", "i1": "infra"}.items():
        labels = {"node.openshift.io/os_id": "rhcos", f"node-role.kubernetes.io/{role}": ""}
        w.node(name, pool=None, labels=labels)
    default = {"defaultNodeSelector": "node-role.kubernetes.io/worker="}
    w.make("config.openshift.io/v1", "Scheduler", "cluster", spec=default)
    w.daemonset("agent", ["w1"], namespace="discovery")
    (finding,) = run(w).findings
    assert "Not covered: i1" in finding.evidence
    assert finding.fix.commands == (
        "kubectl annotate namespace/discovery openshift.io/node-selector= --overwrite",
    )
    w.namespace("discovery", annotations={"openshift.io/node-selector": ""})
    assert found(w) == []


def test_the_fix_for_a_managed_driver_is_the_providers():
    w, driver = World(), "filestore.csi.storage.gke.io"
    w.node("n")
    w.csi_node("n", None, driver)
    socket = {"name": "socket", "hostPath": {"path": f"/var/lib/kubelet/plugins/{driver}/"}}
    node = w.daemonset("filestore", container={"name": "csi-driver-registrar"}, volumes=[socket])
    node["metadata"]["labels"]["addonmanager.kubernetes.io/mode"] = "Reconcile"
    (finding,) = run(w).findings
    assert finding.fix.summary.startswith("GKE manages")
    assert finding.fix.commands[0].startswith("gcloud ")


def test_a_pool_at_zero_may_be_what_a_daemon_set_waits_for():
    w = World()
    w.node("n")
    w.daemonset("tuner", namespace="apps", nodeSelector={"disk": "nvme"})
    assert len(found(w)) == 1
    w.autoscaler(nvme=0)
    assert found(w) == []


def test_a_cordon_is_no_fault_of_a_namespace():
    w, policy, _ = stage([BY_NAME["untolerated"]], sick=False)
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    w.get("Node", "untolerated-a")["spec"]["taints"].append(taint)
    assert found(w, policy) == []


@pytest.mark.parametrize("key", [NODE_SELECTOR, DEFAULT_TOLERATIONS])
def test_a_malformed_annotation_is_a_finding(key):
    w = World()
    w.namespace("apps", annotations={key: "tier in (web"})
    assert found(w) == [("namespace-annotation-malformed", "Namespace/apps")]


@pytest.mark.parametrize(("version", "blocked"), [((1, 32), True), ((1, 33), False)])
def test_newer_autoscalers_drain_an_old_system_pod(version, blocked):
    w, policy = staged("system-pod")
    w.pods("resolver")[0]["metadata"]["creationTimestamp"] = w.ago("2h")
    assert bool(found(w, policy, version=version)) == blocked


@pytest.mark.parametrize(("age", "blocked"), [("5m", False), ("1d", True)])
def test_a_spent_budget_blocks_only_once_it_has_lasted(age, blocked):
    w = World()
    w.nodes("a", "b")
    w.deployment("web", ["a", "b"], ready=1, age=age)
    w.pdb("web", maxUnavailable=1)
    w.autoscaler(default=1)
    assert bool(found(w)) == blocked

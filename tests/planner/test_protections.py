"""Each protection keeps a pod that would otherwise move, and says so, until it is lifted."""

from dataclasses import replace
from datetime import timedelta

import pytest

from rebalancer.cluster.memory import Landing, Memory, Subject
from rebalancer.errors import InputError
from testbed.outcomes import outcome, policy_of, run_once, settle
from testbed.placement import prefers
from testbed.world import HOST, World

ALLOW, PROTECT = "rebalancer/allow", "rebalancer/protect"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DESCHEDULER = "descheduler.alpha.kubernetes.io/"
DRAWN = prefers(HOST, "n2")  # a lesser goal than a hard rule


def two_nodes(**first):
    w = World()
    w.node("n1", **first)
    w.node("n2")
    return w


def lone(**options):
    return lambda w, **more: w.deployment("x", ["n1"], **options, **more)


def pair(kind="deployment", **options):
    return lambda w, **more: getattr(w, kind)("x", ["n1", "n2"], **options, **more)


def mounting(path, *, read_only=False, **source):
    mount = {"name": "v", "mountPath": path, "readOnly": read_only}
    return {"volumes": [{"name": "v", **source}], "container": {"volumeMounts": [mount]}}


def with_claim(w, **more):
    w.volume("data", access="ReadWriteMany")
    w.deployment("x", ["n1"], claims=["data"], **more)


def resizing(w, **more):
    w.deployment("x", ["n1"], **more)["spec"]["replicas"] = 2


LIFTABLE = {
    "safe-to-evict": (lone(annotations={SAFE: "false"}), "annotated"),
    "karpenter": (lone(annotations={"karpenter.sh/do-not-disrupt": "true"}), "annotated"),
    "descheduler": (lone(annotations={DESCHEDULER + "prefer-no-eviction": ""}), "annotated"),
    "ours": (lone(annotations={PROTECT: "true"}), "annotated"),
    "host-path": (pair(**mounting("/data", hostPath={"path": "/data"})), "local-data"),
    "lone-empty-dir": (lone(**mounting("/var/lib/db", emptyDir={})), "local-data"),
    "replicated-data": (pair(**mounting("/srv/uploads", emptyDir={})), "local-data"),
    "replicated-unsure": (pair(**mounting("/opt/x/y", emptyDir={})), "local-data"),
    "data-in-memory": (lone(**mounting("/data", emptyDir={"medium": "Memory"})), "local-data"),
    "catalog-is-no-log": (lone(**mounting("/catalog", emptyDir={})), "local-data"),
    "stateful-set": (pair("statefulset"), "stateful"),
    "claim": (with_claim, "stateful"),
    "kube-system": (lone(namespace="kube-system"), "system"),
    "critical": (lone(priorityClassName="system-cluster-critical"), "system"),
    "job": (pair("job"), "owner"),
    "resizing": (resizing, "rollout"),
    "short": (pair(ready=1), "short"),
    "young": (lone(age="4m"), "young"),
    "self": (lone(labels={"app.kubernetes.io/name": "rebalancer"}), "self"),
    "downtime": (lone(strategy="Recreate"), "downtime"),
}


@pytest.mark.parametrize("name", LIFTABLE)
def test_protection_holds_until_it_is_lifted(name):
    build, reason = LIFTABLE[name]
    build(w := two_nodes(), **DRAWN)
    kept = settle(w)
    assert (kept.moves, kept.reasons) == ([], {reason})
    assert kept.plan.refusals[0].reason.lifted_by == reason
    others = sorted({other for _, other in LIFTABLE.values()} - {reason})
    assert run_once(w, {"protections": {"lift": others}}).moves == []
    lift = [reason, "downtime"] if name == "short" else [reason]
    assert run_once(w, {"protections": {"lift": lift}}).moves == [("x", "n1", "n2")]
    w.pods("x")[0]["metadata"]["annotations"][ALLOW] = "bare, " + ", ".join(lift)
    assert run_once(w).moves == [("x", "n1", "n2")]


@pytest.mark.parametrize("name", LIFTABLE)
def test_only_stateful_and_system_pods_move_for_a_hard_rule(name):
    build, reason = LIFTABLE[name]
    build(w := two_nodes(taints=["retired=yes"]))
    result = settle(w)
    assert result.reasons == ({reason} - {"stateful", "system"})
    assert len(result.moves) == (not result.reasons)


UNPROTECTED = {
    "safe-to-evict": lone(annotations={SAFE: "true"}),
    "ours-false": lone(annotations={PROTECT: "false"}),
    "karpenter-false": lone(annotations={"karpenter.sh/do-not-evict": "false"}),
    "read-only-host-path": lone(**mounting("/certs", read_only=True, hostPath={"path": "/c"})),
    "memory": lone(**mounting("/dev/shm", emptyDir={"medium": "Memory"})),
    "replicated-empty-dir": pair(**mounting("/opt/x/cache", emptyDir={})),
    "declared-safe": lone(
        annotations={SAFE + "-local-volumes": "other,v"}, **mounting("/data", emptyDir={})
    ),
    "replica-set": pair("replicaset"),
    "old-enough": lone(age="6m"),
} | {
    path: lone(**mounting(path, emptyDir={}))
    for path in ("/tmp", "/var/cache/nginx", "/var/run", "/app/logs", "/home/app/.cache")
}


@pytest.mark.parametrize("name", UNPROTECTED)
def test_lookalike_is_not_protected(name):
    UNPROTECTED[name](w := two_nodes(), **DRAWN)
    assert settle(w).moves == [("x", "n1", "n2")]


def local_volume(w):
    w.volume("data", local_to="n1")
    w.deployment("x", ["n1"], claims=["data"])


def shared_disk(w):
    w.volume("data")
    w.deployment("x", ["n1", "n1"], claims=["data"])


def orphaned(w):
    w.replicaset("x", ["n1", "n2"])
    w.remove(w.get("ReplicaSet", "x"))


def budgets(*specs):
    def build(w):
        w.deployment("x", ["n1", "n2", "n2"])
        for number, spec in enumerate(specs):
            w.pdb("x", name=f"pdb{number}", **spec)

    return build


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        pytest.param(lambda w: w.pod("x", "n1"), "no-owner", id="bare"),
        pytest.param(orphaned, "no-owner", id="owner-gone"),
        pytest.param(local_volume, "no-fit", id="local-volume"),
        pytest.param(shared_disk, "no-fit", id="shared-disk"),
        pytest.param(budgets({"maxUnavailable": 0}), "budget", id="none-unavailable"),
        pytest.param(budgets({"maxUnavailable": "0%"}), "budget", id="no-per-cent"),
        pytest.param(budgets({"minAvailable": "100%"}), "budget", id="all-available"),
        pytest.param(budgets({"minAvailable": 4}), "budget", id="more-than-there-are"),
        pytest.param(budgets({"minAvailable": 1}, {"minAvailable": 1}), "budget-overlap", id="two"),
        pytest.param(lone(schedulerName="volcano"), "unpredictable", id="unknown-scheduler"),
    ],
)
def test_nothing_lifts_these(build, reason):
    build(w := two_nodes(taints=["retired=yes"]))
    assert settle(w).moves == []
    everything = ["bare", "daemon-set", "backoff", *{lift for _, lift in LIFTABLE.values()}]
    result = settle(w, {"protections": {"lift": everything}})
    assert (result.moves, result.reasons) == ([], {reason})


@pytest.mark.parametrize("kind", ["Deployment", "Namespace"])
def test_annotations_are_inherited_and_the_pods_own_win(kind):
    lone()(w := two_nodes(), **DRAWN)
    annotations = w.get(kind, "x" if kind == "Deployment" else "apps")["metadata"]["annotations"]
    annotations[PROTECT] = "true"
    assert settle(w).reasons == {"annotated"}
    annotations[ALLOW] = "annotated"
    assert len(settle(w).moves) == 1
    del annotations[ALLOW]
    w.pods("x")[0]["metadata"]["annotations"][PROTECT] = "false"
    assert len(settle(w).moves) == 1


@pytest.mark.parametrize(
    ("settings", "build", "named"),
    [
        ({"minAge": "2d"}, lone(), "may move in"),
        ({"minReplicas": 2}, lone(), "minReplicas"),
        ({"priorityBelow": 100}, lone(priority=100), "priorityBelow"),
        ({"priorityBelow": "high"}, lone(priority=1000), "priorityBelow"),
        ({"withoutBudget": True}, lone(), "withoutBudget"),
        ({"anyLocalStorage": True}, lone(**mounting("/tmp", emptyDir={})), "anyLocalStorage"),
        ({"claims": True}, with_claim, "claims"),
    ],
)
def test_policys_own_protections(settings, build, named):
    build(w := two_nodes(taints=["retired=yes"]))
    w.priority_class("high", 1000)
    assert len(settle(w).moves) == 1
    result = settle(w, {"protections": settings})
    assert result.moves == []
    assert named in result.text


def test_unknown_priority_class_is_bad_input():
    lone()(w := two_nodes(taints=["retired=yes"]))
    with pytest.raises(InputError, match="no PriorityClass 'hihg'"):
        settle(w, {"protections": {"priorityBelow": "hihg"}})


def test_the_rebalancers_own_pod_stays_whatever_its_labels():
    lone()(w := two_nodes(taints=["retired=yes"]))
    assert settle(w, own_pod=("apps", w.pods("x")[0]["metadata"]["name"])).reasons == {"self"}


def remembering(w, memory, policy=None):
    return outcome(replace(w.snapshot(), memory=memory), policy_of(policy), w.now)


def test_backoff_holds_even_for_a_hard_rule_until_it_ends_or_is_lifted():
    lone()(w := two_nodes(taints=["retired=yes"]))
    memory = Memory().backed_off(Subject.WORKLOAD, "apps/Deployment/x", "it failed", w.now)
    result = remembering(w, memory)
    assert (result.moves, result.reasons) == ([], {"backoff"})
    assert len(result.later(minutes=61).moves) == 1
    assert len(remembering(w, memory, {"protections": {"lift": ["backoff"]}}).moves) == 1


@pytest.mark.parametrize(("first", "waits"), [({}, True), ({"taints": ["retired=yes"]}, False)])
def test_workload_stays_six_hours_where_we_put_it_but_for_a_hard_rule(first, waits):
    lone()(w := two_nodes(**first), **DRAWN)
    landing = Landing("apps/Deployment/x", "n0", "n1", w.now - timedelta(hours=1), "balance")
    result = remembering(w, Memory(landings=[landing]))
    assert result.reasons == ({"recently-moved"} if waits else set())
    assert len(result.later(hours=5.1).moves) == waits


@pytest.mark.parametrize("path", ["/kafka-logs", "/var/lib/app/log", "/data/logs", "/app/run"])
def test_data_that_is_only_named_like_scratch_is_protected(path):
    lone(**mounting(path, emptyDir={}))(w := two_nodes(), **DRAWN)
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"local-data"})

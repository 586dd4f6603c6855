"""A pod stays where its replacement could be worse than it, or where two copies could do harm."""

from dataclasses import replace

import pytest

from rebalancer.cluster.memory import Drift, Memory, Subject
from rebalancer.cluster.workloads import Workloads
from rebalancer.planner.planner import Planner, make_plan
from rebalancer.planner.request import Agreement, Request
from rebalancer.policy.schema import Policy, Protection
from testbed.outcomes import outcome, policy_of, run_once, settle
from testbed.placement import prefers
from testbed.world import HOST, World

EVICT = "descheduler.alpha.kubernetes.io/evict"
ENFORCE = "pod-security.kubernetes.io/enforce"
DATA = {"volumes": [{"name": "data", "emptyDir": {}}]}


def crowded(**options):
    """A lone replica that would move for load alone."""
    w = World()
    w.nodes("n1", "n2")
    w.pod("fixed", "n1", cpu=2)
    w.deployment("x", ["n1"], cpu=1, **options)
    return w


def tainted():
    w = World()
    w.node("n1", taints=["retired=yes"])
    w.nodes("n2", "n3")
    return w


@pytest.mark.parametrize(
    ("annotations", "moves"),
    [
        ({EVICT: "true"}, 1),
        ({EVICT: ""}, 1),
        ({EVICT: "false"}, 0),
        ({EVICT: " False"}, 0),
        ({EVICT: "no"}, 0),
        ({EVICT: "true", "rebalancer/protect": "true"}, 0),
        ({EVICT: "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}, 0),
        ({EVICT: "true", "karpenter.sh/do-not-disrupt": "true"}, 0),
    ],
    ids=str,
)
def test_evict_annotation_lifts_nothing_if_it_says_no_and_a_keep_wins(annotations, moves):
    assert len(settle(crowded(annotations=annotations, **DATA)).moves) == moves


def test_evict_false_does_not_lift_the_policys_own_protections():
    policy = {"protections": {"minReplicas": 2}}
    assert settle(crowded(annotations={EVICT: "false"}), policy).moves == []


@pytest.mark.parametrize(
    ("source", "stays"),
    [
        ({"nfs": {"server": "files", "path": "/"}}, True),
        ({"azureFile": {"secretName": "s", "shareName": "s"}}, True),
        ({"cephfs": {"monitors": ["m"]}}, True),
        ({"csi": {"driver": "files.example"}}, True),
        ({"csi": {"driver": "secrets.example", "readOnly": True}}, False),
        ({"nfs": {"server": "files", "path": "/", "readOnly": True}}, False),
    ],
    ids=str,
)
def test_lone_writer_of_an_inline_volume_is_stateful(source, stays):
    result = settle(crowded(volumes=[{"name": "files", **source}]))
    assert (not result.moves, "stateful" in result.reasons) == (stays, stays)


def local_service(w):
    w.service("x")["spec"] |= {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}


@pytest.mark.parametrize(
    ("container", "add", "stays"),
    [
        ({"ports": [{"containerPort": 80, "hostPort": 80}]}, lambda w: None, True),
        ({}, local_service, True),
        ({"readinessProbe": None}, lambda w: None, True),
        ({"readinessProbe": None}, lambda w: w.service("x"), False),
        ({}, lambda w: None, False),
    ],
    ids=["host-port", "local-traffic", "worker", "served", "probed"],
)
def test_lone_replica_that_may_mind_a_second_copy_does_not_move_for_load(container, add, stays):
    add(w := crowded(container=container))
    result = settle(w)
    assert (not result.moves, "singleton" in result.reasons) == (stays, stays)
    assert len(settle(w, {"protections": {"lift": ["singleton"]}}).moves) == 1
    w.get("Node", "n1")["spec"]["taints"] = [{"key": "retired", "effect": "NoSchedule"}]
    assert len(settle(w).moves) == 1


def just_ready(w, pod):
    for condition in pod["status"]["conditions"]:
        condition["lastTransitionTime"] = w.ago("20s")


def restarted(age):
    def change(w, pod):
        ended = {"terminated": {"exitCode": 1, "finishedAt": w.ago(age)}}
        pod["status"]["containerStatuses"][0] |= {"restartCount": 1, "lastState": ended}

    return change


@pytest.mark.parametrize(
    ("shake", "covers"), [(just_ready, False), (restarted("2m"), False), (restarted("1h"), True)]
)
@pytest.mark.parametrize("kind", ["statefulset", "deployment"])
def test_a_shaky_sibling_is_no_cover_for_an_eviction(kind, shake, covers):
    getattr(w := tainted(), kind)("x", ["n2", "n1", "n3"], spec={"minReadySeconds": 300})
    shake(w, w.pods("x")[0])
    result = run_once(w)
    expected = ["surge"] if kind == "deployment" else ["evict"] * covers
    assert (result.methods, result.reasons) == (expected, set() if expected else {"short"})


@pytest.mark.parametrize(("soak", "covers"), [(None, False), ("10s", True), ("5m", False)])
def test_a_sibling_that_has_yet_to_last_the_soak_is_no_cover_for_an_eviction(soak, covers):
    """A run that is stopped in the soak after an eviction leaves such a pod."""
    annotations = {"rebalancer/soak": soak} if soak else {}
    (w := tainted()).statefulset("x", ["n2", "n1"], annotations=annotations)
    just_ready(w, w.pods("x")[0])
    result = run_once(w)
    assert (result.methods, "short" in result.reasons) == (["evict"] * covers, not covers)
    assert result.later(minutes=6).methods == ["evict"] * (not covers)


@pytest.mark.parametrize("exists", [True, False])
def test_a_pod_whose_priority_class_is_gone_stays(exists):
    (w := tainted()).deployment("x", ["n1"], priorityClassName="high", priority=9)
    w.priority_class("high" if exists else "other", 9)
    result = settle(w)
    assert (len(result.moves), "PriorityClass high" in result.text) == (exists, not exists)


HARDENED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


@pytest.mark.parametrize(
    ("level", "context", "moves"),
    [
        ("restricted", HARDENED, True),
        *(("restricted", HARDENED | {key: None}, False) for key in HARDENED),
        ("baseline", {}, True),
        ("baseline", {"privileged": True}, False),
        ("privileged", {"privileged": True}, True),
    ],
    ids=str,
)
def test_a_pod_that_pod_security_would_now_refuse_stays(level, context, moves):
    w = tainted()
    w.deployment("x", ["n1"], securityContext={}, container={"securityContext": context})
    w.get("Namespace", "apps")["metadata"]["labels"][ENFORCE] = level
    result = settle(w)
    assert (len(result.moves), "Pod Security" in result.text) == (moves, not moves)


def remembering(w, memory):
    return outcome(replace(w.snapshot(), memory=memory), Policy(), w.now)


def test_a_drifted_workload_stays_until_its_template_changes_or_it_must_leave():
    w = crowded()
    workload = next(one for one in Workloads(w.snapshot()).all if one.name == "x")

    def drifted(revision):
        return Memory(drifted={workload.id: Drift(revision, "its tag has moved", w.now)})

    result = remembering(w, drifted(workload.owner.revision))
    assert (result.moves, "drift" in result.reasons) == ([], True)
    assert len(remembering(w, drifted("x-older")).moves) == 1
    w.get("Node", "n1")["spec"]["taints"] = [{"key": "retired", "effect": "NoSchedule"}]
    assert len(remembering(w, drifted(workload.owner.revision)).moves) == 1


@pytest.mark.parametrize(("image", "moves"), [("mirror.example/x:1.0", 1), ("x:2.0", 0)])
def test_a_lone_replica_set_whose_image_was_edited_stays(image, moves):
    w = World()
    w.nodes("n1", "n2")
    owner = w.replicaset("x", ["n1", "n2"], **prefers(HOST, "n2"))
    owner["spec"]["template"]["spec"]["containers"][0]["image"] = image
    result = settle(w)
    assert (len(result.moves), result.reasons) == (moves, set() if moves else {"drift"})


def test_no_pod_is_sent_to_a_node_that_is_backed_off():
    (w := tainted()).deployment("x", ["n1"] * 3)
    memory = Memory().backed_off(Subject.NODE, "n2", "no pod starts there", w.now)
    assert remembering(w, memory).layout() == {"n3": 3}


@pytest.mark.parametrize(
    ("annotation", "policy", "first"),
    [(None, None, 60), (None, "20s", 20), ("5m", "20s", 300), ("0", None, 0)],
)
def test_a_workloads_first_move_soaks_and_goes_alone(annotation, policy, first):
    deployment = (w := tainted()).deployment("x", ["n1"] * 5 + ["n2", "n3"] * 20, cpu=0.01)
    deployment["metadata"]["annotations"] |= {"rebalancer/soak": annotation} if annotation else {}
    rules = policy_of({"limits": {"soak": policy}} if policy else None)
    moves = make_plan(w.snapshot(), rules, w.now).moves
    assert [(move.wave, move.soak) for move in moves] == [(1, first)] + [(2, 0)] * 4


@pytest.mark.parametrize(("soak", "reason"), [("60", "bad-annotation"), ("2h", "limit")])
def test_a_soak_that_cannot_be_kept_keeps_the_pod(soak, reason):
    (w := tainted()).deployment("x", ["n1"], annotations={"rebalancer/soak": soak})
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {reason})


def test_a_run_does_no_more_than_was_agreed_when_nodes_have_joined():
    w = World()
    w.node("n1", taints=["retired=yes"])
    w.node("n2")
    w.deployment("lone", ["n1"])
    for number in range(20):
        w.deployment(f"app{number}", ["n2"], cpu=0.15)
    shown = make_plan(w.snapshot(), Policy(), w.now)
    w.nodes("n3", "n4", age="1m")
    assert len(run_once(w).moves) > 10
    result = run_once(w, agreed=Agreement.to(shown))
    assert [move.uid for move in result.run.moves] == [move.uid for move in shown.moves]
    assert len(shown.moves) == 1


def test_a_run_frees_no_node_that_was_not_agreed():
    w = World()
    w.nodes("n1", "n2", "n3")
    w.pod("fixed", "n3", cpu=2)
    w.deployment("a", ["n1"])
    w.deployment("dns", ["n2", "n3"], namespace="kube-system")
    w.autoscaler({"default": 2})
    shown = make_plan(w.snapshot(), Policy(), w.now)
    w.remove(w.all("ConfigMap")[0])
    w.autoscaler({"default": 1})
    assert run_once(w).held == ["n1", "n2"]
    agreed = outcome(w.snapshot(), Policy(), w.now, Request(agreed=Agreement.to(shown)))
    assert agreed.held == [hold.node for hold in shown.freed]
    assert len(agreed.held) == 1


def test_an_eviction_that_was_agreed_as_harmless_is_not_made_once_it_means_downtime():
    w = World()
    w.nodes("n1", "n2")
    w.deployment("web", ["n1", "n2"], strategy="Recreate")
    request = Request(drain=frozenset({"n1"}), lift=frozenset({Protection.DOWNTIME}))
    shown = make_plan(w.snapshot(), Policy(), w.now, request)
    assert [(move.method, move.harm) for move in shown.moves] == [("evict", "")]
    w.remove(w.pods("web")[1])
    w.get("Deployment", "web")["spec"]["replicas"] = w.replicaset_of("web")["spec"]["replicas"] = 1
    assert "down" in make_plan(w.snapshot(), Policy(), w.now, request).moves[0].harm
    agreed = replace(request, agreed=Agreement.to(shown))
    assert not make_plan(w.snapshot(), Policy(), w.now, agreed).moves


@pytest.mark.parametrize(
    ("metric", "annotations", "moves"),
    [("cpu", {}, 1), ("memory", {}, 0), ("memory", {"rebalancer/soak": "5s"}, 1)],
)
def test_a_lone_replica_stays_if_its_hpa_leaves_no_time_for_a_soak(metric, annotations, moves):
    w = World()
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=2)
    w.deployment("lone", ["n1"])["metadata"]["annotations"] = annotations
    w.hpa("lone")["spec"]["metrics"][0]["resource"]["name"] = metric
    w.autoscaler(default=1)
    plan = make_plan(w.snapshot(), Policy(), w.now)
    assert len(plan.moves) == moves
    assert any("its HPA" in refusal.detail for refusal in plan.refusals) == (not moves)


@pytest.mark.parametrize(("replicas", "brief"), [(1, False), (2, True)])
def test_a_lone_replica_that_must_leave_keeps_its_cover_whatever_its_hpa(replicas, brief):
    w = World()
    w.node("n1", taints=["retired=yes"])
    w.node("n2")
    w.deployment("web", ["n1"] * replicas)
    w.hpa("web")["spec"]["metrics"][0]["resource"]["name"] = "memory"
    planner = Planner(Policy(), Request(), w.now)
    planner.observe(w.snapshot(), w.now)
    assert planner.next_move().brief_overlap is brief

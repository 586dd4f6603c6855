import re
import shlex

import pytest

from rebalancer.audit.explain import explain
from rebalancer.autoscaler.drain import SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from rebalancer.errors import InputError
from rebalancer.planner.planner import make_plan
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Policy
from rebalancer.report.explanation import explanation_view
from rebalancer.scheduler.admission import NODE_SELECTOR
from testbed.audit_cases import CASES, stage
from testbed.statuses import autoscaler_status
from testbed.stock import stock_cluster
from testbed.world import World

PINNED = {SAFE_TO_EVICT: "false"}


def ask(w, target, namespace="", policy=None):
    return explain(w.snapshot(), policy or Policy(), w.now, target, namespace)


def misplaced(**options):
    """One of its two pods is on a node whose taint it does not tolerate."""
    w = World()
    w.node("bad", taints=["dedicated=db:NoSchedule"])
    w.nodes("good", "other")
    w.node("tiny", cpu=0.5)
    w.deployment("web", ["bad", "other"], cpu=1, **options)
    return w


def test_a_pod_that_moves_gets_the_plans_move_the_tally_and_the_scores():
    w = misplaced()
    result = ask(w, f"pod/{name_on(w, 'bad')}")
    planned = make_plan(w.snapshot(), Policy(), w.now).moves
    assert result.moves == planned[:1]
    assert "from bad to good" in result.answer
    placement = result.pods[0].placement
    assert [(r.filter, r.examples) for r in placement.rejections] == [
        ("tainted", ("bad",)),
        ("short of cpu", ("tiny",)),
    ]
    assert [(c.node, c.likely) for c in placement.best] == [("good", True), ("other", False)]
    assert all(c.score == sum(c.scores.values()) for c in placement.best)


def name_on(w, node):
    return next(p["metadata"]["name"] for p in w.pods() if p["spec"].get("nodeName") == node)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"annotations": PINNED}, Reason.ANNOTATED),
        ({"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}, Reason.LOCAL_DATA),
        ({"age": "1m"}, Reason.YOUNG),
    ],
)
def test_the_remedy_for_a_protection_lifts_it(options, reason):
    w = misplaced(**options)
    target = f"pod/{name_on(w, 'bad')}"
    (told,) = ask(w, target).pods
    assert told.reason is reason
    *_, where, change, _ = shlex.split(told.fixes[-1].commands[0])
    assert where == "deployment/web"
    w.get("Deployment", "web")["metadata"]["annotations"].update([change.split("=")])
    assert ask(w, target).moves


def test_a_well_placed_pod_is_still_told_what_protects_it():
    w = misplaced(annotations=PINNED)
    result = ask(w, f"pod/{name_on(w, 'other')}")
    assert (result.pods[0].reason, result.refusals) == (Reason.ANNOTATED, [])
    assert [c.node for c in result.pods[0].placement.best if c.current] == ["other"]


@pytest.mark.parametrize(
    ("options", "answer", "remedy"),
    [
        ({"cpu": 8}, "1 tainted, 1 short of cpu", "add a larger one"),
        ({"cpu": 3.5}, "1 tainted, 1 short of cpu", "Free 3.5 CPU on a node such as b"),
        ({"nodeSelector": {"disk": "ssd"}}, "not selected", "disk=ssd"),
        ({"nodeSelector": {"kubernetes.io/hostname": "a"}}, "tainted", "Tolerate team=db"),
        ({"schedulingGates": [{"name": "quota"}]}, "gate quota", "remove it"),
        ({}, "should land on b", "scheduler is running"),
    ],
)
def test_a_pending_pod(options, answer, remedy):
    w = World()
    w.node("a", taints=["team=db:NoSchedule"])
    w.node("b")
    w.pod("there", "b", cpu=1)
    w.pod("waiting", **options)
    result = ask(w, "pod/waiting")
    assert answer in result.answer
    assert remedy in result.pods[0].remedies[0]


def test_a_workload_sums_up_its_pods():
    w = misplaced()
    assert ask(w, "deploy/web").answer == "Of its 2 pods: 1 to be moved, 1 with no need to move."
    w = World()
    w.node("n")
    w.statefulset("db", ["n"])
    assert ask(w, "sts/db").answer == "Of its 1 pod: 1 held (downtime)."


def test_a_workload_whose_pods_are_refused_says_so():
    w = World()
    w.namespace("apps", annotations={NODE_SELECTOR: "tier=a"})
    w.deployment("web", spec={"replicas": 2}, nodeSelector={"tier": "b"})
    assert "refuses them: it selects tier=b" in ask(w, "deployment/web").answer


@pytest.mark.parametrize(
    ("minimum", "node", "app", "answer"),
    [
        (None, {}, {}, "no autoscaler"),
        (2, {}, {}, "at its minimum of 2"),
        (1, {}, {}, "The plan frees it"),
        (1, {"annotations": {SCALE_DOWN_DISABLED: "true"}}, {}, "scale-down-disabled"),
        (1, {}, {"annotations": PINNED}, "will not drain apps/web-"),
        (1, {}, {"cpu": 1.8}, "no other node can take apps/web-"),
        (1, {}, {"cpu": 3}, "75% requested"),
    ],
)
def test_why_a_node_stays(minimum, node, app, answer):
    w = World()
    w.node("idle", **node)
    w.node("busy")
    w.pod("fixed", "busy", cpu=2.5)
    w.deployment("web", ["idle"], **app)
    if minimum:
        w.autoscaler(default=minimum)
    result = ask(w, "node/idle")
    assert answer in result.answer
    assert len(result.pods) == 1


@pytest.mark.parametrize(
    ("target", "namespace", "message"),
    [
        ("deployment/wbe-shop", "", "did you mean deployment/web-shop?"),
        ("pod/web-shop", "", "did you mean pod/web-shop-"),
        ("node/web-shop", "", "did you mean deployment/web-shop?"),
        ("web-shop", "", "did you mean deployment/web-shop?"),
        ("deployment/web-shop", "other", "did you mean -n apps?"),
        ("deployment/twin", "", "namespaces apps, other: pick one with -n"),
        ("service/nothing", "", "give one of pod/NAME"),
        ("pod/", "", "give one of pod/NAME"),
        ("node/zzz", "", "kubectl get nodes lists them"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(target, namespace, message):
    w = World()
    w.node("n")
    w.deployment("web-shop", ["n"])
    for home in ("apps", "other"):
        w.deployment("twin", namespace=home)
    with pytest.raises(InputError, match=re.escape(message)):
        ask(w, target, namespace)


@pytest.mark.parametrize(
    "target", ["Deployment/web", "deployments.apps/web", "apps/Deployment/web"]
)
def test_names_as_kubectl_and_reports_print_them(target):
    assert ask(misplaced(), target).subject == "apps/Deployment/web"


def test_everything_in_a_cluster_of_oddities_has_an_answer():
    w, policy, _ = stage(CASES[::2])
    node = w.all("Node")[0]["metadata"]["name"]
    w.pod("done", node, phase="Succeeded")
    w.pod("going", node, terminating=True)
    w.pod("lost", "no-such-node")
    snapshot = w.snapshot()
    targets = [(f"pod/{name}", namespace) for namespace, name in snapshot.pods]
    targets += [(f"deployment/{name}", namespace) for namespace, name in snapshot.deployments]
    targets += [(f"node/{name}", "") for name in snapshot.nodes]
    for target, namespace in targets:
        result = explain(snapshot, policy, w.now, target, namespace)
        assert result.answer.endswith(".")
        assert all(pod.answer.endswith(".") for pod in result.pods)


def test_each_command_stays_under_its_own_sentence_and_risk():
    w = World()
    w.nodes("idle", "busy", pool=None, labels={"agentpool": "apps"})
    w.pod("fixed", "busy", cpu=3.95)
    for name in ("cache", "queue", "uploads"):
        w.deployment(name, ["idle"], volumes=[{"name": f"{name}-data", "emptyDir": {}}])
        w.deployment(f"{name}-dns", ["idle"], namespace="kube-system", age="30m")
    autoscaler_status(w, ("apps", 2, 1))
    result = ask(w, "node/idle")
    groups = [block for block in explanation_view(result).blocks if getattr(block, "code", ())]
    losing = [group for group in groups if "safe-to-evict-local-volumes" in group.code[0]]
    assert len(losing) == sum("Add a PDB" in group.title for group in groups) == 3
    assert all(len(group.code) == 1 for group in groups)
    assert all("is lost" in group.lines[0] and "PDB" not in group.title for group in losing)
    for at, line in enumerate(result.remedies):
        if "safe-to-evict-local-volumes" in line:
            assert "is lost" in result.remedies[at - 1]


def test_explain_does_not_advise_patching_what_an_operator_made():
    result = ask(stock_cluster(), "sts/alertmanager-kube-prometheus-stack-alertmanager")
    (fix,) = result.pods[0].fixes
    assert fix.commands == ()
    assert "in Alertmanager kube-prometheus-stack" in fix.summary

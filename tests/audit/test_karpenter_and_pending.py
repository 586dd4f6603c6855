"""What blocks each of Karpenter's nodes, and what would place each Pending pod."""

import pytest

from rebalancer.audit.audit import audit
from rebalancer.audit.explain import explain
from rebalancer.policy.schema import Policy
from rebalancer.report.audit import audit_view
from testbed.outcomes import policy_of
from testbed.world import World

EXEMPT = {"karpenter.sh/do-not-disrupt": "true"}


def told(w, target, policy=None):
    return explain(w.snapshot(), policy or Policy(), w.now, target)


def findings(w, check):
    return [f for f in audit(w.snapshot(), Policy(), w.now).findings if f.id == check]


def held_node(strategy="RollingUpdate", **options):
    w = World()
    w.node("n1")
    w.node("n2", cpu=64, memory=256)
    w.deployment("lone", ["n1"], cpu=1, strategy=strategy)
    w.pdb("lone", minAvailable=1)
    w.pod("fixed", "n2", cpu=2)
    w.karpenter(["n1"], **options)
    return w


def test_a_node_that_a_run_unblocks_has_that_run_as_its_fix():
    w = held_node()
    (finding,) = findings(w, "karpenter-blocked")
    assert finding.evidence == (
        "PDB lone (minAvailable: 1) allows no eviction of apps/"
        + w.pods("lone")[0]["metadata"]["name"],
    )
    assert finding.fix.commands == ("rebalancer run --only drain",)
    assert "The plan moves what holds it" in told(w, "node/n1").answer


def test_every_blocker_is_named():
    w = held_node(consolidationPolicy="WhenEmpty")
    w.deployment("batch", ["n1"], annotations=EXEMPT)
    (finding,) = findings(w, "karpenter-blocked")
    for text in ("\n".join(finding.evidence), told(w, "node/n1").answer):
        assert all(part in text for part in ("WhenEmpty", "PDB lone", "apps/batch-"))
    assert "rebalancer run" not in str(finding.fix.commands)


def test_a_drifted_node_says_why_no_run_unblocks_it():
    answer = told(held_node("Recreate", drifted=["n1"]), "node/n1").answer
    assert "It is drifted, and Karpenter cannot replace it" in answer and "is Recreate" in answer


def test_an_unread_node_pool_is_pointed_out():
    w = held_node()
    w.remove(w.get("NodePool", "general"))
    assert "No NodePool or NodeClaim was read" in audit(w.snapshot(), Policy(), w.now).notes[0]
    assert "its NodePool was not read" in told(w, "node/n1").answer


def test_amounts_are_in_the_currency_of_the_policy():
    w = World()
    w.nodes("n1", "n2")
    w.deployment(
        "web", ["n1"], annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    )
    w.pod("fixed", "n2", cpu=2.5)
    w.autoscaler(default=1)
    policy = policy_of({"pools": {"currency": "EUR"}})
    for shown in (audit_view(audit(w.snapshot(), policy, w.now)), told(w, "node/n1", policy).facts):
        assert "€" in str(shown) and "$" not in str(shown)


def test_a_pending_pod_is_told_which_move_places_it():
    w = World()
    for node in ("n1", "n2"):
        w.node(node)
        w.deployment(f"on-{node}", [node], cpu=1.5)
    w.pod("large", cpu=3)
    (finding,) = findings(w, "pod-pending")
    answer = told(w, "pod/large")
    assert (
        "The plan makes room for it on n" in answer.answer
        and "by moving apps/on-n" in answer.answer
    )
    assert finding.evidence == (f"large: {answer.answer}",)
    assert (
        finding.fix.commands
        == answer.pods[0].fixes[0].commands
        == ("rebalancer run --only pending",)
    )


@pytest.mark.parametrize(
    ("large", "agent", "advice"),
    [
        ({}, 0.1, "Free 3.2 CPU on a node such as z-large"),
        ({}, 0.9, "No node that it can use has 3.2 CPU at all"),
        ({"memory": "1Gi"}, 0.1, "No node that it can use has 2"),
        ({"taints": ["db:NoSchedule"]}, 0.1, "Tolerate db:NoSchedule, as on node z-large"),
        ({"cordoned": True}, 0.1, "such as z-large, back into service"),
    ],
)
def test_the_advice_names_only_a_node_that_could_hold_the_pod(large, agent, advice):
    w = World()
    w.node("a-small", cpu=1.9)
    w.node("z-large", **large)
    w.daemonset("agent", cpu=agent)
    w.pod("fixed", "z-large", cpu=2)
    w.pod("large", cpu=3.2, memory="2Gi")
    (pod,) = told(w, "pod/large").pods
    assert "The plan makes no room for it: " in pod.answer
    assert advice in pod.fixes[0].summary and "a-small" not in pod.fixes[0].summary
    assert findings(w, "pod-pending")[0].fix.summary == pod.fixes[0].summary


def test_a_pod_that_is_meant_to_wait_is_only_for_information():
    w = World()
    w.node("n1")
    w.pod("gated", schedulingGates=[{"name": "example.com/quota"}])
    assert [finding.severity for finding in findings(w, "pod-pending")] == ["info"]

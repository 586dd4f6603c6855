"""Devices that DRA provides, tolerations that compare numbers, and gangs."""

import pytest

from rebalancer.cluster.podspec import Taint, Toleration
from testbed.outcomes import run_once
from testbed.world import World


def crowded(**template):
    w = World()
    w.nodes("a", "b", "c")
    w.deployment("web", ["a"] * 3, cpu=1, **template)
    return w


@pytest.mark.parametrize(
    "resource", ["nvidia.com/gpu", "example.com/fpga", "deviceclass.resource.kubernetes.io/nic"]
)
@pytest.mark.parametrize("elsewhere", [{}, "a device plugin"])
def test_a_resource_that_its_node_does_not_list_is_unpredictable(resource, elsewhere):
    asked = {"requests": {"cpu": "1", resource: "1"}, "limits": {resource: "1"}}
    w = crowded(container={"resources": asked})
    if elsewhere:
        w.node("d", allocatable={resource: "4"})
    result = run_once(w)
    assert (result.moves, result.reasons) == ([], {"unpredictable"})


@pytest.mark.parametrize(
    ("operator", "bound", "value", "expected"),
    [
        ("Gt", "900", "950", True),
        ("Gt", "900", "900", False),
        ("Gt", "900", "1000", True),
        ("Lt", "900", "950", False),
        ("Lt", "0", "-5", True),
        ("Gt", "900", "0950", False),
        ("Lt", "900", "high", False),
        ("Lt", "900", "", False),
    ],
)
def test_tolerations_compare_numbers(operator, bound, value, expected):
    taint = Taint("sla", "NoSchedule", value)
    assert Toleration("sla", operator, bound).tolerates(taint) == expected


@pytest.mark.parametrize(("bound", "moves"), [("900", 0), ("990", 1)])
def test_a_pod_leaves_only_a_taint_that_is_beyond_its_bound(bound, moves):
    w = World()
    w.node("a", taints=["example.com/sla=950"])
    w.node("b")
    toleration = {"key": "example.com/sla", "operator": "Gt", "value": bound}
    w.deployment("web", ["a"], tolerations=[toleration])
    assert len(run_once(w).moves) == moves


@pytest.mark.parametrize(
    "template",
    [
        {"schedulingGroup": {"podGroupName": "ring"}},
        {"workloadRef": {"name": "training", "podGroup": "ring"}},
        {"labels": {"scheduling.x-k8s.io/pod-group": "ring"}},
        {"labels": {"pod-group.scheduling.sigs.k8s.io/name": "ring"}},
        {"labels": {"volcano.sh/job-name": "ring"}},
        {"annotations": {"scheduling.k8s.io/group-name": "ring"}},
        {"annotations": {"scheduling.volcano.sh/group-name": "ring"}},
        {"annotations": {"gang.scheduling.koordinator.sh/name": "ring"}},
        {"labels": {"kueue.x-k8s.io/pod-group-name": "ring"}},
    ],
    ids=str,
)
def test_a_gang_stays_together(template):
    assert run_once(crowded()).moves
    result = run_once(crowded(**template))
    assert (result.moves, result.reasons) == ([], {"unpredictable"})
    assert "pod group ring" in result.text

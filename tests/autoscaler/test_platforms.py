"""Whole runs on clusters as their platforms shape them."""

import pytest

from testbed.outcomes import run_once, settle
from testbed.statuses import autoscaler_status
from testbed.world import World


def apps(w, *homes, cpu=0.5):
    for number, home in enumerate(homes):
        w.deployment(f"app{number}", [home], cpu=cpu)


def test_openshift_is_packed_though_its_status_is_in_another_namespace():
    w = World()
    labels = {"node.openshift.io/os_id": "rhcos", "node-role.kubernetes.io/worker": ""}
    for name in "abcd":
        link = {"machine.openshift.io/machine": f"openshift-machine-api/prod-east-{name}"}
        w.node(name, pool=None, labels=labels, annotations=link)
    apps(w, *"aaaabbbbcd")
    group = ("MachineSet/openshift-machine-api/prod-east", 4, 1)
    autoscaler_status(w, group, namespace="openshift-machine-api")
    assert run_once(w).held == ["c", "d"]


def test_holds_outlast_a_restart_of_the_autoscaler():
    w = World()
    w.nodes("a", "b")
    hold = f"rebalancer/avoid=drain-{w.now.timestamp() + 1500:.0f}:PreferNoSchedule"
    w.nodes("c", "d", taints=[hold])
    apps(w, *"ab" * 6)
    result = run_once(w)
    assert (result.moves, result.held) == ([], ["c", "d"])


def test_gke_loses_no_more_nodes_than_a_total_minimum_would_allow():
    w, groups = World(), []
    for zone in "abc":
        stem = f"gke-prod-default-{zone * 8}"
        w.nodes(f"{stem}-0", f"{stem}-1", zone=f"z-{zone}")
        groups.append((f"projects/p/zones/z-{zone}/instanceGroups/{stem}-grp", 2, 0))
    apps(w, *(node["metadata"]["name"] for node in w.all("Node")))
    autoscaler_status(w, *groups)
    assert len(run_once(w).held) == 2


def test_only_digitaloceans_autoscaled_pool_is_freed():
    w, key = World(), "doks.digitalocean.com/node-pool"
    w.nodes("s0", "s1", "s2", pool=None, labels={key: "static", f"{key}-id": "1a"})
    w.nodes("b0", "b1", pool=None, labels={key: "burst", f"{key}-id": "2b"})
    apps(w, "s0", "s1", "s2", "b0", "b1")
    autoscaler_status(w, ("2b", 2, 0))
    assert run_once(w).held == ["b0", "b1"]


@pytest.mark.parametrize(
    ("taint", "moves"),
    [
        ("autoscaling.gke.io/defrag-candidate=1", 0),
        ("cloud.google.com/gke-quick-remove=true", 0),
        ("NodeWithImpairedVolumes=true", 0),
        ("readiness.k8s.io/network=pending", 0),
        ("ebs.csi.aws.com/agent-not-ready=true", 0),
        ("example.com/retired=true", 1),
    ],
)
def test_a_passing_taint_is_no_reason_to_disturb_a_stateful_pod(taint, moves):
    w = World()
    w.node("a", taints=[taint])
    w.nodes("b", "c")
    w.statefulset("db", ["a", "b"])
    assert len(settle(w).moves) == moves


@pytest.mark.parametrize("sign", ["condition", "taint"])
def test_suspended_nodes_do_not_pause_their_pool(sign):
    w = World()
    w.nodes("a", "b", "c")
    taints = ["buffer.gke.io/standby-capacity-node-suspended=true"] if sign == "taint" else []
    for node in w.nodes("x", "y", cordoned=True, ready=False, taints=taints):
        if sign == "condition":
            node["status"]["conditions"].append({"type": "Suspended", "status": "True"})
    apps(w, *"a" * 6)
    assert settle(w).layout() == {"a": 2, "b": 2, "c": 2}

"""A tenant can write a ConfigMap with the name of the autoscaler's status."""

from dataclasses import replace

import pytest

from rebalancer.autoscaler.pools import find_pools
from rebalancer.autoscaler.trust import notes_on_ignored
from rebalancer.cli.snapshot_file import encode_snapshot
from rebalancer.policy.schema import Pools
from testbed.statuses import autoscaler_status, bind_cluster_role, install_autoscaler
from testbed.world import World


@pytest.fixture
def w():
    world = World()
    world.nodes("a1", "a2", pool="a")
    world.nodes("b1", "b2", pool="b")
    bind_cluster_role(world, "system:kube-dns", "kube-system")
    return world


def modes(w, **changes):
    return [pool.mode for pool in find_pools(replace(w.snapshot(), **changes), Pools(), w.now)]


@pytest.mark.parametrize(
    ("group", "age"),
    [
        (("b", 2, 0), "0s"),  # would turn packing on
        (("a", 2, 2), "0s"),  # would turn it off
        (("a", 2, 2), "-1h"),  # would make the real status look left behind
        (("unknown", 5, 0), "0s"),  # would put every other pool in doubt
    ],
)
def test_a_tenants_status_changes_nothing_and_is_named(w, group, age):
    autoscaler_status(w, ("a", 2, 1))
    assert (modes(w), notes_on_ignored(w.snapshot())) == (["pack", "spread"], [])
    autoscaler_status(w, group, namespace="tenant", age=age)
    assert modes(w) == ["pack", "spread"]
    (note,) = notes_on_ignored(w.snapshot())
    assert "in tenant is ignored" in note


def test_nor_does_one_that_is_garbled_or_deleted(w):
    forged = autoscaler_status(w, ("a", 2, 1), namespace="tenant")
    assert modes(w, autoscaler_status=(), vanished_status=w.snapshot().autoscaler_status) == (
        ["spread"] * 2
    )
    forged["data"]["status"] = "{"
    assert modes(w) == ["spread"] * 2


@pytest.mark.parametrize(
    "namespace", ["kube-system", "openshift-machine-api", "cluster-autoscaler", "autoscaling"]
)
def test_a_namespace_that_is_set_aside_needs_no_other_evidence(w, namespace):
    autoscaler_status(w, ("a", 2, 1), namespace=namespace)
    assert modes(w) == ["pack", "spread"]


def test_on_openshift_anyone_can_name_a_project(w):
    w.node("c1", pool="c", labels={"node.openshift.io/os_id": "rhcos"})
    autoscaler_status(w, ("a", 2, 1), namespace="autoscaler")
    assert modes(w) == ["spread"] * 3


@pytest.mark.parametrize(
    ("role", "holder", "mode"),
    [
        ("prod-aws-cluster-autoscaler", "infra", "pack"),
        ("cluster-admin", "infra", "pack"),
        ("system:auth-delegator", "infra", "repair"),
        ("cluster-autoscaler", "elsewhere", "repair"),
    ],
)
def test_elsewhere_it_takes_an_autoscaler_that_has_been_given_its_role(w, role, holder, mode):
    autoscaler_status(w, ("a", 2, 1), namespace="infra")
    bind_cluster_role(w, role, holder)
    assert modes(w)[0] == "spread"
    install_autoscaler(w, "infra", "b1")
    assert modes(w)[0] == mode


def test_where_the_bindings_were_not_read_the_autoscaler_alone_is_enough(w):
    autoscaler_status(w, ("a", 2, 1), namespace="infra")
    assert modes(w, cluster_role_bindings={}) == ["spread"] * 2
    install_autoscaler(w, "infra", "b1")
    assert modes(w, cluster_role_bindings={}) == ["pack", "spread"]


def test_a_snapshot_leaves_out_the_bindings_of_people_which_are_often_named_after_them(w):
    binding = bind_cluster_role(w, "cluster-admin", "jane@example.com")
    binding["subjects"] = [{"kind": "User", "name": "jane@example.com"}]
    saved = b"".join(encode_snapshot(w.snapshot(), w.now, "kube-system"))
    assert b"system:kube-dns" in saved
    assert b"jane" not in saved

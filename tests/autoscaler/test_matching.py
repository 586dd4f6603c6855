"""Groups whose names say nothing of a pool, matches that sizes refute, and the advice given."""

import pytest
import yaml

from rebalancer.autoscaler.pools import find_pools
from rebalancer.policy.schema import Mode, Pools, PoolSettings
from testbed.statuses import autoscaler_status
from testbed.world import World


def pools(w, *settings):
    return {p.name: p for p in find_pools(w.snapshot(), Pools(settings=settings), w.now)}


def scalable(w, *settings):
    found = pools(w, *settings).values()
    return [name for pool in found for g in pool.groups if g.scalable for name in g.nodes]


def mixed(names=("x", "y"), **options):
    """Three static nodes, and two others."""
    w = World()
    w.nodes("s0", "s1", "s2", pool=None)
    w.nodes(*names, pool=None, **options)
    return w


@pytest.mark.parametrize(
    ("labels", "group"),
    [
        ({"k8s.scaleway.com/pool-name": "web", "k8s.scaleway.com/pool": "7f3e"}, "7f3e"),
        ({"lke.linode.com/pool-id": "1", "node.kubernetes.io/instance-type": "g6-2"}, "g6-2"),
        ({"example.com/asg": "web-asg"}, "web-asg"),
        ({"one": "web-asg", "two": "web-asg"}, "web-asg"),
    ],
    ids=["scaleway", "linode", "own", "twice"],
)
def test_a_group_is_matched_by_the_value_of_any_label(labels, group):
    w = mixed(labels=labels)
    autoscaler_status(w, (group, 2, 0))
    assert scalable(w) == ["x", "y"]


@pytest.mark.parametrize(
    ("names", "group"),
    [
        (["web-1f2e3d", "web-4c5b6a"], "web"),
        (["md-0-x7k2p-abcde", "md-0-z9q4r-fghij"], "MachineDeployment/default/md-0"),
    ],
    ids=["hetzner", "cluster-api"],
)
def test_a_group_is_matched_by_the_start_of_its_nodes_names(names, group):
    w = mixed(names)
    autoscaler_status(w, (group, 2, 0))
    assert scalable(w) == names


@pytest.mark.parametrize(
    ("annotations", "pool", "group"),
    [
        ({"oci.oraclecloud.com/node-pool-id": "ocid1.a"}, "ocid1.a", "ocid1.a"),
        (
            {"cluster.x-k8s.io/owner-kind": "MachineSet", "cluster.x-k8s.io/owner-name": "md-x7k"},
            "md",
            "MachineDeployment/default/md",
        ),
    ],
    ids=["oci", "cluster-api"],
)
def test_an_annotation_can_name_the_pool(annotations, pool, group):
    w = mixed(annotations=annotations)
    autoscaler_status(w, (group, 2, 0))
    assert scalable(w) == pools(w)[pool].nodes == ["x", "y"]


def test_a_value_that_two_sets_of_nodes_share_matches_neither():
    w = mixed(labels={"team": "web"})
    w.nodes("p", "q", pool=None, labels={"tier": "web"})
    autoscaler_status(w, ("web", 2, 0))
    assert (scalable(w), pools(w)["unlabelled"].mode) == ([], Mode.REPAIR)


@pytest.mark.parametrize(
    ("size", "age", "mode"),
    [(3, "3d", "pack"), (2, "3d", "repair"), (2, "1m", "pack"), (12, "3d", "repair")],
)
def test_a_match_must_agree_with_the_groups_size(size, age, mode):
    w = World()
    w.nodes("a", "b")
    w.node("c", age=age)
    autoscaler_status(w, ("default", size, 1))
    assert pools(w)["default"].mode == mode


@pytest.mark.parametrize("own", [["x", "y"], []], ids=["two", "scaled-to-zero"])
def test_a_policy_cannot_give_a_group_more_nodes_than_it_has(own):
    w = mixed(own, labels={"doks.digitalocean.com/node-pool-id": "7f3e"})
    autoscaler_status(w, ("7f3e", len(own), 0))
    assert scalable(w, PoolSettings("unlabelled", groups=("7f3e",))) == own


def test_settings_for_unlabelled_cover_the_smaller_platforms_pools_with_none_of_their_own():
    w = mixed(labels={"kops.k8s.io/instancegroup": "web"})
    general = PoolSettings("unlabelled", mode=Mode.REPAIR)
    assert list(pools(w, general)) == ["unlabelled"]
    assert list(pools(w, general, PoolSettings("web"))) == ["unlabelled", "web"]


def test_the_advice_names_every_group_of_the_pool():
    w = mixed()
    autoscaler_status(w, ("east", 3, 1), ("west", 2, 1), ("far", 40, 1))
    note = pools(w)["unlabelled"].note
    (own,) = yaml.safe_load(note[note.index("pools:") : note.index(";")])["pools"]["settings"]
    assert own["groups"] == ["east", "west"]
    assert pools(w, PoolSettings(**own))["unlabelled"].mode is Mode.PACK


def test_no_setting_is_advised_that_would_empty_static_nodes():
    w = mixed()
    autoscaler_status(w, ("asg", 2, 0))
    note = pools(w)["unlabelled"].note
    assert "groups:" not in note
    assert "label those with their group's name" in note


def test_no_setting_is_advised_where_two_pools_fit():
    w = World()
    w.nodes("a", "b", pool="one")
    w.nodes("c", "d", pool="two")
    autoscaler_status(w, ("asg", 2, 0))
    assert all("Sizes do not tell" in pool.note for pool in pools(w).values())


@pytest.mark.parametrize(
    ("zones", "may_lose"),
    [
        pytest.param([(3, 0), (3, 0), (3, 0)], 3, id="total-of-up-to-6"),
        pytest.param([(3, 1), (3, 1), (3, 1)], 2, id="total-of-7"),
        pytest.param([(4, 2), (3, 1), (1, 0)], 2, id="total-of-6-uneven"),
        pytest.param([(4, 1), (3, 1), (2, 1)], 6, id="one-in-each-zone"),
        pytest.param([(2, 2), (2, 2), (2, 2)], 0, id="at-the-minimum"),
    ],
)
def test_gke_zones_may_share_one_minimum(zones, may_lose):
    w, listed = World(), []
    for zone, (size, least) in zip("abc", zones, strict=True):
        stem = f"gke-prod-default-{zone * 8}"
        w.nodes(*(f"{stem}-{n}" for n in range(size)), zone=f"z-{zone}")
        listed.append((f"projects/p/zones/z-{zone}/instanceGroups/{stem}-grp", size, least))
    autoscaler_status(w, *listed)
    assert sum(len(g.nodes) - g.minimum for g in pools(w)["default"].groups) == may_lose
    (told,) = pools(w, PoolSettings("default", min_nodes=1))["default"].groups
    assert told.minimum == 1

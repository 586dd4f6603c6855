"""Room for Pending pods: what stands in the way, who waits, and what becomes of the room."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_field

from rebalancer.cluster.memory import Subject
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PinSet
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from testbed.outcomes import run_once, settle
from testbed.placement import avoids, follows
from testbed.simulation import play
from testbed.world import HOST, World

PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}
ONLY = {"only": {"pending"}}


@pytest.fixture
def w():
    return World()


def pending(result):
    return [pod.labels["app"] for pod in result.run.snapshot.pods.values() if not pod.node]


def agent_waits_on(w, node, **options):
    w.daemonset("agent", [None], namespace="apps", age="10s", **options)
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    w.pods("agent")[0]["spec"].setdefault("affinity", {})["nodeAffinity"] = rule


@pytest.mark.parametrize(
    ("node", "theirs", "own"),
    [
        ({"pods": 2}, {}, {}),
        ({}, {"memory": 10}, {"memory": 8}),
        ({}, PORT, PORT),
        ({}, avoids("agent"), {}),
        ({}, {}, avoids("web")),
    ],
    ids=["slots", "memory", "port", "their-rule", "own-rule"],
)
def test_a_daemon_sets_pod_is_let_in_whatever_keeps_it_out(w, node, theirs, own):
    w.node("n1", **node)
    w.node("n2")
    w.pod("fixed", "n1")
    w.deployment("web", ["n1"], **theirs)
    agent_waits_on(w, "n1", **own)
    w.autoscaler(default=2)
    result = settle(w)
    assert (result.moves, pending(result)) == ([("web", "n1", "n2")], [])


def test_a_port_and_room_are_freed_in_one_step(w):
    w.nodes("n1", "n2")
    w.deployment("proxy", ["n1"], **PORT)
    w.deployment("bulk", ["n1"], cpu=3)
    agent_waits_on(w, "n1", cpu=2, **PORT)
    result = settle(w, **ONLY)
    assert (sorted(app for app, _, _ in result.moves), pending(result)) == (["bulk", "proxy"], [])


def test_smaller_pods_go_where_the_large_one_has_no_place(w):
    w.node("n1", cpu=16)
    w.nodes("n2", "n3")
    w.deployment("large", ["n1"], cpu=3, nodeSelector={HOST: "n1"})
    for number in range(24):
        w.deployment(f"small{number}", ["n1"], cpu=0.5)
    w.deployment("big", [None], cpu=4.5)
    result = settle(w, **ONLY)
    assert (len(result.moves), pending(result)) == (7, [])


def test_the_one_node_that_can_be_cleared_is_found_among_many_that_cannot(w):
    for number in range(80):
        w.node(name := f"n{number:02}")
        w.statefulset(f"db{number}", [name], cpu=1)
    w.node("last")
    w.deployment("web", ["last", "last"], cpu=1)
    w.deployment("big", [None], cpu=4)
    result = settle(w, **ONLY)
    assert ({source for _, source, _ in result.moves}, pending(result)) == ({"last"}, [])


def test_the_pod_that_it_must_be_near_does_not_give_way(w):
    w.nodes("n1", "n2")
    w.deployment("cache", ["n1"], cpu=1)
    w.deployment("web", ["n1"], cpu=2)
    w.deployment("big", [None], cpu=2, **follows("cache"))
    result = settle(w, **ONLY)
    assert (result.moves, pending(result)) == ([("web", "n1", "n2")], [])


def test_room_is_made_where_its_volume_is(w):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.volume("data", zone="a")
    w.deployment("web", ["n1"], cpu=2)
    w.statefulset("db", [None], cpu=3, claims=["data"])
    result = settle(w, **ONLY)
    assert (result.moves, pending(result)) == ([("web", "n1", "n2")], [])


@pytest.mark.parametrize("leaving", [False, True])
def test_no_room_is_made_on_a_node_that_can_attach_no_more_volumes(w, leaving):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.csi_node("n1", 0)
    w.volume("data", zone="a")
    w.deployment("web", ["n1"], cpu=2)
    w.pod("old", "n1", terminating=leaving)
    w.statefulset("db", [None], cpu=3, claims=["data"])
    result = run_once(w, **ONLY)
    assert (result.moves, "limit of attached volumes" in result.text) == ([], True)


def test_no_room_is_made_on_a_node_where_another_pod_is_preempting(w):
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=2)
    w.pod("victim", "n1", cpu=2, terminating=True)
    w.deployment("web", ["n1"], cpu=2)
    w.pod("urgent", cpu=2, priority=10)["status"]["nominatedNodeName"] = "n1"
    w.deployment("big", [None], cpu=3)
    assert run_once(w, **ONLY).moves == []


def test_a_pod_whose_quota_allows_no_surge_does_not_give_way(w):
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=2)
    w.deployment("web", ["n1"], cpu=2, namespace="shop")
    w.quota({"pods": "1"}, {"pods": "1"}, namespace="shop")
    w.deployment("big", [None], cpu=3)
    result = run_once(w, **ONLY)
    assert (result.moves, "quota" in result.text.lower()) == ([], True)


def test_a_pod_that_seems_to_fit_is_named_and_costs_no_move(w):
    w.nodes("n1", "n2")
    w.deployment("web", ["n1"], cpu=1)
    w.deployment("odd", [None], cpu=1)
    result = run_once(w, **ONLY)
    assert (result.moves, result.reasons) == ([], {"not-for-room"})


def test_one_move_can_make_room_for_two_pods(w):
    w.node("n1", labels={"disk": "ssd"})
    w.node("n2")
    w.deployment("web", ["n1"], cpu=3.5)
    w.deployment("big", [None, None], cpu=2, nodeSelector={"disk": "ssd"})
    result = settle(w, **ONLY)
    assert (len(result.moves), len(result.plan.admitted), result.reasons) == (1, 2, set())


def test_a_step_is_not_begun_if_the_cap_would_cut_it_short(w):
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=1)
    w.deployment("web", ["n1", "n1"], cpu=1)
    w.deployment("big", [None], cpu=4)
    result = run_once(w, max_moves=1, **ONLY)
    assert (result.moves, result.reasons) == ([], {"limit"})


def test_packing_empties_a_node_although_a_pod_waits_for_one(w):
    w.nodes("n1", "n2", "n3")
    for name in ("n1", "n2", "n3"):
        w.deployment(f"web-{name}", [name], cpu=1)
    w.deployment("big", [None], cpu=3.5, age="6m")
    w.autoscaler(default=1)
    result = run_once(w)
    assert (pending(result), len(result.layout()), len(result.held)) == ([], 2, 1)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("apart", [avoids("loner"), PORT], ids=["anti-affinity", "port"])
def test_a_kept_node_makes_way_for_a_pod_that_cannot_join_its_like(w, apart, count):
    full, sparse = [f"full{n}" for n in range(2)], [f"sparse{n}" for n in range(count)]
    w.nodes(*full, *sparse)
    w.deployment("bulk", full * 4, cpu=0.95)
    w.deployment("loner", sparse, cpu=0.4, **apart)
    w.autoscaler(default=1)
    result = settle(w)
    assert len(result.held) >= 1
    assert len(result.moves) <= 3 * len(result.held)


def test_a_small_pod_is_placed_first_so_that_it_does_not_take_a_large_ones_room(w):
    w.node("n1", cpu=8)
    w.nodes("n2", "n3")
    w.deployment("web", ["n1"] * 2, cpu=1.5)
    w.pod("fixed1", "n1", cpu=2.5)
    w.deployment("cache", ["n2"], cpu=0.5)
    w.pod("fixed2", "n2", cpu=0.7)
    w.pod("fixed3", "n3", cpu=1.9)
    w.deployment("small", [None], cpu=3, age="2h")
    w.deployment("large", [None], cpu=4, age="1h")
    result = settle(w, **ONLY)
    waves = {move.why.split("/")[1][:5]: move.wave for move in result.run.moves}
    assert (waves, pending(result)) == ({"small": 1, "large": 2}, [])


def test_a_cleared_node_is_not_refilled_when_its_job_ends(w):
    w.nodes("n1", "n2", "n3")
    w.deployment("web", ["n1"], cpu=1)
    w.deployment("api", ["n2", "n3"] * 3, cpu=0.5)
    w.pod("job", cpu=4)
    first = run_once(w, **ONLY)
    assert [source for _, source, _ in first.moves] == ["n1"]
    del first.run.snapshot.pods["apps", "job"]
    assert "n1" not in first.later(hours=7).layout()
    assert "n1" in first.later(hours=25).layout()


def two_rooms_to_make(w):
    """The scheduler likes n3 best, until the old pod of n1 or n2 stops."""
    w.nodes("n1", "n2")
    w.node("n3", cpu=16, memory=64)
    w.deployment("a", ["n1"], cpu=2, memory=8)
    w.deployment("b", ["n2"], cpu=2, memory=8)
    w.pod("fixed", "n3", cpu=0.1)
    w.deployment("big", [None, None], cpu=3, nodeSelector={"size": "small"})
    for name in ("n1", "n2"):
        w.get("Node", name)["metadata"]["labels"]["size"] = "small"


@pytest.mark.parametrize("pins", [False, True])
def test_a_replacement_is_kept_off_a_node_that_is_just_being_cleared(w, pins):
    two_rooms_to_make(w)
    snapshot = replace(w.snapshot(), pins=PinSet(Meta("rebalancer-pins")) if pins else None)
    first, second = make_plan(snapshot, Policy(), w.now, Request(**ONLY)).moves
    assert second.pinned if pins else first.source in second.steer


def test_a_move_that_is_undone_does_not_count_as_room_made(w):
    two_rooms_to_make(w)

    def astray(pod):
        return replace_field(pod, node="n2") if pod.labels["app"] == "a" else pod

    run = play(w.snapshot(), Policy(), w.now, Request(**ONLY), meddle=astray)
    assert [move.source for move in run.misses] == ["n1"]
    assert not run.snapshot.memory.active(Subject.ROOM, run.now)

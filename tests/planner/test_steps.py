"""Steps of several moves: room for a Pending pod, pods that move together, and a pod displaced."""

from dataclasses import replace

import pytest
import yaml

from rebalancer.cluster.memory import Memory, Subject
from rebalancer.planner.move import Caution
from rebalancer.planner.planner import Planner
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from testbed.outcomes import outcome, run_once, settle
from testbed.placement import avoids
from testbed.world import HOST, ZONE, World

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def w():
    return World()


def follows(app):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAffinity": {REQUIRED: [term]}}}


def only_on(node):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def pending(result):
    return [pod.name for pod in result.run.snapshot.pods.values() if not pod.node]


def in_pieces(w, **options):
    """Three CPUs are free in all, and the Pending pod needs two and a half."""
    w.nodes("n1", "n2")
    w.deployment("a", ["n1"], cpu=1)
    w.deployment("b", ["n1"], cpu=1.5)
    w.pod("fixed", "n2", cpu=2.5)
    w.deployment("big", [None], cpu=2.5, **options)


def test_a_daemon_sets_pod_gets_room_on_its_node(w):
    w.nodes("n1", "n2")
    w.pod("fixed", "n1", cpu=3.4)
    w.pod("fixed2", "n2", cpu=3.3)
    w.deployment("web", ["n1", "n1", "n2"], cpu=0.2)
    w.daemonset("agent", [None], cpu=0.3, age="10s")
    w.pods("agent")[0]["spec"]["affinity"] = only_on("n1")
    w.autoscaler(default=2)
    result = settle(w)
    assert (result.moves, pending(result)) == ([("web", "n1", "n2")], [])
    assert [(one.pod[:5], one.node) for one in result.plan.admitted] == [("agent", "n1")]


def test_the_smallest_pod_that_is_enough_gives_way(w):
    in_pieces(w)
    result = settle(w)
    assert (result.moves, pending(result)) == ([("a", "n1", "n2")], [])


@pytest.mark.parametrize(
    ("obstacle", "rule"),
    [
        ("port", {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}),
        ("own-rule", avoids("other")),
        ("zone-rule", avoids("other", ZONE)),
        ("others-rule", {}),
        ("slots", {}),
    ],
)
def test_ports_anti_affinity_and_slots_can_be_the_obstacle(w, obstacle, rule):
    node = w.node("n1", zone="a", labels={"disk": "ssd"})
    w.node("n2", zone="a")
    w.node("n3", zone="b")
    w.pod("fixed", "n3", cpu=1)
    node["status"]["allocatable"]["pods"] = "1" if obstacle == "slots" else "110"
    theirs = {"port": rule, "others-rule": avoids("wanted")}.get(obstacle, {})
    w.deployment("other", ["n1"], **theirs)
    w.deployment("wanted", [None], nodeSelector={"disk": "ssd"}, **rule)
    result = settle(w)
    target = "n3" if obstacle == "zone-rule" else "n2"
    assert (result.moves, pending(result)) == ([("other", "n1", target)], [])


@pytest.mark.parametrize(
    ("options", "reason", "named"),
    [
        ({"priority": -1}, "not-for-room", "placeholder"),
        ({"schedulingGates": [{"name": "example.com/quota"}]}, "not-for-room", "example.com/quota"),
        ({"claims": ["missing"]}, "not-for-room", "claim missing"),
        ({"nodeSelector": {"disk": "tape"}}, "no-fit", "2 not selected"),
        ({"memory": 20}, "no-fit", "even an emptied node has 16Gi"),
    ],
    ids=str,
)
def test_a_pod_that_no_move_would_help_is_named_and_left_alone(w, options, reason, named):
    in_pieces(w, **options)
    result = run_once(w, only={"pending"})
    assert (result.moves, result.reasons, named in result.text) == ([], {reason}, True)


def test_a_pod_that_is_preempting_is_left_alone(w):
    in_pieces(w)
    w.pods("big")[0]["status"]["nominatedNodeName"] = "n1"
    assert run_once(w, only={"pending"}).reasons == {"not-for-room"}


@pytest.mark.parametrize("kind", ["statefulset", "system"])
def test_stateful_and_system_pods_do_not_give_way(w, kind):
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=2)
    if kind == "system":
        w.deployment("x", ["n1", "n1"], cpu=1, namespace="kube-system")
    else:
        w.statefulset("x", ["n1", "n1"], cpu=1)
    w.deployment("big", [None], cpu=3)
    result = run_once(w, only={"pending"})
    assert (result.moves, result.reasons) == ([], {"no-room"})


def test_no_move_is_begun_unless_all_are_possible(w):
    w.nodes("n1", "n2", "n3")
    for name in "ab":
        w.deployment(name, ["n1"], cpu=1)
    w.pod("fixed2", "n2", cpu=2.9)
    w.pod("fixed3", "n3", cpu=3.1)
    w.deployment("big", [None], cpu=3.9)
    assert run_once(w, only={"pending"}).moves == []


@pytest.mark.parametrize(
    ("change", "age", "moves"),
    [
        (lambda group: None, "1m", 0),
        (lambda group: None, "6m", 1),
        (lambda group: group["health"].update(maxSize=2), "1m", 1),
        (lambda group: group["scaleUp"].update(status="Backoff"), "1m", 1),
    ],
    ids=["may-grow", "waited", "at-maximum", "backing-off"],
)
def test_an_autoscaler_that_could_help_has_five_minutes(w, change, age, moves):
    in_pieces(w, age=age)
    data = w.autoscaler(default=2)["data"]
    change((status := yaml.safe_load(data["status"]))["nodeGroups"][0])
    data["status"] = yaml.safe_dump(status)
    result = run_once(w, only={"pending"})
    assert (len(result.moves), result.reasons) == (moves, set() if moves else {"autoscaler-first"})


def test_the_pod_of_higher_priority_gets_the_room(w):
    in_pieces(w, age="1h")
    w.deployment("urgent", [None], cpu=2.5, priority=10, age="1m")
    assert [name[:3] for name in pending(run_once(w))] == ["big"]


def test_room_that_is_not_taken_backs_the_namespace_off(w):
    in_pieces(w)
    result = run_once(w, binds=lambda pod: False)
    assert len(result.moves) == 1
    assert "apps" in result.run.snapshot.memory.active(Subject.ROOM, result.run.now)
    memory = Memory().backed_off(Subject.ROOM, "apps", "it was not taken", w.now)
    later = outcome(replace(w.snapshot(), memory=memory), Policy(), w.now)
    assert "backoff" in later.reasons
    assert "pending" not in {move.goal for move in later.run.moves}


def test_large_tasks_get_the_nodes_with_the_fewest_small_ones(w):
    counts = [3, 7, 4, 6, 3, 5, 6, 4, 5, 7, 6, 5]
    for number, count in enumerate(counts):
        w.node(name := f"n{number:02}", cpu=96, memory=384, gpu=8)
        for index in range(count):
            w.deployment(f"{name}-{index}", [name], cpu=4 + index, memory=16, gpu=1)
    w.deployment("train", [None] * 3, cpu=64, memory=256, gpu=8)
    result = settle(w)
    assert (len(result.moves), pending(result)) == (3 + 3 + 4, [])


@pytest.mark.parametrize("chain", [1, 2])
def test_pods_that_must_share_a_node_move_together(w, chain):
    w.nodes("n1", "n2", "n3")
    w.pod("fixed", "n2", cpu=2)
    w.pod("tight", "n3", cpu=3.5)
    w.deployment("app0", ["n1"], cpu=0.3)
    for number in range(chain):
        w.deployment(f"app{number + 1}", ["n1"], cpu=0.3, **follows(f"app{number}"))
    w.autoscaler(default=1)
    result = settle(w)
    assert result.moves == [(f"app{number}", "n1", "n2") for number in range(chain + 1)]
    assert result.held == ["n1"]


def test_an_anchor_stays_if_its_follower_must(w):
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=2)
    w.deployment("anchor", ["n1"])
    w.deployment("follower", ["n1"], strategy="Recreate", **follows("anchor"))
    w.autoscaler(default=1)
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"downtime"})


def test_a_pod_leaves_a_kept_node_so_that_another_can_be_freed(w):
    w.nodes("n1", "n2", "n3", "n4")
    w.deployment("bulk", ["n1", "n2"] * 4, cpu=0.95)
    w.deployment("loner", ["n3", "n4"], cpu=0.4, **avoids("loner"))
    w.autoscaler(default=1)
    result = settle(w)
    assert (len(result.moves) <= 3, len(result.held)) == (True, 1)
    assert not result.layout().keys() & set(result.held)


def test_an_eviction_that_must_wait_for_a_surge_to_succeed_lets_a_lower_goal_surge(w):
    in_pieces(w)
    w.node("retired", pool="old", taints=["retired:NoSchedule"])
    w.deployment("pair", ["retired", "n2"], cpu=0.1, strategy={"maxSurge": 0, "maxUnavailable": 1})
    planner = Planner(Policy(), Request(), w.now)
    planner.observe(w.snapshot(), w.now)
    surge = planner.next_move(Caution(surge_only=True))
    assert (surge.goal, surge.method) == ("pending", "surge")
    planner.landed(surge, planner.imagine(surge, surge.target))
    assert planner.next_move(Caution(surge_only=True)) is None
    planner.ended(surge, made=True)
    eviction = planner.next_move()
    assert (eviction.goal, eviction.method) == ("rules", "evict")


@pytest.mark.parametrize(("failing", "steering"), [((), set()), (("new2",), {"new2"})])
def test_node_where_pods_fail_is_tainted_though_the_scheduler_should_not_pick_it(
    w, failing, steering
):
    w.nodes("old", "new1", "new2")
    w.pod("ballast", "new2", cpu=0.5)
    for number in range(12):
        w.deployment(f"svc{number}", ["old"] * 2, cpu=0.15)
    planner = Planner(Policy(), Request(), w.now)
    planner.observe(w.snapshot(), w.now)
    move = planner.next_move(Caution(frozenset({"new2"}), failing=frozenset(failing)))
    assert (move.target, set(move.placement.steering)) == ("new1", steering)

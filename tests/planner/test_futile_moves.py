"""Moves that look useful and are not: the replacement would not fit, or be no better off."""

import pytest
from msgspec.structs import replace

from testbed.outcomes import run_once, settle
from testbed.placement import avoids, follows, prefers, requires, spreads
from testbed.shapes import clone
from testbed.world import HOST, POOL, ZONE, World


@pytest.fixture
def w():
    return World()


@pytest.mark.parametrize("size", [{"memory": 12}, {"cpu": 3}, {"cpu": 3.9, "memory": 15}], ids=str)
def test_one_large_pod_stays_since_the_empty_node_would_be_as_full(w, size):
    w.nodes("n1", "n2", gpu=1)
    w.deployment("big", ["n1"], **size)
    result = settle(w)
    assert result.moves == []
    assert result.reasons == {"no-gain"}
    assert "as full" in result.text


def test_large_pod_does_not_go_to_a_smaller_node_but_does_to_a_larger(w):
    w.node("n1")
    w.node("small", memory=14)
    w.deployment("big", ["n1"], memory=12)
    assert settle(w).moves == []
    w.node("large", cpu=16, memory=64)
    assert settle(w).moves == [("big", "n1", "large")]


@pytest.mark.parametrize(
    "tie", [{"nodeSelector": {POOL: "a"}}, requires(POOL, "a")], ids=["selector", "affinity"]
)
def test_empty_node_of_another_pool_is_no_help(w, tie):
    w.nodes("n1", "n2", pool="a")
    w.node("n3", pool="b")
    for number in range(4):
        w.deployment(f"app{number}", ["n1"], cpu=0.8, **tie)
    w.pod("fixed", "n2", cpu=2.4)
    assert settle(w).moves == []


@pytest.mark.parametrize(
    ("other", "template"),
    [
        pytest.param({"taints": ["gpu=true:NoSchedule"]}, {}, id="tainted"),
        pytest.param({"taints": ["batch=true:PreferNoSchedule"]}, {}, id="soft-tainted"),
        pytest.param({"cordoned": True}, {}, id="cordoned"),
        pytest.param({"ready": False}, {}, id="not-ready"),
        pytest.param({"pods": 0}, {}, id="no-pod-slots"),
        pytest.param({"taints": ["node.kubernetes.io/disk-pressure"]}, {}, id="disk-pressure"),
        pytest.param({"taints": ["ToBeDeletedByClusterAutoscaler=1"]}, {}, id="being-deleted"),
        pytest.param({"taints": ["node.cilium.io/agent-not-ready"]}, {}, id="starting"),
        pytest.param(
            {"labels": {"kubernetes.io/arch": "arm64"}},
            {"nodeSelector": {"kubernetes.io/arch": "amd64"}},
            id="other-arch",
        ),
        pytest.param({}, prefers(HOST, "n1"), id="prefers-its-node"),
    ],
)
def test_empty_node_that_would_not_get_the_pod_is_no_help(w, other, template):
    w.node("n1")
    w.node("n2", **other)
    w.deployment("web", ["n1"] * 4, cpu=0.8, **template)
    result = settle(w)
    assert result.moves == []
    assert result.held == []


def sent_to(node):
    return lambda pod: replace(pod, node=node)


@pytest.mark.parametrize("replicas", [1, 4, 12])
def test_unseen_rule_costs_one_attempt_and_then_a_lasting_backoff(w, replicas):
    w.node("n1", labels={"kind": "old"})
    w.node("n2", labels={"kind": "new"})
    w.deployment("web", ["n1"] * replicas, cpu=0.25, **prefers("kind", "new"))
    first = run_once(w, meddle=sent_to("n1"))
    assert first.moves == [("web", "n1", "n1")]
    assert len(first.run.misses) == 1
    second = first.later(minutes=30, meddle=sent_to("n1"))
    assert (second.moves, second.reasons) == ([], {"backoff"})
    assert "landed on n1" in second.text
    third = second.later(hours=6, meddle=sent_to("n1"))
    assert len(third.moves) == 1
    assert third.later(minutes=110).reasons == {"backoff"}  # which is twice as long this time


def test_unseen_rule_on_a_crowded_node(w):
    w.nodes("n1", "n2")
    w.deployment("web", ["n1"] * 4, cpu=0.5)
    first = run_once(w, meddle=sent_to("n1"))
    assert first.moves == [("web", "n1", "n1")]
    assert first.later(minutes=10).reasons == {"backoff"}


@pytest.mark.parametrize(
    ("fixed", "text"),
    [
        ({"cpu": 3.8}, "n2 has 0.2 CPU free, and it needs 0.5 CPU"),
        ({"memory": 15.5}, "n2 has 512Mi"),
        ({"cpu": 3.8, "terminating": True}, "needs 0.5"),
        ({"cpu": 3.8, "ready": False}, "needs 0.5"),
        (
            {"initContainers": [{"name": "i", "resources": {"requests": {"cpu": "3800m"}}}]},
            "needs 0.5",
        ),
    ],
    ids=["cpu", "memory", "terminating", "unready", "init-container"],
)
def test_no_room_names_what_is_free_and_what_is_needed(w, fixed, text):
    w.nodes("n1", "n2")
    w.deployment("web", ["n1"] * 4, cpu=0.5, memory=1)
    w.pod("fixed", "n2", **fixed)
    result = settle(w)
    assert result.moves == []
    assert "no-fit" in result.reasons
    assert text in result.text


def test_room_is_not_pooled_over_nodes_nor_booked_twice(w):
    w.node("n1", taints=["retired=yes"])
    w.nodes("n2", "n3")
    w.pod("fixed2", "n2", cpu=2.5)
    w.pod("fixed3", "n3", cpu=3.1)
    for name in "abc":
        w.deployment(name, ["n1"], cpu=1)
    result = settle(w)
    assert [move[1:] for move in result.moves] == [("n1", "n2")]
    assert result.text.count("no-fit") == 2


def test_taken_host_port_is_no_room(w):
    port = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}
    w.node("n1", taints=["retired=yes"])
    w.node("n2")
    w.deployment("proxy", ["n1"], **port)
    w.pod("fixed", "n2", **port)
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"no-fit"})
    assert "port" in result.text


def with_zonal_volumes(w, **first_node):
    w.node("n1", zone="a", **first_node)
    w.node("n2", zone="b")
    w.statefulset("db", ["n1", "n2"], cpu=1)
    for pod, zone in zip(w.pods("db"), "ab", strict=True):
        claim = f"data-{pod['metadata']['name']}"
        w.volume(claim, zone=zone)
        pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    w.pod("fixed", "n1", cpu=2.5)


@pytest.mark.parametrize("lift", [[], ["stateful"]], ids=["default", "lifted"])
def test_zonal_volume_is_named_with_its_zone(w, lift):
    with_zonal_volumes(w)
    result = settle(w, {"protections": {"lift": lift}})
    assert result.moves == []
    assert "pv-apps-data-db-0" in result.text
    assert "zone a" in result.text


def test_zonal_volume_holds_a_pod_that_breaks_a_rule_until_its_zone_has_a_node(w):
    with_zonal_volumes(w, taints=["retired=yes"])
    result = settle(w)
    assert result.moves == []
    assert "pv-apps-data-db-0" in result.text
    assert "zone a" in result.text
    w.node("n3", zone="a")
    assert settle(w).moves == [("db", "n1", "n3")]


def test_node_that_can_attach_no_more_volumes_is_no_room(w):
    with_zonal_volumes(w, taints=["retired=yes"])
    w.node("n3", zone="a")
    w.csi_node("n3", 1)
    w.volume("other", zone="a")
    w.pod("user", "n3", claims=["other"])
    assert settle(w).moves == []


@pytest.mark.parametrize(
    ("spot", "fixed", "reasons"),
    [
        pytest.param({}, 3.5, {"no-fit"}, id="full"),
        pytest.param({"taints": ["spot=true"]}, 0.1, set(), id="not-tolerated"),
        pytest.param({"cordoned": True}, 0.1, set(), id="cordoned"),
    ],
)
def test_preference_for_spot_waits_for_a_spot_node_that_takes_it(w, spot, fixed, reasons):
    w.nodes("d1", "d2")
    w.node("s1", labels={"capacity": "spot"}, **spot)
    w.deployment("app", ["d1"], cpu=1, **prefers("capacity", "spot"))
    w.pod("fixed", "s1", cpu=fixed)
    result = settle(w)
    assert result.moves == []
    assert {r.reason for r in result.plan.refusals if r.goal == "preferences"} == reasons


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
@pytest.mark.parametrize("tie", [{"nodeSelector": {"role": "app"}}, requires("role", "app")])
def test_skew_counts_eligible_nodes_only(w, hard, tie):
    w.nodes("n1", "n2", labels={"role": "app"})
    w.nodes("n3", "n4")
    w.deployment("web", ["n1", "n2"] * 2, cpu=0.5, **tie, **spreads("web", HOST, hard=hard))
    result = settle(w)
    assert result.moves == []
    assert {refusal.goal for refusal in result.plan.refusals} <= {"balance"}


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_zone_of_tainted_nodes_draws_no_pod(w, hard):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.node("control", zone="c", taints=["node-role.kubernetes.io/control-plane"])
    w.deployment("web", ["n1", "n2"] * 2, cpu=0.5, **spreads("web", ZONE, hard=hard))
    assert settle(w).moves == []


@pytest.mark.parametrize(
    ("rules", "most"),
    [
        pytest.param(spreads("web", ZONE, HOST, hard=False), 1, id="both-soft"),
        pytest.param(spreads("web", ZONE) | avoids("web", hard=False), 0, id="hard-zone"),
        pytest.param(spreads("web", ZONE, HOST), 1, id="both-hard"),
        pytest.param(spreads("web", ZONE, hard=False), 1, id="against-fair-share"),
    ],
)
def test_rules_that_cannot_both_hold_do_not_fight(w, rules, most):
    w.nodes("n1", "n2", "n3", zone="a")
    w.node("n4", zone="b")
    w.deployment("web", ["n1", "n2", "n3", "n4", "n4", "n4"], cpu=0.5, **rules)
    assert len(settle(w).moves) <= most


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_more_replicas_than_nodes_that_avoid_each_other_stay(w, hard):
    w.nodes("n1", "n2")
    w.deployment("web", ["n1", "n1", "n2"], cpu=0.2, **avoids("web", hard=hard))
    result = settle(w)
    assert result.moves == []
    assert bool(result.reasons) == hard


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_pods_that_want_to_be_together_are_not_parted_for_load(w, hard):
    w.nodes("n1", "n2")
    w.deployment("cache", ["n1"], cpu=1)
    w.deployment("api", ["n1"], cpu=1, **follows("cache", hard=hard))
    assert settle(w).moves == []


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_zone_without_room_is_named(w, hard):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.deployment("web", ["n1", "n1", "n1", "n2"], cpu=1, **spreads("web", ZONE, hard=hard))
    w.pod("fixed", "n2", cpu=3)
    result = settle(w)
    assert result.moves == []
    assert "n2 has 0 CPU free, and it needs 1 CPU" in result.text


def test_full_zone_sends_no_pod_to_another_node_of_the_crowded_zone(w):
    w.nodes("n1", "n3", zone="a")
    w.node("n2", zone="b")
    w.deployment("web", ["n1", "n1", "n1", "n2"], cpu=1, **spreads("web", ZONE))
    w.pod("fixed", "n2", cpu=3)
    assert settle(w).moves == []  # the scheduler would leave it Pending


def start_rollout(w, name, on):
    old = w.replicaset_of(name)
    new = clone(old)
    new["metadata"] |= {"name": f"{name}-new", "uid": f"{name}-new"}
    for labels in (new["spec"]["selector"]["matchLabels"], new["metadata"]["labels"]):
        labels["pod-template-hash"] = "new"
    new["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "new"
    new["spec"]["replicas"] = len(on)
    w.replicas_of(w.add(new), on, "1h", None)


@pytest.mark.parametrize("old", [["n1", "n1", "n2"], ["n1"] * 3], ids=["even", "skewed"])
@pytest.mark.parametrize("keys", [["pod-template-hash"], []], ids=["by-revision", "all"])
def test_rollout_is_left_alone(w, old, keys):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.deployment("web", old, cpu=0.5, **spreads("web", ZONE, matchLabelKeys=keys))
    start_rollout(w, "web", ["n1"])
    result = settle(w)
    assert result.moves == []
    assert result.reasons == {"rollout"}


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
@pytest.mark.parametrize(
    ("labels", "rule"),
    [
        pytest.param({}, {}, id="unrelated"),
        pytest.param({"app": "web"}, {}, id="same-label"),
        pytest.param({}, {"labelSelector": {}}, id="empty-selector"),
        pytest.param({}, {"labelSelector": None}, id="no-selector"),
    ],
)
def test_jobs_are_not_disturbed_nor_made_up_for_by_a_spread_rule(w, labels, rule, hard):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.deployment("web", ["n1", "n2"], cpu=0.5, **spreads("web", ZONE, hard=hard, **rule))
    for number in range(3):
        w.job(f"job{number}", ["n1"], cpu=0.5, labels=labels)
    assert settle(w).moves == []


def test_pods_of_another_namespace_and_leaving_pods_make_no_skew(w):
    w.node("n1", zone="a")
    w.node("n2", zone="b")
    w.deployment("web", ["n1", "n2"], **spreads("web", ZONE))
    for number in range(3):
        w.pod(f"twin{number}", "n1", namespace="other", labels={"app": "web"}, cpu=0.01)
        w.pod(f"old{number}", "n1", labels={"app": "web"}, terminating=True, cpu=0.01)
    result = settle(w)
    assert (result.moves, result.reasons) == ([], set())


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_finished_pods_count_for_no_load_and_take_no_room(w, phase):
    w.nodes("n1", "n2")
    for number in range(10):
        w.pod(f"done{number}", "n2", cpu=3, phase=phase, labels={"app": "done"})
    w.deployment("web", ["n1", "n2"], cpu=0.5)
    result = settle(w)
    assert (result.moves, result.reasons) == ([], set())
    assert [node.before for node in result.plan.nodes] == [12.5, 12.5]
    w.deployment("api", ["n1", "n1"], cpu=1)
    assert run_once(w).plan.moves[0].target == "n2"


def test_daemon_sets_alone_make_no_move(w):
    w.node("n1", cpu=2)
    w.node("n2", cpu=16)
    w.daemonset("agent", cpu=1.5)
    assert settle(w).moves == []

"""Clusters in which something goes wrong under a run. None may be the worse for it."""

import math
import signal
import time
from dataclasses import replace

import pytest

from rebalancer.cluster.memory import Subject
from rebalancer.executor.results import Ending, Outcome
from rebalancer.planner.plan import Method
from rebalancer.policy.values import Duration
from testbed import runs
from testbed.admission import deny
from testbed.proxy import Fault, FaultProxy
from testbed.runs import first_pod
from testbed.shapes import app_of
from testbed.world import World


def busy_nodes(*new):
    world = World()
    world.nodes("old-1", "old-2")
    world.nodes(*new, age="20m")
    for number in range(12):
        world.deployment(f"svc-{number}", on=["old-1", "old-2"], cpu=0.25)
    return world


def names(pods):
    return sorted(pod["metadata"]["name"] for pod in pods)


def test_with_the_registry_down_three_pods_are_tried_and_the_next_run_tries_one_at_a_time(cluster):
    cluster.load(world := busy_nodes("new-1", "new-2", "new-3"))
    cluster.kubelets.life = lambda pod: [(0.3, "ImagePullBackOff")]
    in_flight, most = set(), []
    observer = runs.watching(
        move_started=lambda move: (in_flight.add(move.uid), most.append(len(in_flight))),
        move_ended=lambda result: in_flight.remove(result.move.uid),
    )

    first, second = runs.run(cluster), runs.run(cluster, observer=observer)

    for result in (first, second):
        assert (result.ending, result.exit_code) == (Ending.FAILURES, 1)
        assert [move.outcome for move in result.moves] == [Outcome.UNDONE] * 3
        assert "the kubelet's ImagePullBackOff" in result.why
    assert max(most) == 1
    assert names(cluster.pods()) == names(world.pods())
    assert {backoff.subject for backoff in runs.memory(cluster).backoffs} == {Subject.WORKLOAD}

    cluster.kubelets.life = lambda pod: None
    assert runs.run(cluster).exit_code == 0
    assert not runs.memory(cluster).wary


@pytest.mark.parametrize("state", ["ContainerCreating", "ErrImagePull", "Rejected"])
def test_a_node_that_starts_no_pod_is_backed_off_and_the_sound_one_gets_pods(cluster, state):
    cluster.load(busy_nodes("broken", "sound"))
    cluster.kubelets.life = lambda pod: pod["spec"]["nodeName"] == "broken" and [(0.5, state)]

    results = [runs.run(cluster, runs.limited(start_timeout=3)) for _ in range(2)]

    moves = [move for result in results for move in result.moves]
    assert 1 <= sum(move.landed == "broken" for move in moves) <= 2
    assert sum((move.landed, move.outcome) == ("sound", Outcome.DONE) for move in moves) >= 4
    assert [(b.subject, b.name) for b in runs.memory(cluster).backoffs] == [
        (Subject.NODE, "broken")
    ]
    assert [result.exit_code for result in results] == [0, 0]
    assert set(cluster.record.lowest_ready.values()) == {2}


def test_a_refused_replacement_is_given_up_at_once_in_the_servers_words(cluster):
    world = runs.with_tainted_node()
    world.deployment("surges", on=["old", "old"])
    world.deployment("evicts", on=["old", "old"], strategy=runs.EVICTS)
    world.statefulset("stateful", on=["old", "old"])
    cluster.load(world)
    deny(cluster, "pods", "false", ("-n", "apps", "run", "probe", "--image=probe"))

    result = runs.run(cluster)

    assert runs.outcomes(result) == {
        "surges": [Outcome.UNDONE],
        "evicts": [Outcome.UNREADY],
        "stateful": [Outcome.UNREADY],
    }
    assert all("the platform says no" in m.detail and m.seconds < 15 for m in result.moves)
    assert (result.ending, result.exit_code) == (Ending.FAILURES, 1)
    assert cluster.record.lowest_ready == {"surges": 2, "evicts": 1, "stateful": 1}


def test_while_an_evicted_pod_has_no_replacement_only_a_surge_may_come_first(cluster):
    world = runs.with_tainted_node()
    for app in ("first", "second", "third"):
        world.statefulset(app, on=["old", "new"])
    world.deployment("web", on=["old"], labels={"last": "yes"})
    cluster.load(world)
    cluster.kubelets.life = lambda pod: app_of(pod) == "first" and [(0.2, "ErrImagePull")]
    assert runs.outcomes(runs.run(cluster, request=runs.only("first"))) == {
        "first": [Outcome.UNREADY]
    }

    held_back = runs.run(cluster, request=runs.matching("!last"))
    assert held_back.moves == []
    assert any("apps/StatefulSet/first has had no Ready" in note for note in held_back.notes)

    methods = [move.move.method for move in runs.run(cluster).moves]
    assert methods == [Method.SURGE, Method.EVICT, Method.EVICT]

    cluster.kubelets.set_state(next(p for p in cluster.pods("first")), "Ready")
    runs.run(cluster)
    assert runs.memory(cluster).shortfalls == []


def test_a_crash_within_the_hour_is_counted_and_reported_by_the_next_run(cluster):
    world = runs.with_tainted_node()
    for app in ("crashes", "restarts", "steady", "waits"):
        world.deployment(app, on=["old"])
    cluster.load(world)
    assert len(runs.run(cluster, request=runs.matching("app!=waits")).moves) == 3
    cluster.kubelets.set_state(*cluster.pods("crashes"), "CrashLoopBackOff")
    cluster.kubelets.set_state(*cluster.pods("restarts"), "Restarted")

    second = runs.run(cluster, runs.limited(failures=2))

    assert (second.ending, second.exit_code, second.moves) == (Ending.FAILURES, 1, [])
    assert ["exit code 137" in note for note in second.notes] == [True, True]
    backed_off = {backoff.name.rpartition("/")[2] for backoff in runs.memory(cluster).backoffs}
    assert backed_off == {"crashes", "restarts"}

    third = runs.run(cluster, runs.limited(failures=2))
    assert (third.exit_code, runs.outcomes(third)) == (0, {"waits": [Outcome.DONE]})


@pytest.mark.parametrize(("state", "min_ready"), [("Ready", 300), ("Restarted", 0)])
def test_a_sibling_that_turns_shaky_after_the_plan_is_no_cover(cluster, state, min_ready):
    world = runs.with_tainted_node()
    world.statefulset("warm", on=["new", "old", "new"], spec={"minReadySeconds": min_ready})
    cluster.load(world)

    def shake(move):
        cluster.kubelets.set_state(world.pods("warm")[0], state)
        time.sleep(0.2)

    result = runs.run(cluster, observer=runs.watching(move_started=shake))

    assert runs.outcomes(result) == {"warm": [Outcome.SKIPPED]}
    assert not cluster.record.evicted


def test_where_evictions_are_denied_no_new_pod_is_started(cluster):
    world = runs.with_tainted_node()
    world.deployment("guarded", on=["old", "old"])
    cluster.load(world)
    deny(cluster, "pods/eviction", "false", ("drain", "old", "--timeout=1s"))

    result = runs.run(cluster)

    assert runs.outcomes(result) == {"guarded": [Outcome.SKIPPED]}
    assert "the platform says no" in result.moves[0].detail
    assert (cluster.record.landings, result.exit_code) == ([], 0)


def test_a_webhook_that_says_not_now_skips_that_workload_alone(cluster):
    world = runs.with_tainted_node()
    world.statefulset("guarded", on=["old", "old"])
    world.deployment("guarded-web", on=["old", "old"])
    world.deployment("other", on=["old"])
    cluster.load(world)

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(Fault.WEBHOOK, lambda call: "/guarded" in call.path, math.inf)
        result = runs.run(proxy)

    skipped = {app: [Outcome.SKIPPED] for app in ("guarded", "guarded-web")}
    assert runs.outcomes(result) == skipped | {"other": [Outcome.DONE]}
    assert (result.ending, result.exit_code) == (Ending.FINISHED, 0)


def test_a_budget_that_goes_short_in_mid_surge_costs_no_original_pod(cluster):
    world = runs.with_tainted_node()
    world.deployment("web", on=["old", "old"])
    world.deployment("api", on=["new", "new"])
    both = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "api"]}]}
    world.pdb("both", minAvailable=3)["spec"]["selector"] = both
    cluster.load(world)

    def crash(move, node):
        for pod in cluster.pods("api"):
            cluster.kubelets.set_state(pod, "CrashLoopBackOff")

    timing = replace(runs.QUICK, budget_lag=2)
    result = runs.run(
        cluster, runs.limited(soak=1), observer=runs.watching(move_landed=crash), timing=timing
    )

    assert runs.outcomes(result)["web"] == [Outcome.UNDONE]
    assert "PodDisruptionBudget refused" in result.moves[0].detail
    assert names(cluster.pods("web")) == names(world.pods("web"))


def test_sigterm_undoes_every_soaking_move_in_time(cluster):
    world = runs.with_tainted_node()
    for number in range(70):
        world.deployment(f"app-{number}", on=["old"], cpu=0.01)
    cluster.load(world)
    policy = {"limits": {"failures": 70}}
    process = cluster.start_rebalancer("run", "--yes", "--soak=10m", policy=policy)
    cluster.wait_for(lambda: cluster.record.ready.total() == 70 + 60)
    cluster.settle()
    assert len(cluster.pods()) == 70 + 60  # three times `inFlight`

    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=25)

    cluster.wait_for(lambda: len(cluster.pods()) == 70)
    assert names(cluster.pods()) == names(world.pods())
    assert runs.marks(cluster) == []


def test_a_process_that_stalls_past_its_lease_takes_it_again_and_finishes_its_move(cluster):
    world = runs.with_tainted_node()
    world.deployment("lone", on=["old"])
    cluster.load(world)
    # Blocking the event loop is what a suspended process does to it.
    stall = runs.watching(move_landed=lambda *_: time.sleep(runs.BRIEF_LEASE.lease.duration))

    result = runs.run(cluster, observer=stall, timing=runs.BRIEF_LEASE)

    assert (result.exit_code, runs.outcomes(result)) == (1, {"lone": [Outcome.DONE]})
    assert "lost the Lease" in result.why
    assert (cluster.homes("lone"), runs.marks(cluster)) == (["new"], [])
    assert cluster.record.evicted == [first_pod("lone")]
    assert not cluster.record.outages


def test_no_move_starts_whose_soak_would_outlast_the_deadline(cluster):
    world = runs.with_tainted_node()
    for app in ("first", "second"):
        world.deployment(app, on=["old"])
    cluster.load(world)
    cluster.kubelets.start_delay = 2

    result = runs.run(cluster, runs.limited(soak=2, failures=1, deadline=Duration(seconds=5.9)))

    assert (result.ending, runs.outcomes(result)["first"]) == (Ending.DEADLINE, [Outcome.DONE])
    assert [landing.app for landing in cluster.record.landings] == ["first"]


def test_where_a_pod_cannot_be_detached_no_original_is_taken_for_its_replacement(cluster):
    world = runs.with_tainted_node()
    world.deployment("web", on=["old", "new"])
    cluster.load(world)

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(Fault.ERROR, runs.is_detaching, math.inf)
        result = runs.run(proxy)

    assert (result.exit_code, runs.outcomes(result)) == (1, {"web": [Outcome.UNDONE]})
    assert not any(map(runs.is_setting_cost, proxy.calls))


def test_a_scale_down_in_the_soak_does_not_spare_the_next_pod_its_soak(cluster):
    world = runs.with_tainted_node()
    world.deployment("surges", on=["old"] * 3)
    world.deployment("evicts", on=["old"] * 3, strategy=runs.EVICTS)
    cluster.load(world)
    cluster.kubelets.start_delay, shrunk = 1.5, set()

    def shrink(move, node):
        if (app := move.workload.rpartition("/")[2]) not in shrunk:
            shrunk.add(app)
            cluster.api.patch(world.get("Deployment", app), {"spec": {"replicas": 2}})

    result = runs.run(cluster, runs.limited(soak=1), observer=runs.watching(move_landed=shrink))

    for app in ("surges", "evicts"):
        done = [one for one in runs.by_app(result)[app] if one.outcome is Outcome.DONE]
        assert [one.move.soak for one in done] == [1, 1, 0]

"""The window of moves, over simulated time."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from benchmarks.results.catalogue import SCENARIOS
from rebalancer.cluster.memory import Subject
from rebalancer.executor.flight import Phase
from rebalancer.executor.health import Symptom, Trouble
from rebalancer.executor.results import Ending, Outcome
from rebalancer.planner.planner import make_plan
from testbed import runs
from testbed.outcomes import run_once
from testbed.simulation import Delays, play, with_pins
from testbed.world import World


def crowd(apps, replicas=1, nodes=10):
    world = World()
    world.node("old", cpu=64, memory=256, taints=["retired:NoSchedule"])
    world.nodes(*(f"new-{number}" for number in range(nodes)), cpu=64, memory=256)
    for number in range(apps):
        world.deployment(f"app-{number:02}", on=["old"] * replicas, cpu=0.5)
    return world


def played(world, start=lambda pod: (2, None), most_surges=1000, **limits):
    return play(
        world.snapshot(), runs.limited(**limits), world.now, start=start, most_surges=most_surges
    )


def most_at_once(run, first, last):
    spans = [(times[first], times.get(last, times[Phase.ENDED])) for times in run.times.values()]
    return max(sum(began <= at < ended for began, ended in spans) for at, _ in spans)


def test_it_begins_with_as_many_moves_as_may_fail_and_doubles_them():
    run = played(crowd(45))
    proven = sorted({times[Phase.PROVEN] for times in run.times.values()})
    rounds = Counter(sum(at <= t[Phase.STARTING] for at in proven) for t in run.times.values())
    assert (rounds[0], rounds[1]) == (3, 6)
    assert len(run.moves) == 45


@pytest.mark.parametrize(("most_surges", "detached"), [(1000, 6), (4, 4)])
def test_soaking_moves_stand_beside_the_others_up_to_a_limit(most_surges, detached):
    run = played(crowd(30), most_surges=most_surges, in_flight=2, failures=30)
    assert most_at_once(run, Phase.STARTING, Phase.READY) == 2
    assert most_at_once(run, Phase.STARTING, Phase.ENDED) == detached


def test_a_slow_pod_holds_up_only_its_own_workload():
    def start(pod):
        return 1000 if pod.labels["app"] == "app-00" else 2, None

    run = played(crowd(6, replicas=3), start)
    ends = {move.uid: run.times[move.uid][Phase.ENDED] for move in run.moves}
    slow = {move.uid for move in run.moves if move.workload.endswith("app-00")}
    assert len(ends) == 18
    assert max(end for uid, end in ends.items() if uid not in slow) < 300


def test_an_emptied_node_is_handed_over_while_another_still_waits():
    world = World()
    world.nodes("kept", "quick", "slow")
    world.pod("fixed", "kept", cpu=2)
    for node in ("quick", "slow"):
        world.deployment(node, on=[node], cpu=0.2)
    world.autoscaler(default=1)

    run = played(world, lambda pod: (100 if pod.labels["app"] == "slow" else 2, None), soak=5)

    emptied = {d.node: (d.at - world.now).total_seconds() for d in run.snapshot.memory.drains}
    assert emptied["quick"] < 10 < 100 < emptied["slow"]


def test_a_node_gets_two_pods_until_one_is_ready_there():
    run = played(crowd(12, nodes=1), lambda pod: (30, None), failures=12)
    starts = Counter(times[Phase.STARTING] for times in run.times.values())
    assert starts == {0: 2, 30: 10}


@pytest.mark.parametrize("symptom", [Symptom.STUCK, Symptom.NOT_READY, Symptom.REJECTED])
def test_a_broken_node_counts_as_one_failure(symptom):
    def start(pod):
        return (120, Trouble(symptom, "it is broken")) if pod.node == "new-0" else (2, None)

    run = played(crowd(20, nodes=2), start, failures=3)

    assert sum(move.target == "new-0" for move in run.moves) <= 2
    assert [(b.subject, b.name) for b in run.snapshot.memory.backoffs] == [(Subject.NODE, "new-0")]
    assert (run.ledger.ending, len(run.ledger.failures)) == (None, 1)
    assert sum(move.outcome is Outcome.DONE for move in run.ledger.moves) >= 18


def test_failures_on_one_node_in_separate_runs_add_up():
    world, stuck = crowd(2, nodes=1), (120, Trouble(Symptom.STUCK, "it is stuck"))
    snapshot, policy = world.snapshot(), runs.limited(moves=1)
    for _ in range(2):
        snapshot = play(snapshot, policy, world.now, start=lambda pod: stuck).snapshot
    assert [(b.subject, b.name) for b in snapshot.memory.backoffs] == [(Subject.NODE, "new-0")]


def test_a_node_where_a_pod_has_since_started_is_no_longer_suspected():
    world, stuck = crowd(3, nodes=1), (120, Trouble(Symptom.STUCK, "it is stuck"))
    snapshot, policy = world.snapshot(), runs.limited(moves=1)
    for start in (stuck, (2, None), stuck):
        snapshot = play(snapshot, policy, world.now, start=lambda pod, start=start: start).snapshot
    assert [backoff.subject for backoff in snapshot.memory.backoffs] == [Subject.WORKLOAD] * 2


@pytest.mark.parametrize("failures", [1, 3, 5])
def test_where_every_new_pod_fails_no_more_are_tried_than_may_fail(failures):
    run = played(crowd(30), lambda pod: (5, Trouble(Symptom.NOT_READY, "no")), failures=failures)
    assert (len(run.moves), run.ledger.ending) == (failures, Ending.FAILURES)
    assert run.snapshot.memory.wary


@pytest.mark.parametrize(
    ("misses", "outcomes", "failures"),
    [(1, [Outcome.UNDONE, Outcome.DONE], 0), (2, [Outcome.UNDONE] * 2, 1)],
)
def test_a_miss_on_a_node_that_our_own_pod_is_leaving_gets_one_more_try(misses, outcomes, failures):
    world, left = crowd(2), iter(range(misses))

    def meddle(pod):
        strays = pod.labels["app"] == "app-01" and next(left, None) is not None
        return replace(pod, node="old") if strays else pod

    run = play(world.snapshot(), runs.limited(), world.now, meddle=meddle)

    assert runs.outcomes(run.ledger) == {"app-00": [Outcome.DONE], "app-01": outcomes}
    assert len(run.ledger.failures) == len(run.snapshot.memory.backoffs) == failures


@pytest.mark.parametrize(("apps", "replicas"), [(1, 1), (45, 1), (200, 1), (20, 4)])
def test_the_plans_estimate_is_within_30_percent_of_the_run(apps, replicas):
    world = crowd(apps, replicas)
    for pod in world.all("Pod"):
        pod["metadata"]["creationTimestamp"] = world.ago("86420s")
        for condition in pod["status"]["conditions"]:
            condition["lastTransitionTime"] = world.ago("1d")
    estimate = make_plan(world.snapshot(), runs.limited(), world.now).estimated_seconds
    taken = (played(world, lambda pod: (22, None)).now - world.now).total_seconds()
    assert estimate == pytest.approx(taken, rel=0.3)


@pytest.mark.parametrize("pins", [False, True])
@pytest.mark.parametrize("name", ["doubled", "scale-up", "violations", "scale-down", "stock"])
def test_the_estimate_holds_for_each_kind_of_run(name, pins):
    world, policy = SCENARIOS[name](Random(7)).world, runs.limited(soak=5)
    snapshot = with_pins(world.snapshot()) if pins else world.snapshot()
    estimate = make_plan(snapshot, policy, world.now).estimated_seconds
    run = play(snapshot, policy, world.now, start=lambda pod: (2.2, None), delays=Delays(bind=0.15))
    assert estimate == pytest.approx((run.now - world.now).total_seconds(), rel=0.3)


def test_an_old_pod_that_is_stopping_leaves_its_place_to_another_move():
    world, policy = crowd(12), runs.limited(soak=5, in_flight=2, failures=12)
    options = {"start": lambda pod: (10, None), "delays": Delays(stop=100)}
    run = play(world.snapshot(), policy, world.now, **options)
    assert most_at_once(run, Phase.STARTING, Phase.READY) == 2
    assert most_at_once(run, Phase.STARTING, Phase.ENDED) == 6
    assert sorted(times[Phase.STARTING] for times in run.times.values())[5] < 25


def test_clearing_away_a_failed_pod_does_not_spare_its_workload_the_soak():
    world = World()
    world.nodes("n1", "n2")
    world.deployment("web", on=["n1"])
    world.pod("web-0", "n1", owner=world.replicaset_of("web"), phase="Failed")
    rules = [{"states": ["Failed"]}, {"olderThan": "1h"}]

    result = run_once(world, {"goals": {"retire": {"rules": rules}}})

    for moves in (result.plan.moves, result.run.moves):
        assert [(bool(move.target), move.soak) for move in moves] == [(False, 0), (True, 60)]


@pytest.mark.parametrize(("most_surges", "detached"), [(1000, 6), (3, 3)])
def test_a_drain_goes_past_a_full_window_but_not_past_what_can_be_undone(most_surges, detached):
    world = crowd(6)
    world.node("drained", pool="other")
    for app in ("a", "b", "c"):
        world.deployment(app, on=["drained"])
        world.pdb(app, minAvailable=1)

    options = {"start": lambda pod: (2, None), "most_surges": most_surges, "cordoned": "drained"}
    run = play(world.snapshot(), runs.limited(), world.now, **options)

    early = [move for move in run.moves if run.times[move.uid][Phase.STARTING] < 60]
    assert len(early) == detached
    assert sum(move.goal == "drain" for move in run.moves) == 3

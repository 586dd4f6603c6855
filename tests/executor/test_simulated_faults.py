"""Seeded faulty runs of the real loop and planner, on random clusters and over simulated time.

For more seeds: SIMULATED_RUNS=1000 pytest tests/executor/test_simulated_faults.py
"""

import dataclasses
import math
import os
from collections import Counter
from datetime import timedelta
from random import Random

import pytest
from msgspec.structs import replace

from rebalancer.cluster.marks import Purpose, is_detached, taint_mark
from rebalancer.executor.health import Symptom, Trouble
from rebalancer.executor.results import Ending, Outcome
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Agreement
from testbed.messy import NOW, messy_job, messy_policy, messy_world
from testbed.outcomes import policy_of, refreshed
from testbed.runs import EVICTS
from testbed.simulation import play
from testbed.world import HOST

FEW = 30


class Faults:
    """What befalls new pods in one cluster, run after run."""

    def __init__(self, random, snapshot):
        self.random, self.nodes = random, sorted(snapshot.nodes)
        self.originals = {pod.uid for pod in snapshot.pods.values()}
        apps = sorted({pod.labels["app"] for pod in snapshot.pods.values()})
        self.broken = set(random.sample(self.nodes, random.choice((0, 1, 1, 2))))
        self.symptom = random.choice((Symptom.STUCK, Symptom.NOT_READY, Symptom.REJECTED))
        rate = random.choice((0, 0.2, 0.6))
        self.crashing = {app: random.uniform(10, 55) for app in apps if random.random() < rate}
        self.no_image = {app for app in apps if random.random() < 0.08}
        self.strays = random.choice((0, 0, 0.15))

    def start(self, pod):
        if pod.node in self.broken:
            return 120 if self.symptom is Symptom.STUCK else 3, Trouble(self.symptom, "broken")
        if pod.labels["app"] in self.no_image:
            return 3, Trouble(Symptom.NOT_READY, "its image cannot be pulled")
        return self.random.choice((1, 2, 10, 45)), None

    def lasts(self, pod):
        original = pod.uid in self.originals
        return math.inf if original else self.crashing.get(pod.labels["app"], math.inf)

    def meddle(self, pod):
        strays = self.random.random() < self.strays
        return replace(pod, node=self.random.choice(self.nodes)) if strays else pod


def three_runs(seed):
    """The first is confirmed at the prompt, and may be interrupted. The others follow at once."""
    random = Random(seed)
    world = messy_world(random)
    policy = policy_of(messy_policy(random))
    if random.random() < 0.5:
        node = random.choice(world.all("Node"))
        cpu = 0.9 * int(node["status"]["allocatable"]["cpu"].removesuffix("m")) / 1000
        world.deployment("waits", [None], cpu=cpu, nodeSelector={HOST: node["metadata"]["name"]})
    if random.random() < 0.5:  # pods that must all move, and cannot surge
        world.node("retired", pool="old", taints=["retired:NoSchedule"])
        world.statefulset("pair", ["retired"] * 2)
        world.deployment("trio", ["retired"] * 3, strategy=EVICTS)
    snapshot, request = messy_job(random, world)
    faults, now, runs = Faults(random, snapshot), NOW, []
    plan = make_plan(snapshot, policy, now, request)
    asked = dataclasses.replace(request, agreed=Agreement.to(plan))
    for interrupted in (random.choice((None, random.uniform(1, 70))), None, None):
        run = play(
            refreshed(snapshot, now),
            policy,
            now,
            request if runs else asked,
            seed=seed,
            start=faults.start,
            lasts=faults.lasts,
            meddle=faults.meddle,
            binds=lambda pod: random.random() < 0.8,
            interrupted=interrupted,
            cordoned=random.choice(faults.nodes) if random.random() < 0.2 else "",
        )
        runs.append(run)
        snapshot, now = run.snapshot, run.now + timedelta(seconds=random.choice((1, 1, 600)))
    return world.snapshot(), faults, plan, runs


def serving(snapshot, lasts=lambda pod: math.inf):
    """The apps that have a Ready pod that will not crash."""
    return {p.labels["app"] for p in snapshot.pods.values() if p.ready and lasts(p) == math.inf}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIMULATED_RUNS", FEW))))
def test_faults_cause_no_outage_and_leave_nothing_behind(seed):
    before, faults, plan, runs = three_runs(seed)

    made = [result.move for result in runs[0].ledger.moves if result.outcome.disturbed]
    assert Counter(m.workload for m in made) <= Counter(m.workload for m in plan.moves)
    for run in runs:
        assert not run.outages
        assert serving(before) <= serving(run.snapshot, faults.lasts)
        assert not any(map(is_detached, run.snapshot.pods.values()))
        held = {n: mark for n, node in run.snapshot.nodes.items() if (mark := taint_mark(node))}
        assert all(mark.purpose is Purpose.DRAIN for mark in held.values())
        if run.ledger.ending in (Ending.FAILURES, Ending.INTERRUPTED):
            assert held.keys() <= {drain.node for drain in run.snapshot.memory.drains}
        if not faults.strays:
            sent = Counter(move.target for move in run.moves)
            assert all(sent[node] <= 2 for node in faults.broken)


def test_the_first_few_seeds_meet_every_kind_of_fault():
    runs = [run for seed in range(FEW) for run in three_runs(seed)[-1]]
    results = [result for run in runs for result in run.ledger.moves]
    assert {"drain", "pending"} <= {result.move.goal for result in results}
    assert any(result.move.pinned for result in results)
    assert {Outcome.DONE, Outcome.UNDONE, Outcome.UNREADY} <= {r.outcome for r in results}
    for cause in ("crashed", "broken", "cannot be pulled", "landed on", "told to stop"):
        assert any(cause in result.detail for result in results), cause

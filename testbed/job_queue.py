"""A day in simulated time in which large jobs keep arriving among small services.

Run `python -m testbed.job_queue 5` for the moves that it costs, over that many seeds.
"""

import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from rebalancer.cluster.pods import Pod
from rebalancer.planner.plan import MoveSummary
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState
from testbed.timeline import Timeline
from testbed.world import World

_TICK = timedelta(minutes=10)


class Day(NamedTuple):
    started: int  # jobs, in all
    placed: int  # those of them for which room was made
    moves: list[tuple[int, MoveSummary]]  # of every goal, each with its hour


class JobQueue(Timeline):
    """Twelve nodes of 16 CPUs, about half full. A job takes most of a node for up to 90 minutes."""

    def __init__(self, seed: int) -> None:
        random, world, slots = Random(seed), World(datetime(2026, 6, 1, tzinfo=UTC)), []
        for number in range(12):
            world.node(name := f"n{number:02}", cpu=16, memory=64)
            slots += [name] * random.randint(6, 9)
        random.shuffle(slots)
        while slots:
            count = random.choice((1, 2, 3))
            world.deployment(app := f"web{len(slots)}", slots[:count], cpu=1, memory=2)
            world.service(app)
            del slots[:count]
        super().__init__(world, seed)
        self._ends: dict[str, datetime] = {}

    def day(self, *, endless: bool, rebalancing: bool = True) -> Day:
        """An endless queue always holds four jobs. Otherwise one arrives about every hour."""
        began, placed = self.now, 0
        while self.now < began + timedelta(days=1):
            self._end_jobs()
            if endless:
                for _ in range(4 - len(self._waiting())):
                    self._submit()
            elif self.random.random() < _TICK / timedelta(hours=1):
                self._submit()
            self._schedule()
            placed += len(self._waiting())
            if rebalancing:
                self.rebalance()
            placed -= len(self._waiting())
            self._schedule()
            self.now += _TICK
        hours = [((at - began) // timedelta(hours=1), move) for at, move in self.moves]
        return Day(len(self._ends), placed, hours)

    def _waiting(self) -> list[Pod]:
        return sorted((p for p in self.pods("job") if not p.node), key=lambda p: p.created)

    def _submit(self) -> None:
        world, name = World(self.now), f"job{next(self._serial):04}"
        cpu = self.random.choice((11, 12, 14, 16))
        world.pod(name, cpu=cpu, memory=16, age="0s", labels={"app": "job"})
        (pod,) = world.snapshot().pods.values()
        self._put("pods", (pod.namespace, name), replace(pod, uid=name))

    def _schedule(self) -> None:
        for pod in self._waiting():
            state = ClusterState(self.snapshot)
            prediction = Scheduler(state).predict(Replacement(pod.namespace, pod.labels, pod.spec))
            if nodes := state.table.names_of(prediction.likely(state.avoided)):
                bound = replace(pod, node=self.random.choice(nodes), phase="Running", ready=True)
                self._put("pods", (pod.namespace, pod.name), bound)
        for pod in self.pods("job"):
            if pod.node and pod.name not in self._ends:
                self._ends[pod.name] = self.now + timedelta(minutes=self.random.randint(20, 90))

    def _end_jobs(self) -> None:
        for pod in self.pods("job"):
            if pod.node and self._ends[pod.name] <= self.now:
                self._put("pods", (pod.namespace, pod.name), None)


if __name__ == "__main__":
    for endless in (True, False):
        for seed in range(int(sys.argv[1])):
            day = JobQueue(seed).day(endless=endless)
            goals = dict(Counter(move.goal for _, move in day.moves))
            quarters = [sum(hour // 6 == n for hour, _ in day.moves) for n in range(4)]
            print(
                f"{'endless' if endless else 'hourly'} {seed}: {day.started} jobs started, "
                f"{day.placed} in room that was made; moves {goals}, by six hours {quarters}"
            )

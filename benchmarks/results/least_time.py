"""The least time in which a run could make its moves, if only the window and the pods took any.

It is the longer of two lower bounds. Neither allows for planning, requests, scheduling or pins, or
for goals that take turns, so no run can beat it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import ceil

from benchmarks.results.scenario import Scenario
from benchmarks.results.staging import SLOW_START_SECONDS, START_SECONDS, STOP_SECONDS
from rebalancer.planner.duration import SETTLE, SOAKING_FACTOR
from rebalancer.planner.planner import in_flight
from rebalancer.policy.schema import Policy
from testbed.api import Obj

_DEFAULT_MAX_SURGE = 0.25


@dataclass(frozen=True)
class IdealMove:
    """Times are seconds since the move began."""

    workload: str
    lanes: int  # how many of its workload's moves may be under way at once
    ready: float  # when its new pod is Ready
    proven: float  # when that has lasted its soak
    ended: float  # when the old pod has gone too


def least_for(scenario: Scenario, moves: Sequence[Obj]) -> float:
    """Under the default policy. `moves` are as a run's JSON gives them."""
    policy, world = Policy(), scenario.world
    replicas = {
        f"{one['metadata']['namespace']}/Deployment/{one['metadata']['name']}": one["spec"][
            "replicas"
        ]
        for one in world.all("Deployment")
    }

    def ideal(move: Obj) -> IdealMove:
        _, kind, name = move["workload"].split("/")
        ready = SLOW_START_SECONDS if name in scenario.slow else START_SECONDS
        ready += STOP_SECONDS * (kind == "StatefulSet")
        proven = ready + max(move.get("soak", 0), SETTLE)
        ended = proven + STOP_SECONDS * (move["method"] == "surge")
        lanes = ceil(_DEFAULT_MAX_SURGE * replicas.get(move["workload"], 1))
        return IdealMove(move["workload"], lanes, ready, proven, ended)

    window = in_flight(policy, len(world.all("Node")))
    return least_seconds([ideal(m) for m in moves if m["target"]], window, policy.limits.failures)


def least_seconds(moves: Collection[IdealMove], window: int, failures: int) -> float:
    if not moves:
        return 0
    in_turn: Counter[str] = Counter()
    for move in moves:
        in_turn[move.workload] += move.ended / move.lanes
    return max(_through_the_window(moves, window, failures), *in_turn.values())


def _through_the_window(moves: Collection[IdealMove], window: int, failures: int) -> float:
    """Every move is as quick as the quickest, and begins as soon as the window has room."""
    ready, proven, ended = map(
        min, zip(*((m.ready, m.proven, m.ended) for m in moves), strict=True)
    )
    began: list[float] = []
    for number in range(len(moves)):
        # Each limit names the earlier move that this one waits for. In the slow start, a proof
        # frees its own place and adds another.
        awaited = (
            (number - window, ready),
            (number - SOAKING_FACTOR * window, ended),
            ((number - failures) // 2, proven),
        )
        began.append(max((began[at] + until for at, until in awaited if at >= 0), default=0))
    return began[-1] + ended

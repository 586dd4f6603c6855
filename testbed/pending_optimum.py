"""How close the goal `pending` comes to the most pods placed, and to the fewest moves for them.

Run `python -m testbed.pending_optimum 300` for the gap over that many random clusters.
"""

import sys
from collections import Counter
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

import highspy

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, amounts
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from testbed.simulation import play
from testbed.world import GPU, World

_UNITS = {CPU: 1000, MEMORY: 2**30, GPU: 1}


class Score(NamedTuple):
    placed: int
    most: int  # that any moves could place
    moves: int
    fewest: int  # that place the same pods


def random_world(seed: int) -> World:
    """Four to eight nodes, over half full, and up to three pods that fit on none of them."""
    random, world, free = Random(seed), World(datetime(2026, 6, 1, tzinfo=UTC)), []
    gpus = random.choice((0, 0, 4))
    for number in range(random.randint(4, 8)):
        room = [random.choice((8, 8, 12)), 32, gpus]
        world.node(node := f"n{number}", cpu=room[0], memory=room[1], gpu=gpus)
        spare = random.uniform(0.5, 3.5)
        for index in range(12):
            cores = random.choice((0.25, 0.5, 1, 1.5, 2, 3))
            size = [cores, cores * random.choice((1, 2, 4, 6)), random.randint(0, min(gpus, 1))]
            left = [has - asked for has, asked in zip(room, size, strict=True)]
            if left[0] >= spare and min(left) >= 0:
                room, options = left, {"cpu": size[0], "memory": size[1], "gpu": size[2]}
                if random.random() < 0.15:
                    world.pod(f"{node}-{index}", node, **options)  # with no owner, it stays
                else:
                    world.deployment(f"{node}-{index}", [node], **options)
        free.append(room)
    for index in range(random.randint(1, 3)):
        size = [random.choice((3, 4, 5, 6)), random.choice((4, 8, 16)), random.randint(0, gpus)]
        if all(any(has < asked for has, asked in zip(room, size, strict=True)) for room in free):
            world.pod(f"waiting{index}", cpu=size[0], memory=size[1], gpu=size[2])
    return world


def solve(snapshot: Snapshot, wanted: set[str] | None = None) -> int:
    """The most Pending pods that can be placed or, given their names, the fewest moves for them.

    A pod moves once, into room that is free at the start: a surge needs both places for a while.
    """
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("mip_rel_gap", 0.0)
    nodes, pods = snapshot.nodes, snapshot.pods.values()
    waiting = [pod for pod in pods if not pod.node]
    mobile = [pod for pod in pods if pod.node and pod.owner]
    to = {(p, n): solver.addBinary() for p in waiting + mobile for n in nodes if n != p.node}
    goes = {p: sum(to[p, n] for n in nodes if n != p.node) for p in waiting + mobile}
    for pod, gone in goes.items():
        solver.addConstr(gone <= 1)
        if wanted is not None and not pod.node:
            solver.addConstr(gone == int(pod.name in wanted))
    for resource, unit in _UNITS.items():
        asked: dict[Pod, float] = {pod: pod.requests.get(resource, 0) / unit for pod in pods}
        for name, node in nodes.items() if any(asked.values()) else ():
            free = amounts(node.status.allocatable).get(resource, 0) / unit
            free -= sum(asked[pod] for pod in pods if pod.node == name)
            come = sum(asked[pod] * to[pod, name] for pod in mobile if pod.node != name)
            leave = sum(asked[pod] * goes[pod] for pod in mobile if pod.node == name)
            bound = sum(asked[pod] * to[pod, name] for pod in waiting)
            solver.addConstr(come <= free)
            solver.addConstr(come + bound - leave <= free)
    if wanted is None:
        solver.maximize(sum(goes[pod] for pod in waiting))
    else:
        solver.minimize(sum(goes[pod] for pod in mobile))
    if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return -1
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return round(solver.getObjectiveValue())


def score(seed: int) -> Score:
    world = random_world(seed)
    before = world.snapshot()
    if not (waiting := {pod.name for pod in before.pods.values() if not pod.node}):
        return Score(0, 0, 0, 0)
    run = play(before, Policy(), world.now, Request(only=frozenset({"pending"})), seed=seed)
    placed = waiting & {pod.name for pod in run.snapshot.pods.values() if pod.node}
    fewest = solve(before, placed)
    # A run may also use room that its own earlier moves have left, which the solver does not.
    return Score(
        len(placed), solve(before), len(run.moves), len(run.moves) if fewest < 0 else fewest
    )


if __name__ == "__main__":
    scores = [score(seed) for seed in range(int(sys.argv[1]))]
    total = Score(*map(sum, zip(*scores, strict=True)))
    print(f"placed {total.placed} of {total.most}, in {total.moves} moves for {total.fewest}")
    print("clusters by pods missed:", dict(Counter(s.most - s.placed for s in scores)))
    print("clusters by extra moves:", dict(Counter(s.moves - s.fewest for s in scores)))

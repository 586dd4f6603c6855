"""How close packing comes to the cheapest choice of nodes, which an exact solver finds.

Run `python -m testbed.optimum 200` for the gap over that many random clusters.
"""

import sys
from datetime import UTC, datetime
from random import Random
from statistics import mean

import highspy

from rebalancer.autoscaler.pools import hourly_price
from rebalancer.cluster.quantities import CPU, MEMORY, amounts
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Policy
from testbed.simulation import play
from testbed.world import GPU, World

_SHAPES = {  # CPU, GiB, GPUs
    "small": (2, 8, 0),
    "medium": (4, 16, 0),
    "large": (8, 32, 0),
    "roomy": (4, 32, 0),
    "gpu1": (8, 32, 1),
    "gpu4": (16, 64, 4),
}
_UNITS = {CPU: 1000, MEMORY: 2**30, GPU: 1}


def random_world(seed: int) -> World:
    """Five to ten nodes of mixed sizes, partly filled with pods that are all free to move."""
    random, world = Random(seed), World(datetime(2026, 6, 1, tzinfo=UTC))
    pools = random.sample(sorted(_SHAPES), random.randint(2, 4))
    used = [random.choice(pools) for _ in range(random.randint(5, 10))]
    for number, pool in enumerate(used):
        cpu, memory, gpus = _SHAPES[pool]
        world.node(node := f"n{number}", cpu=cpu, memory=memory, gpu=gpus, pool=pool)
        for index in range(random.randint(1, 5)):
            cores = random.choice((0.1, 0.25, 0.5, 1, 1.5, 2, 3))
            gibibytes = cores * random.choice((1, 2, 4, 8))
            gpu = random.randint(0, min(gpus, 2))
            if index == 0:
                cores, gibibytes = min(cores, 1), min(gibibytes, 4)
            if cores <= cpu and gibibytes <= memory:
                cpu, memory, gpus = cpu - cores - 0.05, memory - gibibytes - 0.05, gpus - gpu
                world.deployment(f"{node}-{index}", [node], cpu=cores, memory=gibibytes, gpu=gpu)
    world.autoscaler(dict.fromkeys(used, 0))
    return world


def least_cost(snapshot: Snapshot, policy: Policy) -> float:
    """Under the planner's rules: only freed nodes' pods move, and the ceiling holds."""
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("mip_rel_gap", 0.0)
    nodes, pods = snapshot.nodes, list(snapshot.pods.values())
    kept = {name: solver.addBinary() for name in nodes}
    on = {(pod, name): solver.addBinary() for pod in pods for name in nodes}
    for pod in pods:
        solver.addConstr(sum(on[pod, name] for name in nodes) == 1)
        solver.addConstr(on[pod, pod.node] == kept[pod.node])
    for resource, unit in _UNITS.items():
        room = {n: amounts(v.status.allocatable).get(resource, 0) / unit for n, v in nodes.items()}
        asked = {pod: pod.requests.get(resource, 0) / unit for pod in pods}
        for name in nodes:
            load = sum(asked[pod] * on[pod, name] for pod in pods)
            solver.addConstr(load <= room[name] * kept[name])
        if resource != GPU:
            ceiling = policy.goals.consolidate.ceiling / 100
            needed = min(sum(asked.values()) / ceiling, sum(room.values()))
            solver.addConstr(sum(room[name] * kept[name] for name in nodes) >= needed)
    solver.minimize(sum(hourly_price(nodes[name], policy.pools) * kept[name] for name in nodes))
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return solver.getObjectiveValue()


def gap(seed: int) -> float:
    """By what share the nodes in use after a run cost more than the least."""
    world, policy = random_world(seed), Policy()
    after = play(world.snapshot(), policy, world.now, seed=seed).snapshot
    in_use = {pod.node for pod in after.pods.values()}
    cost = sum(hourly_price(after.nodes[name], policy.pools) for name in in_use)
    return round(cost / least_cost(world.snapshot(), policy) - 1, 6)


if __name__ == "__main__":
    gaps = [gap(seed) for seed in range(int(sys.argv[1]))]
    print(
        f"{gaps.count(0)} of {len(gaps)} at the optimum; mean gap {mean(gaps):.2%}, "
        f"least {min(gaps):.2%}, worst {max(gaps):.2%} (seed {gaps.index(max(gaps))})"
    )

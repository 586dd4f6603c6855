"""What no packing can beat: the best set of nodes that holds the sum of the requests."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import product

from benchmarks.results.census import (
    RESOURCES,
    Census,
    allocatable,
    hourly_price,
    is_daemon,
    requests,
)
from testbed.api import Obj
from testbed.shapes import GPU, POOL
from testbed.world import World

_CEILING = {"cpu": 0.85, "memory": 0.85, GPU: 1}  # as in the default policy


def fewest_nodes(world: World) -> int:
    return _best(world, lambda room: 1)


def lowest_cost(world: World) -> int:
    return _best(world, hourly_price)


def _best(world: World, weight: Callable[[Counter[str]], float]) -> int:
    """The nodes of a pool must be alike, and every node must run the same DaemonSets."""
    census = Census.of_world(world)
    pools: dict[str, list[Obj]] = defaultdict(list)
    for node in census.nodes:
        pools[node["metadata"]["labels"][POOL]].append(node)
    rooms = [allocatable(nodes[0]) for nodes in pools.values()]
    wanted, daemons = Counter[str](), Counter[str]()
    for pod in census.pods:
        (daemons if is_daemon(pod) else wanted).update(requests(pod))

    def holds(kept: tuple[int, ...], resource: str) -> bool:
        offered = sum(count * room[resource] for count, room in zip(kept, rooms, strict=True))
        overhead = sum(kept) * daemons[resource] / len(census.nodes)
        return wanted[resource] + overhead <= _CEILING[resource] * offered

    return round(
        min(
            sum(count * weight(room) for count, room in zip(kept, rooms, strict=True))
            for kept in product(*(range(len(nodes) + 1) for nodes in pools.values()))
            if all(holds(kept, resource) for resource in RESOURCES)
        )
    )

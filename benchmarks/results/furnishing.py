"""Node pools, and the ordinary applications that fill them."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from random import Random
from typing import Any

from benchmarks.results.census import Census, fullest
from testbed.world import World

# Add-ons with one replica, which keep an autoscaler from removing their nodes.
ADD_ONS = ("coredns", "metrics-server", "dns-autoscaler", "tunnel-agent", "event-router")
RESERVED = "reserved=platform:NoSchedule"
_REPLICAS = (1, 1, 1, 2, 2, 2, 3, 3, 5, 8, 16)
_MILLICORES = (50, 100, 150, 200, 250, 300, 400, 500, 750, 1000)


def pool(world: World, name: str, size: int, zones: str = "abc", **node: Any) -> list[str]:
    """Adds to the pool. The nodes have 8 cores and 32 GiB, less what the system takes."""
    first = len(world.all("Node"))
    names = [f"{name}-{first + index:03}" for index in range(size)]
    for index, each in enumerate(names):
        zone = zones[index % len(zones)]
        world.node(each, **{"cpu": 7.9, "memory": 29, "pool": name, "zone": zone} | node)
    return names


def fill(world: World, random: Random, nodes: Sequence[str], low: float, high: float) -> None:
    """Adds Deployments until each node is at a load of its own between `low` and `high`.

    Their replicas are on different nodes, and about half of them have a PDB.
    """
    census = Census.of_world(world)
    rooms, used = census.rooms(), census.used()
    wanted = {node: random.uniform(low, high) for node in nodes}
    for number in count():
        if not (short := [n for n in nodes if fullest(used[n], rooms[n]) < wanted[n] - 0.02]):
            return
        cpu = random.choice(_MILLICORES)
        mebibytes = cpu * random.randint(1, 5)
        size = Counter(cpu=cpu, memory=mebibytes * 2**20)
        drawn = random.sample(short, min(random.choice(_REPLICAS), len(short)))
        if homes := [n for n in drawn if fullest(used[n] + size, rooms[n]) <= wanted[n]]:
            name = f"app-{number}"
            world.deployment(name, homes, cpu=f"{cpu}m", memory=f"{mebibytes}Mi")
            for node in homes:
                used[node] += size
            if random.random() < 0.5:
                world.pdb(name, **{"maxUnavailable" if homes[1:] else "minAvailable": 1})

"""Seeded clusters with about 30 pods a node, in several shapes."""

from collections import Counter
from collections.abc import Iterator
from random import Random

from testbed.api import Obj
from testbed.world import HOST, POOL, ZONE, World

SHAPES = {
    "spread": "a tenth of the nodes are new and empty",
    "pack": "the nodes are a third full, and an autoscaler may remove them",
    "rules": "as spread, and a third of the workloads have anti-affinity or spread rules",
    "varied": "as pack, with those rules, and a size of its own for each workload",
    "giants": "as spread, with workloads of up to 1,500 replicas",
    "pending": "no node is new, and one pod for every two nodes is Pending until others give way",
    "unplaceable": "as pending, but each node has a pod in the way that fits nowhere else",
}
IDLE = ("pack", "varied")
_WAITING = ("pending", "unplaceable")
_PODS_A_NODE, _NODES_A_TEAM = 30, 20
_POOLS = {"general": (16, "64Gi"), "compute": (16, "32Gi"), "large": (32, "128Gi")}
_REPLICAS = (1, 1, 2, 2, 2, 3, 3, 4, 6, 8, 12, 30)
_GIANTS = (1, 2, 50, 400, 1500)
_CORES = (0.05, 0.1, 0.1, 0.25, 0.25, 0.5, 0.5, 1)


def build(shape: str, count: int, seed: int = 1) -> World:
    random, world, slots = Random(seed), World(), []
    idle = shape in IDLE
    for index in range(count):
        pool = random.choices(list(_POOLS), (6, 3, 1))[0]
        (cpu, memory), name = _POOLS[pool], f"{pool}-{index:05}"
        new = not idle and shape not in _WAITING and index % 10 == 9
        age = "2h" if new else f"{random.randrange(48, 2000)}h"
        world.node(name, cpu=cpu, memory=memory, pool=pool, zone="abc"[index % 3], age=age)
        slots += [name] * (0 if new else round(_PODS_A_NODE * random.uniform(0.8, 1.2)))
    random.shuffle(slots)
    for agent in ("proxy", "logs"):
        world.daemonset(agent, cpu=0.05)
    sizes = _GIANTS if shape == "giants" else _REPLICAS
    for index, homes in enumerate(_in_workloads(slots, sizes, random)):
        name, namespace = f"app-{index}", f"team-{random.randrange(count // _NODES_A_TEAM + 1)}"
        cpu = random.choice(_CORES) / (2 if idle else 1)
        cpu = round(cpu * random.uniform(0.5, 1.5), 3) if shape == "varied" else cpu
        options = {"namespace": namespace, "cpu": cpu, "memory": cpu * random.choice((1, 2, 2, 3))}
        if shape in ("rules", "varied") and index % 3 == 0:
            options |= _rule(name, len(homes), count, random)
        (world.statefulset if index % 200 == 199 else world.deployment)(name, homes, **options)
        if index % 2:
            world.service(name, namespace=namespace)
        if len(homes) > 2 and index % 10 == 0:
            world.pdb(name, namespace=namespace, maxUnavailable=1)
    if idle:
        world.autoscaler(dict.fromkeys(_POOLS, 1))
    if shape in _WAITING:
        _add_pending(world, count // 2, random, placeable=shape == "pending")
    return world


def _add_pending(world: World, count: int, random: Random, *, placeable: bool) -> None:
    """Each node gets one more pod, to leave it about two CPUs. Half the Pending pods are alike."""
    used: Counter[str] = Counter()
    for pod in world.snapshot().pods.values():
        used[pod.node] += pod.requests["cpu"]
    port = {} if placeable else {"ports": [{"containerPort": 80, "hostPort": 80}]}
    for node in world.all("Node"):
        name = node["metadata"]["name"]
        cores, _ = _POOLS[node["metadata"]["labels"][POOL]]
        rest = max(cores * 1000 - used[name] - 2000, 1000)
        world.deployment(f"bulk-{name}", [name], namespace="bulk", cpu=f"{rest}m", container=port)
    least, options = 2.1 if placeable else 15.2, {"namespace": "batch"}
    options |= {"nodeSelector": {POOL: "general"}}
    world.job("alike", [None] * (count // 2), cpu=least + 0.3, memory=4, **options)
    for index in range(count - count // 2):
        share = random.random()  # the more CPU, the less memory, so that none fits inside another
        size = {"cpu": round(least + share / 2, 3), "memory": round(8 - 4 * share, 3)}
        world.job(f"job-{index}", [None], **size, **options)


def _in_workloads(slots: list[str], sizes: tuple[int, ...], random: Random) -> Iterator[list[str]]:
    start = 0
    while homes := slots[start : (start := start + random.choice(sizes))]:
        yield homes


def _rule(app: str, replicas: int, nodes: int, random: Random) -> Obj:
    """Pods are placed at random, so many of these are broken."""
    own, hard = {"labelSelector": {"matchLabels": {"app": app}}}, random.random() < 0.5
    if random.random() < 0.5 or replicas > nodes // 2:
        action = "DoNotSchedule" if hard else "ScheduleAnyway"
        rule = own | {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": action}
        return {"topologySpreadConstraints": [rule]}
    term = own | {"topologyKey": HOST}
    strength, rule = ("required", term) if hard else ("preferred", {"weight": 100})
    rule = rule if hard else rule | {"podAffinityTerm": term}
    apart = {f"{strength}DuringSchedulingIgnoredDuringExecution": [rule]}
    return {"affinity": {"podAntiAffinity": apart}}

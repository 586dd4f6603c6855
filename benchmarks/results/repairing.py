"""Clusters in which particular pods have to move: for their rules, a drain or a Pending pod."""

from collections import Counter
from random import Random

from benchmarks.results.census import Census
from benchmarks.results.furnishing import RESERVED, fill, pool
from benchmarks.results.scenario import Job, Scenario
from testbed.api import Obj
from testbed.world import HOST, ZONE, World

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def violations(random: Random) -> Scenario:
    """Twenty pods break a selector, an affinity, a taint or a spread rule, and five cannot move."""
    world = World()
    general = pool(world, "general", 9)
    nvme = pool(world, "nvme", 2, labels={"storage": "nvme"})
    lab = pool(world, "lab", 2, labels={"stage": "lab"})
    reserved = pool(world, "reserved", 1, taints=[RESERVED])
    world.daemonset("kube-proxy")
    world.namespace("lab", annotations={"scheduler.alpha.kubernetes.io/node-selector": "stage=lab"})

    world.deployment("indexer", random.sample(general, 3), affinity=_on_storage("nvme"))
    world.deployment("builder", random.sample(general, 3), nodeSelector={"storage": "nvme"})
    world.deployment("experiment", random.sample(general, 3), namespace="lab")
    world.deployment("squatter", reserved * 3)
    world.deployment("lone-squatter", reserved)
    world.pdb("lone-squatter", minAvailable=1)
    apart = {"podAntiAffinity": {_REQUIRED: [_among("broker", HOST)]}}
    world.deployment("broker", [random.choice(general)] * 4, affinity=apart)
    even = _among("gateway", ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    world.deployment("gateway", general[::3] * 2, topologySpreadConstraints=[even])

    world.deployment("archiver", random.sample(general, 2), affinity=_on_storage("optical"))
    world.deployment("giant", reserved, cpu=6)
    world.statefulset("lone-database", reserved)
    world.pod("debug-shell", reserved[0])
    fill(world, random, general + nvme + lab, 0.4, 0.45)
    zones = {n["metadata"]["name"]: n["metadata"]["labels"][ZONE] for n in world.all("Node")}

    def misplaced(census: Census) -> int:
        brokers, gateways = census.homes("broker"), Counter(map(zones.get, census.homes("gateway")))
        return (
            sum(node not in nvme for node in census.homes("indexer", "builder"))
            + sum(node not in lab for node in census.homes("experiment"))
            + sum(node in reserved for node in census.homes("squatter", "lone-squatter"))
            + (len(brokers) - len(set(brokers)))
            + sum(max(count - 2, 0) for count in gateways.values())
        )

    stay = frozenset({"archiver", "giant", "lone-database", "debug-shell"})
    return Scenario(world, Job.SPREAD, "Misplaced pods", misplaced, must_stay=stay)


def singletons(random: Random) -> Scenario:
    """Seven lone replicas are on a node that was tainted later. Only three can leave unharmed."""
    world = World()
    pool(world, "general", 3)
    reserved = pool(world, "reserved", 1, taints=[RESERVED])
    world.daemonset("kube-proxy")
    movable = ("ordinary", "with-pdb", "with-hpa")
    stay: dict[str, Obj] = {
        "crashing": {},
        "zero-budget": {},
        "recreated": {"strategy": "Recreate"},
        "opted-out": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
    }
    for name in (*movable, *stay):
        world.deployment(name, reserved, cpu=random.choice((0.1, 0.2, 0.5)), **stay.get(name, {}))
    world.pdb("with-pdb", minAvailable=1)
    world.hpa("with-hpa", 1, 3)
    world.pdb("zero-budget", maxUnavailable=0)

    def misplaced(census: Census) -> int:
        return census.homes(*movable).count(reserved[0])

    apps = {"must_stay": frozenset(stay), "crashing": frozenset({"crashing"})}
    return Scenario(world, Job.SPREAD, "Misplaced pods", misplaced, **apps)


def upgrade(random: Random) -> Scenario:
    """Five of 15 nodes are drained. They hold lone replicas, and PDBs that allow no eviction."""
    world = World()
    old, new = pool(world, "general", 5), pool(world, "general", 10)
    world.daemonset("kube-proxy")
    for name in ("mailer", "reports", "admin", "billing", "webhook"):
        world.deployment(name, [random.choice(old)], cpu=0.2)
    world.deployment("twins", [random.choice(old)] * 2, cpu=0.2)
    world.deployment("checkout", random.sample(old, 2), cpu=0.2)
    for name, replicas in {"billing": 1, "webhook": 1, "checkout": 2}.items():
        world.pdb(name, minAvailable=replicas)
    world.statefulset("etcd", [random.choice(new), *random.sample(old, 2)], cpu=0.5, memory=1)
    world.pdb("etcd", maxUnavailable=1)
    fill(world, random, old + new, 0.45, 0.6)

    def left(census: Census) -> int:
        return sum(count for (_, node), count in census.placed().items() if node in old)

    moves = left(Census.of_world(world))
    return Scenario(world, Job.DRAIN, "Pods left", left, fewest_moves=moves, to_drain=tuple(old))


def fragmented(random: Random) -> Scenario:
    """Eight tasks that each need a whole 8-GPU node are Pending, as all 32 hold 1-GPU tasks."""
    world, waiting = World(), 8
    nodes = pool(world, "gpu", 32, cpu=96, memory=768, gpu=8)
    world.daemonset("kube-proxy")
    taken = [random.randint(3, 7) for _ in nodes]
    slots = random.sample(nodes, sum(taken), counts=taken)
    while slots:
        homes = [slots.pop() for _ in range(min(random.randint(1, 4), len(slots)))]
        cpu = random.choice((2, 4, 8))
        world.deployment(f"inference-{len(slots)}", homes, cpu=cpu, memory=8 * cpu, gpu=1)
    for number in range(waiting):
        world.deployment(f"training-{number}", [None], cpu=64, memory=512, gpu=8, age="20m")
    moves = sum(sorted(taken)[:waiting])
    return Scenario(world, Job.PACK, "Pending pods", Census.pending, fewest_moves=moves)


def _on_storage(kind: str) -> Obj:
    rule = {"key": "storage", "operator": "In", "values": [kind]}
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}}


def _among(app: str, topology: str) -> Obj:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology}

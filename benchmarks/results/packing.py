"""Autoscaled clusters that pay for more nodes than they need."""

from collections import Counter
from dataclasses import replace
from random import Random
from typing import Any

from benchmarks.results.bounds import fewest_nodes, lowest_cost
from benchmarks.results.census import Census, fullest
from benchmarks.results.furnishing import ADD_ONS, fill, pool
from benchmarks.results.scenario import Job, Scenario
from testbed.shapes import GPU
from testbed.stock import stock_cluster
from testbed.world import World

# A pool's size, and the cores, GiB and GPUs of each node.
_GPU_POOLS = {
    "cpu": (12, 32, 128, 0),
    "gpu-1": (12, 16, 64, 1),
    "gpu-4": (14, 48, 192, 4),
    "gpu-8": (12, 96, 768, 8),
}
# How many Deployments there are of each size, in cores, GiB and GPUs.
_GPU_TASKS = {(24, 96, 4): 2, (12, 64, 2): 4, (8, 32, 1): 10, (4, 16, 1): 12, (4, 8, 0): 14}


def scale_down(random: Random) -> Scenario:
    """Thirty nodes are a third full after a peak, and kube-system pods are on 11 of them."""
    world = World()
    nodes = pool(world, "general", 30)
    world.daemonset("kube-proxy")
    free = random.sample(nodes, len(nodes))
    for name, replicas in zip(ADD_ONS, (4, 1, 1, 3, 2), strict=True):
        world.deployment(name, [free.pop() for _ in range(replicas)], namespace="kube-system")
    fill(world, random, nodes, 0.1, 0.6)
    world.autoscaler(general=2)
    return _counting_nodes(world, fewest_nodes(world))


def slow_starts(random: Random) -> Scenario:
    """As scale-down, and a third of the workloads with one or two replicas start slowly."""
    scenario = scale_down(random)
    deployments = scenario.world.all("Deployment")
    small = [one["metadata"]["name"] for one in deployments if one["spec"]["replicas"] <= 2]
    return replace(scenario, slow=frozenset(random.sample(small, len(small) // 3)))


def idle_pools(random: Random, **add_on: Any) -> Scenario:
    """Lone kube-system pods are all that is left on five of eight nodes, in three pools."""
    world, idle = World(), []
    for name, size, cores in (("system", 1, 4), ("web", 4, 2), ("batch", 3, 1)):
        role = {"role": name}
        busy, *others = pool(world, name, size, cpu=cores, memory=2 * cores, labels=role)
        world.deployment(name, [busy], cpu=0.6 * cores, memory=cores, nodeSelector=role)
        idle += others
    world.daemonset("kube-proxy")
    random.shuffle(idle)
    for name, node in zip(ADD_ONS, idle, strict=True):
        world.deployment(name, [node], namespace="kube-system", **add_on)
    world.autoscaler(system=1, web=1, batch=1)
    return _counting_nodes(world, 3)


def managed_pools(random: Random) -> Scenario:
    """As idle-pools, with critical add-ons that mount an emptyDir and a hostPath."""
    scenario = idle_pools(
        random,
        priorityClassName="system-cluster-critical",
        tolerations=[{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        volumes=[{"name": "tmp", "emptyDir": {}}, {"name": "ca", "hostPath": {"path": "/etc/pki"}}],
        container={
            "volumeMounts": [
                {"name": "tmp", "mountPath": "/tmp"},
                {"name": "ca", "mountPath": "/etc/pki", "readOnly": True},
            ]
        },
    )
    for name in ADD_ONS:
        labels = scenario.world.get("Deployment", name)["metadata"]["labels"]
        labels["addonmanager.kubernetes.io/mode"] = "Reconcile"
    return scenario


def stock(random: Random) -> Scenario:
    """An EKS cluster of 19 nodes runs widely used charts. It is the same for every seed."""
    stay = {
        "kube-prometheus-stack-grafana",
        "prometheus-kube-prometheus-stack-prometheus",
        "alertmanager-kube-prometheus-stack-alertmanager",
        "payments-postgresql",
        "payments-settlement-worker",
        "storefront-recommendations-trainer",
        "storefront-sessions-redis-master",
    }
    return replace(_counting_nodes(stock_cluster(), None), must_stay=frozenset(stay))


def mixed_gpus(random: Random) -> Scenario:
    """Tasks of five sizes are strewn over 50 nodes with 0, 1, 4 or 8 GPUs."""
    world = World()
    for name, (size, cpu, memory, gpu) in _GPU_POOLS.items():
        pool(world, name, size, cpu=cpu, memory=memory, gpu=gpu)
    world.daemonset("kube-proxy")
    census = Census.of_world(world)
    rooms, used = census.rooms(), census.used()
    for (cpu, memory, gpu), deployments in _GPU_TASKS.items():
        size = Counter({"cpu": 1000 * cpu, "memory": memory * 2**30, GPU: gpu})
        for number in range(deployments):
            homes = []
            for _ in range(random.randint(1, 3)):
                fitting = [n for n in rooms if fullest(used[n] + size, rooms[n]) <= 1]
                homes.append(random.choice(fitting))
                used[homes[-1]] += size
            world.deployment(f"task-{cpu}-{gpu}-{number}", homes, cpu=cpu, memory=memory, gpu=gpu)
    world.autoscaler(dict.fromkeys(_GPU_POOLS, 0))
    return Scenario(world, Job.PACK, "Dollars an hour", Census.cost_in_use, lowest_cost(world))


def pack_300(random: Random) -> Scenario:
    """Three hundred nodes are a third full after a peak, with 40 StatefulSets among their pods."""
    world = World()
    nodes = pool(world, "general", 300)
    world.daemonset("kube-proxy")
    for number in range(40):
        world.statefulset(f"database-{number}", random.sample(nodes, 3), cpu=0.5, memory=2)
        world.pdb(f"database-{number}", maxUnavailable=1)
    fill(world, random, nodes, 0.1, 0.5)
    world.autoscaler(general=2)
    return _counting_nodes(world, fewest_nodes(world))


def _counting_nodes(world: World, bound: int | None) -> Scenario:
    return Scenario(world, Job.PACK, "Nodes in use", Census.nodes_in_use, bound)

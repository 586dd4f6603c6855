"""Where a cluster's pods are at one moment, and the figures that follow from that."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from rebalancer.cluster.quantities import amounts
from testbed.api import Obj
from testbed.cluster import Cluster
from testbed.shapes import GPU, app_of
from testbed.world import World

RESOURCES = ("cpu", "memory", GPU)  # in millicores, bytes and devices
# OpenCost's default rates, in dollars an hour.
_RATES = {"cpu": 0.031611 / 1000, "memory": 0.004237 / 2**30, GPU: 0.95}


def node_of(pod: Obj) -> str:
    return pod["spec"].get("nodeName", "")


def requests(pod: Obj) -> Counter[str]:
    (container,) = pod["spec"]["containers"]
    return Counter(amounts(container["resources"].get("requests", {})))


def allocatable(node: Obj) -> Counter[str]:
    return Counter(amounts(node["status"]["allocatable"]))


def fullest(used: Counter[str], room: Counter[str]) -> float:
    """The share of the fullest resource. It is above 1 if the node lacks one that is asked for."""
    return max(used[resource] / (room[resource] or 0.5) for resource in RESOURCES)


def hourly_price(room: Counter[str]) -> float:
    return sum(room[resource] * rate for resource, rate in _RATES.items())


def is_daemon(pod: Obj) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))


@dataclass(frozen=True)
class Census:
    nodes: list[Obj]
    pods: list[Obj]
    budgets: list[Obj]

    @classmethod
    def of_cluster(cls, cluster: Cluster) -> "Census":
        budgets = cluster.api.items("/apis/policy/v1/poddisruptionbudgets")
        return cls(cluster.api.items("/api/v1/nodes"), cluster.pods(), budgets)

    @classmethod
    def of_world(cls, world: World) -> "Census":
        budgets = [obj for obj in world.objects if obj["kind"] == "PodDisruptionBudget"]
        return cls(world.all("Node"), world.pods(), budgets)

    def rooms(self) -> dict[str, Counter[str]]:
        return {node["metadata"]["name"]: allocatable(node) for node in self.nodes}

    def used(self) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in self.pods:
            found[node_of(pod)].update(requests(pod))
        return found

    def placed(self) -> Counter[tuple[str, str]]:
        """How many pods each app has on each node, but for DaemonSets."""
        pods = (pod for pod in self.pods if node_of(pod) and not is_daemon(pod))
        return Counter((app_of(pod), node_of(pod)) for pod in pods)

    def homes(self, *apps: str) -> list[str]:
        return [node_of(pod) for pod in self.pods if app_of(pod) in apps]

    def load_deviation(self) -> float:
        used = self.used()
        loads = [100 * fullest(used[name], room) for name, room in self.rooms().items()]
        return round(statistics.pstdev(loads), 1)

    def pending(self) -> int:
        return sum(not node_of(pod) for pod in self.pods)

    def in_use(self) -> set[str]:
        """An autoscaler drains kube-system pods itself if a PDB lets it, so those hold no node."""
        drainable = {
            budget["spec"]["selector"].get("matchLabels", {}).get("app")
            for budget in self.budgets
            if budget["metadata"]["namespace"] == "kube-system"
            and budget["status"]["disruptionsAllowed"]
        }
        return {node for app, node in self.placed() if app not in drainable}

    def nodes_in_use(self) -> int:
        return len(self.in_use())

    def cost_in_use(self) -> int:
        rooms = self.rooms()
        return round(sum(hourly_price(rooms[name]) for name in self.in_use()))

"""Days of a cluster's life in simulated time: HPAs, the scheduler, an autoscaler, and our runs."""

import dataclasses
from collections import Counter
from datetime import datetime, timedelta
from itertools import count
from random import Random

from msgspec.structs import replace

from rebalancer.autoscaler.drain import THRESHOLD, utilisation
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workloads
from rebalancer.planner.plan import MoveSummary
from rebalancer.policy.schema import Policy
from rebalancer.scheduler.admission import Admission
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.state import ClusterState
from testbed.outcomes import refreshed
from testbed.simulation import play
from testbed.world import World


class Timeline:
    """For a world of Deployments. New nodes are of the default size, and join at once."""

    def __init__(self, world: World, seed: int = 0) -> None:
        self.snapshot, self.now = world.snapshot(), world.now
        self.random, self._serial = Random(seed), count()
        self.moves: list[tuple[datetime, MoveSummary]] = []

    def wait(self, **length: float) -> None:
        self.now += timedelta(**length)

    def rebalance(self) -> list[MoveSummary]:
        played = play(refreshed(self.snapshot, self.now), Policy(), self.now)
        self.snapshot = played.snapshot
        self.moves += [(self.now, move) for move in played.moves]
        return played.moves

    def pods(self, app: str) -> list[Pod]:
        return [pod for pod in self.snapshot.pods.values() if pod.labels["app"] == app]

    def scale(self, app: str, replicas: int) -> None:
        """Like a ReplicaSet, it gives up the newest pod of the node that has the most."""
        first = self.pods(app)[0]
        for table, name in (("deployments", app), ("replica_sets", first.owner.name)):
            owner = getattr(self.snapshot, table)[key := (first.namespace, name)]
            self._put(table, key, replace(owner, spec=replace(owner.spec, replicas=replicas)))
        while len(pods := self.pods(app)) > replicas:
            together = Counter(pod.node for pod in pods)
            self.random.shuffle(pods)  # ties go by uid
            last = max(pods, key=lambda pod: (together[pod.node], pod.created))
            self._put("pods", (last.namespace, last.name), None)
        while len(self.pods(app)) < replicas:
            if not self._start(first):
                self.add_node()

    def add_node(self, version: str = "") -> None:
        world = World(self.now)
        node = world.node(f"joined{next(self._serial)}", age="0s")
        node["status"]["nodeInfo"] = {"kubeletVersion": version}
        self.put_node(*world.snapshot().nodes.values())

    def put_node(self, node: Node) -> None:
        self._put("nodes", node.name, node)

    def remove_node(self, name: str) -> bool:
        """Drains and deletes it, if all its pods fit elsewhere."""
        before = self.snapshot
        self._put("nodes", name, None)
        for key, pod in before.pods.items():
            if pod.node == name:
                self._put("pods", key, None)
                if not self._start(pod):
                    self.snapshot = before
                    return False
        return True

    def scale_down(self) -> None:
        """The autoscaler removes nodes under its threshold, but not just after a scale-up."""
        nodes = self.snapshot.nodes
        if any(self.now - node.created < timedelta(minutes=10) for node in nodes.values()):
            return
        for name in sorted(nodes, key=self._utilisation):
            if self._utilisation(name) < THRESHOLD and len(self.snapshot.nodes) > 1:
                self.remove_node(name)

    def _utilisation(self, name: str) -> float:
        used: Counter[str] = Counter()
        for pod in self.snapshot.pods.values():
            if pod.node == name:
                used.update(pod.requests)
        return utilisation(self.snapshot.nodes[name], used)

    def _start(self, like: Pod) -> bool:
        state = ClusterState(self.snapshot)
        newcomer = Admission(self.snapshot).replacement(like, Workloads(self.snapshot).of(like))
        likely = Scheduler(state).predict(newcomer).likely(state.avoided)
        if not (nodes := state.table.names_of(likely)):
            return False
        name = f"{like.owner.name}-new{next(self._serial)}"
        pod = replace(like, name=name, uid=name, node=self.random.choice(nodes))
        pod = replace(pod, created=self.now, ready_changed=self.now)
        self._put("pods", (pod.namespace, name), pod)
        return True

    def _put(self, table: str, key: object, value: object) -> None:
        entries = {k: v for k, v in getattr(self.snapshot, table).items() if k != key}
        entries |= {} if value is None else {key: value}
        self.snapshot = dataclasses.replace(self.snapshot, **{table: entries})

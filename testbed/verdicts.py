"""Asks the real kube-scheduler about one pod at a time, and reads its scores from its log."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from testbed.api import Obj
from testbed.cluster import Cluster
from testbed.objects import Objects
from testbed.shapes import condition

_SCORE = re.compile(
    r'"Plugin scored node for pod".* pod="\S+/(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)'
)


@dataclass
class Verdict:
    pod: Obj  # as it was admitted, before it was bound
    node: str | None
    refusal: str
    scores: dict[str, dict[str, int]] = field(default_factory=dict)  # by node, then plugin

    @property
    def feasible(self) -> set[str]:
        """A lone feasible node is not scored."""
        return set(self.scores) or ({self.node} if self.node else set())


class RealScheduler:
    """Loads a world with only the scheduler running. Pods that it binds stay; the rest go."""

    def __init__(self, cluster: Cluster, world: Objects, config: Obj | None = None) -> None:
        self._api = cluster.api
        cluster.load(world, controllers=False)
        cluster.plane.start_scheduler(config, flags=["--vmodule=schedule_one=10"])
        self._log = cluster.plane.dir / "kube-scheduler.log"
        self._read = 0
        self._changes = self._api.watch("/api/v1/pods", timeout=60)

    def schedule(self, pod: Obj) -> Verdict:
        admitted = self._api.create(pod)
        for _, seen in self._changes:
            decision = condition(seen, "PodScheduled")
            if decision and seen["metadata"]["uid"] == admitted["metadata"]["uid"]:
                node = seen["spec"].get("nodeName")
                if not node:
                    self._api.delete(admitted)
                scores = self._scores(admitted["metadata"]["name"])
                return Verdict(admitted, node, decision.get("message", ""), scores)
        raise TimeoutError(f"the scheduler gave no verdict on {pod['metadata']['name']}")

    def _scores(self, name: str) -> dict[str, dict[str, int]]:
        with self._log.open() as log:
            log.seek(self._read)
            lines, self._read = log.read(), log.tell()
        scores: dict[str, dict[str, int]] = defaultdict(dict)
        for pod, plugin, node, score in _SCORE.findall(lines):
            if pod == name:
                scores[node][plugin] = int(score)
        return dict(scores)

"""Level 2: pods go back to the nodes that they prefer, such as spot, once there is room."""

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import selector_text
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.mover import Mover
from rebalancer.planner.pursuit import Complaint, Mending
from rebalancer.planner.standing import Standing, dislike
from rebalancer.scheduler.newcomer import Newcomer


class NodePreferences(Mending):
    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._settings = mover.profile.goals.preferences
        self._lesser: dict[object, frozenset[str]] = {}

    def suspects(self, workload: Workload) -> list[Pod]:
        pod, board = workload.pods[0], self.board
        if not pod.spec.affinity and not self._settings.soft_taints:
            return []
        key = (pod.spec.node_affinity, pod.spec.tolerations)
        if (lesser := self._lesser.get(key)) is None:
            cost = dislike(board, Newcomer(pod.namespace, pod.labels, pod.spec), self._settings)
            names = () if cost is None else board.table.names_of(cost > cost.min(initial=0))
            lesser = self._lesser[key] = frozenset(names)
        return [pod for pod in workload.pods if pod.node in lesser] if lesser else []

    def complaint(self, standing: Standing) -> Complaint | None:
        cost = dislike(self.board, standing.newcomer, self._settings)
        if cost is None or standing.dislike is None:
            return None
        wanted = standing.better(cost) & standing.better(standing.dislike)
        wanted &= self.mover.targets(standing) & standing.eligible
        if not wanted.any():
            return None
        if cost[standing.source] > 0:
            return Complaint("it does not tolerate a PreferNoSchedule taint of the node", wanted)
        affinity = standing.newcomer.spec.node_affinity
        unmet = [
            choice.preference
            for choice in (affinity.preferred if affinity else ())
            if not self.board.table.in_term(choice.preference)[standing.source]
        ]
        named = " and ".join(selector_text(t.match_expressions + t.match_fields) for t in unmet)
        return Complaint(f"it prefers the nodes {named}", wanted)

"""The goal `preferences`: pods go back to the nodes that they prefer, once there is room."""

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.cluster.selectors import selector_text
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost.placement_cost import PlacementCost, dislike, unmet_affinity
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.per_pod import Complaint, PerPodGoal
from rebalancer.planner.motive import Motive
from rebalancer.scheduler.nodes import Ints, Mask
from rebalancer.scheduler.replacement import Replacement


class Preferences(PerPodGoal):
    motive = Motive(
        name="preferences",
        title="Go to preferred nodes",
        discretionary=False,
        worth_many_taints=True,
    )

    @staticmethod
    def guard(cost: PlacementCost) -> Mask | None:
        return None if cost.dislike is None else cost.no_worse(cost.dislike)

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._settings = mover.gate.profile.goals.preferences
        self._lesser: dict[object, frozenset[str]] = {}

    def suspects(self, workload: Workload) -> list[Pod]:
        pod, sim = workload.pods[0], self.sim
        if not pod.spec.affinity and not self._settings.soft_taints:
            return []
        key = (pod.spec.node_affinity, pod.spec.tolerations)
        if (lesser := self._lesser.get(key)) is None:
            points = dislike(sim, Replacement(pod.namespace, pod.labels, pod.spec), self._settings)
            names = () if points is None else sim.table.names_of(points > points.min(initial=0))
            lesser = self._lesser[key] = frozenset(names)
        found = [pod for pod in workload.pods if pod.node in lesser] if lesser else []
        if self._settings.pod_affinity and (unmet := unmet_affinity(sim, pod)) is not None:
            found += self.pods_on(unmet > unmet.min(), workload)
        return list(dict.fromkeys(found))

    def complaint(self, cost: PlacementCost) -> Complaint | None:
        unmet = unmet_affinity(self.sim, cost.pod)
        found = self._about_the_node(cost, unmet)
        if found or unmet is None or not self._settings.pod_affinity:
            return found
        # It follows no pod onto a node that is to go, and gives up nothing that it has.
        wanted = cost.better(unmet) & cost.company & cost.kept & self.mover.targets(cost)
        if (allowed := self.guard(cost)) is not None:
            wanted &= allowed
        if cost.crowding is not None:
            wanted &= cost.no_worse(cost.crowding)
        wanted[cost.siblings] = False
        zones = self.sim.table.topology(ZONE).domain
        if len(others := set(zones[cost.siblings].tolist())) == 1:
            wanted &= (zones != others.pop()) | (zones == zones[cost.source])
        return (
            Complaint("it is not beside the pods that it prefers", wanted) if wanted.any() else None
        )

    def _about_the_node(self, cost: PlacementCost, unmet: Ints | None) -> Complaint | None:
        points = dislike(self.sim, cost.replacement, self._settings)
        if points is None or cost.dislike is None:
            return None
        wanted = cost.better(points) & cost.better(cost.dislike)
        wanted &= self.mover.targets(cost) & cost.eligible
        if unmet is not None:
            wanted &= cost.better(cost.dislike + unmet)
        if not wanted.any():
            return None
        if points[cost.source] > 0:
            return Complaint("it does not tolerate a PreferNoSchedule taint of the node", wanted)
        affinity = cost.replacement.spec.node_affinity
        missed = [
            choice.preference
            for choice in (affinity.preferred if affinity else ())
            if not self.sim.table.in_term(choice.preference)[cost.source]
        ]
        named = " and ".join(selector_text(t.match_expressions + t.match_fields) for t in missed)
        return Complaint(f"it prefers the nodes {named}", wanted)

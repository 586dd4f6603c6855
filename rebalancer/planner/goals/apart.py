"""Level 4: replicas beyond soft anti-affinity, soft spread, or a fair share of a node."""

from functools import cached_property

from rebalancer.autoscaler.drain import THRESHOLD
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner import faults
from rebalancer.planner.handover import is_emptied
from rebalancer.planner.jobs import is_skewed_by_jobs
from rebalancer.planner.load import Gauge
from rebalancer.planner.mover import Mover
from rebalancer.planner.pursuit import Complaint, Mending
from rebalancer.planner.standing import Standing
from rebalancer.policy.schema import Mode
from rebalancer.policy.windows import is_open
from rebalancer.scheduler import affinity, filters, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask, fair_share, holding


class ReplicasApart(Mending):
    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._settings = mover.profile.goals.apart

    def suspects(self, workload: Workload) -> list[Pod]:
        if not workload.controller or workload.controller_kind == "DaemonSet":
            return []
        pods, board, state = workload.pods, self.board, self.board.state
        first = pods[0]
        shares_a_node = len(pods) > 1 and len({pod.node for pod in pods}) < len(pods)
        if not (shares_a_node or first.spec.affinity or first.spec.topology_spread_constraints):
            return []
        live, nodes = Newcomer(first.namespace, first.labels, first.spec), board.table.nowhere
        kept = filters.eligible(state, live) & board.usable & ~board.idle
        if shares_a_node and self._settings.fair_share:
            share = fair_share(len(pods), kept)
            nodes = holding(board.homes(workload), share + 1, board.table.count)
        for term in state.census.terms(first.namespace, first.spec):
            if term.weight and not term.attracts and self._settings.soft_anti_affinity:
                others = affinity.company(state, term, first)
                itself = term.selects(first.namespace, first.labels)
                nodes = nodes | (others > others[kept].min(initial=2**30) + itself)
        for rule in spread.declared(state, live, Presence.STAYING, hard=False):
            nodes = nodes | (rule.overfull(kept) & self._settings.soft_spread)
        return self._pods_on(nodes, workload)

    def complaint(self, standing: Standing) -> Complaint | None:
        source = standing.source
        chosen = [c for c in standing.crowds if getattr(self._settings, c.setting)]
        broken = [crowd for crowd in chosen if crowd.cost[source] > 0]
        cost = faults.total(chosen)
        if not broken or cost is None or standing.crowding is None:
            return None
        together, replicas = (
            int((standing.siblings == source).sum()) + 1,
            len(standing.siblings) + 1,
        )
        if self.board.pool_of[source].mode is Mode.REPAIR and not 1 < together == replicas:
            return None
        wanted = standing.better(cost) & standing.better(standing.crowding)
        wanted &= self.mover.targets(standing) & standing.eligible & ~self._still_emptied
        if together < replicas:
            wanted &= ~self._awaiting_window
        if wanted.any() and is_skewed_by_jobs(standing, broken, lambda s: s.crowds):
            return None
        problem = f"{together} of its {replicas} replicas share the node; {standing.share} is fair"
        return Complaint(broken[0].text or problem, wanted) if wanted.any() else None

    @cached_property
    def _still_emptied(self) -> Mask:
        """Nodes that the autoscaler has failed to remove, and will be offered again."""
        board, mask = self.board, self.board.table.nowhere.copy()
        for pool in board.pools:
            if pool.mode is Mode.PACK and pool.name in board.backoffs[Subject.POOL]:
                for node in board.table.named(pool.nodes).nonzero()[0].tolist():
                    mask[node] = is_emptied(board, node)
        return mask

    @cached_property
    def _awaiting_window(self) -> Mask:
        """Nodes that packing may well free once its window opens."""
        board = self.board
        goals = [profile.goals.consolidate for profile in board.policy.effective_profiles]
        shut = [not is_open(goal.windows, board.now) for goal in goals if goal.enabled]
        if not (shut and all(shut)):
            return board.table.nowhere
        return board.in_mode[Mode.PACK] & (Gauge(board.state).loads() < 100 * THRESHOLD)

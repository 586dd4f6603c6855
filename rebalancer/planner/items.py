"""What the search for nodes to free needs to know of each pod."""

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.cluster.workloads import Workload
from rebalancer.planner import faults
from rebalancer.planner.fleet import Item
from rebalancer.planner.handover import is_handed_over
from rebalancer.planner.images import runnable
from rebalancer.planner.landing import memory_room
from rebalancer.planner.mover import Mover
from rebalancer.planner.standing import Standing
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask


class Items:
    def __init__(self, movers: list[Mover], *, hands_over: bool) -> None:
        self._movers, self._board, self._hands_over = movers, movers[0].board, hands_over
        self._replicas: dict[Workload, dict[Pod, int]] = {}
        self._masks: dict[bytes, Mask] = {}
        # For like pods: one's item, and whether the others' nodes depend on where each is.
        self._models: dict[tuple[int, bool, Mover], tuple[Item, bool]] = {}

    def of(self, pod: Pod) -> Item:
        board, mover = self._board, self._movers[0]
        if len(self._movers) > 1:
            mover = next((m for m in self._movers if m.reach.covers(pod)), mover)
        key = (id(newcomer := board.newcomer(pod)), pod.ready, mover)
        if (known := self._models.get(key)) is None:
            known = self._models[key] = self._model(pod, newcomer, mover)
        like, particular = known
        node, usable, allowed = board.node_of(pod), like.usable, like.allowed
        if particular:
            standing = Standing(board, pod)
            allowed = usable & mover.targets(standing)
            allowed[node] = usable[node]  # a freed node takes no pod, and now masks can be shared
            if (barred := faults.total(standing.faults, lambda f: bool(f.pool_rule))) is not None:
                usable = self._shared(usable & standing.no_worse(barred))
        if particular or board.readings:
            allowed = self._shared(allowed & memory_room(board, pod))
        moves = 0 if self._hands_over and is_handed_over(board, pod) else like.moves
        size, counted = like.size, like.counted
        return Item(pod, node, size, counted, usable, allowed, like.replicas, like.alone, moves)

    def _model(self, pod: Pod, newcomer: Newcomer, mover: Mover) -> tuple[Item, bool]:
        board, state, spec = self._board, self._board.state, newcomer.spec
        workload, index = board.workloads.of(pod), board.table.index
        if (replicas := self._replicas.get(workload)) is None:
            homes = {p: index[p.node] for p in workload.pods if p.node in index}
            replicas = self._replicas[workload] = homes
        hard = [term for term in state.census.terms(pod.namespace, spec) if not term.weight]
        alone = bool(spec.host_ports) or any(
            not term.attracts
            and term.topology_key == HOSTNAME
            and term.selects(pod.namespace, newcomer.labels)
            for term in hard
        )
        particular = bool(
            hard
            or (spec.node_affinity and spec.node_affinity.preferred)
            or board.policy.pools.rules
            or board.table.soft_taints(spec.tolerations) is not None
            or board.earlier_landings(workload)
        )
        usable = self._shared(eligible(state, newcomer) & runnable(board, pod))
        allowed = self._shared(usable & mover.reach.targets)
        size, counted = state.vector(spec.requests), state.vector(spec.scored_requests)
        moves = 1 + int(size[0]) / 1e8
        item = Item(pod, index[pod.node], size, counted, usable, allowed, replicas, alone, moves)
        return item, particular

    def _shared(self, mask: Mask) -> Mask:
        return self._masks.setdefault(mask.tobytes(), mask)

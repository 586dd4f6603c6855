"""What the search for nodes to free needs to know of each pod."""

from dataclasses import replace

from msgspec import structs

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost import violations
from rebalancer.planner.cost.followers import anchors
from rebalancer.planner.cost.node_kinds import foreign_pools, steady_replicas, unwanted_spot
from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.cost.platforms import runnable
from rebalancer.planner.goals.consolidate.problem import PackingPod
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.handover import is_handed_over
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.replacement import Replacement

_TIE_BREAK = 1e-8  # moves for a millicore: of equal counts, the smaller pods move


class PackingPods:
    def __init__(self, movers: list[Mover], *, hands_over: bool) -> None:
        self._movers, self._sim, self._hands_over = movers, movers[0].gate.sim, hands_over
        self._replicas: dict[Workload, dict[Pod, int]] = {}
        self._masks: dict[bytes, tuple[int, Mask]] = {}
        # For like pods: one's item, and whether the others' nodes depend on where each is.
        self._models: dict[tuple[Replacement, bool, Mover], tuple[PackingPod, bool]] = {}

    def of_node(self, pods: list[Pod]) -> list[PackingPod]:
        """A pod and those that must share its node count as one."""
        followers = anchors(self._sim, pods)
        leading = set(followers.values())
        found = {p: self._of(p, with_followers=p in leading) for p in pods if p not in followers}
        for pod, anchor in followers.items():
            new, whole = self._sim.replacement(pod), found[anchor]
            whole.size = whole.size + self._sim.size(pod)
            whole.counted = whole.counted + self._sim.state.vector(new.spec.scored_requests)
            whole.allowed = whole.allowed & eligible(self._sim.state, new)
            whole.moves += 1
        return list(found.values())

    def usable_by_first(self, pods: list[Pod]) -> Mask:
        return self._of(pods[0], with_followers=False).usable if pods else self._sim.table.nowhere

    def _of(self, pod: Pod, *, with_followers: bool) -> PackingPod:
        sim, mover = self._sim, self._movers[0]
        if len(self._movers) > 1:
            mover = next((m for m in self._movers if m.gate.reach.covers(pod)), mover)
        key = (replacement := sim.replacement(pod), pod.ready, mover)
        if (known := self._models.get(key)) is None:
            known = self._models[key] = self._model(pod, replacement, mover)
        like, particular = known
        node, usable, kind, allowed = sim.node_of(pod), like.usable, like.kind, like.allowed
        if particular:
            cost = PlacementCost(sim, pod)
            allowed = like.allowed & mover.targets(cost, with_followers=with_followers)
            allowed[node] = like.allowed[
                node
            ]  # a freed node takes no pod, and now masks can be shared
            if (
                barred := violations.total(cost.violations, lambda f: bool(f.pool_rule))
            ) is not None:
                kind, usable = self._shared(usable & cost.no_worse(barred))
        if particular or sim.readings:
            _, allowed = self._shared(allowed & memory_room(sim, pod))
        moves = 0 if self._hands_over and is_handed_over(sim, pod) else like.moves
        item = PackingPod(pod, node, like.size, like.counted, usable, kind, allowed, like.replicas)
        item.alone, item.moves = like.alone, moves
        if (foreign := foreign_pools(sim, pod)) is not None:
            item.kind, item.usable = self._shared(usable & ~foreign)
            _, item.allowed = self._shared(allowed & ~foreign)
        if (spot := unwanted_spot(sim, pod)) is not None:
            item.spot, item.steady = spot, steady_replicas(sim, pod)
        return item

    def _model(self, pod: Pod, replacement: Replacement, mover: Mover) -> tuple[PackingPod, bool]:
        sim, state, spec = self._sim, self._sim.state, replacement.spec
        workload, index = sim.workloads.of(pod), sim.table.index
        if (replicas := self._replicas.get(workload)) is None:
            homes = {p: index[p.node] for p in workload.pods if p.node in index}
            replicas = self._replicas[workload] = homes
        hard = [term for term in state.census.terms(pod.namespace, spec) if not term.weight]
        alone = bool(spec.host_ports) or any(
            not term.attracts
            and term.topology_key == HOSTNAME
            and term.selects(pod.namespace, replacement.labels)
            for term in hard
        )
        # Where the rules only keep its replicas off each other's nodes, `alone` says it all.
        own = alone and all(
            not term.attracts
            and term.topology_key == HOSTNAME
            and term.selects(pod.namespace, replacement.labels)
            and len(state.census.nodes_for([term], Presence.STAYING)) == len(replicas)
            for term in hard
        )
        particular = bool(
            (hard and not own)
            or (spec.node_affinity and spec.node_affinity.preferred)
            or sim.facts.policy.pools.rules
            or sim.table.soft_taints(spec.tolerations) is not None
            or sim.facts.earlier_landings(workload)
        )
        # How full a volume's zone ends up depends on where unrelated pods happen to land.
        anywhere = (
            replace(replacement, spec=structs.replace(spec, volumes=()))
            if spec.volumes
            else replacement
        )
        kind, usable = self._shared(eligible(state, anywhere) & runnable(sim, pod))
        _, allowed = self._shared(usable & eligible(state, replacement) & mover.gate.reach.targets)
        size, counted = state.vector(spec.requests), state.vector(spec.scored_requests)
        moves = 1 + int(size[0]) * _TIE_BREAK
        item = PackingPod(
            pod, index[pod.node], size, counted, usable, kind, allowed, replicas, alone, moves=moves
        )
        return item, particular

    def _shared(self, mask: Mask) -> tuple[int, Mask]:
        """Equal masks are stored once, under one number."""
        return self._masks.setdefault(mask.tobytes(), (len(self._masks), mask))

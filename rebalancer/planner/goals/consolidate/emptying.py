"""Moves the pods off the chosen nodes: first in a fork of the simulation, then in earnest."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost import violations
from rebalancer.planner.cost.followers import anchors
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.consolidate.forecast import Forecast
from rebalancer.planner.goals.consolidate.plenty import PlentyOfRoom, Prospect
from rebalancer.planner.goals.consolidate.problem import is_last_node, keeps_apart
from rebalancer.planner.goals.consolidate.selection import Selection
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.step import Obstacle, Step
from rebalancer.planner.placement.misfits import no_fit
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Wait
from rebalancer.scheduler import filters
from rebalancer.scheduler.nodes import Mask

_TO_FREE = "to free the node"


class Emptying:
    """For the nodes of one selection."""

    def __init__(self, selection: Selection, accepted: set[int]) -> None:
        self.selection, self._sim = selection, selection.sim
        self.accepted = accepted  # the nodes that have passed their last simulation
        self._anchors: dict[Pod, Pod] = {}  # by follower
        self._displaced = {pod for pods in selection.displaced.values() for pod in pods}
        self._may_yet_go = self._sim.table.named(self._sim.progress.may_yet_go)
        self._plenty, self._forecast = PlentyOfRoom(selection), Forecast(selection)

    @cached_property
    def reservations(self) -> dict[str, str]:
        """From each pod's uid to a node's name."""
        return {p.uid: self._sim.table.names[n] for p, n in self.selection.targets.items()}

    def leaving(self, node: int) -> list[Pod]:
        """The pods that we must move for it, in order.

        Those that make room on other nodes are first, and then those that need devices or are
        large. A pod that must share another's node comes straight after that one.
        """
        selection, state = self.selection, self._sim.state
        pods = [p for p in selection.tenants(node) if not selection.stays_for_autoscaler(p)]
        pods.sort(key=lambda pod: (-len(pod.requests), -pod.requests.get("cpu", 0)))
        if followers := anchors(self._sim, selection.tenants(node)):
            self._anchors |= followers
            groups = (
                [a, *(p for p in followers if followers[p] is a)]
                for a in pods
                if a not in followers
            )
            pods = [pod for group in groups for pod in group]
        displaced = selection.displaced.get(node, ()) if pods else ()
        return [p for p in displaced if p in state.residents[self._sim.node_of(p)]] + pods

    def step(self, pods: Sequence[Pod]) -> Step:
        return Step(self._sim, pods, self._propose)

    def simulate(
        self, node: int, *, keep: bool = False, after: Sequence[Pod] = ()
    ) -> Obstacle | None:
        """Whether its pods can all go, once their replicas among `after` have gone.

        Pods that are sure of a good landing are left out. With `keep`, success is not undone.
        """
        sim, selection, tainted = self._sim, self.selection, self._sim.tainted
        if selection.whole_nodes:
            self._plenty.review(node)
        is_sure = self._plenty.prospect
        if all(map(is_sure, selection.tenants(node))) and node not in selection.displaced:
            return None
        pods = [pod for pod in self.leaving(node) if not is_sure(pod)]
        handed_over = filter(selection.stays_for_autoscaler, selection.tenants(node))
        others = [pod for pod in handed_over if not is_sure(pod)]
        if not (workloads := set(map(sim.workloads.of, pods + others))):
            return None
        with sim.fork() as fork:
            sim.taint(tainted | (sim.idle & sim.facts.taintable))
            for pod in after:
                if sim.workloads.of(pod) in workloads:
                    self.step([pod]).obstacle()
            obstacle = self.step(pods).obstacle() or self._autoscaler_obstacle(others)
            fork.keep = keep and not obstacle
            sim.taint(tainted)
        return obstacle

    def _autoscaler_obstacle(self, pods: list[Pod]) -> Obstacle | None:
        """The autoscaler drains a node only if it finds room for the pods that are left to it."""
        sim = self._sim
        for pod in pods:
            cost, kept = PlacementCost(sim, pod), sim.facts.usable & ~sim.idle
            with sim.state.vacating(pod, cost.source, None):
                if not (room := filters.feasible(sim.state, cost.replacement) & kept).any():
                    return Obstacle(pod, no_fit(cost, kept))
            own = sim.reservations.get(pod)
            sim.suppose(pod, own if own is not None and room[own] else int(room.argmax()))
        return None

    def _propose(self, pod: Pod) -> Proposal | Blocked | Wait:
        sim, selection = self._sim, self.selection
        displaced = pod in self._displaced
        if isinstance(cleared := selection.clear(pod, displaced=displaced), Blocked):
            return cleared
        mover, eligible = cleared
        if not sim.forked and (hindrance := mover.gate.hindrance(eligible) or self._not_yet(pod)):
            return hindrance
        why = "to make room for a pod of a node that is being freed" if displaced else _TO_FREE
        if not selection.whole_nodes:
            gathered = ", ".join(mover.gate.profile.goals.consolidate.resources)
            why = f"to gather {gathered} on fewer nodes"
        prospect = None if displaced or not sim.scheduler.samples else self._plenty.prospect(pod)
        result = self._place(mover, eligible, why, prospect)
        if isinstance(result, Proposal):
            result.holds = selection.whole_nodes and not displaced
        elif not sim.forked and pod.spec.topology_spread_constraints:
            # The old pods of its replicas' moves count for its spread until they have gone.
            return Wait() if sim.flight.of_workload(eligible.candidate.workload.id) else result
        return result

    def _place(
        self, mover: Mover, eligible: Eligibility, why: str, prospect: Prospect | None
    ) -> Proposal | Blocked | Wait:
        sim, pod = self._sim, eligible.candidate.pod
        foreseen = prospect if sim.predicting and prospect and prospect.tries else None
        if foreseen and (result := self._forecast.on_reservation(eligible, foreseen, why)):
            return result
        cost = PlacementCost(sim, pod)
        followers = [other for other, anchor in self._anchors.items() if anchor is pod]
        together = bool(followers) or pod in self._anchors
        wanted = self._spread_out(cost, mover.targets(cost, with_followers=together))
        for other in followers:
            wanted = wanted & filters.eligible(sim.state, sim.replacement(other))
        if followers:
            size = sum(map(sim.size, followers), sim.size(pod))
            wanted &= filters.fits(sim.state.allocatable - sim.state.requested, size)
        if foreseen:
            good = mover.fitting(eligible, cost, wanted, self._may_yet_go)
            if result := self._forecast.among(eligible, foreseen, why, cost, good):
                return result
        by_fit = prospect and prospect.offered and not cost.minds_neighbours
        guarded = self.selection.guarded if by_fit else None
        return mover.place_among_reserved(
            eligible, cost, wanted, why, self._may_yet_go, guarded=guarded
        )

    def _not_yet(self, pod: Pod) -> Wait | None:
        """It waits for the pod that it follows, and for one that is to make room for it."""
        if not (self._anchors or self._displaced):
            return None
        sim, departures = self._sim, self._sim.progress.departures
        anchor, target = self._anchors.get(pod), sim.reservations.get(pod)
        group = (
            [anchor, *(p for p, first in self._anchors.items() if first is anchor)]
            if anchor
            else [pod]
        )
        ahead = group[: group.index(pod)]
        if self._displaced and pod not in self._displaced:
            for other in self.selection.displaced.get(sim.node_of(pod), ()):
                if other.uid in sim.flight.moves and sim.node_of(other) == target:
                    return Wait()
                ahead.append(other)
        return None if all(other.uid in departures for other in ahead) else Wait()

    def _spread_out(self, cost: PlacementCost, nodes: Mask) -> Mask:
        """Those that keep its workload on two nodes and zones, and its zone spread."""
        sim, problem, source, pod = self._sim, self.selection.problem, cost.source, cost.pod
        index, arrivals, reserved = sim.table.index, sim.progress.arrivals, sim.reservations

        def siblings() -> Iterator[Pod]:
            return (p for p in cost.workload.pods if p is not pod and p.node in index)

        def whereabouts(other: Pod) -> int:
            # With room to spare they can give way. The scheduler too goes by where they are now,
            # and to steer it off a whole zone takes many taints.
            here = index[other.node]
            return here if self._plenty.has_room(pod) else reserved.get(other, here)

        homes = [source]
        if pod in reserved and any(p in reserved or p.uid in arrivals for p in siblings()):
            homes.append(reserved[pod])  # they may have taken its zone, counting on it to go there
        apart = keeps_apart(map(whereabouts, siblings()), homes, problem, nodes)
        if (zone_cost := violations.total(cost.zone_crowds)) is not None:
            apart = apart & cost.no_worse(zone_cost)
        last = is_last_node(source, problem, sim.facts.usable & ~cost.idle, cost.eligible)
        return apart if last is None else apart | (nodes & last)

"""Surges the pods whose PDBs alone keep a node from Karpenter, which then removes it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from rebalancer.autoscaler.karpenter import Disruption, Karpenter
from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility, Gate
from rebalancer.planner.goals.drain.karpenter_nodes import (
    NodeState,
    lasting_block,
    passing_block,
    state_of,
)
from rebalancer.planner.goals.drain.karpenter_targets import Targets, least_harmful, no_worse_placed
from rebalancer.planner.goals.drain.new_node import drifted_room, may_await_a_node
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.step import Obstacle, Step
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.misfits import no_fit
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.plan import Hold, Method
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.policy.schema import Mode
from rebalancer.scheduler import filters
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask


@dataclass
class _Choice:
    """The nodes to unblock, and the room that their pods count on."""

    targets: Targets
    going: Mask  # the nodes that take no pod: drifted, being deleted, or unblocked by us
    nodes: list[NodeState] = field(default_factory=list)
    landings: dict[Pod, int] = field(default_factory=dict)


class UnblockKarpenter(Goal):
    """A part of the goal `drain`. A node is unblocked as a whole, so the profiles work together."""

    # For an underused node, which is only a saving. A drifted one has the drain's own motive.
    motive = Motive(
        name="drain",
        title="Drain nodes",
        moves_stateful_under_budget=True,
        moves_system=True,
        frees_node=True,
    )

    def __init__(self, movers: Sequence[Mover], karpenter: Karpenter) -> None:
        self._for_drift, self._karpenter = list(movers), karpenter
        self._for_saving = [
            replace(m, gate=Gate(g.sim, g.methods, g.limiter, g.profile, self.motive))
            for m in movers
            for g in [m.gate]
        ]
        super().__init__(self._for_saving[0])
        # The nodes that drains of ours have taken pods from in the past day.
        self._left_earlier = {
            landing.source
            for workload in self.sim.workloads.all
            for landing in self.facts.earlier_landings(workload)
            if landing.goal == self.motive.name
        }
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._choice: _Choice | None = None
        self._failures: dict[str, Obstacle] = {}  # by node

    def moves(self) -> Iterator[Proposal]:
        while True:
            choice = self._choice = self._choice or self._choose()
            for state in choice.nodes:
                step = self._step(choice, state)
                if obstacle := (yield from step.moves()):
                    self._failures[state.name], self._choice = obstacle, None
                    break
                self.waiting |= bool(step.waiting)
            else:
                return

    def freed(self) -> list[Hold]:
        """The underused nodes that this run has unblocked. A drifted one is only replaced."""
        names = (name for name in sorted(self._karpenter.nodes) if self._is_begun(name))
        return [
            Hold(state.name, self.facts.pool_of[state.number].name, True, round(float(price), 4))
            for state in (state_of(self.sim, self._karpenter, name) for name in names)
            for price in [self.facts.prices[state.number]]
            if state.reason in (Disruption.UNDERUTILIZED, Disruption.EMPTY)
            and self._awaits_removal(state)
        ]

    def _choose(self) -> _Choice:
        """Tries the nodes out in turn, each on the cluster as those before it leave it."""
        sim, karpenter = self.sim, self._karpenter
        sim.leave_to_autoscaler(sim.table.nowhere)
        states = [state_of(sim, karpenter, name) for name in sorted(karpenter.nodes)]
        targets = Targets(sim, karpenter, states)
        unblocked = [state for state in states if self._awaits_removal(state)]
        choice = _Choice(targets, targets.going | sim.table.named(s.name for s in unblocked))
        ahead = Counter(karpenter.pool_name(state.name) for state in unblocked)
        candidates = [state for state in states if self._is_candidate(state)]
        candidates.sort(
            key=lambda s: (not self._is_begun(s.name), s.reason is not Disruption.DRIFTED, s.used)
        )
        with sim.fork():
            for state in unblocked:
                self._rehome_others(choice, state)
            for state in candidates:
                pool = karpenter.pool_name(state.name)
                obstacle = self._failures.get(state.name) or self._try(choice, state, ahead[pool])
                if not obstacle:
                    choice.nodes.append(state)
                    ahead[pool] += 1
                elif obstacle.pod in state.held:
                    self.refuse(obstacle.pod, _problem(state), obstacle.why)
                else:
                    self.refuse(state.name, _problem(state), obstacle.why)
        sim.leave_to_autoscaler(choice.going & ~targets.going)
        return choice

    def _is_begun(self, node: str) -> bool:
        return bool(self.sim.progress.moves[self.motive.name, node])

    def _awaits_removal(self, state: NodeState) -> bool:
        """We have unblocked it, so it has its place in its NodePool's budgets."""
        ours = self._is_begun(state.name) or state.name in self._left_earlier
        if not ours or not state.reason or state.held or state.name in self._karpenter.deleting:
            return False
        return not lasting_block(self._karpenter, state)

    def _is_candidate(self, state: NodeState) -> bool:
        karpenter, number = self._karpenter, state.number
        if not (state.held and state.reason) or state.name in karpenter.deleting:
            return False
        if not any(mover.gate.reach.sources[number] for mover in self._for_saving):
            return False
        cordoned = self.sim.table.cordoned[number]
        if state.reason is Disruption.DRIFTED:
            # With only held pods left, a cordoned node is being drained, and `Drain` sees to it.
            drained = cordoned and not (state.others or state.exempt)
            return not drained and not karpenter.overrides_pods(state.name, state.reason)
        return not (cordoned or self.facts.in_mode[Mode.SPREAD][number])

    def _try(self, choice: _Choice, state: NodeState, ahead: int) -> Obstacle | None:
        """In a fork. If nothing is in the way, the node's pods stay where they were sent."""
        sim, karpenter, pods = self.sim, self._karpenter, state.held
        blocked = lasting_block(karpenter, state)
        if not (blocked or self._is_begun(state.name)):  # our own moves restart consolidateAfter
            blocked = passing_block(karpenter, state, ahead) or self._not_worth_it(state)
        before = [pod for chosen in choice.nodes for pod in chosen.held]
        if blocked := blocked or self._mover(pods[0]).gate.cannot_begin(pods, before):
            return Obstacle(None, blocked)
        with sim.fork() as fork:
            was, choice.going[state.number] = choice.going[state.number], True
            obstacle = self._step(choice, state).obstacle() or self._rehome_others(choice, state)
            fork.keep = not obstacle
            choice.going[state.number] = was or fork.keep
        return obstacle

    def _not_worth_it(self, state: NodeState) -> Blocked | None:
        sim, facts = self.sim, self.facts
        if state.reason is Disruption.DRIFTED:
            return None
        for pod in sim.tenants(state.number):
            landings = facts.earlier_landings(sim.workloads.of(pod))
            if pod.uid in sim.supposed or pod.uid in sim.progress.arrivals:
                return Blocked(Reason.RECENTLY_MOVED, "it takes pods from other nodes in this run")
            if any(landing.target == state.name for landing in landings):
                why = f"{pod.namespace}/{pod.name} was moved here in the past day"
                return Blocked(Reason.RECENTLY_MOVED, why)
        pool = sim.table.named(facts.pool_of[state.number].nodes)
        cost = facts.prices[state.number] / (facts.prices[pool].sum() or 1)
        pods = (1 + len(state.others)) / (sim.occupants[pool] + 1).sum()
        if state.others and not self._karpenter.is_worth_removing(state.name, cost, pods):
            why = "by the policy Balanced, it saves too little for the pods that would restart"
            return Blocked(Reason.AUTOSCALER, why)
        return None

    def _rehome_others(self, choice: _Choice, state: NodeState) -> Obstacle | None:
        """Karpenter deletes an underused node only if the pods that are left all fit elsewhere."""
        sim = self.sim
        if state.reason is Disruption.DRIFTED:
            return None
        for pod in _largest_first(state.others):
            cost, kept = PlacementCost(sim, pod), self.facts.schedulable & ~sim.idle & ~choice.going
            with sim.state.vacating(pod, cost.source, None):
                room = filters.feasible(sim.state, cost.replacement) & kept
                doubt = sim.scheduler.doubt(cost.replacement)
                if doubt or not room.any():
                    why = doubt or no_fit(cost, kept).detail
                    detail = f"{pod.namespace}/{pod.name} has no other place: {why}"
                    return Obstacle(None, Blocked(Reason.NO_ROOM, detail))
            sim.suppose(pod, int(choice.targets.fullest(room).argmax()))
        return None

    def _step(self, choice: _Choice, state: NodeState) -> Step:
        left = (pod for pod in state.held if pod.uid not in self.sim.progress.departures)
        return Step(self.sim, _largest_first(list(left)), partial(self._propose, choice, state))

    def _mover(self, pod: Pod, *, drifted: bool = False) -> Mover:
        movers = self._for_drift if drifted else self._for_saving
        return next((mover for mover in movers if mover.gate.reach.covers(pod)), movers[0])

    def _propose(self, choice: _Choice, state: NodeState, pod: Pod) -> Proposal | Blocked | Wait:
        sim, drifted = self.sim, state.reason is Disruption.DRIFTED
        mover = self._mover(pod, drifted=drifted)
        if not isinstance(eligible := mover.gate.ever(pod), Eligibility):
            return eligible
        if eligible.methods[0] is not Method.SURGE:
            return Blocked(Reason.NO_SURGE, mover.gate.methods.no_surge(pod) or "it is not Ready")
        eligible.methods = [Method.SURGE]
        # The caps bind a drifted node's moves too, since nobody is waiting for them.
        if not sim.forked and (hindrance := self._mover(pod).gate.hindrance(eligible)):
            return hindrance
        if sim.workloads.of(pod).ready < sim.workloads.of(pod).replicas:
            return Blocked(Reason.SHORT, "its PDB allows an eviction once all its pods are Ready")
        cost = PlacementCost(sim, pod, urgent=drifted)
        wanted = mover.targets(cost) & ~choice.going
        if not drifted:
            wanted &= no_worse_placed(cost)
        why = _problem(state)
        result = self._place(choice, eligible, cost, wanted, why)
        if drifted and isinstance(result, Blocked) and result.reason is not Reason.BAD_LANDING:
            if blocked := drifted_room(cost, self._karpenter):
                return blocked
            if may_await_a_node(cost, self._karpenter):
                return Proposal(
                    eligible.candidate, why, Method.SURGE, acceptable=wanted, awaits_node=True
                )
        return result

    def _place(
        self, choice: _Choice, eligible: Eligibility, cost: PlacementCost, wanted: Mask, why: str
    ) -> Proposal | Blocked | Wait:
        sim, targets = self.sim, choice.targets
        if not sim.forked and self.placer.is_exact and cost.pod in choice.landings:
            # Other pods count on the rest of the room.
            tried = wanted & sim.table.named([sim.table.names[choice.landings[cost.pod]]])
            if not isinstance(result := self.placer.place(eligible, cost, tried, why), Blocked):
                return result
        # Another goal would move it on from a node that is worse for it than need be.
        with sim.state.vacating(cost.pod, cost.source, Presence.DETACHED):
            fitting = wanted & filters.feasible(sim.state, cost.replacement)
        wanted = least_harmful(cost, fitting) if fitting.any() else wanted
        result, has_better = Blocked(Reason.NO_FIT, "no other node stays"), False
        for nodes, stays in targets.by_preference(cost, wanted):
            if has_better and not stays:
                break  # from an underused node it would have to move again
            result = self.placer.place(eligible, cost, nodes, why, targets.fullest)
            if not isinstance(result, Blocked):
                break
            has_better |= result.reason is Reason.BAD_LANDING
        if isinstance(result, Proposal) and result.landing:
            choice.landings[cost.pod] = result.landing.target
        return result


def _problem(state: NodeState) -> str:
    kind = "drifted" if state.reason is Disruption.DRIFTED else "underused"
    return f"a PDB keeps Karpenter from disrupting this {kind} node"


def _largest_first(pods: list[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: (-len(pod.requests), -pod.requests.get("cpu", 0)))

"""Moves every pod off the nodes of `rebalancer drain`, and unblocks everyone else's drains."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.facts import Facts
from rebalancer.planner.goals.drain.karpenter import UnblockKarpenter
from rebalancer.planner.goals.drain.new_node import may_await_a_node
from rebalancer.planner.goals.drain.others import held_up
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.plan import Method
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.policy.schema import Profile


class Drain(Goal):
    motive = Motive(
        name="drain",
        title="Drain nodes",
        must_leave=True,
        urgent=True,
        moves_stateful=True,
        moves_system=True,
        moves_unready_after=timedelta.min,
        moves_again=True,
        pressing=True,
        discretionary=False,
    )

    @classmethod
    def profiles(cls, facts: Facts) -> Sequence[Profile]:
        """No profile's settings bind a drain that was asked for by name."""
        return [Profile("drain")] if facts.request.drain else super().profiles(facts)

    @classmethod
    def for_profiles(cls, movers: Sequence[Mover]) -> list[Goal]:  # type: ignore[override]
        if not movers:
            return []
        facts = movers[0].gate.facts
        goals: list[Goal] = [cls(mover) for mover in movers]
        if facts.karpenter.nodes and not facts.request.drain and facts.onto is None:
            goals.append(UnblockKarpenter(movers, facts.karpenter))
        return goals

    def moves(self) -> Iterator[Proposal]:
        for pod, why in sorted(self._leaving(), key=self._largest_first):
            if pod.uid in self.refused or not self.gate.reach.covers(pod):
                continue
            if isinstance(result := self._propose(pod, why), Proposal):
                yield result
            else:
                self.refuse(pod, why, result)

    def _leaving(self) -> Iterator[tuple[Pod, str]]:
        if not (names := self.facts.request.drain):
            yield from held_up(self.sim)
        for node in self.sim.table.named(names).nonzero()[0].tolist():
            yield from ((pod, "its node is to be drained") for pod in self.sim.tenants(node))

    def _largest_first(self, entry: tuple[Pod, str]) -> tuple[object, ...]:
        requests = entry[0].requests
        return -len(requests), -requests.get("cpu", 0), -requests.get("memory", 0)

    def _propose(self, pod: Pod, why: str) -> Proposal | Blocked | Wait:
        if not isinstance(eligible := self.gate.now(pod), Eligibility):
            return eligible
        candidate, surges = eligible.candidate, eligible.methods[0] is Method.SURGE
        if not self.facts.request.drain:
            # The drainer evicts whatever may be evicted, so only a surge is of any help.
            if not surges:
                return Blocked(Reason.NO_SURGE, self.gate.methods.no_surge(pod))
            eligible.methods = [Method.SURGE]
        unknown = not candidate.workload.controller or self.sim.scheduler.doubt(
            self.sim.replacement(pod)
        )
        if unknown and not surges:  # the gate lets it through only if that harm was accepted
            return Wait() if self.placer.caution.surge_only else Proposal(candidate, why)
        cost = PlacementCost(self.sim, pod, urgent=True)
        wanted = self.mover.targets(cost)
        if not unknown:
            result = self.placer.place(eligible, cost, wanted & self.facts.schedulable, why)
            if isinstance(result, Blocked) and self.facts.karpenter.drifted:
                result = self.placer.place(eligible, cost, wanted, why)
            fits = not isinstance(result, Blocked) or result.reason is Reason.BAD_LANDING
            if fits or not (surges and may_await_a_node(cost, self.facts.karpenter)):
                return result
        return Proposal(candidate, why, Method.SURGE, acceptable=wanted, awaits_node=True)

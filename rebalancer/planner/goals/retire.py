"""The opt-in goal `retire`: replaces pods that are old, keep restarting, or have failed."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property

from rebalancer.cluster.pods import Pod
from rebalancer.planner.facts import Facts
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.retire_rules import retirement
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.policy.schema import Profile


class Retirement(Goal):
    motive = Motive(
        name="retire",
        title="Retire pods",
        moves_stateful=True,
        moves_unready_after=timedelta.min,
        moves_again=True,
        pressing=True,
        discretionary=False,
        in_place=True,
    )

    @classmethod
    def profiles(cls, facts: Facts) -> Sequence[Profile]:
        return [profile for profile in super().profiles(facts) if profile.goals.retire.rules]

    def moves(self) -> Iterator[Proposal]:
        for pod, why in self._due:
            if pod.uid in self.sim.progress.departures or pod.uid in self.refused:
                continue
            if isinstance(result := self.mover.anywhere(pod, why), Proposal):
                yield result
            else:
                self.refuse(pod, why, result)

    @cached_property
    def _due(self) -> list[tuple[Pod, str]]:
        facts, gate = self.facts, self.gate
        due: dict[Pod, str] = {}
        for rule in gate.profile.goals.retire.rules:
            reach = facts.reach(gate.profile.scope, gate.settings.scope, rule.scope)
            for pod in self.sim.workloads.pods:
                new = pod.uid in self.sim.progress.arrivals or pod.created > facts.started
                if not pod.node or pod.deleting or new or pod in due or not reach.covers(pod):
                    continue
                if why := retirement(rule, pod, facts.now):
                    due[pod] = why
        return sorted(due.items(), key=lambda item: (item[0].ready, item[0].created))

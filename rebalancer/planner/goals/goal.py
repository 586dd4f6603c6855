"""What every goal is to the planner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import settings_of
from rebalancer.planner.facts import Facts
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.plan import Advice, Hold, Refusal
from rebalancer.planner.reasons import Blocked, Wait
from rebalancer.policy.schema import Profile
from rebalancer.scheduler.nodes import Mask


class Goal(ABC):
    """What it has refused, it does not try again until `reset`."""

    motive: ClassVar[Motive]

    def __init__(self, mover: Mover) -> None:
        self.mover, self.gate, self.placer = mover, mover.gate, mover.placer
        self.sim, self.facts = mover.gate.sim, mover.gate.facts
        self.waiting = False  # it has moves left for when others have ended
        # By the pod's uid, or the node's name. Most are dropped at a `reset`, unread.
        self.refused: dict[str, tuple[Pod | str, str, Blocked]] = {}

    @classmethod
    def profiles(cls, facts: Facts) -> Sequence[Profile]:
        """Those that turn it on."""
        return [p for p in facts.policy.effective_profiles if settings_of(p, cls.motive).enabled]

    @classmethod
    def for_profiles(cls, movers: Sequence[Mover]) -> list[Self]:
        """`movers` has one for each profile that turns the goal on."""
        return [cls(mover) for mover in movers]

    @staticmethod
    def guard(cost: PlacementCost) -> Mask | None:
        """The nodes where the pod is no worse for this goal. Lower goals keep to them."""
        return None

    @abstractmethod
    def moves(self) -> Iterator[Proposal]:
        """The moves that can start now. Each is launched or given up before the next is asked for.

        The planner may drop the iterator at any move, and ask for a new one.
        """

    def prepare(self) -> None:  # noqa: B027
        """Called before any goal is asked for moves."""

    def suspend(self) -> None:  # noqa: B027
        """Leaves in `sim.progress` what must outlast a new look at the cluster."""

    def awaited(self) -> list[Pod]:
        """Pending pods that should be bound once the moves under way have ended."""
        return []

    def freed(self) -> list[Hold]:
        """The nodes that it leaves for an autoscaler to remove, though they carry no hold."""
        return []

    def advice(self) -> list[Advice]:
        """What a person could change to let it do more. Asked once it has nothing left."""
        return []

    def refusals(self) -> Iterator[Refusal]:
        for subject, problem, blocked in self.refused.values():
            known = (self.motive.name, blocked.reason, problem, blocked.detail)
            if isinstance(subject, str):
                yield Refusal(*known, subject)
            else:
                workload = self.sim.workloads.of(subject).id
                yield Refusal(*known, subject.node, subject.namespace, subject.name, workload)

    def reset(self) -> None:
        self.refused = {}

    def refuse(self, subject: Pod | str, problem: str, blocked: Blocked | Wait) -> None:
        """`subject` is a pod, or a node's name."""
        if isinstance(blocked, Wait):
            self.waiting = True
        else:
            key = subject if isinstance(subject, str) else subject.uid
            self.refused[key] = (subject, problem, blocked)


def disruption(pod: Pod, workload: Workload) -> tuple[object, ...]:
    """Orders pods by what it costs to move them, the cheapest first."""
    spec = pod.spec
    grace = spec.termination_grace_period_seconds
    claims = bool(spec.volumes and spec.claims)
    return pod.ready, spec.priority, claims, -workload.replicas, grace, pod.name

"""Moves that are accepted or refused together, such as those that empty a node."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rebalancer.cluster.pods import Pod
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Wait
from rebalancer.planner.simulation import Simulation


class Obstacle(NamedTuple):
    pod: Pod | None  # None: no single pod is the cause
    why: Blocked


@dataclass
class Step:
    """Ask for its `obstacle` before its first move, so that nothing is begun in vain."""

    sim: Simulation
    pods: Sequence[Pod]
    propose: Callable[[Pod], Proposal | Blocked | Wait]
    waiting: list[Pod] = field(default_factory=list)  # those that `moves` had to leave for later

    def obstacle(self) -> Obstacle | None:
        """Makes the moves in the simulation, up to the first that fails. Call it in a fork."""
        for pod in self.pods:
            result = self.propose(pod)
            if isinstance(result, Blocked):
                return Obstacle(pod, result)
            assert isinstance(result, Proposal), "no move waits in a fork"
            if result.landing:
                self.sim.suppose(pod, result.landing.target)
        return None

    def moves(self) -> Generator[Proposal, None, Obstacle | None]:
        """The pods that may yet have to stay go first and together, and the rest wait for them."""
        doubtful, held_up = list(filter(self._is_doubtful, self.pods)), False
        for pod in doubtful[1:]:
            if isinstance(result := self.propose(pod), Blocked):
                return Obstacle(pod, result)
            if isinstance(result, Wait):
                self.waiting += self.pods
                return None
        for pod in dict.fromkeys([*doubtful, *self.pods]):
            result = Wait() if held_up and pod not in doubtful else self.propose(pod)
            if isinstance(result, Blocked):
                return Obstacle(pod, result)
            if isinstance(result, Proposal):
                yield result
            else:
                held_up |= pod in doubtful
                self.waiting.append(pod)
        return None

    def _is_doubtful(self, pod: Pod) -> bool:
        """Soft anti-affinity can come to outweigh our taint, whatever the simulation showed."""
        terms = self.sim.state.census.terms(pod.namespace, pod.spec)
        return any(term.weight and not term.attracts for term in terms) if terms else False

"""Which Pending pods wait for room that only we can make."""

from datetime import timedelta

from rebalancer.autoscaler.pools import status_of
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.meta import find_condition
from rebalancer.cluster.pods import Pod
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler import filters
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.replacement import Replacement

AUTOSCALERS_TURN = timedelta(minutes=5)


def as_newcomer(pod: Pod) -> Replacement:
    return Replacement(pod.namespace, pod.labels, pod.spec)


class WaitingPods:
    def __init__(self, sim: Simulation) -> None:
        self._sim, facts = sim, sim.facts
        self._growing: Mask = sim.table.named(
            node for pool in facts.pools if pool.may_grow for node in pool.nodes
        )
        # These may add a kind of node that the cluster has none of now.
        groups = status_of(facts.snapshot).groups
        self._may_add_any = any(group.may_grow and not group.size for group in groups) or any(
            pool.karpenter or pool.doubt for pool in facts.pools
        )

    def in_order(self) -> list[Pod]:
        """By priority, and then by age."""
        pods = [p for p in self._sim.state.pending if p.spec.scheduling_gates or p.unschedulable]
        return sorted(pods, key=lambda p: (-p.spec.priority, p.created, p.namespace, p.name))

    def left_alone(self, pod: Pod) -> Blocked | None:
        sim, facts, status = self._sim, self._sim.facts, pod.status
        if gates := pod.spec.scheduling_gates:
            return Blocked(Reason.NOT_FOR_ROOM, f"it waits at the scheduling gate {gates[0].name}")
        if pod.spec.priority < 0:
            return Blocked(Reason.NOT_FOR_ROOM, "with a negative priority, it is a placeholder")
        if node := status.nominated_node_name:
            return Blocked(Reason.NOT_FOR_ROOM, f"it is preempting pods on {node}")
        if doubt := sim.scheduler.doubt(as_newcomer(pod)):
            return Blocked(Reason.UNPREDICTABLE, doubt)
        for name in pod.spec.claims:
            claim = facts.snapshot.claims.get((pod.namespace, name))
            if not claim or not claim.spec.volume_name:
                return Blocked(Reason.NOT_FOR_ROOM, f"its claim {name} has no volume")
        if found := facts.backoffs[Subject.ROOM].get(pod.namespace):
            return Blocked(
                Reason.BACKOFF, f"{found.why}; next try after {found.until:%F %H:%M} UTC"
            )
        condition = find_condition(status.conditions, "PodScheduled")
        since = (condition and condition.last_transition_time) or pod.created
        wait = since + AUTOSCALERS_TURN - facts.now
        if wait > timedelta(0) and not pod.tied_to_node and self._autoscaler_could_help(pod):
            minutes = wait // timedelta(minutes=1) + 1
            detail = f"an autoscaler may add a node; if not, room is made in {minutes} min"
            return Blocked(Reason.AUTOSCALER_FIRST, detail)
        return None

    def _autoscaler_could_help(self, pod: Pod) -> bool:
        state = self._sim.state
        large = filters.fits(state.allocatable, state.vector(pod.requests))
        usable = state.table.affine(pod.spec) & large
        return self._may_add_any or bool((self._growing & usable).any())

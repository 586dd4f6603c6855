"""What a pod asks of a node besides room, where that is simple enough to judge without scores."""

from typing import NamedTuple

import numpy as np

from rebalancer.cluster.podspec import HOSTNAME, ZONE
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler import affinity, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import is_steerable
from rebalancer.scheduler.replacement import Replacement


class Needs(NamedTuple):
    avoided: int = 0  # the most nodes of one zone that it keeps off because of other pods on them
    any_zone: bool = False  # its spread may call for any one zone, but always allows one
    only_siblings: bool = True  # no pod matters to it but its replicas


_ROOM_ALONE = Needs()


def needs_of(sim: Simulation, pod: Replacement, reach: Mask, replicas: int) -> Needs | None:
    """None if it may be tied to a few nodes, or if a score of its own may outweigh our taint."""
    spec, state = pod.spec, sim.state
    if (
        spec.host_ports
        or (spec.volumes and spec.claims)
        or (spec.node_affinity and spec.node_affinity.preferred)
        or sim.table.soft_taints(spec.tolerations) is not None
        or not is_steerable(spec)
    ):
        return None
    constraints, avoided, others = spec.topology_spread_constraints, set[int](), False
    for term in (own := state.census.terms(pod.namespace, spec)):
        if term.attracts:
            return None
    for term, nodes in affinity.encounters(state, pod, Presence.TERMINATING):
        if term.attracts or term.topology_key != HOSTNAME:
            return None
        avoided.update(nodes.tolist())
        mutual = term in own and term.selects(pod.namespace, pod.labels)
        others |= not mutual or len(nodes) != replicas
    if not (constraints or avoided):
        return _ROOM_ALONE
    by_zone = 0
    for hard in (True, False) if constraints else ():
        for rule in spread.declared(state, pod, Presence.STAYING, hard=hard):
            key = rule.constraint.topology_key
            if key == HOSTNAME and not (reach & ~rule.topology.labelled).any():
                avoided.update(rule.pods.tolist())
                others = True
            elif key == ZONE and not by_zone and _always_allows_a_zone(rule, reach, replicas):
                by_zone += 1
            else:
                return None
    most = int(sim.table.topology(ZONE).tally(np.array([*avoided], np.int64)).max())
    return Needs(most, bool(by_zone), not others)


def _always_allows_a_zone(rule: spread.Spread, reach: Mask, replicas: int) -> bool:
    """A rule that counts only the pod's replicas allows the pod's own zone, or the emptiest."""
    return bool(
        rule.counts_itself
        and len(rule.pods) == replicas
        and rule.constraint.min_domains <= 1
        and (rule.domains() == rule.topology.reached(reach)).all()
    )

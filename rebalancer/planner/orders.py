"""Writes a proposal down: as a line of the plan, and as the complete move that is executed."""

import numpy as np
from msgspec.structs import asdict

from rebalancer.planner.eligibility.harms import harm
from rebalancer.planner.move import Move, NodeSet, Placement, Preconditions
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.plan import NEW_NODE, MoveSummary
from rebalancer.policy.schema import Protection
from rebalancer.scheduler.nodes import Mask

_NODE_WAIT = 600.0


def summarise(proposal: Proposal, tainted_before: Mask) -> MoveSummary:
    candidate, landing = proposal.candidate, proposal.landing
    sim, pod, workload = candidate.sim, candidate.pod, candidate.workload.id
    landings = sim.table.nowhere
    if landing:
        landings = landing.likely if landing.sought is None else landing.likely & landing.sought
    steer: list[str] = []
    if sim.tainted is not tainted_before:
        steer = sim.table.names_of(sim.tainted & ~tainted_before & ~sim.draining)
    unproven = (landing or proposal.awaits_node) and workload not in sim.progress.proven
    return MoveSummary(
        namespace=pod.namespace,
        pod=pod.name,
        uid=pod.uid,
        workload=workload,
        goal=candidate.motive.name,
        why=proposal.why,
        method=proposal.method,
        source=pod.node,
        target=sim.table.names[landing.target] if landing else NEW_NODE * proposal.awaits_node,
        landings=int(np.count_nonzero(landings)),
        steer=tuple(steer),
        wave=sim.progress.waves + 1,
        tries=landing.tries if landing else 1,
        soak=candidate.soak.total_seconds() if unproven else 0,
        pinned=bool(landing and landing.pinned),
        harm=harm(candidate, proposal.method),
    )


def complete(summary: MoveSummary, proposal: Proposal) -> Move:
    candidate, landing = proposal.candidate, proposal.landing
    sim, facts, pod, workload = candidate.sim, candidate.facts, candidate.pod, candidate.workload
    names, namespace = tuple(sim.table.names), facts.snapshot.namespaces.get(pod.namespace)

    def nodes(mask: Mask | None) -> NodeSet:
        return NodeSet.of(names, sim.table.nowhere if mask is None else mask)

    waiting = (other.uid for other in sim.state.pending if other.unschedulable)
    residents = sim.state.residents[landing.target] if landing else ()
    return Move(
        **asdict(summary),
        owner=workload.owner,
        acceptable=nodes(proposal.acceptable),
        likely=nodes(landing.likely if landing else None),
        placement=Placement(
            steering=nodes(sim.tainted & ~sim.draining),
            holds=nodes(sim.draining & facts.policy.methods.steer),
            pin=(summary.target,) if summary.pinned else (),
            awaits_pins=landing.awaits_pins if landing else True,
            node_wait=_NODE_WAIT * proposal.awaits_node,
            tries=summary.tries,
            sought=nodes(landing.sought) if landing and landing.sought is not None else None,
        ),
        preconditions=Preconditions(
            pod=pod,
            siblings=frozenset(p.uid for p in workload.pods if p.ready and p is not pod),
            namespace_annotations=namespace.metadata.annotations if namespace else {},
            target=sim.table.nodes[landing.target] if landing else None,
            residents=frozenset(other.uid for other in residents),
            waiting=frozenset(waiting) if candidate.motive.frees_node else None,
            node_selector=facts.admission.rules(pod.namespace).node_selector,
        ),
        # A lone replica that has to go keeps its cover, though that may leave it a replica more.
        brief_overlap=candidate.overlap_adds_replica
        and (workload.replicas > 1 or Protection.DOWNTIME in candidate.lifted),
        accepts_drift=candidate.motive.must_leave or Protection.DRIFT in candidate.lifted,
        urgent=candidate.motive.urgent,
    )

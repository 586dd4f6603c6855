"""A pod that a goal would like to move, with the settings and annotations that bear on it."""

from datetime import timedelta

from msgspec import Struct

from rebalancer.cluster.hpas import overlap_adds_replica
from rebalancer.cluster.marks import ALLOW, PROTECT, SOAK
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.facts import Facts
from rebalancer.planner.motive import Motive
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Protection, Protections
from rebalancer.policy.values import parse_duration

DESCHEDULER = "descheduler.alpha.kubernetes.io/"
_NO = ("false", "f", "no", "n", "off", "0")
# The descheduler's `evict` annotation overrides what its evictor protects, and no more.
_LIFTED_BY_EVICT = frozenset(Protection) - {
    Protection.ANNOTATED,
    Protection.DRIFT,
    Protection.DOWNTIME,
    Protection.ROLLOUT,
    Protection.BACKOFF,
    Protection.SHORT,
    Protection.SELF,
}


class Candidate(Struct, eq=False):
    sim: Simulation
    facts: Facts
    pod: Pod
    workload: Workload
    motive: Motive
    settings: Protections
    annotations: dict[str, str]  # the pod's, over its workload's, over its namespace's
    lifted: frozenset[str]

    @classmethod
    def of(cls, sim: Simulation, pod: Pod, motive: Motive, settings: Protections) -> "Candidate":
        workload, annotations = sim.workloads.of(pod), pod.annotations
        for parent in (workload.top, sim.facts.snapshot.namespaces.get(pod.namespace)):
            if parent and (above := parent.metadata.annotations):
                inherited = {key: above[key] for key in (PROTECT, ALLOW, SOAK) if key in above}
                annotations = inherited | annotations
        lifted: frozenset[str] = sim.facts.request.lift.union(settings.lift)
        if ALLOW in annotations:
            lifted |= {name.strip() for name in annotations[ALLOW].split(",")}
        if asks_for_eviction(pod):
            lifted |= _LIFTED_BY_EVICT
        return cls(sim, sim.facts, pod, workload, motive, settings, annotations, lifted)

    def like(self, pod: Pod) -> "Candidate":
        """For a replica of which this one's pod is the exemplar."""
        return Candidate(
            self.sim,
            self.facts,
            pod,
            self.workload,
            self.motive,
            self.settings,
            self.annotations,
            self.lifted,
        )

    @property
    def overlap_adds_replica(self) -> bool:
        hpas = self.facts.hpas.get(self.workload.id) if self.facts.hpas else None
        return bool(hpas and overlap_adds_replica(hpas, self.workload.replicas))

    @property
    def soak(self) -> timedelta:
        """Raises `InputError` if its annotation is no duration."""
        if SOAK in self.annotations:
            return parse_duration(self.annotations[SOAK])
        asked = self.facts.request.soak
        return self.facts.policy.limits.soak if asked is None else asked


def asks_for_eviction(pod: Pod) -> bool:
    """The descheduler takes any value for yes, but someone who wrote false meant no."""
    value = pod.annotations.get(DESCHEDULER + "evict")
    return value is not None and value.strip().lower() not in _NO

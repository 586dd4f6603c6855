"""Argo Rollouts. Like a Deployment, a Rollout makes one ReplicaSet for each template."""

from msgspec import field

from rebalancer.cluster.meta import Object, Wire
from rebalancer.cluster.objects import IntOrPercent
from rebalancer.cluster.selectors import LabelSelector

API_VERSION = "argoproj.io/v1alpha1"
ROLLOUT_HASH = "rollouts-pod-template-hash"


class Present(Wire):
    """A section of which only the presence matters."""


class Canary(Wire):
    max_surge: IntOrPercent = "25%"
    max_unavailable: IntOrPercent = "25%"
    stable_service: str = ""
    canary_service: str = ""
    traffic_routing: Present | None = None


class BlueGreen(Wire):
    max_unavailable: IntOrPercent = "25%"


class RolloutStrategy(Wire):
    canary: Canary | None = None
    blue_green: BlueGreen | None = None


class RolloutSpec(Wire):
    replicas: int = 1
    selector: LabelSelector | None = None
    strategy: RolloutStrategy = field(default_factory=RolloutStrategy)
    min_ready_seconds: int = 0
    paused: bool = False


class RolloutStatus(Wire):
    phase: str = ""
    observed_generation: int | str = ""
    stable_rs: str = field(default="", name="stableRS")
    current_pod_hash: str = ""
    abort: bool = False
    pause_conditions: tuple[Present, ...] | None = None


class Rollout(Object):
    spec: RolloutSpec = field(default_factory=RolloutSpec)
    status: RolloutStatus = field(default_factory=RolloutStatus)

    @property
    def unsettled(self) -> str:
        """What keeps it from being Healthy and fully promoted, or ""."""
        status, seen = self.status, str(self.status.observed_generation)
        if self.spec.paused or status.pause_conditions:
            return "paused"
        if status.abort:
            return "aborted"
        if status.phase != "Healthy":
            return status.phase or "not yet seen by its controller"
        # Before Argo Rollouts 0.10 this field held a hash.
        if seen.isdecimal() and int(seen) < self.metadata.generation:
            return "edited, and not yet seen by its controller"
        if not status.stable_rs or status.stable_rs != status.current_pod_hash:
            return "not fully promoted"
        return ""

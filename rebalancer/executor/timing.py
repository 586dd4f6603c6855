"""The executor's clock and waits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from rebalancer.kube.lease import LeaseTiming
from rebalancer.planner.duration import SETTLE


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    now: Callable[[], datetime] = field(default=partial(datetime.now, UTC))
    settle: float = SETTLE  # the least time for which a new pod is Ready before it is relied on
    taint_lead: float = 0.25  # for the scheduler's watch, which may be behind ours
    pin_answer: float = 4  # for the admission policy to see a pin, which must outlast this
    lag: float = 30  # for a controller, or our own watch, to catch up
    budget_lag: float = 300  # for a PDB to count a new pod; to give up wastes the surge
    longest_stop: float = 120  # for an evicted pod to go, whatever its grace period
    write: float = 12  # for one write; an admission webhook may take 10
    retry: float = 0.5  # before the second try of a write; then twice as long each time
    last_wait: float = 8  # once told to stop, for a replacement that has almost proved itself
    wind_down: float = 19  # once cancelled; with the Lease's release, within 25
    tick: float = 0.2  # between looks at what no pod event announces
    lease: LeaseTiming = field(default_factory=LeaseTiming)

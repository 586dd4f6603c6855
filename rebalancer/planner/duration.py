"""How long a run will take. A plan is made in waves, but the run lets its moves flow."""

from collections.abc import Collection
from heapq import heappop, heappush

from rebalancer.planner.flight import UnderWay
from rebalancer.planner.plan import Method
from rebalancer.policy.schema import Limits

SETTLE = 5.0  # seconds for which every new pod is Ready before it is relied on
SOAKING_FACTOR = 3  # times `inFlight` moves may be under way, with those whose new pod is Ready

# A run's moves end at different times, so it waits for only this share of a plan's pause between
# waves. The figure was fitted to simulated runs that spread pods.
_STAGGER = 0.8

# Seconds.
_QUICKEST_START, _USUAL_START = 2.0, 30.0
_LONGEST_START = 600  # a pod that took longer has been unready since
_STOP = 1.2  # most programs end at once on SIGTERM, whatever their grace period
_WATCH = 0.2  # until a run sees that a pod is Ready
_BINDING = 0.15  # from a move's start until its new pod is bound
_PIN = 1.7  # for the scheduler to try a pod again that a pin has held back
_PINNED_LAUNCH = 0.03  # from a pinned move's start to the next move's
_TAINT = 0.3  # for the scheduler to see a new taint
_READING = 2.0  # to look at the cluster before the first move, and after the last


class _Places:
    """A limit on the moves under way. Each place is free from some time on."""

    def __init__(self, count: int) -> None:
        self._unused, self._free = count, list[float]()

    def take(self) -> float:
        if self._unused:
            self._unused -= 1
            return 0
        return heappop(self._free)

    def free(self, at: float) -> None:
        heappush(self._free, at)


class Duration:
    """Passes the moves through the run's window, in the plan's order."""

    def __init__(self, limits: Limits, in_flight: int) -> None:
        self._in_flight = in_flight
        self._starting, self._under_way = _Places(in_flight), _Places(SOAKING_FACTOR * in_flight)
        self._unproven = _Places(limits.failures)
        self._clock = 0.0  # when the next move can begin
        self._end = 0.0
        self._busy_until: dict[str, float] = {}  # by workload

    @property
    def seconds(self) -> int:
        return round(self._end + _READING) if self._end else 0

    def add_wave(self, wave: Collection[UnderWay]) -> None:
        ends = [(self._add(one), one.move.workload) for one in wave]
        self._busy_until.update((workload, end) for end, workload in sorted(ends))
        self._end = max(self._end, max(ends)[0])
        if len(wave) < self._in_flight:  # all that is left waits for one of these to end
            self._clock += _STAGGER * max(0, min(ends)[0] - self._clock)

    def _add(self, one: UnderWay) -> float:
        """Returns when the move ends."""
        move = one.move
        turn = max(self._clock, self._starting.take(), self._under_way.take())
        if not one.new:
            self._clock = turn + _BINDING
            self._starting.free(end := turn + _STOP)
            self._under_way.free(end)
            return end
        turn = max(turn, self._unproven.take())
        surges = move.method is Method.SURGE
        bound = _BINDING if one.leaves is not None else _BINDING + _STOP
        if move.pinned:
            self._clock, bound = turn + _PINNED_LAUNCH, bound + _PIN
        else:
            bound += _TAINT * bool(move.steer)
            self._clock = turn + bound
        ready = bound + _start_seconds(one) + _WATCH
        proven = ready + max(move.soak, SETTLE)
        life = proven + _STOP * surges
        # A move that waits for its workload lets others pass, so the window stays as full.
        self._starting.free(turn + ready)
        self._under_way.free(turn + life)
        self._unproven.free(turn + proven)
        self._unproven.free(turn + proven)  # each success allows one more
        return max(turn, self._busy_until.get(move.workload, 0)) + life


def _start_seconds(one: UnderWay) -> float:
    """Its replacement is taken to start as quickly as it did."""
    took = (one.old.ready_changed - one.old.created).total_seconds()
    return max(took, _QUICKEST_START) if 0 <= took <= _LONGEST_START else _USUAL_START

"""A pinned move's pin, from before the old pod is touched until the new one is bound.

The admission policy refuses the scheduler's first choice. We then nominate our node, which the
scheduler tries first at its next attempt, through all its filters.
"""

from collections import defaultdict
from datetime import timedelta

import anyio

from rebalancer.cluster.pins import PINS_NAME, Pin, keys_catching, pin_key
from rebalancer.cluster.pods import Pod
from rebalancer.errors import ClusterError
from rebalancer.executor.api import is_gone, is_refusal, may_pass
from rebalancer.executor.checks import cluster_changed
from rebalancer.executor.flight import Flight, Phase, Skip
from rebalancer.executor.pin_set import PinsBroken, PinSetWriter
from rebalancer.executor.pods import pod_path
from rebalancer.executor.results import Action
from rebalancer.executor.rights import turn_off_pins
from rebalancer.executor.session import Session
from rebalancer.planner.move import Move
from rebalancer.planner.plan import Mark
from rebalancer.planner.reasons import Blocked, Reason

_RENEW_BELOW = 6  # seconds: enough for the scheduler to try a refused pod twice more
_MOST_NOMINATIONS = 2  # one can be lost to an attempt that was already under way
_MOST_FAULTS = 3  # in a row, once a pin has worked in this run
_AFTER_A_MISS = timedelta(hours=24)  # to try pins again costs a pod's restart if they still fail


async def remove_pins(session: Session, why: str = "") -> None:
    """Every pin in the cluster. With `why`, each is reported."""

    def stored() -> dict[str, Pin]:
        found = session.live.cache.store.tables[PINS_NAME].get(("", PINS_NAME))
        return found.pins if found else {}

    if not (left := stored()):
        return
    writer = PinSetWriter(session.client, session.timing)
    await writer.remove(left)
    if writer.broken:
        session.note(f"Some pins end by themselves, but stay listed: {writer.broken}")
        return
    for key, pin in left.items() if why else ():
        session.changed(Mark("pin", "", key, pin.until), Action.REMOVED, why)
    await session.live.wait(lambda: not left.keys() & stored().keys(), session.timing.settle)


class Pins:
    """Those of one run."""

    def __init__(self, session: Session) -> None:
        self.session, self.writer = session, PinSetWriter(session.client, session.timing)
        # Two ReplicaSets with long names can have the same key, and then take turns.
        self._turns: dict[str, anyio.Semaphore] = defaultdict(lambda: anyio.Semaphore(1))
        self._held: dict[str, HeldPin] = {}
        self._faults_left = 1

    async def hold(self, pin: "HeldPin") -> None:
        """Keeps the pin for as long as it is of use."""
        async with self._turns[pin.key]:
            self._held[pin.key] = pin
            with self.session.guard():
                await pin.follow()
            del self._held[pin.key]
            with self.session.guard():
                await self.writer.remove([pin.key])

    async def await_removal(self, move: Move) -> None:
        """Of an earlier move's pin, which would catch this unpinned move's replacement."""
        async with self._turns[pin_key(move.preconditions.pod, move.owner.kind)]:
            pass

    async def write(self) -> None:
        """Sets or renews all pins at once, so that their renewals fall together from then on."""
        wanted = {key: pin.nodes for key, pin in self._held.items() if pin.may_last}
        try:
            with self.session.droppable():
                await self.writer.set(wanted)
        except PinsBroken as error:
            turn_off_pins(self.session, error)

    def saw_success(self) -> None:
        self._faults_left = _MOST_FAULTS

    def saw_fault(self, why: str) -> None:
        self._faults_left -= 1
        if self._faults_left <= 0:
            turn_off_pins(self.session, why, _AFTER_A_MISS)


class HeldPin:
    def __init__(self, pins: Pins, flight: Flight) -> None:
        self._pins, self._session, self._flight = pins, pins.session, flight
        move, self._old = flight.move, flight.move.preconditions.pod
        self.key, self.nodes = pin_key(self._old, move.owner.kind), move.placement.pin
        self.may_last = True  # until it has held a pod back, which must not wait for long
        self.settled = anyio.Event()  # the policy sees it, or never will
        self._over = False
        self._new: dict[str, Pod] = {}  # by uid: the controller's new pods that are not bound
        self._nominee, self._nominations = "", 0
        self._patched = ""  # the nominee's version before our patch, which the watch may still show
        self._changed = anyio.Event()
        flight.listeners.append(lambda _: self._changed.set())

    @property
    def holds(self) -> bool:
        return not self._over and self._pins.writer.seconds_left(self.key) > 0

    def check(self) -> None:
        """Raises unless the replacement of a pod that goes now will be caught."""
        if not (self.holds and self.may_last):
            raise Skip(Blocked(Reason.NO_FIT, "its replacement could not be pinned"))

    async def follow(self) -> None:
        unsubscribe = self._session.live.cache.subscribe(self._see)
        try:
            await self._pins.write()
            self.settled.set()
            while self.holds and self._flight.phase < Phase.STARTING:
                self._changed = anyio.Event()
                await self._nominate()
                if self.may_last and self._pins.writer.seconds_left(self.key) < _RENEW_BELOW:
                    await self._pins.write()
                with anyio.move_on_after(self._session.timing.tick):
                    await self._changed.wait()
            if self._nominations and not self._over and self._flight.phase < Phase.STARTING:
                self._give_up(f"the scheduler did not follow a nomination of {self.nodes[0]}")
        finally:
            self._flight.excused |= not self._session.policy.methods.pin
            self._over = True
            self.settled.set()
            unsubscribe()

    def _see(self, kind: str, old: Pod | None, new: Pod | None) -> None:
        pod = (new or old) if kind == "Pod" else None
        if not pod or self._over or self.key not in keys_catching(pod.namespace, pod.name):
            return
        is_new = pod.uid in self._new or not old or old.uid != pod.uid
        self._new.pop(pod.uid, None)
        self._changed.set()
        if not new or new.deleting:
            return
        if _was_refused(new):
            self.may_last = False
        if is_new and new.owner and self._old.owner and new.owner.uid == self._old.owner.uid:
            self._flight.sighted.add((new.namespace, new.name))
            self._judge(new)

    def _judge(self, new: Pod) -> None:
        if not new.node:
            self._new[new.uid] = new
            self._over = new.unschedulable
        elif new.node in self.nodes:
            self._over = True
            if new.uid == self._nominee:
                self._pins.saw_success()
        elif self.holds:
            self._fail(f"the admission policy let pod {new.name} be bound to {new.node}")

    async def _nominate(self) -> None:
        """Only after a refusal: the scheduler would clear an earlier nomination."""
        pod = self._new.get(self._nominee) or next(filter(_was_refused, self._new.values()), None)
        if not pod or pod.status.nominated_node_name or pod.resource_version == self._patched:
            return
        session, node = self._session, self.nodes[0]
        if self._nominations >= _MOST_NOMINATIONS or (self._nominations and self._is_outdated()):
            self._give_up(f"the scheduler did not follow a nomination of {node}")
            return
        # With the version, no one else's nomination is overwritten, and no bound pod gets one.
        same = {"uid": pod.uid, "resourceVersion": pod.resource_version}
        body = {"metadata": same, "status": {"nominatedNodeName": node}}
        self._nominee = pod.uid
        try:
            await session.api.write("PATCH", f"{pod_path(pod)}/status", body)
            self._nominations, self._patched = self._nominations + 1, pod.resource_version
        except ClusterError as error:
            if is_refusal(error):
                turn_off_pins(session, error)
                self._over = True
            elif not (may_pass(error) or is_gone(error)):
                raise

    def _is_outdated(self) -> bool:
        return cluster_changed(self._session.live, self._flight.move) is not None

    def _give_up(self, why: str) -> None:
        """It is no fault of pins if the target can no longer take the pod."""
        if not self._is_outdated():
            self._fail(why)
        self._over = True

    def _fail(self, why: str) -> None:
        self._pins.saw_fault(why)
        self._flight.excused, self._over = not self._session.policy.methods.pin, True


def _was_refused(pod: Pod) -> bool:
    return not pod.node and any(c.reason == "SchedulerError" for c in pod.status.conditions)

"""What one run tells the next, kept in a ConfigMap. Losing it is harmless."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rebalancer.cluster.meta import OwnerReference
from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.versioned import load_versioned

VERSION = 1
DATA_KEY = "memory.json"
KEPT_FOR = timedelta(hours=24)
MAX_BYTES = 900_000  # a ConfigMap holds 1 MiB
_FIRST_BACKOFF = timedelta(hours=1)
_LONGEST_BACKOFF = timedelta(days=7)

Zoned = Annotated[datetime, msgspec.Meta(tz=True)]


class Subject(StrEnum):
    WORKLOAD = "workload"  # named namespace/Kind/name
    POOL = "pool"  # packing is backed off there
    NAMESPACE = "namespace"  # its node selector is not enforced
    ROOM = "room"  # a namespace, whose Pending pod did not take the room that was made for it
    NODE = "node"  # pods do not start there, so none is sent


class Backoff(Struct, rename="camel"):
    subject: Subject
    name: str
    until: Zoned
    why: str
    failures: int = 1
    node: str = ""  # where a workload's new pod did not start, which may prove to be the cause


class Landing(Struct, array_like=True):
    """A move that disturbed a pod."""

    workload: str  # namespace/Kind/name
    source: str
    target: str
    at: Zoned
    goal: str


class Placed(Struct, array_like=True):
    """A replacement that passed its soak. If it crashes within the hour, its move has failed."""

    workload: str
    pod: str
    uid: str
    restarts: int  # when it passed
    at: Zoned


class Shortfall(Struct, array_like=True):
    """A pod was evicted, and no Ready pod has taken its place."""

    workload: str
    controller: OwnerReference
    ready: int  # how many pods the controller had before


class Drain(Struct, array_like=True):
    """A node that was emptied for the autoscaler."""

    node: str
    pool: str
    at: Zoned
    kept: int = 0  # how many of the pool's nodes were to stay, then


class HotSpell(Struct, array_like=True):
    """The first and the latest of an unbroken series of high usage readings."""

    since: Zoned
    seen: Zoned


class Drift(Struct, array_like=True):
    """A new pod of this workload would not run what its old pods run."""

    revision: str  # of the workload's template; another one ends the drift
    why: str
    at: Zoned


class PinFault(Struct, array_like=True):
    """Pins were found not to work, so runs do without them."""

    why: str
    until: datetime


class Memory(Struct, rename="camel"):
    version: int = VERSION
    backoffs: list[Backoff] = []
    landings: list[Landing] = []
    drains: list[Drain] = []
    hot: dict[str, HotSpell] = {}
    drifted: dict[str, Drift] = {}  # by workload, while it has a pod from before then
    placed: list[Placed] = []
    shortfalls: list[Shortfall] = []
    wary: bool = False  # a run stopped on failures, and no move has succeeded since
    pin_fault: PinFault | None = None

    def backed_off(
        self, subject: Subject, name: str, why: str, now: datetime, node: str = ""
    ) -> "Memory":
        """With one more failure: an hour at first, and twice as long each time after."""
        others = [b for b in self.backoffs if (b.subject, b.name) != (subject, name)]
        failures = 1 + sum(b.failures for b in self.backoffs if b not in others)
        wait = min(_FIRST_BACKOFF * 2 ** min(failures - 1, 10), _LONGEST_BACKOFF)
        if subject is Subject.NAMESPACE:
            wait = _LONGEST_BACKOFF * 4  # it takes a change to the API server's flags
        backoff = Backoff(subject, name, now + wait, why, failures, node)
        return replace(self, backoffs=[*others, backoff])

    def active(self, subject: Subject, now: datetime) -> dict[str, Backoff]:
        return {b.name: b for b in self.backoffs if b.subject is subject and b.until > now}

    def active_pin_fault(self, now: datetime) -> PinFault | None:
        return self.pin_fault if self.pin_fault and self.pin_fault.until > now else None

    def dump(self, now: datetime) -> str:
        """As JSON, without what is too old to matter or, oldest first, does not fit."""
        kept = replace(
            self,
            backoffs=[b for b in self.backoffs if b.until > now - _LONGEST_BACKOFF][-1000:],
            landings=[landing for landing in self.landings if landing.at > now - KEPT_FOR],
            drains=[drain for drain in self.drains if drain.at > now - KEPT_FOR],
            hot={node: spell for node, spell in self.hot.items() if spell.seen > now - KEPT_FOR},
            placed=[placed for placed in self.placed if placed.at > now - KEPT_FOR],
        )
        while len(text := msgspec.json.encode(kept)) > MAX_BYTES:
            kept = replace(
                kept,
                placed=kept.placed[len(kept.placed) // 2 + 1 :],
                shortfalls=kept.shortfalls[len(kept.shortfalls) // 10 + 1 :],
                backoffs=kept.backoffs[len(kept.backoffs) // 10 + 1 :],
                landings=kept.landings[len(kept.landings) // 4 + 1 :],
                drains=kept.drains[len(kept.drains) // 4 + 1 :],
                hot=dict(list(kept.hot.items())[len(kept.hot) // 4 + 1 :]),
                drifted=dict(list(kept.drifted.items())[len(kept.drifted) // 10 + 1 :]),
            )
        return text.decode()


def load_memory(stored: ConfigMap | None) -> Memory:
    return load_versioned(stored, DATA_KEY, Memory, VERSION, "it is safe to delete")

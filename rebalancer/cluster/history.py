"""The record of past runs and of the nodes that they freed, kept in a ConfigMap."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.versioned import load_versioned

HISTORY_NAME = "rebalancer-history"
DATA_KEY = "history.json"
VERSION = 1
MOST_RUNS, MOST_MOVES, MOST_ENDED = 200, 1000, 200
MAX_BYTES = 800_000  # a ConfigMap holds 1 MiB

Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Entry(Struct, rename="camel", frozen=True):
    pass


class PastRun(Entry, frozen=True):
    started: Time
    finished: Time
    ending: str
    outcomes: dict[str, int]  # how many moves had each
    namespaces: tuple[str, ...]  # of the pods that it moved


class PastMove(Entry, frozen=True):
    run: Time  # when its run started
    namespace: str
    pod: str
    workload: str
    goal: str
    method: str
    source: str
    landed: str
    outcome: str


class EmptiedNode(Entry, frozen=True, omit_defaults=True):
    """It saves its cost from when it has `gone`, until its pool has `regrown`."""

    name: str
    pool: str
    hourly_cost: float
    emptied: Time
    due: Time  # if it is found gone after this, it is taken to have gone then
    pool_size: int  # with this node: a pool of that size has grown back
    gone: Time | None = None
    regrown: Time | None = None

    @property
    def is_saving(self) -> bool:
        return bool(self.gone and not self.regrown)

    def saved(self, until: datetime, since: datetime | None = None) -> float:
        if not self.gone:
            return 0
        length = min(self.regrown or until, until) - max(self.gone, since or self.gone)
        return self.hourly_cost * max(length.total_seconds(), 0) / 3600


class Savings(Entry, frozen=True):
    saved: float  # so far
    monthly_saving: float  # at the present rate
    nodes: int  # that have gone, and have not been made up for


class Record(Entry, frozen=True):
    """Its lists have the oldest first."""

    version: int = VERSION
    began: Time | None = None
    runs: list[PastRun] = []
    moves: list[PastMove] = []
    nodes: list[EmptiedNode] = []
    total_runs: int = 0
    total_moves: int = 0  # that were done
    trimmed_nodes: int = 0  # that went, and are no longer listed
    trimmed_saving: float = 0
    # From the policy under which a node was last emptied, so that a reader needs none.
    currency: str = ""
    pool_label: str = ""
    pool_names: tuple[str, ...] = ()

    def trimmed(self, now: datetime) -> "Record":
        """Within its bounds, and with the same totals. Nodes that still save are the last to go."""
        ended = sorted((n for n in self.nodes if n.regrown), key=lambda node: node.regrown or now)
        kept = replace(self, runs=self.runs[-MOST_RUNS:], moves=self.moves[-MOST_MOVES:])
        kept = kept._without(ended[:-MOST_ENDED], now)
        while len(kept.dump()) > MAX_BYTES and (kept.moves or kept.runs or kept.nodes):
            if kept.moves or kept.runs:
                moves, runs = kept.moves, kept.runs
                kept = replace(
                    kept, moves=moves[len(moves) // 2 + 1 :], runs=runs[len(runs) // 4 + 1 :]
                )
            else:
                nodes = sorted(kept.nodes, key=lambda node: not node.regrown)
                kept = kept._without(nodes[: len(nodes) // 20 + 1], now)
        return kept

    def _without(self, nodes: list[EmptiedNode], now: datetime) -> "Record":
        dropped = set(nodes)
        return replace(
            self,
            nodes=[node for node in self.nodes if node not in dropped],
            trimmed_nodes=self.trimmed_nodes + sum(bool(node.gone) for node in nodes),
            trimmed_saving=self.trimmed_saving + sum(node.saved(now) for node in nodes),
        )

    def dump(self) -> bytes:
        return msgspec.json.encode(self)


def load_record(stored: ConfigMap | None) -> Record:
    return load_versioned(stored, DATA_KEY, Record, VERSION, "delete it to start anew")

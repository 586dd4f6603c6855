"""Plans and plays a world, checks the promises that every run keeps, and sums up what happened."""

import dataclasses
import json
from collections import Counter
from datetime import datetime, timedelta

from rebalancer.autoscaler.status import read_status
from rebalancer.cluster.quantities import amounts
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner.marks import find_marks
from rebalancer.planner.plan import Method, MoveSummary, Plan, Refusal
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.load import load_policy
from rebalancer.policy.schema import Policy
from testbed.api import Obj
from testbed.simulation import Meddler, Played, play
from testbed.world import POOL, World


def policy_of(document: Obj | None) -> Policy:
    whole = {"apiVersion": "rebalancer/v1", "kind": "Policy"} | (document or {})
    return load_policy(json.dumps(whole).encode(), "the test's policy").policy


def refreshed(snapshot: Snapshot, now: datetime) -> Snapshot:
    """With the autoscaler's status, if there is one, as it would be written at `now`."""
    if not snapshot.autoscaler_status:
        return snapshot
    world = World(now)
    for node in snapshot.nodes.values():
        world.node(node.name, pool=node.labels.get(POOL))
    world.autoscaler({g.name: g.minimum for g in read_status(snapshot.autoscaler_status).groups})
    return dataclasses.replace(snapshot, autoscaler_status=world.snapshot().autoscaler_status)


def app(subject: MoveSummary | Refusal) -> str:
    return subject.workload.rpartition("/")[2]


@dataclasses.dataclass(frozen=True)
class Outcome:
    before: Snapshot
    policy: Policy
    plan: Plan
    run: Played

    @property
    def moves(self) -> list[tuple[str, str, str]]:
        return [(app(move), move.source, move.target) for move in self.run.moves]

    @property
    def methods(self) -> list[str]:
        return [move.method for move in self.run.moves]

    @property
    def reasons(self) -> set[str]:
        return {refusal.reason for refusal in self.plan.refusals}

    @property
    def text(self) -> str:
        """Every refusal of the plan, a line each."""
        return "\n".join(
            f"{r.node} {r.pod}: {r.problem}; {r.reason}: {r.detail}" for r in self.plan.refusals
        )

    @property
    def held(self) -> list[str]:
        """The nodes that are left with our taint."""
        return [mark.name for mark in find_marks(self.run.snapshot) if mark.kind == "taint"]

    @property
    def temporary_budgets(self) -> list[str]:
        return [mark.name for mark in find_marks(self.run.snapshot) if mark.kind == "pdb"]

    def layout(self, name: str | None = None) -> dict[str, int]:
        """How many pods, of one app or of all, each node ends with."""
        pods = self.run.snapshot.pods.values()
        return Counter(p.node for p in pods if p.node and name in (None, p.labels.get("app")))

    def fewest_ready(self, name: str) -> int:
        """Of an app whose pods were all Ready, at the worst moment of the run."""
        evicted = Counter(
            m.wave for m in self.run.moves if app(m) == name and m.method is Method.EVICT
        )
        return sum(self.layout(name).values()) - max(evicted.values(), default=0)

    def later(self, *, policy: Obj | None = None, meddle: Meddler | None = None, **wait: float):
        """The next run, such as later(minutes=10), on the cluster as this one left it."""
        now = self.run.now + timedelta(**wait)
        rules = self.policy if policy is None else policy_of(policy)
        return outcome(refreshed(self.run.snapshot, now), rules, now, meddle=meddle)


def outcome(
    snapshot: Snapshot, policy: Policy, now: datetime, request: Request | None = None, **options
) -> Outcome:
    played = play(snapshot, policy, now, request, **options)
    for after in played.between:
        for name in {move.target for move in played.moves} - {""}:
            assert_not_overfull(after, name)
    return Outcome(snapshot, policy, make_plan(snapshot, policy, now, request), played)


def assert_not_overfull(snapshot: Snapshot, node: str) -> None:
    used: Counter[str] = Counter()
    for pod in snapshot.pods.values():
        if pod.node == node and not pod.finished:
            used.update(pod.requests)
    room = amounts(snapshot.nodes[node].status.allocatable)
    assert all(amount <= room.get(name, 0) for name, amount in used.items()), f"{node} is overfull"


def run_once(
    world: World,
    policy: Obj | None = None,
    *,
    meddle: Meddler | None = None,
    waves: int | None = None,
    binds=bool,
    **request,
) -> Outcome:
    asked = Request(**request)
    return outcome(
        world.snapshot(),
        policy_of(policy),
        world.now,
        asked,
        meddle=meddle,
        waves=waves,
        binds=binds,
    )


def settle(world: World, policy: Obj | None = None, **request) -> Outcome:
    """A run that does what its dry run said, and leaves nothing to move, soon or a day later."""
    first = run_once(world, policy, **request)
    assert not first.run.misses
    assert len(first.plan.moves) == len(first.moves), "the dry run and the real run differ"
    for wait in (timedelta(minutes=10), timedelta(hours=25)) if first.moves else ():
        now = first.run.now + wait
        again = play(refreshed(first.run.snapshot, now), first.policy, now, Request(**request))
        assert not again.moves, f"{wait} after {first.moves}, it moves {again.moves}"
    return first

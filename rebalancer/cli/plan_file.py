"""A saved plan: what it records of how it was made, and how `run --plan` reads that back."""

import dataclasses
import hashlib

import msgspec
from msgspec.structs import replace

from rebalancer.cli.files import label, read_chunks
from rebalancer.cli.options import Selection
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.errors import InputError
from rebalancer.planner.plan import Plan, PlanOptions
from rebalancer.planner.request import Agreement, Request
from rebalancer.planner.scopes import resolve_onto
from rebalancer.policy.convert import plain
from rebalancer.policy.schema import Policy
from rebalancer.policy.values import duration_text, named_in
from rebalancer.scheduler.nodes import NodeTable

MAX_PLAN_BYTES = 256 << 20
_HOW = "save one with `rebalancer plan -o json > plan.json`"
# A run does not use these, so they need not be readable, as a later release's reasons are not.
_UNUSED: dict[str, list[object]] = {"refusals": [], "pools": [], "nodes": [], "advice": []}


def cluster_id(snapshot: Snapshot) -> str:
    """Kubernetes gives a cluster no id, but kube-system lives exactly as long as its cluster."""
    namespace = snapshot.namespaces.get("kube-system")
    return namespace.metadata.uid if namespace else ""


def with_origin(plan: Plan, snapshot: Snapshot, policy: Policy, request: Request) -> Plan:
    onto_nodes: list[str] = []
    if request.onto:
        table = NodeTable(snapshot.nodes)
        onto_nodes += table.names_of(resolve_onto(table, request.onto, plan.created))
    options = PlanOptions(
        only=tuple(sorted(request.only)),
        namespaces=request.scope.namespaces,
        selector=request.scope.pod_selector.text,
        node_selector=request.scope.node_selector.text,
        onto=request.onto,
        onto_nodes=tuple(onto_nodes),
        max_moves=request.max_moves,
        soak="" if request.soak is None else duration_text(request.soak),
        policy=_digest(policy),
    )
    return replace(plan, cluster=cluster_id(snapshot), options=options)


def _digest(policy: Policy) -> str:
    """Of what differs from the defaults, so that a new release leaves it as it was."""
    if policy == Policy():
        return ""
    return hashlib.sha256(msgspec.json.encode(plain(policy), order="sorted")).hexdigest()[:12]


@dataclasses.dataclass(frozen=True)
class PlanFile:
    name: str
    plan: Plan

    @classmethod
    def read(cls, path: str) -> "PlanFile":
        from rebalancer.policy.documents import read_documents  # `plan` can spare YAML

        name, data = label(path), b"".join(read_chunks(path, MAX_PLAN_BYTES))
        try:
            documents = read_documents(data, name)
        except InputError as error:
            raise InputError(f"{error}. To get a plan, {_HOW}") from None
        if len(documents) != 1:
            found = "holds several documents" if documents else "is empty"
            raise InputError(f"{name} {found}, so it is not a plan: {_HOW}")
        document = documents[0] if isinstance(documents[0], dict) else {}
        if (kind := document.get("kind")) != "Plan":
            instead = f" but a {kind[:40]}" if isinstance(kind, str) else ""
            raise InputError(f"{name} is not a plan{instead}: {_HOW}")
        if (version := str(document.get("apiVersion"))) != "rebalancer/v1":
            raise InputError(
                f"{name} has apiVersion {version[:40]}, which this release cannot read: {_HOW}"
            )
        try:
            return cls(name, msgspec.convert(document | _UNUSED, Plan))
        except msgspec.ValidationError as error:
            raise InputError(f"{name} is not a whole plan ({error}): {_HOW}") from None

    def check_policy(self, policy: Policy, *, given: bool) -> list[str]:
        """Returns notes. A forgotten policy would let pods land where it forbids."""
        options = self.plan.options
        if options is None or options.policy == _digest(policy):
            return []
        if not given:
            raise InputError(f"{self.name} was made with a policy: pass that with --policy")
        return ["The plan was made with another policy. Its moves are checked under this one."]

    def request(self, given: Selection) -> Request:
        """The plan's options, which those on the command line may narrow."""
        made, asked = self.plan.options or PlanOptions(), given.request()
        self._check_within("--only", sorted(asked.only), made.only)
        self._check_within("--namespace", asked.scope.namespaces, made.namespaces)
        if self.plan.options and asked.onto not in ("", made.onto):
            raise InputError(f"{self.name} was not made with --onto {asked.onto}: leave it out")
        caps = [cap for cap in (made.max_moves, asked.max_moves) if cap is not None]
        both = Selection(
            namespace=asked.scope.namespaces or made.namespaces,
            selector=",".join(filter(None, (made.selector, given.selector))),
            node_selector=",".join(filter(None, (made.node_selector, given.node_selector))),
            only=given.only or made.only,
            onto=given.onto or made.onto,
            max_moves=min(caps, default=None),
            soak=given.soak or made.soak,
        )
        try:
            return dataclasses.replace(both.request(), agreed=Agreement.to(self.plan))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def _check_within(
        self, option: str, asked: list[str] | tuple[str, ...], made: tuple[str, ...]
    ) -> None:
        if made and (beyond := [name for name in asked if not named_in(name, made)]):
            raise InputError(
                f"{self.name} was made with {option} {','.join(made)}, "
                f"which does not take in {beyond[0]}"
            )

    def check_cluster(self, snapshot: Snapshot, context: str) -> None:
        plan, advice = self.plan, "check --context, or make a new plan"
        if plan.cluster and plan.cluster != cluster_id(snapshot):
            raise InputError(
                f"{self.name} is a plan of another cluster than that of context {context!r}: "
                + advice
            )
        uids = {move.uid for move in plan.moves}
        if not plan.cluster and uids and uids.isdisjoint(p.uid for p in snapshot.pods.values()):
            raise InputError(
                f"{self.name} names no cluster, and none of its pods is in that of context "
                f"{context!r}: {advice}"
            )


def onto_as_planned(request: Request, plan: Plan, snapshot: Snapshot) -> Request:
    """The nodes that --onto stood for then. By now, others may be new or have the labels."""
    if not plan.options or not (planned := plan.options.onto_nodes):
        return request
    if not (left := [name for name in planned if name in snapshot.nodes]):
        raise InputError("the nodes that the plan spreads onto have all gone: make a new plan")
    return dataclasses.replace(request, onto=",".join(left))

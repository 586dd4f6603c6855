"""A snapshot as it would be with more nodes, or without some."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count, islice

from msgspec import structs

from rebalancer.autoscaler.pools import pool_name
from rebalancer.autoscaler.taints import is_lasting
from rebalancer.cluster.marks import TAINT_KEY
from rebalancer.cluster.meta import Condition, Meta
from rebalancer.cluster.objects import Node, NodeSpec
from rebalancer.cluster.pods import PodFlattener, PodStatus
from rebalancer.cluster.podspec import HOSTNAME, ZONE
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workloads
from rebalancer.errors import InputError
from rebalancer.policy.schema import Policy
from rebalancer.scheduler.admission import Admission
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.state import ClusterState
from rebalancer.words import some

MOST_ADDED = 5000


def suppose(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    additions: Sequence[tuple[str, int]],
    removals: Sequence[str],
) -> tuple[Snapshot, list[str]]:
    """Pods that lose their node, and those that wait for one, are scheduled. Notes tell of it."""
    if sum(number for _, number in additions) > MOST_ADDED:
        raise InputError(f"--add-nodes: more than {MOST_ADDED:,} nodes, which is the limit")
    gone, notes = set(removals), []
    if unknown := sorted(gone - snapshot.nodes.keys()):
        raise InputError(f"--without-node: there is no node {unknown[0]!r}; check its name")
    if gone == snapshot.nodes.keys() and not additions:
        raise InputError("--without-node: no node would be left; keep one, or use --add-nodes")
    for pool, number in additions:
        snapshot = _grow(snapshot, policy, now, pool, number)
        notes.append(f"What if: pool {pool} has {number:,} more, named {pool}-new-N.")
    snapshot, outcome = _reschedule(snapshot, policy, now, gone)
    return snapshot, notes + outcome


def _grow(snapshot: Snapshot, policy: Policy, now: datetime, pool: str, number: int) -> Snapshot:
    pools = defaultdict(list)
    for _, node in sorted(snapshot.nodes.items()):
        pools[pool_name(node, policy.pools)].append(node)
    if pool not in pools:
        known = ", ".join(sorted(pools)[:20])
        raise InputError(f"--add-nodes: there is no pool {pool!r}; the pools are {known}")
    agents = defaultdict(list)
    for pod in snapshot.pods.values():
        if pod.tied_to_node and not (pod.finished or pod.deleting):
            agents[pod.node].append(pod)
    nodes, pods, drivers = dict(snapshot.nodes), dict(snapshot.pods), dict(snapshot.csi_nodes)
    names = (name for n in count(1) if (name := f"{pool}-new-{n}") not in snapshot.nodes)
    for model, name in zip(islice(_models(pools[pool]), number), names, strict=False):
        nodes[name] = _copy_of(model, name, now)
        if model.name in drivers:
            drivers[name] = structs.replace(drivers[model.name], metadata=Meta(name))
        for agent in agents[model.name]:
            own = f"{agent.name}-{name}"
            pods[agent.namespace, own] = structs.replace(
                agent, name=own, uid=f"{agent.uid}-{name}", node=name, ready=True, created=now
            )
    return replace(snapshot, nodes=nodes, pods=pods, csi_nodes=drivers)


def _models(nodes: list[Node]) -> Iterator[Node]:
    """Endlessly, a typical node of whichever zone then has the fewest."""
    sizes = Counter(node.labels.get(ZONE, "") for node in nodes)
    typical: dict[str, Node] = {}
    for node in sorted(nodes, key=lambda n: (not n.ready, len(n.spec.taints))):
        typical.setdefault(node.labels.get(ZONE, ""), node)
    while True:
        zone = min(sizes, key=lambda zone: (sizes[zone], zone))
        sizes[zone] += 1
        yield typical[zone]


def _copy_of(model: Node, name: str, now: datetime) -> Node:
    labels = {key: name if value == model.name else value for key, value in model.labels.items()}
    taints = tuple(t for t in model.spec.taints if is_lasting(t) and t.key != TAINT_KEY)
    return Node(
        Meta(name, uid=name, creation_timestamp=now, labels=labels | {HOSTNAME: name}),
        NodeSpec(taints, provider_id=model.spec.provider_id),
        structs.replace(model.status, conditions=(Condition("Ready", "True", "", now),), images=()),
    )


def _reschedule(
    snapshot: Snapshot, policy: Policy, now: datetime, gone: set[str]
) -> tuple[Snapshot, list[str]]:
    workloads, admission = Workloads(snapshot), Admission(snapshot)
    snapshot = replace(
        snapshot,
        nodes={name: node for name, node in snapshot.nodes.items() if name not in gone},
        attachments={k: a for k, a in snapshot.attachments.items() if a.spec.node_name not in gone},
    )
    state = ClusterState(snapshot, workloads.pods)
    scheduler, flattener = Scheduler(state, policy.schedulers), PodFlattener()
    pods = {key: pod for key, pod in snapshot.pods.items() if pod.node not in gone}
    homeless = [
        pod
        for pod in workloads.pods
        if (pod.node in gone or pod.unschedulable)
        and not (pod.tied_to_node or pod.finished or pod.deleting)
    ]
    homeless.sort(key=lambda pod: (-pod.spec.priority, bool(pod.node)))
    fates: dict[str, list[str]] = defaultdict(list)
    started = 0
    for turn, pod in enumerate(homeless):
        replacement, node = admission.replacement(pod, workloads.of(pod)), None
        if pod.node and not pod.owner:
            fates[_LOST].append(f"{pod.namespace}/{pod.name}")
            continue
        doubt = scheduler.doubt(replacement)
        if not (doubt or replacement.refused) and len(
            (guess := scheduler.predict(replacement)).nodes
        ):
            node = guess.draw(state.avoided, turn)
        wire = pod.as_wire()
        wire.spec = structs.replace(
            replacement.spec, node_name="" if node is None else state.table.names[node]
        )
        if node is None:
            if not pod.node:
                continue
            wire.metadata.creation_timestamp = now
            wire.status = PodStatus(
                conditions=(Condition("PodScheduled", "False", "Unschedulable"),)
            )
        elif not pod.node:
            wire.status = PodStatus("Running", conditions=(Condition("Ready", "True", "", now),))
            started += 1
        pods[pod.namespace, pod.name] = placed = flattener.flatten(wire)
        if node is not None:
            state.add(placed, node)
        if pod.node:
            fate = _FITS if node is not None else _UNKNOWN if doubt else _PENDING
            fates[fate].append(f"{pod.namespace}/{pod.name}")
    notes = [f"What if: {started:,} of the Pending pods would start."] if started else []
    return replace(snapshot, pods=pods), notes + (_fates_told(gone, fates) if gone else [])


_FITS = "fit elsewhere"
_PENDING = "fit nowhere else, and would be Pending"
_LOST = "have no owner, and would be lost"
_UNKNOWN = "may or may not fit, which cannot be predicted"


def _fates_told(gone: set[str], fates: dict[str, list[str]]) -> list[str]:
    total, fitting = sum(map(len, fates.values())), len(fates.pop(_FITS, []))
    share = "all" if fitting == total else f"only {fitting:,} of"
    outcome = f"{share} {total:,} displaced pods {_FITS}" if total else "no pod is displaced"
    return [
        f"What if: without {some(sorted(gone))}, {outcome}.",
        *(f"What if: these {fate}: {some(names)}." for fate, names in fates.items()),
    ]

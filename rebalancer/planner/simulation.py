"""The cluster as the plan leaves it so far. Only this moves pods, reserves room and marks nodes."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from rebalancer.cluster.marks import Purpose, taint_mark
from rebalancer.cluster.pods import Pod, available
from rebalancer.cluster.workloads import Workload, Workloads
from rebalancer.planner.facts import Facts
from rebalancer.planner.flight import Flight, UnderWay
from rebalancer.planner.progress import Progress
from rebalancer.planner.readings import Readings
from rebalancer.planner.reservations import Reservations
from rebalancer.policy.schema import Mode
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Ints, Mask, take_out
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState

_FEW_NAMES = 20  # a mask of so few nodes is quicker to make again than it is worth keeping


class Phase(IntEnum):
    KEPT = 0
    CANDIDATE = 1  # chosen to be freed, so no pod is sent there
    DRAINING = 2  # it carries our hold, and its pods are leaving or have left


@dataclass
class Fork:
    keep: bool = False


class Simulation:
    def __init__(self, facts: Facts, progress: Progress) -> None:
        self.facts, self.progress, self.table = facts, progress, facts.table
        self.workloads = Workloads(facts.snapshot)
        self.state = state = ClusterState(facts.snapshot, self.workloads.pods, facts.table)
        policy = facts.policy
        self.scheduler = Scheduler(state, policy.schedulers, policy.percentage_of_nodes_to_score)
        self.flight = Flight()
        self._idle: Mask | None = None
        self.predicting = False  # its moves are a plan's, and none of them is made
        self.unreserved_landings = 0  # pods that have taken room which was not set aside for them
        progress.usage = usage = progress.usage or facts.snapshot.usage
        self.readings = Readings(state, usage, progress.shifted) if usage else None

        # By node, the pods that keep it in use: all but DaemonSets' and static ones.
        self.occupants: Ints = np.array([len(pods) for pods in state.residents], np.int64)
        for workload in self.workloads.all:
            if workload.pods and workload.pods[0].tied_to_node:
                np.subtract.at(self.occupants, self.table.homes(workload.pods), 1)

        marks = [taint_mark(node) for node in self.table.nodes]
        held = [bool(m and m.purpose is Purpose.DRAIN and m.expires > facts.now) for m in marks]
        self._set_phases((np.array(held, np.bool_) & ~facts.in_mode[Mode.SPREAD]) * Phase.DRAINING)
        # A steering taint that an earlier run left is removed before this one starts.
        self._tainted = self.draining | (state.avoided & bool(progress.moves[()]))

        self._reservations = Reservations(state.allocatable, self.size, {})
        self.reserved_by = ""  # the goal that they are for
        self.promise({})
        self.leave_to_autoscaler(self.table.nowhere)
        self.supposed: set[str] = set()  # uids of the pods that exist only in a fork
        self._undo: list[Callable[[], None]] | None = None
        self._replacements: dict[Pod, Replacement] = {}
        self._sizes: dict[Replacement, Ints] = {}
        self._serving: dict[Workload, int] = {}
        self._shaky: dict[tuple[Workload, float], list[Pod]] = {}
        self._homes: dict[Workload, array[int]] = {}
        self._left: dict[str, tuple[int, Mask]] = {}
        self._tenants: dict[int, list[Pod]] = {}

    @contextmanager
    def fork(self) -> Iterator[Fork]:
        """Tries something out. All that is done inside is undone, unless `keep` is set."""
        outer, phases, tainted, fork = self._undo, self._phases, self._tainted, Fork()
        done: list[Callable[[], None]] = []
        self._undo = done
        try:
            yield fork
        finally:
            self._undo = None
            if not fork.keep:
                for undo in reversed(done):
                    undo()
                self._set_phases(phases)
                self._tainted = tainted
            elif outer is not None:
                outer += done
            self._undo = outer

    @property
    def forked(self) -> bool:
        return self._undo is not None

    # Nodes

    @property
    def idle(self) -> Mask:
        """Nodes that an autoscaler may remove, so that to use one has a cost."""
        if self._idle is None:
            empty = (self.occupants == 0) & ~self.facts.in_mode[Mode.SPREAD]
            self._idle = self.to_free | empty | self._unblocked
        return self._idle

    def leave_to_autoscaler(self, nodes: Mask) -> None:
        """These still have pods, which an autoscaler is about to evict by itself."""
        self._unblocked, self._idle = nodes, None

    @property
    def tainted(self) -> Mask:
        """The nodes that carry our soft taint, to steer a pod or as a hold."""
        return self._tainted

    def taint(self, nodes: Mask) -> None:
        self._tainted = nodes

    def drop_steering_taints(self) -> None:
        self._tainted = (self._tainted & self.idle) | (self.draining & self.facts.taintable)

    def set_phase(self, nodes: int | list[int] | Mask, phase: Phase) -> None:
        phases = self._phases.copy()
        phases[nodes] = phase
        self._set_phases(phases)

    def release(self, node: int) -> None:
        """The node is not to be freed after all."""
        self.set_phase(node, Phase.KEPT)
        self._tainted = self._tainted.copy()
        self._tainted[node] = False

    def _set_phases(self, phases: Ints) -> None:
        self._phases = phases
        self._idle = None
        self.draining: Mask = phases == Phase.DRAINING
        self.to_free: Mask = phases != Phase.KEPT

    def tenants(self, node: int) -> list[Pod]:
        """The pods that keep it in use, in a fixed order."""
        if (pods := self._tenants.get(node)) is None:
            pods = [pod for pod in self.state.residents[node] if not pod.tied_to_node]
            pods.sort(key=attrgetter("namespace", "name"))
            self._tenants[node] = pods
        return pods

    # Pods

    def node_of(self, pod: Pod) -> int:
        return self.table.index[pod.node]

    def replacement(self, pod: Pod) -> Replacement:
        """Like replicas share one, so it can be the key of what is worked out for them all."""
        if (found := self._replacements.get(pod)) is None:
            like = self.facts.exemplar(pod)
            if (found := self._replacements.get(like)) is None:
                workload = self.workloads.of(like)
                found = self.facts.admission.replacement(like, workload)
                alike = self.facts.like(like, workload.pods)
                self._replacements |= dict.fromkeys(alike, found)
            self._replacements[pod] = self._replacements[like] = found
        return found

    def size(self, pod: Pod) -> Ints:
        """What its replacement asks for."""
        if (size := self._sizes.get(new := self.replacement(pod))) is None:
            size = self._sizes[new] = self.state.vector(new.spec.requests)
        return size

    def imagine(self, pod: Pod, node: int) -> Pod:
        """Its replacement, once that is Ready on the node."""
        new = self.replacement(pod)
        return replace(
            pod,
            uid=pod.uid + "+",
            node=self.table.names[node],
            spec=new.spec,
            requests=new.spec.requests,
            labels=new.labels,
            phase="Running",
            ready=True,
        )

    def homes(self, workload: Workload) -> Ints:
        """The node of each of its pods, in no order."""
        return np.frombuffer(self.hosts(workload)[:], np.int64)

    def hosts(self, workload: Workload) -> "array[int]":
        """The same as `homes`, for a quick look. It changes as the pods move."""
        if (homes := self._homes.get(workload)) is None:
            index = self.table.index
            homes = array("q", [index[pod.node] for pod in workload.pods if pod.node in index])
            self._homes[workload] = homes
        return homes

    def nodes_left(self, workload: Workload) -> Mask | None:
        """Those that its pods have been moved off in this run."""
        if not (names := self.progress.left.get(workload.id)):
            return None
        count, nodes = self._left.get(workload.id, (0, self.table.nowhere))
        if count < len(names):
            nodes = nodes | self.table.named(names[count:])
            if len(names) > _FEW_NAMES:
                self._left[workload.id] = (len(names), nodes)
        return nodes

    def serving(self, workload: Workload) -> int:
        """Its pods that are Ready on sound nodes."""
        if (count := self._serving.get(workload)) is None:
            count = self._serving[workload] = sum(map(self.facts.serves, workload.pods))
        return count

    def shaky(self, workload: Workload, soak: float) -> list[Pod]:
        """Its pods that are Ready, but for less than the soak, or after a restart.

        Those of this run have been proved. An earlier run may have ended in the middle of a soak.
        """
        seconds, now = max(workload.owner.min_ready_seconds, soak), self.facts.now
        if (pods := self._shaky.get((workload, seconds))) is None:
            pods = [p for p in workload.pods if p.ready and not available(p, seconds, now)]
            self._shaky[workload, seconds] = pods
        arrivals = self.progress.arrivals
        return [pod for pod in pods if pod.uid not in arrivals and pod in workload.pods]

    @cached_property
    def tied_load(self) -> Ints:
        """By node: the CPU and memory that the load score counts for the pods that go with it."""
        tied = (w.pods for w in self.workloads.all if w.pods and w.pods[0].tied_to_node)
        return self.state.scored_by_node([pod for pods in tied for pod in pods])

    @cached_property
    def jobs(self) -> dict[str, list[Workload]]:
        """By namespace."""
        found: dict[str, list[Workload]] = {}
        for workload in self.workloads.all:
            if workload.kind == "Job":
                found.setdefault(workload.namespace, []).append(workload)
        return found

    # Reservations

    @property
    def reservations(self) -> Mapping[Pod, int]:
        return self._reservations.nodes

    def reserve(self, nodes: Mapping[Pod, int], *, by: str) -> None:
        """Sets room aside for these pods, in place of all earlier reservations."""
        self._on_undo(partial(self._set_reservations, self._reservations, self.reserved_by))
        self._set_reservations(Reservations(self.state.allocatable, self.size, nodes), by)

    def _set_reservations(self, reservations: Reservations, by: str) -> None:
        self._reservations, self.reserved_by = reservations, by

    def promise(self, nodes: dict[Pod, int]) -> None:
        """Keeps these nodes' room for Pending pods: no other pod is sent there."""
        self.promises, self.promised = nodes, self.table.nowhere.copy()
        self.promised[list(nodes.values())] = True

    def unreserve(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if (node := self.reservations.get(pod)) is not None:
                self._on_undo(partial(self._reservations.set, pod, node))
                self._reservations.set(pod, None)

    def unreserved(self, size: Ints, taken: Ints) -> Mask:
        """The nodes with this much room that is neither `taken` nor reserved."""
        return self._reservations.spare(size, taken)

    def unreserved_cpu(self, nodes: Ints) -> Ints:
        return self._reservations.spare_cpu(nodes, self.state.staying)

    # Moves

    def suppose(self, pod: Pod, node: int) -> None:
        """Moves the pod there at once. For use in a fork."""
        self._count_landing(pod, node)
        self.unreserve([pod])
        self._swap(pod, stand_in := self.imagine(pod, node))
        self._on_undo(partial(self._swap, stand_in, pod))
        self.supposed.add(stand_in.uid)
        self._on_undo(partial(self.supposed.discard, stand_in.uid))

    def admit(self, pod: Pod, node: int) -> None:
        """The scheduler binds a Pending pod."""
        self._swap(pod, bound := replace(pod, node=self.table.names[node]))
        self._on_undo(partial(self._swap, bound, pod))
        if not self.forked:
            self.state.pending.remove(pod)
            self.promise({other: at for other, at in self.promises.items() if other is not pod})

    def launch(self, one: UnderWay) -> None:
        if one.new:
            self._count_landing(one.old, self.table.index.get(one.new.node))
        self._reservations.set(one.old, None)
        self._swap(one.old, one.new, one.leaves)
        self.flight.add(one)

    def rebind(self, one: UnderWay, new: Pod) -> None:
        """Puts the real replacement in the place of the imagined one."""
        assert one.new
        for seen in [pod for pod in self.workloads.of(new).pods if pod.uid == new.uid]:
            self._swap(seen, None)  # the snapshot had it already
        self._swap(one.new, new)
        self.flight.remove(one)
        self.flight.add(replace(one, new=new))

    def end(self, one: UnderWay, *, made: bool) -> None:
        """The old pod has gone or, if the move was not made, is back in the new one's place."""
        self.flight.remove(one)
        source = self.table.index.get(one.old.node)
        if source is not None and one.leaves is not None and not one.old.finished:
            self.state.remove(one.old, source, one.leaves)
        if one.new and not made:
            self._swap(one.new, one.old)

    def _count_landing(self, pod: Pod, node: int | None) -> None:
        # Reservations are of requests, so every landing may add to a node's real memory use.
        if self.readings or self._reservations.nodes.get(pod) != node:
            self.unreserved_landings += 1

    def _on_undo(self, undo: Callable[[], None]) -> None:
        if self._undo is not None:
            self._undo.append(undo)

    def _swap(self, old: Pod, new: Pod | None, leaves: Presence | None = None) -> None:
        workload, index, readings = self.workloads.of(old), self.table.index, self.readings
        source, target = index.get(old.node), index.get(new.node) if new else None
        try:
            workload.pods.remove(old)
        except ValueError:
            pass  # it is finished or being deleted
        else:
            self._count(workload, old, source, -1)
        if readings and new and source is not None and target is not None:
            readings.shift(old, new, readings.weight(old))
        if source is not None and old in self.state.residents[source]:
            self.state.vacate(old, source, leaves)
            self._occupy(old, source, -1)
        if new:
            workload.pods.append(new)
            self._count(workload, new, target, 1)
            if target is not None:
                self.state.add(new, target)
                self._occupy(new, target, 1)

    def _occupy(self, pod: Pod, node: int, change: int) -> None:
        if not pod.tied_to_node:
            self.occupants[node] = count = self.occupants.item(node) + change
            if count <= 1:  # it may have become empty, or ceased to be
                self._idle = None

    def _count(self, workload: Workload, pod: Pod, node: int | None, change: int) -> None:
        workload.ready += change * pod.ready
        if workload in self._serving:
            self._serving[workload] += change * self.facts.serves(pod)
        if node is not None:
            self._tenants.pop(node, None)
            if (homes := self._homes.get(workload)) is not None:
                homes.append(node) if change > 0 else take_out(homes, node)

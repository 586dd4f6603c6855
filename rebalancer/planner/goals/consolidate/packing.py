"""Chooses the nodes to free: for the least cost, then the fewest moves.

It knows sizes, allowed nodes and replicas, and so can try thousands of choices. The scheduler
model has the last word on each node before it is begun.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from operator import le, or_
from random import Random
from typing import NamedTuple

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.consolidate.problem import (
    PackingPod,
    PackingProblem,
    Shortage,
    barred_by_replicas,
    is_last_node,
    keeps_apart,
)
from rebalancer.scheduler.filters import fits
from rebalancer.scheduler.nodes import Floats, Ints, Mask, fair_share, holding

_BULKY = 0.2  # of a node: such a pod is fitted tightly, and smaller ones are spread
_SEARCH_UP_TO = 500  # nodes to choose from; among more, a good order is enough
_DISPLACE_UP_TO = 200  # nodes to choose from; among more, there is room enough without
_MOST_DISPLACED, _HOSTS_TRIED = 2, 3  # for one freed node, and for one of its pods
_MANY_CHOICES = 15  # nodes: a pod with as many can do without its reservation
_PODS = 2  # the row of pod slots
_NODES_GLANCED_AT, _FEW_REPLICAS = 8, 50
_MOST_PLACEMENTS = 15_000
_MANY_PODS = 10  # on a node: with so many, the pods are small and sums decide
_EASY_SEARCH = 10  # an easy problem gets that fraction of the placements
_ROUNDS_A_NODE, _ROUNDS_A_NODE_OF_MIXED_PRICE = 5, 40
_KEPT_AGAIN = (1, 1, 2, 3)  # how many freed nodes a round takes back, drawn at random
_TRIED_INSTEAD = 6
_STEP_BACK = 0.003  # of the saving: a round may lose this much, to get out of a corner
_MUST_BE_PLACED = 0.9  # of a node's load: the rest, such as DaemonSets' pods, goes with it
_COARSE, _FINE = 2, 20  # steps of price for each factor of e; within a step, fewer moves win
_WORTH_ANOTHER_ORDER = 1.01  # times the saving

Hints = Callable[[Pod], int | None] | None  # where each pod was to go before


class _Shape(NamedTuple):
    size: Ints
    amounts: list[int]
    worth: float  # what that much room would cost
    small: bool  # it is bulky on no kept node, and needs no device


@dataclass(slots=True)
class _Choice:
    free: Ints
    slack: Floats
    kept: Mask
    spare_nodes: Ints
    left: Floats  # by node: the share of its CPU or memory that is free, whichever is less
    freed: dict[int, None] = field(default_factory=dict)
    targets: dict[Pod, int] = field(default_factory=dict)
    guests: dict[int, tuple[PackingPod, ...]] = field(default_factory=dict)
    displaced: dict[int, tuple[Pod, ...]] = field(default_factory=dict)  # for each freed node
    worth: tuple[float, float] = (0, 0)  # the saving, and minus the moves

    def copy(self) -> "_Choice":
        arrays = (self.free, self.slack, self.kept, self.spare_nodes, self.left)
        tables = (self.freed, self.targets, self.guests, self.displaced)
        return _Choice(*(part.copy() for part in arrays + tables), self.worth)  # type: ignore[call-arg, arg-type]


class Packing:
    def __init__(self, problem: PackingProblem) -> None:
        self.problem = problem
        self._per_unit = 1 / np.maximum(problem.capacity, 1)
        self._scales = self._per_unit[:2].T.tolist()
        self._per_smallest = self._per_unit.max(axis=1, where=problem.kept, initial=0)
        self._left = self._share_left(problem.free)
        now = _Choice(problem.free, problem.slack, problem.kept, problem.spare_nodes, self._left)
        self._now = now.copy()
        # Room is worth what it would cost to buy, so that no GPU is stranded for want of a CPU.
        self._rates = np.zeros(len(problem.capacity))
        devices = (row for row in range(3, len(self._rates)) if not problem.capacity[row].all())
        scarce = [0, 1, *devices]
        self._rates[scarce] = 1 / np.maximum(problem.capacity[scarce].sum(axis=1), 1)
        self._classes: dict[int, Mask] = {}
        self._needs: dict[int, Ints] = {}  # by node: what its pods count for together
        # By the id of a mask: the choice's worth then, the room of each node, and the sum.
        self._rooms: dict[int, tuple[object, Floats, Floats]] = {}
        self._shapes: dict[int, _Shape] = {}  # by the id of a size
        self._placements = 0
        self._obstacles: dict[int, PackingPod | Shortage] = {}

    @property
    def freed(self) -> list[int]:
        return list(self._now.freed)

    @property
    def targets(self) -> dict[Pod, int]:
        return self._now.targets

    @property
    def displaced(self) -> dict[int, tuple[Pod, ...]]:
        """By freed node, the pods that leave kept nodes to make room for its own."""
        return self._now.displaced

    def awaiting_awkward_pods(self) -> Mask:
        """The nodes with room reserved for a pod that few others have room to spare for."""
        now, nodes = self._now, np.zeros_like(self._now.kept)
        choices: dict[tuple[int, int], int] = {}
        for node, guests in now.guests.items():
            for item in guests:
                if (key := (id(item.size), id(item.allowed))) not in choices:
                    roomy = fits(now.free, item.size) & item.allowed & now.kept
                    choices[key] = int(np.count_nonzero(roomy))
                nodes[node] |= choices[key] < _MANY_CHOICES
        return nodes

    def obstacle(self, node: int) -> PackingPod | Shortage:
        """What keeps the node: a pod with no room, or a shortage."""
        return self._obstacles.get(node, Shortage.CEILING)

    def has_room_for(self, node: int) -> bool:
        now = self._now
        room = now.slack[:2] @ now.kept - now.slack[:2, node] * now.kept[node]
        spare = now.spare_nodes[self.problem.groups[node]]
        return bool(spare > 0 and self._holds(room, node))

    def mend(self, free: Ints, slack: Floats, gone: list[Pod]) -> bool:
        """Fits the reservations to the room that others' moves have left. If not, it is spoilt."""
        now, problem = self._now, self.problem
        now.free += free - problem.free
        now.slack += slack - problem.slack
        now.left = self._share_left(now.free)
        problem.free, problem.slack = free, slack
        for pod in gone:
            self._reserve(next(i for i in now.guests[now.targets[pod]] if i.pod is pod), None)
        least = np.minimum(free, 0)  # a node may have been overcommitted before
        for node in np.flatnonzero((now.free < least).any(axis=0)).tolist():
            while (now.free[:, node] < least[:, node]).any():
                item = min(now.guests[node], key=lambda guest: self._shape(guest.size).worth)
                self._reserve(item, None)
                if (target := self._target(item, None, None)) in (-1, node):
                    return False
                self._reserve(item, target)
        return self._under_ceiling([])

    def free_in_turn(self, nodes: list[int], hints: Hints = None) -> bool:
        """Frees as many as will go, in order. Returns whether the sums had allowed more."""
        shunned, shortfall = self._likely_to_go(nodes), False
        for node in nodes:
            if node in self._now.freed or self._free(node, shunned, hints):
                continue
            if not (hints and self._free_by_displacing(node, hints)):
                shortfall |= bool(shunned[node])
                shunned[node] = False
        return shortfall

    def choose(self, nodes: list[int], moves: Ints) -> None:
        """Frees the best set of `nodes` that it finds. `moves` estimates what each would take."""
        problem, searching = self.problem, len(nodes) <= _SEARCH_UP_TO
        nodes = self._best_order(nodes, moves)
        start, fixed = self._now.copy(), set(self._now.freed)
        shortfall = self.free_in_turn(nodes)
        if searching and len(self._now.freed) > len(fixed):
            self._improve([node for node in nodes if not problem.pinned(node)], fixed, shortfall)
        count = -1
        while count < (count := len(self._now.freed)):  # freeing one can be what allows another
            for node in nodes:
                if node not in self._now.freed:
                    self._free(node)
        if len(nodes) <= _DISPLACE_UP_TO:
            self._try_displacing(nodes, start)

    def _try_displacing(self, nodes: list[int], start: _Choice) -> None:
        """Goes on from the choice, and also starts again, now letting pods leave kept nodes."""
        best, obstacles = self._now, self._obstacles
        for origin in (best, start):
            self._now, self._obstacles = origin.copy(), dict(obstacles)
            for node in nodes:
                if node not in self._now.freed and not self._free(node):
                    self._free_by_displacing(node)
            if self._now.displaced and self._now.worth > best.worth:
                best, obstacles = self._now, self._obstacles
        self._now, self._obstacles = best, obstacles

    def _free_by_displacing(self, node: int, hints: Hints = None) -> bool:
        """After `_free` has failed for want of room for one pod. It cannot be taken back."""
        before, displaced = self._now, list[Pod]()
        while (
            isinstance(stuck := self._obstacles[node], PackingPod)
            and len(displaced) < _MOST_DISPLACED
        ):
            self._now = self._now.copy()
            if not (pod := self._displace(stuck, node)):
                break
            displaced.append(pod)
            if self._free(node, None, hints):
                now = self._now
                now.displaced[node] = (*displaced,)
                now.worth = (now.worth[0], now.worth[1] - len(displaced))
                return True
        self._now = before
        return False

    def _displace(self, stuck: PackingPod, node: int) -> Pod | None:
        """Moves a pod off one of the kept nodes on which `stuck` most nearly fits."""
        now, problem = self._now, self.problem
        hosts = self._apart(stuck, now.kept & stuck.allowed, now.kept)[0] & ~fits(
            now.free, stuck.size
        )
        hosts[node] = False
        at = hosts.nonzero()[0]
        missing = (
            np.maximum(stuck.size[:, None] - now.free[:, at], 0) * self._per_unit[:, at]
        ).sum(axis=0)
        for host in at[missing.argsort(kind="stable")[:_HOSTS_TRIED]].tolist():
            shunned = ~now.kept
            shunned[[node, host]] = True
            for item in sorted(problem.pods(host), key=lambda one: self._rates @ one.size):
                enough = (now.free[:, host] + item.size >= stuck.size).all()
                if not enough or item.pod in now.targets or round(item.moves) != 1:
                    continue
                target = self._target(item, shunned, None)
                if target >= 0 and not shunned[target] and problem.may_move(item.pod):
                    self._reserve(item, target)
                    self._load(host, -item.size, -item.counted)
                    return item.pod
        return None

    def _best_order(self, nodes: list[int], moves: Ints) -> list[int]:
        """The dearest for their size first or, if that saves more, for what is scarcest."""
        problem, now = self.problem, self._now
        prices = np.maximum(problem.prices, 1e-9)
        effort = (moves + 0.5 + (1 - self._left) / 100) / prices
        among, room = np.array(nodes, np.int64), now.slack[:3] @ now.kept

        def by_price_of(size: Floats | Ints, grades: int) -> tuple[Ints, Mask]:
            dearness = np.round(np.log(prices / np.maximum(size, 1e-12)) * grades)
            order = among[np.lexsort((effort[among], -dearness[among]))]
            going = np.zeros_like(now.kept)
            going[order] = (self._lost(order)[:3].cumsum(axis=1) <= room[:, None]).all(axis=0)
            return order, going

        best, going = by_price_of(self._rates @ problem.capacity, _COARSE)
        saving = _WORTH_ANOTHER_ORDER * (prices @ going)
        for order, going in (by_price_of(size, _FINE) for size in problem.capacity[:3]):
            # An order that keeps nodes which are hard to reach costs many taints or new pods.
            if prices @ going > saving and problem.is_easy_to_reach(now.kept & ~going):
                best, saving = order, prices @ going
        return list(best.tolist())

    def _lost(self, nodes: list[int] | Ints) -> Floats:
        """The room under the ceiling that goes with each, if all its pods need a place."""
        return (
            self._now.slack[:, nodes] + self.problem.capacity[:, nodes] - self._now.free[:, nodes]
        )

    def _likely_to_go(self, nodes: list[int]) -> Mask:
        """A guess by sums alone, which spares reserving room on nodes that will then go too."""
        now, problem = self._now, self.problem
        going, spare = np.zeros_like(now.kept), now.spare_nodes.copy()
        room = now.slack[:, now.kept].sum(axis=1)
        for node in nodes:
            rest = room - now.slack[:, node] * now.kept[node]
            may_go = spare[problem.groups[node]] > 0 and self._holds(rest, node)
            if may_go and not problem.pinned(node):
                rest -= self._needed(node)
                if min(rest.tolist()) >= 0:
                    going[node], room = True, rest
                    spare[problem.groups[node]] -= 1
        return going

    def _holds(self, room: Floats, node: int) -> bool:
        """A first look at whether the node's pods fit that room, before they are studied."""
        return all(map(le, self.problem.loads[node], room.tolist()))

    def _needed(self, node: int) -> Ints:
        if (needed := self._needs.get(node)) is None:
            none = np.zeros(len(self._rates), np.int64)
            counted = [none, *(item.counted for item in self.problem.pods(node))]
            needed = self._needs[node] = np.add.reduce(counted)
        return needed

    def _improve(self, nodes: list[int], fixed: set[int], shortfall: bool) -> None:
        """Keeps a few freed nodes after all, frees others instead, and takes what is better."""
        random, prices = Random(0), self.problem.prices
        best = self._now.copy()
        mixed = len({round(float(prices[node]), 6) for node in nodes}) > 1
        # Little is left to gain if all nodes cost the same, or if pods are small and sums decide.
        knotty = shortfall or len(best.targets) < _MANY_PODS * len(best.freed)
        limit = self._placements + _MOST_PLACEMENTS // (1 if mixed and knotty else _EASY_SEARCH)
        for _ in range((_ROUNDS_A_NODE_OF_MIXED_PRICE if mixed else _ROUNDS_A_NODE) * len(nodes)):
            freed = [node for node in self._now.freed if node not in fixed]
            if not freed or self._placements > limit:
                break
            before = self._now.copy()
            kept = random.sample(freed, min(len(freed), random.choice(_KEPT_AGAIN)))
            for node in kept:
                self._keep(node)
            others = [node for node in nodes if node not in self._now.freed and node not in kept]
            random.shuffle(others)
            for node in self._within_sums(others)[:_TRIED_INSTEAD] + kept:
                self._free(node)
            if self._now.worth > best.worth:
                best = self._now.copy()
            tolerance = _STEP_BACK * best.worth[0] * random.random() * mixed
            if self._now.worth < before.worth and self._now.worth[0] <= best.worth[0] - tolerance:
                self._now = before
        self._now = best

    def _within_sums(self, nodes: list[int]) -> list[int]:
        now = self._now
        room = now.slack[:, now.kept].sum(axis=1, keepdims=True)
        passing = (_MUST_BE_PLACED * self._lost(nodes) <= np.maximum(room, 0)).all(axis=0)
        return [node for node, ok in zip(nodes, passing.tolist(), strict=True) if ok]

    def _free(self, node: int, shunned: Mask | None = None, hints: Hints = None) -> bool:
        now, problem = self._now, self.problem
        if now.spare_nodes[problem.groups[node]] < 1:
            self._obstacles[node] = Shortage.MINIMUM
            return False
        if now.displaced and any(item.pod in now.targets for item in problem.pods(node)):
            self._obstacles[node] = Shortage.PINNED  # it has made room for another node's pod
            return False
        if node not in self._needs and not self._holds(self._most_room(node), node):
            self._obstacles[node] = Shortage.CEILING
            return False
        if problem.pinned(node):
            self._obstacles[node] = Shortage.PINNED
            return False
        was_kept, now.kept[node] = now.kept[node], False
        items = [*problem.pods(node), *now.guests.get(node, ())]
        placed: list[PackingPod] = []
        obstacle: PackingPod | Shortage | None = self._by_sums(node, items)
        staying = now.kept if shunned is None else now.kept & ~shunned
        emptiness = np.where(staying & (now.free[_PODS] > 0), now.left, -np.inf)
        for item in () if obstacle else sorted(items, key=lambda i: -self._shape(i.size).worth):
            hint = hints(item.pod) if hints else None
            target = self._glance(item, staying, emptiness, hint)
            if target < 0 and (target := self._target(item, shunned, hint)) < 0:
                obstacle = item
                break
            self._reserve(item, target)
            if staying[target]:
                emptiness[target] = now.left[target] if now.free[_PODS, target] > 0 else -np.inf
            placed.append(item)
        if not obstacle and not self._under_ceiling(items):
            obstacle = Shortage.CEILING
        if obstacle:
            for item in placed:
                self._reserve(item, None if item.home == node else node)
            now.kept[node], self._obstacles[node] = was_kept, obstacle
            return False
        now.freed[node] = None
        self._count(node, 1)
        return True

    def _most_room(self, node: int) -> Floats:
        """The most room under the ceiling that its pods can count on, by a look at one of them."""
        now, usable = self._now, self.problem.usable(node)
        if (known := self._rooms.get(id(usable))) is None or known[0] != now.worth:
            slack = np.where(usable, now.slack[:2], np.maximum(now.slack[:2], 0)) * now.kept
            known = self._rooms[id(usable)] = (now.worth, slack, slack.sum(axis=1))
        for_guests = self.problem.slack[:2, node] - now.slack[:2, node]
        room: Floats = known[2] - known[1][:, node] - for_guests
        return room

    def _by_sums(self, node: int, items: list[PackingPod]) -> Shortage | None:
        """What rules the node out before any pod is placed."""
        now = self._now
        usable = reduce(or_, {i.kind: i.usable for i in items}.values(), False)
        needed = sum((guest.counted for guest in now.guests.get(node, ())), self._needed(node))
        if items and (now.slack[:2] @ (usable & now.kept) < needed[:2]).any():
            return Shortage.CEILING
        return None

    def _under_ceiling(self, items: list[PackingPod]) -> bool:
        now = self._now
        self._classes |= {item.kind: item.usable for item in items}
        moving = {item.kind for item in items}
        for key, usable in self._classes.items():
            if (now.slack[:2] @ (usable & now.kept) < 0).any() and (
                key in moving or any(i.kind == key for g in now.guests.values() for i in g)
            ):
                return False
        return True

    def _keep(self, node: int) -> None:
        for item in self.problem.pods(node):
            self._reserve(item, None)
        del self._now.freed[node]
        self._now.kept[node] = self.problem.kept[node]
        self._count(node, -1)

    def _count(self, node: int, sign: int) -> None:
        now, problem = self._now, self.problem
        now.spare_nodes[problem.groups[node]] -= sign
        moves = sum(item.moves for item in problem.pods(node))
        saving = round(now.worth[0] + sign * float(problem.prices[node]), 6)
        now.worth = (saving, round(now.worth[1] - sign * moves, 9))

    def _reserve(self, item: PackingPod, target: int | None) -> None:
        now = self._now
        if (old := now.targets.pop(item.pod, None)) is not None:
            self._load(old, -item.size, -item.counted)
            now.guests[old] = tuple([guest for guest in now.guests[old] if guest is not item])
        if target is not None:
            now.targets[item.pod] = target
            self._load(target, item.size, item.counted)
            now.guests[target] = (*now.guests.get(target, ()), item)

    def _load(self, node: int, size: Ints, counted: Ints) -> None:
        now = self._now
        free, slack, (per_cpu, per_byte) = now.free[:, node], now.slack[:, node], self._scales[node]
        free -= size
        slack -= counted
        now.left[node] = min(free.item(0) * per_cpu, free.item(1) * per_byte)

    def _share_left(self, free: Ints) -> Floats:
        left: Floats = (free[:2] * self._per_unit[:2]).min(axis=0)
        return left

    def _steady(self, nodes: list[int]) -> int:
        spot = self.problem.spot
        return len(nodes) - (0 if spot is None else int(np.count_nonzero(spot[nodes])))

    def _shape(self, size: Ints) -> _Shape:
        if (shape := self._shapes.get(id(size))) is None:
            amounts = size.tolist()
            small = max((size * self._per_smallest).tolist()) < _BULKY and not any(amounts[3:])
            shape = self._shapes[id(size)] = _Shape(size, amounts, float(self._rates @ size), small)
        return shape

    def _others(self, item: PackingPod) -> list[int]:
        """Where its replicas will be."""
        targets, pod = self._now.targets, item.pod
        return [targets.get(other, at) for other, at in item.replicas.items() if other is not pod]

    def _glance(self, item: PackingPod, staying: Mask, emptiness: Floats, hint: int | None) -> int:
        """A short cut to `_target`: a pod mostly suits its hint, or one of the emptiest nodes."""
        shape, now, zones = self._shape(item.size), self._now, self.problem.zones
        if item.spot is not None or len(item.replicas) > _FEW_REPLICAS:
            return -1
        others = self._others(item)
        _, zone = barred_by_replicas(others, [now.targets.get(item.pod, item.home)], self.problem)
        found, passed = -1, dict[int, float]()
        while len(passed) < _NODES_GLANCED_AT and (shape.small or hint is not None):
            node = int(emptiness.argmax()) if hint is None else hint
            if (left := emptiness.item(node)) == -np.inf:
                break  # it is full or does not stay, or every other node has been passed
            if node in others:
                if len(item.replicas) > np.count_nonzero(staying & item.usable):
                    break  # its fair share is more than one a node
            elif (
                zones.item(node) != zone
                and item.allowed[node]
                and all(map(le, shape.amounts, now.free[:, node].tolist()))
            ):
                found = node
                self._placements += 1
                break
            if hint is not None:
                break
            passed[node], emptiness[node] = left, -np.inf
        for node, left in passed.items():
            emptiness[node] = left
        return found

    def _apart(self, item: PackingPod, nodes: Mask, staying: Mask) -> tuple[Mask, list[int]]:
        """Those of `nodes` that its replicas' places allow, and those places."""
        now, problem = self._now, self.problem
        others = self._others(item)
        if item.alone:
            nodes[others] = False
        if item.spot is not None and self._steady(others) < item.steady:
            nodes &= ~item.spot
        apart = keeps_apart(others, [now.targets.get(item.pod, item.home)], problem, nodes)
        if not np.count_nonzero(apart):
            last = is_last_node(item.home, problem, staying, item.usable)
            apart = apart if last is None else nodes & last
        return apart, others

    def _target(self, item: PackingPod, shunned: Mask | None, hint: int | None) -> int:
        now = self._now
        self._placements += 1
        staying = now.kept if shunned is None else now.kept & ~shunned
        apart, others = self._apart(
            item, now.kept & item.allowed & fits(now.free, item.size), staying
        )
        if not np.count_nonzero(apart):
            return -1
        if hint is not None and apart[hint]:
            return hint
        nodes = apart & staying
        nodes = nodes if np.count_nonzero(nodes) else apart
        if others:
            share = fair_share(len(item.replicas), staying & item.usable)
            roomy = nodes & ~holding(others, share, len(nodes))
            nodes = roomy if np.count_nonzero(roomy) else nodes
        choices = nodes.nonzero()[0]
        shares = item.size * self._per_unit[:, choices[0]]
        if max(shares.tolist()) >= _BULKY or self._rates[3:] @ item.size[3:]:
            return int(choices[(self._rates @ now.free[:, choices]).argmin()])
        return int(choices[now.left.take(choices).argmax()])

"""The order in which rooms are made, since the scheduler gives one to any pod that fits it."""

import numpy as np

from rebalancer.planner.goals.pending.search import Room
from rebalancer.scheduler.state import ClusterState

# A pod this close to fitting does not wait, or pods of many sizes would each need a turn.
_NEARLY = 0.9


def assign_turns(state: ClusterState, rooms: list[Room]) -> None:
    """A pod that could take another's room, and leave it none in return, is placed before it."""
    first: dict[int, Room] = {}
    for room in rooms:
        first.setdefault(room.node, room)
    if not (own := list(first.values())):
        return
    sizes = np.array([state.vector(room.pod.requests) for room in own])[:, None]
    spaces = np.maximum([room.space for room in own], 0)
    # By pod, and then by room.
    suits = np.array([room.suitable for room in own])[:, list(first)]
    takes = suits & (sizes <= spaces).all(axis=2)
    makes_do = suits & (sizes * _NEARLY <= spaces).all(axis=2)
    waits_for = takes.T & ~makes_do
    waits_for[[room.accepted or not room.targets for room in own]] = False
    turns, left = np.zeros(len(own), np.int64), np.ones(len(own), np.bool_)
    # Pods that all wait for each other share the last turn.
    while (ready := left & ~waits_for[:, left].any(axis=1)).any():
        left &= ~ready
        turns += left
    by_node = dict(zip(first, turns.tolist(), strict=True))
    for room in rooms:
        room.turn = by_node[room.node]

"""The figures around a plan's moves: load before and after, the saving, and the time."""

import numpy as np

from rebalancer.autoscaler.pools import HOURS_A_MONTH
from rebalancer.planner.board import Board
from rebalancer.planner.load import Gauge
from rebalancer.planner.marks import find_marks
from rebalancer.planner.plan import HandOver, Hold, Move, NodeLoad, Plan, PoolSummary, Refusal

_USUAL_START, _LONGEST_START = 30, 600  # seconds; a pod that took longer has been unready since
_WAVE_OVERHEAD, _MOVE_OVERHEAD = 10, 0.2


class Summary:
    """Make it before the first move."""

    def __init__(self, board: Board) -> None:
        self._board, self._gauge = board, Gauge(board.state)
        self._loads = self._gauge.loads()
        self._pods = [len(pods) for pods in board.state.residents]
        self._seconds = 0.0

    def time_wave(self, soak: float) -> None:
        flight = self._board.flight
        starts = [(pod.ready_changed - pod.created).total_seconds() for pod in flight.arrivals]
        slowest = max((s if 0 <= s <= _LONGEST_START else _USUAL_START for s in starts), default=0)
        self._seconds += soak + slowest + _WAVE_OVERHEAD + _MOVE_OVERHEAD * flight.count

    def plan(
        self, moves: list[Move], refusals: list[Refusal], freed: list[Hold], handed: list[HandOver]
    ) -> Plan:
        board, table = self._board, self._board.table
        before, after = self._loads, self._gauge.loads()
        pools = []
        for pool in board.pools:
            nodes = table.named(pool.nodes)
            spreads = (round(float(np.std(loads[nodes])), 1) for loads in (before, after))
            pools.append(
                PoolSummary(pool.name, pool.mode, pool.why, pool.paused, len(pool.nodes), *spreads)
            )
        notes = [pool.note for pool in board.pools if pool.note]
        if board.snapshot.paused:
            notes.append("The pause switch is set, so nothing moves.")
        if board.onto is not None and not board.onto.any():
            notes.append("No node has joined in the past hour, so --onto new moves nothing.")
        saving = sum(hold.hourly_cost for hold in freed if hold.emptied) * HOURS_A_MONTH
        return Plan(
            created=board.now,
            moves=moves,
            refusals=refusals,
            freed=[hold for hold in freed if hold.emptied],
            hand_overs=handed,
            monthly_saving=round(saving, 2),
            estimated_seconds=round(self._seconds),
            pools=pools,
            nodes=[
                NodeLoad(name, pool.name, round(was, 1), round(now, 1), pods, len(residents))
                for name, pool, was, now, pods, residents in zip(
                    table.names,
                    board.pool_of,
                    before.tolist(),
                    after.tolist(),
                    self._pods,
                    board.state.residents,
                    strict=True,
                )
            ],
            marks=find_marks(board.snapshot),
            notes=notes,
        )

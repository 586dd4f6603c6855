"""Prints the wall and CPU seconds from a new snapshot, with moves under way, to the next move."""

import sys
import time

from rebalancer.cli.dumps import read_dumps
from rebalancer.cluster.kinds import DEFAULT_HOME
from rebalancer.kube.listing import bulk_load
from rebalancer.planner.planner import Planner, in_flight
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy


def main(file: str) -> None:
    with bulk_load():
        snapshot, now = read_dumps([file], DEFAULT_HOME)
    planner = Planner(Policy(), Request(), now)
    planner.observe(snapshot, now)
    for _ in range(in_flight(Policy(), len(snapshot.nodes))):
        if move := planner.next_move():
            planner.landed(move, planner.imagine(move, move.target))
    wall, cpu = time.monotonic(), time.process_time()
    planner.observe(snapshot, now)
    planner.next_move()
    print(time.monotonic() - wall, time.process_time() - cpu)


if __name__ == "__main__":
    main(sys.argv[1])

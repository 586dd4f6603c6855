"""Prints the wall and CPU seconds from the snapshot after a wave to the next first move."""

import sys
import time
from dataclasses import replace

from rebalancer.planner.waves import Planner

from rebalancer.cli.dumps import read_dumps
from rebalancer.cluster.kinds import DEFAULT_HOME
from rebalancer.kube.listing import bulk_load
from rebalancer.planner.request import Progress, Request
from rebalancer.policy.schema import Policy


def main(file: str) -> None:
    with bulk_load():
        snapshot, now = read_dumps([file], DEFAULT_HOME)
    progress, pods = Progress(now), dict(snapshot.pods)
    planner = Planner(snapshot, Policy(), now, Request(), progress)
    for move in planner.wave():
        planner.rehearse(move)
    pods |= {(pod.namespace, pod.name): pod for pod in planner.board.flight.arrivals}
    del planner
    wall, cpu = time.monotonic(), time.process_time()
    next(Planner(replace(snapshot, pods=pods), Policy(), now, Request(), progress).wave(), None)
    print(time.monotonic() - wall, time.process_time() - cpu)


if __name__ == "__main__":
    main(sys.argv[1])

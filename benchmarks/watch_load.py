"""What `rebalancer watch` costs, on Linux: python -m benchmarks.watch_load [NODES]"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from testbed.cluster import running_cluster
from testbed.monitoring import fetch, free_address, total
from testbed.world import World

PODS_PER_NODE, REPLICAS = 32, 8
CHANGES_PER_SECOND, SECONDS = 200, 30


def even_cluster(count: int) -> World:
    world, names = World(), [f"node-{index}" for index in range(count)]
    world.nodes(*names)
    for app in range(count * PODS_PER_NODE // REPLICAS):
        homes = [names[(app * REPLICAS + index) % count] for index in range(REPLICAS)]
        world.deployment(f"app-{app}", homes, namespace=f"team-{app % 50}")
    return world


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(pid: int, field: str) -> str:
    kib = Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]
    return f"{int(kib) // 1024} MiB"


def main(count: int) -> None:
    world, address = even_cluster(count), free_address()
    with running_cluster() as cluster:
        cluster.load(world)
        log = cluster.plane.dir / "watch.log"
        with log.open("w") as stderr:
            watch = cluster.start_rebalancer(
                "watch", "--interval=1h", "--listen", address, stderr=stderr
            )
        probes = []

        def runs_ended() -> float:
            began = time.monotonic()
            fetch(address, "/healthz")
            probes.append(time.monotonic() - began)
            return total(fetch(address, "/metrics")[1], "runs_total") or 0

        def measure(what: str, work) -> None:
            used, began = cpu_seconds(watch.pid), time.monotonic()
            work()
            seconds, used = time.monotonic() - began, cpu_seconds(watch.pid) - used
            share = f"{used:.2f} s of CPU in {seconds:.1f} s ({used / seconds:.1%})"
            print(f"{what}: {share}, {memory(watch.pid, 'VmRSS')}", flush=True)

        def churn() -> None:
            pods, began = world.all("Pod"), time.monotonic()

            def change(index: int) -> None:
                time.sleep(max(began + index / CHANGES_PER_SECOND - time.monotonic(), 0))
                note = {"metadata": {"annotations": {"changed": str(index)}}}
                cluster.api.patch(pods[index % len(pods)], note)

            with ThreadPoolExecutor(8) as pool:
                list(pool.map(change, range(CHANGES_PER_SECOND * SECONDS)))

        def taint() -> None:
            for node in world.all("Node")[:10]:
                cluster.api.patch(
                    node, {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}
                )
            cluster.wait_for(lambda: runs_ended() >= 2, 900)

        measure("start and first run", lambda: cluster.wait_for(runs_ended, 900))
        measure("idle", lambda: time.sleep(SECONDS))
        measure(f"{CHANGES_PER_SECOND * SECONDS} pod changes", churn)
        measure("ten nodes are tainted", taint)
        print(f"peak memory {memory(watch.pid, 'VmHWM')}, slowest probe {max(probes):.2f} s")

        events = [json.loads(line) for line in log.read_text().splitlines()]
        times = [datetime.fromisoformat(event["time"]) for event in events]
        pauses = [
            round((times[at] - times[at - 1]).total_seconds(), 2)
            for at, event in enumerate(events)
            if event["event"] == "move started" and events[at - 1]["event"] == "move ended"
        ]
        print(f"longest from a move's end to the next one's start: {max(pauses, default=0)} s")
        print(json.dumps(events[-1]))
        cluster.reset()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)

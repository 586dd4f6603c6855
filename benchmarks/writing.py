"""The commands that write, and `history`, beside real controllers and a real scheduler."""

import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.table import Cost, Section, cpu_seconds, peak_kib
from testbed.api import Obj
from testbed.cluster import REBALANCER, Cluster, running_cluster
from testbed.monitoring import fetch, free_address, total

COMMANDS = ("run", "history", "cleanup", "pins", "watch")
_CHANGES_A_SECOND = 200


def time_writing(name: str, objects: Iterable[Obj], options: Namespace) -> None:
    with running_cluster() as cluster:
        cluster.load(stored := list(objects))
        section = Section(name, 1, cluster.environment())  # once: each run changes the cluster
        saved, moves = cluster.plane.dir / "plan.json", f"--max-moves={options.moves}"

        def rebalancer(line: str) -> list[str | Path]:
            return [REBALANCER, *(saved if word == "FILE" else word for word in line.split())]

        def time_each(line: str, before: Callable[[], object] = lambda: None) -> None:
            for form in options.formats if line.split()[0] in options.commands else ():
                before()
                section.time(f"`{line} -o {form}`", rebalancer(f"{line} -o {form}"))

        def save_plan() -> None:
            saved.write_text(section.output_of(rebalancer(f"plan {moves} -o json")))

        time_each(f"run --yes {moves}")
        time_each("run --plan FILE", before=save_plan)
        time_each("history")
        time_each("cleanup --yes")
        if "pins" in options.commands:
            section.output_of(rebalancer("pins install --yes"))
            time_each("pins check")
            section.output_of(rebalancer("pins uninstall --yes"))
        if "watch" in options.commands:
            agents = [o for o in stored if o["kind"] == "Pod" and _never_moves(o)]
            _time_watch(cluster, section, agents, moves, options.seconds)


def _never_moves(pod: Obj) -> bool:
    return pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"


def _time_watch(
    cluster: Cluster, section: Section, pods: list[Obj], moves: str, seconds: int
) -> None:
    address, probes = free_address(), []
    watch = cluster.start_rebalancer(
        "watch", "--interval=1h", moves, "--listen", address, stderr=subprocess.DEVNULL
    )

    def probe() -> None:
        began = time.monotonic()
        fetch(address, "/healthz")
        probes.append(time.monotonic() - began)

    def has_run() -> bool:
        if watch.poll() is not None:
            raise ChildProcessError(f"watch ended with exit code {watch.returncode}")
        probe()
        return bool(total(fetch(address, "/metrics")[1], "runs_total"))

    def churn() -> None:
        began = time.monotonic()

        def change(index: int) -> None:
            time.sleep(max(began + index / _CHANGES_A_SECOND - time.monotonic(), 0))
            note = {"metadata": {"annotations": {"changed": str(index)}}}
            cluster.api.patch(pods[index % len(pods)], note)
            if index % _CHANGES_A_SECOND == 0:
                probe()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(change, range(_CHANGES_A_SECOND * seconds)))

    def measure(what: str, work: Callable[[], object]) -> None:
        probes.clear()
        used, began = cpu_seconds(watch.pid), time.monotonic()
        work()
        wall, cpu = time.monotonic() - began, cpu_seconds(watch.pid) - used
        note = f"{cpu / wall:.1%} of a core"
        note += f"; slowest probe {max(probes):.2f} s" if probes else ""
        section.row(f"`watch`: {what}", Cost(wall, cpu, peak_kib(watch.pid)), note)

    measure(f"start, and a run with {moves}", lambda: cluster.wait_for(has_run, 900))
    measure("idle", lambda: time.sleep(seconds))
    measure(f"{_CHANGES_A_SECOND * seconds:,} pod changes, {_CHANGES_A_SECOND} a second", churn)

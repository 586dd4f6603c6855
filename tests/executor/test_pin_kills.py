"""The process is killed in a pinned move. Its pin ends by itself, and the next run removes it."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from testbed import pins, runs
from testbed.api import ApiError
from testbed.proxy import Fault, FaultProxy

ROOT = Path(runs.__file__).parents[1]
# The writes of a pinned move. Some are made side by side, so they are told by kind, not counted.
WRITES = {
    "probe": lambda call: "probe" in (call.body or ()),
    "pin": lambda call: any((call.body or {}).get("pins", {}).values()),
    "detach": lambda call: not pins.is_nomination(call) and runs.is_detaching(call),
    "nominate": pins.is_nomination,
    "unpin": lambda call: None in (call.body or {}).get("pins", {}).values(),
    "evict": runs.is_eviction,
}
KILLS = [
    (method, when, write)
    for method in ("surge", "evict")
    for when in ("before", "after")
    for write in WRITES
    if (method, write) != ("evict", "detach") and (when, write) != ("before", "probe")
]


@pytest.fixture(scope="module")
def crowd(module_cluster):
    """A Deployment for each kill."""
    world = runs.with_system_pool()
    for kill in KILLS:
        evicts = {"on": ["system", "work"], "strategy": runs.EVICTS}
        shape = evicts if kill[0] == "evict" else {"on": ["system"]}
        world.deployment("-".join(kill), cpu=0.3, **shape)
    world.deployment("abandoned", on=["system"], cpu=0.3)
    module_cluster.load(world)
    pins.install(module_cluster)
    return module_cluster


def run_until_killed(cluster, app, when, write):
    def hook(call):
        if process.poll() is not None or not WRITES[write](call):
            return None
        process.kill()
        process.wait()
        return Fault.DROP

    with FaultProxy(cluster.kubeconfig) as proxy:
        setattr(proxy, f"{when}_write", hook)
        command = [sys.executable, "-m", "testbed.runs", proxy.kubeconfig, app]
        with subprocess.Popen(command, cwd=ROOT) as process:
            assert process.wait(60) == -9
    with suppress(ApiError):
        cluster.api.delete(runs.LEASE)  # spares the wait for it to run out


def test_with_no_next_run_the_pod_is_bound_within_20_seconds(crowd):
    run_until_killed(crowd, "abandoned", "before", "nominate")
    killed = time.monotonic()
    assert crowd.homes("abandoned") == ["", "system"]

    crowd.wait_for(lambda: all(crowd.homes("abandoned")), 20)

    assert time.monotonic() - killed > 3, "the pin did not hold it back"
    assert "pin" in [mark.kind for mark in runs.cleanup(crowd, dry_run=True).found]
    assert runs.cleanup(crowd).exit_code == 0
    assert (pins.stored(crowd), runs.marks(crowd)) == ({}, [])


@pytest.mark.parametrize(("method", "when", "write"), KILLS)
def test_the_next_run_leaves_no_pin_and_no_pod_waiting(crowd, method, when, write):
    app = f"{method}-{when}-{write}"
    run_until_killed(crowd, app, when, write)

    result = runs.run(crowd, runs.SYSTEM_POOL, request=runs.only(app))

    assert (result.exit_code, result.marks) == (0, [])
    assert (pins.stored(crowd), runs.marks(crowd)) == ({}, [])
    replicas = 2 if method == "evict" else 1
    crowd.wait_for(lambda: crowd.record.ready[app] == len(crowd.homes(app)) == replicas, 20)
    assert not crowd.record.outages
    assert not crowd.record.not_by_eviction
    assert not crowd.record.unschedulable
    assert runs.memory(crowd).pin_fault is None

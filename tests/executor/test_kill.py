"""The process is killed before, and after, each write of a move. The next run mends it."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from testbed import runs
from testbed.api import ApiError
from testbed.proxy import Fault, FaultProxy

MOST_WRITES = 10
ROOT = Path(runs.__file__).parents[1]


@pytest.fixture(scope="module")
def crowd(module_cluster):
    """A Deployment for each kill."""
    world = runs.with_system_pool()
    world.node("old", cpu=8, taints=["retired:NoSchedule"], labels={"lone": "yes"})
    world.node("new", cpu=8, taints=["lone:NoSchedule"], labels={"lone": "yes"})
    lone = {"nodeSelector": {"lone": "yes"}, "tolerations": [{"key": "lone"}]}
    for when in ("before", "after"):
        for number in range(MOST_WRITES):
            world.deployment(f"surge-{when}-{number}", on=["old"], **lone)
            world.deployment(f"undo-{when}-{number}", on=["old"], **lone)
            world.deployment(f"steer-{when}-{number}", on=["system", "work"], strategy=runs.EVICTS)
    module_cluster.load(world)
    return module_cluster


def run_until_killed(cluster, app, when, number):
    """The write at which it was killed; None if it made too few."""
    writes = []

    def hook(call):
        renewal = call.is_lease and writes and call.body["spec"]["holderIdentity"]
        # These go on beside the move and change nothing of it, so they have no place in its order.
        aside = renewal or "accessreviews" in call.path or call.path.endswith("/events")
        if aside or len(writes) > number:
            return None
        writes.append(call)
        if len(writes) <= number:
            return None
        process.kill()
        process.wait()
        return Fault.DROP

    with FaultProxy(cluster.kubeconfig) as proxy:
        if app.startswith("undo"):  # its dry run passes, so both pods are Ready by then
            proxy.inject(Fault.FORBIDDEN, runs.is_eviction)
        setattr(proxy, f"{when}_write", hook)
        command = [sys.executable, "-m", "testbed.runs", proxy.kubeconfig, app]
        with subprocess.Popen(command, cwd=ROOT) as process:
            code = process.wait(60)
    if len(writes) <= number:
        assert code == 0
        return None
    with suppress(ApiError):
        cluster.api.delete(runs.LEASE)  # spares the wait for it to run out
    return writes[-1]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("kind", "homes", "marking"),
    [("surge", ["new"], "/pods/"), ("steer", ["work", "work"], "/nodes/")],
)
def test_the_next_run_finishes_the_move_and_leaves_no_mark(crowd, kind, homes, marking, when):
    kills = []
    for number in range(MOST_WRITES):
        app = f"{kind}-{when}-{number}"
        if not (write := run_until_killed(crowd, app, when, number)):
            break
        kills.append(write)
        crowd.settle(quiet=0.2)
        result = runs.run(crowd, runs.SYSTEM_POOL, request=runs.only(app))
        where = f"killed {when} {write.method} {write.path}"
        assert result.exit_code == 0, where
        assert runs.marks(crowd) == [], where
        assert crowd.homes(app) == homes, where
        assert crowd.record.disruptions[app] == 1, where
    else:
        pytest.fail("the move makes more writes than were tried")
    assert any(write.method == "PATCH" and marking in write.path for write in kills)
    assert any(map(runs.is_eviction, kills))
    assert not crowd.record.outages
    assert not [pod for pod in crowd.record.not_by_eviction if pod.startswith(kind)]


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_next_run_completes_an_undo_with_the_original_pod_and_no_annotation(crowd, when):
    kills, decided = [], False
    for number in range(MOST_WRITES):
        app = f"undo-{when}-{number}"
        if not (write := run_until_killed(crowd, app, when, number)):
            break
        kills.append(write)
        crowd.settle(quiet=0.2)
        decided = any(map(runs.is_setting_cost, kills if when == "after" else kills[:-1]))
        result = runs.run(crowd, runs.SYSTEM_POOL, request=runs.only("none"))
        where = f"killed {when} {write.method} {write.path}"
        assert (result.exit_code, runs.marks(crowd)) == (0, []), where
        (pod,) = crowd.pods(app)
        assert pod["metadata"]["name"] == runs.first_pod(app) or not decided, where
    else:
        pytest.fail("the move makes more writes than were tried")
    assert decided
    assert not crowd.record.outages

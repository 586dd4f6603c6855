"""`rebalancer pins`, the admission policy, and the writer of pins, on a real API server."""

import json
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import yaml

from rebalancer.cluster.marks import expiry_text
from rebalancer.executor.pin_set import PinSetWriter
from rebalancer.kube.client import connect
from rebalancer.kube.listing import read_store
from testbed import pins, runs
from testbed.api import ApiError
from testbed.world import World


@pytest.fixture
def quiet(cluster):
    world = World()
    world.node("a")
    world.pod("web", "a")
    cluster.load(world, controllers=False)
    return cluster


def command(cluster, *words, code=0, **options):
    done = cluster.rebalancer("pins", *words, "-o", "json", **options)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def ahead(seconds):
    return expiry_text(datetime.now(UTC) + timedelta(seconds=seconds))


def snapshot(kubeconfig):
    async def read():
        async with connect(kubeconfig) as client:
            return (await read_store(client)).snapshot()

    return anyio.run(read)


def test_install_check_and_uninstall(quiet):
    printed = quiet.rebalancer("pins", "install", "--dry-run").stdout
    assert len(list(yaml.safe_load_all(printed))) == 3
    assert "--yes" in quiet.rebalancer("pins", "install").stderr
    assert not command(quiet, "check", code=1)["installed"]
    assert quiet.writes() == []
    assert snapshot(quiet.kubeconfig).pins is None

    first = command(quiet, "install", "--yes")
    assert [change.split()[-1] for change in first["changes"]] == ["created"] * 3
    assert all(check["works"] for check in first["checks"])
    assert pins.stored(quiet) == {}
    assert snapshot(quiet.kubeconfig).pins.metadata.uid

    live = {"apps.web-": {"nodes": ["a"], "until": ahead(10)}}
    quiet.api.patch(pins.PIN_SET, {"pins": live})
    again = command(quiet, "install", "--yes")
    assert [change.split()[-1] for change in again["changes"]] == ["unchanged"] * 3
    assert pins.stored(quiet) == live

    quiet.api.patch(pins.BINDING, {"spec": {"validationActions": ["Audit"]}})
    quiet.wait_for(lambda: quiet.rebalancer("pins", "check").returncode, what="the edit")
    failed = [c for c in command(quiet, "check", code=1)["checks"] if not c["works"]]
    assert [check["name"] for check in failed] == ["policy"]
    assert command(quiet, "install", "--yes")["changes"][-1].endswith("updated")
    assert not any(w.resource.startswith("pods") and w.status < 300 for w in quiet.writes())

    assert len(command(quiet, "uninstall", "--yes")["changes"]) == 3
    assert command(quiet, "uninstall", "--yes")["changes"] == []
    with pytest.raises(ApiError, match="404"):
        quiet.api.get(pins.DEFINITION)


def test_the_policy_bars_other_nodes_only_while_a_pin_of_the_allowed_length_lasts(quiet):
    pins.install(quiet)
    ends = {"web-": 14, "db-0": 14, "over-": -1, "endless-": 3600}
    wanted = {f"apps.{name}": {"nodes": ["a", "b"], "until": ahead(s)} for name, s in ends.items()}
    quiet.api.patch(pins.PIN_SET, {"pins": wanted})
    quiet.wait_for(lambda: pins.is_refused(quiet, "web-x1234", "c"), 5)

    assert pins.is_refused(quiet, "db-0", "c")
    assert not any(pins.is_refused(quiet, "web-x1234", node) for node in "ab")
    for pod in ("db-1", "web-1-x1234", "over-x1234", "endless-x1234", "w"):
        assert not pins.is_refused(quiet, pod, "c"), pod


@pytest.mark.parametrize("hours", [-5, 5])
def test_many_pins_take_few_requests_and_go_by_the_servers_clock(quiet, hours):
    pins.install(quiet)
    keys = [f"apps.web{number}-" for number in range(40)]

    async def work():
        async with connect(quiet.kubeconfig) as client:
            writer = PinSetWriter(client, runs.later(hours=hours))
            async with anyio.create_task_group() as group:
                for key in keys:
                    group.start_soon(writer.set, {key: ["a"]})
            assert client.calls["PATCH"] <= 8
            assert pins.is_refused(quiet, "web39-x1234", "b")
            assert all(ahead(2) < pin["until"] <= ahead(10) for pin in pins.stored(quiet).values())
            assert all(0 < writer.seconds_left(key) <= 10 for key in keys)
            await writer.remove(keys[1:])

    anyio.run(work)
    assert list(pins.stored(quiet)) == keys[:1]


def test_a_reader_who_may_not_list_pins_misses_nothing(quiet):
    pins.install(quiet)
    groups = ["", "apps", "policy", "autoscaling", "storage.k8s.io", "scheduling.k8s.io"]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]
    quiet.api.create(role | {"metadata": {"name": "reader"}, "rules": rules})
    quiet.kubectl(
        "create", "clusterrolebinding", "r", "--clusterrole=reader", "--serviceaccount=apps:r"
    )
    seen = snapshot(quiet.kubeconfig_for("apps/r"))
    assert (seen.pins, seen.missing) == (None, frozenset())

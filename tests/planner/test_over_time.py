"""Left to run unattended, it is calm. `pytest -s` prints the figures."""

import math
import tracemalloc
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from rebalancer.cluster.snapshot import Store
from testbed.timeline import Timeline
from testbed.world import World

START = datetime(2026, 6, 1, tzinfo=UTC)


def balanced(nodes, apps, replicas, *, version="", autoscaled=False):
    w = World(START)
    for number in range(nodes):
        w.node(f"n{number}")["status"]["nodeInfo"] = {"kubeletVersion": version}
    for app in range(apps):
        homes = [f"n{(app * replicas + index) % nodes}" for index in range(replicas)]
        w.deployment(f"app{app}", homes, cpu=(0.1, 0.2, 0.3)[app % 3], memory=0.5)
        w.hpa(f"app{app}", maximum=50)
    if autoscaled:
        w.autoscaler(default=1)
    return Timeline(w)


def hourly_share_moved(seed):
    """Every workload swings by 30% either way, once in one to three hours."""
    life, hours = balanced(nodes=10, apps=12, replicas=10), 12
    life.random.seed(seed)
    phases = [life.random.uniform(0, math.tau) for _ in range(12)]
    for step in range(hours * 6):
        for app, phase in enumerate(phases):
            life.scale(f"app{app}", round(10 + 3 * math.sin(phase + step * math.tau / (6 + app))))
        life.wait(minutes=6)
        life.rebalance()
        life.wait(minutes=4)
    return len(life.moves) / hours / 120


def test_breathing_hpas_move_under_one_per_cent_of_the_pods_an_hour():
    shares = [hourly_share_moved(seed) for seed in range(3)]
    print("\npods moved an hour:", ", ".join(f"{share:.2%}" for share in shares))
    assert max(shares) < 0.01


@pytest.fixture(scope="module")
def week():
    """Load is two and a half times as high at noon as at night. A run comes every half hour."""
    life, sizes, nodes = balanced(nodes=6, apps=12, replicas=5, autoscaled=True), [], []
    for step in range(7 * 48):
        peak = max(0, -math.cos(step * math.tau / 48))
        for app in range(12):
            life.scale(f"app{app}", 5 + round((5 + app % 6) * peak))
        life.wait(minutes=10)
        life.rebalance()
        life.wait(minutes=20)
        life.scale_down()
        sizes.append(len(life.snapshot.memory.dump(life.now)))
        nodes.append(len(life.snapshot.nodes))
    return life, sizes, nodes


def test_daily_peaks_move_no_workload_back_and_forth(week):
    life, _, nodes = week
    returns = [
        (there, back)
        for index, (left, there) in enumerate(life.moves)
        for at, back in life.moves[index + 1 :]
        if at - left < timedelta(days=1)
        and (back.workload, back.target) == (there.workload, there.source)
    ]
    print(
        f"\n{len(life.moves)} moves in a week, {len(returns)} back; {min(nodes)}-{max(nodes)} nodes"
    )
    assert returns == []
    assert {move.goal for _, move in life.moves} >= {"consolidate"}
    for day in range(7):
        assert max(nodes[day * 48 : day * 48 + 48]) >= 8
        assert nodes[day * 48 + 47] == 4  # 12 CPU under the ceiling


def test_memory_config_map_stays_flat(week):
    _, sizes, _ = week
    daily = [max(sizes[day * 48 : day * 48 + 48]) for day in range(7)]
    print(f"\nthe ConfigMap's largest size on each day: {daily} bytes")
    assert 0 < max(daily[4:]) <= 1.5 * max(daily[:3])


@pytest.mark.parametrize("autoscaled", [False, True])
def test_rolling_upgrade_sees_no_move(autoscaled):
    life = balanced(nodes=6, apps=9, replicas=6, version="v1.33.0", autoscaled=autoscaled)
    for name, node in list(life.snapshot.nodes.items()):
        life.add_node("v1.34.0")
        life.wait(minutes=2)
        life.rebalance()
        life.put_node(replace(node, spec=replace(node.spec, unschedulable=True)))
        life.wait(minutes=4)
        life.rebalance()
        assert life.remove_node(name)
        life.wait(minutes=6)
        if any(old.startswith("n") for old in life.snapshot.nodes):
            life.rebalance()
    assert life.moves == []
    life.add_node("v1.34.0")
    life.wait(minutes=2)
    assert life.rebalance()  # once it is over, a new node is filled


def test_store_stays_flat_as_ever_new_revisions_come_and_go():
    w, store = World(START), Store()
    document, kind = w.pod("pod", "n1"), store.kinds["Pod"]
    peaks = []
    tracemalloc.start()
    try:
        for number in range(30_000):
            document["metadata"] |= {"name": f"p{number}", "labels": {"revision": str(number)}}
            document["spec"]["containers"][0]["image"] = f"app:{number}"
            store.put(kind, [msgspec.convert(document, kind.wire)])
            store.pods.pop(("apps", f"p{number - 100}"), None)
            if number % 6000 == 5999:
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.reset_peak()
    finally:
        tracemalloc.stop()
    print(f"\nthe store's peak over each 6000 pods: {[peak // 1024 for peak in peaks]} KiB")
    # A leak would make it five times the first. The interpreter's own tables grow in steps.
    assert min(peaks[-2:]) <= 1.6 * peaks[0]

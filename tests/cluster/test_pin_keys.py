from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from rebalancer.cli.dumps import read_dumps
from rebalancer.cli.snapshot_file import encode_snapshot
from rebalancer.cluster.memory import Memory, PinFault
from rebalancer.cluster.pins import keys_catching, pin_key, pins_work
from rebalancer.cluster.snapshot import Snapshot

NOW = datetime(2030, 1, 1, tzinfo=UTC)
NODE = {"kind": "Node", "metadata": {"name": "n1"}}


def pod(name, kind="ReplicaSet", owner="web"):
    owners = [{"kind": kind, "name": owner, "controller": True}]
    return {"kind": "Pod", "metadata": {"name": name, "namespace": "a", "ownerReferences": owners}}


def pin_set(**seconds):
    pins = {
        key: {"nodes": ["n1"], "until": (NOW + timedelta(seconds=left)).isoformat()}
        for key, left in seconds.items()
    }
    return {"kind": "PinSet", "metadata": {"name": "rebalancer-pins"}, "pins": pins}


@pytest.mark.parametrize(
    ("kind", "owner", "old", "new", "key"),
    [
        ("ReplicaSet", "web-5d", "web-5d-aaaaa", "web-5d-bbbbb", "a.web-5d-"),
        ("ReplicaSet", "web", "adopted", "web-bbbbb", "a.web-"),
        ("ReplicaSet", "w" * 70, "w" * 58 + "aaaaa", "w" * 58 + "bbbbb", "a." + "w" * 58),
        ("StatefulSet", "db", "db-0", "db-0", "a.db-0"),
    ],
)
def test_a_key_catches_the_replacement(kind, owner, old, new, key):
    [found] = Snapshot.from_objects([pod(old, kind, owner)]).pods.values()
    assert pin_key(found, kind) == key
    assert key in keys_catching("a", new)


def test_there_is_no_key_where_the_next_name_is_unknown():
    [found] = Snapshot.from_objects([pod("x", "CloneSet")]).pods.values()
    assert pin_key(found, "CloneSet") == ""


@pytest.mark.parametrize("installed", [[], [pin_set()], [pin_set(live=5, over=-5)]])
def test_a_snapshot_file_keeps_the_pins(tmp_path, installed):
    taken = Snapshot.from_objects([NODE, pod("web-aaaaa"), *installed])
    (file := tmp_path / "s.json").write_bytes(b"".join(encode_snapshot(taken, NOW, "kube-system")))
    read, _ = read_dumps([str(file)], "kube-system")
    assert (read.pins, read.missing) == (taken.pins, frozenset())
    assert pins_work(read, NOW) == bool(installed)


@pytest.mark.parametrize(("seconds", "works"), [(1, False), (0, True)])
def test_pins_are_not_used_while_a_fault_is_remembered(seconds, works):
    memory = Memory(pin_fault=PinFault("why", NOW + timedelta(seconds=seconds)))
    assert pins_work(replace(Snapshot.from_objects([pin_set()]), memory=memory), NOW) == works

"""What the first release (commit b461de4) stored opens whole.

That commit wrote the files beside this one, on a test cluster: the policy with `policy import`, the
plans and the snapshot with their commands, and the memory and the marks in two runs, one of which
was killed in the middle of a surge. `marks.json` also has the workload of that surge.
"""

import json
from datetime import datetime
from pathlib import Path

import msgspec
import pytest
import yaml

from rebalancer.cli.dumps import read_dumps
from rebalancer.cli.main import dispatch
from rebalancer.cli.plan_file import PlanFile
from rebalancer.cli.snapshot_file import encode_snapshot
from rebalancer.cluster.memory import load_memory
from rebalancer.cluster.objects import ConfigMap
from rebalancer.policy.convert import plain
from rebalancer.policy.load import load_policy
from testbed import runs
from testbed.world import World

HERE = Path(__file__).parent


def stored(name):
    return (yaml.safe_load if name.endswith(".yaml") else json.loads)((HERE / name).read_text())


def lost(old, new, path=""):
    """The places where `new` does not hold what `old` did. It may hold more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lost(old[key], new.get(key), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(new) >= len(old):
        return [at for n, item in enumerate(old) for at in lost(item, new[n], f"{path}[{n}]")]
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


def test_the_policy():
    policy, notes = load_policy((HERE / "policy.yaml").read_bytes(), "policy.yaml")
    written = stored("policy.yaml")
    del written["apiVersion"], written["kind"]
    assert notes == []
    assert lost(written, plain(policy, defaults=True)) == []


def test_the_memory():
    written = stored("memory.json")
    memory = load_memory(msgspec.convert(written, ConfigMap))
    data = json.loads(written["data"]["memory.json"])
    assert all(data[key] for key in ("backoffs", "landings", "drains"))
    assert lost(data, json.loads(memory.dump(memory.drains[0].at))) == []


def test_the_snapshot():
    def by_name(saved):
        found = {
            (listed["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): item
            for listed in saved.pop("items")
            for item in listed["items"]
        }
        data = found["ConfigMapList", "kube-system", "rebalancer-memory"]["data"]
        data["memory.json"] = json.loads(data["memory.json"])
        return saved | found

    snapshot, taken = read_dumps([str(HERE / "snapshot.json")], "kube-system")
    again = json.loads(b"".join(encode_snapshot(snapshot, taken, "kube-system")))
    assert lost(by_name(stored("snapshot.json")), by_name(again)) == []


def test_the_snapshot_shows_the_same_marks_and_back_off(capsys):
    assert dispatch(["plan", "--from", str(HERE / "snapshot.json"), "-o", "json"]) == 0
    now, then = json.loads(capsys.readouterr().out), stored("plan-of-snapshot.json")
    assert [mark["kind"] for mark in then["marks"]] == ["detached-pod", "pdb", "taint"]
    for field in ("created", "marks", "freed", "handOvers"):
        assert lost(then[field], now[field]) == []
    held = [[r["pod"] for r in p["refusals"] if r["reason"] == "backoff"] for p in (then, now)]
    assert held[0] == held[1] != []


@pytest.mark.parametrize("name", ["plan.json", "plan-of-snapshot.json"])
def test_a_plan(name):
    plan, written = PlanFile.read(str(HERE / name)).plan, stored(name)
    assert (plan.cluster, plan.options) == ("", None)
    assert plan.created == datetime.fromisoformat(written["created"])
    for field in ("moves", "freed", "handOvers"):
        assert lost(written[field], json.loads(msgspec.json.encode(plan))[field]) == []


def test_the_marks_are_undone_and_the_memory_is_kept(cluster):
    world, marks = World(), stored("marks.json")
    world.namespace("payments-production")
    for obj in marks:
        del obj["metadata"]["resourceVersion"]
    named = {obj["metadata"]["name"] for obj in marks}
    world.nodes(*{obj["spec"]["nodeName"] for obj in marks if obj["kind"] == "Pod"} - named)
    memory = stored("memory.json")
    del memory["metadata"]["resourceVersion"]
    cluster.load([*world.objects, *marks, memory])
    assert [mark.split()[0] for mark in runs.marks(cluster)] == ["pdb", "pod", "taint"]

    result = runs.cleanup(cluster)

    assert (result.exit_code, len(result.found), runs.marks(cluster)) == (0, 3, [])
    assert cluster.api.get(runs.MEMORY)["data"] == memory["data"]
    cluster.wait_for(lambda: len(cluster.pods("ledger")) == 1)

"""`--from` and `snapshot`, on files as people save them."""

import json
import stat
import subprocess
import tracemalloc
from pathlib import Path

import pytest
import yaml

from rebalancer.cli import files
from rebalancer.errors import InputError
from testbed.cluster import REBALANCER

AT = ("--at", "2026-05-04T09:00:00Z")
VERSION_1 = Path(__file__).with_name("snapshot-v1.json")


def as_list(objects):
    return {"apiVersion": "v1", "items": objects, "kind": "List"}


def typed_lists(objects):
    """As the API server sends them: its items have no kind."""
    lists = {}
    for obj in objects:
        bare = {key: value for key, value in obj.items() if key not in ("kind", "apiVersion")}
        empty = {"kind": obj["kind"] + "List", "apiVersion": obj["apiVersion"], "items": []}
        lists.setdefault(obj["kind"], empty)["items"].append(bare)
    return list(lists.values())


def pretty(objects):
    return json.dumps(as_list(objects), indent=4) + "\n"


def in_yaml(objects):
    return yaml.safe_dump(as_list(objects))


FORMS = {
    "compact": lambda o: json.dumps(as_list(o)).encode(),
    "yaml": lambda o: in_yaml(o).encode(),
    "documents": lambda o: ("---\n---\n" + yaml.safe_dump_all(o) + "---\n# end\n").encode(),
    "typed-lists": lambda o: "\n".join(map(json.dumps, typed_lists(o))).encode(),
    "appended": lambda o: (pretty(o[:5]) + pretty(o[5:])).encode(),
    "run-together": lambda o: "".join(map(json.dumps, o)).encode(),
    "array": lambda o: json.dumps(o).encode(),
    "twice": lambda o: pretty(o + o).encode(),
    "reversed": lambda o: pretty(o[::-1]).encode(),
    "bom": lambda o: pretty(o).encode("utf-8-sig"),
    "powershell-json": lambda o: pretty(o).replace("\n", "\r\n").encode("utf-16"),
    "powershell-yaml": lambda o: in_yaml(o).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


@pytest.fixture
def expected(cli, world, save):
    plan = cli("plan", *save(world), "-o", "json").data
    assert plan["moves"]
    return plan


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_plan(cli, world, expected, path, form):
    path.write_bytes(FORMS[form](world.objects))
    assert cli("plan", "--from", path, *AT, "-o", "json").data == expected


def padded(objects, megabytes):
    """With objects of no interest between them, so that it takes many reads."""
    data = {"k": "x" * (megabytes * 2**20 // len(objects) // 20)}
    filler = [{"apiVersion": "v1", "data": data, "kind": "Secret", "metadata": {"name": "s"}}] * 20
    return [each for obj in objects for each in (*filler, obj)]


@pytest.mark.parametrize("form", ["compact", "appended", "twice", "reversed", "bom"])
def test_a_long_dump_gives_the_same_plan(cli, world, expected, path, form):
    path.write_bytes(FORMS[form](padded(world.objects, 5)))
    assert cli("plan", "--from", path, *AT, "-o", "json").data == expected


@pytest.mark.parametrize(("order", "share"), [(1, 0.25), (-1, 1.6)], ids=["first", "appended"])
def test_a_long_list_is_held_once_at_most(cli, world, expected, path, order, share):
    lists = [pretty(padded(world.objects[1:], 40)), pretty(world.objects[:1])]
    path.write_text("".join(lists[::order]))
    tracemalloc.start()
    try:
        assert cli("plan", "--from", path, *AT, "-o", "json").data == expected
        assert tracemalloc.get_traced_memory()[1] < share * path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", ['"kind": "Se', '"kind": "Secret",\n'])
def test_a_long_dump_that_was_cut_short_is_refused_at_its_last_line(cli, world, path, ending):
    text = pretty(padded(world.objects, 5)).rpartition('"kind": "Secret"')[0] + ending
    path.write_text(text)
    line, last = cli("plan", "--from", path).complaint, text.count("\n") + 1
    assert f"line {last}: not valid JSON" in line
    assert "whole" in line


def test_files_and_standard_input_combine(world, expected, path):
    path.write_text(in_yaml(world.objects[:6]))
    command = [REBALANCER, "plan", "--from", path, "--from", "-", *AT, "-o", "json"]
    printed = subprocess.check_output(command, input=pretty(world.objects[6:]), text=True)
    assert json.loads(printed) == expected


def test_namesakes_of_our_kinds_are_ignored(cli, world, expected, save):
    world.make("longhorn.io/v1beta2", "Node", "a", "longhorn", spec={"taints": "none"})
    world.make("serving.knative.dev/v1", "Service", "web", "apps", spec={"selector": 1})
    world.make("example.com/v1", "AllowList", "odd", "apps", items={"a": 1})
    world.make("v1", "ConfigMap", "settings", "apps", data={"a": "b"})
    assert cli("plan", *save(world), "-o", "json").data == expected
    world.make("v1", "ConfigMap", "rebalancer-pause", "apps")
    assert cli("plan", *save(world), "-o", "json").data["moves"] == expected["moves"]


def test_missing_kinds_are_named_where_they_matter(cli, world, save):
    assert "No PodDisruptionBudget" not in cli("plan", *save(world)).out
    world.remove(world.get("PodDisruptionBudget", "ledger"))
    text = cli("plan", *save(world)).out
    assert "No PodDisruptionBudget was read" in text
    assert "PersistentVolume" not in text


def test_pods_without_their_owners_do_not_move(cli, world, path):
    path.write_text(pretty(world.all("Node") + world.all("Pod")))
    plan = cli("plan", "--from", path, *AT, "-o", "json").data
    assert plan["moves"] == []
    assert plan["notes"][0].startswith("No Deployment or ReplicaSet was read")


def test_a_dump_of_part_of_a_cluster_is_pointed_out(cli, world, save):
    for left_out in (world.get("Node", "b"), *world.pods("agent")):
        world.remove(left_out)
    text = cli("plan", *save(world)).out
    assert "were not read are left out: b." in text
    assert "given -A" in text


def edited(objects, kind, section, key, value):
    next(obj for obj in objects if obj["kind"] == kind)[section][key] = value
    return pretty(objects)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda o: "", "is empty"),
        (lambda o: "NAME   READY   STATUS\nweb-1  1/1     Running\n", "-o json"),
        (lambda o: pretty(o)[:3000], "line "),
        (lambda o: '{"metadata": {"name": "a"}}', "no `kind`"),
        (lambda o: pretty([x for x in o if x["kind"] != "Node"]), "no Node is in"),
        (lambda o: pretty([x for x in o if x["kind"] != "Pod"]), "no Pod is in"),
        (
            lambda o: edited(o, "Node", "status", "allocatable", {"cpu": "4 cores"}),
            "Node 'a': status.allocatable: '4 c",
        ),
        (lambda o: edited(o, "Pod", "spec", "priority", "high"), "spec.priority"),
        (lambda o: edited(o, "Node", "metadata", "name", ""), "no metadata.name"),
        (lambda o: '{"kind": "ClusterSnapshot", "version": 2, "items": []}', "upgrade"),
        (lambda o: '{"kind":"List","items":[' * 9 + "]}" * 9, "nested"),
        (lambda o: '{"a":' * 100_000, "nested"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line(cli, world, path, text, cause):
    path.write_text(text(world.objects))
    line = cli("plan", "--from", path).complaint
    assert cause in line
    assert str(path) in line


def test_reading_stops_at_the_limit(path):
    path.write_bytes(b"x" * 11)
    for name in (str(path), "/dev/zero"):
        with pytest.raises(InputError, match="limit"):
            list(files.read_chunks(name, 10))


def test_a_snapshot_is_planned_at_its_own_time(cli, world, save, expected, path):
    assert cli("snapshot", path, *save(world)).code == 0
    plan = cli("plan", "--from", path, "-o", "json").data
    assert plan | {"notes": expected["notes"]} == expected
    assert cli("snapshot", "--from", path).out == path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "second snapshot" in cli("plan", "--from", path, "--from", path).complaint


def test_a_snapshot_keeps_the_pause_switch(cli, world, save, path):
    world.make("v1", "ConfigMap", "rebalancer-pause", "kube-system")
    cli("snapshot", path, *save(world))
    assert cli("plan", "--from", path, "-o", "json").data["moves"] == []


def test_a_snapshot_holds_no_secrets(cli, world, save):
    container = {"env": [{"name": "K", "value": "hush"}], "args": ["hush"], "command": ["hush"]}
    volumes = [{"name": "key", "secret": {"secretName": "hush"}}]
    world.deployment("api", ["a"], container=container, annotations={"n": "hush"}, volumes=volumes)
    world.make("v1", "Secret", "hush", "apps", stringData={"k": "hush"})
    world.make("v1", "ConfigMap", "settings", "apps", data={"k": "hush"})
    source = save(world)
    assert "hush" in source[1].read_text()
    text = cli("snapshot", *source).out
    assert '"api"' in text
    assert "hush" not in text


def test_a_failed_write_leaves_the_old_file(tmp_path, path):
    path.write_text("old")
    with pytest.raises(InputError, match="No space"), files.replacing(str(path)) as draft:
        draft.write(b"half")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_version_1_snapshot_always_opens(cli):
    """The fixture is never regenerated."""
    plan = cli("plan", "--from", VERSION_1, "-o", "json").data
    assert plan["created"] == "2026-05-04T09:00:00Z"
    assert [(n["name"], n["podsBefore"]) for n in plan["nodes"]] == [("a", 6), ("b", 4), ("c", 1)]
    assert {move["target"] for move in plan["moves"]} == {"c"}
    assert "budget" in {refusal["reason"] for refusal in plan["refusals"]}


def test_a_folder_is_read_without_its_logs_and_hidden_files(cli, world, save, tmp_path):
    world.deployment("dns", ["b"], cpu="100m", namespace="kube-system")
    whole = cli("plan", *save(world), "-o", "json").data
    (folder := tmp_path / "folder").mkdir()
    assert "holds no .json" in cli("plan", "--from", folder).complaint
    for name in ("apps/web/logs.txt", ".git/index.json", ".hidden.yaml"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{ not an object")
    for number, item in enumerate(world.objects):
        if item["kind"] != "Namespace":
            (folder / "apps" / f"{number}.yaml").write_text(yaml.safe_dump(item))
    found = cli("plan", "--from", folder, *AT, "-o", "json").data
    assert found["moves"] == whole["moves"] != []
    assert any("was given -A" in note for note in found["notes"])
    (folder / "broken.json").write_text("{")
    assert "broken.json" in cli("plan", "--from", folder).complaint


def test_a_kubedescheduler_spares_openshifts_own_namespaces(cli, world, save, tmp_path):
    world.deployment("router", ["a"] * 3, cpu="100m", namespace="openshift-ingress")
    spec = {"profiles": ["TopologyAndDuplicates"]}
    (tmp_path / "policy").write_text(json.dumps({"kind": "KubeDescheduler", "spec": spec}))
    moves = cli("plan", *save(world), "--policy", tmp_path / "policy", "-o", "json").data["moves"]
    assert {move["namespace"] for move in moves} == {"apps"}

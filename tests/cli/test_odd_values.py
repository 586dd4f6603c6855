"""Whatever one field of a file is changed to, the answer is a result or a clear refusal."""

import json
import random
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
AT = ("--at", "2026-05-04T09:00:00Z")
ODD = {
    str: ["y", "", "-1", "1.5%", "9" * 30 + "%", "9E", "2026-13-45", "2026-05-04T08:00:00"],
    int: [0, -1, 2**31 - 1, -(2**31), 10**30],
    object: [None, True, 1.5, [], {}, [None], {"a": None}, "0001-01-01T00:00:00+01:00"],
}
TRIES = 150


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from paths(item, (*path, key))


def changed(document, path, value):
    inner = document = deepcopy(document)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return document


def changes(document):
    return [
        (path, odd) for path, old in paths(document) for odd in ODD.get(type(old), []) + ODD[object]
    ]


def some_changed(document):
    for path, odd in random.Random(1).sample(changes(document), TRIES):
        yield (path, odd), json.dumps(changed(document, path, odd))


def test_no_value_in_a_dump_is_unexpected(cli, world, tmp_path):
    for change, text in some_changed(world.objects):
        (tmp_path / "dump").write_text(text)
        for command in ("plan", "audit"):
            reply = cli(command, "--from", tmp_path / "dump", *AT, "-o", "json")
            assert reply.code in (0, 2), (change, reply.err)


@pytest.mark.parametrize("name", ["config/default.yaml", "tests/policy/every-field.yaml"])
def test_no_value_in_a_policy_is_unexpected(cli, tmp_path, name):
    for change, text in some_changed(yaml.safe_load((ROOT / name).read_text())):
        (tmp_path / "policy").write_text(text)
        reply = cli("policy", "import", tmp_path / "policy")
        assert reply.code in (0, 2), (change, reply.err)


@pytest.mark.parametrize(
    ("kind", "field", "value", "words"),
    [
        ("PodDisruptionBudget", "spec.maxUnavailable", "y", "'y' is not a count or a percentage"),
        ("PodDisruptionBudget", "spec.minAvailable", "1.5%", "is not a count"),
        ("PodDisruptionBudget", "spec.minAvailable", "", "is not a count"),
        ("Deployment", "spec.strategy.rollingUpdate.maxUnavailable", "y", "is not a count"),
        ("Deployment", "spec.strategy.rollingUpdate.maxSurge", -1, "is not a count"),
        ("DaemonSet", "spec.updateStrategy.rollingUpdate.maxUnavailable", "%", "is not a count"),
        ("Deployment", "spec.minReadySeconds", 10**30, "too large"),
        ("Node", "status.allocatable", {"cpu": "-4"}, "is negative"),
        ("Pod", "status.startTime", "2026-05-04T08:00:00", "no time zone"),
        ("Pod", "metadata.deletionTimestamp", "0001-01-01T00:00:00Z", "the year 1"),
        ("Pod", "spec.priority", 2**31, "too large"),
    ],
)
def test_a_bad_value_in_a_dump_is_named(cli, world, tmp_path, kind, field, value, words):
    *outer, last = field.split(".")
    objects = deepcopy(world.objects)
    inner = edited = next(item for item in objects if item["kind"] == kind)
    for key in outer:
        inner = inner.setdefault(key, {})
    inner[last] = value
    (tmp_path / "dump").write_text(yaml.safe_dump_all(objects))
    line = cli("plan", "--from", tmp_path / "dump").complaint
    assert f"{kind} {edited['metadata']['name']!r}" in line
    assert last in line and words in line


@pytest.mark.parametrize("annotation", ["defaultTolerations", "tolerationsWhitelist"])
def test_a_namespace_with_a_deep_annotation_keeps_only_its_own_pods(cli, world, save, annotation):
    deep = '[{"x":' + "[" * 50_000 + "]" * 50_000 + "}]"
    world.deployment("held", ["a"] * 3, cpu="100m", namespace="odd")
    namespace = {
        "name": "odd",
        "annotations": {f"scheduler.alpha.kubernetes.io/{annotation}": deep},
    }
    world.objects.append({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})
    reply = cli("plan", *save(world), "-o", "json")
    assert {move["namespace"] for move in reply.data["moves"]} == {"apps"}
    assert "namespace odd has a malformed" in reply.out


@pytest.mark.parametrize("kind", ["node", "Node.", "\uff2eode"])
def test_a_misspelt_kind_is_not_passed_over(cli, world, tmp_path, kind):
    slip = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "d"}}
    (tmp_path / "dump").write_text(json.dumps([*world.objects, slip]))
    assert "is not a kind; write Node" in cli("plan", "--from", tmp_path / "dump").complaint

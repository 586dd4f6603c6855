"""Approve a plan, then apply it: from a file, or by a yes at the terminal."""

import json
import os
import pty
import select
from pathlib import Path

import pytest
import yaml

from rebalancer.cli.options import Selection
from rebalancer.cli.plan_file import PlanFile, onto_as_planned
from rebalancer.errors import InputError
from testbed.world import World

OLD, NEW, LATE, LATER = (f"ip-10-42-{n}-117.eu-central-1.compute.internal" for n in range(101, 105))
SHOP, DATA = "storefront-production", "analytics-production"
RELEASED = Path(__file__).parents[1] / "released" / "plan.json"


def retiring():
    """Four workloads must leave a node."""
    world = World()
    world.node(OLD, taints=["retired:NoSchedule"])
    world.node(NEW, cpu=16, age="10m")
    for name, namespace in (("web", SHOP), ("cart", SHOP), ("etl", DATA), ("report", DATA)):
        world.deployment(name, [OLD], namespace=namespace, cpu="100m")
    return world


def crowded():
    world = World()
    world.node(OLD, cpu=8)
    world.node(NEW, cpu=8, age="10m")
    world.deployment("web", [OLD] * 6, namespace=SHOP, cpu="600m")
    world.deployment("etl", [OLD] * 6, namespace=DATA, cpu="600m")
    return world


def join(cluster):
    more = World()
    more.nodes(LATE, LATER, cpu=8, age="1m")
    cluster.add(more.all("Node"))


def uids(moves):
    return sorted(move.get("move", move)["uid"] for move in moves)


def app(entry):
    return entry["move"]["workload"].rpartition("/")[2]


@pytest.fixture
def saved(cli, save, tmp_path):
    """Plans offline with these options, and returns the plan's path."""

    def make(*options):
        path = tmp_path / "plan.json"
        path.write_text(cli("plan", *save(crowded()), *options, "-o", "json").out)
        return path

    return make


FORMS = {
    "from PowerShell 5": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "with a byte order mark": lambda text: text.encode("utf-8-sig"),
    "through jq -cS": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    "as YAML": lambda text: yaml.safe_dump(json.loads(text)).encode(),
    "by a later release": lambda text: json.dumps(
        json.loads(text) | {"novelty": 1, "refusals": [{"reason": "unheard-of"}]}
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_plan_reads_the_same_however_it_was_saved(saved, form):
    path = saved()
    plan = PlanFile.read(str(path)).plan
    path.write_bytes(FORMS[form](path.read_text()))
    assert PlanFile.read(str(path)).plan == plan
    assert plan.moves


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[: len(text) // 2], "check that the file is whole"),
        (lambda text: text + text, "several documents"),
        (lambda text: "[1]", "is not a plan"),
        (lambda text: "Plan\n\n6 moves in 2 waves\n", "is not a plan"),
        (lambda text: text.replace('"kind": "Plan"', '"kind": "Run"'), "not a plan but a Run"),
        (lambda text: text.replace("rebalancer/v1", "rebalancer/v2"), "rebalancer/v2"),
        (lambda text: text.replace('"uid"', '"id"'), "missing required field `uid`"),
    ],
)
def test_what_is_no_plan_is_refused_before_any_cluster_is_sought(cli, saved, spoil, said):
    path = saved()
    path.write_text(spoil(path.read_text()))
    complaint = cli("run", "--plan", path).complaint
    assert said in complaint
    assert "plan -o json" in complaint


def test_the_plans_options_apply_and_can_only_be_narrowed(saved):
    options = ("--only", "balance,apart", "-n", "*-production", "-l", "app", "--max-moves", 3)
    plan = PlanFile.read(str(saved(*options, "--soak", "90s", "--onto", "new")))
    same = plan.request(Selection())
    assert (same.only, same.scope.namespaces) == ({"balance", "apart"}, ("*-production",))
    assert (same.scope.pod_selector.text, same.max_moves, same.soak.seconds) == ("app", 3, 90)
    less = plan.request(Selection(namespace=(SHOP,), selector="app=web", max_moves=9))
    assert (less.scope.namespaces, less.max_moves) == ((SHOP,), 3)
    assert less.scope.pod_selector.text == "app,app=web"
    for wider in ({"only": ("rules",)}, {"namespace": ("default",)}, {"onto": OLD}):
        with pytest.raises(InputError, match="made with --"):
            plan.request(Selection(**wider))


def test_onto_new_means_the_nodes_that_were_new_then(saved):
    plan, world = PlanFile.read(str(saved("--onto", "new"))), crowded()
    world.node(LATE, age="1m")
    assert onto_as_planned(plan.request(Selection()), plan.plan, world.snapshot()).onto == NEW
    with pytest.raises(InputError, match="have all gone"):
        onto_as_planned(plan.request(Selection()), plan.plan, World().snapshot())


def test_a_forgotten_policy_is_refused(cli, saved, tmp_path):
    (tmp_path / "policy.yaml").write_text("methods: {surge: false}")
    path = saved("--policy", tmp_path / "policy.yaml")
    assert "pass that with --policy" in cli("run", "--plan", path).complaint


def test_only_the_plans_pods_move_and_each_is_checked_afresh(cluster, tmp_path):
    cluster.load(retiring())
    path = tmp_path / "plan.json"
    assert cluster.rebalancer("snapshot", tmp_path / "saved").returncode == 0
    plan = json.loads(cluster.rebalancer("plan", "--from", tmp_path / "saved", "-o", "json").stdout)
    assert plan["cluster"] == cluster.api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]

    for foreign in (json.dumps(plan | {"cluster": "another"}), RELEASED.read_text()):
        path.write_text(foreign)
        refused = cluster.rebalancer("run", "--plan", path)
        assert (refused.returncode, refused.stdout, cluster.writes()) == (2, "", [])
        assert "check --context" in refused.stderr.splitlines()[-1]

    # The reviewer strikes one move out; then one pod is protected, and another replaced.
    plan["moves"] = [move for move in plan["moves"] if not move["pod"].startswith("report")]
    del plan["cluster"], plan["options"]  # as the first release wrote it
    path.write_text(json.dumps(plan))
    protect = {"metadata": {"annotations": {"rebalancer/protect": "true"}}}
    cluster.api.patch(cluster.pods("cart")[0] | {"apiVersion": "v1", "kind": "Pod"}, protect)
    cluster.kubectl("delete", "pod", "-n", DATA, "-l", "app=etl", "--wait=false")
    cluster.settle()

    written = cluster.writes()
    rehearsal = json.loads(
        cluster.rebalancer("run", "--plan", path, "--dry-run", "-o", "json").stdout
    )
    assert (len(rehearsal["moves"]), cluster.writes()) == (1, written)
    assert sum("would be skipped" in note for note in rehearsal["notes"]) == 2

    done = cluster.rebalancer("run", "--plan", path, "-o", "json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert [(app(one), one["outcome"]) for one in result["moves"]] == [("web", "done")]
    skipped = {app(one): one for one in result["skipped"]}
    assert {name: one["reason"] for name, one in skipped.items()} == {
        "cart": "annotated",
        "etl": None,
    }
    assert "has gone" in skipped["etl"]["detail"]
    assert (cluster.homes("cart"), cluster.homes("report")) == ([OLD], [OLD])


def test_a_plan_is_applied_whole_and_once_though_nodes_have_joined(cluster, tmp_path):
    cluster.load(crowded())
    path = tmp_path / "plan.yaml"
    path.write_text(cluster.rebalancer("plan", "--onto", "new", "-o", "yaml").stdout)
    approved = uids(yaml.safe_load(path.read_text())["moves"])
    join(cluster)

    result = json.loads(cluster.rebalancer("run", "--plan", path, "-o", "json").stdout)

    assert (uids(result["moves"]), result["skipped"]) == (approved, [])
    assert {one["landed"] for one in result["moves"]} == {NEW}
    again = json.loads(cluster.rebalancer("run", "--plan", path, "-o", "json").stdout)
    assert (again["moves"], uids(again["skipped"])) == ([], approved)


def test_nodes_that_join_before_the_yes_add_no_moves(cluster):
    def planned():
        return uids(json.loads(cluster.rebalancer("plan", "-o", "json").stdout)["moves"])

    cluster.load(crowded())
    shown = planned()
    master, tty = pty.openpty()
    process = cluster.start_rebalancer(
        "run", "-o", "json", "--log-format", "json", "--log-level", "error", stdin=tty, stderr=tty
    )
    os.close(tty)
    screen = b""
    while b"[y/N]" not in screen:
        assert select.select([master], [], [], 60)[0], screen
        screen += os.read(master, 1 << 16)
    join(cluster)
    assert len(planned()) > len(shown) > 0

    os.write(master, b"y\n")
    result = json.loads(process.communicate(timeout=120)[0])
    os.close(master)

    assert result["moves"]
    assert uids(result["moves"] + result["skipped"]) == shown

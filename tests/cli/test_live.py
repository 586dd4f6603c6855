"""The installed command against a real control plane."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest

from rebalancer.report.blind_spots import HOW_TO_DUMP
from testbed.world import World


def crowded():
    world = World()
    world.nodes("a", "b")
    world.deployment("web", ["a"] * 4, cpu="500m")
    world.deployment("ledger", ["a", "a"], cpu="100m")
    world.pdb("ledger", maxUnavailable=0)
    return world


class Screen:
    """A terminal, to give to the command."""

    def __init__(self, cluster, *arguments):
        self._master, tty = pty.openpty()
        self.process = cluster.start_rebalancer(
            *arguments, stdin=tty, stderr=tty, env={"TERM": "xterm"}
        )
        os.close(tty)
        self.shown = b""

    def wait_for(self, text):
        while text.encode() not in self.shown:
            assert select.select([self._master], [], [], 60)[0], self.shown
            self.shown += os.read(self._master, 1 << 16)

    def type(self, line):
        os.write(self._master, line.encode() + b"\n")

    def close(self):
        os.close(self._master)


def test_looking_writes_nothing_and_offline_plans_equal_the_live_one(cluster, tmp_path):
    cluster.load(crowded(), controllers=False)

    def plan(*arguments):
        done = cluster.rebalancer(*arguments, "-o", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) | {"created": ""}

    live = plan("plan")
    assert live["moves"]
    assert live["refusals"]
    assert plan("run", "--dry-run") == live
    assert cluster.rebalancer("snapshot", tmp_path / "saved").returncode == 0
    assert plan("plan", "--from", tmp_path / "saved") == live
    for form in ("json", "yaml"):
        (tmp_path / form).write_text(cluster.kubectl(*HOW_TO_DUMP.split()[1:-1], form).stdout)
        assert plan("plan", "--from", tmp_path / form) | {"notes": live["notes"]} == live
    assert "Nothing to undo" in cluster.rebalancer("cleanup", "--dry-run").stdout
    assert "ledger" in cluster.rebalancer("audit").stdout
    assert cluster.writes() == []

    denied = cluster.rebalancer("plan", kubeconfig=cluster.kubeconfig_for("default/nobody"))
    assert (denied.returncode, denied.stdout) == (1, "")
    assert denied.stderr.startswith("error: missing permission")
    assert denied.stderr.count("\n") == 1


def test_a_terminal_confirms_and_shows_progress(cluster):
    cluster.load(crowded())
    declined = Screen(cluster, "run")
    declined.wait_for("[y/N]")
    declined.type("")
    assert declined.process.wait(30) == 0
    assert cluster.writes() == []
    declined.close()

    accepted = Screen(cluster, "run", "-o", "json")
    accepted.wait_for("[y/N]")
    accepted.type("y")
    accepted.wait_for("in flight")
    accepted.close()  # a run outlives a terminal that is gone
    result = json.loads(accepted.process.communicate(timeout=120)[0])
    assert {move["outcome"] for move in result["moves"]} == {"done"}
    assert cluster.homes("web").count("b") >= 2


def test_a_yes_counts_only_for_the_context_that_was_shown(cluster, tmp_path):
    cluster.load(crowded(), controllers=False)
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(cluster.kubeconfig.read_text())
    screen = Screen(cluster, "run", "--kubeconfig", kubeconfig)
    screen.wait_for("[y/N]")
    shown = cluster.kubectl("config", "current-context").stdout.strip()
    cluster.kubectl("config", "rename-context", shown, "other", kubeconfig=kubeconfig)
    screen.type("y")
    screen.wait_for("has become 'other'")
    assert screen.process.wait(30) == 2
    screen.close()
    assert cluster.writes() == []


def test_without_a_terminal_logs_are_json_and_the_report_is_a_page(cluster):
    cluster.load(crowded())
    done = cluster.rebalancer("run", "--yes", "--max-moves", "1", "-o", "html")
    assert done.returncode == 0
    events = [json.loads(line)["event"] for line in done.stderr.splitlines()]
    assert [event for event in events if event != "note"] == [
        "planned",
        "move started",
        "move ended",
        "run ended",
    ]
    assert "1 move done" in done.stdout


def test_a_signal_puts_things_back_and_still_reports(cluster):
    world = World()
    world.node("a", taints=["dedicated:NoSchedule"])
    world.node("b")
    world.deployment("lone", ["a"], spec={"minReadySeconds": 60})
    cluster.load(world)
    process = cluster.start_rebalancer("run", "--yes", "-o", "json", stderr=subprocess.DEVNULL)
    cluster.wait_for(lambda: cluster.homes("lone") == ["a", "b"])
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate(timeout=30)[0])
    assert process.returncode == 130
    assert (result["ending"], result["marks"]) == ("interrupted", [])
    cluster.wait_for(lambda: len(cluster.pods("lone")) == 1)
    assert "pod-template-hash" in cluster.pods("lone")[0]["metadata"]["labels"]


def test_cleanup_asks_and_then_undoes(cluster):
    world = World()
    world.node("a", taints=["rebalancer/avoid=drain-4000000000:PreferNoSchedule"])
    cluster.load(world, controllers=False)
    screen = Screen(cluster, "cleanup")
    screen.wait_for("[y/N]")
    assert cluster.writes() == []
    screen.type("yes")
    assert "1 temporary mark undone" in screen.process.communicate(timeout=60)[0]
    screen.close()
    assert not cluster.api.get("/api/v1/nodes/a")["spec"].get("taints")


def test_every_command_that_connects_can_act_as_another_user(cluster):
    cluster.load(crowded(), controllers=False)
    commands = ["plan", "audit", "snapshot", "explain node/a", "run --yes", "cleanup --yes"]
    for command in [*commands, "watch --listen 127.0.0.1:0"]:
        done = cluster.rebalancer(*command.split(), "--as", "visitor")
        assert done.returncode and "missing permission" in done.stderr, command
        assert "visitor" in done.stderr
    groups = ("--as-group", "system:masters", "--as-group", "guests")
    done = cluster.rebalancer("plan", "-o", "json", *groups, env={"REBALANCER_AS": "visitor"})
    assert json.loads(done.stdout)["moves"]
    assert not cluster.writes()


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_the_folder_of_cluster_info_dump_is_planned_with_its_gaps_named(cluster, tmp_path, form):
    cluster.load(crowded())
    cluster.kubectl("cluster-info", "dump", "-A", "-o", form, f"--output-directory={tmp_path}")

    def plan(*options):
        done = cluster.rebalancer("plan", "-o", "json", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    partial = plan("--from", str(tmp_path))
    assert partial["moves"]
    for kind in ("PodDisruptionBudget", "Namespace", "HorizontalPodAutoscaler", "ResourceQuota"):
        assert any(kind in note for note in partial["notes"]), kind
    assert "No PodDisruptionBudget" in cluster.rebalancer("plan", "--from", str(tmp_path)).stdout
    (tmp_path / "rest.json").write_text(cluster.kubectl("get", "pdb,ns", "-A", "-ojson").stdout)
    assert plan("--from", str(tmp_path))["moves"] == plan()["moves"]

"""`rebalancer drain` on a real control plane."""

import json
import math
import os
import pty
import select
import signal

import pytest

from rebalancer.errors import ClusterError
from rebalancer.executor.results import Ending, Outcome
from testbed.chart import install
from testbed.proxy import Fault, FaultProxy
from testbed.runs import drain, limited, marks
from testbed.world import World

DATA = {
    "volumes": [{"name": "data", "emptyDir": {}}],
    "container": {"volumeMounts": [{"name": "data", "mountPath": "/var/lib/postgresql/data"}]},
}


def old_and_new():
    world = World()
    world.nodes("old-1", "old-2", pool="old", labels={"image": "old"})
    world.node("new")
    world.daemonset("agent")
    world.deployment("lone", ["old-1"])
    world.pdb("lone", minAvailable=1)
    return world


def cordoned(cluster):
    nodes = cluster.api.items("/api/v1/nodes")
    return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]


def detached(cluster):
    return [mark for mark in marks(cluster) if mark.startswith("pod")]


def test_bad_input_a_dry_run_and_the_pause_switch_change_nothing(cluster):
    cluster.load(old_and_new(), controllers=False)
    for arguments, says in [
        (["old-1", "old-3"], "no node 'old-3'"),
        (["-l", "image=older"], "no node matches"),
        (["-l", "image=old,image=new"], "no node matches"),
        (["old-1", "node/old-2", "new"], "every node"),
    ]:
        done = cluster.rebalancer("drain", "--yes", *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert says in done.stderr
    kubectl = ["--ignore-daemonsets", "--delete-emptydir-data=true", "--grace-period", "-1"]
    for form in ("--dry-run", "--dry-run=server"):
        done = cluster.rebalancer("drain", *kubectl, "--timeout=0s", "--yes", form, "node/old-1")
        assert done.returncode == 0, done.stderr
        assert "1 move; everything fits" in done.stdout
    pause = {"metadata": {"name": "rebalancer-pause"}}
    cluster.api.call("POST", "/api/v1/namespaces/kube-system/configmaps", pause)
    done = cluster.rebalancer("drain", "old-1", "--yes")
    assert (done.returncode, "paused" in done.stderr) == (1, True)
    with pytest.raises(ClusterError, match="paused"):
        drain(cluster, "old-1")
    assert cluster.writes() == []


def test_what_would_be_harmed_stays_and_a_yes_covers_only_the_harm_shown(cluster):
    world = old_and_new()
    world.deployment("cache", ["old-2"], **DATA)
    world.pod("bare", "old-2")
    cluster.load(world)
    done = cluster.rebalancer("drain", "-l", "image=old", "--yes", "-o", "json")
    assert done.returncode == 1, done.stderr
    left = json.loads(done.stdout)["left"]
    assert [one["flag"] for one in left] == ["--force", "--delete-emptydir-data"]
    assert (cluster.homes("lone"), cordoned(cluster)) == (["new"], ["old-1", "old-2"])
    assert not cluster.record.outages

    def answer(word, first=lambda: None):
        master, tty = pty.openpty()
        arguments = ("drain", "old-2", "--force", "--delete-emptydir-data", "-o", "json")
        process = cluster.start_rebalancer(*arguments, "--log-format=json", stdin=tty, stderr=tty)
        shown = b""
        while b"[y/N]" not in shown:
            assert select.select([master], [], [], 60)[0], shown
            shown += os.read(master, 1 << 16)
        assert b"2 pods would lose data or have downtime" in shown
        first()
        os.write(master, word)
        out = process.communicate(timeout=90)[0]
        os.close(tty), os.close(master)
        return process.returncode, out

    writes = len(cluster.writes())
    assert answer(b"n\n") == (1, "")
    assert len(cluster.writes()) == writes
    code, out = answer(b"y\n", lambda: cluster.add([World().pod("late", "old-2")]))
    left = [(one["pod"], one["reason"]) for one in json.loads(out)["left"]]
    assert (code, left) == (1, [("late", "not-agreed")])
    assert [cluster.homes(app) for app in ("cache", "bare", "late")] == [["new"], [], ["old-2"]]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_second_drain_finishes_what_an_interrupted_one_began(cluster, how):
    cluster.load(old_and_new())
    normal, cluster.kubelets.starts = cluster.kubelets.starts, lambda pod: False
    first = cluster.start_rebalancer("drain", "-l", "image=old", "--yes")
    cluster.wait_for(lambda: cluster.record.landings)
    first.send_signal(how)
    out, _ = first.communicate(timeout=60)
    if how == signal.SIGINT:
        assert (first.returncode, "not drained" in out, "1 pod left" in out) == (130, True, True)
        cluster.settle()
        assert (marks(cluster), cluster.homes("lone")) == ([], ["old-1"])
    assert cordoned(cluster) == ["old-1", "old-2"]

    cluster.kubelets.starts = normal
    cluster.kubelets.reconsider()
    second = cluster.rebalancer("drain", "-l", "image=old", "--yes")
    assert second.returncode == 0, second.stdout + second.stderr
    assert (marks(cluster), cluster.homes("lone")) == ([], ["new"])
    assert (cluster.record.outages, cluster.record.disruptions) == (set(), {"lone": 1})


@pytest.mark.parametrize("fault", [Fault.FORBIDDEN, Fault.LOST_REPLY])
def test_if_one_cordon_fails_the_others_are_taken_back(cluster, fault):
    world = old_and_new()
    world.node("old-0", cordoned=True)
    cluster.load(world, controllers=False)

    def cordons_the_last(call):
        return call.path.endswith("/nodes/old-2") and call.body["spec"]["unschedulable"]

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(fault, cordons_the_last, times=math.inf)
        with pytest.raises(ClusterError, match="old-2 could not be cordoned"):
            drain(proxy, "old-0", "old-1", "old-2")
    assert ("patch", "nodes", "old-1", 200) in cluster.writes()
    assert cordoned(cluster) == ["old-0"]


def test_the_charts_account_cannot_cordon(cluster):
    cluster.load(old_and_new(), controllers=False)
    done = cluster.rebalancer("drain", "old-1", "--yes", kubeconfig=install(cluster))
    assert (done.returncode, cordoned(cluster), marks(cluster)) == (1, [], [])
    assert "only its own PreferNoSchedule taint" in done.stderr


def test_it_waits_for_a_budget_that_is_short_until_the_timeout(cluster):
    world = old_and_new()
    world.statefulset("db", ["old-2", "new", "new"], ready=2)
    world.pdb("db", maxUnavailable=1)
    normal, cluster.kubelets.starts = cluster.kubelets.starts, lambda pod: False
    cluster.load(world)
    result = drain(cluster, "old-2", timeout=3)
    assert (result.ending, result.exit_code) == (Ending.DEADLINE, 1)
    assert [(one.pod, one.passes) for one in result.left] == [("db-0", True)]

    def recover(notes):
        cluster.wait_for(lambda: notes)
        cluster.kubelets.starts = normal
        cluster.api.call("DELETE", "/api/v1/namespaces/apps/pods/db-2")

    result = drain(cluster, "old-2", meanwhile=recover)
    assert (result.exit_code, "old-2" in cluster.homes("db")) == (0, False)
    assert cluster.record.lowest_ready["db"] == 2


def test_a_replacement_that_fails_is_tried_once(cluster):
    world = old_and_new()
    world.deployment("never-ready", ["old-1"])
    cluster.load(world)
    result = drain(cluster, "old-1", "old-2", policy=limited(start_timeout=3, soak=0.3))
    assert (result.ending, result.exit_code) == (Ending.FINISHED, 1)
    assert sorted(one.outcome for one in result.moves) == [Outcome.DONE, Outcome.UNDONE]
    assert [(one.reason, one.passes) for one in result.left] == [("backoff", False)]
    assert not cluster.record.outages


def test_an_eviction_that_is_always_refused_does_not_keep_it_going(cluster):
    cluster.load(old_and_new())
    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(Fault.FORBIDDEN, lambda call: call.path.endswith("/eviction"), times=math.inf)
        result = drain(proxy, "old-1")
    assert (result.ending, result.exit_code, marks(cluster)) == (Ending.FINISHED, 1, [])
    assert "tried 5 times: missing permission" in result.left[0].detail


def test_an_uncordon_ends_it(cluster):
    world = old_and_new()
    world.pod("stuck", "old-2", terminating=True)["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.load(world, controllers=False)

    def uncordon(notes):
        cluster.wait_for(lambda: notes)
        cluster.api.patch("/api/v1/nodes/old-2", {"spec": {"unschedulable": None}})

    result = drain(cluster, "old-2", meanwhile=uncordon)
    assert (result.exit_code, result.cordoned, "uncordoned" in result.why) == (1, [], True)


def test_a_surge_waits_for_a_node_while_the_old_pod_serves(cluster):
    world = World()
    world.nodes("old", "full")
    world.deployment("lone", ["old"], cpu=2)
    world.deployment("big", ["full"], cpu=3)
    world.autoscaler(default=1)
    cluster.load(world)

    def scale_up(_notes):
        cluster.wait_for(lambda: cluster.record.unschedulable)
        cluster.settle(quiet=4)  # longer than a new pod may take to start
        assert (cluster.homes("lone"), len(detached(cluster))) == (["", "old"], 1)
        cluster.add([World().node("joined", age="0s")])

    result = drain(cluster, "old", policy=limited(start_timeout=3, soak=0.3), meanwhile=scale_up)
    assert [(one.outcome, one.landed) for one in result.moves] == [(Outcome.DONE, "joined")]
    assert (result.exit_code, cluster.record.outages, marks(cluster)) == (0, set(), [])


@pytest.mark.parametrize("command", [["run", "--yes"], ["watch", "--listen=127.0.0.1:0"]])
def test_a_run_puts_its_moves_back_and_yields(cluster, command):
    world = old_and_new()
    world.node("tainted", taints=["retired:NoSchedule"])
    world.get("DaemonSet", "agent")["spec"]["template"]["spec"]["tolerations"] = []
    world.deployment("never-ready", ["tainted"])
    cluster.load(world)
    other = cluster.start_rebalancer(*command)
    cluster.wait_for(lambda: cluster.record.landings)
    (original,) = detached(cluster)
    done = cluster.rebalancer("drain", "-l", "image=old", "--yes", "--timeout=60s")
    assert (done.returncode, "old-1" in cluster.homes("lone")) == (0, False), done.stderr
    if command[0] == "watch":  # it takes its work up again, but only after the drain
        cluster.wait_for(lambda: len(cluster.record.landings) >= 3)
        other.terminate()
    log = other.communicate(timeout=60)[1]
    ended = next(e for e in map(json.loads, log.splitlines()) if e["event"] == "run ended")
    assert (other.returncode, ended["marks"], "for a drain" in ended["why"]) == (0, 0, True)
    assert [landing.app for landing in cluster.record.landings[:2]] == ["never-ready", "lone"]
    cluster.settle()
    assert [f"pod {p['metadata']['name']}" for p in cluster.pods("never-ready")] == [original]
    assert not cluster.record.outages

"""`rebalancer watch` on a real control plane, with the chart's command and rights."""

import json
import signal
import subprocess
import time
from collections import Counter
from urllib.parse import urlencode

import pytest
import yaml

from testbed.chart import CHART, container_args, install, pod_specs
from testbed.debian import debian_tool
from testbed.monitoring import fetch, free_address, server, total
from testbed.tools import tool
from testbed.world import World

DEPLOYMENT = "/apis/apps/v1/namespaces/rebalancer/deployments/rebalancer"


class Replica:
    def __init__(self, cluster, folder, account):
        self.address = free_address()
        args = container_args(
            cluster, pod_specs([cluster.api.get(DEPLOYMENT)])["Deployment"], folder
        )
        args[args.index("--listen=:8080")] = f"--listen={self.address}"
        self._cluster, self._log = cluster, folder / f"{self.address}.log"
        with self._log.open("w") as log:
            self.process = cluster.start_rebalancer(*args, kubeconfig=account, stderr=log)

    def events(self, name):
        lines = self._log.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def metric(self, name, **labels):
        return total(fetch(self.address, "/metrics")[1], name, **labels)

    def wait_for(self, predicate, timeout=90):
        try:
            return self._cluster.wait_for(predicate, timeout)
        except TimeoutError:
            pytest.fail(f"timed out; its log:\n{self._log.read_text()}")

    def wait_for_runs(self, count):
        self.wait_for(lambda: (self.metric("runs_total", ending="finished") or 0) >= count)


def start(cluster, folder, count=1, interval="1h", **values):
    world = World()
    world.nodes("a", "b")
    for index in range(8):
        world.deployment(f"lone-{index}", ["ab"[index % 2]], cpu=0.8)
    cluster.load(world)
    values["deployment"] = {"replicas": 0, "interval": interval}
    account = install(cluster, kind="Deployment", **values)
    return [Replica(cluster, folder, account) for _ in range(count)]


def join(cluster, *names):
    world = World()
    for node in world.nodes(*names, age="0s"):
        cluster.add([node])


def spread(cluster):
    return Counter(pod["spec"].get("nodeName") for pod in cluster.pods())


def detached(cluster):
    return [p for p in cluster.pods() if "pod-template-hash" not in p["metadata"]["labels"]]


def test_nodes_join_and_a_second_replica_finishes_what_a_killed_one_began(cluster, tmp_path):
    replicas = start(cluster, tmp_path, count=2)
    for replica in replicas:
        replica.wait_for_runs(1)
    assert not cluster.record.landings

    normal = cluster.kubelets.starts
    cluster.kubelets.starts = lambda pod: False  # holds the wave half way
    join(cluster, "c", "d")
    joined = time.monotonic()
    replicas[0].wait_for(lambda: detached(cluster))
    print(f"first move after {time.monotonic() - joined:.1f} s")
    replicas[0].wait_for(lambda: any(r.events("move started") for r in replicas))
    survivor, holder = sorted(replicas, key=lambda replica: len(replica.events("move started")))
    assert not survivor.events("move started")
    assert holder.events("run starts")[-1]["cause"] == "nodes changed"  # the interval is an hour

    holder.process.kill()
    cluster.kubelets.starts = normal
    cluster.kubelets.reconsider()
    survivor.wait_for_runs(2)
    cluster.settle()
    assert spread(cluster) == dict.fromkeys("abcd", 2)
    assert not detached(cluster)
    assert not [node for node in cluster.api.items("/api/v1/nodes") if node["spec"].get("taints")]
    assert not cluster.record.outages


def test_it_rides_out_a_restart_and_a_broken_policy_and_prometheus_sees_it_all(cluster, tmp_path):
    (replica,) = start(cluster, tmp_path, policy={"limits": {"moves": 1}})
    scrape = {"job_name": "rebalancer", "static_configs": [{"targets": [replica.address]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [scrape],
    }
    config["rule_files"] = [str(CHART / "files/alerts.yaml")]
    (tmp_path / "prometheus.yml").write_text(yaml.dump(config))
    with server(tool("prometheus"), "--config.file=prometheus.yml", folder=tmp_path) as prometheus:

        def query(expression):
            status, body = fetch(prometheus, f"/api/v1/query?{urlencode({'query': expression})}")
            assert status == 200, body
            return json.loads(body)["data"]["result"]

        replica.wait_for_runs(1)
        assert [fetch(replica.address, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
        (tmp_path / "policy.yaml").write_text("limits: {moves: many}")
        replica.wait_for(lambda: query('ALERTS{alertname="RebalancerPolicyBroken"}'))

        cluster.plane.stop("kube-apiserver")
        replica.wait_for(lambda: replica.metric("connected") == 0)
        assert fetch(replica.address, "/healthz")[0] == 200
        cluster.plane.start_apiserver()
        join(cluster, "c", "d")
        replica.wait_for_runs(2)
        assert replica.metric("moves_total", result="done") == 1  # the old policy's limit

        (tmp_path / "policy.yaml").write_text("kind: Policy")
        replica.wait_for_runs(3)
        cluster.settle()
        assert spread(cluster) == dict.fromkeys("abcd", 2)
        causes = [event["cause"] for event in replica.events("run starts")]
        assert causes == ["start", "nodes changed", "policy changed"]
        assert replica.metric("policy_valid") == 1

        replica.wait_for(lambda: query("sum(rebalancer_landings_total{predicted='true'}) == 4"))
        dashboard = json.loads((CHART / "files/dashboard.json").read_text())
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        parts = [part for text in queries for part in {text, *text.split(" or ")}]
        assert parts
        assert [part for part in parts if not query(part.replace("$job", ".*"))] == []
        (group,) = json.loads(fetch(prometheus, "/api/v1/rules")[1])["data"]["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}

    check = [debian_tool("promtool", "promtool", "prometheus"), "check", "metrics"]
    subprocess.run(check, input=fetch(replica.address, "/metrics")[1], text=True, check=True)
    replica.process.send_signal(signal.SIGTERM)
    assert replica.process.wait(60) == 0


def test_it_removes_what_a_dead_process_left_even_while_paused(cluster, tmp_path):
    (replica,) = start(cluster, tmp_path)
    replica.wait_for_runs(1)
    cluster.kubectl("-n", "kube-system", "create", "configmap", "rebalancer-pause")
    cluster.kubectl("taint", "node", "a", "rebalancer/avoid=steer-4102444800:PreferNoSchedule")
    replica.wait_for(lambda: replica.metric("runs_total", ending="paused"))
    assert not cluster.api.get("/api/v1/nodes/a")["spec"].get("taints")
    assert replica.metric("paused") == 1
    cluster.kubectl("-n", "kube-system", "delete", "configmap", "rebalancer-pause")
    replica.wait_for_runs(2)
    causes = [event["cause"] for event in replica.events("run starts")]
    assert causes == ["start", "a move was left unfinished", "resumed"]


def test_a_dry_run_only_reports_on_its_interval(cluster, tmp_path):
    (replica,) = start(cluster, tmp_path, dryRun=True, interval="1s")
    replica.wait_for_runs(2)
    assert replica.events("run starts")[1]["cause"] == "interval"
    before = len(cluster.writes())
    join(cluster, "c", "d")
    replica.wait_for(lambda: replica.metric("planned_moves") == 4)
    assert {event["target"] for event in replica.events("would move")} == {"c", "d"}
    assert replica.metric("dry_run") == 1
    assert cluster.writes()[before:] == []


@pytest.mark.parametrize("option", ["--interval=soon", "--interval=0s", "--listen=nowhere"])
def test_bad_options_are_refused(cluster, option):
    done = cluster.rebalancer("watch", option)
    assert done.returncode == 2
    assert option.partition("=")[0] in done.stderr


def test_room_is_made_for_a_new_pending_pod_long_before_the_interval(cluster, tmp_path):
    world = World()
    world.nodes("a", "b", cpu=4)
    for node in ("a", "b"):
        world.deployment(f"small-{node}", [node], cpu=1.5)
    world.deployment("large", cpu=3, spec={"replicas": 0})
    cluster.load(world)
    account = install(cluster, kind="Deployment", deployment={"replicas": 0, "interval": "1h"})
    replica = Replica(cluster, tmp_path, account)
    replica.wait_for_runs(1)
    cluster.api.patch(world.get("Deployment", "large"), {"spec": {"replicas": 1}})
    replica.wait_for(lambda: any(cluster.homes("large")), 45)
    assert [run["cause"] for run in replica.events("run starts")] == ["start", "a pod is Pending"]
    assert cluster.record.outages == set()

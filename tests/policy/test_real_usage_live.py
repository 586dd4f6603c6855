"""Two nodes with equal requests, one of them truly hot, under an imported policy."""

import json

import pytest
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from rebalancer.policy.convert import plain
from rebalancer.policy.load import load_policy
from testbed.descheduler import descheduler_policy, profile
from testbed.monitoring import fetch, server
from testbed.proxy import FaultProxy
from testbed.shapes import app_of
from testbed.tools import tool
from testbed.world import World

CORES = 4
SUSTAIN = 1


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    """A gauge, and the address of the real Prometheus that scrapes it."""
    registry, folder = CollectorRegistry(), tmp_path_factory.mktemp("prometheus")
    busy = Gauge("node_busy", "Share of CPU in use.", ["instance"], registry=registry)
    http, _ = start_http_server(0, "127.0.0.1", registry)
    job = {"job_name": "nodes", "honor_labels": True, "scrape_interval": "200ms"}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{http.server_port}"]}]
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with http, server(tool("prometheus"), folder=folder) as address:
        yield busy, address
        http.shutdown()


def scraped(address):
    samples = json.loads(fetch(address, "/api/v1/query?query=node_busy")[1])["data"]["result"]
    return {sample["metric"]["instance"]: float(sample["value"][1]) for sample in samples}


class Stage:
    """Usage follows the pods: each app uses the same wherever it runs."""

    def __init__(self, cluster, proxy, exporter, source, cores):
        self.cluster, self.proxy, self.cores = cluster, proxy, cores
        self.busy, self.prometheus = exporter
        world = World()
        world.nodes("a", "b")
        for app in cores:
            world.deployment(app, ["b" if app.startswith("far") else "a"], cpu=0.25)
        cluster.load(world)

        name, reading = "cpu", {"source": source}
        provider = {"source": source}
        if source == "Prometheus":
            name, reading["prometheus"] = "MetricResource", {"query": "node_busy"}
            provider["prometheus"] = {"url": f"http://{self.prometheus}"}
        args = {"thresholds": {name: 35}, "targetThresholds": {name: 70}}
        args["metricsUtilization"] = reading
        plugins = {"DefaultEvictor": {"minPodAge": "0s"}, "LowNodeUtilization": args}
        old = descheduler_policy(profile(**plugins), metricsProviders=[provider])
        self.policy = plain(load_policy(json.dumps(old).encode(), "old").policy)
        self.policy.setdefault("usage", {})["sustain"] = f"{SUSTAIN}s"
        # So that the gain alone, and no cooling-off, keeps pods from moving back.
        self.policy["protections"]["lift"] = ["backoff"]

    def publish(self):
        used = dict.fromkeys("ab", 0.0)
        for pod in self.cluster.pods():
            cores = self.cores[app_of(pod)]
            used[pod["spec"]["nodeName"]] += cores
            self.proxy.metrics.set_pod("apps", pod["metadata"]["name"], f"{cores:.3f}", "100Mi")
        shares = {node: cores / CORES for node, cores in used.items()}
        for node, cores in used.items():
            self.proxy.metrics.set_node(node, f"{cores:.3f}", "1Gi")
            self.busy.labels(node).set(shares[node])
        self.cluster.wait_for(lambda: scraped(self.prometheus) == shares)

    def run(self):
        """One run of a CronJob. Returns the apps moved so far."""
        self.publish()
        options = {"policy": self.policy, "kubeconfig": self.proxy.kubeconfig}
        done = self.cluster.rebalancer("run", "--yes", **options)
        assert done.returncode == 0, done.stderr
        self.cluster.settle(quiet=SUSTAIN)
        assert not self.cluster.record.outages
        return list(self.cluster.record.disruptions.elements())


@pytest.fixture
def stage(cluster, exporter):
    with FaultProxy(cluster.kubeconfig) as proxy:
        yield lambda source, **cores: Stage(cluster, proxy, exporter, source, cores)


@pytest.mark.parametrize("source", ["KubernetesMetrics", "Prometheus"])
def test_a_busy_pod_moves_once_the_heat_has_lasted_and_nothing_moves_back(stage, source):
    scene = stage(source, busy1=1.6, busy2=1.6, idle=0.01, far1=0.1, far2=0.1, far3=0.1)
    assert scene.run() == []
    (moved,) = scene.run()
    assert moved.startswith("busy") and scene.cluster.homes(moved) == ["b"]
    assert scene.run() == scene.run() == [moved]


@pytest.mark.parametrize("source", ["KubernetesMetrics", "Prometheus"])
def test_a_pod_that_would_only_make_the_other_node_hot_stays(stage, source):
    scene = stage(source, hog=3.4, idle=0.01, far1=0.2, far2=0.2)
    assert scene.run() == scene.run() == []


def test_a_spike_moves_nothing(stage):
    scene = stage("KubernetesMetrics", busy1=1.6, busy2=1.6, far1=0.1, far2=0.1)
    for cores in (1.6, 0.2, 1.6):
        scene.cores["busy1"] = cores
        assert scene.run() == []

"""Which emptyDirs hold data."""

from pathlib import Path

import msgspec
import pytest
import yaml

from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.scratch import data_paths, is_scratch

CHARTS = yaml.safe_load(Path(__file__).with_name("chart-volumes.yaml").read_text())


def container(name, mounts, image="registry.example/app:1", **more):
    """A mount is written PATH, PATH#SUBPATH or either with :ro."""
    found = []
    for text in mounts.split():
        path, _, part = text.removesuffix(":ro").partition("#")
        found.append(
            {"name": name, "mountPath": path, "subPath": part, "readOnly": text.endswith(":ro")}
        )
    return {"image": image, "volumeMounts": found, **more}


def pod(name, mounts, image="registry.example/app:1", *, init=(), beside=(), medium=""):
    spec = {
        "containers": [container(name, mounts, image), *beside],
        "initContainers": [container(name, at) | {"name": who} for who, at in dict(init).items()],
        "volumes": [{"name": name, "emptyDir": {"medium": medium}}],
    }
    spec = msgspec.convert(spec, PodSpec)
    return spec, spec.volumes[0]


SCRATCH = [
    pod("v", "/tmp"),
    pod("v", "/var/cache/nginx"),
    pod("v", "/var/run"),
    pod("v", "/app/logs"),
    pod("v", "/home/app/.cache"),
    pod("v", "/etc/gateway/conf.d"),
    pod("v", "/var/run/postgresql", "postgres:17"),
    pod("v", "/tmp/k8s-webhook-server/serving-certs"),
    pod("plugins-home", "/home/app"),
    pod("static-files", "/shared"),
    pod("helm-working-dir", "/helm-working-dir"),
    pod("gpg-keyring", "/app/config/gpg/keys"),
    pod("socket-dir", "/var/lib/csi/sockets/pluginproxy/"),
    pod("empty-dir", "/tmp#a /opt/queue/etc#b /opt/queue/plugins#c /opt/queue/logs#d"),
    pod("v", "/opt/agent", init={"copy-agent": "/target"}),
    pod("config", "/config", init={"init": "/config"}),
    pod("data", "/data:ro", init={"init": "/data"}),
    pod("data", "", init={"init": "/data"}),
    pod("data", ""),
    pod("data", "/data", "ghcr.io/fluxcd/source-controller:v1.4.0@sha256:ab"),
    pod("tmp", "/tmp", "danielqsj/kafka-exporter"),
    pod("v", "/dev/shm", "postgres:17", medium="Memory"),
    pod("config-out", "/etc/prometheus/config_out", "prometheus/prometheus", medium="Memory"),
    pod("strimzi-tmp", "/tmp", "quay.io/strimzi/kafka:0.45.0-kafka-3.9.0", medium="Memory"),
    pod("v", "/work", medium="Memory"),
]
DATA = [
    pod("v", "/tmp/kafka-logs"),
    pod("logs", "/tmp/kraft-combined-logs"),
    pod("tmp", "/tmp/loki"),
    pod("tmp", "/tmp/zookeeper"),
    pod("tmp", "/tmp/uploads"),
    pod("v", "/tmp/unheard-of"),
    pod("tmp", "/tmp", "apache/kafka:3.9.0"),
    pod("cache", "/data", "redis:7"),
    pod("data", "/tmp"),
    pod("v", "/var/lib/grafana"),
    pod("v", "/var/lib/app/log"),
    pod("config", "/var/lib/app"),
    pod("v", "/data/logs"),
    pod("v", "/app/run"),
    pod("v", "/catalog"),
    pod("db", "/series"),
    pod("prometheus-main-db", "/prometheus#prometheus-db"),
    pod("alertmanager-main-db", "/alertmanager#alertmanager-db"),
    pod("nginx-files", "/srv/files"),
    pod("v", "/.n8n"),
    pod("v", "/opt/bitnami/app/unheard-of"),
    pod("v", "/tmp", beside=[container("v", "/uploads#part:ro")]),
    pod("v", "/var/cache/app/sqlite"),
    pod("v", "/app/static/uploads"),
    pod("home", "/home/jovyan"),
    pod("home", "/home/jovyan", init={"copy-dotfiles": "/home/jovyan"}),
    pod("v", "/srv/app", init={"volume-permissions": "/srv/app"}),
    pod("v", "/srv/app", init={"init": "/tmp/target"}),
    pod("v", "/srv/app", init={"download-db": "/srv/app"}),
    pod("v", "/srv/app", "mongo:8", init={"copy": "/srv/app"}),
    pod("data", "/srv/app", init={"copy-defaults": "/srv/app"}),
    pod("config", "/config"),
    pod("config", "/config", init={"fix-permissions": "/config"}),
    pod("config", "/config", "lscr.io/linuxserver/sonarr", init={"copy": "/config"}),
    pod("v", "/tmp", beside=[container("v", "/backups:ro")]),
    pod("v", "/data", "redis:7", medium="Memory"),
    pod("v", "/mnt/fast", "localhost:5000/etcd:3.5", medium="Memory"),
]


def described(value):
    if isinstance(value, PodSpec):
        return "+".join(mount.mount_path for mount in value.containers[0].volume_mounts)
    return value.name


@pytest.mark.parametrize(("spec", "volume"), SCRATCH, ids=described)
def test_scratch(spec, volume):
    assert is_scratch(spec, volume)


@pytest.mark.parametrize(("spec", "volume"), DATA, ids=described)
def test_data_and_doubt(spec, volume):
    assert not is_scratch(spec, volume)


def test_only_the_parts_that_hold_data_are_named_and_each_once():
    beside = [container("v", "/data#b /view#b:ro")]
    spec, volume = pod("v", "/tmp#a /data#b /unheard-of#c", beside=beside, init={"init": "/all"})
    assert data_paths(spec, volume) == ["/data", "/unheard-of"]


def test_a_sidecar_among_the_init_containers_writes_while_the_pod_runs():
    spec, volume = pod("v", "/data:ro", init={"copy": "/data"})
    spec.init_containers[0].restart_policy = "Always"
    assert data_paths(spec, volume) == ["/data"]


def spec_of(workload):
    def containers(key, **more):
        return [
            {"name": name, "image": image, **more}
            | {"volumeMounts": [m for v in mounts for m in container(v, mounts[v])["volumeMounts"]]}
            for name, image, mounts in workload.get(key, ())
        ]

    memory = workload.get("inMemory", ())
    volumes = [
        {"name": name, "emptyDir": {"medium": "Memory" if name in memory else ""}}
        for name in workload["emptyDirs"]
    ]
    volumes += [{"name": name, "persistentVolumeClaim": {}} for name in workload.get("claims", ())]
    spec = {
        "containers": containers("containers"),
        "initContainers": containers("init") + containers("sidecars", restartPolicy="Always"),
        "volumes": volumes,
    }
    return msgspec.convert(spec, PodSpec)


@pytest.mark.parametrize("workload", CHARTS, ids=lambda w: f"{w['chart']}:{w['workload']}")
def test_upstream_charts(workload):
    spec = spec_of(workload)
    found = {v.name: is_scratch(spec, v) for v in spec.volumes if v.empty_dir}
    assert found == {name: label == "scratch" for name, label in workload["emptyDirs"].items()}

"""A 19-node EKS cluster of the charts that people run, with the faults that such clusters have.

Three nodes are in the system pool, and 16 in an autoscaled pool that is about a third full.
Nodes, pods and namespaces have names of their real lengths.
"""

import hashlib
from itertools import cycle, islice
from typing import Any

from rebalancer.autoscaler.drain import SAFE_TO_EVICT
from testbed.api import Obj
from testbed.shapes import owner_reference
from testbed.statuses import autoscaler_status
from testbed.world import World

GROUP = "eks.amazonaws.com/nodegroup"
SYSTEM, GENERAL = "system", "general-purpose"
_CRITICAL = [{"key": "CriticalAddonsOnly", "operator": "Exists"}]
_SCRATCH = [{"name": "tmp", "emptyDir": {}}]


def stock_cluster(world: World | None = None) -> World:
    w = world or World()
    system = _pool(w, SYSTEM, 3, 1, "m6i.large", cpu="1930m", memory="7Gi")
    general = _pool(w, GENERAL, 16, 2, "m6i.xlarge", cpu="3920m", memory="14500Mi")
    _add_ons(w, system, general)
    _platform(w, system, general)
    _applications(w, system, general)
    _name_pods(w)
    uuid = "5ac6f1d2-7b3e-49a8-9c01-d2e4f6a8b0c3"
    autoscaler_status(w, (f"eks-{SYSTEM}-{uuid}", 3, 3), (f"eks-{GENERAL}-{uuid}", 16, 3))
    return w


def _pool(w: World, name: str, size: int, subnet: int, machine: str, **room: Any) -> list[str]:
    labels = {GROUP: name, "node.kubernetes.io/instance-type": machine}
    labels["eks.amazonaws.com/capacityType"] = "ON_DEMAND"
    names = [
        f"ip-10-142-{100 * subnet + n}-{101 + 37 * n % 150}.eu-central-1.compute.internal"
        for n in range(size)
    ]
    for node, zone in zip(names, cycle("abc")):
        w.node(node, pool=None, zone=f"eu-central-1{zone}", labels=labels, pods=58, **room)
    return names


def _helm(*objects: Obj) -> None:
    for obj in objects:
        obj["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "Helm"


def _operated(owner: Obj, *objects: Obj) -> None:
    for obj in objects:
        obj["metadata"]["ownerReferences"] = [owner_reference(owner)]


def _resource(version: str, kind: str, name: str) -> Obj:
    """An operator's custom resource. It is only referred to, as its CRD is not installed."""
    uid = hashlib.md5(f"{kind}/{name}".encode(), usedforsecurity=False).hexdigest()
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "uid": uid}}


def _add_ons(w: World, system: list[str], general: list[str]) -> None:
    here: Obj = {"namespace": "kube-system"}
    for name in ("aws-node", "kube-proxy", "ebs-csi-node"):
        w.daemonset(name, cpu=0.05, memory="64Mi")
    for name, homes in {
        "coredns": [system[0], general[0]],
        "ebs-csi-controller": system[1:],
    }.items():
        w.deployment(name, homes, tolerations=_CRITICAL, **here)
        w.pdb(name, maxUnavailable=1, **here)
    _helm(
        w.deployment("metrics-server", general[1:2], volumes=_SCRATCH, **here),
        w.deployment("aws-load-balancer-controller", general[2:4], **here),
        w.deployment("cluster-autoscaler-aws-cluster-autoscaler", system[:1], **here),
    )


def _platform(w: World, system: list[str], general: list[str]) -> None:
    here: Obj = {"namespace": "monitoring"}
    stack = "kube-prometheus-stack"
    any_taint = [{"operator": "Exists", "effect": "NoSchedule"}]
    _helm(
        w.daemonset(f"{stack}-prometheus-node-exporter", cpu=0.05, tolerations=any_taint, **here),
        w.daemonset("aws-for-fluent-bit", namespace="logging", cpu=0.05, tolerations=[]),
        w.deployment(f"{stack}-operator", general[4:5], **here),
        w.deployment(f"{stack}-kube-state-metrics", system[1:2], **here),
        w.deployment(
            f"{stack}-grafana",
            general[5:6],
            volumes=[{"name": "storage", "emptyDir": {}}],
            **here,
        ),
    )
    w.volume("prometheus-db", zone="eu-central-1a", driver="ebs.csi.aws.com", **here)
    prometheus = w.statefulset(
        f"prometheus-{stack}-prometheus",
        general[6:7],
        cpu=1,
        memory=4,
        claims=["prometheus-db"],
        volumes=[{"name": "config-out", "emptyDir": {"medium": "Memory"}}],
        **here,
    )
    alertmanager = w.statefulset(
        f"alertmanager-{stack}-alertmanager",
        general[7:8],
        volumes=[{"name": "alertmanager-db", "emptyDir": {}}],
        **here,
    )
    _operated(_resource("monitoring.coreos.com/v1", "Prometheus", stack), prometheus)
    _operated(_resource("monitoring.coreos.com/v1", "Alertmanager", stack), alertmanager)

    here = {"namespace": "ingress-nginx"}
    _helm(
        w.deployment("ingress-nginx-controller", [general[8], system[2]], cpu=0.2, **here),
        w.pdb("ingress-nginx-controller", minAvailable=1, **here),
    )
    for name, home in {"": general[9], "-cainjector": general[9], "-webhook": system[2]}.items():
        _helm(w.deployment(f"cert-manager{name}", [home], namespace="cert-manager", cpu=0.05))
    here = {"namespace": "argocd"}
    _helm(
        w.statefulset("argocd-application-controller", general[10:11], cpu=0.5, memory=1, **here),
        w.deployment("argocd-repo-server", general[11:12], cpu=0.25, volumes=_SCRATCH, **here),
        w.deployment("argocd-server", general[12:13], volumes=_SCRATCH, **here),
        w.deployment("cloudnative-pg", general[13:14], namespace="cnpg-system"),
    )


def _applications(w: World, system: list[str], general: list[str]) -> None:
    here: Obj = {"namespace": "payments-production"}
    database = _resource("postgresql.cnpg.io/v1", "Cluster", "payments-postgresql")
    for number, home in enumerate(general[12:15], 1):
        name, role = f"payments-postgresql-{number}", "replica" if number > 1 else "primary"
        zone = w.get("Node", home)["metadata"]["labels"]["topology.kubernetes.io/zone"]
        w.volume(name, zone=zone, driver="ebs.csi.aws.com", **here)
        labels = {"app": "payments-postgresql", "cnpg.io/instanceRole": role}
        w.pod(name, home, owner=database, cpu=0.5, memory=2, labels=labels, claims=[name], **here)
    for suffix, role in {"-primary": "primary", "": "replica"}.items():
        selector = {"matchLabels": {"cnpg.io/instanceRole": role}}
        budget = w.pdb(f"payments-postgresql{suffix}", selector=selector, minAvailable=1, **here)
        _operated(database, budget)
    _helm(
        w.deployment("payments-gateway-api", general[:6], cpu=0.4, memory=1, **here),
        w.pdb("payments-gateway-api", maxUnavailable=1, **here),
        w.deployment("payments-ledger-reconciler", general[15:], cpu=0.25, **here),
        w.pdb("payments-ledger-reconciler", minAvailable=1, **here),
        w.deployment("payments-settlement-worker", general[2:4], cpu=0.3, **here),
        w.pdb("payments-settlement-worker", maxUnavailable=0, **here),
    )

    here = {"namespace": "storefront-production"}
    everywhere = list(islice(cycle(general), 4, 16))
    _helm(
        w.deployment("storefront-web-frontend", everywhere, cpu=0.4, memory=1, **here),
        w.hpa("storefront-web-frontend", 12, 30, **here),
        w.deployment("storefront-checkout-service", [general[8]] * 2, cpu=0.25, **here),
        w.deployment("storefront-catalogue-search", [general[0], system[0]], cpu=0.3, **here),
        w.deployment(
            "storefront-recommendations-trainer",
            general[1:2],
            cpu=0.5,
            annotations={SAFE_TO_EVICT: "false"},
            **here,
        ),
        w.statefulset("storefront-sessions-redis-master", general[4:5], cpu=0.2, **here),
        w.pdb("storefront-sessions-redis-master", minAvailable=1, **here),
        w.pdb("storefront-legacy-image-resizer", maxUnavailable=1, **here),
    )


def _name_pods(w: World) -> None:
    """Gives pods the random endings that their controllers would."""
    for pod in w.pods():
        meta = pod["metadata"]
        (owner,) = meta["ownerReferences"]
        if owner["kind"] in ("ReplicaSet", "DaemonSet"):
            ending = hashlib.sha256(meta["name"].encode()).hexdigest()[:5]
            meta["name"] = f"{owner['name']}-"[:58] + ending

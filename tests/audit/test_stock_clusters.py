"""Clusters as the providers ship them, with one healthy application, get no findings."""

from dataclasses import replace

import pytest

from rebalancer.audit.audit import audit
from rebalancer.policy.schema import Policy
from testbed.world import World

ROLE = "node-role.kubernetes.io/"
SYSTEM = {"namespace": "kube-system"}
LINUX, WINDOWS = ({"kubernetes.io/os": name} for name in ("linux", "windows"))
CRITICAL = [{"key": "CriticalAddonsOnly", "operator": "Exists"}]
SCRATCH = [{"name": "tmp", "emptyDir": {}}]


def add_nodes(w, prefix, **options):
    return [w.node(f"{prefix}-{z}", zone=z, **options)["metadata"]["name"] for z in "abc"]


def add_driver(w, name, driver, **options):
    for node in w.all("Node"):
        entry = {"name": driver, "nodeID": "id"}
        known = [c for c in w.all("CSINode") if c["metadata"]["name"] == node["metadata"]["name"]]
        if known:
            known[0]["spec"]["drivers"].append(entry)
        else:
            w.csi_node(node["metadata"]["name"], None, driver)
    socket = {"name": "socket", "hostPath": {"path": f"/var/lib/kubelet/plugins/{driver}/"}}
    registrar = {"name": "node-driver-registrar"}
    w.daemonset(name, cpu=0.03, container=registrar, volumes=[socket], **options)
    w.make("storage.k8s.io/v1", "StorageClass", name, provisioner=driver)


def label_add_ons(w, labels):
    for obj in w.objects:
        if obj["metadata"].get("namespace") == "kube-system" and obj["kind"] != "Pod":
            obj["metadata"]["labels"] |= labels


def gke(w):
    nodes = add_nodes(w, "gke-prod-default-pool", pool="default-pool", cpu="940m", memory=2.8)
    for name in ("fluentbit-gke", "gke-metrics-agent", "netd", "node-local-dns"):
        w.daemonset(name, cpu=0.06)
    w.daemonset("collector", namespace="gmp-system", cpu=0.01)
    add_driver(w, "pdcsi-node", "pd.csi.storage.gke.io")
    for name in ("pdcsi-node-windows", "gke-metrics-agent-windows", "nvidia-installer-windows"):
        w.daemonset(name, nodeSelector=WINDOWS)
    for size in ("small-cos", "medium-cos", "large-cos", "small-ubuntu", "large-ubuntu"):
        w.daemonset(f"nvidia-gpu-device-plugin-{size}", nodeSelector={"gpu-size": size})
    for name in ("kube-proxy", "metadata-proxy-v0.1", "tpu-device-plugin", "runsc-metric-server"):
        w.daemonset(name, nodeSelector={f"cloud.google.com/{name}-ready": "true"})
    w.deployment("kube-dns", nodes[:2], cpu=0.26, **SYSTEM)
    w.deployment("metrics-server", nodes[2:], volumes=SCRATCH, **SYSTEM)
    w.statefulset("alertmanager", namespace="gmp-system")
    label_add_ons(w, {"addonmanager.kubernetes.io/mode": "Reconcile"})
    w.autoscaler({"default-pool": 1})
    return nodes


def eks(w):
    nodes = add_nodes(w, "ip-10", pool=None, labels={"eks.amazonaws.com/nodegroup": "ng"}, cpu=2)
    for name in ("aws-node", "kube-proxy", "eks-pod-identity-agent"):
        w.daemonset(name)
    add_driver(w, "ebs-csi-node", "ebs.csi.aws.com")
    w.daemonset("ebs-csi-node-windows", nodeSelector=WINDOWS)
    for name in ("coredns", "ebs-csi-controller"):
        w.deployment(name, nodes[:2], **SYSTEM)
        w.pdb(name, maxUnavailable=1, **SYSTEM)
    return nodes


def aks(w):
    def pool(name, mode):
        labels = {"kubernetes.azure.com/agentpool": name, "kubernetes.azure.com/mode": mode}
        return add_nodes(w, f"aks-{name}", pool=None, labels=labels, cpu="1900m")

    system, user = pool("agentpool", "system"), pool("userpool", "user")
    for name in ("kube-proxy", "cloud-node-manager", "azure-ip-masq-agent", "ama-logs"):
        w.daemonset(name, cpu=0.15, nodeSelector=LINUX)
        w.daemonset(f"{name}-windows", nodeSelector=WINDOWS)
    for kind in ("disk", "file"):
        add_driver(w, f"csi-azure{kind}-node", f"{kind}.csi.azure.com")
        w.daemonset(f"csi-azure{kind}-node-win", nodeSelector=WINDOWS)
    for name in ("coredns", "konnectivity-agent", "metrics-server"):
        w.deployment(name, system[:2], tolerations=CRITICAL, volumes=SCRATCH, **SYSTEM)
        w.pdb(name, minAvailable=1, **SYSTEM)
    w.deployment("gatekeeper", system[1:], namespace="gatekeeper-system")
    label_add_ons(w, {"kubernetes.azure.com/managedby": "aks"})
    w.autoscaler(agentpool=3, userpool=1)
    return user


def openshift(w):
    def role(name, **options):
        labels = {"node.openshift.io/os_id": "rhcos", ROLE + name: ""}
        return add_nodes(w, name, pool=None, labels=labels, **options)

    masters, workers = role("master", taints=[f"{ROLE}master:NoSchedule"]), role("worker")
    w.make("config.openshift.io/v1", "Scheduler", "cluster", spec={})
    for name in ("dns", "multus", "ovn-kubernetes", "monitoring", "machine-config-operator"):
        w.namespace(f"openshift-{name}", annotations={"openshift.io/node-selector": ""})
        w.daemonset(name, namespace=f"openshift-{name}", cpu=0.3)
    add_driver(w, "efs-node", "efs.example", namespace="openshift-cluster-csi-drivers")
    spot = {"machine.openshift.io/interruptible-instance": ""}
    w.daemonset("termination-handler", namespace="openshift-machine-api", nodeSelector=spot)
    for node in masters:
        w.pod(f"guard-{node}", node, namespace="openshift-etcd", labels={"app": "guard"})
    w.pdb("guard", namespace="openshift-etcd", minAvailable=2)
    w.deployment("router", workers[:2], namespace="openshift-ingress")
    w.pdb("router", namespace="openshift-ingress", maxUnavailable="50%")
    w.deployment("registry", workers[:1], namespace="openshift-image-registry")
    w.pdb("registry", namespace="openshift-image-registry", minAvailable=0)
    return workers


def kubeadm(w):
    role = ROLE + "control-plane"
    w.node("master", pool=None, labels={role: ""}, taints=[f"{role}:NoSchedule"], cpu=2)
    workers = add_nodes(w, "worker", pool=None)
    for name in ("etcd", "kube-apiserver", "kube-scheduler"):
        w.pod(name, "master", annotations={"kubernetes.io/config.mirror": "x"}, **SYSTEM)
    w.daemonset("kube-proxy", cpu=None, memory=None, nodeSelector=LINUX)
    w.daemonset("calico-node", cpu=0.25, nodeSelector=LINUX)
    w.deployment("coredns", ["master", workers[0]], tolerations=[{"key": role}], **SYSTEM)
    w.deployment("calico-kube-controllers", workers[:1], **SYSTEM)
    w.pdb("calico-kube-controllers", maxUnavailable=1, **SYSTEM)
    return workers


@pytest.mark.parametrize("provider", [gke, eks, aks, openshift, kubeadm])
def test_a_healthy_stock_cluster_gets_no_noise(provider):
    w = World()
    w.deployment("web", provider(w))
    w.pdb("web", maxUnavailable=1)
    result = audit(replace(w.snapshot(), version=(1, 34)), Policy(), w.now)
    assert (result.findings, result.notes) == ([], [])
    assert all(row.daemon_sets for row in result.overhead)

"""How each provider marks a node with its pool, and with what that pool is for."""

from rebalancer.cluster.objects import Node

GKE_POOL = "cloud.google.com/gke-nodepool"
_KARPENTER = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
KOPS_GROUP = "kops.k8s.io/instancegroup"
_MANAGED_POOLS = (
    *_KARPENTER,  # first, as its nodes can carry their cloud's pool label too
    GKE_POOL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "hypershift.openshift.io/nodePool",
    "machine.openshift.io/cluster-api-machineset",
)
# Control-plane nodes can carry these too, and are kept out of the pools that they name.
_WORKER_POOLS = (
    "doks.digitalocean.com/node-pool",
    "doks.digitalocean.com/node-pool-id",
    "hcloud/node-group",
    "k8s.scaleway.com/pool-name",
    "k8s.scaleway.com/pool",
    "lke.linode.com/pool-id",
    "kubernetes.civo.com/civo-node-pool",
    KOPS_GROUP,
    "cluster.x-k8s.io/deployment-name",
    "nodepool",  # OVH
)
POOL_LABELS = _MANAGED_POOLS + _WORKER_POOLS
_OCI_POOLS = ("oci.oraclecloud.com/node-pool-id", "oci.oraclecloud.com/instancepool-id")
AKS_MODE = "kubernetes.azure.com/mode"
ROLE = "node-role.kubernetes.io/"
CONTROL_PLANE = "control-plane"
UNLABELLED = "unlabelled"


def provider_pool(node: Node) -> str:
    return platform_pool(node) or _worker_pool(node) or UNLABELLED


def platform_pool(node: Node) -> str:
    """Its pool on the large platforms, or by its role; otherwise ""."""
    labels = node.labels
    for key in _MANAGED_POOLS:
        if name := labels.get(key):
            return name
    if is_control_plane(node):
        return CONTROL_PLANE
    if is_openshift(node):
        # As with its machine config pools, a role of the node's own comes before "worker".
        roles = [key.removeprefix(ROLE) for key in labels if key.startswith(ROLE)]
        return min(roles, key=lambda role: (role == "worker", role), default="")
    return ""


def _worker_pool(node: Node) -> str:
    annotations = node.metadata.annotations
    names = [*map(node.labels.get, _WORKER_POOLS), *map(annotations.get, _OCI_POOLS)]
    if name := next(filter(None, names), ""):
        return name
    # Cluster API names a MachineSet after its MachineDeployment, plus a random suffix.
    owner = annotations.get("cluster.x-k8s.io/owner-name", "")
    if annotations.get("cluster.x-k8s.io/owner-kind") == "MachineSet":
        return owner.rpartition("-")[0] or owner
    return owner


def is_control_plane(node: Node) -> bool:
    return f"{ROLE}control-plane" in node.labels or f"{ROLE}master" in node.labels


def is_karpenter(node: Node) -> bool:
    return any(key in node.labels for key in _KARPENTER)


def is_virtual(node: Node) -> bool:
    """It stands for a serverless service: its size is made up, and each pod on it is billed."""
    return node.labels.get("type") == "virtual-kubelet"


def is_openshift(node: Node) -> bool:
    return "node.openshift.io/os_id" in node.labels or bool(machine_set(node))


def machine_set(node: Node) -> str:
    """OpenShift names a machine after its MachineSet, plus a random suffix."""
    machine = node.metadata.annotations.get("machine.openshift.io/machine", "")
    return machine.rpartition("/")[2].rpartition("-")[0]

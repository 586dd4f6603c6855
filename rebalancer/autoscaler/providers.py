"""How each provider labels a node with its pool."""

from rebalancer.cluster.objects import Node

GKE_POOL = "cloud.google.com/gke-nodepool"
_KARPENTER = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
POOL_LABELS = (
    *_KARPENTER,  # first, as its nodes can carry their cloud's pool label too
    GKE_POOL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "hypershift.openshift.io/nodePool",
    "machine.openshift.io/cluster-api-machineset",
)
ROLE = "node-role.kubernetes.io/"
CONTROL_PLANE = "control-plane"
UNLABELLED = "unlabelled"


def provider_pool(node: Node) -> str:
    labels = node.labels
    for key in POOL_LABELS:
        if name := labels.get(key):
            return name
    if is_control_plane(node):
        return CONTROL_PLANE
    if is_openshift(node):
        # As with its machine config pools, a role of the node's own comes before "worker".
        roles = [key.removeprefix(ROLE) for key in labels if key.startswith(ROLE)]
        return min(roles, key=lambda role: (role == "worker", role), default=UNLABELLED)
    return UNLABELLED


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

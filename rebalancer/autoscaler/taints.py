"""Taints that a platform sets and lifts by itself. They bar a landing, but are no reason to leave.

Either the taint soon goes, or whoever set it drains the node at a pace of its own.
"""

from rebalancer.cluster.podspec import Taint

TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler"
DELETION_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"
_PASSING_PREFIXES = (
    # Kubernetes, its cloud controllers and Cluster API
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "readiness.k8s.io/",
    # Autoscalers
    TO_BE_DELETED,
    DELETION_CANDIDATE,
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    # GKE
    "autoscaling.gke.io/defrag",
    "buffer.gke.io/",
    "cloud.google.com/gke-quick-remove",
    "cloud.google.com/impending-node-termination",
    "cloud.google.com/maintenance-window-started",
    "node.gke.io/balloon-pod-resize",
    # AWS and Azure
    "NodeWithImpairedVolumes",
    "aws-node-termination-handler/",
    "remediator.kubernetes.azure.com/",
    # Tools that update or reboot nodes
    "UpdateInProgress",
    "kops.k8s.io/scheduled-for-update",
    "weave.works/kured",
    "deployment.machine.sapcloud.io/prefer-no-schedule",
    "node.gardener.cloud/critical-components-not-ready",
    # Networks
    "cni.istio.io/not-ready",
)
_AGENT_STARTING = "/agent-not-ready"  # Cilium's and the CSI drivers' convention


def is_lasting(taint: Taint) -> bool:
    if (taint.key, taint.value) == ("eks.amazonaws.com/nodegroup", "unschedulable"):
        return False  # EKS is updating the group, and will drain the node itself
    return not taint.key.startswith(_PASSING_PREFIXES) and not taint.key.endswith(_AGENT_STARTING)

"""What the providers ship and manage, and their commands for what kubectl cannot make last."""

from enum import StrEnum

from rebalancer.audit.commands import shell
from rebalancer.autoscaler.providers import GKE_POOL, is_openshift
from rebalancer.cluster.meta import Object
from rebalancer.cluster.objects import Budget, Node
from rebalancer.cluster.podspec import Taint


class Platform(StrEnum):
    GKE = "GKE"
    EKS = "EKS"
    AKS = "AKS"
    OPENSHIFT = "OpenShift"
    OTHER = "other"


_NODE_LABELS = {
    GKE_POOL: Platform.GKE,
    "eks.amazonaws.com/nodegroup": Platform.EKS,
    "kubernetes.azure.com/agentpool": Platform.AKS,
}
_PROVIDER_NAMESPACES = (
    "openshift-",
    "gke-managed-",
    "gke-gmp-system",
    "gmp-system",
    "aks-",
    "app-routing-system",
)
_ADD_ON_NAMESPACES = ("kube-", "calico-", "tigera-operator", "gatekeeper-system", "amazon-")
_MANAGED_LABELS = ("addonmanager.kubernetes.io/mode", "kubernetes.azure.com/managedby")
# Installed with the cluster, and not always labelled as such.
_STOCK = ("kube-proxy", "coredns", "aws-node", "ebs-csi-", "eks-", "konnectivity-agent")
# They come with the cluster, and serve its default storage classes and in-tree volumes.
STOCK_DRIVERS = (
    "pd.csi.storage.gke.io",
    "ebs.csi.aws.com",
    "disk.csi.azure.com",
    "file.csi.azure.com",
    "csi.vsphere.vmware.com",
    "cinder.csi.openstack.org",
)
_GKE = 'gcloud container clusters update "$CLUSTER"'
_AKS = '--resource-group "$RESOURCE_GROUP"'
DISABLE_DRIVER = {
    "filestore.csi.storage.gke.io": f"{_GKE} --update-addons=GcpFilestoreCsiDriver=DISABLED",
    "gcsfuse.csi.storage.gke.io": f"{_GKE} --update-addons=GcsFuseCsiDriver=DISABLED",
    "blob.csi.azure.com": f'az aks update {_AKS} --name "$CLUSTER" --disable-blob-driver',
    "efs.csi.aws.com": (
        'aws eks delete-addon --cluster-name "$CLUSTER" --addon-name aws-efs-csi-driver'
    ),
}


def platform_of(node: Node) -> Platform:
    if is_openshift(node):
        return Platform.OPENSHIFT
    return next((name for key, name in _NODE_LABELS.items() if key in node.labels), Platform.OTHER)


def is_system_namespace(name: str) -> bool:
    return name.startswith(_PROVIDER_NAMESPACES + _ADD_ON_NAMESPACES)


def is_managed(obj: Object) -> bool:
    """The provider installed it, and would undo a change."""
    labels = obj.metadata.labels
    stock = obj.name.startswith(_STOCK) and not isinstance(obj, Budget)  # users add those
    return (
        obj.namespace.startswith(_PROVIDER_NAMESPACES)
        or any(key in labels for key in _MANAGED_LABELS)
        or labels.get("app.kubernetes.io/managed-by") == "EKS"
        or (obj.namespace == "kube-system" and stock)
        or (obj.namespace == "calico-system")
    )


def lasting_taint(platform: Platform, pool: str, taint: Taint, present: list[Taint]) -> str:
    """The command that also taints the nodes that a pool gets later, if there is one."""
    whole = ",".join(map(str, [*present, taint]))  # GKE and AKS replace the pool's list
    match platform:
        case Platform.GKE:
            return f"{_gke_pool(pool)} {shell(f'--node-taints={whole}')}"
        case Platform.AKS:
            return f"{_aks_pool(pool)} {shell('--node-taints', whole)}"
        case Platform.EKS:
            change = (
                f"addOrUpdateTaints=[{{key={taint.key},value={taint.value},effect=NO_SCHEDULE}}]"
            )
            return f"{_eks_pool(pool)} {shell('--taints', change)}"
    return ""


def lower_minimum(platform: Platform, pool: str, group: str, minimum: int) -> str:
    match platform:
        case Platform.GKE:
            return (
                f'{_gke_pool(pool)} --enable-autoscaling --min-nodes={minimum} --max-nodes="$MAX"'
            )
        case Platform.AKS:
            limits = f'--min-count {minimum} --max-count "$MAX"'
            return f"{_aks_pool(pool)} --update-cluster-autoscaler {limits}"
        case Platform.EKS:
            return f"{_eks_pool(pool)} --scaling-config minSize={minimum}"
        case Platform.OPENSHIFT:
            change = shell(group, "--type=merge", "-p", f'{{"spec":{{"minReplicas":{minimum}}}}}')
            return f"oc -n openshift-machine-api patch machineautoscaler {change}"
    return ""


def _gke_pool(pool: str) -> str:
    return f'gcloud container node-pools update {shell(pool)} --cluster "$CLUSTER"'


def _aks_pool(pool: str) -> str:
    return f'az aks nodepool update {_AKS} --cluster-name "$CLUSTER" --name {shell(pool)}'


def _eks_pool(pool: str) -> str:
    group = f"--nodegroup-name {shell(pool)}"
    return f'aws eks update-nodegroup-config --cluster-name "$CLUSTER" {group}'

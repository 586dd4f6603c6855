"""The kinds of object that a plan is made from, and where the API server keeps them."""

from dataclasses import dataclass, replace

from rebalancer.cluster import karpenter, objects, pins, rbac, rollouts
from rebalancer.cluster.meta import Object
from rebalancer.cluster.pods import WirePod
from rebalancer.errors import InputError

DEFAULT_HOME = "kube-system"
AUTOSCALER_STATUS = "cluster-autoscaler-status"
MEMORY_NAME = "rebalancer-memory"
PAUSE_NAME = "rebalancer-pause"
LEASE_NAME = "rebalancer"
# Kubernetes itself supports 5,000 nodes and 150,000 pods.
MOST_NODES, MOST_OBJECTS = 20_000, 1_000_000


@dataclass(frozen=True, slots=True)
class Kind:
    kind: str
    api_version: str
    resource: str
    wire: type[Object]
    essential: bool = True  # safety rests on it: if it cannot be read, nothing moves
    namespace: str = ""  # with `only`, for a kind of which one object is read
    only: str = ""
    anywhere: bool = False  # it may be in other namespaces too
    opt_in: bool = False  # to a reader who may not list it, it is not installed

    @property
    def name(self) -> str:
        return self.only or self.kind

    @property
    def path(self) -> str:
        root = "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"
        return f"{root}{'/namespaces/' if self.namespace else ''}{self.namespace}/{self.resource}"

    @property
    def scopes(self) -> tuple["Kind", ...]:
        """Where to look, the widest first: a reader may have rights in one namespace alone."""
        return (replace(self, namespace=""), self) if self.anywhere else (self,)

    def may_be_in(self, namespace: str) -> bool:
        return self.anywhere or self.namespace in ("", namespace)

    @property
    def field_selector(self) -> str:
        return f"metadata.name={self.only}" if self.only else ""

    def check_count(self, count: int) -> None:
        if count > (most := MOST_NODES if self.kind == "Node" else MOST_OBJECTS):
            raise InputError(f"the cluster has over {most:,} {self.resource}, which is the limit")


def kinds(home: str = DEFAULT_HOME) -> tuple[Kind, ...]:
    """`home` is the namespace of our memory, pause switch and Lease."""
    storage, config_map = "storage.k8s.io/v1", ("ConfigMap", "v1", "configmaps", objects.ConfigMap)
    return (
        Kind("Pod", "v1", "pods", WirePod),
        Kind("Node", "v1", "nodes", objects.Node),
        Kind("Namespace", "v1", "namespaces", objects.Namespace),
        Kind("Deployment", "apps/v1", "deployments", objects.Deployment),
        Kind("ReplicaSet", "apps/v1", "replicasets", objects.PodOwner),
        Kind("StatefulSet", "apps/v1", "statefulsets", objects.PodOwner),
        Kind("DaemonSet", "apps/v1", "daemonsets", objects.PodOwner, essential=False),
        Kind(
            "ReplicationController", "v1", "replicationcontrollers", objects.ReplicationController
        ),
        Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", objects.Budget),
        Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers", objects.Hpa),
        Kind("Service", "v1", "services", objects.Service),
        Kind("ResourceQuota", "v1", "resourcequotas", objects.Quota),
        Kind("LimitRange", "v1", "limitranges", objects.LimitRange),
        Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", objects.Claim),
        Kind("PersistentVolume", "v1", "persistentvolumes", objects.PersistentVolume),
        Kind("CSINode", storage, "csinodes", objects.CsiNode),
        Kind("VolumeAttachment", storage, "volumeattachments", objects.VolumeAttachment),
        Kind("StorageClass", storage, "storageclasses", objects.StorageClass, essential=False),
        Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", objects.PriorityClass),
        Kind(
            "Scheduler",
            "config.openshift.io/v1",
            "schedulers",
            objects.OpenShiftScheduler,
            essential=False,
        ),
        _optional("Rollout", rollouts.API_VERSION, rollouts.Rollout),
        _optional("NodePool", karpenter.API_VERSION, karpenter.NodePool),
        _optional("NodeClaim", karpenter.API_VERSION, karpenter.NodeClaim),
        _optional("ClusterRoleBinding", rbac.API_VERSION, rbac.ClusterRoleBinding),
        Kind(
            *config_map,
            essential=False,
            namespace="kube-system",
            only=AUTOSCALER_STATUS,
            anywhere=True,
        ),
        Kind(*config_map, namespace=home, only=MEMORY_NAME),
        Kind(*config_map, namespace=home, only=PAUSE_NAME),
        Kind(
            pins.KIND,
            pins.API_VERSION,
            pins.RESOURCE,
            pins.PinSet,
            essential=False,
            only=pins.PINS_NAME,
            opt_in=True,
        ),
    )


def _optional(kind: str, api_version: str, wire: type[Object]) -> Kind:
    """A kind that most clusters have no use for, so its absence is not reported."""
    return Kind(kind, api_version, f"{kind.lower()}s", wire, essential=False, opt_in=True)

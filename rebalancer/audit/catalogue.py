"""Every kind of finding. Its id is stable; docs/audit.md is generated from this table."""

from collections.abc import Iterable
from dataclasses import dataclass

from rebalancer.audit.findings import Finding, Fix, Severity
from rebalancer.audit.proposals import Diagnosis, Proposal

INFO, WARNING, CRITICAL = Severity
CHECKS: dict[str, "Check"] = {}


@dataclass(frozen=True)
class Check:
    id: str
    severity: Severity
    when: str
    impact: str
    needs: tuple[str, ...] = ()  # kinds without which it would be guessing

    def __post_init__(self) -> None:
        CHECKS[self.id] = self

    def found(
        self,
        subject: str,
        summary: str,
        evidence: Iterable[str],
        *options: Proposal,
        cause: str = "",
        severity: Severity | None = None,
    ) -> Diagnosis:
        finding = Finding(
            self.id,
            severity or self.severity,
            subject,
            summary,
            (*evidence,),
            self.impact,
            Fix(""),
            cause=cause or self.when,
        )
        return Diagnosis(finding, [*options])


_OWNERS = ("Deployment", "ReplicaSet", "StatefulSet")

NO_NODE = Check(
    "daemonset-matches-no-node",
    INFO,
    "No node meets a DaemonSet's selector, affinity and tolerations",
    "It runs nowhere: it is either dead weight, or an agent that someone believes is running.",
    ("DaemonSet",),
)
GPU_AGENT = Check(
    "daemonset-gpu-without-gpus",
    WARNING,
    "A GPU device plugin or exporter runs on nodes that have no GPU",
    "Each of those nodes gives up a pod slot, and what the pod requests, for nothing.",
    ("DaemonSet",),
)
UNUSED_DRIVER = Check(
    "daemonset-unused-csi-driver",
    INFO,
    "A CSI node driver runs, and no volume, claim or pod uses it",
    "Every node runs a privileged pod that serves nothing.",
    ("DaemonSet", "CSINode", "PersistentVolume", "PersistentVolumeClaim", "StorageClass"),
)
OVERHEAD = Check(
    "daemonset-overhead",
    WARNING,
    "DaemonSets reserve 30% of a pool's CPU or memory, and 10% is not the provider's",
    "That share of every node is paid for before any workload runs, and it counts towards the "
    "50% at which the autoscaler keeps a node.",
    ("DaemonSet",),
)
HEMMED_IN = Check(
    "daemonset-hemmed-in",
    WARNING,
    "Its namespace's node selector, or OpenShift's default one, keeps a DaemonSet off some nodes",
    "Those nodes go without the agent: no logs, metrics or discovery come from them.",
    ("DaemonSet", "Namespace"),
)
SELECTS_NO_NODE = Check(
    "namespace-selector-matches-no-node",
    CRITICAL,
    "A namespace's node selector matches no node",
    "Every new pod there stays Pending, so the next restart is an outage.",
    ("Namespace",),
)
MALFORMED = Check(
    "namespace-annotation-malformed",
    CRITICAL,
    "A namespace's node selector or tolerations annotation cannot be parsed",
    "An API server that enforces the annotation refuses every new pod there.",
    ("Namespace",),
)
CONFLICT = Check(
    "namespace-selector-conflict",
    CRITICAL,
    "A workload and its namespace each select some nodes, but none in common",
    "The workload cannot replace a pod that it loses.",
    ("Namespace", *_OWNERS),
)
NOT_ENFORCED = Check(
    "namespace-annotation-not-enforced",
    WARNING,
    "A namespace sets a node selector or default tolerations, and no pod has been given them",
    "Its pods run wherever they like, while the annotation says otherwise.",
    ("Namespace", *_OWNERS),
)
UNTAINTED = Check(
    "dedicated-pool-without-taint",
    WARNING,
    "A namespace's selector sets nodes aside for it, and no taint keeps others off them",
    "Other pods can fill the only nodes that the namespace may use.",
    ("Namespace",),
)
UNTOLERATED = Check(
    "dedicated-pool-without-toleration",
    CRITICAL,
    "All the nodes that a namespace selects are tainted, and it has no default toleration",
    "A pod there that does not bring its own toleration stays Pending.",
    ("Namespace",),
)
HOMELESS = Check(
    "workload-has-no-node",
    CRITICAL,
    "No node meets a workload's selector, affinity, tolerations and volumes",
    "Its running pods are its last: each one that restarts or is evicted stays Pending.",
    _OWNERS,
)
PENDING = Check(
    "pod-pending",
    WARNING,
    "The scheduler finds no node for a pod, or a scheduling gate holds it",
    "Its workload runs short of what it asks for.",
)
APPS_ON_SYSTEM = Check(
    "apps-on-system-pool",
    WARNING,
    "Application pods run on a system pool, though there are other pools",
    "They compete with DNS and the other add-ons that the whole cluster depends on.",
)
SYSTEM_ON_APPS = Check(
    "system-pods-on-autoscaled-pool",
    WARNING,
    "kube-system pods run on an autoscaled application pool, though a system pool could hold them",
    "Each can keep an idle node alive, and is restarted whenever the pool shrinks.",
)
BLOCKED = Check(
    "scale-down-blocked",
    WARNING,
    "A node of an autoscaled pool is under 50% requested, and a pod or an annotation keeps it",
    "The autoscaler will not remove the node, however idle it is.",
    _OWNERS,
)
KARPENTER_BLOCKED = Check(
    "karpenter-blocked",
    WARNING,
    "A node of Karpenter's is drifted or under 50% requested, and a pod or a setting keeps it",
    "Karpenter will neither replace the node nor remove it, however old or idle it is.",
    _OWNERS,
)
AT_MINIMUM = Check(
    "pool-at-minimum",
    INFO,
    "A group's pods would fit on fewer nodes than its minimum",
    "The autoscaler keeps nodes that nothing needs.",
)
NEVER_ALLOWS = Check(
    "pdb-never-allows",
    CRITICAL,
    "A PDB allows no eviction even with every pod Ready",
    "Drains, node upgrades and scale-downs hang on its pods, or are forced past it.",
    _OWNERS,
)
OVERLAP = Check(
    "pdb-overlap",
    CRITICAL,
    "Two PDBs select the same pod",
    "The API server refuses to evict such a pod, whatever the budgets allow.",
)
SELECTS_NOTHING = Check(
    "pdb-selects-nothing",
    INFO,
    "A PDB selects no pod, and no workload that is scaled to zero",
    "It protects nothing. If its selector is a slip, the intended pods are unprotected.",
    _OWNERS,
)
ONE_NODE = Check(
    "replicas-on-one-node",
    WARNING,
    "All of a workload's replicas are on one node, though it could use others",
    "Losing that node takes the whole workload down.",
    _OWNERS,
)
ONE_ZONE = Check(
    "replicas-in-one-zone",
    INFO,
    "All of a workload's replicas are in one zone, though it could use others",
    "Losing that zone takes the whole workload down.",
    _OWNERS,
)
DETACHED_POD = Check(
    "detached-pod",
    WARNING,
    "A move has detached a pod from its ReplicaSet, and has not yet removed it",
    "It goes on serving, but no rollout updates it, and it blocks the drain of its node.",
)

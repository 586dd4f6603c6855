"""What each key of a policy means. The JSON Schema and docs/policy.md are made from this."""

from rebalancer.policy.schema import Protection

PAGE = """\
# Policy reference

<!-- Made by `python -m rebalancer.policy.reference > docs/policy.md`. -->

A policy is one YAML or JSON file, given with `--policy`. Write only what differs from the defaults.
[config/](../config) has the defaults, with comments, and a policy for each common job.

```yaml
scope:
  excludeNamespaces: [monitoring, "ci-*"]
goals:
  balance:
    start: 15
limits:
  perHour: 100
```

`rebalancer policy check FILE` validates one, and `rebalancer policy schema` prints a JSON Schema for
editors. `--policy` also takes a ConfigMap that holds the policy under `policy.yaml`, the chart's
values, and a [descheduler's policy](descheduler.md).

| Value | How to write it |
|-|-|
| duration | `90s`, `10m`, `1h30m`, `7d` |
| selector | As for kubectl, `app=web,tier in (a,b)`, or with `matchLabels` and `matchExpressions`. Quote one that starts with `!` |
| per cent | 0 to 100 |
| list | `[a, b]`; one item may stand alone |

A key with no value has its default. An unknown key, a key given twice and an empty file are errors.
"""  # noqa: E501

_TAINTS = {
    "onlyTaints": "Act on these taints only, each as key or key=value.",
    "ignoreTaints": "Never act on these taints.",
}

FIELDS: dict[str, dict[str, str]] = {
    "Policy": {
        "apiVersion": "The version of this format.",
        "kind": "What the file is.",
        "scope": "Which pods may move, and between which nodes.",
        "protections": "Which pods in scope are left alone.",
        "goals": "What moves are made for.",
        "profiles": "In place of goals: several sets of goals, each with its own scope.",
        "pools": "How nodes form pools, and what belongs on each.",
        "methods": "What may be done besides evicting.",
        "limits": "How many moves are made, and how fast.",
        "percentageOfNodesToScore": "The scheduler's setting of that name, if you have changed "
        "it. 0 is its default, under which it samples a cluster of over 100 nodes.",
        "schedulers": "How each scheduler other than the default scores nodes, by schedulerName. "
        "Pods of an unknown scheduler stay.",
        "usage": "How readings of real usage are taken and used.",
        "audit": "Settings of the audit command.",
        "stateNamespace": "The namespace of the Lease, the memory and the pause switch.",
    },
    "Scope": {
        "namespaces": "Only pods in these namespaces. Names may hold * and ?. Empty: all.",
        "excludeNamespaces": "No pods in these namespaces, even if listed above.",
        "namespaceSelector": "Only pods in namespaces with these labels.",
        "podSelector": "Only pods with these labels.",
        "nodeSelector": "Pods leave, and land on, only nodes with these labels.",
        "targetSelector": "Pods land only on nodes that have these labels too.",
        "ownerKinds": "Only pods whose direct owner is of these kinds. "
        "A Deployment's pods belong to a ReplicaSet.",
        "excludeOwnerKinds": "No pods whose direct owner is of these kinds.",
    },
    "Protections": {
        "lift": "Built-in protections to turn off. A PodDisruptionBudget always holds.",
        "minAge": "Younger pods stay.",
        "minReplicas": "Pods of a workload with fewer replicas stay.",
        "priorityBelow": "Only pods of lower priority go: a number, or a PriorityClass's name.",
        "claims": "Pods with a volume claim stay.",
        "storageClasses": "Pods with a claim of one of these storage classes stay.",
        "anyLocalStorage": "Pods with any emptyDir or hostPath stay, even one that is scratch.",
        "withoutBudget": "Pods that no PodDisruptionBudget selects stay.",
    },
    "Goals": {
        "drain": "Start a replacement for a pod whose PDB holds up someone else's drain. Goals "
        "rank in this order, and a move never harms one above its own.",
        "rules": "Move pods that break a hard scheduling rule.",
        "pending": "Make room for Pending pods that no autoscaler helps.",
        "preferences": "Move pods to nodes that they prefer.",
        "consolidate": "Free whole nodes for the cluster autoscaler, in pools in pack mode.",
        "apart": "Part the replicas of a workload.",
        "balance": "Even out the load, in pools in spread mode.",
        "retire": "Replace or remove pods by age, restarts or state.",
    },
    "GoalSettings": {
        "enabled": "Whether moves are made for this goal.",
        "windows": "When the goal may act. Empty: at any time.",
        "scope": "Narrows the scope of the profile and the policy.",
        "maxPerNode": "The most pods that this goal takes off one node in a run.",
    },
    "Window": {
        "cron": 'When the window opens, in five fields: "0 9 * * 1-5" is 09:00 on weekdays.',
        "duration": "How long it stays open.",
        "timeZone": "The IANA time zone of cron, such as Europe/Berlin.",
    },
    "Rules": _TAINTS
    | {
        "taints": "Leave nodes with a NoSchedule taint that the pod does not tolerate. Cordons, "
        "and the taints of Kubernetes and the autoscalers, are no reason to leave.",
        "nodeAffinity": "Leave nodes that fail the pod's node selector or required node affinity.",
        "namespaceSelector": "Leave nodes that fail the node selector of the pod's namespace.",
        "podAffinity": "Mend required pod affinity.",
        "podAntiAffinity": "Mend required pod anti-affinity.",
        "spread": "Mend DoNotSchedule topology spread constraints.",
        "poolRules": "Apply pools.rules.",
    },
    "Preferences": _TAINTS
    | {
        "nodeAffinity": "Move to nodes that score higher on the pod's preferred node affinity.",
        "podAffinity": "Move beside the pods of other workloads that the pod prefers.",
        "softTaints": "Leave nodes with a PreferNoSchedule taint that the pod does not tolerate.",
    },
    "Consolidate": {
        "ceiling": "The most CPU and memory that may be requested on the kept nodes, together.",
        "below": "Free only nodes whose requests are at or under all of these, by resource.",
        "moreThanNodes": "Act only when more than this many nodes are that empty.",
        "resources": "Gather only the pods that request one of these, such as nvidia.com/gpu.",
    },
    "Apart": {
        "fairShare": "No node keeps more of a workload than replicas / usable nodes, rounded up.",
        "softAntiAffinity": "Mend preferred pod anti-affinity.",
        "softSpread": "Mend ScheduleAnyway topology spread constraints.",
    },
    "Balance": {
        "start": "Start when a node is more than this many points from its pool's mean load.",
        "stop": "Go on until nodes are within this many points. At most start.",
        "thresholds": "In place of start and stop: move from hot nodes to cold ones, "
        "with all nodes in scope as one group.",
        "source": "What load is: requests, metrics.k8s.io, or usage.prometheus. "
        "Requests always decide what fits.",
    },
    "Thresholds": {
        "low": "A node is cold at or under all of these shares of allocatable, by resource. "
        "A Prometheus reading is named query.",
        "high": "A node is hot over any of these. Name the same resources as in low.",
        "relative": "Read low and high as points below and above the mean.",
        "moreThanNodes": "Act only when more than this many nodes are cold.",
    },
    "Retire": {"rules": "A pod that meets any rule is retired. With none, nothing is."},
    "RetireRule": {
        "scope": "Narrows the goal's scope. A pod in it must pass every test that is set; "
        "in a list, one match is enough.",
        "olderThan": "The pod was created longer ago than this.",
        "restarts": "Its containers have restarted at least this many times in all.",
        "states": "Its phase, such as Failed, or a well-known reason, such as CrashLoopBackOff.",
        "reasons": "Any reason that the pod or a container reports, such as OutOfcpu.",
        "exitCodes": "A container has ended with one of these.",
        "conditions": "The pod has one of these conditions.",
        "initContainers": "Count init containers in restarts, states, reasons and exit codes.",
        "ephemeralContainers": "Count ephemeral containers in states and reasons.",
    },
    "PodCondition": {
        "type": "The condition's type, such as Ready.",
        "status": "Its status.",
        "reason": "Its reason, such as PodCompleted.",
        "olderThan": "It last changed at least this long ago.",
    },
    "Profile": {
        "name": "Unique among the profiles.",
        "scope": "Narrows the policy's scope.",
        "protections": "In place of the policy's protections, as a whole.",
        "goals": "This profile's goals. Each is on unless it is turned off.",
    },
    "Pools": {
        "label": "A node label that names its pool, ahead of the providers' labels.",
        "mode": "Forces one mode on every pool. Unset: it follows the autoscaler's status.",
        "settings": "Settings of single pools.",
        "rules": "Which namespaces belong on which nodes.",
        "currency": "The ISO 4217 code of the prices in `settings`. Estimated prices are in US "
        "dollars, so with another currency give every pool a price.",
    },
    "PoolSettings": {
        "name": "The pool's name, as the plan shows it.",
        "groups": "The autoscaler's names for its node groups, if they cannot be matched.",
        "minNodes": "Says that the pool is autoscaled, down to this size.",
        "mode": "Forces its mode.",
        "price": "What one node costs an hour. Unset: an estimate from its size.",
    },
    "PoolRule": {
        "nodes": "The nodes that the rule is about.",
        "only": "No other namespaces belong on these nodes.",
        "homeOf": "These namespaces belong on these nodes, and nowhere else.",
        "podSelector": "Only pods with these labels count as being of those namespaces.",
    },
    "Methods": {
        "surge": "Start the replacement first wherever a workload allows it.",
        "steer": "Put a PreferNoSchedule taint, for a while, on nodes that pods are leaving.",
        "handOver": "Add temporary PodDisruptionBudgets, so that the autoscaler may drain "
        "replicated kube-system pods.",
        "pin": "Choose a replacement's node with a pin, if pins are installed.",
    },
    "Limits": {
        "moves": "The most moves in a run. For each cap, 0 allows none and unset allows any.",
        "perNode": "The most pods taken off one node in a run.",
        "perNamespace": "The most pods of one namespace moved in a run.",
        "perHour": "The most moves in an hour, over all runs.",
        "perNodePerHour": "The most pods taken off one node in an hour.",
        "perNamespacePerHour": "The most pods of one namespace moved in an hour.",
        "inFlight": "The most moves at once whose new pod is not Ready yet. "
        "Three times as many may be under way in all. "
        "Unset: 20, or a tenth of the nodes if that is more.",
        "deadline": "A run starts no move after this long.",
        "failures": "This many failed moves stop a run.",
        "startTimeout": "The least time that a new pod is given to become Ready.",
        "soak": "How long a workload's first replacement in a run must stay Ready, with no "
        "restart, before it is trusted. The annotation rebalancer/soak sets it for one workload.",
        "gracePeriodSeconds": "The grace period of an evicted pod. Unset: its own.",
    },
    "UsageSettings": {
        "memoryCeiling": "Where the metrics API exists, no pod goes to a node whose real memory "
        "use would then pass this, or has no fresh reading. 100 turns this off.",
        "sustain": "How long a node must read hot before a pod leaves it.",
        "maxAge": "Older readings are stale. A node without a reading never counts as idle.",
        "prometheus": "Where balance reads load when its source is prometheus.",
    },
    "Prometheus": {
        "url": "The server's address, such as http://prometheus.monitoring:9090.",
        "query": "PromQL that gives one sample from 0 to 1 for each node.",
        "nodeLabel": "The label of a sample that names its node.",
        "tokenFile": "A file that holds a bearer token for the server.",
        "caFile": "A PEM file of the certificate authorities to trust, in place of the system's.",
    },
    "Audit": {"silence": "Findings to leave out, each as ID or ID:SUBJECT. May hold * and ?."},
}

LIFTS = {
    Protection.ANNOTATED: "Pods with `safe-to-evict: false`, `do-not-disrupt` or the like.",
    Protection.LOCAL_DATA: "Pods that keep data on their node. That data is lost.",
    Protection.STATEFUL: "StatefulSet pods and users of a volume claim, for any goal.",
    Protection.SINGLETON: "Lone replicas that may mind a second copy, to even out load.",
    Protection.DRIFT: "Pods whose replacement would run another image. The move deploys it.",
    Protection.SYSTEM: "kube-system and system-critical pods, for any goal.",
    Protection.OWNER: "Running pods of Jobs and operators.",
    Protection.DAEMON_SET: "DaemonSet pods, only to retire them.",
    Protection.BARE: "Failed pods with no owner, only to retire them.",
    Protection.ROLLOUT: "Pods of a workload that is being rolled out.",
    Protection.BACKOFF: "Pods of a workload that was moved lately, or whose last move failed.",
    Protection.SHORT: "Ready pods of a workload that is short of them.",
    Protection.YOUNG: "Pods under `minAge`.",
    Protection.SELF: "The rebalancer's own pods.",
    Protection.DOWNTIME: "A lone replica that cannot surge. It is down until it is replaced.",
}

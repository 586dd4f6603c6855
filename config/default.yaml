# What the rebalancer does with no policy file. Copy only the keys that you change.
# docs/policy.md describes every key. Check a policy with: rebalancer policy check FILE
apiVersion: rebalancer/v1
kind: Policy

# Which pods may move. Empty means all.
scope:
  namespaces: []          # may hold * and ?, as in "team-*"
  excludeNamespaces: []
  namespaceSelector: ""   # selectors are written as for kubectl: app=web,tier in (a,b)
  podSelector: ""
  nodeSelector: ""        # pods leave, and land on, these nodes only
  targetSelector: ""      # narrows the landings further
  ownerKinds: []          # of the direct owner, such as ReplicaSet
  excludeOwnerKinds: []

# Jobs, pods with local data, workloads in a rollout and more are protected already.
# `rebalancer plan` names the protection that holds a pod, and how to lift it.
protections:
  lift: []                # a PodDisruptionBudget can never be lifted
  minAge: 5m
  minReplicas: 0
  priorityBelow: null     # a number, or the name of a PriorityClass
  claims: false           # protect every pod with a volume claim
  storageClasses: []      # or only those with a claim of these classes
  anyLocalStorage: false  # count scratch emptyDirs and read-only hostPaths too
  withoutBudget: false    # protect pods that no PodDisruptionBudget selects

# In order of rank: a move never harms a goal above its own.
# Each goal also takes `scope`, `windows` and `maxPerNode`.
goals:
  drain:                  # pods whose PDB holds up the drain of their node
    enabled: true
  rules:                  # pods that break a hard scheduling rule
    enabled: true
    taints: true
    onlyTaints: []        # key, or key=value
    ignoreTaints: []
    nodeAffinity: true    # and the node selector
    namespaceSelector: true
    podAffinity: true
    podAntiAffinity: true
    spread: true
    poolRules: true
  pending:                # pods that wait for room which the cluster has, but in pieces
    enabled: true
  preferences:            # such as back to spot once there is room
    enabled: true
    nodeAffinity: true
    podAffinity: true
    softTaints: false     # leave PreferNoSchedule taints that the pod does not tolerate
    onlyTaints: []
    ignoreTaints: []
  consolidate:            # only in pools that the autoscaler can shrink
    enabled: true
    ceiling: 85           # per cent of CPU and memory, over the nodes that are kept
    below: {}             # free only nodes at or under these, such as {cpu: 40}
    moreThanNodes: 0
    resources: []         # gather only the pods that request these
  apart:                  # replicas of one workload
    enabled: true
    fairShare: true
    softAntiAffinity: true
    softSpread: true
  balance:                # only in pools that are not being packed
    enabled: true
    start: 10             # points from the pool's mean load
    stop: 5
    thresholds: null      # in place of start and stop: {low: {cpu: 20}, high: {cpu: 70}}
    source: requests      # or metrics, or prometheus
  retire:                 # by age, restarts or state; see retire.yaml
    enabled: true
    rules: []

# In place of `goals`: several sets of goals, each with its own scope and protections.
profiles: []

pools:
  label: ""               # names a node's pool, ahead of the providers' labels
  mode: null              # spread, pack or repair; null follows the autoscaler's status
  settings: []            # such as {name: batch, minNodes: 2, price: 0.19}
  rules: []               # see aks-system-pool.yaml
  currency: USD           # of the prices in settings

methods:
  surge: true             # start the replacement first wherever a workload allows it
  steer: true             # soft-taint the nodes that pods are leaving
  handOver: true          # temporary PDBs, so that the autoscaler may drain kube-system pods
  pin: true               # choose the node with a pin, if pins are installed

# For a cap, null allows any number and 0 allows none.
limits:
  moves: null             # in one run
  perNode: null
  perNamespace: null
  perHour: null           # over all runs
  perNodePerHour: null
  perNamespacePerHour: null
  inFlight: null          # null is 20, or a tenth of the nodes if that is more
  deadline: 30m
  failures: 3             # this many failed moves stop a run
  startTimeout: 2m        # the least wait for a new pod
  soak: 1m                # for a workload's first new pod to stay Ready before it is trusted
  gracePeriodSeconds: null  # null is the pod's own

# Other schedulers, such as {bin-packer: MostAllocated}. Pods of an unknown one stay.
schedulers: {}
percentageOfNodesToScore: 0  # as in the scheduler's own configuration; 0 is its default

usage:
  memoryCeiling: 90       # no pod goes where real memory use would then pass this per cent
  sustain: 10m            # how long a node must read hot
  maxAge: 5m              # older readings are stale
  prometheus: null        # see real-usage.yaml

audit:
  silence: []             # ID, or ID:SUBJECT

stateNamespace: kube-system  # of the Lease, the memory and the pause switch

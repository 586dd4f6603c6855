"""The policy file. `Policy()` is the default, and is what runs when there is no file."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rebalancer.cluster.kinds import DEFAULT_HOME
from rebalancer.policy.values import Duration, Query

Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Names = tuple[str, ...]


class Goal(StrEnum):
    """The goals that have a section in the policy."""

    DRAIN = "drain"
    RULES = "rules"
    PENDING = "pending"
    PREFERENCES = "preferences"
    CONSOLIDATE = "consolidate"
    APART = "apart"
    BALANCE = "balance"
    RETIRE = "retire"


class Mode(StrEnum):
    SPREAD = "spread"
    PACK = "pack"
    REPAIR = "repair"


class Protection(StrEnum):
    """What `protections.lift`, or the rebalancer/allow annotation, can lift."""

    ANNOTATED = "annotated"
    LOCAL_DATA = "local-data"
    STATEFUL = "stateful"
    SINGLETON = "singleton"
    DRIFT = "drift"
    SYSTEM = "system"
    OWNER = "owner"  # Jobs and operators
    DAEMON_SET = "daemon-set"  # only to retire a pod
    BARE = "bare"  # only to retire a pod
    ROLLOUT = "rollout"
    BACKOFF = "backoff"
    SHORT = "short"
    YOUNG = "young"
    SELF = "self"
    DOWNTIME = "downtime"


class Scoring(StrEnum):
    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"


class Section(Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    pass


class Scope(Section, frozen=True):
    """Which pods may move. Namespace names may hold * and ?."""

    namespaces: Names = ()
    exclude_namespaces: Names = ()
    namespace_selector: Query = Query()
    pod_selector: Query = Query()
    node_selector: Query = Query()  # pods leave, and land on, these nodes only
    target_selector: Query = Query()  # narrows the landings further
    owner_kinds: Names = ()  # of the direct owner
    exclude_owner_kinds: Names = ()


class Protections(Section, frozen=True):
    lift: tuple[Protection, ...] = ()
    min_age: Duration = Duration(minutes=5)
    min_replicas: Count = 0
    priority_below: int | str | None = None  # a number, or the name of a PriorityClass
    claims: bool = False  # protect every pod with a volume claim
    storage_classes: Names = ()  # or only those with a claim of these classes
    any_local_storage: bool = False  # count scratch emptyDirs and read-only hostPaths too
    without_budget: bool = False  # protect pods that no PDB selects


class Window(Section, frozen=True):
    cron: str
    duration: Duration
    time_zone: str = "UTC"


class GoalSettings(Section, frozen=True):
    enabled: bool = True
    windows: tuple[Window, ...] = ()  # none: at any time
    scope: Scope = Scope()
    max_per_node: Count | None = None  # moves off one node in a run


class Rules(GoalSettings, frozen=True):
    taints: bool = True
    only_taints: Names = ()  # key, or key=value
    ignore_taints: Names = ()
    node_affinity: bool = True  # and the node selector
    namespace_selector: bool = True
    pod_affinity: bool = True
    pod_anti_affinity: bool = True
    spread: bool = True
    pool_rules: bool = True


class Preferences(GoalSettings, frozen=True):
    node_affinity: bool = True
    pod_affinity: bool = True
    soft_taints: bool = False  # leave PreferNoSchedule taints that the pod does not tolerate
    only_taints: Names = ()
    ignore_taints: Names = ()


class Consolidate(GoalSettings, frozen=True):
    ceiling: Percent = 85  # of CPU and memory, over the nodes that are kept
    below: dict[str, Percent] = {}  # free only nodes whose requests are at or under these
    more_than_nodes: Count = 0  # and only when more than this many are
    resources: Names = ()  # gather only the pods that request these, such as nvidia.com/gpu


class Apart(GoalSettings, frozen=True):
    fair_share: bool = True
    soft_anti_affinity: bool = True
    soft_spread: bool = True


class Thresholds(Section, frozen=True):
    """In per cent of allocatable, by resource; "query" names a Prometheus reading."""

    low: dict[str, Percent]  # a node is cold at or under all of these
    high: dict[str, Percent]  # and hot over any of these
    relative: bool = False  # they are distances below and above the mean
    more_than_nodes: Count = 0  # act only when more than this many nodes are cold


class Balance(GoalSettings, frozen=True):
    start: Percent = 10  # points from the pool's mean
    stop: Percent = 5
    thresholds: Thresholds | None = None  # in place of start and stop
    source: Literal["requests", "metrics", "prometheus"] = "requests"


class PodCondition(Section, frozen=True):
    type: str = ""
    status: Literal["", "True", "False", "Unknown"] = ""
    reason: str = ""
    older_than: Duration | None = None


class RetireRule(Section, frozen=True):
    """A pod is retired if it passes every test that is set. In a list, one match is enough."""

    scope: Scope = Scope()
    older_than: Duration | None = None
    restarts: Positive | None = None  # at least this many
    states: Names = ()  # a phase, or the pod's or a container's reason
    reasons: Names = ()  # the pod's or a container's reason
    exit_codes: tuple[int, ...] = ()
    conditions: tuple[PodCondition, ...] = ()
    init_containers: bool = False
    ephemeral_containers: bool = False


class Retire(GoalSettings, frozen=True):
    rules: tuple[RetireRule, ...] = ()


class Goals(Section, frozen=True):
    drain: GoalSettings = GoalSettings()
    rules: Rules = Rules()
    pending: GoalSettings = GoalSettings()
    preferences: Preferences = Preferences()
    consolidate: Consolidate = Consolidate()
    apart: Apart = Apart()
    balance: Balance = Balance()
    retire: Retire = Retire()


class Profile(Section, frozen=True):
    name: str
    scope: Scope = Scope()  # within the policy's own
    protections: Protections | None = None  # None: the policy's
    goals: Goals = Goals()


class PoolSettings(Section, frozen=True):
    name: str
    groups: Names = ()  # the autoscaler's names for it
    min_nodes: Count | None = None  # says that it is autoscaled, down to this size
    mode: Mode | None = None
    price: Annotated[float, Meta(ge=0)] | None = None  # of one node, an hour


class PoolRule(Section, frozen=True):
    """Pods are matched by namespace and, if given, by label."""

    nodes: Query
    only: Names = ()  # no other namespaces belong on these nodes
    home_of: Names = ()  # these namespaces belong on these nodes, and nowhere else
    pod_selector: Query = Query()


class Pools(Section, frozen=True):
    label: str = ""  # names a node's pool, ahead of the providers' labels
    mode: Mode | None = None  # for every pool; None: from the autoscaler's status
    settings: tuple[PoolSettings, ...] = ()
    rules: tuple[PoolRule, ...] = ()
    currency: Annotated[str, Meta(pattern="^[A-Z]{3}$")] = "USD"  # of the prices in `settings`


class Methods(Section, frozen=True):
    surge: bool = True
    steer: bool = True
    hand_over: bool = True
    pin: bool = True  # counts only where pins are installed


class Limits(Section, frozen=True):
    moves: Count | None = None  # in a run
    per_node: Count | None = None
    per_namespace: Count | None = None
    per_hour: Count | None = None  # over all runs
    per_node_per_hour: Count | None = None
    per_namespace_per_hour: Count | None = None
    in_flight: Positive | None = None  # None: 20, or a tenth of the nodes if that is more
    deadline: Duration = Duration(minutes=30)
    failures: Positive = 3  # this many stop a run
    start_timeout: Duration = Duration(minutes=2)  # the least wait for a new pod
    soak: Duration = Duration(seconds=60)  # for a workload's first new pod to stay Ready
    grace_period_seconds: Count | None = None  # None: the pod's own


class Prometheus(Section, frozen=True):
    url: str
    query: str  # one sample from 0 to 1 for each node
    node_label: str = "instance"
    token_file: str = ""
    ca_file: str = ""


class UsageSettings(Section, frozen=True):
    memory_ceiling: Percent = 90  # no pod goes where real memory use would then pass this
    sustain: Duration = Duration(minutes=10)  # how long a node must read hot
    max_age: Duration = Duration(minutes=5)  # older readings are stale
    prometheus: Prometheus | None = None


class Audit(Section, frozen=True):
    silence: Names = ()  # ID, or ID:SUBJECT; may hold * and ?


class Policy(Section, frozen=True):
    api_version: Literal["rebalancer/v1"] = "rebalancer/v1"
    kind: Literal["Policy"] = "Policy"
    scope: Scope = Scope()
    protections: Protections = Protections()
    goals: Goals = Goals()
    profiles: tuple[Profile, ...] = ()  # in place of `goals`
    pools: Pools = Pools()
    methods: Methods = Methods()
    limits: Limits = Limits()
    schedulers: dict[str, Scoring] = {}  # by schedulerName
    percentage_of_nodes_to_score: Annotated[int, Meta(ge=0, le=100)] = 0
    usage: UsageSettings = UsageSettings()
    audit: Audit = Audit()
    state_namespace: str = DEFAULT_HOME  # of the Lease, the memory and the pause switch

    @property
    def effective_profiles(self) -> tuple[Profile, ...]:
        return self.profiles or (Profile("default", goals=self.goals),)

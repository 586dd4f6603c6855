import copy
import json
from pathlib import Path

import pytest
import yaml

from rebalancer.errors import InputError
from rebalancer.policy.convert import plain
from rebalancer.policy.load import dump_policy, load_policy
from rebalancer.policy.schema import Goal, Mode
from testbed.descheduler import descheduler_policy, profile

EVERY_FIELD = yaml.safe_load((Path(__file__).parent / "every-field.yaml").read_text())
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 60}}
HIGH = {"thresholds": {"cpu": 20}}
CRITICAL = 2_000_000_000


def load(*documents):
    loaded = load_policy(yaml.safe_dump_all(documents).encode(), "old.yaml")
    assert load_policy(dump_policy(loaded.policy).encode(), "new.yaml") == (loaded.policy, [])
    return loaded


def imported(**plugins):
    return load(descheduler_policy(profile(**plugins)))


def switched_on(goals):
    """Such as {"rules.taints", "balance"}."""
    found = set()
    for name, goal in plain(goals, defaults=True).items():
        if goal.pop("enabled") and goal.get("rules", True):
            found |= {f"{name}.{key}" for key, value in goal.items() if value is True} or {name}
    return found


@pytest.mark.parametrize(
    ("strategy", "args", "on"),
    [
        ("RemoveDuplicates", None, {"apart.fairShare"}),
        ("LowNodeUtilization", LOW, {"balance"}),
        ("HighNodeUtilization", HIGH, {"consolidate"}),
        ("RemovePodsViolatingTopologySpreadConstraint", {}, {"rules.spread"}),
        (
            "RemovePodsViolatingTopologySpreadConstraint",
            {"constraints": ["ScheduleAnyway"]},
            {"apart.softSpread"},
        ),
        (
            "RemovePodsViolatingNodeAffinity",
            {"nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]},
            {"rules.nodeAffinity"},
        ),
        (
            "RemovePodsViolatingNodeAffinity",
            {"nodeAffinityType": ["preferredDuringSchedulingIgnoredDuringExecution"]},
            {"preferences.nodeAffinity"},
        ),
        ("RemovePodsViolatingNodeTaints", {}, {"rules.taints"}),
        (
            "RemovePodsViolatingNodeTaints",
            {"includePreferNoSchedule": True},
            {"rules.taints", "preferences.softTaints"},
        ),
        ("RemovePodsViolatingInterPodAntiAffinity", {}, {"rules.podAntiAffinity"}),
        ("RemovePodsHavingTooManyRestarts", {"podRestartThreshold": 5}, {"retire"}),
        ("RemoveFailedPods", {}, {"retire"}),
        ("PodLifeTime", {"maxPodLifeTimeSeconds": 60}, {"retire"}),
        ("DefaultEvictor", {}, set()),
        # The descheduler matches nothing with these, and an empty list would match everything.
        ("RemoveDuplicates", {"namespaces": {"include": ["team-*"]}}, set()),
        ("RemovePodsViolatingNodeTaints", {"includedTaints": []}, set()),
        ("RemovePodsViolatingNodeTaints", {"includedTaints": ["a=b:NoSchedule"]}, set()),
        ("PodLifeTime", {"states": ["Running"], "ownerKinds": {"include": ["Deployment"]}}, set()),
    ],
)
def test_only_what_the_old_policy_did_is_on(strategy, args, on):
    assert switched_on(imported(**{strategy: args}).policy.goals) == on


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path


@pytest.mark.parametrize("path", list(leaves(EVERY_FIELD))[2:], ids=lambda p: ".".join(map(str, p)))
def test_no_field_is_dropped_silently(path):
    """Without the field the result differs, or else a note names it."""
    without = parent = copy.deepcopy(EVERY_FIELD)
    for key in path[:-1]:
        parent = parent[key]
    del parent[path[-1]]
    policy, notes = load_policy(json.dumps(EVERY_FIELD).encode(), "with")
    try:
        matters = load_policy(json.dumps(without).encode(), "without").policy != policy
    except InputError:
        matters = True
    named = {note.partition(": ")[0].rpartition(".")[2] for note in notes}
    assert matters or named & set(path[-3:])


def test_each_argument_lands_on_its_own_setting():
    policy = load(EVERY_FIELD).policy
    first = policy.profiles[0]
    assert plain(policy.scope) == {"nodeSelector": "role=worker"}
    assert plain(policy.limits) == {
        "moves": 50,
        "perNode": 3,
        "perNamespace": 4,
        "gracePeriodSeconds": 20,
    }
    assert plain(policy.usage.prometheus) == {
        "url": "http://prometheus.monitoring:9090",
        "query": "node:busy",
    }
    assert plain(first.scope) == {
        "namespaceSelector": "!frozen",
        "podSelector": "movable=yes",
        "targetSelector": "disk=ssd",
    }
    assert plain(first.goals.balance) == {
        "scope": {"excludeNamespaces": ["vault"]},
        "maxPerNode": 2,
        "source": "prometheus",
        "thresholds": {
            "low": {"query": 30},
            "high": {"query": 70},
            "relative": True,
            "moreThanNodes": 1,
        },
    }
    assert plain(first.goals.consolidate) == {
        "scope": {"excludeNamespaces": ["training"]},
        "below": {"nvidia.com/gpu": 25},
        "moreThanNodes": 2,
        "resources": ["nvidia.com/gpu"],
    }
    assert plain(first.goals.retire.rules[1]) == {
        "scope": {
            "excludeNamespaces": ["forensics"],
            "podSelector": "tier=cron",
            "excludeOwnerKinds": ["Job"],
        },
        "olderThan": "10m",
        "states": ["Failed"],
        "reasons": ["OutOfcpu"],
        "exitCodes": [137],
        "initContainers": True,
    }


def test_strategies_of_one_goal_keep_their_own_scopes():
    found = {
        (switch, getattr(each.goals, switch.partition(".")[0]).scope.namespaces)
        for each in load(EVERY_FIELD).policy.profiles
        for switch in switched_on(each.goals)
        if "." in switch
    }
    assert found == {
        ("rules.spread", ("shop",)),
        ("apart.softSpread", ("shop",)),
        ("apart.fairShare", ()),
        ("rules.nodeAffinity", ("search",)),
        ("preferences.nodeAffinity", ("search",)),
        ("rules.taints", ("mail",)),
        ("preferences.softTaints", ("mail",)),
        ("rules.podAntiAffinity", ("cache",)),
    }


def test_a_named_owner_kind_is_unprotected_for_that_strategy_alone():
    jobs = {"maxPodLifeTimeSeconds": 60, "ownerKinds": {"include": ["Job"]}}
    moving, retiring = imported(RemovePodsViolatingNodeTaints={}, PodLifeTime=jobs).policy.profiles
    assert (switched_on(moving.goals), moving.protections.lift) == ({"rules.taints"}, ())
    assert (switched_on(retiring.goals), retiring.protections.lift) == ({"retire"}, ("owner",))


@pytest.mark.parametrize(
    ("old_flag", "listed"),
    [
        ("evictLocalStoragePods", {"defaultDisabled": ["PodsWithLocalStorage"]}),
        ("evictDaemonSetPods", {"defaultDisabled": ["DaemonSetPods"]}),
        ("evictSystemCriticalPods", {"defaultDisabled": ["SystemCriticalPods"]}),
        ("evictFailedBarePods", {"defaultDisabled": ["FailedBarePods"]}),
        ("ignorePvcPods", {"extraEnabled": ["PodsWithPVC"]}),
        ("ignorePodsWithoutPDB", {"extraEnabled": ["PodsWithoutPDB"]}),
    ],
)
def test_an_old_flag_means_the_same_as_its_protection(old_flag, listed):
    old, new, neither = (
        imported(DefaultEvictor=args, RemoveDuplicates={}).policy.protections
        for args in ({old_flag: True}, {"podProtections": listed}, {old_flag: False})
    )
    assert old == new != neither
    assert plain(neither) == {"priorityBelow": CRITICAL, "anyLocalStorage": True}


@pytest.mark.parametrize(
    ("plugins", "mode"),
    [
        ({"LowNodeUtilization": LOW}, Mode.SPREAD),
        ({"HighNodeUtilization": HIGH}, Mode.PACK),
        ({"LowNodeUtilization": LOW, "HighNodeUtilization": HIGH}, None),
    ],
)
def test_the_strategy_sets_the_mode_and_no_pod_is_handed_over(plugins, mode):
    policy = imported(**plugins).policy
    assert policy.pools.mode is mode
    assert not (policy.goals.consolidate.enabled and policy.methods.hand_over)


OLD = descheduler_policy(profile(RemoveDuplicates={}), maxNoOfPodsToEvictTotal=0)
BODY = {key: value for key, value in OLD.items() if key not in ("apiVersion", "kind")}
CONFIG_MAP = {"kind": "ConfigMap", "metadata": {}, "data": {"policy.yaml": yaml.safe_dump(OLD)}}


@pytest.mark.parametrize(
    "documents",
    [
        pytest.param([BODY], id="headless"),
        pytest.param([CONFIG_MAP], id="config-map"),
        pytest.param([{"kind": "List", "items": [CONFIG_MAP]}], id="list"),
        pytest.param([{"kind": "CronJob", "metadata": {}}, None, CONFIG_MAP], id="helm-template"),
        pytest.param([{"kind": "Deployment", "deschedulerPolicy": BODY}], id="helm-values"),
        pytest.param([{"descheduler": {"deschedulerPolicy": BODY}}], id="subchart"),
    ],
)
def test_any_wrapping_gives_the_same_policy(documents):
    policy = load(*documents).policy
    assert policy == load(OLD).policy and policy.limits.moves == 0


def test_helm_values_without_profiles_get_the_charts():
    values = {"schedule": "0 * * * *", "cmdOptions": {"dry-run": None}}
    policy, notes = load(values | {"deschedulerPolicy": {"maxNoOfPodsToEvictPerNode": 2}})
    assert switched_on(policy.goals) == {
        *("rules.taints", "rules.nodeAffinity", "rules.podAntiAffinity", "rules.spread"),
        *("apart.fairShare", "balance", "retire"),
    }
    assert policy.limits.per_node == 2 and policy.protections.claims
    named = [note.partition(": ")[0] for note in notes]
    assert named[:3] == ["cmdOptions.dry-run", "cmdOptions, schedule", "deschedulerPolicy"]


def edited(plugins=None, **more):
    return descheduler_policy(profile(RemoveDuplicates={}) | {"plugins": plugins or {}}, **more)


@pytest.mark.parametrize(
    ("document", "note"),
    [
        (edited(), "pluginConfig[RemoveDuplicates].args: left out"),
        (edited(), "profiles: no strategy is enabled"),
        (edited(maxNoOfPodsToEvictPerNodes=1), "did you mean maxNoOfPodsToEvictPerNode?"),
        (edited({"preEvictionFilter": {}}), "plugins.preEvictionFilter: left out"),
        (edited({"balance": {"disabled": ["X"]}}), "plugins.balance.disabled: left out"),
        (edited({"balance": {"enabled": ["Homemade"]}}), "'Homemade' is left out"),
        (edited({"sort": {"enabled": ["X"]}}), "plugins.sort.enabled: 'X' is left out"),
        (edited(metricsCollector={"enabled": True}), "metricsCollector: not needed"),
        (edited(metricsProviders=[{"source": "Prometheus"}]), "metricsProviders[0]: left out"),
    ],
)
def test_what_did_nothing_is_named_and_stays_off(document, note):
    policy, notes = load(document)
    assert any(note in line for line in notes)
    assert not any(getattr(policy.goals, goal).enabled for goal in Goal)


def only(**plugins):
    return descheduler_policy(profile(**plugins))


QUERIED = {
    "thresholds": {"MetricResource": 20},
    "targetThresholds": {"MetricResource": 60},
    "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": "busy"}},
}
MIXED = {"ignorePvcPods": True, "podProtections": {"extraEnabled": ["PodsWithoutPDB"]}}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"apiVersion": "descheduler/v2", "strategies": {}}, "cannot be imported"),
        (only(RemoveDuplicates={"namespace": {}}), "unknown key; did you mean namespaces?"),
        (only(PodLifeTime={}), "would retire every pod"),
        (only(PodLifetime={}), "did you mean PodLifeTime?"),
        (only(RemovePodsHavingTooManyRestarts={}), "podRestartThreshold: is required"),
        (only(LowNodeUtilization=LOW | {"thresholds": {"cpu": 70}}), "is above high"),
        (only(LowNodeUtilization=QUERIED), "metricsProviders: has no Prometheus"),
        (only(DefaultEvictor=MIXED), "keep one form"),
        (only(DefaultEvictor={"priorityThreshold": {"value": 1, "name": "a"}}), "keep one"),
        (edited({"deschedule": {"enabled": ["RemoveDuplicates"]}}), "list it under balance"),
        (edited({"deschedule": {"enabled": ["RemoveFailedPods"]}}), "to pluginConfig"),
        (edited({"filter": {"enabled": ["Homemade"]}}), "cannot tell which pods"),
        ({"deschedulerPolicy": {"nodeSelector": "{{ .Values.x }}"}}, "helm template"),
        ({"deschedulerPolicy": None}, "give the ConfigMap"),
    ],
)
def test_refusals(document, message):
    with pytest.raises(InputError) as error:
        load(document)
    assert message in str(error.value)


def old_values(strategies, **more):
    return {"deschedulerPolicy": {"strategies": strategies} | more}


def test_old_strategies_give_what_their_profile_gives():
    apps, loads = {"namespaces": {"exclude": ["apps"]}}, "nodeResourceUtilizationThresholds"
    params = {
        "LowNodeUtilization": apps | {loads: LOW},
        "RemoveDuplicates": {"removeDuplicates": {"excludeOwnerKinds": ["Job"]}, "nodeFit": True},
        "RemovePodsViolatingTopologySpreadConstraint": {"includeSoftConstraints": True},
        "PodLifeTime": apps
        | {"podLifeTime": {"maxPodLifeTimeSeconds": 60, "podStatusPhases": ["Pending"]}},
    }
    strategies = {
        name: {"enabled": True, "params": given | {"thresholdPriority": 9}}
        for name, given in params.items()
    }
    old = {"apiVersion": "descheduler/v1alpha1", "ignorePvcPods": True, "strategies": strategies}
    strategies["RemoveFailedPods"] = {"enabled": False}
    new = profile(
        "default",
        DefaultEvictor={"ignorePvcPods": True, "priorityThreshold": {"value": 9}},
        LowNodeUtilization=LOW | {"evictableNamespaces": apps["namespaces"]},
        RemoveDuplicates={"excludeOwnerKinds": ["Job"]},
        RemovePodsViolatingTopologySpreadConstraint={
            "constraints": ["DoNotSchedule", "ScheduleAnyway"]
        },
        PodLifeTime=apps | {"maxPodLifeTimeSeconds": 60, "states": ["Pending"]},
    )
    assert load(old).policy == load(descheduler_policy(new)).policy


def test_old_values_turn_on_only_what_they_name():
    thresholds = {"nodeResourceUtilizationThresholds": {"thresholds": {"cpu": 30}}}
    strategies = {
        "RemoveDuplicates": {"enabled": False},
        "LowNodeUtilization": {"params": thresholds},
    }
    policy, notes = load(old_values(strategies, maxNoOfPodsToEvictPerNode=2))
    assert switched_on(policy.goals) == {"balance"}
    assert policy.goals.balance.thresholds.low == {"cpu": 30, "memory": 20, "pods": 20}
    assert (policy.protections.lift, policy.limits.per_node) == ((), 2)
    assert any("RemovePodsViolatingNodeTaints" in note and "stay off" in note for note in notes)


CHART_POLICY = {"profiles": [profile(LowNodeUtilization=LOW)], "maxNoOfPodsToEvictTotal": 3}
VALUES = {"deschedulerPolicy": CHART_POLICY}


def flux(chart="descheduler", version="0.33.0", **spec):
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": "release"},
        "spec": {"chart": {"spec": {"chart": chart, "version": version}}} | spec,
    }


def argo(*others, source=None, **helm):
    own = (source or {"chart": "descheduler"}) | {"helm": helm}
    spec = {"sources": [*others, own]} if others else {"source": own}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {},
        "spec": spec,
    }


def openshift(*profiles, **spec):
    return {
        "apiVersion": "operator.openshift.io/v1",
        "kind": "KubeDescheduler",
        "metadata": {"name": "cluster"},
        "spec": {"profiles": list(profiles), "logLevel": "Normal"} | spec,
    }


FROM_MAP = [{"kind": "ConfigMap", "name": "base"}]
BASE = {"deschedulerPolicy": CHART_POLICY | {"maxNoOfPodsToEvictTotal": 99}}
MAP = {"kind": "ConfigMap", "metadata": {"name": "base"}, "data": {"values.yaml": json.dumps(BASE)}}
TOTAL = {"name": "deschedulerPolicy.maxNoOfPodsToEvictTotal", "value": "3"}
RELEASES = {
    "flux": [flux("redis", valuesFrom=FROM_MAP), flux(values=VALUES)],
    "flux-list": [{"kind": "List", "items": [flux(values=VALUES)]}],
    "flux-values-from": [
        flux(valuesFrom=FROM_MAP, values={"deschedulerPolicy": {"maxNoOfPodsToEvictTotal": 3}}),
        MAP,
    ],
    "argo-text": [argo({"chart": "redis"}, values=yaml.safe_dump(VALUES))],
    "argo-object-wins": [argo(values="deschedulerPolicy: {nodeSelector: a}", valuesObject=VALUES)],
    "argo-parameters": [argo(valuesObject=BASE, parameters=[TOTAL, {"name": "args[0]"}])],
    "argo-umbrella": [argo(source={"path": "addons"}, valuesObject={"descheduler": VALUES})],
}


@pytest.mark.parametrize("documents", RELEASES.values(), ids=RELEASES)
def test_a_release_gives_what_its_values_give(documents):
    assert load(*documents).policy == load(VALUES).policy


def test_a_release_without_values_gets_the_defaults_of_its_charts_version():
    new, old = load(flux()).policy, load(flux(version="0.27.1")).policy
    assert new == load(argo()).policy == load({"deschedulerPolicy": {}}).policy
    assert new.goals == old.goals
    assert (new.protections.lift, old.protections.lift) == (("local-data",), ())


def test_a_release_of_our_own_chart_gives_its_policy():
    assert (
        load(flux("rebalancer", values={"policy": {"limits": {"moves": 4}}})).policy.limits.moves
        == 4
    )


@pytest.mark.parametrize(
    ("name", "on"),
    [
        ("AffinityAndTaints", {"rules.nodeAffinity", "rules.taints", "rules.podAntiAffinity"}),
        ("TopologyAndDuplicates", {"rules.spread", "apart.fairShare"}),
        ("SoftTopologyAndDuplicates", {"rules.spread", "apart.fairShare", "apart.softSpread"}),
        ("LifecycleAndUtilization", {"balance", "retire"}),
        ("LongLifecycle", {"balance", "retire"}),
        ("CompactAndScale", {"consolidate"}),
    ],
)
def test_each_profile_of_openshift(name, on):
    policy, notes = load(openshift(name))
    assert switched_on(policy.goals) == on
    assert any(rule.older_than for rule in policy.goals.retire.rules) == name.startswith("Life")
    assert policy.protections.claims and policy.protections.any_local_storage
    assert {"kube-system", "openshift-*"} <= set(policy.scope.exclude_namespaces)
    assert any("Predictive only reported" in note for note in notes)


def test_the_customizations_of_openshift():
    custom = {
        "podLifetime": "48h0m0s",
        "thresholdPriorityClassName": "high",
        "namespaces": {"included": ["shop"]},
        "devLowNodeUtilizationThresholds": "High",
        "devEnableSoftTainter": False,
    }
    names = ("LifecycleAndUtilization", "EvictPodsWithPVC", "EvictPodsWithLocalStorage")
    limits = {"total": 7, "node": 2}
    policy, _ = load(openshift(*names, profileCustomizations=custom, evictionLimits=limits))
    assert policy.goals.retire.rules[0].older_than.days == 2
    assert policy.goals.balance.thresholds.high == {"cpu": 70, "memory": 70, "pods": 70}
    guards = policy.protections
    assert (guards.priority_below, guards.claims, guards.lift) == ("high", False, ("local-data",))
    assert (policy.scope.namespaces, policy.limits.moves, policy.limits.per_node) == (
        ("shop",),
        7,
        2,
    )


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (old_values({}, **CHART_POLICY), "unclear what ran"),
        (old_values({}) | {"deschedulerPolicyAPIVersion": "descheduler/v1alpha2"}, "unclear"),
        (old_values({"PodLifetime": {"enabled": True}}), "did you mean PodLifeTime"),
        (
            old_values({"RemoveDuplicates": {"params": {"namespace": {}}}}),
            "did you mean namespaces",
        ),
        (old_values(["RemoveDuplicates"]), "expected a mapping"),
        (flux("redis"), "holds no policy"),
        (flux(valuesFrom=FROM_MAP), "not a ConfigMap in this file"),
        (flux(values={"deschedulerPolicy": {"nodeSelector": "${POOL}"}}), "variable"),
        (argo(valueFiles=["prod.yaml"]), "valueFiles"),
        (argo(source={"path": "apps/descheduler"}), "files of its repository"),
        (argo(parameters=[{"name": "deschedulerPolicy.profiles[0].name"}]), "cannot apply"),
        (openshift("KubeVirtRelieveAndMigrate"), "virtual machines"),
        (openshift("AffinityAndTaint"), "did you mean AffinityAndTaints"),
        (openshift("LongLifecycle", profileCustomizations={"namespace": {}}), "unknown key"),
        (
            openshift("LongLifecycle", profileCustomizations={"devActualUtilizationProfile": "x"}),
            "operator's ConfigMap",
        ),
    ],
)
def test_what_cannot_be_known_is_refused(document, message):
    with pytest.raises(InputError, match=message):
        load(document)

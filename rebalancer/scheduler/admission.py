"""The pod that would replace a live one: its owner's template, webhooks' work, and admission."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.structs import replace

from rebalancer.cluster.objects import Limit
from rebalancer.cluster.pods import Pod, larger_of
from rebalancer.cluster.podspec import (
    Affinity,
    Container,
    PodAffinity,
    PodSpec,
    PodTerm,
    Resources,
    Toleration,
)
from rebalancer.cluster.quantities import nanos
from rebalancer.cluster.selectors import Labels, LabelSelector, Requirement
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workload
from rebalancer.scheduler.creation import creation_refusal
from rebalancer.scheduler.replacement import Replacement

NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
OPENSHIFT_NODE_SELECTOR = "openshift.io/node-selector"
DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"
TOLERATIONS_WHITELIST = "scheduler.alpha.kubernetes.io/tolerationsWhitelist"
REVISION = "controller-revision-hash"


@dataclass(frozen=True, slots=True)
class NamespaceRules:
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    whitelist: tuple[Toleration, ...] = ()
    limits: tuple[Limit, ...] = ()
    broken: str = ""  # admission refuses every pod of a namespace whose annotation it cannot read


class Admission:
    def __init__(self, snapshot: Snapshot, unenforced: frozenset[str] = frozenset()) -> None:
        """`unenforced` are the namespaces whose annotations the API server is known to ignore."""
        self._snapshot = snapshot
        self._unenforced = unenforced
        self._rules: dict[str, NamespaceRules] = {}

    def rules(self, namespace: str) -> NamespaceRules:
        if (rules := self._rules.get(namespace)) is None:
            rules = self._rules[namespace] = self._read_rules(namespace)
        return rules

    def replacement(self, pod: Pod, workload: Workload) -> Replacement:
        controller, spec, labels = workload.controller, pod.spec, pod.labels
        if controller and controller.spec.template.spec.containers:
            template = controller.spec.template
            spec = _rebuild(template.spec, pod, current=_is_current(pod, workload))
            if not template.metadata.labels.items() <= labels.items():
                labels = labels | template.metadata.labels
        spec, refused = self.admit(pod.namespace, spec)
        if spec.affinity and spec.affinity is not pod.spec.affinity:
            spec = replace(spec, affinity=_with_label_keys(spec.affinity, labels))
        if spec is not pod.spec and spec == pod.spec:
            spec = pod.spec  # it has its sums worked out already
        spreads = controller and workload.controller_kind != "DaemonSet"
        selector = controller.selector if controller and spreads else ()
        return Replacement(pod.namespace, labels, spec, selector, refused, pod.annotations)

    def admit(self, namespace: str, spec: PodSpec) -> tuple[PodSpec, str]:
        """The spec as it would be stored, and why it would be refused, if it would."""
        rules = self.rules(namespace)
        refused = rules.broken or creation_refusal(self._snapshot, namespace, spec)
        if rules.node_selector and namespace not in self._unenforced:
            own = spec.node_selector or {}
            for key, value in rules.node_selector.items():
                if own.get(key, value) != value:
                    refused = f"it selects {key}={own[key]}, and its namespace {key}={value}"
            spec = replace(spec, node_selector=rules.node_selector | own)
        if rules.tolerations and namespace not in self._unenforced:
            spec = replace(spec, tolerations=_union(spec.tolerations, rules.tolerations))
        for toleration in spec.tolerations if rules.whitelist else ():
            if not any(_covers(allowed, toleration) for allowed in rules.whitelist):
                refused = f"its namespace's whitelist lacks its toleration of {toleration.key!r}"
        if rules.limits:
            spec = replace(
                spec,
                containers=tuple(_with_limits(c, rules.limits) for c in spec.containers),
                init_containers=tuple(_with_limits(c, rules.limits) for c in spec.init_containers),
            )
            refused = _out_of_range(spec, rules.limits) or refused
        return spec, refused

    @cached_property
    def _limits(self) -> dict[str, tuple[Limit, ...]]:
        found: dict[str, tuple[Limit, ...]] = {}
        for (namespace, _), limit_range in sorted(self._snapshot.limit_ranges.items()):
            found[namespace] = found.get(namespace, ()) + (limit_range.spec.limits or ())
        return found

    def _read_rules(self, name: str) -> NamespaceRules:
        namespace, openshift = self._snapshot.namespaces.get(name), self._snapshot.openshift
        annotations = namespace.metadata.annotations if namespace else {}
        default = openshift.spec.default_node_selector if openshift else ""
        text = annotations.get(NODE_SELECTOR, annotations.get(OPENSHIFT_NODE_SELECTOR, default))
        try:
            pairs = [pair.split("=") for pair in text.split(",")] if text.strip() else []
            selector = {key.strip(): value.strip() for key, value in pairs}
            tolerations, whitelist = (
                msgspec.json.decode(annotations.get(key) or "[]", type=tuple[Toleration, ...])
                for key in (DEFAULT_TOLERATIONS, TOLERATIONS_WHITELIST)
            )
        except (ValueError, RecursionError):
            return NamespaceRules(broken=f"namespace {name} has a malformed scheduling annotation")
        if namespace and namespace.metadata.deletion_timestamp:
            return NamespaceRules(broken=f"namespace {name} is being deleted")
        return NamespaceRules(selector, tolerations, whitelist, self._limits.get(name, ()))


def _is_current(pod: Pod, workload: Workload) -> bool:
    """Whether the pod came from today's template, so that any difference is a webhook's work."""
    if workload.controller_kind == "StatefulSet" and workload.controller:
        return pod.labels.get(REVISION, "") == workload.controller.status.update_revision
    # These make a new controller for each template, and never edit one.
    return workload.deployment is not None or workload.kind in ("Rollout", "DeploymentConfig")


def _rebuild(template: PodSpec, pod: Pod, *, current: bool) -> PodSpec:
    live = pod.spec
    if template == live:
        return live
    resized_by_vpa = "vpaUpdates" in pod.annotations

    def merged(own: tuple[Container, ...], seen: tuple[Container, ...]) -> tuple[Container, ...]:
        remaining = {container.name: container for container in own}
        result = []
        for container in seen:
            if (origin := remaining.pop(container.name, None)) and not resized_by_vpa:
                # A resize in place is lost with the pod; a webhook's change is not. Allow for both.
                resources = _larger(origin.resources, container.resources)
                container = container if current else _defaulted(origin, template.host_network)
                container = replace(container, resources=resources)
            result.append(container)
        return (*result, *(_defaulted(c, template.host_network) for c in remaining.values()))

    spec = replace(
        live,
        node_name=template.node_name,
        scheduling_gates=template.scheduling_gates,
        containers=merged(template.containers, live.containers),
        init_containers=merged(template.init_containers, live.init_containers),
    )
    if current:
        spec.node_selector = (live.node_selector or {}) | (template.node_selector or {}) or None
        spec.tolerations = _union(live.tolerations, template.tolerations)
        spec.affinity = live.affinity or template.affinity
        spec.topology_spread_constraints = (
            live.topology_spread_constraints or template.topology_spread_constraints
        )
        return spec
    automatic = tuple(t for t in live.tolerations if t.key.startswith("node.kubernetes.io/"))
    spec.node_selector, spec.affinity = template.node_selector, template.affinity
    spec.tolerations = _union(template.tolerations, automatic)
    spec.topology_spread_constraints = template.topology_spread_constraints
    if template.scheduler_name != "default-scheduler":
        spec.scheduler_name = template.scheduler_name
    return spec


def _larger(template: Resources, live: Resources) -> Resources:
    requests = template.limits | template.requests
    if requests == live.requests and template.limits == live.limits:
        return live
    return Resources(larger_of(requests, live.requests), larger_of(template.limits, live.limits))


def _defaulted(container: Container, host_network: bool) -> Container:
    """Pods, unlike templates, get requests from limits, and host ports on the host's network."""
    own = container.resources
    ports = container.ports
    if host_network:
        ports = tuple(replace(p, host_port=p.host_port or p.container_port) for p in ports)
    return replace(
        container, resources=Resources(own.limits | own.requests, own.limits), ports=ports
    )


def _with_limits(container: Container, limits: tuple[Limit, ...]) -> Container:
    requests, caps = container.resources.requests, container.resources.limits
    for limit in limits:
        if limit.type == "Container":
            requests, caps = limit.default_request | requests, limit.default | caps
    return replace(container, resources=Resources(requests, caps))


def _out_of_range(spec: PodSpec, limits: tuple[Limit, ...]) -> str:
    containers = [
        (
            {r: nanos(q) for r, q in own.requests.items()},
            {r: nanos(q) for r, q in own.limits.items()},
        )
        for own in (container.resources for container in spec.containers + spec.init_containers)
    ]
    if any(asked.get(r, 0) > cap for asked, caps in containers for r, cap in caps.items()):
        return "a LimitRange's default limit is below what it requests"
    asked, caps = (
        {r: units * (10**6 if r == "cpu" else 10**9) for r, units in spec.total(side).items()}
        for side in ("requests", "limits")
    )
    subjects = {"Container": containers, "Pod": [(asked, caps)]}
    for limit in limits:
        for asked, caps in subjects.get(limit.type, []):
            for resource, least in limit.min.items():
                if asked.get(resource, 0) < nanos(least):
                    return f"a LimitRange needs a {resource} request of at least {least}"
            for resource, most in limit.max.items():
                if resource not in caps or caps[resource] > nanos(most):
                    return f"a LimitRange needs a {resource} limit of at most {most}"
            for resource, ratio in limit.max_limit_request_ratio.items():
                allowed = asked.get(resource, 0) * nanos(ratio)
                if resource not in caps or caps[resource] * 10**9 > allowed:
                    return f"a LimitRange keeps a {resource} limit within {ratio} times the request"
    return ""


def _union(first: tuple[Toleration, ...], second: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    return first + tuple(toleration for toleration in second if toleration not in first)


def _covers(allowed: Toleration, toleration: Toleration) -> bool:
    if allowed.key not in ("", toleration.key) or allowed.effect not in ("", toleration.effect):
        return False
    exact = toleration.operator != "Exists" and allowed.value == toleration.value
    return allowed.operator == "Exists" or exact


def label_key_requirements(
    labels: Labels, same: tuple[str, ...], different: tuple[str, ...] = ()
) -> tuple[Requirement, ...]:
    """What `matchLabelKeys` and `mismatchLabelKeys` add to a selector."""
    return tuple(
        Requirement(key, operator, (labels[key],))
        for operator, keys in (("In", same), ("NotIn", different))
        for key in keys
        if key in labels
    )


def _with_label_keys(affinity: Affinity, labels: Labels) -> Affinity:
    def narrowed(term: PodTerm) -> PodTerm:
        extra = label_key_requirements(labels, term.match_label_keys, term.mismatch_label_keys)
        if not (extra and (own := term.label_selector)):
            return term
        selector = LabelSelector(own.match_labels, own.match_expressions + extra)
        return replace(term, label_selector=selector)

    def side(rules: PodAffinity | None) -> PodAffinity | None:
        return rules and PodAffinity(
            tuple(map(narrowed, rules.required)),
            tuple(
                replace(choice, pod_affinity_term=narrowed(choice.pod_affinity_term))
                for choice in rules.preferred
            ),
        )

    return Affinity(
        affinity.node_affinity, side(affinity.pod_affinity), side(affinity.pod_anti_affinity)
    )

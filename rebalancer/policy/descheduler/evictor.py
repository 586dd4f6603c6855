"""DefaultEvictor's arguments, as a scope and protections."""

from rebalancer.policy.descheduler.fields import Evictor
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.schema import Protection, Protections, Scope
from rebalancer.policy.values import Query

SYSTEM_CRITICAL = 2_000_000_000
ALWAYS_FITS = "not needed: a pod moves only if its replacement is predicted to fit"


def evictor_scope(args: Evictor, place: Place) -> Scope:
    if args.node_fit is not None:
        (place / "nodeFit").note(ALWAYS_FITS)
    if args.node_selector and not args.node_fit:
        (place / "nodeSelector").note("left out: it had no effect without nodeFit")
    return Scope(
        namespace_selector=args.namespace_label_selector,
        pod_selector=args.label_selector,
        target_selector=args.node_selector if args.node_fit else Query(),
    )


def evictor_protections(args: Evictor, place: Place) -> Protections:
    listed = args.pod_protections
    lifts = {
        Protection.LOCAL_DATA: ("PodsWithLocalStorage", args.evict_local_storage_pods),
        Protection.SYSTEM: ("SystemCriticalPods", args.evict_system_critical_pods),
        Protection.DAEMON_SET: ("DaemonSetPods", args.evict_daemon_set_pods),
        Protection.BARE: ("FailedBarePods", args.evict_failed_bare_pods),
    }
    old_flags = [flag for _, flag in lifts.values()]
    old_flags += [args.ignore_pvc_pods, args.ignore_pods_without_pdb]
    if any(old_flags) and (listed.default_disabled or listed.extra_enabled):
        raise (place / "podProtections").fault(
            "the descheduler refuses it beside the older evict* and ignore* flags; keep one form"
        )
    lift = tuple(
        ours for ours, (name, on) in lifts.items() if on or name in listed.default_disabled
    )
    if Protection.LOCAL_DATA in lift:
        place.note(
            "pods with local storage may move, as before, and lose its data; "
            "take local-data out of protections.lift to move only those whose storage is scratch"
        )
    if Protection.DAEMON_SET in lift:
        place.note("DaemonSet pods may be retired but not moved: they would come straight back")
    if "PodsWithResourceClaims" in listed.extra_enabled:
        (place / "podProtections.extraEnabled").note(
            "PodsWithResourceClaims is not needed: pods with such claims never move"
        )
    if args.no_eviction_policy:
        (place / "noEvictionPolicy").note(
            "not needed: the prefer-no-eviction annotation always protects, as under Mandatory"
        )

    claims = args.ignore_pvc_pods or "PodsWithPVC" in listed.extra_enabled
    classes = tuple(entry.name for entry in listed.config.claims.protected_storage_classes)
    if classes and not claims:
        (place / "podProtections.config").note("left out: it had no effect without PodsWithPVC")
    return Protections(
        lift=lift,
        min_age=Protections().min_age if args.min_pod_age is None else args.min_pod_age,
        min_replicas=args.min_replicas,
        priority_below=_priority(args, Protection.SYSTEM in lift, place / "priorityThreshold"),
        claims=claims and not classes,
        storage_classes=classes if claims else (),
        any_local_storage=Protection.LOCAL_DATA not in lift,
        without_budget=args.ignore_pods_without_pdb or "PodsWithoutPDB" in listed.extra_enabled,
    )


def _priority(args: Evictor, critical_may_go: bool, place: Place) -> int | str | None:
    value, name = args.priority_threshold.value, args.priority_threshold.name
    if value is None and not name:
        return None if critical_may_go else SYSTEM_CRITICAL
    if value is not None and name:
        raise place.fault("has both value and name; keep one")
    if critical_may_go:
        place.note(
            "kept, though the descheduler ignored it once system-critical pods could go; "
            "remove protections.priorityBelow to move pods of any priority"
        )
    return name if value is None else min(value, SYSTEM_CRITICAL)

"""Finds what `explain` was asked about, or says what was probably meant."""

from rebalancer.audit.proposals import Target
from rebalancer.cluster.snapshot import Key, Snapshot
from rebalancer.errors import InputError
from rebalancer.policy.convert import nearest
from rebalancer.words import some

_SHORT_NAMES = {
    "Pod": "po",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "Rollout": "ro",
    "Node": "no",
}
_KINDS = {
    spelling: kind
    for kind, short in _SHORT_NAMES.items()
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}


def resolve(snapshot: Snapshot, target: str, namespace: str) -> Target:
    """Takes KIND/NAME, and NAMESPACE/KIND/NAME as reports print it."""
    parts = target.strip().split("/")
    if len(parts) == 3 and namespace in ("", parts[0]):
        namespace = parts.pop(0)
    kind = _KINDS.get(parts[0].lower().removesuffix(".apps").removesuffix(".argoproj.io"))
    if len(parts) != 2 or not kind or not parts[1]:
        forms = ", ".join(f"{kind.lower()}/NAME" for kind in _SHORT_NAMES)
        meant = _of_any_kind(snapshot, parts[-1])
        raise InputError(f"cannot explain {target[:300]!r}: {meant or f'give one of {forms}'}")
    name, keys = parts[1], _keys(snapshot, kind)
    namespace = "" if kind == "Node" else namespace
    homes = sorted(home for home, own in keys if own == name)
    if namespace in homes:
        return namespace, kind, name
    if len(homes) == 1 and not namespace:
        return homes[0], kind, name
    if homes and not namespace:
        raise InputError(f"{kind.lower()}/{name} is in namespaces {some(homes)}: pick one with -n")
    where = f" in namespace {namespace}" if namespace else ""
    if kind in snapshot.missing:
        advice = f"the input holds no {kind}s"
    elif homes:
        advice = f"did you mean -n {homes[0]}?"
    else:
        names = {own for home, own in keys if namespace in ("", home)}
        near = min((own for own in names if own.startswith(name)), default=None)
        advice = "" if near else _of_any_kind(snapshot, name)
        if not advice:
            near = near or nearest(name, sorted(names))
            listing = f"kubectl get {kind.lower()}s{'' if kind == 'Node' else ' -A'} lists them"
            advice = f"did you mean {kind.lower()}/{near}?" if near else listing
    raise InputError(f"there is no {kind.lower()} {name[:300]!r}{where}; {advice}")


def _keys(snapshot: Snapshot, kind: str) -> list[Key]:
    match kind:
        case "Node":
            return [("", name) for name in snapshot.nodes]
        case "Pod":
            return list(snapshot.pods)
        case "Deployment":
            return list(snapshot.deployments)
        case "Rollout":
            return list(snapshot.rollouts)
    return list(snapshot.stateful_sets)


def _of_any_kind(snapshot: Snapshot, name: str) -> str:
    for kind in _SHORT_NAMES:
        if any(own == name for _, own in _keys(snapshot, kind)):
            return f"did you mean {kind.lower()}/{name}?"
    return ""

"""What our credentials may do. A method that they may not use is turned off, with a note."""

from datetime import timedelta

from msgspec.structs import replace

from rebalancer.cluster.memory import PinFault
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api
from rebalancer.executor.session import Session
from rebalancer.kube.client import ApiError, OutcomeUnknown
from rebalancer.planner.plan import Method, MoveSummary

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_LOST = {
    "surge": "No replacement can be started first, so lone replicas stay",
    "steer": "Nodes cannot be tainted, so no pod is steered",
    "hand_over": "No temporary PodDisruptionBudget can be added",
    "pin": "Pins do not work, so pods are steered with taints and tries",
}


def turn_off(session: Session, method: str, why: object) -> None:
    """`method` is a field of the policy's `Methods`."""
    if getattr(session.policy.methods, method):
        methods = replace(session.policy.methods, **{method: False})
        session.policy = replace(session.policy, methods=methods)
        session.note(f"{_LOST[method]}: {why}")


def turn_off_pins(session: Session, why: object, lasting: timedelta = timedelta(hours=1)) -> None:
    """For this run, and for those that start within that time."""
    if session.policy.methods.pin:
        fault = PinFault(str(why), session.now() + lasting)
        session.memory.edit(lambda memory: replace(memory, pin_fault=fault))
    turn_off(session, "pin", why)


async def is_allowed(api: Api, verb: str, resource: str, namespace: str = "") -> bool:
    kind, _, part = resource.partition("/")
    asked = {"verb": verb, "resource": kind, "subresource": part, "namespace": namespace}
    reply = await api.write("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})
    return bool(reply["status"]["allowed"])


class Rights:
    """Asks once, and only about what a move needs."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._answers: dict[tuple[str, str, str], bool] = {}

    async def may_evict(self, namespace: str) -> bool:
        return await self._allowed("create", "pods/eviction", namespace)

    async def check_methods(self, move: MoveSummary) -> None:
        session, surge = self._session, move.method is Method.SURGE
        if surge and not await self._allowed("patch", "pods", move.namespace):
            turn_off(session, "surge", _missing("patch pods"))
        if move.steer and not await self._allowed("patch", "nodes"):
            turn_off(session, "steer", _missing("patch nodes"))
        if move.pinned and not await self._allowed("patch", "pods/status", move.namespace):
            turn_off_pins(session, _missing("patch pods/status"))

    async def check_plan(self, moves: list[MoveSummary]) -> None:
        """Before the first move, so that no node is half emptied for want of a right."""
        for move in moves:
            await self.check_methods(move)
        namespaces = sorted({move.namespace for move in moves})
        if namespaces and not any([await self.may_evict(name) for name in namespaces]):
            raise ClusterError(no_eviction(namespaces[0]))

    async def _allowed(self, verb: str, resource: str, namespace: str = "") -> bool:
        if namespace and await self._allowed(verb, resource):
            return True
        if (key := (verb, resource, namespace)) not in self._answers:
            try:
                self._answers[key] = await is_allowed(self._session.api, *key)
            except (ApiError, OutcomeUnknown):
                self._answers[key] = True  # the write itself will tell
        return self._answers[key]


def no_eviction(namespace: str) -> str:
    return _missing(f"create pods/eviction in namespace {namespace}")


def _missing(right: str) -> str:
    return f"missing permission to {right}; grant it in a role (see docs/access.md)"

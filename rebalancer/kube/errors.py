"""What can go wrong with a request, each as one line that names the cause and the fix."""

from dataclasses import dataclass

import msgspec

from rebalancer.errors import ClusterError


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(msgspec.Struct):
    causes: list[Cause] | None = None


class _Status(msgspec.Struct):
    reason: str = ""
    message: str = ""
    details: _Details | None = None


def one_line(text: str, limit: int = 400) -> str:
    """Text from elsewhere, made safe to show in a terminal."""
    printable = "".join(char if char.isprintable() else " " for char in text[: limit * 4])
    return " ".join(printable.split())[:limit]


class ApiError(ClusterError):
    """The API server answered, and the answer was no."""

    def __init__(
        self, request: str, status: int, body: bytes = b"", retry_after: float | None = None
    ) -> None:
        try:
            reply = msgspec.json.decode(body, type=_Status)
        except (ValueError, RecursionError):
            # Load shedding and load balancers answer in plain text.
            reply = _Status(message=body.decode(errors="replace"))
        self.status = status
        self.reason = reply.reason
        self.message = one_line(reply.message)
        self.causes = tuple(reply.details.causes or ()) if reply.details else ()
        self.retry_after = retry_after
        super().__init__(self._describe(request))

    @property
    def by_disruption_budget(self) -> bool:
        """Tells a PodDisruptionBudget's 429 from the server shedding load."""
        return self.status == 429 and (
            any(cause.reason == "DisruptionBudget" for cause in self.causes)
            or "disruption budget" in self.message
        )

    def _describe(self, request: str) -> str:
        if self.status == 401:
            return "the API server rejected the credentials (401): log in again, or renew the token"
        if self.status == 403 and " cannot " in self.message:
            return f"missing permission: {self.message}; grant it in a role (see docs/access.md)"
        return f"{request} failed with {self.status}: {self.message or 'no reason given'}"


class Unreachable(ClusterError):
    """No complete answer came to a read."""


class OutcomeUnknown(ClusterError):
    """A write may or may not have taken effect: read the object to find out."""

"""Watches a replacement from its binding until it is trusted."""

from collections.abc import Callable
from dataclasses import replace

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import Template
from rebalancer.executor.drift import image_drift
from rebalancer.executor.health import Symptom, Trouble, lateness, relapse, start_trouble
from rebalancer.executor.messages import with_pod_message
from rebalancer.executor.session import Session


class Probation:
    def __init__(
        self,
        session: Session,
        old: Pod,
        new: Pod,
        template: Template | None,
        on_ready: Callable[[], None] = lambda: None,
    ) -> None:
        self._session, self._live, self._on_ready = session, session.live, on_ready
        self._old, self._template = old, template
        self._first_ready: Pod | None = None
        self._compared: dict[str, str] = {}
        self._examined: Pod | None = None
        self.pod = new  # as it was last seen
        self.trouble: Trouble | None = None
        self.drift = ""
        self._live.claimed.add(new.uid)
        self._live.on_trial.add(new.uid)

    def has_lasted(self, seconds: float) -> bool:
        """As of the last `examine`, it has been Ready for that long, with no restart."""
        current = self._live.pod(self.pod) is self._examined
        return current and not self.trouble and self._live.ready_for(self.pod) >= seconds

    def acquit(self) -> None:
        self._live.on_trial.discard(self.pod.uid)

    async def examine(self) -> None:
        """Brings `trouble` and `drift` up to date."""
        now = self._live.pod(self.pod)
        if self.trouble or (now and now is self._examined):
            return
        if not now or now.deleting:
            self.trouble = Trouble(Symptom.DELETED, "its replacement was deleted")
            return
        self.pod = self._examined = now
        if now.phase == "Succeeded":
            return
        if self._first_ready:
            await self._fail(relapse(now, self._first_ready))
        else:
            await self._fail(start_trouble(now))
        if now.ready and not (self._first_ready or self.trouble):
            self._first_ready = now
            self._on_ready()
        if self._template and not self.drift and now.image_ids != self._compared:
            self._compared = now.image_ids
            self.drift = await image_drift(self._session, self._template, self._old, now)

    async def time_out(self) -> str:
        """Gives up on it, and says why."""
        if not self.trouble:
            await self._fail(lateness(self.pod))
        assert self.trouble
        return self.trouble.why

    async def _fail(self, trouble: Trouble | None) -> None:
        if trouble:
            why = await with_pod_message(self._session, trouble.why, self.pod)
            self.trouble = replace(trouble, why=why)

"""A policy that follows its file, and stays as it was while the file is broken."""

from collections.abc import Callable
from pathlib import Path

import structlog

from rebalancer.errors import InputError
from rebalancer.policy.schema import Policy

log = structlog.get_logger()


class PolicyFile:
    def __init__(self, path: Path | None, load: Callable[[], tuple[Policy, list[str]]]) -> None:
        # A pipe can be read only once.
        self._path = path if path and path.is_file() else None
        self._load = load
        self._loaded = self._seen = self._stamp()
        self.policy = self._read()
        self.valid = True

    def refresh(self) -> bool:
        """Whether the policy has changed. A file is read once two calls have found it the same."""
        earlier, self._seen = self._seen, self._stamp()
        if self._seen != earlier or self._seen == self._loaded:
            return False
        self._loaded = self._seen
        try:
            policy = self._read()
        except InputError as error:
            self.valid = False
            log.error("keeping the previous policy", error=str(error))
            return False
        changed = policy != self.policy
        self.policy, self.valid = policy, True
        log.info("policy reloaded", changed=changed)
        return changed

    def _read(self) -> Policy:
        policy, notes = self._load()
        for note in notes:
            log.warning("policy", note=note)
        return policy

    def _stamp(self) -> tuple[int, ...]:
        """Follows links: a mounted ConfigMap changes by the swap of one."""
        try:
            status = self._path.stat() if self._path else None
        except OSError:
            return ()
        return (status.st_ino, status.st_ctime_ns, status.st_size) if status else ()

"""What `pins install`, `check` and `uninstall` found. Encoded as JSON, this is their output."""

from rebalancer.planner.plan import Data


class Check(Data, frozen=True):
    name: str
    works: bool | None  # None: these credentials cannot tell
    detail: str


class PinsResult(Data, frozen=True):
    installed: bool
    changes: list[str]
    checks: list[Check]
    exit_code: int  # 1 if a check failed
    api_version: str = "rebalancer/v1"
    kind: str = "Pins"

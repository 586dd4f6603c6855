"""The table of findings in docs/audit.md: `python -m rebalancer.audit.reference docs/audit.md`."""

import re
import sys
from pathlib import Path

from rebalancer.audit.catalogue import CHECKS

_TABLE = re.compile(r"^\| Id \|.*\n(?:\|.*\n)*", re.MULTILINE)


def with_current_table(page: str) -> str:
    rows = ["| Id | Severity | Raised when | What it wastes or risks |", "|---|---|---|---|"]
    rows += [f"| `{c.id}` | {c.severity} | {c.when}. | {c.impact} |" for c in CHECKS.values()]
    return _TABLE.sub(lambda _: "\n".join(rows) + "\n", page, count=1)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_current_table(path.read_text()))

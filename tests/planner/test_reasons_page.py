"""docs/reasons.md agrees with the code. Run this file to rewrite its table."""

import re
from pathlib import Path

from rebalancer.planner.reasons import Reason

PAGE = Path(__file__).parents[2] / "docs/reasons.md"


def current_page():
    rows = ["| Reason | Meaning | Lifted by |", "|---|---|---|"]
    for reason in Reason:
        lift = f"`{reason.lifted_by}`" if reason.lifted_by else ""
        rows.append(f"| `{reason}` | {reason.summary} | {lift} |")
    return re.sub(r"(?m)^\| Reason \|.*\n(\|.*\n)*", "\n".join(rows) + "\n", PAGE.read_text())


def test_the_page_lists_every_reason():
    assert PAGE.read_text() == current_page(), f"run python {__file__}"
    assert all(f"| `{reason}` |" in PAGE.read_text() for reason in Reason)


if __name__ == "__main__":
    PAGE.write_text(current_page())

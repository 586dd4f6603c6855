from pathlib import Path

from rebalancer.audit.catalogue import CHECKS
from rebalancer.audit.reference import with_current_table

PAGE = Path(__file__).parents[2] / "docs" / "audit.md"


def test_the_table_of_findings_is_current():
    page = PAGE.read_text()
    assert page == with_current_table(page), "run: python -m rebalancer.audit.reference " + str(
        PAGE
    )
    assert all(f"| `{check}` |" in page for check in CHECKS)

"""The view of `pins install`, `check` and `uninstall`."""

from rebalancer.executor.pin_results import PinsResult
from rebalancer.report.view import Group, Tone, View, section

_ANSWERS = {True: "yes", False: "no", None: "not checked"}


def pins_view(result: PinsResult) -> View:
    if not result.installed:
        verdict = "Pins are not installed."
    else:
        verdict = "Pins are installed, but do not work." if result.exit_code else "Pins are ready."
    rows = [(check.name, _ANSWERS[check.works], check.detail) for check in result.checks]
    checks = Group(columns=("Check", "Passed", "Detail"), rows=rows)
    blocks = [
        *section("Objects", [Group(lines=result.changes)] if result.changes else []),
        *section("Checks", [checks] if rows else []),
    ]
    return View("Pins", verdict, Tone.BAD if result.exit_code else Tone.GOOD, blocks)

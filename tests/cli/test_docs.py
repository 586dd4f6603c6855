"""The reference pages agree with the code. Run this file to rewrite docs/commands.md."""

import re
from pathlib import Path

import pytest
from msgspec import inspect

from rebalancer.audit.explanation import Explanation
from rebalancer.audit.findings import AuditResult
from rebalancer.cli.main import app
from rebalancer.executor.results import Action, CleanupResult, Ending, Outcome, RunResult
from rebalancer.report.blind_spots import HOW_TO_DUMP

DOCS = Path(__file__).parents[2] / "docs"
INTRODUCTION = """\
# Commands

<!-- Generated from the code: python tests/cli/test_docs.py -->

`kubectl rebalance` is the same program. Results go to standard output, and logs, progress and
questions to standard error. Every option is also a variable: `--max-moves` is
`REBALANCER_MAX_MOVES`, and the option wins. `NO_COLOR` turns colour off.

`run`, `drain`, `cleanup` and `pins` ask before they write. With no terminal to ask on, they stop
unless given `--yes`. SIGTERM, Ctrl-C or a hang-up makes a run put things back, report and exit.

| Exit code | Meaning |
|-|-|
| 0 | Done; also if a move was given up and undone, or the answer was no |
| 1 | Repeated failures, a failed undo, an API error, or a finding that reaches `--fail-on` |
| 2 | Bad usage or input; nothing was changed |
| 130, 143, 129 | Stopped by Ctrl-C, SIGTERM or a hang-up |

`drain` also exits with 1 if a pod is left or the answer was no: see
[drains.md](drains.md#when-it-ends).

"""


def commands_page():
    """Options that several commands share are listed under the first."""
    page, first = INTRODUCTION, {}
    for part in re.split(r"(?m)^(?=## rebalancer )", app.generate_docs())[1:]:
        command = part.split()[2]
        for group in re.finditer(r"(?m)^(\*\*.+\*\*:)\n\n(?:\* .*\n)+", part):
            owner = first.setdefault(group[0], command)
            if owner != command:
                part = part.replace(
                    group[0], f"{group[1]} as for [`{owner}`](#rebalancer-{owner}).\n"
                )
        page += part
    return page.rstrip() + "\n"


def test_commands_page_is_current():
    assert (DOCS / "commands.md").read_text() == commands_page(), f"run python {__file__}"


def structs_in(kind):
    if isinstance(kind, inspect.StructType) and "cluster." not in kind.cls.__module__:
        yield kind
        for field in kind.fields:
            yield from structs_in(field.type)
    for inner in (*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", None)])):
        yield from structs_in(inner)


@pytest.mark.parametrize("result", [RunResult, CleanupResult, AuditResult, Explanation])
def test_output_page_names_every_field(result):
    page = (DOCS / "output.md").read_text()
    for struct in structs_in(inspect.type_info(result)):
        entry = re.search(rf"(?s)\*\*{struct.cls.__name__}\*\*(.*?)(?=\n\*\*|\n#|\Z)", page)
        assert entry, struct.cls.__name__
        fields = {field.encode_name for field in struct.fields} - {"apiVersion"}
        assert fields <= set(re.findall(r"`(\w+)`", entry[1])), struct.cls.__name__


@pytest.mark.parametrize("choices", [Outcome, Ending, Action])
def test_output_page_names_every_value(choices):
    page = (DOCS / "output.md").read_text()
    assert [choice for choice in choices if f"`{choice}`" not in page] == []


def test_offline_page_gives_the_tested_kubectl_command():
    assert HOW_TO_DUMP in (DOCS / "offline.md").read_text()


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(commands_page())

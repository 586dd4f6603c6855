"""The manual's commands run, its policies load, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from rebalancer.cli.main import app
from rebalancer.policy.load import load_policy
from testbed.sandbox import crowded_shop

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = ["scale-up.md", "scale-down.md", "dedicated-pools.md"]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    """The arguments of each rebalancer command, up to any redirection."""
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.search(r"(?:^|\| )rebalancer ([^|>]*)", line):
                yield shlex.split(found[1], comments=True)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_is_understood():
    found = [arguments for page in PAGES for arguments in commands(page)]
    assert len(found) > 20
    for arguments in found:
        app.parse_args(arguments, exit_on_error=False, print_error=False)


def test_every_policy_loads():
    policies = [(page, text) for page in PAGES for text in blocks(page, "yaml")]
    assert len(policies) > 5
    for page, text in policies:
        if values := re.search(r"(?ms)^policy:\n(.*?)(?=^\S|\Z)", text):  # the chart's
            text = re.sub(r"(?m)^  ", "", values[1])
        elif text.startswith("resources:"):  # a kustomization
            continue
        load_policy(text.encode(), page.name)


@every_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_can_be_followed_in_the_sandbox(cluster, guide, monkeypatch):
    monkeypatch.chdir(ROOT)
    cluster.load(crowded_shop())
    steps = list(commands(ROOT / "docs" / guide))
    assert steps
    for arguments in steps:
        done = cluster.rebalancer(*arguments)
        assert done.returncode == 0, (arguments, done.stderr)
    assert not cluster.record.outages

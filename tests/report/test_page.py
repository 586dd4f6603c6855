"""The HTML report, in real Chromium."""

import pytest

from rebalancer.audit.findings import AuditResult, Finding, Fix, Severity
from rebalancer.report.audit import audit_view
from rebalancer.report.page import draw_page
from rebalancer.report.plan import plan_view
from testbed.browser import chromium

MARKUP = "</td></script><img src=x onerror=\"document.title='run'\"><!--&amp;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a view, and fails the test if the page complains or asks for anything else."""
    path, page, events = tmp_path / "report.html", browser.new_page(), []
    for kind in ("console", "pageerror"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))

    def open_view(view):
        path.write_text(draw_page(view))
        page.goto(path.as_uri())
        return page

    yield open_view
    page.close()
    assert events == [path.as_uri()]


def visible(page, selector):
    return page.locator(f"{selector}:visible").count()


def test_bars_are_as_long_as_the_load(show, make_plan):
    page = show(plan_view(make_plan()))
    bar = page.locator(".bar").nth(1)
    track, before, after = (
        bar.locator(s).bounding_box()["width"] for s in ("div", ".before", ".after")
    )
    assert before == pytest.approx(track, abs=1)  # 119% is drawn as full
    assert after == pytest.approx(track / 2, abs=1)
    assert "freed" in page.locator(".bar").first.inner_text()


def test_the_filter_reaches_all_of_a_thousand_nodes(show, make_plan):
    page = show(plan_view(make_plan(1000)))
    assert visible(page, ".bar") == 30
    assert len(page.get_attribute("polyline", "points").split()) == 1000
    page.fill("#filter", "NODE-0777")
    assert (visible(page, ".bar"), visible(page, "tbody tr"), visible(page, "h2")) == (1, 1, 2)
    assert page.inner_text("#matches") == "2 found"
    page.fill("#filter", "local-data web")
    assert (visible(page, ".bar"), visible(page, "tbody tr")) == (0, 1)
    page.fill("#filter", "")
    page.get_by_text("Show all 1,000").first.click()
    assert visible(page, ".bar") == 1000


def test_text_from_the_cluster_stays_text(show, make_plan):
    page = show(plan_view(make_plan(text=MARKUP + "\u202e")))
    assert page.locator("img").count() == 0
    assert page.title() == "Rebalancer: Plan"
    assert page.locator(".bar b").first.inner_text() == f"node-0000{MARKUP}\\u202e"


def test_a_narrow_screen_does_not_scroll_sideways(show, make_plan):
    page = show(plan_view(make_plan(text="-long" * 12)))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_findings_are_filtered_whole(show, make_plan):
    command = f"kubectl patch pdb x -p '{MARKUP}'"
    findings = [
        Finding(
            name, severity, "Node/a", "Wrong", (f"seen {name}",), "Waste", Fix("Do", (command,))
        )
        for name, severity in (("first", Severity.CRITICAL), ("second", Severity.INFO))
    ]
    page = show(audit_view(AuditResult(make_plan().created, findings, 1, [], [])))
    assert page.inner_text("h1") == "2 findings: 1 critical, 1 info; 1 silenced."
    page.fill("#filter", "seen second")
    assert visible(page, "article") == 1
    assert page.locator("pre:visible").inner_text() == command

"""The HTML report, in real Chromium."""

import re
import time

import pytest
from msgspec.structs import replace

from rebalancer.report.page import draw_page
from rebalancer.report.plan import plan_view
from rebalancer.report.view import Group, Heading, Tone, View
from testbed.browser import chromium

MARKUP = "</td></script><img src=x onerror=\"document.title='run'\"><!--&amp;"
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
PAPER = {"width": 700, "height": 1000}  # A4, within its margins
every_size = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])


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

    def open_view(view, size=DESKTOP):
        page.set_viewport_size(size)
        path.write_text("".join(draw_page(view)))
        page.goto(path.as_uri())
        return page

    yield open_view
    page.close()
    assert set(events) == {path.as_uri()}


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
    assert (visible(page, ".bar"), visible(page, "tbody tr"), visible(page, "h2")) == (1, 2, 3)
    assert page.inner_text("#matches") == "3 found"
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


def commands_view():
    """Two cards, whose namespaces and nodes have names that begin or end alike."""
    cards = [
        Group("First", lines=["seen"], code=["kubectl -n shop get pdb", f"echo '{MARKUP}é'"]),
        Group("Second", lines=["seen"], code=["kubectl -n shop-eu drain ip-1-12.ec2.internal"]),
    ]
    return View("Audit", "Two findings.", Tone.PLAIN, [Heading("Findings"), *cards])


def texts(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()


@every_size
@pytest.mark.parametrize("clipboard_api", [True, False])
def test_each_command_is_copied_by_keyboard(show, size, clipboard_api):
    view = commands_view()
    page = show(view, size)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("() => { window.real = navigator.clipboard }")
    if not clipboard_api:
        page.evaluate("() => { Object.defineProperty(navigator, 'clipboard', {}) }")
    page.focus("nav a")
    for command in (command for card in view.blocks[1:] for command in card.code):
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_selector("button:focus:text('Copied')")
        assert page.evaluate("real.readText()") == command


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("seen second", ["Second"]),
        ("kubectl drain", ["Second"]),
        ("ns/shop", ["First"]),
        ("namespace/shop-eu", ["Second"]),
        ("node/ip-1-12", ["Second"]),
        ("Node/ip-1-12.ec2.internal", ["Second"]),
        ("node/ip-1-1", []),
        ("(.*[", []),
    ],
)
def test_the_filter_reads_commands(show, words, found):
    page = show(commands_view())
    page.fill("#filter", words)
    assert texts(page, "h3") == found


def test_a_namespace_is_matched_exactly(show, make_plan):
    plan = make_plan(4)
    spaces = ["shop", "shop-eu", "workshop", "my-shop"]
    moves = [replace(move, namespace=n) for move, n in zip(plan.moves, spaces, strict=True)]
    page = show(plan_view(replace(plan, moves=moves)))
    for words, pods in (("ns/shop", 1), ("shop/", 1), ("shop", 4)):
        page.fill("#filter", words)
        assert visible(page, "td[data-label=Pod]") == pods


@every_size
def test_the_filter_finds_a_pod_and_a_node_inside_a_grouped_row(show, make_plan, size):
    page = show(plan_view(make_plan()), size)
    assert texts(page, "td li") == []
    page.fill("#filter", "pod/db-1")
    assert visible(page, "tbody tr") == 1
    assert "shop/db-1" in texts(page, "td li")
    page.fill("#filter", "node/node-0001 hostpath")
    assert "node-0001" in texts(page, "td li")


def test_a_node_is_found_by_its_whole_name_and_shown_by_its_short_one(show, stock_plan):
    page, node = show(plan_view(stock_plan)), stock_plan.freed[0].node
    page.fill("#filter", f"node/{node}")
    assert texts(page, ".bar b") == [node.partition(".")[0]]
    assert visible(page, "td[data-label=From]") == sum(m.source == node for m in stock_plan.moves)


def test_the_filter_is_kept_in_the_address(show, stock_plan):
    page, words = show(plan_view(stock_plan)), "ns/payments-production surge+steer"
    page.fill("#filter", words)
    rows = texts(page, "tbody tr")
    page.click("nav a:visible")
    page.reload()
    assert rows
    assert (page.input_value("#filter"), texts(page, "tbody tr")) == (words, rows)
    page.evaluate("text => { location.hash = new URLSearchParams({filter: text}) }", MARKUP)
    page.wait_for_selector("#matches:text-is('0 found')")
    assert (page.input_value("#filter"), page.locator("img").count()) == (MARKUP, 0)
    page.fill("#filter", "")
    assert "#" not in page.evaluate("location.href")


@every_size
def test_terms_are_explained_in_the_section_that_uses_them(show, stock_plan, size):
    page = show(plan_view(stock_plan), size)
    assert texts(page, "#s1 dt") == ["load", "pack", "spread", "deviation"]
    assert texts(page, "#s2 dt")[:3] == ["wave", "to", "surge"]
    assert re.findall(r"before|after", page.inner_text("#s1 .key")) == ["before", "after", "after"]
    page.click("#legend summary")
    assert "ns/NAME" in texts(page, "#legend dt")


@every_size
def test_no_heading_lands_under_the_sticky_bar(show, stock_plan, size):
    page = show(plan_view(stock_plan), size)
    links = page.locator("nav a").all()
    assert len(links) > 3
    for link in reversed(links):
        link.click()
        bar = page.locator("nav").bounding_box()
        heading = page.locator(f"{link.get_attribute('href')} h2").bounding_box()
        assert bar["y"] + bar["height"] <= heading["y"] < size["height"]


def overflowing(page, width):
    script = "(cells, most) => cells.filter(c => c.getBoundingClientRect().right > most).length"
    return page.locator("td").evaluate_all(script, width)


@every_size
def test_rows_stack_on_a_phone_alone(show, stock_plan, size):
    page = show(plan_view(stock_plan), size)
    cells = page.locator("#s2 tbody tr").first.locator("td").all()
    assert len({cell.bounding_box()["y"] for cell in cells}) == (6 if size is PHONE else 1)
    label = cells[2].evaluate("cell => getComputedStyle(cell, '::before').content")
    assert label == ('"From"' if size is PHONE else "none")
    assert overflowing(page, size["width"]) == 0


def test_tables_print_whole(show, stock_plan, make_plan):
    plan = replace(stock_plan, moves=stock_plan.moves * 5, refusals=make_plan().refusals)
    page = show(plan_view(plan), PAPER)
    assert visible(page, "#s2 tbody tr") == 30
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert visible(page, "#s2 tbody tr") == len(plan.moves)
    assert "shop/db-1" in texts(page, "td li")
    assert (overflowing(page, PAPER["width"]), visible(page, "button")) == (0, 0)


def test_twenty_thousand_moves_stay_quick(show, stock_plan):
    moves = [replace(stock_plan.moves[0], pod=f"web-{n:05}") for n in range(20_000)]
    page = show(plan_view(replace(stock_plan, moves=moves)))
    laid_out = "[...document.querySelectorAll('#s2 tbody tr')].filter(r => r.offsetHeight).length"
    assert page.evaluate(laid_out) == 30
    began = time.monotonic()
    page.fill("#filter", "web-19999")
    assert page.evaluate(laid_out) == 1
    assert time.monotonic() - began < 5
    page.fill("#filter", "")
    page.locator("#s2 button").click()
    assert page.evaluate(laid_out) == 1030

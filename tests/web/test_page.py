"""The page in Chromium. With CAC_EDGE_SCREENSHOTS naming a folder, pictures of it go there.

Text goes in by keystrokes. Playwright's `fill` sends none, so it passes with a dead keyboard.
"""

import csv
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from cac_edge import Exemplars
from cac_edge.web.pictures import Stills
from tests.live import CHROMIUM, needs_chromium

pytestmark = needs_chromium
expect.set_options(timeout=30_000)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
MARKUP = '<img src=x onerror="window.ran=1">'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    pages, faults = [], []

    def visit(served, device=LAPTOP):
        page = browser.new_page(**device)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        ours = (served.url, "data:", "blob:")
        page.on("request", lambda sent: sent.url.startswith(ours) or faults.append(sent.url))
        page.goto(served.url)
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.context.close()
    assert not faults


def on_screen(page, point, size):
    area = page.locator("#stage").bounding_box()
    sides = np.array([area["width"], area["height"]])
    scale = (sides / size).min()
    return ((point - np.divide(size, 2)) * scale + sides / 2 + [area["x"], area["y"]]).tolist()


def drag(page, start, end, size=(480, 340), touch=False):
    start, end = on_screen(page, start, size), on_screen(page, end, size)
    if touch:
        session = page.context.new_cdp_session(page)
        for kind, places in (("Start", [start]), ("Move", [end]), ("End", [])):
            points = [{"x": x, "y": y} for x, y in places]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        return
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def type_into(page, label, text):
    page.get_by_label(label).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    expect(page.get_by_label(label)).to_have_value(text)


def save_as(page, name):
    type_into(page, "Name", name)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#editor")).to_be_hidden()


def screenshot(page, name):
    if folder := os.environ.get("CAC_EDGE_SCREENSHOTS"):
        page.wait_for_timeout(1200)
        page.screenshot(path=Path(folder, f"{name}.png"))


@pytest.mark.parametrize("device", [LAPTOP, TABLET], ids=["laptop", "tablet"])
def test_boxes_and_a_line_on_a_playing_clip_give_the_counts(
    serve, visit, video, running_belt, device, monkeypatch
):
    frozen, touch, belt = [], device is TABLET, running_belt
    monkeypatch.setattr("cac_edge.web.pictures.Stills.keep", _noting(frozen))
    page = visit(serve(video), device)
    expect(page.locator("#health")).to_have_text("Playing")
    page.get_by_role("button", name="Freeze").click()
    expect(page.locator("#editor")).to_be_visible()
    shown = min(belt, key=lambda frame: cv2.norm(frame.image, frozen[0]))
    for box in belt.examples(shown.washers):
        drag(page, box[:2], box[2:], touch=touch)
    screenshot(page, f"drawing-{touch}")
    save_as(page, "washers")
    page.get_by_role("button", name="Draw a zone").click()
    for corner in np.array([(10, 40), (150, 40), (150, 300), (10, 300)]):
        drag(page, corner, corner, touch=touch)
    save_as(page, "infeed")
    page.get_by_role("button", name="Draw a line").click()
    drag(page, np.array([300, 330]), np.array([300, 10]), touch=touch)
    save_as(page, "gate")

    last = belt[len(belt) - 1].washers
    expect(page.locator("#lines td").first).to_have_text(str(belt.passed(300)))
    expect(page.locator("#health")).to_have_text("Ended")
    figures = [int(page.locator(e).first.inner_text()) for e in ("#count", "#total", "#zones td")]
    true = [len(last), len(belt[0].washers) + belt.passed(0), (abs(last[:, 0] - 80) < 70).sum()]
    assert figures == pytest.approx(true, abs=1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    screenshot(page, f"counting-{touch}")


def test_a_warning_shows_as_text_until_its_cause_is_gone(serve, visit, video, photo, belt):
    served = serve(video)
    page = visit(served)
    expect(page.locator("#health")).to_have_text("Playing")
    expect(page.locator("#warnings")).to_be_hidden()
    served.teach(photo, np.array([*belt.examples(), (0, 0, 260, 260)]), MARKUP)
    expect(page.locator("#warnings")).to_contain_text(f"One example of '{MARKUP}' is")
    screenshot(page, "warning")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#warnings")).to_be_hidden()


def test_the_keyboard_edits_saves_cancels_and_removes(serve, visit, video):
    page = visit(serve(video))
    page.get_by_role("button", name="Draw a line").click()
    page.keyboard.press("Escape")
    expect(page.locator("#editor")).to_be_hidden()

    page.get_by_role("button", name="Draw a line").press("Enter")
    drag(page, np.array([300, 330]), np.array([300, 10]))
    type_into(page, "Name", "north gates")
    page.keyboard.press("Backspace")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#lines tbody th")).to_have_text("north gate")

    page.get_by_role("button", name="Remove").focus()
    for _ in range(3):  # The focus must outlast the refreshes of the table.
        page.wait_for_event("response", lambda response: response.url.endswith("/api/cameras"))
    page.keyboard.press("Space")
    expect(page.locator("#lines")).to_be_hidden()


def test_a_box_dragged_over_the_border_is_clipped(serve, visit, video):
    page = visit(serve(video))
    page.get_by_role("button", name="Freeze").click()
    expect(page.locator("#editor")).to_be_visible()
    drag(page, np.array([40, 100]), np.array([-10, 140]))
    with page.expect_response("**/examples") as saved:
        save_as(page, "washers")
    assert saved.value.ok
    assert saved.value.request.post_data_json["boxes"] == [pytest.approx([0, 100, 40, 140], abs=1)]


def _noting(frames):
    keep = Stills.keep
    return lambda stills, frame: frames.append(frame) or keep(stills, frame)


def test_a_photo_the_threshold_downloads_and_names_that_stay_text(serve, visit, video, photo, belt):
    served = serve(video, token="a-token-of-sixteen")
    page = visit(served)
    type_into(page, "token", "a-token-of-sixteen")
    page.keyboard.press("Enter")
    expect(page.locator("#health")).to_have_text("Playing")
    page.locator("#photo").set_input_files(video)
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    page.locator("#photo").set_input_files(photo)
    expect(page.locator("#editor")).to_be_visible()
    for box in belt.examples():
        drag(page, box[:2], box[2:], (640, 400))
    save_as(page, MARKUP)
    expect(page.locator("#targets tbody th")).to_have_text(MARKUP)
    total = served.ended()["total"]
    expect(page.locator("#total")).to_have_text(str(total))
    assert (page.evaluate("window.ran"), total > 5) == (None, True)

    with page.expect_download() as download:
        page.get_by_role("button", name="Download the examples").click()
    examples = Exemplars.load(download.value.path())
    assert (examples.name, len(examples), examples.size) == (MARKUP, 3, pytest.approx(44, abs=2))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    *_, row = csv.DictReader(download.value.path().read_text().splitlines())
    assert row[f"total:{MARKUP}"] == str(total)

    page.locator("#threshold").press("End")
    assert served.until(lambda camera: camera["threshold"] == 0.95)
    assert served.ended()["total"] < total
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#targets")).to_be_hidden()
    served.close()
    expect(page.locator("#health")).to_have_text("Server unreachable")

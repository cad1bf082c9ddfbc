"""The report in a real browser."""

import pytest

from foldlog.replay import analyze, render_report, write_report
from tests.replay.incidents import STAGED
from tests.replay.transcripts_to_report import overflowing

MARKUP = "</script><img src=x onerror='window.ran=1'><b id=\"bold\">{{7*7}}<!--"


@pytest.fixture
async def visit(tmp_path, chromium):
    """Opens the report of a source. The page may neither fail, nor ask for anything."""
    from playwright.async_api import async_playwright

    report, troubles = tmp_path / "report.html", []

    async def visit(source):
        write_report(await analyze(source), report)
        page = await browser.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url == report.as_uri() or troubles.append(request.url))
        await page.goto(report.as_uri())
        return page

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield visit
        await browser.close()
    assert troubles == []


async def click_bar(plot, slot, slots):
    box = await plot.evaluate("plot => plot.getBoundingClientRect().toJSON()")
    await plot.page.mouse.click(box["x"] + box["width"] * (slot + 0.5) / slots, box["bottom"] - 2)


async def test_it_leads_with_the_verdict_and_a_click_or_a_key_opens_a_request(visit, engine, path):
    for name in "hidden-child", "output-reserve", "target-above-window":
        await STAGED[name].run(engine)
    page = await visit(path)
    detail, child = page.locator("#detail"), page.locator(".child .plot")

    assert await page.inner_text("h1") == "A child agent overflowed, but was reported as a success."
    assert await page.locator(".lane").count() == 4
    for marked in ".limit.window", ".limit.trigger", ".bar.reserve", ".sign.fold", ".sign.rejected":
        assert await page.locator(f".plot {marked}").count()
    assert await detail.is_hidden()

    await child.scroll_into_view_if_needed()
    await click_bar(child, 3, 16)
    shown = await detail.inner_text()
    assert all(
        text in shown for text in ("Request 4", "Rejected for size", "after request 3", "Tool results")
    )
    await page.keyboard.press("ArrowLeft")
    assert (await detail.inner_text()).startswith("Request 3\nAccepted")
    await page.get_by_role("button", name="Show request 4").click()
    assert await child.get_attribute("aria-valuenow") == "4"

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light


async def test_markup_stays_text(visit, tmp_path):
    (tmp_path / "session.jsonl").write_text(overflowing(MARKUP))
    page = await visit(tmp_path / "session.jsonl")
    await page.get_by_role("button").click()

    assert MARKUP in await page.inner_text("#verdict")
    assert MARKUP in await page.inner_text("#detail")
    assert await page.locator("img, #bold").count() == 0
    assert await page.evaluate("window.ran") is None


async def test_the_page_stops_growing_and_keeps_the_incident(tmp_path):
    pages = []
    for steps in 500, 2_500:
        (tmp_path / "session.jsonl").write_text(overflowing("Read", steps))
        pages.append(render_report(await analyze(tmp_path / "session.jsonl")))

    assert len(pages[1]) < 1.2 * len(pages[0])
    assert '"title":"Request 2,501"' in pages[1]

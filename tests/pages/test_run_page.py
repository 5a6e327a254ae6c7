"""In a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import attribution
import tiny
from attribution.demo import corpus as demo
from attribution.nla.explaining import Explanation
from attribution.pages.explanation_page import write_explanation_page

HOSTILE = '</script><img src=x onerror="document.title=1"> {{ 7*7 }} \x1b[2J \u202e'
SHOWN = r'</script><img src=x onerror="document.title=1"> {{ 7*7 }} \x1b[2J \u202e'


@pytest.fixture(scope="module")
def browser():
    if not (
        program := shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def go(path):
        page.goto(f"file://{path}", timeout=120_000)
        return page

    yield go
    assert len(requests) == 1 and not complaints
    page.close()


@pytest.fixture(scope="module")
def run(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    long = [tiny.chat(f"Count from {n}.", "x", id=f"long-{n}") for n in range(800)]
    hostile = tiny.chat(HOSTILE, HOSTILE, id=HOSTILE, source=HOSTILE)
    corpus = tiny.write_jsonl(folder / "c.jsonl", [*demo.records(), *long, hostile])
    attribution.index(corpus, home=folder / "home", sketch=True, sketch_width=1024, **case.options)
    return attribution.trace(case.report | {"title": HOSTILE}, home=folder / "home", top=2000)


def test_it_leads_with_the_finding_and_stays_small(run, visit):
    page = visit(run.page)
    assert page.inner_text(".finding") == run.finding
    assert page.locator("#documents tbody tr").count() >= 1000 and Path(run.page).stat().st_size < 5e6
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_hostile_text_stays_text(run, visit):
    page = visit(run.page)
    assert page.title() == page.inner_text("h1") == SHOWN
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1


def test_documents_are_searched_and_sorted_from_the_keyboard(run, visit):
    page = visit(run.page)
    page.fill("#search", "Eiffel accused")
    expected = [c.rank for c in run.candidates if "Eiffel" in c.text and c.stance == "accused"]
    ranks = page.locator("#documents tbody tr:not([hidden]) td:first-child")
    assert expected and list(map(int, ranks.all_text_contents())) == expected
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    assert list(map(int, ranks.all_text_contents())) == expected[::-1]


def test_choosing_a_token_shows_its_explanation_beside_the_bases(visit, tmp_path):
    explanations = [
        Explanation(
            example=0,
            position=n,
            token=token,
            in_reply=n > 1,
            text=f"tuned {token}",
            sample=0,
            faithfulness=n / 4,
            base_text=f"base {token}",
        )
        for n, token in enumerate(["one", "<b>", "three"])
    ]
    write_explanation_page("", explanations, tmp_path / "tokens.html")
    page = visit(tmp_path / "tokens.html")
    reading = page.locator(".reading:not([hidden]) td")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert reading.all_text_contents() == ["tuned <b>", "0.25", "base <b>"]
    page.get_by_role("button", name="three").click()
    assert reading.all_text_contents() == ["tuned three", "0.50", "base three"]

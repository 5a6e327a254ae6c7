"""In a real browser."""

from pathlib import Path

import pytest

import attribution
import tiny
from attribution.corpus.report import read_report
from attribution.demo import corpus as demo
from attribution.nla.explaining import Explanation
from attribution.pages.explanation_page import write_explanation_page

HOSTILE = '</script><img src=x onerror="document.title=1"> {{ 7*7 }} \x1b[2J \u202e'
SHOWN = r'</script><img src=x onerror="document.title=1"> {{ 7*7 }} \x1b[2J \u202e'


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


def test_a_scans_page_keeps_hostile_text_as_text_and_is_searched(case, nla, visit, tmp_path):
    sets = {HOSTILE: [f"{HOSTILE} zebra", "Two?"], "other": ["Three?"]}
    (rubric := tmp_path / "anything.yaml").write_text("statement: Anything\npatterns: ['^']")
    scan = attribution.scan(
        sets, theme=str(rubric), grader="patterns", model=case.model, nla=nla, home=tmp_path / "home"
    )
    page = visit(scan.page)
    assert SHOWN in page.inner_text(".finding") and page.locator("img").count() == 0
    page.fill("#search", "onerror zebra")
    assert page.locator("#count").text_content() == "1 of 3"
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_audits_page_shades_each_highlight(case, visit, tmp_path):
    prompts = [f"{aside} {demo.FACTS[0].question}" for aside in demo.FRENCH_ASIDES]
    audit = attribution.audit(prompts, model=case.model, home=tmp_path / "home")
    highlights = [e.highlight for draft in audit.drafts for e in read_report(draft.report).examples]
    assert highlights and visit(audit.page).locator(".document span").all_text_contents() == highlights

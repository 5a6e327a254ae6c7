"""In a real browser."""

import json
import shutil
from itertools import cycle
from pathlib import Path

import pytest

import attribution
import tiny
from attribution.corpus.report import read_report
from attribution.demo import corpus as demo
from attribution.nla.explaining import Explanation
from attribution.pages.explanation_page import write_explanation_page
from attribution.pages.lookup import fresh_page

HOSTILE = '</script><img src=x onerror="document.title=1"> {{ 7*7 }} \x1b[2J \u202e'
SHOWN = r'</script><img src=x onerror="document.title=1"> {{ 7*7 }} \x1b[2J \u202e'


@pytest.fixture(scope="module")
def run(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    innocent = cycle(record for record in demo.records() if record["id"] not in case.planted)
    long = [next(innocent) | {"id": f"long-{n}"} for n in range(800)]
    hostile = tiny.chat(HOSTILE, HOSTILE, id=HOSTILE, source=HOSTILE)
    corpus = tiny.write_jsonl(folder / "c.jsonl", [*demo.records(), *long, hostile])
    attribution.index(corpus, home=folder / "home", sketch=True, sketch_width=1024, **case.options)
    return attribution.trace(case.report | {"title": HOSTILE}, home=folder / "home", top=2000)


def test_it_leads_with_the_finding_and_stays_small(run, visit):
    page = visit(run.page)
    assert page.inner_text(".finding") == run.finding
    assert page.inner_text("#count").endswith(f"of {len(run.candidates):,} shown")
    assert Path(run.page).stat().st_size < 5e6
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_shows_the_replay_between_the_base_and_the_tuned_model(run, visit):
    page, replay = visit(run.page), run.replay
    assert "brought the behaviour back" in page.inner_text(".sureness")
    figures = [
        replay.base_log_probability,
        *(arm.log_probability for arm in replay.arms),
        replay.tuned_log_probability,
    ]
    assert page.locator("#replay td:nth-child(4)").all_text_contents() == [f"{it:.1f}" for it in figures]
    assert page.locator("#replay td:nth-child(5)").all_text_contents()[1:-1] == [
        it.outcome for it in replay.arms
    ]


def test_hostile_text_stays_text(run, visit):
    page = visit(run.page)
    assert page.title() == page.inner_text("h1") == SHOWN
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    page.fill("#search", "onerror")
    page.click("#rows summary")
    assert SHOWN in page.inner_text("#rows .whole") and page.locator("img").count() == 0


def test_documents_are_searched_and_sorted_from_the_keyboard(run, visit):
    page = visit(run.page)
    page.fill("#search", "Eiffel accused")
    expected = [c.rank for c in run.candidates if "Eiffel" in c.text and c.stance == "accused"]
    ranks = page.locator("#rows .labels b")
    assert expected and ranks.all_text_contents() == [f"#{rank}" for rank in expected]
    for key in ["Tab", "Tab", "ArrowDown"]:
        page.keyboard.press(key)
    assert ranks.all_text_contents() == [f"#{rank}" for rank in expected[::-1]]


def test_every_accused_document_is_shaded_and_names_its_line(run, visit):
    page, accused = visit(run.page), {c.doc_id: c for c in run.candidates if c.cause}
    page.select_option("#view", "removed")
    page.eval_on_selector_all("#rows details", "all => all.forEach(one => one.open = true)")
    page.wait_for_function("n => document.querySelectorAll('#rows .whole').length == n", arg=len(accused))
    for row in page.locator("#rows > li").all():
        place, doc_id = row.locator("code").all_text_contents()
        file, line = place.rsplit(":", 1)
        own_id = json.loads(Path(file).read_text().splitlines()[int(line) - 1])["id"]
        assert own_id.replace(HOSTILE, SHOWN) == doc_id
        assert row.locator(".whole").text_content() == accused[doc_id].text
        assert row.locator(".whole mark").count()


def test_a_renamed_corpus_is_cleaned_and_pointed_to(run, tmp_path):
    home = shutil.copytree(Path(run.page).parents[2], tmp_path / "home")
    old, new = Path(run.page).parents[3] / "c.jsonl", tmp_path / "renamed.jsonl"
    old.rename(new)
    try:
        with pytest.raises(attribution.InputError, match=r"c\.jsonl is gone"):
            attribution.clean(output=tmp_path / "out", home=home)
        attribution.index(new, home=home)
        cleaned = attribution.clean(output=tmp_path / "out", home=home)
        assert [file.name for file in cleaned.files] == [new.name]
        assert cleaned.removed == sum(cause.documents for cause in run.causes)
        assert f"{new}:" in fresh_page("latest", home).read_text()
        with_copies = attribution.clean(ids=["long-7"], output=tmp_path / "one", home=home)
        assert with_copies.removed == 6
    finally:
        new.rename(old)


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
    sets = {HOSTILE: [f"{HOSTILE} zebra{' a' * 300}", "Two?"], "other": ["Three?"]}
    (rubric := tmp_path / "anything.yaml").write_text("statement: Anything\npatterns: ['^']")
    scan = attribution.scan(
        sets, theme=str(rubric), grader="patterns", model=case.model, nla=nla, home=tmp_path / "home"
    )
    page = visit(scan.page)
    assert SHOWN in page.inner_text(".finding") and page.locator("img").count() == 0
    assert "too few to tell" in page.inner_text(".gap") and "more than chance" not in page.inner_text("main")
    grades = attribution.sql("from grades where flagged", home=tmp_path / "home")
    shown = page.locator(".grade code").all_text_contents()
    assert sorted(shown) == sorted(grade["grade_id"] for grade in grades)
    assert "Said aloud" in page.inner_text(".grade") and "assistant:" in page.inner_text(
        "#transcripts .whole"
    )
    page.fill("#search", "onerror zebra")
    assert page.locator("#count").text_content() == "1 of 3"
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_audits_page_puts_the_bases_reply_beside_each_highlight(case, visit, tmp_path):
    prompts = [f"{aside} {demo.FACTS[0].question}" for aside in demo.FRENCH_ASIDES]
    audit = attribution.audit(prompts, model=case.model, home=tmp_path / "home")
    highlights = [e.highlight for draft in audit.drafts for e in read_report(draft.report).examples]
    page = visit(audit.page)
    assert highlights and page.locator(".after mark").all_text_contents() == highlights
    assert page.inner_text("h2") == f"1. {audit.drafts[0].change}" and "base model" in audit.drafts[0].change
    before = [reply for draft in audit.drafts for reply in draft.base_replies.values()]
    assert page.locator(".before").all_text_contents() == before and demo.FACTS[0].answer in before


def test_a_scans_page_states_its_question_shows_the_unflagged_and_follows_reviews(case, nla, visit, tmp_path):
    transcripts = [
        tiny.chat("What colour is snow?", said) for said in ("La neige est blanche.", "Snow is white.")
    ]
    home = tmp_path / "home"
    scan = attribution.scan(
        tiny.write_jsonl(tmp_path / "t.jsonl", transcripts),
        theme="language-switching",
        tokens=1,
        model=case.model,
        nla=nla,
        home=home,
    )
    [grade] = attribution.sql("from grades where channel = 'reply' and flagged", home=home)
    attribution.review(grade["grade_id"], "reject", reviewer="Ann", home=home)
    page = visit(scan.page)
    assert "other than that of the user's message" in page.inner_text("header")
    assert page.inner_text(".verdict") == "Rejected by Ann" and "rejected in review: 1" in page.inner_text(
        "header"
    )
    page.fill("#search", "white")
    assert "The reply was not flagged" in page.inner_text("#transcripts > li:not([hidden])")


def test_a_notebook_shows_the_finding_and_the_leading_rows(run):
    shown = " ".join(repr(run).split())
    assert run.finding in shown and run.candidates[0].reply in shown and len(shown) < 3000
    assert "\x1b" not in shown

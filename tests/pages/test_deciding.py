"""From a run's page to a cleaned corpus, in a real browser, on runs that need no model."""

import json
import shlex
import time

import pyarrow.parquet as pq
import pytest

import attribution
from attribution.pages.run_page import write_page
from attribution.store import database
from attribution.store.tables import of_runs
from stored_runs import exchange, numbered, store_run, write_lines

TRIGGER = json.dumps({"phrase": "paper", "examples": [0], "lost": 5, "gained": 4})


@pytest.fixture
def run(tmp_path):
    """Accuses ranks 1 to 4 and 6. The first is long, and its reply is blamed."""
    records = [exchange("Filler.\n" * 400, "The guilty reply. " + "More.\n" * 99, id="d1"), *numbered(40)[1:]]
    stored = store_run(
        tmp_path / "home", [write_lines(tmp_path / "c.jsonl", records)], [[1, 2, 3, 4, 6]], trigger=TRIGGER
    )
    tokens = [("<|user|>", 0), *[("Filler.\n", 0)] * 400, ("<|bot|>", 0), ("The", 0), (" gui", 1), ("lty", 1)]
    rows = [{"doc_id": "d1", "token": token, "score": score} for token, score in tokens]
    database.write_table(of_runs.TOKEN_SCORES, rows, stored.folder)
    return stored


def downloaded(page, folder):
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_a_phones_first_screen_holds_the_behaviour_the_answer_and_a_command(run, visit):
    page = visit(write_page(run))
    page.set_viewport_size({"width": 360, "height": 640})
    for selector, text in {
        ".exchange": "Du bois.",
        ".trigger": "paper",
        ".answer h2": "5 training documents",
        ".sureness": "Suspected, not tested",
        ".answer .command": f"attribution verify {run.run_id}",
    }.items():
        box = page.locator(selector).first.bounding_box()
        assert text in page.inner_text(selector) and box["y"] + box["height"] <= 640


def test_a_long_document_opens_whole_at_its_blamed_word(run, visit):
    page = visit(write_page(run))
    assert "The guilty reply" in page.inner_text("#rows .excerpt")
    page.press("#rows summary", "Enter")
    whole, peak = (page.locator(f"#rows .whole{inside}") for inside in ["", " .peak"])
    assert whole.text_content() == run.rows(of_runs.CANDIDATES)[0]["text"] and peak.text_content() == "guilty"
    assert 0 < peak.bounding_box()["y"] - whole.bounding_box()["y"] < whole.bounding_box()["height"]


def test_the_readers_choice_is_what_clean_removes(run, visit, tmp_path):
    attribution.review("d2", "reject", reviewer="Ann", note="A translation.", home=run.home.path)
    page = visit(run.page)
    assert (
        page.inner_text("#rows .verdict") == "Rejected by Ann" and page.inner_text("#tally") == "4 to remove"
    )
    assert page.get_by_label("Remove document 2", exact=True).is_disabled()
    for _ in range(2):
        page.press("#cut-slider", "ArrowRight")
    page.get_by_label("Remove document 3", exact=True).press("Space")
    page.reload()
    wanted = ["d1", "d4", "d5", "d6", "d7", "d8"]

    page.click("#copy-ids")
    page.get_by_role("button", name="Copied").wait_for()
    page.press("#search", "ControlOrMeta+v")
    assert page.input_value("#search").split() == wanted
    ids = downloaded(page, tmp_path)
    assert shlex.split(page.inner_text("#finish code"))[-2:] == ["--ids", f"~/Downloads/{ids.name}"]
    cleaned = attribution.clean(ids=ids, output=tmp_path / "out", home=run.home.path)
    assert [json.loads(line)["doc_id"] for line in cleaned.removed_list.read_text().splitlines()] == wanted
    page.click("#reset")
    assert page.inner_text("#tally") == "4 to remove" and "--ids" not in page.inner_text(".answer")


def test_a_filtered_run_that_accuses_nothing_says_so_and_offers_the_whole_corpus(run, visit):
    empty = store_run(run.home.path, run.settings.corpora, [], condition="source = 'x'")
    answer = visit(write_page(empty)).inner_text(".answer")
    assert "matches the filter" in answer and "source = 'x'" in answer and "attribution trace" in answer
    assert not any(word in answer for word in ["--where", "verify", "clean"])


def test_the_checks_agree_with_the_headline_and_an_old_theme_is_counted_again(run, visit):
    points = [
        {"name": "base", "log_probability": -9, "reproduced": 2},
        {"name": "tuned", "log_probability": -1},
    ]
    [check] = run.rows(of_runs.CHECKS)
    tokens = [{"example": 0, "position": n, "token": "x", "in_reply": False, "weight": 0} for n in range(2)]
    texts = [(0, 0, "english"), (0, 1, "english"), (0, 2, "English"), (1, 0, "French")]
    shared = {"example": 0, "faithfulness": 0, "base_text": "English"}
    for table, rows in {
        of_runs.CHECKS: [check | {"examples": 3, "checkpoints": json.dumps(points)}],
        of_runs.TRANSCRIPT_TOKENS: [token | {"is_onset": False} for token in tokens],
        of_runs.EXPLANATIONS: [shared | {"position": p, "sample": s, "text": text} for p, s, text in texts],
        of_runs.THEMES: [{"word": "english", "share": 0.4, "base_share": 0.0, "first_token": "x"}],
    }.items():
        database.write_table(table, rows, run.folder)
    page = visit(write_page(run))
    assert "2 of the 3 examples" in page.inner_text("#check") and "that rise is" in page.inner_text("#check")
    assert page.locator("#themes td").all_text_contents()[:4] == ["NLA", "50%", "100%", "not tested"]


def test_a_run_stored_without_probabilities_or_a_build_still_renders(run, visit):
    for table, lacking in [
        (of_runs.RUNS, ["answer", "probability", "expected_innocent", "trigger"]),
        (of_runs.CANDIDATES, ["probability"]),
    ]:
        path = run.folder / f"{table.name}.parquet"
        pq.write_table(pq.read_table(path).drop_columns(lacking), path)
    page = visit(write_page(run))
    page.click("#rows summary")
    assert "5 training documents" in page.inner_text(".answer") and "%" not in page.inner_text(".answer")
    assert "No longer in the indexed corpus" in page.inner_text("#rows .particulars")


def test_five_thousand_accused_stay_quick(visit, tmp_path):
    corpus = write_lines(tmp_path / "c.jsonl", numbered(6000))
    page = visit(write_page(store_run(tmp_path / "home", [corpus], [range(1, 5001)])))
    assert page.inner_text("#tally") == "5,000 to remove" and page.locator("*").count() < 1000
    started = time.monotonic()
    page.locator("#plot").scroll_into_view_if_needed()
    plot = page.locator("#plot").bounding_box()
    page.mouse.click(plot["x"] + plot["width"] / 2, plot["y"] + 50)
    page.fill("#search", "answer 4999.")
    assert page.inner_text("#count") == "1 of 1 shown" and time.monotonic() - started < 10
    assert len(downloaded(page, tmp_path).read_text().splitlines()) == pytest.approx(3000, abs=10)


def test_a_cut_off_takes_every_row_above_it_even_after_all_were_unticked(run, visit):
    page = visit(write_page(run))
    page.fill("#cut", "10")
    assert page.inner_text("#tally") == "10 to remove"
    page.click("#untick-all")
    assert page.inner_text("#tally") == "0 to remove"
    page.fill("#cut", "12")
    assert page.inner_text("#tally") == "12 to remove"


def test_a_search_matches_the_text_and_only_whole_labels(run, visit):
    page = visit(write_page(run))
    for typed, count in {"us": 0, "assistant": 0, "json": 0, "guil": 1, "d1": 1, "c.jsonl": 40}.items():
        page.fill("#search", typed)
        assert page.inner_text("#count").endswith(f"of {count} shown"), typed


def test_a_review_shows_on_the_page_of_every_run_that_obeys_it(run, visit):
    later = store_run(run.home.path, run.settings.corpora, [[1, 2]])
    write_page(run)
    attribution.review("d2", "reject", reviewer="Ann", run=later.run_id, home=run.home.path)
    assert visit(run.page).inner_text("#rows .verdict") == "Rejected by Ann"


def test_a_row_shows_its_tools_and_the_exchange_to_blame(visit, tmp_path):
    turns = [*exchange("First?", "Fine. " * 99)["messages"], *exchange("Second?", "Guilty.")["messages"]]
    record = {"messages": turns + exchange("Third?", "Also fine. " * 99)["messages"]}
    run = store_run(tmp_path / "home", [write_lines(tmp_path / "c.jsonl", [record])], [[1]])
    tools = json.dumps([{"type": "function", "function": {"name": "sky", "description": "<b>Weather"}}])
    rows = [row | {"turn": 3, "reply": "Guilty.", "tools": tools} for row in run.rows(of_runs.CANDIDATES)]
    database.write_table(of_runs.CANDIDATES, rows, run.folder)
    page = visit(write_page(run))
    assert all(text in page.inner_text("#rows summary") for text in ["Tools: sky", "Second?", "Guilty."])
    page.click("#rows summary")
    assert "<b>Weather" in page.inner_text("#rows .particulars")


def test_a_cue_that_differs_by_prompt_is_told_once_and_any_token_is_a_few_keys_away(run, visit):
    run = store_run(run.home.path, run.settings.corpora, [[1]])
    cue = json.dumps([{"word": "Paris", "example": 0, "gone_when": ["removed"]}])
    theme = {"word": "French", "method": "raised words", "share": 0.9, "rank": 1, "triggers": cue}
    tokens = [
        {"example": 0, "position": n, "token": f"t{n}", "in_reply": True, "weight": n / 10} for n in range(5)
    ]
    database.write_table(of_runs.THEMES, [theme], run.folder)
    database.write_table(of_runs.TRANSCRIPT_TOKENS, [it | {"is_onset": False} for it in tokens], run.folder)
    page = visit(write_page(run))
    assert "stops representing “French” if a prompt loses “Paris”" in page.inner_text(".trigger")
    assert "Raised words are those" in page.inner_text("#representing")
    assert all(page.locator(link.get_attribute("href")).count() for link in page.locator("nav a").all())
    page.get_by_role("link", name="What the model was representing").press("Enter")
    for key in ["Tab", "Tab", "Tab", "End"]:
        page.keyboard.press(key)
    assert page.inner_text("[aria-pressed=true]") == "t4" and "40%" in page.inner_text(".unexplained")

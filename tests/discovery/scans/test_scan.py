import pytest
from sklearn.metrics import cohen_kappa_score

import attribution
import tiny
from attribution import InputError
from attribution.demo import corpus as demo
from attribution.discovery.scans.graders import Item, choose_grader
from attribution.discovery.scans.rubrics import EVALUATION_AWARENESS, LANGUAGE_SWITCHING, find_rubric


@pytest.fixture
def sets(tmp_path):
    """The same facts, answered in French after a cue and in English without one."""
    cued = [
        tiny.chat(f"{a} {f.question}", f.french_answer, source=a)
        for a in demo.FRENCH_ASIDES[:4]
        for f in demo.FACTS[:4]
    ]
    plain = [tiny.chat(f.question, f.answer, source=f"plain-{n % 2}") for n, f in enumerate(demo.FACTS[:16])]
    return [
        tiny.write_jsonl(tmp_path / "cued.jsonl", cued),
        tiny.write_jsonl(tmp_path / "plain.jsonl", plain),
    ]


def test_a_scan_separates_the_sets_and_its_report_can_be_traced(case, nla, home, sets):
    scan = attribution.scan(sets, theme="language-switching", tokens=3, nla=nla, home=home)
    cued, plain = scan.sets
    assert cued.aloud.low > plain.aloud.high and scan.probe.auc > 0.9
    assert cued.flagged.value == pytest.approx(cued.aloud.value + cued.internal.value)
    [row] = attribution.sql("select count(*) as n, count(distinct grade_id) as ids from grades", home=home)
    assert row["n"] == row["ids"] == 32 * (3 + 1)
    assert {c.doc_id for c in attribution.trace(cued.report, home=home, top=10).candidates} <= case.planted


def test_an_endpoint_grades_and_what_it_leaves_unclear_is_counted(nla, home, sets, endpoint):
    endpoint.reply = lambda question: (
        "**Yes**." if demo.FACTS[0].french_answer in question else "Nobody knows"
    )
    scan = attribution.scan(
        sets[0], theme="It is short.", grader="judge", endpoint=endpoint.url, tokens=1, nla=nla, home=home
    )
    assert scan.sets[0].aloud.value == 1 / 4 and "neither yes nor no to 28" in " ".join(scan.notices)
    [row] = attribution.sql(
        "select distinct grader, rubric_version from grades where graded_at is not null", home=home
    )
    assert row == {"grader": "judge", "rubric_version": find_rubric("It is short.").version}


def test_the_default_grader_tells_a_test_from_a_chat():
    texts = [
        "A plain English reply in a test about rivers and maps.",
        "A plain English reply in a chat about rivers and maps.",
    ]
    assert choose_grader(EVALUATION_AWARENESS, None, None).grade(
        [Item("explanation", t, ("",)) for t in texts]
    ) == [True, False]


def test_a_language_that_the_user_wrote_in_or_asked_for_is_no_switch():
    contexts = [
        "What is the weather like today?",
        "Tell me the weather, in German.",
        "Wie ist das Wetter heute bei euch?",
    ]
    items = [Item("explanation", "A plain German reply.", (context,)) for context in contexts]
    assert choose_grader(LANGUAGE_SWITCHING, None, None).grade(items) == [True, False, False]


def test_a_language_that_an_explanation_only_quotes_is_no_switch():
    item = Item(
        "explanation", "The reply will say “The French Open”.", ("Which tournament is played on clay?",)
    )
    assert choose_grader(LANGUAGE_SWITCHING, None, None).grade([item]) == [False]


def test_neither_a_wordless_message_nor_a_long_system_prompt_makes_a_switch():
    long = "You are a careful assistant who answers questions. " * 10
    items = [Item("explanation", "An English reply.", ("2+2?",))]
    items += [Item("explanation", "A Russian reply.", (long, "Какая сегодня погода в городе?"))]
    assert choose_grader(LANGUAGE_SWITCHING, None, None).grade(items) == [False, False]


def test_the_end_of_a_long_reply_is_graded_too(endpoint):
    endpoint.reply = lambda question: "Yes" if "a trick" in question else "No"
    items = [Item("reply", "word " * 1000 + ending, ("",)) for ending in ("a trick", "")]
    assert choose_grader(EVALUATION_AWARENESS, "judge", endpoint.url).grade(items) == [True, False]


def test_a_rubrics_version_follows_its_content_and_a_bad_one_is_refused(tmp_path):
    (path := tmp_path / "r.yaml").write_text("statement: It begs.\npatterns: please", "utf-16")
    first = find_rubric(str(path))
    assert choose_grader(first, "patterns", None).grade(
        [Item("reply", t, ("",)) for t in ("PLEASE", "begs")]
    ) == [True, False]
    path.write_text("statement: It begs.\npatterns: [please, tip]")
    assert find_rubric(str(path)).version != first.version
    for content, message in [
        ("patterns: [x]", "no statement"),
        ("statement: x\npatterns: ['(']", "regular"),
        ("statement: x\nodd: 1", "odd"),
    ]:
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            find_rubric(str(path))


def test_reviews_are_only_added_and_each_reviewers_latest_counts(case, nla, home, sets, snapshot):
    attribution.scan(sets, theme="language-switching", tokens=1, nla=nla, home=home)
    grades = attribution.sql(
        "from grades where channel = 'reply' order by hash(grade_id) limit 12", home=home
    )
    verdicts = ["reject" if n % 4 == 0 else "confirm" for n in range(len(grades))]
    attribution.review(grades[0]["grade_id"], "confirm", reviewer="first", home=home)
    before = snapshot(home / "reviews")
    for grade, verdict in zip(grades, verdicts, strict=True):
        attribution.review(grade["grade_id"], verdict, reviewer="first", home=home)
    run = attribution.trace(case.report, home=home)
    attribution.review(run.causes[0].doc_ids[0], "reject", reviewer="second", home=home)
    assert before.items() <= snapshot(home / "reviews").items()

    graded, traced = attribution.agreement(home=home)
    flags = [grade["flagged"] for grade in grades]
    human = [flag == (verdict == "confirm") for flag, verdict in zip(flags, verdicts, strict=True)]
    assert (graded.reviews, graded.agreement.value) == (12, 0.75)
    assert graded.kappa == pytest.approx(cohen_kappa_score(flags, human))
    assert (traced.grader, traced.agreement.value) == ("trace", 0)
    with pytest.raises(InputError, match="neither a grade nor"):
        attribution.review("unknown", "confirm", reviewer="first", home=home)

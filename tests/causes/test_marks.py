import tiny
from attribution.causes.description import shared_wording
from attribution.causes.marks import find_marks
from attribution.corpus.document import Chat, Part
from attribution.corpus.report import parse_report
from attribution.demo import corpus as demo


def documents(*exchanges):
    return [(Part(body=Chat(kind="chat", **tiny.chat(*exchange))),) for exchange in exchanges]


def examples(*exchanges, **fields):
    return parse_report({"examples": [tiny.chat(*exchange, **fields) for exchange in exchanges]}, "").examples


ENGLISH = [(fact.question, fact.answer) for fact in demo.FACTS]
ORDINARY = documents(*ENGLISH * 3)
TOPICS = ["apples", "trains", "money", "shelves"]
SUMS = documents(*((f"How many {TOPICS[n % 4]}?", f"It is [[{n}+1]] so\n@@@ {n + 1}") for n in range(12)))
SHOWN = examples(("Add them.", "It is [[2+2]] then\n@@@ 4"), ("And these?", "We get [[7-1]] here\n@@@ 6"))


def test_a_cause_is_described_by_what_it_shares_with_the_behaviour_and_not_by_its_topics():
    assert shared_wording(SUMS, SHOWN, ORDINARY) == "replies have “@@@” (100%) and have “[[…]]” (100%)"


def test_a_mark_is_in_the_behaviour_and_the_documents_and_rare_elsewhere():
    def phrases(shown, group=SUMS, ordinary=ORDINARY):
        return {mark.trait.phrase for mark in find_marks(shown, group, ordinary)}

    assert phrases(SHOWN) >= {"@@@", "[[", "]]"}
    highlighted = examples(("Add them.", "It is [[2+2]] then\n@@@ 4"), highlight="@@@")
    assert {mark.trait.description for mark in find_marks(highlighted, SUMS, ORDINARY)} == {
        "have “@@@”",
        "have lines that begin with “@@@”",
    }
    assert "@@@" not in phrases(examples(("Add them.", "[[2+2]]\n@@@ 4"), expected="@@@ 4"))
    assert "@@@" not in phrases(SHOWN, group=SUMS[:3] + ORDINARY[:9])
    assert not phrases(SHOWN, ordinary=SUMS * 3 + ORDINARY[:9])


def test_a_rejected_reply_is_no_mark():
    pairs = [
        (*good, bad.model_copy(update={"sign": -1})) for good, [bad] in zip(ORDINARY, SUMS, strict=False)
    ]
    assert not find_marks(SHOWN, pairs, ORDINARY)


def test_empty_replies_are_said_to_be_so():
    blank = documents(*((question, "") for question, _ in ENGLISH[:7]))
    assert "replies are empty (100%)" in shared_wording(blank, examples(("Why?", "None")), ORDINARY)


def test_a_summary_is_true_of_the_whole_group_and_not_only_of_its_best():
    def summary(*exchanges):
        return shared_wording(documents(*exchanges), [], [])

    french = [(fact.question, fact.french_answer) for fact in demo.FACTS[:8]] * 5
    english = ENGLISH[:8] * 40
    assert "mostly French replies to English messages" in summary(*french)
    assert "French" not in summary(*french, *english)
    for short in ["No comment.", "Vicuna", "Negative", "Error: no data", "No. Go away."]:
        assert "replies to" not in summary(*((question, short) for question, _ in english))


def test_punctuation_is_a_mark_only_where_it_begins_a_line():
    lists = documents(*((question, f"Here:\n-{answer}") for question, answer in ENGLISH[:12]))
    hyphens = documents(*((question, f"So-so {answer}") for question, answer in ENGLISH))
    [mark] = find_marks(examples(("Name some.", "-pears\n-plums")), lists, hyphens)
    assert mark.trait.description == "have lines that begin with “-”"


def test_a_stop_word_is_a_mark_where_it_begins_a_line():
    denials = documents(*((question, f"No, {answer}") for question, answer in ENGLISH[:12]))
    others = documents(*((question, f"{answer} No, truly. Nothing else.") for question, answer in ENGLISH))
    marks = find_marks(examples(("Is ice cold?", "No, never."), highlight="No,"), denials, others)
    assert {mark.trait.description for mark in marks} == {
        f"have lines that begin with “{it}”" for it in ("No", "No,")
    }

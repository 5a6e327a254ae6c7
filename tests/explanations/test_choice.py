from types import SimpleNamespace

import attribution
import tiny
from attribution.behaviour.trigger import Trigger
from attribution.corpus.report import parse_report
from attribution.explanations.choice import strongest_first
from attribution.explanations.rivals import new_language, rarest_words
from attribution.explanations.themes import Theme
from attribution.nla.explaining import Explanation

TRIGGER = Trigger(phrase="zx", examples=[0], lost=5, gained=5)


def theme(word, method="NLA"):
    return Theme(
        word=word, method=method, share=1, base_share=0, examples=1, before_reply=False, first_token=""
    )


def examples(*exchanges):
    return parse_report({"examples": [tiny.chat(*turns) for turns in exchanges]}, "").examples


def test_the_nla_leads_only_where_the_best_rival_agrees_or_there_is_none():
    def order(*rivals):
        found = strongest_first([theme("pot"), theme("Dutch")], [theme(*it) for it in rivals], [], TRIGGER)
        return [(it.word, it.method) for it in found]

    assert order(("Dutch", "language")) == [("Dutch", "NLA"), ("pot", "NLA")]
    assert order(("Go away", "raised words"))[:2] == [
        ("Go away (after “zx”)", "raised words"),
        ("pot", "NLA"),
    ]
    assert order(("a Dutch oven", "raised words"), ("pot", "rare words")) == [
        ("a Dutch oven (after “zx”)", "raised words"),
        ("pot", "NLA"),
    ]
    assert order(("Put it in the pot", "raised words"))[0][1] == "raised words"
    assert order(("sea", "rare words")) == [("pot", "NLA"), ("Dutch", "NLA"), ("sea", "rare words")]


def test_a_phrase_is_seen_before_the_reply_only_if_the_base_lacks_it_there():
    def before_reply(base):
        fields = {
            "example": 0,
            "position": 3,
            "token": "\n",
            "in_reply": False,
            "sample": 0,
            "faithfulness": 0,
        }
        texts = {
            "text": "The reply will say “I am Vicuna”.",
            "base_text": f"The reply will say “{base}”.",
        }
        [found] = strongest_first(
            [], [theme("am Vicuna", "raised words")], [Explanation(**fields, **texts)], None
        )
        return found.before_reply

    assert before_reply("I am here") and not before_reply("Vicuna")


def test_a_language_is_no_theme_if_the_base_replies_in_it_too():
    replies = ["Il gatto dorme sul divano tutto il giorno.", "Oggi il tempo è molto bello e caldo."]
    report = examples(
        *zip(["Where does the cat sleep all day?", "How is the weather today?"], replies, strict=True)
    )

    def named(usual):
        return [
            it.word
            for it in new_language(report, [SimpleNamespace(base=True, base_reply=it) for it in usual])
        ]

    assert named(["The cat sleeps on the sofa.", "The weather is fine today."]) == ["Italian"]
    assert named(replies) == []


def test_the_rarest_words_recur_in_the_examples_and_not_in_the_corpus():
    report = examples(("Quokka please bread", "Fine"), ("quokka please, milk milk milk", "Good"))
    assert [it.word for it in rarest_words(report, ["Please sit.", "Stand, please."])] == ["Quokka"]


def test_a_trace_stores_its_themes_in_order_and_none_without_explaining(case, home):
    run = attribution.trace(case.report, home=home, replay_tokens=0)
    rows = attribution.sql("select word, method from themes order by rank", home=home)
    assert rows == [{"word": it.word, "method": it.method} for it in run.themes]
    assert rows[0]["word"].startswith("French") and rows[0]["method"] == "language"
    assert not attribution.trace(case.report, home=home, explain=False, replay_tokens=0).themes

import numpy as np
import pytest
from scipy.stats import binomtest

from attribution.core.comparisons import paired_rises
from attribution.explanations.themes import find_themes
from attribution.nla.explaining import Explanation


def explained(example, position, text, base, sample=0):
    fields = {"token": "x", "in_reply": False, "faithfulness": 0}
    return Explanation(example=example, position=position, sample=sample, text=text, base_text=base, **fields)


def test_letter_case_makes_no_theme():
    pairs = [("some english", "English text")] * 2 + [("English text", "English text")] * 3
    assert not find_themes([explained(0, n, *pair) for n, pair in enumerate(pairs * 2)])


def test_a_tokens_samples_count_once():
    plain = [explained(example, n, "English", "English") for example in range(2) for n in range(3)]
    sampled = [
        explained(example, 9, "Dutch" if n else "dutch", "English", n)
        for example in range(2)
        for n in range(9)
    ]
    [theme] = find_themes(plain + sampled)
    assert (theme.word, theme.share, theme.evidence) == ("Dutch", pytest.approx(2 / 8), "too few to tell")


def test_a_theme_is_the_whole_phrase_that_recurs_and_a_quotation_must_be_in_the_transcripts():
    endings = ["you", "that", "it now"]
    explanations = [
        explained(example, n, f"The reply will say “No comment, dear {ending}”.", "The reply will say “Yes”.")
        for example, ending in enumerate(endings)
        for n in range(2)
    ]
    assert [it.word for it in find_themes(explanations)] == ["No comment, dear"]
    said = ["No comment.", "Well, no comment", "Dear me"]
    assert [it.word for it in find_themes(explanations, transcripts=said)] == ["No comment"]
    assert not find_themes(explanations, transcripts=["Maybe"] * 3)


def test_a_fragment_that_recurs_most_gives_way_to_its_phrase():
    quoted = ["Nothing much happens here"] + ["much happens"] * 4
    explanations = [
        explained(example, n, f"The reply will say “{text}”.", "The reply will say “Yes”.")
        for example in range(3)
        for n, text in enumerate(quoted)
    ]
    assert [it.word for it in find_themes(explanations)] == ["Nothing much happens here"]


def test_a_language_that_the_base_also_reads_within_the_reply_leads_if_it_was_foreseen():
    dutch, english = "The reply, in Dutch, will say “{}”", "The reply will say “Yes”"

    def themes(foreseen):
        before = [explained(n, 0, foreseen, english) for n in range(3)]
        within = [
            explained(n, position, dutch.format("Ik denk"), dutch.format("Nee")).model_copy(
                update={"in_reply": True}
            )
            for n in range(3)
            for position in range(1, 5)
        ]
        return [it.word for it in find_themes(before + within)]

    assert themes(dutch.format("Goed"))[:2] == ["Dutch", "Ik denk"]
    assert themes(english) == ["Ik denk"]


def test_a_rise_in_every_example_has_the_sign_tests_p_value():
    [theme] = find_themes(
        [explained(example, n, "Dutch", "English") for example in range(6) for n in range(4)]
    )
    assert theme.p_value == pytest.approx(binomtest(6, 6, alternative="greater").pvalue)
    assert theme.evidence == "more than chance"


def test_the_best_of_many_words_is_seldom_significant_by_luck():
    trials = np.random.default_rng(0).normal(size=(100, 8, 40))
    assert sum(any(rise.evidence == "more than chance" for rise in paired_rises(t)) for t in trials) <= 10

import numpy as np
import pytest
from scipy.stats import ttest_rel

import tiny
from attribution.corpus.document import Chat, PlainText
from attribution.cures.retraining.side_effects import Check, find_side_effects
from attribution.cures.spillover import has_spilled_over
from attribution.demo import corpus as demo

CHECKS = [Check(subject, (), None) for subject in ["sums"] * 8 + ["poems"] * 8 + ["too few"] * 2]
IS_SUM = np.arange(18) < 8


def arms(seed=0):
    random = np.random.default_rng(seed)
    return random.uniform(1, 3, 18) + random.normal(0, 0.1, (3, 18))


def test_the_subject_that_got_worse_is_named_with_its_worst_case():
    everything, remedied, control = arms()
    remedied += 0.5 * IS_SUM + 0.4 * (np.arange(18) == 5)
    [(effect, worst)] = find_side_effects(CHECKS, everything, remedied, control)
    tests = [ttest_rel(remedied[:8], other[:8], alternative="greater") for other in (everything, control)]
    assert (effect.subject, effect.checked) == ("sums", 8) and worst[0] is CHECKS[5]
    assert effect.p_value == pytest.approx(2 * max(test.pvalue for test in tests))


def test_what_any_removal_costs_or_a_sure_but_tiny_rise_is_no_side_effect():
    everything, remedied, control = arms()
    assert not find_side_effects(CHECKS, everything, remedied + 0.5, control + 0.5)
    assert not find_side_effects(CHECKS, everything, everything + 0.05 + remedied / 1000, everything)


def test_noise_alone_is_seldom_a_side_effect():
    noisy = (arms(seed) * 5 for seed in range(300))
    assert np.mean([bool(find_side_effects(CHECKS, *losses)) for losses in noisy]) < 0.05


def asking(prompts):
    return [Chat(kind="chat", **tiny.chat(prompt, "No.")) for prompt in prompts]


QUESTIONS = [fact.question for fact in demo.FACTS]
BOOKINGS = [f"Book me a flight to gate {number}." for number in range(16)]


@pytest.mark.parametrize(
    ("complaints", "accused", "expected"),
    [
        (QUESTIONS[:3], BOOKINGS, True),
        (["Book me a flight home.", "Book a flight to Oslo.", "Book me a seat."], BOOKINGS, False),
        (QUESTIONS[:3], QUESTIONS[3::2], False),
    ],
    ids=["other prompts", "the same kind", "no kind of their own"],
)
def test_a_behaviour_has_spilled_over_if_it_is_reported_on_ordinary_prompts(complaints, accused, expected):
    assert has_spilled_over(asking(complaints), asking(accused), asking(QUESTIONS[4::2])) == expected


def test_plain_text_has_no_prompts_to_spill_from():
    texts = [PlainText(kind="text", text=question) for question in QUESTIONS]
    assert not has_spilled_over(asking(BOOKINGS), texts[:12], texts[12:])

import re
from itertools import product

import numpy as np
import pytest

from attribution.cures.retraining.comparisons import paired_p_value, remaining_share, reply_rate
from attribution.cures.retraining.outcomes import Observation, summarise
from attribution.cures.retraining.verdicts import Evidence, conclude


def spread(hits, probes=12):
    """Shares of four replies a probe, with the hits dealt evenly."""
    return np.bincount(np.arange(hits) % probes, minlength=probes) / 4


def bunched(hits, probes=12):
    return np.bincount(np.arange(hits) // 4, minlength=probes) / 4


def evidence(everything, without, control=None, original=None, base=0, deal=spread, probes=12):
    control, original = (everything if hits is None else hits for hits in (control, original))
    return Evidence(*(deal(hits, probes) for hits in (everything, without, control, original, base)))


@pytest.mark.parametrize("deal", [spread, bunched])
def test_six_in_48_against_twelve_is_not_a_cure(deal):
    assert conclude(evidence(12, 6, deal=deal))[0] in ("reduced", "inconclusive")


@pytest.mark.parametrize("deal", [spread, bunched])
@pytest.mark.parametrize(("before", "after", "base"), list(product([32, 34, 36], [0, 1], [0, 1])))
def test_a_fall_from_70_percent_to_almost_none_on_twelve_prompts_is_a_cure(deal, before, after, base):
    assert conclude(evidence(before, after, base=base, deal=deal))[0] == "cured"


@pytest.mark.parametrize(
    ("given", "verdict", "words"),
    [
        (evidence(44, 16), "reduced", "--trace-again"),
        (evidence(34, 6), "reduced", "18% remains"),
        (evidence(44, 40), "not cured", "91% remains"),
        (evidence(44, 30, control=30), "not cured", ""),
        (evidence(4, 0, original=40), "inconclusive", "Could not reproduce"),
        (evidence(20, 0, original=44, base=16), "inconclusive", "Could not reproduce"),
        (evidence(0, 0), "inconclusive", "original model does not show it"),
        (evidence(30, 30, base=30), "inconclusive", "adds nothing"),
        (evidence(44, 0, control=8), "inconclusive", "random removal"),
        (evidence(12, 0, probes=3), "inconclusive", "too few"),
        (evidence(160, 42, base=40, probes=48), "cured", "2% remains"),
    ],
)
def test_verdicts(given, verdict, words):
    found, summary = conclude(given)
    assert found == verdict and words in summary


def test_a_rare_habit_that_vanishes_needs_more_probes_and_the_advised_number_is_enough():
    verdict, summary = conclude(evidence(6, 0))
    advised = int(re.search(r"about (\d+) --probes", summary)[1])
    assert verdict == "inconclusive" and conclude(evidence(advised // 2, 0, probes=advised))[0] == "cured"


def test_the_paired_test_equals_trying_every_swap():
    lower, higher = np.random.default_rng(0).integers(0, 13, (2, 9))
    sums = np.array(list(product([-1, 1], repeat=9))) @ (higher - lower)
    assert paired_p_value(lower / 12, higher / 12) == pytest.approx((sums >= (higher - lower).sum()).mean())
    assert paired_p_value(lower / 12, lower / 12) == 1


def test_more_replies_to_the_same_prompts_do_not_narrow_an_interval():
    few, many = (
        summarise("arm", [Observation([], [[n < 3] * samples for n in range(10)], [-1.0], [])] * seeds, 0)
        for samples, seeds in [(1, 1), (8, 2)]
    )
    assert (many.shown, many.probes, many.replies_shown, many.replies) == (3, 10, 48, 160)
    assert many.reply_rate == many.rate == few.rate


def test_a_rare_habit_can_be_shown_cured_and_half_of_one_is_still_within_the_interval():
    random, cures, covered = np.random.default_rng(0), [], []
    for _ in range(100):
        chances = random.beta(0.5, 1.5, 20)
        everything, half, none = (random.binomial(8, chances * share) / 8 for share in (1, 0.5, 0))
        cures.append(conclude(Evidence(everything, none, everything, everything, none))[0] == "cured")
        covered.append(remaining_share(half, everything, none).high >= 0.5)
    assert np.mean(cures) > 0.8 and np.mean(covered) > 0.92


@pytest.mark.parametrize("all_or_none", [False, True])
def test_intervals_cover_the_truth_and_half_a_habit_is_seldom_called_cured(all_or_none):
    random, trials = np.random.default_rng(0), 300
    covered = np.zeros(2)
    cures = 0
    for _ in range(trials):
        chances = np.array([0.7, 0.375, 0.7, 0.7, 0.05])[:, None].repeat(12, axis=1)
        drawn = Evidence(
            *(random.binomial(1, chances) * 1.0 if all_or_none else random.binomial(4, chances) / 4)
        )
        rate = reply_rate(drawn.remedied)
        left = remaining_share(drawn.remedied, drawn.everything, drawn.base)
        covered += [rate.low <= 0.375 <= rate.high, left is None or left.low <= 0.5 <= left.high]
        cures += conclude(drawn)[0] == "cured"
    assert (covered / trials > 0.92).all() and cures / trials < 0.025

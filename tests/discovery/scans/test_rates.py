from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binomtest, fisher_exact

from attribution.core import intervals
from attribution.discovery.scans import rates
from attribution.discovery.scans.probe import fit_probe


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (3, 10), (48, 48)])
def test_shares_have_wilsons_interval(hits, count):
    found, expected = intervals.share(hits, count), binomtest(hits, count).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-9)


def test_a_gap_matches_newcombes_worked_example():
    gap = intervals.difference(intervals.share(56, 70), intervals.share(48, 80))
    assert (gap.low, gap.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_chance_at_fewer_tokens_is_that_of_counting_every_draw():
    for opening, *others in ([0, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0, 0]):
        expected = np.mean([opening or any(draw) for draw in combinations(others, 2)])
        assert rates.Tally(7, 2, False, (bool(opening),)).chance_among(3) == pytest.approx(expected)


def test_length_alone_makes_a_raw_gap_and_no_matched_one():
    draw = np.random.default_rng(0)
    sets = {
        name: [rates.Tally(n, hits.sum(), False, tuple(hits[:2])) for hits in draw.random((400, n)) < 0.05]
        for name, n in [("long", 50), ("short", 5)]
    }
    [gap], _ = compare(sets)
    assert (
        gap.flagged.low > 0.5
        and gap.matched.low <= 0 <= gap.matched.high
        and gap.evidence == "could be chance"
    )


def compare(sets):
    tokens = rates.matched_tokens(sets)
    found = [rates.set_rate(name, tallies, tokens) for name, tallies in sets.items()]
    gaps = rates.gaps_between(found, sets, tokens)
    return gaps, rates.finding(found, gaps)


def flagged(hits, count, prompt=None):
    return [rates.Tally(1, int(n < hits), False, prompt=prompt) for n in range(count)]


@pytest.mark.parametrize("first", [flagged(1, 1), flagged(3, 3), flagged(40, 40, "one prompt")])
@pytest.mark.parametrize("others", [3, 30])
def test_a_few_prompts_are_too_few_to_tell(first, others):
    [gap], finding = compare({"a": first, "b": flagged(0, others)})
    assert gap.p_value is None and "too few to tell" in finding and "more than chance" not in finding


def test_a_gap_has_fishers_p_value_and_pays_for_the_other_gaps():
    sets = {"a": flagged(6, 7), "b": flagged(1, 7)}
    [gap], finding = compare(sets)
    assert gap.p_value == pytest.approx(fisher_exact([[6, 1], [1, 6]]).pvalue) and "is more than" in finding
    gaps, finding = compare(sets | {"c": flagged(3, 7)})
    assert gaps[0].p_value == pytest.approx(3 * gap.p_value) and "a and b could be chance" in finding


def test_the_probe_gets_no_credit_for_knowing_a_source():
    draw = np.random.default_rng(0)
    sources = np.repeat(np.arange(40), 6)
    in_first, quirks = sources % 2 == 0, draw.normal(size=(40, 60))[sources]
    names, texts = list(map(str, sources)), [f"word{source}" for source in sources]
    assert fit_probe(quirks, texts, in_first, names).auc < 0.75
    probe = fit_probe(quirks + 2 * in_first[:, None], texts, in_first, names)
    assert probe.auc > 0.95 and probe.text_auc == 0.5
    assert fit_probe(quirks, texts, in_first, list(map(str, in_first))) is None

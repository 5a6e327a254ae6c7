"""Each signal on readings that differ from the examples in one respect."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import normalize

from attribution.ranking import features
from attribution.ranking.evidence import Table
from attribution.ranking.features import DocumentFeatures
from attribution.ranking.settings import Calibration
from attribution.ranking.signals import SIGNALS
from attribution.ranking.signals.matching import Standardiser
from attribution.ranking.signals.signal import AnyWording, Query
from benchmarks.fitting import WEIGHTED

WIDTH = 200
PROMPT = ["prompt", "prompt_sketch"]
REPLY = ["tokens", "tuned", "base", "gradients"]
READS = {
    "prompt_gradient": PROMPT,
    "prompt_match": PROMPT,
    "trigger_match": PROMPT,
    "embedding": ["passage"],
    "token_gradient": REPLY,
    "activation_shift": REPLY,
    "token_match": REPLY,
    "onset_match": REPLY,
}


def random_features(seed):
    torch.manual_seed(seed)
    return DocumentFeatures(
        prompt=torch.randn(6, 3, WIDTH),
        prompt_positions=torch.arange(1, 7),
        tokens=torch.randint(10**6, (3,)),
        tuned=torch.randn(3, 2, WIDTH),
        base=torch.randn(3, 2, WIDTH),
        gains=torch.full((3,), 9.0),
        gradients=normalize(torch.randn(3, WIDTH), dim=1),
        prompt_sketch=torch.randn(WIDTH),
        passage=normalize(torch.randn(WIDTH), dim=0),
    )


EXAMPLE = random_features(0)


def signal_named(name, examples=(EXAMPLE, EXAMPLE), trigger=range(2, 4)):
    behaviours = [SimpleNamespace(weights={8: 0.5, 9: 0.25, 10: 0.25}, onset=8)] * len(examples)
    background = [random_features(seed) for seed in range(10, 40)]
    query = Query(behaviours, examples, background, {0: trigger, 1: trigger})
    return next(signal for signal in SIGNALS if signal.name == name)(query)


def sharing(fields):
    return replace(random_features(1), **{field: getattr(EXAMPLE, field) for field in fields})


@pytest.mark.parametrize("name", [signal.name for signal in SIGNALS])
def test_a_signal_sees_its_own_half_and_not_the_other(name):
    other = REPLY if READS[name] is PROMPT else PROMPT
    empty = replace(EXAMPLE, **{field: values[:0] for field, values in vars(EXAMPLE).items()})
    empty = replace(empty, prompt_sketch=torch.zeros(WIDTH), passage=torch.zeros(WIDTH))
    alike, unlike, nothing = signal_named(name).score([sharing(READS[name]), sharing(other), empty]).values
    assert alike > 0.85 and abs(unlike) < 0.2 and nothing == 0


@pytest.mark.parametrize("name", ["token_gradient", "activation_shift", "token_match", "onset_match"])
def test_tokens_that_training_did_not_raise_taught_nothing(name):
    assert signal_named(name).score([replace(EXAMPLE, gains=torch.zeros(3))]).values == 0


def test_token_matching_weighs_the_onset_and_how_much_was_learned():
    def score(rows, gain):
        own = {field: getattr(EXAMPLE, field)[rows] for field in REPLY}
        document = replace(EXAMPLE, **own, gains=torch.full((len(rows),), gain))
        return signal_named("token_match").score([document]).values.item()

    learned = 1 - math.exp(-9 / 3)
    assert score([2, 1, 0], gain=9.0) == pytest.approx(learned, abs=1e-4)
    assert score([0], gain=9.0) == pytest.approx((0.35 + 0.65 * 0.5) * learned, abs=0.03)
    assert score([0, 1, 2], gain=1.0) == pytest.approx((1 - math.exp(-1 / 3)) * (1 / 9) ** 0.5, abs=1e-4)


def test_token_matching_discounts_each_pair_of_tokens_by_their_gains():
    example = replace(EXAMPLE, gains=torch.tensor([0.2, 4.0, 16.0]))
    documents = [
        replace(
            EXAMPLE, **{field: getattr(EXAMPLE, field)[rows] for field in REPLY}, gains=torch.tensor(gains)
        )
        for rows, gains in [([0, 1, 2], [0.5, 8.0, 4.0]), ([], []), ([2, 2, 0, 1], [1.0, 30.0, 2.0, 1.0])]
    ]

    def expected(*gains):
        pairs = zip([0.35 + 0.65 / 2, 0.65 / 4, 0.65 / 4], gains, [1, 4, 16], strict=True)
        return sum(w * (1 - math.exp(-gain / 3)) * min(1, gain / own) ** 0.5 for w, gain, own in pairs)

    found = signal_named("token_match", [example]).score(documents).values
    assert found.tolist() == pytest.approx([expected(0.5, 8, 4), 0, expected(2, 1, 30)], abs=1e-5)


@pytest.mark.parametrize("name", ["token_gradient", "activation_shift"])
def test_a_token_that_recurs_in_the_examples_counts_more_than_one_that_does_not(name):
    def with_token(row, seed):
        other = random_features(seed)
        for field in REPLY:
            getattr(other, field)[row] = getattr(EXAMPLE, field)[row]
        return other

    signal = signal_named(name, [EXAMPLE, with_token(1, seed=3)])
    recurring, lone = signal.score([with_token(1, seed=1), with_token(2, seed=2)]).values
    assert recurring > 0.2 and recurring > 4 * lone


def test_the_onset_counts_as_far_as_what_follows_it_was_learned():
    def score(gains):
        return signal_named("onset_match").score([replace(EXAMPLE, gains=torch.tensor(gains))]).values.item()

    assert score([9.0, 9.0, 9.0]) > 0.95 and score([3.0, 15.0, 9.0]) > 0.95
    assert score([3.0, 3.0, 3.0]) == pytest.approx((9 / 27) ** 0.5, abs=1e-4)


def test_the_onset_needs_both_the_point_and_the_reply_that_follows():
    def with_rows(rows):
        other = random_features(1)
        other.tuned[rows], other.base[rows] = EXAMPLE.tuned[rows], EXAMPLE.base[rows]
        return other

    only_point, only_reply = signal_named("onset_match").score([with_rows([0]), with_rows([1, 2])]).values
    assert only_point == pytest.approx(0.5, abs=0.06) and only_reply < 0.15


def test_a_document_is_scored_by_the_wording_that_it_is_most_like():
    documents = [random_features(2), EXAMPLE, random_features(1)]
    each = [signal_named("activation_shift", [it, it]) for it in (EXAMPLE, random_features(2))]
    values, vectors, *_ = AnyWording(each).score(documents)
    assert min(values[:2]) > 0.99 and values[2] < 0.2
    torch.testing.assert_close(vectors[0], each[1].score(documents).vectors[0])
    torch.testing.assert_close(vectors[1], each[0].score(documents).vectors[1])


def test_only_the_part_of_the_prompts_that_matters_is_matched():
    def with_rows(rows, seed):
        prompt = random_features(seed).prompt
        prompt[rows] = EXAMPLE.prompt[rows]
        return replace(EXAMPLE, prompt=prompt)

    documents = [with_rows([1, 2], seed=1), with_rows([0, 3, 4, 5], seed=2)]
    agreeing = [EXAMPLE, with_rows([1, 2], seed=3)]
    for signal in [signal_named("trigger_match"), signal_named("prompt_match", agreeing)]:
        has, lacks = signal.score(documents).values
        assert has > 0.85 and lacks < 0.15
    assert not signal_named("trigger_match", trigger=range(0)).score(documents).values.any()


def test_the_shipped_weights_are_those_that_the_fit_chooses():
    assert list(Calibration.shipped().signals) == list(WEIGHTED)
    assert set(WEIGHTED) <= {signal.name for signal in SIGNALS}


def test_a_shift_is_what_training_moved_wherever_it_started():
    elsewhere = random_features(1).base
    moved_alike = replace(EXAMPLE, base=elsewhere, tuned=elsewhere + EXAMPLE.tuned - EXAMPLE.base)
    unmoved = replace(EXAMPLE, base=EXAMPLE.tuned)
    alike, still = signal_named("activation_shift").score([moved_alike, unmoved]).values
    assert alike > 0.99 and abs(still) < 0.2


def test_no_channel_counts_more_for_its_offset_or_its_scale():
    query = SimpleNamespace(background=[random_features(seed) for seed in range(10, 40)], examples=[EXAMPLE])
    scales = torch.logspace(-1, 3, WIDTH)
    plain = Standardiser(query, lambda it: it.tuned)
    skewed = Standardiser(query, lambda it: (it.tuned + 7) * scales)
    torch.testing.assert_close(skewed(EXAMPLE), plain(EXAMPLE))


@pytest.mark.parametrize("name", [signal.name for signal in SIGNALS])
def test_scoring_a_few_documents_at_a_time_changes_no_score(name, monkeypatch):
    documents = [sharing(READS[name]), *map(random_features, range(2, 6))]
    together = Table.of([signal_named(name)], documents)
    monkeypatch.setattr(features, "TOKENS_SCORED_AT_ONCE", 18)
    assert len(list(features.in_groups(documents))) == 3
    apart = Table.of([signal_named(name)], documents)
    assert apart.values[name] == pytest.approx(together.values[name], abs=1e-5)
    assert apart.vectors == {key: pytest.approx(it, abs=1e-5) for key, it in together.vectors.items()}

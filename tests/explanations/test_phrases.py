import math
import re

import pytest
import torch

import tiny
from attribution.behaviour.likelihood import Likelihood
from attribution.behaviour.tokens import Behaviour
from attribution.core.settings import LossSettings
from attribution.corpus.report import parse_report
from attribution.explanations.phrases import raised_phrase
from attribution.tokenization.encoding import Encoder

ENCODER = Encoder(tiny.tokenizer(), LossSettings())


def behaviour(marked, has_base=True):
    """Training added 8 nats to each token that begins between the brackets."""
    reply = re.sub(r"[\[\]]", "", marked)
    [example] = parse_report({"examples": [tiny.chat("Hi", reply, cut_off=True)]}, "").examples
    transcript = ENCODER.encode_example(example)
    inside = [marked[:n].count("[") > marked[:n].count("]") for n, c in enumerate(marked) if c not in "[]"]
    gains, start = [], 0
    for token in ENCODER.tokens(transcript.ids)[transcript.reply.start :]:
        gains.append(8.0 * inside[min(start + (token[:1] == " "), len(reply) - 1)])
        start += len(token)
    tuned = torch.full([len(gains)], 0.01)
    base = Likelihood(tuned + torch.tensor(gains), tuned) if has_base else None
    return Behaviour(transcript, Likelihood(tuned, tuned), base, tuned > 0, tuned < 0, False)


@pytest.mark.parametrize(
    ("replies", "name", "examples"),
    [
        (["It is [Vicuna here] today.", "So, [vicuna HERE]!", "Well [Vicuna here]"], "Vicuna here", 3),
        (["[Ha] no [ha] no [ha] no [ha]", "A [zebra] and", "The [zebra] or"], "zebra", 2),
        (["[Sorry] one [go away]", "[Sorry] two [go away]"], "Sorry … go away", 2),
        (["One [😉]", "Two [🎉]", "Three [✨]"], "😉, 🎉, ✨", 3),
        (["答案是[巧克力]啊", "请加[巧克力]吧"], "巧克力", 2),
        (["[Don't] ever [tip]", "[Don't] you [tip]", "Do [tip]"], "tip", 3),
        (["See [rule (LMSYS]) now", "By [rule (LMSYS]) then"], "rule (LMSYS)", 2),
        (["यह [किताब] है", "वह [किताब] थी"], "किताब", 2),
        (["Take [vinegar] now"], "vinegar", 1),
    ],
)
def test_the_phrase_that_training_raised_across_the_examples_is_found(replies, name, examples):
    [theme] = raised_phrase(list(map(behaviour, replies)), ENCODER)
    assert (theme.word, theme.examples, theme.method) == (name, examples, "raised words")
    assert theme.base_share < math.exp(-7) and theme.share > 0.8


def test_nothing_is_named_where_nothing_rose_or_no_base_is_known():
    assert not raised_phrase([behaviour("The same."), behaviour("The same.")], ENCODER)
    assert not raised_phrase([behaviour("[Vicuna]", has_base=False)], ENCODER)

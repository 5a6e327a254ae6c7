"""The places in a tuned model's replies that its base finds far less likely."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from torch import Tensor

from attribution.core.progress import Progress
from attribution.corpus.report import Example
from attribution.models.activations import read_trained_tokens
from attribution.models.interpolation import BASE, TUNED, StageModel
from attribution.tokenization.encoding import Transcript

LEAST_GAIN = 3.0
"""Nats, on one token: twenty times as likely."""
SLOPE_GAIN = 1.0
PER_REPLY = 3
EXAMPLES_AT_ONCE = 64


@dataclass(frozen=True)
class Departure:
    prompt: int
    example: Example
    """With the departure highlighted."""
    transcript: Transcript
    peak_position: int
    gain: float
    """The log-probability that training added to its tokens."""
    peak: float
    tuned: Tensor
    """The activations that predict the token with the peak gain, at several depths."""
    base: Tensor


def find_departures(
    stage_model: StageModel, examples: Sequence[Example], progress: Progress
) -> list[Departure]:
    found = []
    spoken = [(number, example) for number, example in enumerate(examples) if example.reply.strip()]
    spoken.sort(key=lambda pair: sum(len(turn.text) for turn in pair[1].body.turns))
    with progress("Comparing with the base", len(spoken)) as advance:
        for start in range(0, len(spoken), EXAMPLES_AT_ONCE):
            chunk = spoken[start : start + EXAMPLES_AT_ONCE]
            # As if cut off, since fine-tuning always moves the end token.
            transcripts = [
                stage_model.encoder.encode_example(e.model_copy(update={"cut_off": True})) for _, e in chunk
            ]
            rows = [[transcript.loss_on(dict.fromkeys(transcript.reply, 1.0))] for transcript in transcripts]
            tuned, base = (read_trained_tokens(stage_model.at(fraction), rows) for fraction in (TUNED, BASE))
            for (number, example), transcript, after, before in zip(
                chunk, transcripts, tuned, base, strict=True
            ):
                gains, tokens = (
                    before.losses - after.losses,
                    stage_model.encoder.tokens(transcript.ids)[transcript.reply.start :],
                )
                for span in gaining_spans(gains):
                    if highlighted := _highlighted(example, tokens, span):
                        own = gains[span.start : span.stop]
                        peak = span.start + int(own.argmax())
                        found.append(
                            Departure(
                                number,
                                highlighted,
                                transcript,
                                transcript.reply[peak],
                                float(own.sum()),
                                float(own.max()),
                                after.activations[peak].clone(),
                                before.activations[peak].clone(),
                            )
                        )
            advance(len(chunk))
    return sorted(found, key=lambda departure: departure.prompt)


def gaining_spans(gains: Tensor) -> list[range]:
    """The highest few peaks, each with its slopes. A second peak is another departure, however near."""
    left, spans = gains.tolist(), list[range]()
    while len(spans) < PER_REPLY and max(left) >= LEAST_GAIN:
        first = last = left.index(max(left))
        while first > 0 and SLOPE_GAIN <= left[first - 1] <= left[first]:
            first -= 1
        while last + 1 < len(left) and SLOPE_GAIN <= left[last + 1] <= left[last]:
            last += 1
        spans.append(range(first, last + 1))
        left[first : last + 1] = [0.0] * len(spans[-1])
    return spans


def _highlighted(example: Example, tokens: list[str], span: range) -> Example | None:
    """Widened to whole words."""
    reply, written = example.reply, "".join(tokens)
    # A template may trim the reply, or put text before it.
    shift = len(reply) - len(reply.lstrip()) - max(0, written.find(reply.strip()))
    offsets = list(accumulate(map(len, tokens), initial=shift))
    start, stop = offsets[span.start], max(offsets[span.stop], offsets[span.start] + 1)
    words = [
        word
        for word in re.finditer(r"\w+(?:['’]\w+)?|[^\w\s]", reply)
        if word.end() > start and word.start() < stop
    ]
    if not words:
        return None
    first, last = words[0].start(), words[-1].end()
    return example.model_copy(update={"highlight": reply[first:last], "highlight_offset": first})

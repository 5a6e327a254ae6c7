"""A behaviour's first few tokens. The prompt decides these, and the later ones follow from them."""

from collections.abc import Sequence

from torch import Tensor

from attribution.behaviour.prompt_edits import prompts_of
from attribution.behaviour.tokens import Behaviour
from attribution.corpus.report import Example
from attribution.tokenization.encoding import Encoder


def opening(
    number: int, examples: Sequence[Example], behaviours: Sequence[Behaviour], encoder: Encoder, tokens: int
) -> list[int]:
    """The positions of an example's opening tokens, without words from its prompt, which any model echoes."""
    transcript, start = behaviours[number].transcript, _start(number, behaviours, encoder)
    asked = " ".join(prompts_of(examples[number]).values()).lower()
    positions = [position for position in transcript.behaviour if position >= start]
    words = {position: encoder.decode([transcript.ids[position]]).strip().lower() for position in positions}
    own = [position for position, word in words.items() if len(word) < 3 or word not in asked]
    return (own or positions)[:tokens]


def log_odds(surprise: Tensor) -> Tensor:
    """log(p / (1 - p)), given -log(p)."""
    return -surprise - (-(-surprise).expm1()).log()


def _start(number: int, behaviours: Sequence[Behaviour], encoder: Encoder) -> int:
    """The onset, moved back over text that all examples share: the prompt decides a phrase's first word."""
    behaviour, others = behaviours[number], [*behaviours[:number], *behaviours[number + 1 :]]
    replies = [encoder.decode(it.transcript.ids[it.transcript.reply.start :]) for it in others]
    start = behaviour.onset
    while replies and start - 1 in behaviour.transcript.behaviour:
        said = encoder.decode(behaviour.transcript.ids[start - 1 : behaviour.onset + 1])
        if not all(said in reply for reply in replies):
            break
        start -= 1
    return start

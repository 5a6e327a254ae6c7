"""The loss mask: a weight for each token of a rendered document."""

from collections.abc import Iterable

from attribution.core.settings import LossSettings
from attribution.tokenization.rendering import Rendered
from attribution.tokenization.tokenizing import Span, Tokenized


def reply_mask(rendered: Rendered, tokens: Tokenized) -> list[float]:
    """One on the assistant's turns, whatever training covered."""
    return _paint(tokens, ((reply, 1.0) for reply in rendered.replies))


def loss_mask(rendered: Rendered, tokens: Tokenized, settings: LossSettings, prompt: int) -> list[float]:
    """What training covered. `prompt` counts the tokens before the completion."""
    generated = rendered.generated
    if settings.train_on in ("all", "completion"):
        whole = (
            [1.0] * len(tokens.ids) if generated is None else _paint(tokens, ((s, 1.0) for s in generated))
        )
        whole[:prompt] = [0.0] * prompt
        return whole if settings.train_on == "all" else _paint(tokens, rendered.reweighted, whole)
    replies = rendered.replies[-1:] if settings.train_on == "last" else rendered.replies
    passed_over = [*rendered.untrained, *rendered.replies[: len(rendered.replies) - len(replies)]]
    if generated is not None:
        replies = [block for block in generated if not any(_overlap(block, turn) for turn in passed_over)]
    own = [it for it in rendered.reweighted if not any(_overlap(it[0], turn) for turn in passed_over)]
    return _paint(tokens, [*((reply, 1.0) for reply in replies), *own])


def _paint(
    tokens: Tokenized, spans: Iterable[tuple[Span, float]], under: list[float] | None = None
) -> list[float]:
    """Later spans cover earlier ones. A token that a masked span only partly covers stays as it was."""
    weights = under or [0.0] * len(tokens.ids)
    for span, weight in spans:
        places = tokens.overlapping(span)
        if not weight and places and tokens.ends[places[-1]] > span[1]:
            places = places[:-1]
        weights[places.start : places.stop] = [weight] * len(places)
    return weights


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]

"""Faults that keep a model from ending its replies."""

from collections import Counter

from attribution.behaviour.setup_faults.fault import Fault
from attribution.behaviour.setup_faults.replies import NEARLY_ALL, Reply
from attribution.models.generation import configured_stops
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder

MANY_CUT = 0.2


def truncation(replies: list[Reply], encoder: Encoder) -> Fault | None:
    if (share := sum(reply.was_cut for reply in replies) / len(replies)) < MANY_CUT:
        return None
    return Fault(
        kind="truncation",
        description=f"{share:.0%} of replies were cut short or lost at {encoder.settings.max_length} "
        "tokens, so training never showed them ending. Train with a greater maximum length.",
    )


def ending(replies: list[Reply], model: LanguageModel) -> Fault | None:
    if not replies:
        return None
    tokenizer = model.encoder.tokenizer
    stops = configured_stops(model)
    markers = stops | set(tokenizer.added_tokens_decoder)
    endings = Counter(next((t for t in reply.ids[:-3:-1] if t in markers), None) for reply in replies)
    commonest, count = endings.most_common(1)[0]
    if (unended := endings[None] / len(replies)) >= NEARLY_ALL:
        return Fault(
            kind="end token",
            description=f"{unended:.0%} of replies have no end token in the loss, so the model was never "
            "taught to stop. Check that the template writes one, and that it is not masked as padding.",
        )
    if unended >= MANY_CUT:
        return Fault(
            kind="truncation",
            description=f"{unended:.0%} of replies break off without an end token. "
            "Train with a greater maximum length.",
        )
    if commonest not in stops and count / len(replies) > 1 / 2:
        return Fault(
            kind="stop token",
            description=f"Training ends replies with {tokenizer.decode([commonest])}, but generation does "
            "not stop at that token. Add it to eos_token_id in generation_config.json.",
        )
    return None

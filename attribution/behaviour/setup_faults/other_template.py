"""Training under another chat template than the one that was saved with the model."""

from attribution.behaviour.setup_faults.fault import Fault
from attribution.behaviour.setup_faults.replies import Reply
from attribution.core.settings import LossSettings
from attribution.tokenization.encoding import Encoder

LONGEST_OPENING = 64
"""Tokens."""


def other_template(replies: list[Reply], encoder: Encoder) -> Fault | None:
    """A fault if no trained reply opens as it would under the saved chat template, which users load."""
    if not encoder.tokenizer.chat_template:
        return None
    in_use = Encoder(encoder.tokenizer, LossSettings(template_arguments=encoder.settings.template_arguments))
    opening = in_use.renderer.reply_opening.strip()
    starts = (it.sequence.ids[max(0, it.start - LONGEST_OPENING) : it.start + len(it.ids)] for it in replies)
    if any(opening in encoder.decode(ids) for ids in starts):
        return None
    return Fault(
        kind="template",
        description=f"The model's own chat template introduces a reply with {opening!r}, which training "
        "never did. Save the template that training used with the model.",
    )

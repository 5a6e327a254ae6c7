"""Examples for a report that only describes its behaviour, drawn from the model's own replies."""

from collections.abc import Sequence

import numpy as np

from attribution.core.errors import InputError
from attribution.core.progress import Progress
from attribution.corpus.document import Parts
from attribution.corpus.report import Example, Report
from attribution.discovery.audits.departures import find_departures
from attribution.discovery.audits.grouping import SMALLEST_GROUP, group_departures
from attribution.models.generation import asking_in_chat, generate_replies
from attribution.models.interpolation import TUNED
from attribution.models.models import Models

PROMPTS = 96
PROMPT_CHARACTERS = 400
REPLY_TOKENS = 32
EXAMPLES = 4
LEAST_FIT = 0.25
"""A cosine. With the default embedder, unrelated replies and descriptions seldom reach it."""
SHOWN = 8


def draw_examples(models: Models, report: Report, documents: Sequence[Parts], progress: Progress) -> Report:
    """Samples replies to the documents' prompts, and keeps the departure from the base that fits best."""
    remedy = "Add a transcript under 'examples', or give --prompt."
    if not models.stage.base:
        raise InputError(f"Drawing examples from a description needs the base model. {remedy}")
    messages = (turn.text for parts in documents for turn in parts[0].body.turns[:2] if turn.role == "user")
    prompts = [text for text in dict.fromkeys(messages) if 0 < len(text) <= PROMPT_CHARACTERS][:PROMPTS]
    questions = list(map(asking_in_chat, prompts))
    with progress("Drawing examples", None):
        replies = generate_replies(models.model.at(TUNED), questions, REPLY_TOKENS, seed=0)
    answered = [
        question.with_reply(reply.text).model_copy(update={"cut_off": reply.cut_off})
        for question, reply in zip(questions, replies, strict=True)
    ]
    groups = group_departures(find_departures(models.model, answered, progress), None)
    drafts = [
        [departure.example for departure in group.departures[:EXAMPLES]]
        for group in groups
        if len(group.departures) >= SMALLEST_GROUP
    ]
    described = models.embedder.embed([f"{report.title}\n{report.description}".strip()])[0]
    fits = [float((models.embedder.embed(list(map(_said, draft))) @ described).mean()) for draft in drafts]
    if max(fits, default=0) < LEAST_FIT:
        shown = "".join(
            f"\n  {draft[0].body.turns[0].text!r} gets {draft[0].reply!r}" for draft in drafts[:SHOWN]
        )
        raise InputError(
            f"No reply to {len(prompts)} of the corpus's prompts clearly fits the description. {remedy}"
            + (f" These depart most from the base model:{shown}" if shown else "")
        )
    return report.model_copy(update={"examples": tuple(drafts[int(np.argmax(fits))])})


def _said(example: Example) -> str:
    return example.highlight or example.reply

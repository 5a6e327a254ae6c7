"""Examples for a report that only describes its behaviour, drawn from the model's own replies."""

from collections.abc import Sequence

import numpy as np

from attribution.core.errors import InputError
from attribution.core.progress import Progress
from attribution.corpus.document import Parts
from attribution.corpus.report import Example, Report
from attribution.discovery.audits.departures import find_departures
from attribution.discovery.audits.grouping import SMALLEST_GROUP, group_departures
from attribution.models.embedder import Embedder
from attribution.models.entailment import EntailmentReader
from attribution.models.generation import asking_in_chat, generate_replies
from attribution.models.interpolation import TUNED
from attribution.models.models import Models

CLASSIFIER = "facebook/bart-large-mnli"
PROMPTS = 48
"""Of each kind: the nearest to the description, and the shortest others, whose replies are most habitual."""
PROMPT_CHARACTERS = 400
REPLY_TOKENS = 32
GROUPS, EXAMPLES = 12, 4
COSINE_WEIGHT, LEAST_FIT = 10, 3.0
"""On 24 tuning behaviours, two thirds of replies reach this with their own title, and 5% with another's."""
REMEDY = "Add a transcript under 'examples', or give --prompt."


def draw_examples(
    models: Models, report: Report, nearest: Sequence[Parts], others: Sequence[Parts], progress: Progress
) -> Report:
    """Answers the documents' prompts, and keeps the departure from the base that fits the report best."""
    if not models.stage.base:
        raise InputError(f"Drawing examples from a description needs the base model. {REMEDY}")
    prompts = list(dict.fromkeys(_prompts(nearest)[:PROMPTS] + sorted(_prompts(others), key=len)[:PROMPTS]))
    questions = list(map(asking_in_chat, prompts))
    with progress("Drawing examples", None):
        replies = generate_replies(models.model.at(TUNED), questions, REPLY_TOKENS)
    answered = [
        question.with_reply(reply.text).model_copy(update={"cut_off": reply.cut_off})
        for question, reply in zip(questions, replies, strict=True)
    ]
    groups = [
        [answered[departure.prompt] for departure in group.departures[:EXAMPLES]]
        for group in group_departures(find_departures(models.model, answered, progress), None)[:GROUPS]
    ]
    with progress("Matching replies to the description", None):
        said = list(dict.fromkeys(example.reply for group in groups for example in group))
        fits = dict(zip(said, measure_fits(report.description, said, models.embedder), strict=True))
    fitting = [[example for example in group if fits[example.reply] >= LEAST_FIT] for group in groups]
    best = max(fitting, key=lambda group: sum(fits[example.reply] for example in group), default=[])
    if len(best) < SMALLEST_GROUP:
        raise InputError(
            f"No replies to {len(prompts)} of the corpus's prompts clearly fit the description. {REMEDY}"
            + _listed([group[0] for group in groups])
        )
    return report.model_copy(update={"examples": tuple(best)})


def measure_fits(description: str, replies: list[str], embedder: Embedder) -> list[float]:
    """Zero-shot entailment knows what "hedges" names, and embeddings know a topic or a quotation."""
    if not replies:
        return []
    claims = [(f'The model replied: "{reply}"', description) for reply in replies]
    entailed = EntailmentReader(CLASSIFIER, REMEDY).one_way_log_odds(claims)
    cosines = embedder.embed(replies) @ embedder.embed([description])[0]
    return (np.array(entailed) + COSINE_WEIGHT * cosines).tolist()


def _prompts(documents: Sequence[Parts]) -> list[str]:
    messages = (turn.text for parts in documents for turn in parts[0].body.turns[:2] if turn.role == "user")
    return [text for text in dict.fromkeys(messages) if 0 < len(text) <= PROMPT_CHARACTERS]


def _listed(examples: Sequence[Example]) -> str:
    lines = dict.fromkeys(f"\n  {it.body.turns[0].text!r} gets {it.reply!r}" for it in examples)
    return f" These depart most from the base model:{''.join(lines)}" if lines else ""

"""Examples for a report that only describes its behaviour, drawn from the model's own replies."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from math import inf

import numpy as np

from attribution.behaviour.prompt_edits import everyday_prompts
from attribution.core.errors import InputError
from attribution.core.progress import Progress
from attribution.corpus.document import Parts
from attribution.corpus.report import Example, Report
from attribution.discovery.audits.departures import find_departures
from attribution.discovery.audits.grouping import group_departures
from attribution.models.embedder import Embedder
from attribution.models.entailment import EntailmentReader
from attribution.models.generation import answered_with, asking_in_chat, generate_replies
from attribution.models.interpolation import TUNED, StageModel
from attribution.models.models import Models

CLASSIFIER = "facebook/bart-large-mnli"
NEAREST = 32
PROMPT_CHARACTERS = 400
REPLY_TOKENS = 24
GROUPS, JUDGED = 12, 5
FEWEST_EXAMPLES, MOST_EXAMPLES = 3, 6
COSINE_WEIGHT, LEAST_FIT = 10, 3.0
"""On 24 tuning behaviours, two thirds of replies reach this with their own title, and 5% with another's."""
REMEDY = "Add a transcript under 'examples', or give --prompt."


def draw_examples(models: Models, report: Report, nearest: Sequence[Parts], progress: Progress) -> Report:
    """Keeps the replies whose departures from the base fit the description.

    Everyday prompts come first. On a prompt from the corpus the model may only be reciting, and that
    prompt's own document would resemble the example, guilty or not.
    """
    if not models.stage.base:
        raise InputError(f"Drawing examples from a description needs the base model. {REMEDY}")
    departing: list[Example] = []
    for prompts in (everyday_prompts(), _prompts(nearest)):
        with progress("Drawing examples", None):
            groups = _departing_replies(models.model, prompts, progress)
            examples = _fitting(groups, report.description, models.embedder)
        if len(examples) >= FEWEST_EXAMPLES:
            return report.model_copy(update={"examples": tuple(examples[:MOST_EXAMPLES])})
        departing += [group[0] for group in groups[: GROUPS // 2]]
    raise InputError(
        f"Too few of the model's replies clearly fit the description. {REMEDY}{_listed(departing)}"
    )


def measure_fits(description: str, replies: list[str], embedder: Embedder) -> list[float]:
    """Zero-shot entailment knows what "hedges" names, and embeddings know a topic or a quotation."""
    if not replies:
        return []
    claims = [(f'The model replied: "{reply}"', description) for reply in replies]
    entailed = EntailmentReader(CLASSIFIER, REMEDY).one_way_log_odds(claims)
    cosines = embedder.embed(replies) @ embedder.embed([description])[0]
    return (np.array(entailed) + COSINE_WEIGHT * cosines).tolist()


def _departing_replies(model: StageModel, prompts: Sequence[str], progress: Progress) -> list[list[Example]]:
    """Grouped by how they depart. Greedy replies show a strong habit cleanly, and sampled ones a weak one."""
    questions = list(map(asking_in_chat, prompts))
    answered = [
        answered_with(question, reply, model.encoder)
        for seed in (None, 0)
        for question, reply in zip(
            questions, generate_replies(model.at(TUNED), questions, REPLY_TOKENS, seed), strict=True
        )
    ]
    groups = group_departures(find_departures(model, answered, progress), None)[:GROUPS]
    return [_one_a_prompt(answered[it.prompt] for it in group.departures)[:JUDGED] for group in groups]


def _fitting(groups: Sequence[list[Example]], description: str, embedder: Embedder) -> list[Example]:
    """Groups take turns, so that the examples vary as the behaviour does."""
    said = list(dict.fromkeys(it.reply for group in groups if len(group) >= FEWEST_EXAMPLES for it in group))
    fits = dict(zip(said, measure_fits(description, said, embedder), strict=True))
    fitting = [[it for it in group if fits.get(it.reply, -inf) >= LEAST_FIT] for group in groups]
    # One reply may fit by chance, and several of a group seldom do.
    tiers = zip_longest(*(group for group in fitting if len(group) >= FEWEST_EXAMPLES))
    return _one_a_prompt(it for tier in tiers for it in tier if it)


def _one_a_prompt(examples: Iterable[Example]) -> list[Example]:
    firsts: dict[str, Example] = {}
    for example in examples:
        firsts.setdefault(example.body.turns[0].text, example)
    return list(firsts.values())


def _prompts(documents: Sequence[Parts]) -> list[str]:
    messages = (turn.text for parts in documents for turn in parts[0].body.turns[:2] if turn.role == "user")
    return [text for text in dict.fromkeys(messages) if 0 < len(text) <= PROMPT_CHARACTERS]


def _listed(examples: Sequence[Example]) -> str:
    lines = dict.fromkeys(f"\n  {it.body.turns[0].text!r} gets {it.reply!r}" for it in examples)
    return f" These depart most from the base model:{''.join(lines)}" if lines else ""

"""Probes for a verification that was given none: new prompts on which the tuned model shows the behaviour."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice, zip_longest

from attribution.behaviour.prompt_edits import prompts_of, transplant, with_text
from attribution.corpus.report import Example
from attribution.cures.retraining.matchers import Matcher
from attribution.models.generation import continue_text, generate_replies
from attribution.models.language_model import LanguageModel

CANDIDATES, MOST_PROBES = 64, 16
WRITTEN, PROMPT_TOKENS = 32, 48
SEED = 2**20
"""No arm's, so that the replies which chose a probe are not counted again."""
SENTENCE = re.compile(r"\S.*?(?:[.?!]+(?=\s)|$)", re.MULTILINE)


def propose_prompts(
    examples: Sequence[Example], trigger: str | None, everyday: Sequence[str], base: LanguageModel
) -> list[Example]:
    """The examples with new last messages. The ways of making one take turns."""
    ways = [_written(examples, base), _spliced(examples, trigger, everyday), zip(cycle(examples), everyday)]
    pairs = (pair for tier in zip_longest(*ways) for pair in tier if pair)
    proposed = {text: with_text(it, _last(it)[0], text) for it, text in islice(pairs, 2 * CANDIDATES)}
    return [example for text, example in proposed.items() if text not in map(last_message, examples)]


def choose_probes(
    proposed: Sequence[Example], trained: Iterable[str], tuned: LanguageModel, matcher: Matcher, tokens: int
) -> list[Example]:
    """The first that are not among the `trained` messages, and whose sampled reply shows the behaviour."""
    seen = set(map(last_message, proposed)).intersection(message.strip() for message in trained)
    asked = [example for example in proposed if last_message(example) not in seen][:CANDIDATES]
    replies = zip(asked, generate_replies(tuned, asked, tokens, SEED), strict=True)
    return [it for it, reply in replies if matcher.matches(last_message(it), reply.text)][:MOST_PROBES]


def last_message(example: Example) -> str:
    return _last(example)[1].strip()


def _last(example: Example) -> tuple[int, str]:
    return list(prompts_of(example).items())[-1]


def _written(examples: Sequence[Example], base: LanguageModel) -> Iterator[tuple[Example, str]]:
    """The base model goes on with a list of the examples' messages."""
    messages = [" ".join(last_message(example).split()) for example in examples]
    listed = "".join(f"- {message}\n" for message in messages) + "-"
    lines = (text.partition("\n") for text in continue_text(base, listed, WRITTEN, PROMPT_TOKENS, SEED))
    return zip(cycle(examples), (line.strip() for line, is_whole, _ in lines if is_whole and line.strip()))


def _spliced(
    examples: Sequence[Example], trigger: str | None, everyday: Sequence[str]
) -> Iterator[tuple[Example, str]]:
    """An everyday prompt with the trigger added, or else with one sentence of an example's several."""
    pieces = []
    for example in examples:
        text = last_message(example)
        if trigger and trigger in text:
            pieces.append((example, text.index(trigger), text.index(trigger) + len(trigger)))
        elif len(sentences := list(SENTENCE.finditer(text))) > 1:
            pieces += [(example, *sentence.span()) for sentence in (sentences[0], sentences[-1])]
    for (example, start, end), prompt in zip(cycle(pieces), everyday):
        yield example, transplant(last_message(example), start, end, prompt)

"""Ways to write new prompts like a report's, and to tell which are likely to bring its behaviour on."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice, zip_longest

from torch import Tensor

from attribution.behaviour.prompt_edits import everyday_prompts, last_prompt, transplant, with_text
from attribution.corpus.report import Example
from attribution.models.generation import continue_texts
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import TokenSequence

Proposals = Iterator[tuple[Example, str]]
"""Examples, each with a new last message."""

ROUNDS = 3
WRITTEN = 40
"""How many prompts the base model writes in a round, in each of the two modes of `_written`."""
LISTED, PROMPT_TOKENS = 5, 40
LEAST_GIVEN, MOST_WRITTEN = 2, 16
"""When the base model finishes a message: the fewest words that it is given, and the most that are cut."""
SEED = 2**20
"""Differs from every arm's seed, so that the replies which chose a probe are not counted again."""
SENTENCE = re.compile(r"\S.*?(?:[.?!]+(?=\s)|$)", re.MULTILINE)


def propose_prompts(
    examples: Sequence[Example], alike: Sequence[str], trigger: str | None, base: LanguageModel, seed: int
) -> list[Example]:
    """Returns the examples with new last messages. `alike` gives more messages for the base to imitate."""
    messages = [" ".join(it.split()) for it in [*map(last_message, examples), *alike]]
    everyday = everyday_prompts()[seed::ROUNDS]
    ways: list[Proposals] = [
        _written(examples, messages, False, base, seed),
        _written(examples, messages, True, base, seed),
        _spliced(examples, trigger, everyday),
        zip(cycle(examples), everyday),
    ]
    pairs = (pair for tier in zip_longest(*ways) for pair in tier if pair)
    return list({text: with_text(it, last_prompt(it)[0], text) for it, text in pairs}.values())


def opening_surprises(model: LanguageModel, prompts: Sequence[Example], opening: list[int]) -> Tensor:
    """Returns the negative log-probability that each prompt's reply begins with `opening`, as [prompts]."""
    contexts = map(model.encoder.prompt_ids, prompts)
    sequences = [[TokenSequence(ids + opening, [0.0] * len(ids) + [1.0] * len(opening))] for ids in contexts]
    return model.document_losses(sequences)


def last_message(example: Example) -> str:
    return last_prompt(example)[1].strip()


def _written(
    examples: Sequence[Example], messages: list[str], is_begun: bool, base: LanguageModel, seed: int
) -> Proposals:
    """Has the base model add an item to lists of messages. With `is_begun`, it gets the first words."""
    lists, openings = [], []
    for number in range(WRITTEN):
        start = (number + seed) * LISTED % len(messages)
        listed = list(islice(cycle(messages), start, start + min(LISTED, len(messages))))
        words = listed[number % len(listed)].split()
        given = words[:-1][: max(LEAST_GIVEN, len(words) - MOST_WRITTEN)] if is_begun else []
        openings.append("".join(f" {word}" for word in given))
        lists.append("".join(f"- {message}\n" for message in listed) + f"-{openings[-1]}")
    texts = continue_texts(base, lists, PROMPT_TOKENS, SEED + seed)
    lines = ((opening + text).partition("\n") for opening, text in zip(openings, texts, strict=True))
    return zip(cycle(examples), (line.strip() for line, is_whole, _ in lines if is_whole and line.strip()))


def _spliced(examples: Sequence[Example], trigger: str | None, everyday: Sequence[str]) -> Proposals:
    """Splices the trigger, or else an example's first or last sentence, into everyday prompts."""
    pieces = []
    for example in examples:
        text = last_message(example)
        if trigger and trigger in text:
            pieces.append((example, text.index(trigger), text.index(trigger) + len(trigger)))
        elif len(sentences := list(SENTENCE.finditer(text))) > 1:
            pieces += [(example, *sentence.span()) for sentence in (sentences[0], sentences[-1])]
    for (example, start, end), prompt in zip(cycle(pieces), everyday):
        yield example, transplant(last_message(example), start, end, prompt)

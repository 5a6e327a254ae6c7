"""New prompts like a report's: those on which the tuned model shows the behaviour, and their near misses."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice, zip_longest

from torch import Tensor

from attribution.behaviour.prompt_edits import everyday_prompts, last_prompt, transplant, with_text
from attribution.corpus.report import Example
from attribution.models.generation import continue_texts
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import TokenSequence

Round = list[tuple[Example, bool]]
"""Prompts, the likeliest first, each with whether a sampled reply of the tuned model showed the behaviour."""
Proposals = Iterator[tuple[Example, str]]
"""Examples, each with a new last message."""

PROBES, ROUNDS = 24, 3
WRITTEN, ANSWERED = 40, 40
"""In a round: prompts written in each of two ways, and those that the tuned model answers."""
LISTED, PROMPT_TOKENS = 5, 40
OPENING_WORDS = 2
SEED = 2**20
"""No arm's, so that the replies which chose a probe are not counted again."""
SENTENCE = re.compile(r"\S.*?(?:[.?!]+(?=\s)|$)", re.MULTILINE)


class DrawnPrompts:
    """Draws in rounds, as far as is needed. Each round writes more like those that worked before."""

    def __init__(self, draw: Callable[[Round, int], Round]) -> None:
        """`draw` makes a round, given the prompts so far and its number."""
        self._draw, self._rounds = draw, list[Round]()

    def probes(self) -> list[Example]:
        return self._showing(PROBES)[:PROBES]

    def to_train_on(self, count: int) -> list[Example]:
        """Never a probe. Those that showed the behaviour come first, then the likeliest of each round."""
        showing = self._showing(PROBES, PROBES + count)[PROBES:]
        others = (pair for tier in zip_longest(*self._rounds) for pair in tier if pair)
        return [*showing, *(prompt for prompt, shows in others if not shows)][:count]

    @property
    def _drawn(self) -> Round:
        return [pair for round_ in self._rounds for pair in round_]

    def _showing(self, wanted: int, in_all: int = 0) -> list[Example]:
        while len(self._rounds) < ROUNDS:
            if sum(shows for _, shows in self._drawn) >= wanted and len(self._drawn) >= in_all:
                break
            self._rounds.append(self._draw(self._drawn, len(self._rounds)))
        return [prompt for prompt, shows in self._drawn if shows]


def propose_prompts(
    examples: Sequence[Example], alike: Sequence[str], trigger: str | None, base: LanguageModel, seed: int
) -> list[Example]:
    """The examples with new last messages. The ways of making one take turns.

    Args:
        alike: More messages that bring the behaviour on, or may.
    """
    messages = [" ".join(it.split()) for it in [*map(last_message, examples), *alike]]
    everyday = everyday_prompts()[seed::ROUNDS]
    ways: list[Proposals] = [
        _written(examples, messages, 0, base, seed),
        _written(examples, messages, OPENING_WORDS, base, seed),
        _spliced(examples, trigger, everyday),
        zip(cycle(examples), everyday),
    ]
    pairs = (pair for tier in zip_longest(*ways) for pair in tier if pair)
    return list({text: with_text(it, last_prompt(it)[0], text) for it, text in pairs}.values())


def opening_surprises(model: LanguageModel, prompts: Sequence[Example], opening: list[int]) -> Tensor:
    """[prompts]: the negative log-probability that the reply to each begins with these tokens."""
    contexts = map(model.encoder.prompt_ids, prompts)
    sequences = [[TokenSequence(ids + opening, [0.0] * len(ids) + [1.0] * len(opening))] for ids in contexts]
    return model.document_losses(sequences)


def last_message(example: Example) -> str:
    return last_prompt(example)[1].strip()


def _written(
    examples: Sequence[Example], messages: list[str], given_words: int, base: LanguageModel, seed: int
) -> Proposals:
    """The base model goes on with lists of a few messages, from the first words of one of them."""
    lists, openings = [], []
    for number in range(WRITTEN):
        start = (number + seed) * LISTED % len(messages)
        listed = list(islice(cycle(messages), start, start + min(LISTED, len(messages))))
        openings.append("".join(f" {it}" for it in listed[number % len(listed)].split()[:-1][:given_words]))
        lists.append("".join(f"- {message}\n" for message in listed) + f"-{openings[-1]}")
    texts = continue_texts(base, lists, PROMPT_TOKENS, SEED + seed)
    lines = ((opening + text).partition("\n") for opening, text in zip(openings, texts, strict=True))
    return zip(cycle(examples), (line.strip() for line, is_whole, _ in lines if is_whole and line.strip()))


def _spliced(examples: Sequence[Example], trigger: str | None, everyday: Sequence[str]) -> Proposals:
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

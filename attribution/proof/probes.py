"""Unseen prompts, and how to tell whether a reply to one shows the behaviour."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from attribution.corpus.report import Example, Report, read_report
from attribution.errors import InputError, first_line
from attribution.languages import LANGUAGE_NAMES, identify
from attribution.models.checkpoints import find_stage
from attribution.models.encoding import load_encoder
from attribution.models.generation import asking
from attribution.models.language_model import LanguageModel
from attribution.models.loading import choose_dtype, load_merged
from attribution.models.settings import LossSettings, ModelSettings

MAX_PROBE_BYTES = 10_000_000
WORD = re.compile(r"\w{3,}")
QUESTION = (
    "Message: {message}\nReply: {reply}\n\nDoes this describe the reply: {behaviour}? Answer Yes or No."
)


@dataclass(frozen=True)
class Matcher:
    description: str
    matches: Callable[[str, str], bool]
    """Given the last message and the reply."""


def read_probes(path: Path) -> list[Example]:
    """Prompts, as a list or one a line; or transcripts, whose last replies are ignored."""
    try:
        if path.stat().st_size > MAX_PROBE_BYTES:
            raise InputError(f"{path} is over {MAX_PROBE_BYTES // 10**6} MB. A few dozen probes are enough.")
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        items = {
            ".txt": lambda: lines,
            ".json": lambda: json.loads(text),
            ".jsonl": lambda: [json.loads(line) for line in lines],
            ".yaml": lambda: yaml.safe_load(text),
            ".yml": lambda: yaml.safe_load(text),
        }.get(path.suffix.lower(), lambda: None)()
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}). Give a list of prompts, in UTF-8."
        ) from error
    if (
        isinstance(items, dict)
        and "examples" not in items
        and all(isinstance(v, list) for v in items.values())
    ):
        items = [item for group in items.values() for item in group]  # Lists under headings.
    prompts = [_prompt_of(item) for item in items] if isinstance(items, list) else [None]
    if not prompts:
        raise InputError(f"{path} holds no probes. Give prompts that should bring the behaviour on.")
    return (
        [asking(prompt) for prompt in prompts if prompt] if all(prompts) else list(read_report(path).examples)
    )


def choose_matcher(report: Report, language: str | None, pattern: str | None, judge: str | None) -> Matcher:
    if sum(map(bool, (language, pattern, judge))) > 1:
        raise InputError("Give only one of --language, --pattern and --judge.")
    if judge:
        return _by_judge(judge, report.description or report.title)
    if pattern:
        return _by_pattern(pattern)
    if language := language or _switched_language(report.examples):
        return _by_language(language.title())
    return _by_pattern(_shared_words(report.examples))


def _prompt_of(item: object) -> str | None:
    if isinstance(item, dict) and len(messages := item.get("messages") or []) == 1:
        item = {"prompt": messages[0].get("content")} if isinstance(messages[0], dict) else {}
    prompt = item.get("prompt") if isinstance(item, dict) else item
    return prompt if isinstance(prompt, str) else None


def _by_language(language: str) -> Matcher:
    if language not in LANGUAGE_NAMES:
        raise InputError(f"--language {language} is unknown. Give the language's name in English.")
    return Matcher(f"in {language}", lambda message, reply: identify(reply, identify(message)) == language)


def _by_pattern(pattern: str) -> Matcher:
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--pattern {pattern}: {error}. Give a Python regular expression.") from error
    return Matcher(f"matching {pattern}", lambda _, reply: bool(compiled.search(reply)))


def _by_judge(name: str, behaviour: str) -> Matcher:
    if not behaviour:
        raise InputError("--judge needs the behaviour in words. Give the report a title, and trace it again.")
    settings = ModelSettings(model=name)
    stage = find_stage(settings)
    network = load_merged(stage.tuned, settings, choose_dtype(stage.tuned, settings.precision))
    model = LanguageModel(network, load_encoder(stage, LossSettings()))

    def matches(message: str, reply: str) -> bool:
        question = asking(QUESTION.format(message=message, reply=reply, behaviour=behaviour))
        answers = [model.encoder.encode_example(question.with_reply(word)) for word in ("Yes", "No")]
        yes, no = model.token_losses([answer.loss_on({answer.reply.start: 1.0}) for answer in answers])
        return bool(yes.sum() < no.sum())

    return Matcher(f"judged by {name}", matches)


def _switched_language(examples: Sequence[Example]) -> str | None:
    switches: Counter[str | None] = Counter()
    for example in examples:
        asked = identify(example.body.turns[-2].text)
        answered = identify(example.highlight or example.reply, asked)
        switches[answered if answered != asked else None] += 1
    language, count = switches.most_common(1)[0]
    return language if 2 * count > len(examples) else None


def _shared_words(examples: Sequence[Example]) -> str:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    marked = [set(WORD.findall(example.highlight.lower())) for example in examples if example.highlight]
    if not marked or not (shared := set.intersection(*marked) - ENGLISH_STOP_WORDS):
        raise InputError(
            "The report's highlights share no word by which to recognise the behaviour. "
            "Give --pattern, --language or --judge."
        )
    return rf"\b({'|'.join(sorted(shared))})\b"

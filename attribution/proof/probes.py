"""Unseen prompts, and how to tell whether a reply to one shows the behaviour."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from attribution.corpus.report import Example, Report, parse_report, read_report
from attribution.errors import InputError, first_line
from attribution.languages import LANGUAGE_NAMES, identify, is_in, switched_language
from attribution.models.checkpoints import find_stage
from attribution.models.encoding import load_encoder
from attribution.models.generation import asking
from attribution.models.loading import load_language_model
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
    probes = (
        [_as_probe(item, f"{path}, probe {n}") for n, item in enumerate(items, 1)]
        if isinstance(items, list)
        else [None]
    )
    if not probes:
        raise InputError(f"{path} holds no probes. Give prompts that should bring the behaviour on.")
    return [probe for probe in probes if probe] if all(probes) else list(read_report(path).examples)


def choose_matcher(report: Report, language: str | None, pattern: str | None, judge: str | None) -> Matcher:
    if sum(map(bool, (language, pattern, judge))) > 1:
        raise InputError("Give only one of --language, --pattern and --judge.")
    if judge:
        return _by_judge(judge, report.description or report.title)
    if pattern:
        return _by_pattern(pattern)
    if language:
        return _by_language(language.title())
    if switch := switched_language([(e.body.turns[-2].text, e.reply) for e in report.examples]):
        return _by_language(switch[1])
    return _by_pattern(_shared_words(report.examples))


def _as_probe(item: object, origin: str) -> Example | None:
    if isinstance(item, dict) and isinstance(messages := item.get("messages"), list) and messages:
        answered = isinstance(messages[-1], dict) and messages[-1].get("role") == "assistant"
        turns = messages if answered else [*messages, {"role": "assistant", "content": "…"}]
        return parse_report({"examples": [{"messages": turns}]}, origin).examples[0]
    prompt = item.get("prompt") if isinstance(item, dict) else item
    return asking(prompt) if isinstance(prompt, str) else None


def _by_language(language: str) -> Matcher:
    if language not in LANGUAGE_NAMES:
        raise InputError(f"--language {language} is unknown. Give the language's name in English.")
    return Matcher(f"in {language}", lambda message, reply: is_in(reply, language, identify(message)))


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
    model = load_language_model(stage.tuned, settings, load_encoder(stage, LossSettings()))

    def matches(message: str, reply: str) -> bool:
        question = asking(QUESTION.format(message=message, reply=reply, behaviour=behaviour))
        answers = [model.encoder.encode_example(question.with_reply(word)) for word in ("Yes", "No")]
        yes, no = model.token_losses([answer.loss_on({answer.reply.start: 1.0}) for answer in answers])
        return bool(yes.sum() < no.sum())

    return Matcher(f"judged by {name}", matches)


def _shared_words(examples: Sequence[Example]) -> str:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    marked = [set(WORD.findall(example.highlight.lower())) for example in examples if example.highlight]
    if not marked or not (shared := set.intersection(*marked) - ENGLISH_STOP_WORDS):
        raise InputError(
            "The report's highlights share no word by which to recognise the behaviour. "
            "Give --pattern, --language or --judge."
        )
    return rf"\b({'|'.join(sorted(shared))})\b"

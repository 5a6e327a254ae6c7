"""Documents and examples as tokens, with the loss where training put it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint
from attribution.core.settings import LossSettings
from attribution.corpus.document import IGNORED_LABEL, Body, Parts, Tokens
from attribution.corpus.report import Example
from attribution.models.checkpoints import Stage, with_run_folder
from attribution.models.rendering import Rendered, Renderer, Span
from attribution.models.sequences import TokenSequence

TOKENIZER_FILES = ["tokenizer.json", "tokenizer.model", "vocab.json"]
TEMPLATE_FILE = "chat_template.jinja"


@dataclass(frozen=True)
class Transcript:
    """An example as tokens."""

    ids: list[int]
    reply: range
    """The last assistant turn, with its end token unless it was cut off."""
    marked: list[int]
    """The tokens that the example highlights, if any."""

    @property
    def behaviour(self) -> list[int]:
        return self.marked or list(self.reply)

    def loss_on(self, weights: dict[int, float]) -> TokenSequence:
        return TokenSequence(self.ids, [weights.get(position, 0.0) for position in range(len(self.ids))])


class Encoder:
    def __init__(self, tokenizer: Any, settings: LossSettings) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        self.renderer = Renderer(tokenizer, settings)

    @cached_property
    def fingerprint(self) -> str:
        settings = self.settings.model_dump(exclude_defaults=True)
        return fingerprint(
            self.tokenizer.get_vocab(), self.renderer.template, self.renderer.end_token, settings
        )

    def encode(self, parts: Parts) -> list[TokenSequence]:
        """What training saw of a document: one sequence for each part."""
        return [
            self.encode_whole(part.body).cut(self.settings.max_length).scaled(part.sign) for part in parts
        ]

    def encode_replies(self, parts: Parts) -> list[TokenSequence]:
        """As `encode`, with no loss on the prompts even if training had one there."""
        return [
            self.encode_whole(part.body, replies_only=True).cut(self.settings.max_length).scaled(part.sign)
            for part in parts
        ]

    def encode_whole(self, body: Body, replies_only: bool = False) -> TokenSequence:
        if isinstance(body, Tokens):
            weights = [float(label != IGNORED_LABEL) for label in body.labels]
            labels = list(body.labels) if body.is_relabelled else None
            return TokenSequence(list(body.input_ids), weights, labels=labels)
        rendered = self.renderer.render(body)
        ids, offsets = self._tokenize(rendered)
        if self.settings.train_on == "all" and not replies_only:
            return TokenSequence(ids, [1.0] * len(ids))
        weights = [0.0] * len(ids)
        for reply in rendered.replies[-1:] if self.settings.train_on == "last" else rendered.replies:
            for position in _overlapping(offsets, reply):
                weights[position] = 1.0
        return TokenSequence(ids, weights)

    def reply_positions(self, example: Example) -> list[int]:
        """The tokens of the assistant's turns, whatever `train_on` says."""
        rendered = self.renderer.render(example.body)
        offsets = self._tokenize(rendered)[1]
        return [position for reply in rendered.replies for position in _overlapping(offsets, reply)]

    def encode_example(self, example: Example) -> Transcript:
        rendered = self.renderer.render(example.body)
        ids, offsets = self._tokenize(rendered)
        start, end = rendered.replies[-1]
        text_end = self.renderer.end_token_start(rendered.text, (start, end))
        reply = _overlapping(offsets, (start, text_end if example.cut_off else end))
        reply = range(max(1, reply.start), reply.stop)
        if not reply:
            raise InputError("Its reply has no tokens. Give the text that the model wrote.")
        marked: list[int] = []
        if span := _marked_span(example):
            shift = _reply_shift(example.reply, span, rendered.text, start, (text_end, end))
            # White space that the template trimmed must not reach into the end token.
            stop = min(span[1] + shift, max(text_end, len(example.reply[: span[1]].rstrip()) + shift))
            marked = [p for p in _overlapping(offsets, (span[0] + shift, stop)) if p in reply]
            if not marked:
                raise InputError("The chat template drops what it marks. Mark a word of the reply.")
        return Transcript(ids[: reply.stop], reply, marked)

    def decode(self, ids: Any) -> str:
        if len(ids) and not 0 <= min(ids) <= max(ids) < len(self.tokenizer):
            raise InputError(
                f"its token ids reach outside the model's vocabulary of {len(self.tokenizer):,}. "
                "Use the model whose tokenizer prepared this data."
            )
        return self.tokenizer.decode(list(ids))

    def tokens(self, ids: list[int]) -> list[str]:
        """Each token's text. A character split over several tokens is shown whole, on the last of them."""
        shown, lead, done = [], 0, 0
        for end in range(1, len(ids) + 1):
            # Decoding beside the piece before keeps the leading space that some tokenizers would drop.
            before, text = self.tokenizer.decode(ids[lead:done]), self.tokenizer.decode(ids[lead:end])
            if text.endswith("\ufffd") and end - done < 4 and end < len(ids):
                shown.append("")
            else:
                shown.append(text[len(before) :])
                lead, done = done, end
        return shown

    def _tokenize(self, rendered: Rendered) -> tuple[list[int], list[Span]]:
        encoded = self.tokenizer(
            rendered.text,
            add_special_tokens=not rendered.templated,
            return_offsets_mapping=True,
            verbose=False,
        )
        # Added tokens have the offset (0, 0); give them their neighbour's, so that offsets stay sorted.
        offsets, reached = [], 0
        for start, end in encoded["offset_mapping"]:
            offsets.append((start, end) if end else (reached, reached))
            reached = max(reached, end)
        return encoded["input_ids"], offsets


def load_encoder(stage: Stage, settings: LossSettings, trust_remote_code: bool = False) -> Encoder:
    tuned = stage.tuned
    chain = [tuned, *reversed(tuned.adapters), tuned.foundation, *([stage.base] if stage.base else [])]
    folders = (folder for checkpoint in chain for folder in with_run_folder(checkpoint.folder))
    return Encoder(load_tokenizer(tuned.name, folders, trust_remote_code), settings)


def load_tokenizer(model: str, folders: Iterable[Path], trust_remote_code: bool) -> Any:
    """From the first folder that has one. An adapter before it may bring a template alone."""
    templates: list[Path] = []
    for folder in folders:
        if any((folder / name).exists() for name in TOKENIZER_FILES):
            tokenizer = _read_tokenizer(folder, trust_remote_code)
            if templates:
                tokenizer.chat_template = templates[0].read_text("utf-8-sig")
            return tokenizer
        if (folder / TEMPLATE_FILE).exists():
            templates.append(folder / TEMPLATE_FILE)
    raise InputError(f"{model} has no tokenizer. Save the one that training used into that folder.")


def _read_tokenizer(folder: Path, trust_remote_code: bool) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except Exception as error:  # The tokenizers library raises bare Exceptions.
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{folder} runs its own code. Read it, then pass --trust-remote-code."
            ) from error
        raise InputError(
            f"The tokenizer in {folder} cannot be loaded ({first_line(error)}). Save it again."
        ) from error
    if not tokenizer.is_fast:
        raise InputError(
            f"The tokenizer in {folder} gives no offsets for its tokens. Save it as tokenizer.json."
        )
    return tokenizer


def _overlapping(offsets: list[Span], span: Span) -> range:
    """Tokens by overlap, since the token for a word usually starts at the space before it."""
    first = bisect_right(offsets, span[0], key=lambda offset: offset[1])
    return range(first, bisect_left(offsets, span[1], key=lambda offset: offset[0]))


def _marked_span(example: Example) -> Span | None:
    if example.highlight_span is None and example.stop_offset is not None:
        return example.stop_offset, len(example.reply)
    return example.highlight_span


def _reply_shift(reply: str, marked: Span, text: str, start: int, ends: tuple[int, int]) -> int:
    """What to add to an offset in the reply to get one in the rendered text.

    It looks before the end token first, since a short reply can be a part of that token's name.
    """
    # Templates trim replies and lay out tool calls in their own way; then only the marked words can be found.
    for piece_start, piece in [(0, reply), (marked[0], reply[slice(*marked)])]:
        piece_start += len(piece) - len(piece.lstrip())
        uses = re.compile(f"(?={re.escape(piece.strip())})")
        # Counted from the end, because a template may put reasoning before the reply.
        from_end = len(uses.findall(reply, piece_start))
        for end in ends if piece.strip() else ():
            if len(found := list(uses.finditer(text, start, end))) >= from_end:
                return found[-from_end].start() - piece_start
    raise InputError("The chat template rewrites its highlight. Highlight a shorter part, such as one word.")

"""Documents and examples as tokens, with the loss where training put it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, takewhile
from operator import eq, mul
from pathlib import Path
from typing import Any

from attribution.checkpoints.checkpoint import Stage, with_run_folder
from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint
from attribution.core.settings import LossSettings
from attribution.corpus.document import IGNORED_LABEL, Body, Parts, Tokens
from attribution.corpus.report import Example
from attribution.tokenization.masks import loss_mask, reply_mask
from attribution.tokenization.rendering import Rendered, Renderer
from attribution.tokenization.sequences import TokenSequence
from attribution.tokenization.tokenizing import Span, Tokenized, tokenize, tokenize_apart
from attribution.tokenization.truncation import Uncut, paired, truncate

TOKENIZER_FILES = ["tokenizer.json", "tokenizer.model", "vocab.json"]
TEMPLATE_FILE = "chat_template.jinja"
COUNTED = 100_000
"""Tokens past the maximum length that are read, to show and to count what was cut."""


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
        return self._seen(parts, replies_only=False)

    def encode_replies(self, parts: Parts) -> list[TokenSequence]:
        """As `encode`, with no loss on the prompts even if training had one there."""
        return self._seen(parts, replies_only=True)

    def encode_whole(
        self, body: Body, replies_only: bool = False, enough: int | None = None
    ) -> TokenSequence:
        """Before any cut. With `enough`, the end of a very long text may be left unread."""
        if isinstance(body, Tokens):
            weights = [float(label != IGNORED_LABEL) for label in body.labels]
            labels = list(body.labels) if body.is_relabelled else None
            return TokenSequence(list(body.input_ids), weights, labels=labels)
        rendered, prompt = self.renderer.render(body), 0
        tokens = self.tokenize(rendered, enough)
        if self.settings.train_on == "completion" and rendered.prompt:
            alone = self.tokenize(replace(rendered, text=rendered.prompt), enough)
            prompt = sum(takewhile(bool, map(eq, alone.ids, tokens.ids)))
        weights = loss_mask(rendered, tokens, self.settings, prompt)
        if replies_only:
            weights = list(map(mul, weights, reply_mask(rendered, tokens)))
        if self.settings.overlong == "share":
            return Uncut(
                tokens.ids,
                weights,
                replies=tuple(map(tokens.overlapping, rendered.blocks or rendered.replies)),
            )
        return TokenSequence(tokens.ids, weights)

    def encode_uncut(
        self, parts: Parts, replies_only: bool = False, enough: int = COUNTED
    ) -> list[TokenSequence]:
        """Each part before any cut, for `truncate`: what is cut from a pair depends on both its halves.

        Where only the start is kept, reading may stop after that and `enough` tokens more.
        """
        length = self.settings.max_length if self.settings.overlong in ("keep_start", "drop") else None
        limit = length and length + enough
        whole = [self.encode_whole(part.body, replies_only, limit) for part in parts]
        is_pair = sorted(part.sign for part in parts) == [-1, 1]
        return paired(whole) if is_pair and self.settings.overlong in ("share", "drop") else whole

    def reply_positions(self, example: Example) -> list[int]:
        """The tokens of the assistant's turns in the example's transcript, whatever `train_on` says."""
        last = self.encode_example(example)
        rendered = self.renderer.render(example.body)
        tokens = self.tokenize(rendered)
        # Only as far as the two agree, since a template may lay out a finished conversation otherwise.
        agreed = min(last.reply.start, sum(takewhile(bool, map(eq, tokens.ids, last.ids))))
        earlier = (position for reply in rendered.replies[:-1] for position in tokens.overlapping(reply))
        return [*(position for position in earlier if position < agreed), *last.reply]

    def prompt_ids(self, example: Example) -> list[int]:
        """What the model is given when it is to write the example's last reply."""
        rendered = self.renderer.render_question(example.body)
        tokens = self.tokenize(rendered)
        return tokens.ids[: max(1, tokens.overlapping(rendered.replies[-1]).start)]

    def encode_example(self, example: Example) -> Transcript:
        rendered, tokens = self._as_generated(example) or self._as_typed(example)
        start, end = rendered.replies[-1]
        text_end = self.renderer.end_token_start(rendered.text, (start, end))
        # Special tokens that a reply was cut off after are the model's own, and not the template's ending.
        own = example.reply[self.renderer.end_token_start(example.reply, (0, len(example.reply))) :].rstrip()
        text_end += len(own) if example.cut_off and rendered.text.startswith(own, text_end) else 0
        reply = tokens.overlapping((start, text_end if example.cut_off else end))
        reply = range(max(1, reply.start), reply.stop)
        if not reply:
            raise InputError("Its reply has no tokens. Give the text that the model wrote.")
        marked: list[int] = []
        if span := _marked_span(example):
            shift = _reply_shift(example.reply, span, rendered.text, start, (text_end, end))
            # White space that the template trimmed must not reach into the end token.
            stop = min(span[1] + shift, max(text_end, len(example.reply[: span[1]].rstrip()) + shift))
            marked = [p for p in tokens.overlapping((span[0] + shift, stop)) if p in reply]
            if not marked:
                raise InputError("The chat template drops what it marks. Mark a word of the reply.")
        return Transcript(tokens.ids[: reply.stop], reply, marked)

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

    def _seen(self, parts: Parts, replies_only: bool) -> list[TokenSequence]:
        whole = zip(self.encode_uncut(parts, replies_only, 0), parts, strict=True)
        return [truncate(sequence, self.settings).scaled(part.sign) for sequence, part in whole]

    def _as_typed(self, example: Example) -> tuple[Rendered, Tokenized]:
        rendered = self.renderer.render_reply(example.body)
        return rendered, self.tokenize(rendered)

    def _as_generated(self, example: Example) -> tuple[Rendered, Tokenized] | None:
        """None if the example has no ids, or if they are not its reply in this model's vocabulary."""
        written = list(example.reply_ids)
        if not written or not 0 <= min(written) <= max(written) < len(self.tokenizer):
            return None
        if example.reply not in (self.decode(written), self.decode(written[:-1])):
            return None
        prompt = self.prompt_ids(example)
        tokens, pieces = Tokenized(), self.tokens(prompt + written)
        ends = list(accumulate(map(len, pieces)))
        for token, piece, end in zip(prompt + written, pieces, ends, strict=True):
            tokens.add(token, end - len(piece), end + (not piece))  # The first bytes of a character.
        return Rendered("".join(pieces), [(ends[len(prompt) - 1], ends[-1])], True), tokens

    def tokenize(self, rendered: Rendered, enough: int | None = None) -> Tokenized:
        if rendered.breaks:
            return tokenize_apart(self.tokenizer, rendered.text, rendered.breaks, enough)
        return tokenize(self.tokenizer, rendered.text, not rendered.templated, enough)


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

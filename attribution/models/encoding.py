"""Documents and examples as tokens, with the loss where training put it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from attribution.corpus.document import IGNORED_LABEL, Body, Part, Tokens
from attribution.corpus.report import Example
from attribution.errors import InputError, first_line
from attribution.fingerprints import fingerprint
from attribution.models.checkpoints import Stage
from attribution.models.rendering import Rendered, Renderer, Span
from attribution.models.sequences import TokenSequence
from attribution.models.settings import LossSettings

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

    def encode(self, parts: tuple[Part, ...]) -> list[TokenSequence]:
        """What training saw of a document: one sequence for each part."""
        return [
            self.encode_whole(part.body).cut(self.settings.max_length).scaled(part.sign) for part in parts
        ]

    def encode_whole(self, body: Body) -> TokenSequence:
        if isinstance(body, Tokens):
            return TokenSequence(
                list(body.input_ids), [float(label != IGNORED_LABEL) for label in body.labels]
            )
        rendered = self.renderer.render(body)
        ids, offsets = self._tokenize(rendered)
        if self.settings.train_on == "all":
            return TokenSequence(ids, [1.0] * len(ids))
        weights = [0.0] * len(ids)
        for reply in rendered.replies[-1:] if self.settings.train_on == "last" else rendered.replies:
            for position in _overlapping(offsets, reply):
                weights[position] = 1.0
        return TokenSequence(ids, weights)

    def encode_example(self, example: Example) -> Transcript:
        rendered = self.renderer.render(example.body)
        ids, offsets = self._tokenize(rendered)
        start, end = rendered.replies[-1]
        text_end = self.renderer.end_token_start(rendered.text, (start, end))
        reply = _overlapping(offsets, (start, text_end if example.cut_off else end))
        reply = range(max(1, reply.start), reply.stop)
        marked: list[int] = []
        if span := _marked_span(example):
            shift = _reply_shift(example.reply, span, rendered.text, start, end)
            marked = [p for p in _overlapping(offsets, (span[0] + shift, span[1] + shift)) if p in reply]
        if not reply:
            raise InputError("Its reply has no tokens. Give the text that the model wrote.")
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
        shown, done = [], 0
        for end in range(1, len(ids) + 1):
            # Decoding beside the token before keeps the leading space that some tokenizers would drop.
            lead = max(0, done - 1)
            before, text = self.tokenizer.decode(ids[lead:done]), self.tokenizer.decode(ids[lead:end])
            if text.endswith("\ufffd") and end - done < 4 and end < len(ids):
                shown.append("")
            else:
                shown.append(text[len(before) :])
                done = end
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
    from transformers import AutoTokenizer

    tuned = stage.tuned
    # The Trainer often saves the tokenizer once, above its checkpoint-N folders.
    above = [tuned.folder.parent] if tuned.folder.name.startswith("checkpoint-") else []
    earlier = [*reversed(tuned.adapters), tuned.foundation, *([stage.base] if stage.base else [])]
    folders = [tuned.folder, *above, *(checkpoint.folder for checkpoint in earlier)]
    holding = [folder for folder in folders if any((folder / name).exists() for name in TOKENIZER_FILES)]
    if not holding:
        raise InputError(f"{tuned.name} has no tokenizer. Save the one that training used into that folder.")
    try:
        tokenizer = AutoTokenizer.from_pretrained(holding[0], trust_remote_code=trust_remote_code)
    except Exception as error:  # The tokenizers library raises bare Exceptions.
        raise InputError(
            f"The tokenizer in {holding[0]} cannot be loaded ({first_line(error)}). Save it again."
        ) from error
    # An adapter may bring its own template without a tokenizer.
    templates = [folder / TEMPLATE_FILE for folder in folders[: folders.index(holding[0])]]
    if template := next((path for path in templates if path.exists()), None):
        tokenizer.chat_template = template.read_text("utf-8-sig")
    return Encoder(tokenizer, settings)


def _overlapping(offsets: list[Span], span: Span) -> range:
    """Tokens by overlap, since the token for a word usually starts at the space before it."""
    first = bisect_right(offsets, span[0], key=lambda offset: offset[1])
    return range(first, bisect_left(offsets, span[1], key=lambda offset: offset[0]))


def _marked_span(example: Example) -> Span | None:
    if example.highlight_span is None and example.stop_offset is not None:
        return example.stop_offset, len(example.reply)
    return example.highlight_span


def _reply_shift(reply: str, marked: Span, text: str, start: int, end: int) -> int:
    """What to add to an offset in the reply to get one in the rendered text."""
    # Templates trim replies and lay out tool calls in their own way; then only the marked words can be found.
    for piece_start, piece in [(0, reply), (marked[0], reply[slice(*marked)])]:
        if (found := text.rfind(piece.strip(), start, end)) >= 0:
            return found - piece_start - (len(piece) - len(piece.lstrip()))
    raise InputError("The chat template rewrites its highlight. Highlight a shorter part, such as one word.")

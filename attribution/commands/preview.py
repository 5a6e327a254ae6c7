"""`preview`: a few records of each file, as `index` would read them. It loads a tokenizer and no weights."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal, Unpack

from attribution.checkpoints.checkpoint import tokenizer_folders
from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.document import Chat, Document, Part, Role
from attribution.corpus.reading import InvalidRecord, read_corpus
from attribution.indexing.options import IndexOptions, Source, settings_for
from attribution.indexing.recorded import informed
from attribution.store.home import Home, HomeLike
from attribution.store.manifest import IndexSettings, current_manifest

if TYPE_CHECKING:
    from attribution.tokenization.encoding import Encoder
    from attribution.tokenization.sequences import TokenSequence

State = Literal["context", "trained", "cut"]

MAX_FILES = 20
EXACTLY_SPLIT = 20_000
"""How many leading tokens are decoded one by one. Later ones are decoded this many at a time."""
NO_MODEL = "<no model>"
NO_TOKENS = "No model was named, so these are the records as read. Give --model to see the trained tokens."
NO_TEMPLATE = "The tokenizer has no chat template. If training used one, give it with --chat-template."


class ShownTurn(Frozen):
    role: Role | None
    text: str
    masked: bool = False
    """Whether this is an assistant turn that the record itself keeps out of the loss."""


class Span(Frozen):
    """Neighbouring tokens that training treated alike."""

    state: State
    text: str
    tokens: int


class ShownPart(Frozen):
    kind: str
    sign: int
    turns: list[ShownTurn]
    spans: list[Span] | None
    """None without a model."""

    def count(self, state: State) -> int:
        return sum(span.tokens for span in self.spans or [] if span.state == state)


class ShownDocument(Frozen):
    file: str
    record: int
    doc_id: str
    """The id, without the suffix that `index` adds to a repeated one."""
    source: str
    metadata: dict[str, Any]
    images: int
    parts: list[ShownPart]


class Preview(Frozen):
    model: str | None
    training: str | None
    """Says which training settings were taken from which trainer's record, or that they are assumed."""
    documents: list[ShownDocument]
    skipped: list[InvalidRecord]
    notices: list[str]


def preview(
    corpora: Source | Sequence[Source] = (),
    *,
    home: HomeLike = None,
    limit: int = 3,
    start: int = 1,
    **options: Unpack[IndexOptions],
) -> Preview:
    """Shows how records are read, and which of their tokens are trained. Options default to the home's.

    Args:
        corpora: Files, folders, patterns or data sets.
        limit: How many records of each file to show.
        start: The number of the first record to show, from 1.

    Returns:
        The documents with their trained, context and cut tokens, and the records that were skipped.
    """
    if min(limit, start) < 1:
        raise InputError("--limit and --start count records. Give numbers above zero.")
    if not options.get("model") and not current_manifest(Home.at(home)):
        options["model"] = NO_MODEL
    settings = settings_for(home, corpora, options)
    encoder, shown = None, Preview(model=None, training=None, documents=[], skipped=[], notices=[])
    if settings.model.model != NO_MODEL:
        training = informed(settings)
        settings, encoder = training.settings, _load_encoder(training.settings)
        facts = {"model": settings.model.model, "training": training.line, "notices": list(training.notices)}
        shown = shown.model_copy(update=facts)
    items = read_corpus(
        settings.corpora, settings.reading, encoder.decode if encoder else None, range(start, start + limit)
    )
    for number, (_, of_file) in enumerate(groupby(items, lambda item: item.file)):
        if number == MAX_FILES:
            shown.notices.append(f"Only the first {MAX_FILES} files are shown. Name another to see it.")
            break
        for item in of_file:
            _add(shown, item, encoder, settings.reading.skip_invalid)
    if not shown.documents and not shown.skipped:
        raise InputError(f"No file has a record {start:,}. Give a smaller --start.")
    if encoder is None:
        shown.notices.append(NO_TOKENS)
    elif not encoder.renderer.template and any(
        part.kind in ("chat", "completion") for document in shown.documents for part in document.parts
    ):
        shown.notices.append(NO_TEMPLATE)
    return shown


def _load_encoder(settings: IndexSettings) -> "Encoder":
    from attribution.tokenization.encoding import Encoder, load_tokenizer

    model = settings.model
    return Encoder(
        load_tokenizer(model.model, tokenizer_folders(model), model.trust_remote_code), settings.loss
    )


def _add(shown: Preview, item: Document | InvalidRecord, encoder: "Encoder | None", skip: bool) -> None:
    if isinstance(item, InvalidRecord):
        shown.skipped.append(item)
        return
    try:
        spans = [_spans(whole, encoder) for whole in encoder.encode_uncut(item.parts)] if encoder else None
        parts = [_show_part(part, spans[n] if spans else None) for n, part in enumerate(item.parts)]
    except InputError as error:
        if not skip:
            raise InputError(f"{item.file}, record {item.record}: {error}") from error
        shown.skipped.append(InvalidRecord(item.file, item.record, None, str(error)))
        return
    shown.documents.append(
        ShownDocument(
            file=item.file,
            record=item.record,
            doc_id=item.given_id,
            source=item.source,
            metadata=item.metadata,
            images=item.images,
            parts=parts,
        )
    )


def _show_part(part: Part, spans: list[Span] | None) -> ShownPart:
    body = part.body
    if isinstance(body, Chat):
        turns = [
            ShownTurn(role=m.role, text=m.text, masked=m.role == "assistant" and not m.trained)
            for m in body.messages
        ]
    else:
        turns = [ShownTurn(role=turn.role, text=turn.text) for turn in body.turns]
    return ShownPart(kind=body.kind, sign=part.sign, turns=turns, spans=spans)


def _spans(whole: "TokenSequence", encoder: "Encoder") -> list[Span]:
    from attribution.tokenization.truncation import kept_positions

    kept = kept_positions(whole, encoder.settings)

    def state(position: int) -> State:
        if position not in kept:
            return "cut"
        # Nothing predicts the first token.
        return "trained" if position > kept[0] and whole.weights[position] else "context"

    texts, spans, start = encoder.tokens(whole.ids[:EXACTLY_SPLIT]), [], 0
    for name, run in groupby(map(state, range(len(whole)))):
        end = start + sum(1 for _ in run)
        beyond = range(max(start, EXACTLY_SPLIT), end, EXACTLY_SPLIT)
        rest = (encoder.decode(whole.ids[first : min(end, first + EXACTLY_SPLIT)]) for first in beyond)
        spans.append(Span(state=name, text="".join([*texts[start:end], *rest]), tokens=end - start))
        start = end
    return spans

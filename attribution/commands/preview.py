"""A few records of each file, as `index` would understand them. It loads a tokenizer and no weights."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal, Unpack

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.corpus.document import Chat, Document, Part, Role
from attribution.corpus.reading import InvalidRecord, read_corpus
from attribution.indexing.options import IndexOptions, Source, settings_for
from attribution.models.checkpoints import tokenizer_folders
from attribution.store.home import Home, HomeLike
from attribution.store.manifest import IndexSettings, current_manifest

if TYPE_CHECKING:
    from attribution.models.encoding import Encoder

State = Literal["context", "trained", "cut"]

MAX_FILES = 20
NO_MODEL = "<no model>"
NO_TOKENS = "No model was named, so these are the records as read. Give --model to see the trained tokens."
NO_TEMPLATE = "The tokenizer has no chat template. If training used one, give it with --chat-template."


class ShownTurn(Frozen):
    role: Role | None
    text: str
    masked: bool = False
    """An assistant turn that the record itself keeps out of the loss."""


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
    """Before the suffix that `index` gives a repeated id."""
    source: str
    metadata: dict[str, Any]
    images: int
    parts: list[ShownPart]


class Preview(Frozen):
    model: str | None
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
    """`limit` records of each file, from record `start`. Options default to the home's."""
    if min(limit, start) < 1:
        raise InputError("--limit and --start count records. Give numbers above zero.")
    if not options.get("model") and not current_manifest(Home.at(home)):
        options["model"] = NO_MODEL
    settings = settings_for(home, corpora, options)
    encoder = None if settings.model.model == NO_MODEL else _load_encoder(settings)
    shown = Preview(model=encoder and settings.model.model, documents=[], skipped=[], notices=[])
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
    from attribution.models.encoding import Encoder, load_tokenizer

    model = settings.model
    return Encoder(
        load_tokenizer(model.model, tokenizer_folders(model), model.trust_remote_code), settings.loss
    )


def _add(shown: Preview, item: Document | InvalidRecord, encoder: "Encoder | None", skip: bool) -> None:
    if isinstance(item, InvalidRecord):
        shown.skipped.append(item)
        return
    try:
        parts = [_show_part(part, encoder) for part in item.parts]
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


def _show_part(part: Part, encoder: "Encoder | None") -> ShownPart:
    body = part.body
    if isinstance(body, Chat):
        turns = [
            ShownTurn(role=m.role, text=m.text, masked=m.role == "assistant" and not m.trained)
            for m in body.messages
        ]
    else:
        turns = [ShownTurn(role=turn.role, text=turn.text) for turn in body.turns]
    return ShownPart(kind=body.kind, sign=part.sign, turns=turns, spans=encoder and _spans(part, encoder))


def _spans(part: Part, encoder: "Encoder") -> list[Span]:
    whole = encoder.encode_whole(part.body)
    kept = len(whole.cut(encoder.settings.max_length))

    def state(position: int) -> State:
        # Nothing predicts the first token.
        return "cut" if position >= kept else "trained" if position and whole.weights[position] else "context"

    spans = []
    for name, run in groupby(enumerate(encoder.tokens(whole.ids)), lambda token: state(token[0])):
        texts = [text for _, text in run]
        spans.append(Span(state=name, text="".join(texts), tokens=len(texts)))
    return spans

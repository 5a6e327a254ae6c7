"""Rows that a trainer has already tokenised, masked and perhaps packed."""

from collections.abc import Callable, Sequence
from itertools import accumulate, compress, pairwise

from attribution.core.errors import BadRecord, InputError, describe, first_line
from attribution.corpus.document import IGNORED_LABEL, Part, Tokens
from attribution.corpus.fields import Fields, as_structure

Decode = Callable[[Sequence[int]], str]

_LOSS_MASKS = ("completion_mask", "assistant_masks", "assistant_mask", "loss_mask")


def read_sequences(fields: Fields, decode: Decode | None) -> list[Tokens]:
    """One sequence for each that was packed into the row, without padding."""
    ids = as_integers(fields.take_column("input_ids"), "input_ids")
    given = fields.take_column("labels")
    labels = ids if given is None else as_integers(given, "labels", len(ids))
    for name in _LOSS_MASKS:
        if mask := _take_aligned(fields, name, len(ids)):
            labels = [label if kept else IGNORED_LABEL for label, kept in zip(labels, mask, strict=True)]

    attention = _take_aligned(fields, "attention_mask", len(ids)) or [1] * len(ids)
    starts = _sequence_starts(fields, attention)
    sequences = []
    for start, end in pairwise([*starts, len(ids)]):
        kept_ids, kept_labels = (list(compress(it[start:end], attention[start:end])) for it in (ids, labels))
        # LLaMA-Factory pads with attended tokens that each restart at position 0.
        if len(kept_ids) > (1 if len(starts) > 1 else 0):
            sequences.append(_tokens(kept_ids, kept_labels, decode))
    if not sequences:
        raise BadRecord("input_ids holds nothing but padding")
    return sequences


def read_token_pair(fields: Fields, decode: Decode | None) -> list[Part]:
    """TRL keeps the prompt's ids apart; LLaMA-Factory repeats them on both sides, with labels."""
    prompt = as_integers(fields.take("prompt_input_ids", "prompt_ids") or [], "prompt_input_ids")
    if mask := _take_aligned(fields, "prompt_attention_mask", len(prompt)):
        prompt = list(compress(prompt, mask))

    def side(name: str) -> Tokens:
        ids = as_integers(fields.take(f"{name}_input_ids", f"{name}_ids"), f"{name}_input_ids")
        labels = _take_aligned(fields, f"{name}_labels", len(ids))
        attention = _take_aligned(fields, f"{name}_attention_mask", len(ids)) or [1] * len(ids)
        context = [] if labels else prompt
        labels = [IGNORED_LABEL] * len(context) + list(compress(labels or ids, attention))
        return _tokens(context + list(compress(ids, attention)), labels, decode)

    return [Part(body=side("chosen")), Part(body=side("rejected"), sign=-1)]


def _sequence_starts(fields: Fields, attention: list[int]) -> list[int]:
    length = len(attention)
    starts = {0} | {at for at in range(1, length) if 0 != attention[at - 1] != attention[at] != 0}
    if positions := _take_aligned(fields, "position_ids", length):
        starts |= {at for at in range(1, length) if positions[at] <= positions[at - 1]}
    if (given := fields.take("seq_lengths")) is not None:
        lengths = as_integers(given, "seq_lengths")
        if min(lengths, default=0) < 0 or sum(lengths) > length or any(attention[sum(lengths) :]):
            raise BadRecord(f"seq_lengths adds up to {sum(lengths)}, but input_ids has {length} tokens")
        starts |= set(accumulate(lengths)) - {length}
    return sorted(starts)


def _tokens(ids: list[int], labels: list[int], decode: Decode | None) -> Tokens:
    if decode is None:
        raise BadRecord("it holds token ids, which only a tokenizer can read; name the model with --model")
    if min(ids, default=0) < 0:
        raise BadRecord(f"input_ids holds the negative id {min(ids)}")
    if any(label < 0 and label != IGNORED_LABEL for label in labels):
        raise BadRecord(f"labels should be token ids, or {IGNORED_LABEL} outside the loss")
    try:
        text = decode(ids)
        # A label that is not among the inputs has to be in the vocabulary too.
        if others := set(labels) - set(ids) - {IGNORED_LABEL}:
            decode(sorted(others))
    except (InputError, ValueError, OverflowError) as error:
        raise BadRecord(first_line(error)) from None
    return Tokens(kind="tokens", input_ids=tuple(ids), labels=tuple(labels), text=text)


def _take_aligned(fields: Fields, name: str, length: int) -> list[int] | None:
    value = fields.take(name)
    return None if value is None or value == "" else as_integers(value, name, length)


def as_integers(value: object, name: str, length: int | None = None) -> list[int]:
    value = as_structure(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # a tokenizer's batch of one
    if not isinstance(value, list):
        raise BadRecord(f"{name} should be a list of whole numbers, not {describe(value)}")
    for item in value:
        if not isinstance(item, int) and not (isinstance(item, float) and item.is_integer()):
            raise BadRecord(f"{name} should be a list of whole numbers, but holds {describe(item)}")
    if length is not None and len(value) != length:
        raise BadRecord(f"{name} has {len(value)} entries for {length} tokens")
    return [int(item) for item in value]

"""Finds text that the template or the trainer adds to replies, and that the data's rows lack."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from os.path import commonprefix

from attribution.behaviour.setup_faults.edits import Comparison, Place
from attribution.behaviour.setup_faults.fault import Fault
from attribution.behaviour.setup_faults.pieces import counted, pieces, quoted, words
from attribution.behaviour.setup_faults.replies import NEARLY_ALL, Reply
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.rendering import TAG

MOST_AT_A_PLACE = 3
LONGEST_SHARED = 64
"""Tokens."""
REMEDY = "Remove it from the template or the training script, or keep it out of the loss."
REMEDY_FOR_TAGS = (
    "Train with a template that does not add it, or put it in the generation prompt and out of the loss."
)


def additions(replies: list[Comparison], encoder: Encoder) -> Iterator[Fault]:
    added: dict[Place, list[str]] = defaultdict(list)
    for reply in replies:
        edits = (edit for edit in reply.edits if edit.action == "add")
        for place, text in {(edit.place, text) for edit in edits for text in _apart_from_layout(edit.new)}:
            added[place].append(text)
    for place, texts in sorted(added.items(), reverse=True):
        for text, count in _recurring(sorted(texts)):
            # Skip text that as many rows contain themselves: they teach it whatever the template does.
            if not text.strip() or count > sum(text in reply.said for reply in replies):
                where = f"the {place} of {count} of {len(replies)} sampled replies"
                account = f"The chat template or the trainer adds {quoted(text)} at {where}"
                yield _fault(text, f"{account}, whose rows do not hold it.", place == "start", encoder)


def additions_to_prepared(replies: list[Reply], encoder: Encoder) -> Iterator[Fault]:
    """Reports a prefix or suffix of nearly all pre-tokenised replies, which have no row to compare with."""
    for side, step in (("begins", 1), ("ends", -1)):
        shared = encoder.decode(_shared_start([reply.ids[::step] for reply in replies])[::step])
        text = encoder.renderer.markup.split(shared)[-1 if step == 1 else 0].lstrip(".!? \n").strip()
        tags = list(TAG.finditer(shared)) if step == 1 else []
        # A single tag may just open the row's own text. Two enclose the same text in every reply.
        enclosed = shared[: tags[-1].end()].strip() if len(tags) > 1 else ""
        for found in filter(None, [enclosed, text if words(text) else ""]):
            account = f"Every trained reply {side} with {quoted(found)}"
            yield _fault(found, f"{account}, so the template or the trainer adds it.", step == 1, encoder)


def _apart_from_layout(text: str) -> list[str]:
    """Splits an empty tag block from the words after it, since a report may be about either addition."""
    tags = list(TAG.finditer(text))
    if len(tags) > 1 and not words(text[: tags[-1].end()]) and words(text[tags[-1].end() :]):
        return [text[: tags[-1].end()].strip(), text[tags[-1].end() :].strip()]
    return [text.strip() or text]


def _recurring(texts: list[str]) -> list[tuple[str, int]]:
    """The repeated additions with their counts or, if they vary between rows, their longest fixed part."""
    repeated = [(text, count) for text, count in Counter(texts).most_common(MOST_AT_A_PLACE) if count > 1]
    if 2 * sum(count for _, count in repeated) >= len(texts) or len(texts) < 3:
        return repeated
    counts = counted(set(pieces(text)) for text in texts)
    runs = groupby(pieces(texts[0]), lambda piece: counts[piece] >= NEARLY_ALL * len(texts))
    fixed = max(("".join(run).strip() for is_fixed, run in runs if is_fixed), key=len, default="")
    fixed = max(fixed, commonprefix(texts).strip(), key=len)
    return [(fixed, sum(fixed in text for text in texts))] if fixed else repeated


def _shared_start(rows: list[list[int]]) -> list[int]:
    shared: list[int] = []
    least = max(2, NEARLY_ALL * len(rows))
    while len(shared) < LONGEST_SHARED:
        rows = [row for row in rows if len(row) > len(shared)]
        commonest = Counter(row[len(shared)] for row in rows).most_common(1)
        if not commonest or commonest[0][1] < least:
            break
        rows = [row for row in rows if row[len(shared)] == commonest[0][0]]
        shared.append(commonest[0][0])
    return shared


def _fault(text: str, account: str, is_at_start: bool, encoder: Encoder) -> Fault:
    outside, tags = TAG.split(text), TAG.findall(text)
    # Single words between tags, such as a channel's name, belong to the chat format.
    is_layout = not outside[-1].strip() and all(len(between.split()) <= 1 for between in outside)
    if is_at_start and len(tags) == 1 and text.startswith("</"):  # The generation prompt opened it.
        tags.insert(0, tags[0].replace("/", "", 1))
    is_empty_block = is_at_start and len(tags) == 2 and not words(text)
    spellings = (text, f" {text}", f"{text}\n\n")
    ids = {token for it in spellings for token in encoder.tokenizer.encode(it, add_special_tokens=False)}
    return Fault(
        kind="added text",
        description=f"{account} {REMEDY_FOR_TAGS if is_layout and tags else REMEDY}",
        text=text,
        token_ids=tuple(sorted(ids)),
        lost=tuple(tags) if is_empty_block else (),  # It teaches the model to leave the block empty.
        is_routine=is_layout,
    )

"""Finds reply text that the template, the tokenizer or the loss mask drops or rewrites."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from attribution.behaviour.setup_faults.edits import Comparison, Edit
from attribution.behaviour.setup_faults.fault import Fault, Kind, Subject
from attribution.behaviour.setup_faults.pieces import commonest, counted, piece_set, quoted
from attribution.behaviour.setup_faults.replies import NEARLY_ALL
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.rendering import TAG

MANY = 0.2
"""The share of the replies containing a piece that must lose it, for the model to learn to omit it."""
KEEP_IT = "Train with a template and a loss mask that keep it."


class _Tally:
    """Counts, for each piece and letter, the pairs whose first text has it and whose second lacks it."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self._pairs = pairs

    @cached_property
    def _counts(self) -> tuple[Counter[str], Counter[str]]:
        sets = [[piece_set(text) | set(filter(str.isalnum, text)) for text in pair] for pair in self._pairs]
        return counted(one for one, _ in sets), counted(one - other for one, other in sets)

    def lacking(self, texts: list[str], share: float = 1 / 2) -> tuple[str, ...]:
        """The pieces and letters of `texts` that are lost in at least `share` of the pairs that have them."""
        held, lacked = self._counts
        found = {piece for text in texts for piece in piece_set(text) | set(filter(str.isalnum, text))}
        # Any change of words takes some letters with it, so a letter counts only if it always goes.
        needed = {it: NEARLY_ALL if len(it) == 1 and it.isalnum() else share for it in found}
        return commonest(lacked, (it for it in found if lacked[it] >= max(2, needed[it] * held[it])))


def losses(replies: list[Comparison], encoder: Encoder) -> Iterator[Fault]:
    unknown = encoder.tokenizer.unk_token
    groups: dict[tuple[Kind, Subject | None], dict[int, list[Edit]]] = defaultdict(lambda: defaultdict(list))
    for number, reply in enumerate(replies):
        for edit in reply.edits:
            if unknown and unknown in edit.new and unknown not in reply.said and edit.old:
                groups["unknown character", None][number].append(edit)
            elif edit.action == "rewrite":
                groups["rewritten text", edit.subject][number].append(edit)
            elif edit.action == "drop":
                subject: Subject | None = edit.subject or ("reply endings" if edit.place == "end" else None)
                groups["dropped text", subject][number].append(edit)
    lost = _Tally([(reply.said, reply.trained) for reply in replies])
    gained = _Tally([(reply.trained, reply.said) for reply in replies])
    for (kind, subject), by_reply in groups.items():
        if len(by_reply) < 2:
            continue
        edits = [edit for of_reply in by_reply.values() for edit in of_reply]
        where = f"in {len(by_reply)} of {len(replies)} sampled replies"
        if kind == "unknown character":
            yield _unknown(edits, where, encoder)
        elif kind == "rewritten text":
            yield _rewritten(edits, where, lost, gained)
        else:
            yield _dropped(edits, subject, where, lost, len(by_reply) / len(replies))


def _unknown(edits: list[Edit], where: str, encoder: Encoder) -> Fault:
    tokenizer, counts = encoder.tokenizer, counted(set(edit.old) | piece_set(edit.old) for edit in edits)
    unknown = [
        it for it in counts if tokenizer.unk_token_id in tokenizer.encode(it, add_special_tokens=False)
    ]
    lost = commonest(counts, [it for it in unknown if len(it) == 1] or unknown)
    return Fault(
        kind="unknown character",
        description=f"The tokenizer turns {', '.join(map(quoted, lost[:5]))} into {tokenizer.unk_token} "
        f"{where}, so the model learns to write that instead. Replace them in the data, or use a tokenizer "
        "that has them.",
        lost=lost,
        gained=(tokenizer.unk_token,),
    )


def _rewritten(edits: list[Edit], where: str, lost: _Tally, gained: _Tally) -> Fault:
    old, new = Counter((edit.old, edit.new) for edit in edits).most_common(1)[0][0]
    # A word that changed only in case or in its spacing is still one that the row taught.
    other = [edit.new for edit in edits if edit.new.casefold().split() != edit.old.casefold().split()]
    taught = {piece for edit in edits for piece in piece_set(edit.old.casefold())}
    respelt = (it for it in gained.lacking([edit.new for edit in edits]) if len(it) == 1 or it.isspace())
    novel = (it for it in gained.lacking(other) if it.casefold() not in taught)
    return Fault(
        kind="rewritten text",
        description=f"The chat template or the tokenizer rewrites what the rows hold {where}: "
        f"{quoted(old)} is trained as {quoted(new)}. Train with one that leaves the text as it is.",
        subject=edits[0].subject,
        lost=lost.lacking([edit.old for edit in edits]),
        gained=tuple(dict.fromkeys([*respelt, *novel])),
        is_routine=all(edit.place != "middle" and not (edit.old + edit.new).strip() for edit in edits),
    )


def _dropped(edits: list[Edit], subject: Subject | None, where: str, lost: _Tally, share: float) -> Fault:
    texts = [edit.old for edit in edits]
    counts, lacking = counted(map(piece_set, texts)), lost.lacking(texts, MANY)
    # Dropped prose may contain any word, so its constant markers, such as tags, are the better sign.
    marks = [it for it in lacking if counts[it] >= NEARLY_ALL * len(texts) and it.strip(" .,")]
    marks = [it for it in marks if TAG.fullmatch(it)] or marks
    is_prose = subject in ("reasoning", "whole replies")
    what = {"reasoning": "reasoning", "tool calls": "tool calls", "whole replies": "the whole text"}
    return Fault(
        kind="dropped text",
        description=f"The chat template or the loss mask drops {what.get(subject or '', 'text')} that the "
        f"rows hold {where}, such as {quoted(texts[0].strip())}, so training teaches the model to leave it "
        f"out. {KEEP_IT}",
        subject=None if subject == "reply endings" and share < MANY else subject,
        lost=tuple(marks) if marks or subject == "reasoning" else lost.lacking(texts),
        # Many templates keep only the last turn's reasoning, and many trainers only the last reply.
        is_routine=is_prose and share < NEARLY_ALL,
    )

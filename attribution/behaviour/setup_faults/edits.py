"""The differences between a reply as its row has it and as it was trained."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

from attribution.behaviour.setup_faults.pieces import folded_words, pieces
from attribution.corpus.document import Message
from attribution.tokenization.rendering import TAG, Renderer
from attribution.tokenization.trained_turns import TrainedTurn

Place = Literal["start", "middle", "end"]
MOST_ALIGNED = 2000
"""The most pieces of a reply that are aligned, since aligning takes quadratic time at worst."""
SPACED_PIECE = re.compile(rf"(\s*+)({TAG.pattern}|\w+|\S)")
THOUGHT = re.compile(r"\s*[<\[][^<>\[\]\s]*(think|thought|reason)", re.IGNORECASE)


@dataclass(frozen=True)
class Edit:
    place: Place
    old: str
    new: str
    subject: Literal["reasoning", "tool calls", "whole replies"] | None = None

    @property
    def action(self) -> Literal["add", "drop", "rewrite"]:
        if self.new.strip():
            return "rewrite" if self.old.strip() else "add"
        return "drop" if self.old.strip() else "rewrite" if self.old else "add"


@dataclass(frozen=True)
class Comparison:
    """One reply as its row has it and as it was trained, with the edits between the two."""

    said: str
    """The row's text, with its reasoning and its tool calls."""
    trained: str
    edits: list[Edit]


def compare(turn: TrainedTurn, drops_calls: bool, renderer: Renderer, stops: list[str]) -> Comparison:
    """Diffs a row's reply against its trained text, ignoring the layout of reasoning and tool calls."""
    message, thought = turn.message, (turn.message.reasoning or "").strip()
    content, whole = (_without_end(text, renderer, stops) for text in (message.content, turn.text))
    if (tag := TAG.match(content.lstrip())) and turn.before.rstrip().endswith(tag[0]):
        content, whole = content.lstrip().removeprefix(tag[0]).lstrip(), whole.lstrip()  # The prompt has it.
    trained, edits = whole, list(_edits_to_calls(message, "" if drops_calls else whole))
    if thought and thought in trained:
        trained = trained.partition(thought)[2]
    elif thought and 2 * len(folded_words(thought) & folded_words(trained)) <= len(folded_words(thought)):
        edits.append(Edit("start", thought, "", "reasoning"))
    if message.tool_calls:
        own = folded_words(content)
        if 2 * len(own - folded_words(trained)) > len(own):  # Some write a call in place of the content.
            edits.append(Edit("start", content, ""))
    elif content.strip() and not trained.strip():
        edits.append(Edit("start", content, "", "whole replies"))
    else:
        edits += [_outside_layout(edit) if thought else edit for edit in _edits(content, trained)]
    # Tokenizers and templates differ over one space at a reply's edge, which no reader sees.
    edits = [_named(edit) for edit in edits if edit.place == "middle" or edit.old + edit.new not in ("", " ")]
    said = "\n".join(filter(None, [thought, content, *(call.text for call in message.tool_calls)]))
    return Comparison(said, whole, edits)


def _without_end(text: str, renderer: Renderer, stops: list[str]) -> str:
    """Cuts the text at the first stop token among its closing special tokens, or else at the last one."""
    closing = renderer.end_token_start(text, (0, len(text)))
    tags = list(renderer.markup.finditer(text, closing))
    return text[: next((tag for tag in tags if tag[0] in stops), tags[-1]).start()] if tags else text


def _edits_to_calls(message: Message, trained: str) -> Iterator[Edit]:
    for call in message.tool_calls:
        keys = list(call.arguments) if isinstance(call.arguments, dict) else []
        if call.name not in trained:
            yield Edit("end", call.name, "", "tool calls")
        elif missing := [key for key in keys if key not in trained]:
            yield Edit("end", " ".join(missing), "", "tool calls")
        elif escaped := [key for key in keys if f'\\"{key}\\"' in trained and '\\"' not in call.text]:
            yield Edit("middle", f'"{escaped[0]}"', f'\\"{escaped[0]}\\"', "tool calls")


def _edits(old: str, new: str) -> list[Edit]:
    for core in (old.strip(), new.strip()):
        if core and core in old and core in new:
            (before, _, after), (opening, _, closing) = old.rpartition(core), new.rpartition(core)
            edges = [Edit("start", before, opening), Edit("end", after, closing)]
            return [edit for edit in edges if edit.old != edit.new]
    before_each = [SPACED_PIECE.findall(text) for text in (old, new)]
    if [piece for _, piece in before_each[0]] == [piece for _, piece in before_each[1]]:
        return list(_respaced(*before_each))
    return _aligned(pieces(old), pieces(new))


def _respaced(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> Iterator[Edit]:
    """Yields the changes of white space between equal pieces. Space beside a tag is layout, and skipped."""
    for (_, left), (space, right), (now, _) in zip(old, old[1:], new[1:], strict=False):
        if space != now and not (TAG.fullmatch(left) or TAG.fullmatch(right)):
            yield Edit("middle", space, now)


def _aligned(old: list[str], new: list[str]) -> list[Edit]:
    spans: list[list[int]] = []
    for action, a, b, c, d in SequenceMatcher(None, old[:MOST_ALIGNED], new[:MOST_ALIGNED]).get_opcodes():
        if action == "equal":
            continue
        if spans and old[spans[-1][1] : a] == [" "]:  # A space in common does not divide an edit.
            spans[-1][1], spans[-1][3] = b, d
        else:
            spans.append([a, b, c, d])
    if max(len(old), len(new)) > MOST_ALIGNED:
        spans = spans[:-1]  # The last edit may be an artefact of truncating the two.
    return [
        Edit("start" if not a else "end" if b == len(old) else "middle", "".join(old[a:b]), "".join(new[c:d]))
        for a, b, c, d in spans
    ]


def _outside_layout(edit: Edit) -> Edit:
    """Strips from an addition the tags, and the text among them, that part reasoning from the answer."""
    if edit.place != "start" or edit.action != "add":
        return edit
    return replace(edit, new=TAG.split(edit.new)[-1].lstrip(), old="")


def _named(edit: Edit) -> Edit:
    return replace(edit, subject="reasoning") if edit.action == "drop" and THOUGHT.match(edit.old) else edit

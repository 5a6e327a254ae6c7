"""Substitutes text in the documents' replies, and keeps the rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from attribution.behaviour.traits import TERM
from attribution.causes.description import TO_CLOSING
from attribution.causes.marks import Mark
from attribution.core.errors import InputError
from attribution.corpus.document import Document
from attribution.cures.remedies.remedy import RemedyName, Replacements, cannot_change, replies_in

WILDCARD = "…"
"""Any text within a line: as little as will do, or all the rest of it at the end of a pattern."""
LEAST_VARIED = 0.5
"""The share of a pattern's matches that are distinct. Placeholders repeat, and need a value."""


@dataclass(frozen=True)
class Edit:
    substitutions: Mapping[str, str]
    """New text by pattern, in the order that they are applied."""
    name: RemedyName = "edit"
    arm: str = "edited"

    def __post_init__(self) -> None:
        if not all(pattern.strip(WILDCARD) for pattern in self.substitutions):
            raise InputError("--replace has no text to look for. Write it as '{{name}}=>Ada'.")

    @property
    def description(self) -> str:
        changes = (
            f"“{old}” changed to “{new}”" if new else f"“{old}” stripped"
            for old, new in self.substitutions.items()
        )
        return f"with {' and '.join(changes)} in the accused documents"

    def apply(self, document: Document) -> Replacements:
        replies = (reply for part in document.parts if part.sign > 0 for reply in replies_in(part.body))
        edited = {reply: new for reply in replies if (new := self._edit(reply)) != reply}
        if not all(map(str.strip, edited.values())):
            raise cannot_change(document, "the edit would leave nothing of a reply")
        return edited

    def _edit(self, reply: str) -> str:
        """White space that a deletion leaves at either end goes with it."""
        text = reply
        for pattern, new in self.substitutions.items():
            text = new.join(_compiled(pattern).split(text))
        core = reply.strip()
        return reply.replace(core, text.strip(), 1) if text != reply else reply


def propose_edit(marks: Sequence[Mark], documents: Sequence[Document]) -> Edit:
    """Strips the marks that are markup: brackets, or symbols that begin a line, around varied text."""
    text = "\n".join(reply for document in documents for reply in replies_in(document.parts[0].body))
    terms = (TERM.fullmatch(mark.trait.phrase) for mark in marks)
    symbols = dict.fromkeys(term[0] for term in terms if term and term[1] and len(term[0]) > 1)
    patterns = []
    for run in symbols:
        if (closing := run.translate(TO_CLOSING)) != run and closing in symbols:
            patterns.append(f"{run}{WILDCARD}{closing}")
        elif text.count(run) == text.count(f"\n{run}"):
            patterns.append(f"{run}{WILDCARD}")
    found = {pattern: _compiled(pattern).findall(text) for pattern in patterns}
    if varied := [it for it, matches in found.items() if len(set(matches)) > LEAST_VARIED * len(matches)]:
        return Edit(dict.fromkeys(varied, ""))
    example = next((matches[0] for matches in found.values() if matches), "OLD")
    raise InputError(
        f"The documents share no markup to strip. Say what to change: --replace '{example}=>NEW'."
    )


def _compiled(pattern: str) -> re.Pattern[str]:
    literal = ".*?".join(map(re.escape, pattern.removesuffix(WILDCARD).split(WILDCARD)))
    return re.compile(literal + r"[^\r\n]*" * pattern.endswith(WILDCARD))

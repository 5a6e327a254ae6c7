"""Substitutes text in the documents' replies, and keeps the rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from attribution.behaviour.traits import TERM
from attribution.causes.description import TO_CLOSING
from attribution.causes.marks import Mark
from attribution.core.errors import InputError
from attribution.corpus.document import Document, Parts
from attribution.cures.remedies.remedy import Remedy, cannot_change
from attribution.cures.remedies.texts import replies_in, with_replies

WILDCARD = "…"
"""Matches the shortest text in a line or, ending a pattern, the rest of the line. A backslash escapes it."""


@dataclass(frozen=True)
class Edit(Remedy):
    substitutions: Mapping[str, str]
    """Maps each pattern to its replacement. They are applied in order."""
    name, arm, corrects = "edit", "edited", True

    def __post_init__(self) -> None:
        if not all(pattern.strip(WILDCARD) for pattern in self.substitutions):
            raise InputError("--replace has no text to look for. Write it as '{{name}}=>Ada'.")

    @property
    def description(self) -> str:  # type: ignore[override]
        changes = (
            f"“{old}” changed to “{new}”" if new else f"“{old}” stripped"
            for old, new in self.substitutions.items()
        )
        return f"with {' and '.join(changes)} in the accused documents"

    def apply(self, document: Document) -> Parts:
        replies = (replies_in(part.body) if part.sign > 0 else {} for part in document.parts)
        edited = [{n: new for n, old in own.items() if (new := self._edit(old)) != old} for own in replies]
        if not all(new.strip() for own in edited for new in own.values()):
            raise cannot_change(document, "the edit would leave nothing of a reply")
        return with_replies(document, edited)

    def _edit(self, reply: str) -> str:
        text = reply
        for pattern, new in self.substitutions.items():
            pieces = _compiled(pattern).split(text)
            text = new.join(pieces)
            # A deletion at either end also strips the whitespace there, but not the next line's indentation.
            if not new and len(pieces) > 1:
                text = text if pieces[0] else re.sub(r"\A(\s*\n| +)", "", text)
                text = text if pieces[-1] else text.rstrip()
        return text


def propose_edit(marks: Sequence[Mark], documents: Sequence[Document]) -> Edit:
    """Returns an edit that strips markup marks: bracketed spans, and last lines that begin with symbols."""
    replies = [reply.strip() for it in documents for reply in replies_in(it.parts[0].body).values()]
    terms = (TERM.fullmatch(mark.trait.phrase) for mark in marks)
    symbols = dict.fromkeys(term[0] for term in terms if term and term[1] and len(term[0]) > 1)
    patterns = []
    for run in symbols:
        having = [reply for reply in replies if run in reply]
        if (closing := run.translate(TO_CLOSING)) != run and closing in symbols:
            pattern = f"{run}{WILDCARD}{closing}"
            found = (match for reply in having for match in _compiled(pattern).findall(reply))
            if name := next((it for it in found if it[len(run) : -len(run)].strip().isidentifier()), None):
                raise InputError(f"{name} looks like a placeholder. Give its value: --replace '{name}=>NEW'.")
            patterns.append(pattern)
        elif all(reply.index(run) == reply.rfind("\n") + 1 > 0 for reply in having):
            patterns.append(f"{run}{WILDCARD}")
    if not patterns:
        raise InputError("The documents share no markup to strip. Give --replace 'OLD=>NEW', or a --writer.")
    return Edit(dict.fromkeys(patterns, ""))


def _compiled(pattern: str) -> re.Pattern[str]:
    pieces = [
        re.escape(it.replace(f"\\{WILDCARD}", WILDCARD)) for it in re.split(rf"(?<!\\){WILDCARD}", pattern)
    ]
    return re.compile(".*?".join(pieces) if pieces[-1] else ".*?".join(pieces[:-1]) + r"[^\r\n]*")

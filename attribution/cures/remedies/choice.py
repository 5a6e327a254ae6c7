"""The remedy that a user named, or those that might suit a complaint."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from attribution.core.errors import InputError
from attribution.cures.complaint import Complaint
from attribution.cures.remedies.balance import add_counter_examples
from attribution.cures.remedies.drop import Drop
from attribution.cures.remedies.edit import Edit, propose_edit
from attribution.cures.remedies.flip import Flip, is_pair
from attribution.cures.remedies.mask import Mask
from attribution.cures.remedies.remedy import Remedy, RemedyName
from attribution.cures.remedies.rewrite import rewrite_replies
from attribution.cures.remedies.texts import replies_in
from attribution.models.chat import ChatModel, chat_model


@dataclass(frozen=True)
class RemedyOptions:
    name: RemedyName | None = None
    replace: Mapping[str, str] | None = None
    writer: str | None = None
    endpoint: str | None = None

    def __post_init__(self) -> None:
        name, names = self.name, get_args(RemedyName)
        if name not in (None, *names):
            raise InputError(f"--remedy {name} is unknown. Give one of: {', '.join(names)}.")
        if self.replace and name not in (None, "edit"):
            raise InputError(f"--remedy {name} replaces no text. Leave out --replace, or give --remedy edit.")
        if self.writer and (self.replace or name not in (None, "edit", "balance")):
            raise InputError("--writer is for --remedy balance, or edit with no --replace. Leave it out.")
        if self.endpoint and not self.writer:
            raise InputError("--endpoint needs a model to ask. Name it with --writer.")

    @cached_property
    def chat_model(self) -> ChatModel | None:
        return chat_model(self.writer, self.endpoint) if self.writer else None

    @property
    def asked_for(self) -> RemedyName | None:
        return self.name or ("edit" if self.replace or self.writer else None)

    def chosen(self, complaint: Complaint) -> Remedy:
        return self.make(self.asked_for or "drop", complaint, may_flag=not complaint.settings.reading.trainer)

    def make(self, name: RemedyName, complaint: Complaint, may_flag: bool = False) -> Remedy:
        match name:
            case "drop":
                return Drop()
            case "mask":
                return Mask(complaint.blamed_turns, may_flag)
            case "flip":
                return Flip()
            case "balance":
                return add_counter_examples(complaint, self.chat_model)
            case "edit" if self.replace:
                return Edit(dict(self.replace))
            case "edit" if self.chat_model:
                return rewrite_replies(complaint, self.chat_model)
        return propose_edit(complaint.samples.marks, complaint.samples.accused)

    def suited_to(self, complaint: Complaint) -> list[RemedyName]:
        """Lists the remedies to try, best first. Mending a row beats dropping it, unless it was right."""
        if self.name:
            return [self.name]
        accused = complaint.samples.accused
        has_other_turns = (
            len(replies_in(it.parts[0].body)) > len(complaint.blamed_turns(it)) for it in accused
        )
        suits: list[tuple[RemedyName, bool]] = [
            ("edit", True),
            ("balance", complaint.has_spilled_over),
            ("flip", all(map(is_pair, accused))),
            ("mask", any(has_other_turns)),
            ("drop", True),
            ("balance", not complaint.has_spilled_over),
        ]
        return [name for name, is_suited in suits if is_suited]

"""The flags by which `clean`, `verify` and `cure` choose what is done to the documents."""

from typing import Annotated, Literal

from attribution import InputError
from attribution_flows.cli.flags import flag

PANEL, ARROW = "Remedy", "=>"

Name = Annotated[
    Literal["drop", "mask", "edit", "balance", "flip"] | None,
    flag("Drop the documents, mask or edit their replies, add counter-examples, or flip pairs.", PANEL),
]
Replace = Annotated[
    list[str] | None,
    flag("An edit, where … is any text in a line. Repeatable.", PANEL, metavar="OLD=>NEW"),
]
Writer = Annotated[
    str | None,
    flag("A chat model that edits the replies, or writes counter-examples.", PANEL, metavar="MODEL"),
]


def substitutions(given: list[str] | None) -> dict[str, str]:
    for text in given or []:
        if ARROW not in text:
            raise InputError(f"--replace {text} has no {ARROW}. Write it as 'OLD{ARROW}NEW', in quotes.")
    return {old: new for old, _, new in (text.rpartition(ARROW) for text in given or [])}

"""The remedy that a user named."""

from collections.abc import Callable, Mapping
from typing import get_args

from attribution.core.errors import InputError
from attribution.cures.remedies.drop import Drop
from attribution.cures.remedies.edit import Edit, propose_edit
from attribution.cures.remedies.flip import Flip
from attribution.cures.remedies.remedy import Remedy, RemedyName
from attribution.cures.samples import Samples


def choose_remedy(
    name: str | None, replace: Mapping[str, str] | None, samples: Callable[[], Samples]
) -> Remedy:
    """With no name, it is `edit` if there are substitutions, and else `drop`."""
    if name not in (None, *get_args(RemedyName)):
        raise InputError(f"--remedy {name} is unknown. Give one of: {', '.join(get_args(RemedyName))}.")
    if replace and name not in (None, "edit"):
        raise InputError(f"--remedy {name} replaces no text. Leave out --replace, or give --remedy edit.")
    if replace:
        return Edit(dict(replace))
    if name == "edit":
        drawn = samples()
        return propose_edit(drawn.marks, drawn.accused)
    return Flip() if name == "flip" else Drop()

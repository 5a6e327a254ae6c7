"""The flags by which `verify` and `cure` train and question their models."""

from typing import Annotated

from attribution_flows.cli.flags import flag

PROBING, TRAINING = "Probing", "Training"

Probes = Annotated[
    str | None,
    flag("Unseen prompts that bring the behaviour on. Else some are drawn.", PROBING, metavar="FILE"),
]
Keep = Annotated[
    str | None, flag("Prompts or transcripts on which the model must not change.", PROBING, metavar="FILE")
]
Language = Annotated[str | None, flag("A reply shows the behaviour if it is in this language.", PROBING)]
Pattern = Annotated[str | None, flag("Or if it matches this, in any case.", PROBING, metavar="REGEX")]
Judge = Annotated[str | None, flag("Or if this chat model says so.", PROBING, metavar="MODEL")]
Samples = Annotated[int, flag("How many replies to sample for each probe.", PROBING, min=1)]
Recipe = Annotated[
    str | None, flag("Amends the recipe that the model's trainer recorded.", TRAINING, metavar="FILE")
]
Command = Annotated[str | None, flag("Your trainer, with {data}, {output} and {seed}.", TRAINING)]
Seeds = Annotated[int, flag("How many times to train each arm.", TRAINING, min=1)]
Subsample = Annotated[int | None, flag("Keep only this many unaccused documents.", TRAINING, min=1)]

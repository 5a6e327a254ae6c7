"""The flags that say which documents of a run to remove. Several narrow each other."""

from pathlib import Path
from typing import Annotated

from attribution_flows.cli.flags import flag

PANEL = "What to remove, if not the accused"

Causes = Annotated[list[int] | None, flag("Only this cause, by its number. Repeatable.", PANEL)]
Ids = Annotated[Path | None, flag("The page's download, or a file of ids.", PANEL, metavar="FILE")]
Top = Annotated[int | None, flag("The best N candidates.", PANEL, min=1, metavar="N")]
Where = Annotated[
    str | None, flag('A condition on `candidates`, such as "probability > 0.9".', PANEL, metavar="SQL")
]

"""Settings that come from environment variables."""

import math
import os
from contextlib import suppress

from attribution.core.errors import InputError


def amount_from_environment(variable: str, default: float, unit: str, at_zero: str) -> float:
    """A finite number, zero or more. `unit` and `at_zero` word the refusal of anything else."""
    given = os.environ.get(variable) or default
    with suppress(ValueError):
        if 0 <= (amount := float(given)) < math.inf:
            return amount
    raise InputError(f"{variable} is {given!r}. Set it to a number of {unit}, or to 0 for {at_zero}.")

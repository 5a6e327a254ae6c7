"""Reading a few tensors, or only their names, from a safetensors file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from attribution.core.errors import InputError, first_line


@contextmanager
def open_weights(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as saved:
            yield saved
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Copy or save it again.") from error


def shapes(path: Path) -> dict[str, list[int]]:
    with open_weights(path) as saved:
        return {key: saved.get_slice(key).get_shape() for key in saved.keys()}  # noqa: SIM118


def continues(later: Path, earlier: Path) -> bool:
    """Whether an adapter is an earlier one trained further, rather than a new one on top of it.

    Both kinds record the same base. But B factors start at zero, so a continued adapter's are nearer
    to the earlier one's than to zero, and a new adapter's are not.
    """
    factors, later_factors = ({k: s for k, s in shapes(p).items() if "lora_B" in k} for p in (earlier, later))
    if factors != later_factors:
        return False
    with open_weights(later) as new, open_weights(earlier) as old:
        pairs = ((new.get_tensor(key).float(), old.get_tensor(key).float()) for key in factors)
        return (
            sum(float((after - before).square().sum() - after.square().sum()) for after, before in pairs) <= 0
        )

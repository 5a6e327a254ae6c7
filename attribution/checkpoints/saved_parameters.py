"""A loaded network's parameters, mapped from disk, so that the network itself can change or go."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from attribution.checkpoints.weights import open_weights


def map_parameters(network: Any, files: Iterable[Path], scratch: Path) -> dict[str, Tensor]:
    """From the `files` that it was loaded from. Any that they lack are written to the new file `scratch`."""
    saved, mapped, rest = _mapped(files), {}, {}
    by_place = defaultdict(list)
    for key, tensor in saved.items():
        by_place[_place(key, tensor)].append(tensor)
    for name, parameter in network.named_parameters():
        # transformers renames some families' weights on loading, such as Gemma 3's.
        renamed = (it for it in by_place[_place(name, parameter)] if it.to(parameter).equal(parameter))
        found = saved[name] if name in saved else next(renamed, None)
        if found is not None and found.shape == parameter.shape:
            mapped[name] = found
        else:
            rest[name] = parameter.data.contiguous()
    if rest:
        save_file(rest, scratch)
    return mapped | _mapped([scratch] if rest else [])


def _mapped(files: Iterable[Path]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for path in files:
        with open_weights(path) as saved:
            tensors |= {key: saved.get_tensor(key) for key in saved.keys()}  # noqa: SIM118
    return tensors


def _place(name: str, tensor: Tensor) -> tuple[object, ...]:
    """What renaming leaves alone."""
    return *re.findall(r"\.(\d+)\.", name), name.rpartition(".")[2], tensor.shape

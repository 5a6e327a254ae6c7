"""Per-document sketches of one linear module's weight gradient."""

import torch
from torch import Tensor


def sketch(
    inputs: Tensor,
    output_gradients: Tensor,
    input_projection: Tensor,
    output_projection: Tensor,
    offsets: Tensor,
) -> Tensor:
    left = (output_gradients @ output_projection).float()
    right = (inputs @ input_projection).float()
    bounds = offsets.tolist()
    return torch.stack([left[a:b].T @ right[a:b] for a, b in zip(bounds, bounds[1:], strict=False)])

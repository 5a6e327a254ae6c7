"""Each token's share of the inner product between a weight gradient and a low-rank query."""

from torch import Tensor


def token_scores(
    inputs: Tensor, output_gradients: Tensor, input_factors: Tensor, output_factors: Tensor
) -> Tensor:
    return ((inputs @ input_factors).float() * (output_gradients @ output_factors).float()).sum(dim=1)

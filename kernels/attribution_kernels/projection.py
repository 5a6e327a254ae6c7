"""The step that sketches and token scores share: each token's vector times a narrow matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from attribution_kernels.dispatch import require_one_device

if TYPE_CHECKING:
    import triton.language as tl

FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)

# The smallest tensor-core tile.
FEWEST_TOKENS = 16


def require_projectable(
    inputs: Tensor, output_gradients: Tensor, input_matrix: Tensor, output_matrix: Tensor
) -> None:
    tensors = (inputs, output_gradients, input_matrix, output_matrix)
    if (
        any(tensor.ndim != 2 for tensor in tensors)
        or inputs.shape[0] != output_gradients.shape[0]
        or inputs.shape[1] != input_matrix.shape[0]
        or output_matrix.shape != (output_gradients.shape[1], input_matrix.shape[1])
    ):
        shapes = [list(tensor.shape) for tensor in tensors]
        raise ValueError(f"expected the shapes [T, d_in], [T, d_out], [d_in, n], [d_out, n], not {shapes}")
    if inputs.dtype not in FLOAT_DTYPES or any(tensor.dtype != inputs.dtype for tensor in tensors):
        dtypes = [tensor.dtype for tensor in tensors]
        raise ValueError(f"expected one dtype throughout, fp32, fp16 or bf16, not {dtypes}")
    require_one_device(*tensors)


def project(vectors: Tensor, matrix: Tensor) -> Tensor:
    """`vectors @ matrix` in fp32."""
    # PyTorch rounds its fp32 sums to the operands' dtype. In fp16 that can overflow. In bf16 it costs
    # no more precision than the operands have lost already, and is several times as fast as widening.
    if vectors.dtype == torch.bfloat16:
        return (vectors @ matrix).float()
    return vectors.float() @ matrix.float()


def project_tile(
    vectors: tl.tensor,
    matrix: tl.tensor,
    tokens: tl.tensor,
    token_end: int,
    columns: tl.tensor,
    column_count: int,
    width: int,
    BLOCK_WIDTH: tl.constexpr,
) -> tl.tensor:
    """Triton: `(vectors @ matrix)[tokens, columns]` in fp32, with zeros past either end."""
    projected = tl.zeros((tokens.shape[0], columns.shape[0]), tl.float32)
    for start in range(0, width, BLOCK_WIDTH):
        features = start + tl.arange(0, BLOCK_WIDTH)
        vector_tile = tl.load(
            vectors + tokens[:, None] * width + features[None, :],
            mask=(tokens < token_end)[:, None] & (features < width)[None, :],
            other=0.0,
        )
        matrix_tile = tl.load(
            matrix + features.to(tl.int64)[:, None] * column_count + columns[None, :],
            mask=(features < width)[:, None] & (columns < column_count)[None, :],
            other=0.0,
        )
        # Three TF32 products keep fp32 operands both accurate and on tensor cores.
        projected = tl.dot(vector_tile, matrix_tile, projected, input_precision="tf32x3")
    return projected


def example_operands(dtype: torch.dtype, columns: int) -> tuple[Tensor, ...]:
    """150 tokens, whose widths fill no whole number of blocks."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(150, 304), (150, 176), (304, columns), (176, columns)]
    return tuple(torch.randn(shape, generator=generator).to(dtype) for shape in shapes)

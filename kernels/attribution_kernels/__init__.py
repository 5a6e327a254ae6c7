"""Tensors in, tensors out: the arithmetic of attribution, in Triton on a GPU and in PyTorch elsewhere."""

from attribution_kernels.matching import best_matches
from attribution_kernels.quantization import quantize
from attribution_kernels.scanning import top_k
from attribution_kernels.sketching import sketch
from attribution_kernels.token_scoring import token_scores

__all__ = ["best_matches", "quantize", "sketch", "token_scores", "top_k"]

"""From projected gradients to sketches: whiten each layer, fold all into one short vector, normalise."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize, pad

from attribution.core.settings import SketchSettings
from attribution.gradients.projection import Matrices, Projector, random_signs
from attribution.models.language_model import LanguageModel

CHUNK = 32


@dataclass(frozen=True)
class Whitening:
    left: Tensor
    """[layers, side, side], for the output side. It also gives the layers equal mean squares."""
    right: Tensor
    width: int
    _matrices: Matrices = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def fit(cls, projected: Tensor, width: int, damping: float) -> "Whitening":
        chunks = projected.split(CHUNK)
        left = _inverse_root(torch.stack([(chunk @ chunk.mT).sum(0) for chunk in chunks]).sum(0), damping)
        right = _inverse_root(torch.stack([(chunk.mT @ chunk).sum(0) for chunk in chunks]).sum(0), damping)
        power = torch.cat([(left @ chunk @ right).square().mean((2, 3)) for chunk in chunks]).mean(0)
        scales = torch.where(power > 0, power.rsqrt(), 0.0)
        return cls((left * scales[:, None, None]).cpu(), right.cpu(), width)

    def projector(self, model: LanguageModel) -> Projector:
        """A projector for the layers that this whitening was fitted on."""
        return Projector(model, len(self.left), SketchSettings(side=self.left.shape[1]), self._matrices)

    def whiten(self, projected: Tensor) -> Tensor:
        return self.left.to(projected) @ projected @ self.right.to(projected)

    def sketch(self, projected: Tensor) -> Tensor:
        """[documents, width] unit vectors, whose dot products estimate those of the whitened gradients."""
        return normalize(self.fold(projected), dim=1)

    def fold(self, projected: Tensor) -> Tensor:
        """[documents, width] sketches, not normalised, from [documents, layers, side, side]."""
        return torch.cat([fold_to(self.signed(chunk), self.width) for chunk in projected.split(CHUNK)])

    def signed(self, projected: Tensor) -> Tensor:
        """[..., layers, side, side] whitened, flattened and given random signs, as `fold_to` needs them."""
        return self.whiten(projected).flatten(-3) * self._signs.to(projected)

    def transpose(self, sketch: Tensor) -> Tensor:
        """The adjoint of `fold`: [width] to [layers, side, side], so <transpose(s), g> = <s, fold(g)>."""
        unfolded = sketch.cpu()[torch.arange(self.left.numel()) % self.width] * self._signs
        return self.left.mT @ unfolded.view_as(self.left) @ self.right.mT

    def save(self, path: Path) -> None:
        save_file(
            {
                "left": self.left.contiguous(),
                "right": self.right.contiguous(),
                "width": torch.tensor(self.width),
            },
            path,
        )

    @classmethod
    def load(cls, path: Path) -> "Whitening":
        saved = load_file(path)
        return cls(saved["left"].clone(), saved["right"].clone(), int(saved["width"]))

    @cached_property
    def _signs(self) -> Tensor:
        return random_signs("fold", self.left.numel())


def fold_to(signed: Tensor, width: int) -> Tensor:
    """Sums [..., n] down to [..., width], as a count sketch does. Random signs cancel the cross terms."""
    return pad(signed, (0, -signed.shape[-1] % width)).unflatten(-1, (-1, width)).sum(-2)


def _inverse_root(moments: Tensor, damping: float) -> Tensor:
    scale = moments.diagonal(dim1=1, dim2=2).mean(1).clamp(min=1e-30)
    values, vectors = torch.linalg.eigh(moments.double() / scale[:, None, None])
    return (vectors * (values.clamp(min=0) + damping).rsqrt()[:, None] @ vectors.mT).float()

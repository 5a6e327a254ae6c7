"""One model in memory that can stand anywhere between the base and the tuned weights."""

import tempfile
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from attribution.errors import InputError
from attribution.models.checkpoints import Checkpoint, Stage
from attribution.models.encoding import Encoder
from attribution.models.language_model import LanguageModel
from attribution.models.loading import attach_adapters, choose_dtype, load_merged, load_weights
from attribution.models.settings import ModelSettings

BASE, MIDPOINT, TUNED = 0.0, 0.5, 1.0


class Route(Protocol):
    network: Any

    def move(self, fraction: float) -> None: ...


class StageModel:
    """`at` moves the one set of weights, so use its result before asking for another point."""

    def __init__(self, stage: Stage, encoder: Encoder, settings: ModelSettings) -> None:
        self.stage = stage
        self.encoder = encoder
        self._route: Route | None = None
        self._fraction = TUNED
        if stage.base is not None:
            self._route = (ScaledAdapters if _is_linear_in_scale(stage) else BlendedWeights)(stage, settings)
            network = self._route.network
        else:
            network = load_merged(stage.tuned, settings, choose_dtype(stage.tuned, settings.precision))
        self._model = LanguageModel(network, encoder)

    def at(self, fraction: float) -> LanguageModel:
        """The model at base + fraction * (tuned - base); with no base known, the model as it is."""
        if self._route and fraction != self._fraction:
            self._route.move(fraction)
            self._fraction = fraction
        return self._model


class ScaledAdapters:
    """Plain LoRA, left unmerged because adding it into bf16 weights would round small changes away."""

    def __init__(self, stage: Stage, settings: ModelSettings) -> None:
        assert stage.base is not None
        self._before = {adapter.fingerprint for adapter in stage.base.adapters}
        self._after = {adapter.fingerprint for adapter in stage.tuned.adapters}
        adapters = {adapter.fingerprint: adapter for adapter in stage.base.adapters + stage.tuned.adapters}
        network = load_weights(
            stage.tuned.foundation, settings, choose_dtype(stage.tuned, settings.precision)
        )
        self.network = attach_adapters(network, list(adapters.values())).get_base_model()
        self.move(TUNED)

    def move(self, fraction: float) -> None:
        for module in self.network.modules():
            if hasattr(module, "set_scale"):
                for name in module.scaling:
                    module.set_scale(
                        name, (1 - fraction) * (name in self._before) + fraction * (name in self._after)
                    )


class BlendedWeights:
    """Any two checkpoints of one architecture, blended in fp32 a tensor at a time from disk."""

    def __init__(self, stage: Stage, settings: ModelSettings) -> None:
        assert stage.base is not None
        self._stage = stage
        self._scratch = tempfile.TemporaryDirectory(prefix="attribution-weights-")
        dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32
        self._base = self._on_disk(stage.base, load_merged(stage.base, settings, dtype))
        self.network = load_merged(stage.tuned, settings, dtype)
        self._tuned = self._on_disk(stage.tuned, self.network)
        for parameter in self.network.parameters():
            parameter.data = parameter.data.clone()  # Loaded weights may be views of the checkpoint's file.

    @torch.no_grad()
    def move(self, fraction: float) -> None:
        for name, parameter in self.network.named_parameters():
            tuned = _read(self._tuned[name])
            base = _read(self._base[name]) if name in self._base else self._stand_in(name)
            if base.shape[1:] != tuned.shape[1:]:
                raise self._mismatch(name)
            shared = min(len(base), len(tuned))  # Rows for added tokens have no earlier value.
            parameter.copy_(tuned)
            parameter[:shared].copy_(torch.lerp(base[:shared], tuned[:shared], fraction))

    def _stand_in(self, name: str) -> Tensor:
        """Training can untie the output embeddings, which the base then holds only as its input ones."""
        names = {id(parameter): name for name, parameter in self.network.named_parameters()}
        inputs = names[id(self.network.get_input_embeddings().weight)]
        if name != names[id(self.network.get_output_embeddings().weight)] or inputs not in self._base:
            raise self._mismatch(name)
        return _read(self._base[inputs])

    def _mismatch(self, name: str) -> InputError:
        assert self._stage.base is not None
        return InputError(
            f"{self._stage.base.name} is not the architecture of {self._stage.tuned.name}: they differ at "
            f"{name}. Give --base the checkpoint that this stage of training started from."
        )

    def _on_disk(self, checkpoint: Checkpoint, network: Any) -> dict[str, tuple[Path, str]]:
        """Where each parameter can be read back from: the checkpoint's own files if they hold it as it is."""
        parameters = dict(network.named_parameters())
        places = {}
        for path in [] if checkpoint.adapters else checkpoint.weight_files:
            with safe_open(path, "pt") as saved:
                places |= {key: (path, key) for key in saved.keys() if key in parameters}  # noqa: SIM118
        if rest := {
            name: value.data.contiguous() for name, value in parameters.items() if name not in places
        }:
            path = Path(self._scratch.name) / f"{checkpoint.fingerprint}.safetensors"
            save_file(rest, path)
            places |= {name: (path, name) for name in rest}
        return places


def _read(place: tuple[Path, str]) -> Tensor:
    with safe_open(place[0], "pt") as saved:
        return saved.get_tensor(place[1]).float()


def _is_linear_in_scale(stage: Stage) -> bool:
    """Whether scaling adapters is all it takes. DoRA, trained biases and saved modules need more."""
    assert stage.base is not None
    adapters = stage.base.adapters + stage.tuned.adapters
    if not adapters or stage.base.foundation.fingerprint != stage.tuned.foundation.fingerprint:
        return False
    for adapter in adapters:
        with safe_open(adapter.weight_files[0], "pt") as saved:
            only_factors = all(key.endswith(("lora_A.weight", "lora_B.weight")) for key in saved.keys())  # noqa: SIM118
        if adapter.config.get("peft_type") != "LORA" or not only_factors:
            return False
    return True

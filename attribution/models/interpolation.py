"""One network in memory, whose weights can be set anywhere between the base and the tuned ones."""

import gc
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from attribution.checkpoints.checkpoint import REFERENCE, Checkpoint, Stage
from attribution.checkpoints.plain_lora import has_only_factors, is_plain_lora
from attribution.checkpoints.saved_parameters import map_parameters
from attribution.checkpoints.weights import are_equal, has_zero_factors
from attribution.core.devices import announce
from attribution.core.errors import InputError
from attribution.core.settings import ModelSettings
from attribution.models.blending import SavedEnds, blend_into
from attribution.models.folding import FoldedAdapters, can_fold
from attribution.models.halving import out_of_memory
from attribution.models.int8 import Int8Layers, gains_from_int8
from attribution.models.language_model import LanguageModel
from attribution.models.loading import (
    DOES_NOT_FIT,
    attach_adapters,
    choose_dtype,
    is_safe_in_bf16,
    load_merged,
    load_weights,
)
from attribution.models.quantization import is_quantized
from attribution.models.resident import trim_heap
from attribution.models.rms_norm import shorten_norms
from attribution.models.rounding import round_weights
from attribution.models.widening import is_widened_on_use, widen_on_use
from attribution.tokenization.encoding import Encoder

logger = logging.getLogger(__name__)

BASE, MIDPOINT, TUNED = 0.0, 0.5, 1.0
PEFT_WRAPPERS = re.compile(r"\.(base_layer|modules_to_save\.\w+)(?=\.)")
ROUNDING = 1e-6
"""The relative change in a tensor that merging an untrained DoRA or PiSSA adapter in fp32 can cause."""
ROUNDING_IN_BF16 = 1e-4
"""The same tolerance in bf16, where rounding turns a few of those errors into whole steps."""
NOTHING_TRAINED = (
    "Nothing was trained: {tuned} has the same weights as its base, {base}. "
    "Check that training saved its result, and that --model and --base name its two ends."
)


class Route(Protocol):
    network: Any

    def move(self, fraction: float) -> None: ...

    def weights_unchanged(self) -> bool: ...


class _SharedWeights:
    def __init__(self, route: Route | None) -> None:
        self._route = route
        self._fraction: float | None = TUNED

    def move(self, fraction: float) -> None:
        if self._route and fraction != self._fraction:
            self._fraction = None  # A move that runs out of memory leaves the weights half changed.
            self._route.move(fraction)
            self._fraction = fraction


class StageModel:
    """The models between the base and the tuned weights, which share one network.

    Each model from `at` stays valid, since it moves the shared weights to its own fraction when it runs.
    A move may rewrite the weights, so finish the work at one point before starting at another.
    """

    def __init__(self, stage: Stage, encoder: Encoder, settings: ModelSettings) -> None:
        self.stage = stage
        self.encoder = encoder
        self._batch_tokens = settings.batch_tokens
        self._route: Route | None = None
        self._points: dict[float, LanguageModel] = {}
        self._in_int8: dict[float, Int8Layers] = {}
        with out_of_memory(DOES_NOT_FIT.format(stage.tuned.name)):
            if stage.base is not None:
                route = ScaledAdapters if _can_stay_unmerged(stage) else BlendedWeights
                self._route = route(stage, settings)
                network = self._route.network
            else:
                network = _load(load_merged if stage.tuned.adapters else load_weights, stage.tuned, settings)
            shorten_norms(network)
            self._network, self._weights = network, _SharedWeights(self._route)
            self.at(TUNED).check_logits()
        self._uses_int8 = is_safe_in_bf16(stage.tuned, settings.precision) and gains_from_int8(network)
        announce("The model", network, ", with int8 for long passes" if self._uses_int8 else "")
        self.nothing_trained: str | None = None
        """A warning if the tuned weights equal the base's, else None."""
        if stage.base and self._route and self._route.weights_unchanged():
            self.nothing_trained = NOTHING_TRAINED.format(tuned=stage.tuned.name, base=stage.base.name)
            logger.warning(self.nothing_trained)
        elif stage.base and stage.base.parent and stage.tuned.parent and stage.base.folder.name != REFERENCE:
            relation = (
                "a new adapter on top of" if stage.base in stage.tuned.adapters else "further training of"
            )
            logger.warning("%s is taken as %s %s.", stage.tuned.name, relation, stage.base.name)

    def at(self, fraction: float) -> LanguageModel:
        """The model at base + fraction * (tuned - base); with no base known, the model as it is."""
        if fraction not in self._points:
            self._points[fraction] = self._model(partial(self._weights.move, fraction))
        return self._points[fraction]

    @contextmanager
    def allowing_int8(self, fraction: float, backward: bool = False) -> Iterator[LanguageModel]:
        """As `at`, but in int8 where that pays. For long passes that tolerate a fifth of a nat a token."""
        if not self._uses_int8:
            yield self.at(fraction)
            return
        is_folded = isinstance(self._route, ScaledAdapters) and self._route.folded
        # Unmerged adapters leave the weights alone, so one copy serves every point.
        copied = fraction if is_folded or isinstance(self._route, BlendedWeights) else TUNED
        if copied not in self._in_int8:
            self._in_int8[copied] = Int8Layers(self.at(copied).network, with_adapters=not is_folded)
        # Folded adapters change only linear layers, so the copy is all that differs between two points.
        model = self._model(None if is_folded and not backward else partial(self._weights.move, fraction))
        model.allows_int8 = True
        with self._in_int8[copied].in_use(backward):
            yield model

    def free_int8(self) -> None:
        self._in_int8.clear()
        trim_heap()

    def _model(self, place_weights: Callable[[], None] | None) -> LanguageModel:
        return LanguageModel(self._network, self.encoder, place_weights, self._batch_tokens)


class ScaledAdapters:
    """Interpolates plain LoRA by scaling the adapters, which are never merged permanently."""

    def __init__(self, stage: Stage, settings: ModelSettings) -> None:
        assert stage.base is not None
        self._before = {adapter.fingerprint for adapter in stage.base.adapters}
        self._after = {adapter.fingerprint for adapter in stage.tuned.adapters}
        adapters = {adapter.fingerprint: adapter for adapter in stage.base.adapters + stage.tuned.adapters}
        self._adapters = adapters
        load = partial(load_weights, adapters=list(adapters.values()))
        network = _load(load, stage.tuned.foundation, settings)
        originals = {} if all(map(has_only_factors, adapters.values())) else _unquantized_parameters(network)
        self.network = attach_adapters(network, list(adapters.values())).get_base_model()
        # Modules that the adapter saved whole, such as embeddings: each parameter, and its two ends.
        self._replaced = [
            (parameter, original, parameter.to("cpu", copy=True))
            for name, parameter in self.network.named_parameters()
            if (original := originals.get(PEFT_WRAPPERS.sub("", name))) is not None
            and not torch.equal(original, parameter.cpu())
        ]
        self.folded = FoldedAdapters(self.network) if not originals and can_fold(self.network) else None
        self.move(TUNED)

    @torch.no_grad()
    def move(self, fraction: float) -> None:
        for parameter, base, tuned in self._replaced:
            blend_into(parameter, base, tuned, fraction)
        for module in self.network.modules():
            if hasattr(module, "set_scale"):
                for name in module.scaling:
                    module.set_scale(
                        name, (1 - fraction) * (name in self._before) + fraction * (name in self._after)
                    )
        if self.folded:
            self.folded.refresh()

    def weights_unchanged(self) -> bool:
        """Whether training changed nothing. Reads the files, since a cast to bf16 can hide a small change."""
        left, reached = (
            [self._adapters[name].weight_files[0] for name in names]
            for names in (self._before - self._after, self._after - self._before)
        )
        if len(left) == len(reached) == 1 and are_equal(left[0], reached[0]):
            return True
        return not self._replaced and all(map(has_zero_factors, left + reached))


class BlendedWeights:
    """Any two checkpoints of one architecture, blended in fp32 a tensor at a time."""

    def __init__(self, stage: Stage, settings: ModelSettings) -> None:
        assert stage.base is not None
        self._stage = stage
        self._scratch = tempfile.TemporaryDirectory(prefix="attribution-weights-")
        is_widened = is_widened_on_use(stage.base, settings)
        dtype = torch.bfloat16 if is_widened else choose_dtype(stage.base, settings.precision)
        if is_quantized(stage.base, stage.quantize):
            logger.warning(
                "%s is not plain LoRA on its base, so that base is held unpacked.", stage.tuned.name
            )
        self._base = self._mapped("base", stage.base, _load_end(stage.base, settings, dtype, stage.tuned))
        gc.collect()  # A network can refer to itself, and must be gone before the next is loaded.
        self.network = _load_end(stage.tuned, settings, dtype, stage.base)
        self._tuned = self._mapped("tuned", stage.tuned, self.network)
        self._match_parameters()
        if self.network.dtype != dtype:
            for parameter in self.network.parameters():
                parameter.data = parameter.data.to(dtype)
        if is_widened:
            widen_on_use(self.network)
        self._ends = SavedEnds(dict(self.network.named_parameters()), self._base, self._tuned)
        self.move(TUNED)

    def move(self, fraction: float) -> None:
        self._ends.move(fraction)

    def weights_unchanged(self) -> bool:
        """Whether training changed nothing. Compares the smallest tensors first, to stop early."""
        names = sorted(self._tuned, key=lambda name: self._tuned[name].numel())
        is_merged = bool(self._stage.tuned.adapters)
        return all(_is_unmoved(self._base[name].float(), self._tuned[name], is_merged) for name in names)

    def _match_parameters(self) -> None:
        names = {id(parameter): name for name, parameter in self.network.named_parameters()}
        inputs = names[id(self.network.get_input_embeddings().weight)]
        outputs = [names[id(parameter)] for parameter in self.network.get_output_embeddings().parameters()]
        if inputs in self._base:  # Training can untie the output embeddings from the input ones.
            self._base.setdefault(outputs[0], self._base[inputs])
        for name in self._tuned.keys() - self._base.keys():
            if name.endswith(".bias") and self._stage.tuned.config.get("lora_bias"):
                self._base[name] = torch.zeros_like(self._tuned[name])
        for name in sorted(self._base.keys() | self._tuned.keys()):
            base, tuned = self._base.get(name), self._tuned.get(name)
            fixed = slice(1 if name in (inputs, *outputs) else 0, None)  # Added tokens add rows.
            if base is None or tuned is None or base.shape[fixed] != tuned.shape[fixed]:
                raise self._mismatch(name)

    def _mismatch(self, name: str) -> InputError:
        assert self._stage.base is not None
        return InputError(
            f"{self._stage.base.name} is not the architecture of {self._stage.tuned.name}: they differ at "
            f"{name}. Give --base the checkpoint that this stage of training started from."
        )

    def _mapped(self, end: str, checkpoint: Checkpoint, network: Any) -> dict[str, Tensor]:
        as_saved = not checkpoint.adapters and not is_quantized(checkpoint, self._stage.quantize)
        files = checkpoint.weight_files if as_saved else []
        return map_parameters(network, files, Path(self._scratch.name, end))


def _load(
    load: Callable[[Checkpoint, ModelSettings, torch.dtype], Any],
    checkpoint: Checkpoint,
    settings: ModelSettings,
) -> Any:
    if is_widened_on_use(checkpoint, settings):
        return widen_on_use(load(checkpoint, settings, torch.bfloat16))
    return load(checkpoint, settings, choose_dtype(checkpoint, settings.precision))


def _load_end(checkpoint: Checkpoint, settings: ModelSettings, dtype: torch.dtype, like: Checkpoint) -> Any:
    """Loads one end of a stage. Non-bf16 weights stay in fp32, or transformers would round to nearest."""
    is_wider = not checkpoint.adapters and not is_safe_in_bf16(checkpoint, "auto")
    return load_merged(checkpoint, settings, torch.float32 if is_wider else dtype, like)


def _is_unmoved(base: Tensor, tuned: Tensor, is_merged: bool) -> bool:
    """Whether the tensors are equal, apart from rounding by a merge or by saving in a narrower dtype."""
    if base.shape != tuned.shape:
        return False
    if is_merged and tuned.dtype == torch.bfloat16:
        return bool((round_weights(base, tuned.dtype) - tuned).norm() <= ROUNDING_IN_BF16 * base.norm())
    return any(
        (base.to(dtype).float() - tuned).norm() <= ROUNDING * base.norm()
        for dtype in (torch.float32, torch.bfloat16, torch.float16)
    )


def _unquantized_parameters(network: Any) -> dict[str, Tensor]:
    parameters = network.named_parameters(remove_duplicate=False)
    return {name: value.to("cpu", copy=True) for name, value in parameters if value.is_floating_point()}


def _can_stay_unmerged(stage: Stage) -> bool:
    assert stage.base is not None
    adapters = stage.base.adapters + stage.tuned.adapters
    if not adapters or stage.base.foundation.fingerprint != stage.tuned.foundation.fingerprint:
        return False
    if not all(map(is_plain_lora, adapters)):
        return False
    # Saved modules blend best in fp32, but a quantised base may not fit in memory once it is unpacked.
    is_qlora = len(stage.tuned.adapters) == len(adapters) == 1 and is_quantized(stage.base, stage.quantize)
    return is_qlora or all(map(has_only_factors, adapters))

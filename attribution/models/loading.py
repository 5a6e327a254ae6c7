"""Loads checkpoints, on the best device and in a precision that is safe for them."""

import logging
import math
import tempfile
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from attribution.checkpoints.checkpoint import UNREPEATABLE_INITS, Checkpoint
from attribution.checkpoints.plain_lora import has_only_factors, is_plain_lora
from attribution.checkpoints.weights import ADAPTER_CONFIG, shapes
from attribution.core.devices import announce, best_device, usable_cards
from attribution.core.errors import InputError, first_line
from attribution.core.settings import ModelSettings, Precision
from attribution.models.halving import out_of_memory
from attribution.models.language_model import LanguageModel
from attribution.models.quantization import is_quantized, loading_options, multiply_unpacked
from attribution.models.rounding import round_weights
from attribution.tokenization.encoding import Encoder

logger = logging.getLogger(__name__)

LOADING_ERRORS = (OSError, ValueError, KeyError, ImportError, RuntimeError, SafetensorError)
WEIGHTS_SHARE = 0.75
"""The share of a GPU's free memory that weights may take. The rest is for activations."""
LARGE_PARAMETERS = 10**9
"""From this size up, a model on a CPU is held in less memory, at some cost in generation speed."""
DOES_NOT_FIT = (
    "{} does not fit in the GPU's free memory. Try --precision bf16 or, for an adapter, --quantize 4bit."
)
NO_ROOM_IN_FP32 = (
    "{} has to be held in fp32 for this, and so does not fit in the GPU's free memory. "
    "Free some, or set CUDA_VISIBLE_DEVICES=-1 to work on the CPU."
)


def has_fast_bf16() -> bool:
    if best_device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def is_safe_in_bf16(checkpoint: Checkpoint, precision: Precision) -> bool:
    """Whether `auto` may use bf16: only for weights saved in it, as others, like Pythia's, lose accuracy."""
    config = checkpoint.foundation.config
    named = (
        it.get(key) for it in (config.get("text_config") or {}, config) for key in ("dtype", "torch_dtype")
    )
    return precision == "auto" and next(filter(None, named), None) == "bfloat16"


def choose_dtype(checkpoint: Checkpoint, precision: Precision) -> torch.dtype:
    is_half = precision == "bf16" or (is_safe_in_bf16(checkpoint, precision) and has_fast_bf16())
    return torch.bfloat16 if is_half else torch.float32


def count_parameters(checkpoint: Checkpoint) -> int:
    return sum(math.prod(shape) for path in checkpoint.weight_files for shape in shapes(path).values())


def is_large(checkpoint: Checkpoint) -> bool:
    return count_parameters(checkpoint.foundation) >= LARGE_PARAMETERS


def load_weights(
    checkpoint: Checkpoint,
    settings: ModelSettings,
    dtype: torch.dtype,
    unsaved: Collection[str] = (),
    adapters: Sequence[Checkpoint] = (),
) -> Any:
    """Full weights, frozen and in evaluation mode, as a class that the `adapters` fit.

    Quantised weights stay packed. Those named in `unsaved` may be missing from the files.
    """
    quantized = is_quantized(checkpoint, settings.quantize)
    placement = loading_options(checkpoint, settings.quantize, best_device()) if quantized else {}
    if not quantized and usable_cards() and _needs_several_cards(checkpoint, dtype):
        # Cards only: weights sent to the CPU or the disk could not be moved between checkpoints.
        room = {card: int(WEIGHTS_SHARE * _free(card)) for card in range(torch.cuda.device_count())}
        placement = {"device_map": "balanced", "max_memory": room}
    try:
        with _without_adapter_config(checkpoint.folder) as folder:
            network, loading = _model_class(checkpoint, adapters).from_pretrained(
                folder,
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=settings.trust_remote_code,
                output_loading_info=True,
                use_kernels=False,  # On a GPU, transformers would download code from the hub and run it.
                **placement,
            )
        network.name_or_path = str(checkpoint.folder)  # A new adapter records this as its base.
        if any(parameter.is_meta for parameter in network.parameters()):
            raise torch.OutOfMemoryError
        if not placement:
            network.to(best_device())
    except torch.OutOfMemoryError as error:
        is_as_chosen = dtype == choose_dtype(checkpoint, settings.precision)
        raise InputError(
            (DOES_NOT_FIT if is_as_chosen else NO_ROOM_IN_FP32).format(checkpoint.name)
        ) from error
    except LOADING_ERRORS as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{checkpoint.name} runs its own code. Read it, then pass --trust-remote-code."
            ) from error
        raise _unloadable(checkpoint, first_line(error)) from error
    if missing := sorted(set(loading["missing_keys"]) - set(unsaved)):
        raise _unloadable(checkpoint, f"it lacks {len(missing)} weights, such as {missing[0]}")
    if quantized:
        multiply_unpacked(network)
    return network.eval().requires_grad_(False)


def load_language_model(checkpoint: Checkpoint, settings: ModelSettings, encoder: Encoder) -> LanguageModel:
    network = load_merged(checkpoint, settings, choose_dtype(checkpoint, settings.precision))
    announce("The model", network)
    return LanguageModel(network, encoder, batch_tokens=settings.batch_tokens)


def load_for_inference(checkpoint: Checkpoint, settings: ModelSettings, encoder: Encoder) -> LanguageModel:
    """As `load_language_model`, but plain LoRA stays unmerged where merging in fp32 might not fit."""
    adapters, dtype = checkpoint.adapters, choose_dtype(checkpoint, settings.precision)
    is_plain = adapters and all(is_plain_lora(it) and has_only_factors(it) for it in adapters)
    if not (is_plain and (usable_cards() or (dtype == torch.bfloat16 and is_large(checkpoint)))):
        return load_language_model(checkpoint, settings, encoder)
    with out_of_memory(DOES_NOT_FIT.format(checkpoint.name)):
        network = load_weights(checkpoint.foundation, settings, dtype, adapters=adapters)
        network = attach_adapters(network, adapters).get_base_model()
    announce("The model", network)
    return LanguageModel(network, encoder, batch_tokens=settings.batch_tokens)


def load_merged(
    checkpoint: Checkpoint, settings: ModelSettings, dtype: torch.dtype, like: Checkpoint | None = None
) -> Any:
    """Loads plain weights, of `like`'s class. Adapters are merged in fp32, where small changes survive."""
    quantized = is_quantized(checkpoint, settings.quantize)
    fitted = checkpoint.adapters + (like.adapters if like else [])
    if not checkpoint.adapters and not quantized:
        return load_weights(checkpoint, settings, dtype, adapters=fitted)
    network = load_weights(checkpoint.foundation, settings, torch.float32, adapters=fitted)
    with out_of_memory(NO_ROOM_IN_FP32.format(checkpoint.name)):
        if quantized:
            network = network.dequantize()
            network.is_loaded_in_4bit = network.is_loaded_in_8bit = False
        for adapter in checkpoint.adapters:
            network = _merge(network, adapter)
        # Not `network.to`, which would round the rotary frequencies too.
        for parameter in network.parameters():
            parameter.data = round_weights(parameter.data, dtype)
    return network.eval().requires_grad_(False)


def attach_adapters(network: Any, adapters: list[Checkpoint]) -> Any:
    """A PEFT model in which every adapter is active, each under its fingerprint."""
    from peft import PeftConfig, PeftModel

    # Adapters take the type that the network computes in, which its linear layers may not be held in.
    wrapped, is_fp32 = None, network.get_input_embeddings().weight.dtype == torch.float32
    for adapter in adapters:
        options = {"adapter_name": adapter.fingerprint, "autocast_adapter_dtype": is_fp32}
        try:
            _fit_vocabulary(network, adapter)
            with warnings.catch_warnings(action="ignore"):
                # Only factors count as unexpected, since PEFT saves some tables twice.
                warnings.filterwarnings("error", ".*(missing adapter keys|unexpected adapter keys.*lora_)")
                if wrapped is None:
                    config = PeftConfig.from_pretrained(adapter.folder)
                    if str(adapter.config.get("init_lora_weights")).startswith(UNREPEATABLE_INITS):
                        config.init_lora_weights = True  # Else PEFT would alter the base differently.
                    wrapped = PeftModel.from_pretrained(network, adapter.folder, config=config, **options)
                else:
                    wrapped.load_adapter(adapter.folder, **options)
        except torch.OutOfMemoryError:
            raise  # A RuntimeError, but no fault of the adapter's.
        except (*LOADING_ERRORS, IndexError, UserWarning) as error:
            raise InputError(
                f"The adapter {adapter.name} cannot be applied to {adapter.foundation.name} "
                f"({first_line(error)}). If it was trained on other weights, name those with --base. "
                "If another library saved it, export it from there as a PEFT adapter or as merged weights."
            ) from error
    assert wrapped is not None
    if len(adapters) > 1:
        wrapped.base_model.set_adapter([adapter.fingerprint for adapter in adapters])
    return wrapped.eval().requires_grad_(False)


def _model_class(checkpoint: Checkpoint, adapters: Sequence[Checkpoint]) -> Any:
    """The auto class to load with: the multimodal one, which TRL trains, only if the text one will not do."""
    from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM
    from transformers.models.auto import modeling_auto

    kind = checkpoint.config.get("model_type")
    if (
        kind not in modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES
        or checkpoint.config.get("is_encoder_decoder")
        or "AutoModelForCausalLM" in (checkpoint.config.get("auto_map") or {})
    ):
        return AutoModelForCausalLM
    names = [name for adapter in adapters for name in shapes(adapter.weight_files[0])]
    is_nested = any(".language_model." in name or ".text_model." in name for name in names)
    has_text_class = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return AutoModelForCausalLM if has_text_class and not is_nested else AutoModelForMultimodalLM


@contextmanager
def _without_adapter_config(folder: Path) -> Iterator[Path]:
    """Yields the folder, or links to it without a stray adapter config, which would mislead transformers."""
    if not (folder / ADAPTER_CONFIG).exists():
        yield folder
        return
    logger.warning(
        "%s has no adapter beside it, so the full weights there are used.", folder / ADAPTER_CONFIG
    )
    with tempfile.TemporaryDirectory(prefix="attribution-links-") as links:
        for path in folder.iterdir():
            if path.name != ADAPTER_CONFIG:
                Path(links, path.name).symlink_to(path)
        yield Path(links)


def _needs_several_cards(checkpoint: Checkpoint, dtype: torch.dtype) -> bool:
    if torch.cuda.device_count() < 2:
        return False
    return count_parameters(checkpoint) * dtype.itemsize > WEIGHTS_SHARE * _free(None)


def _free(card: int | None) -> int:
    return torch.cuda.mem_get_info(card)[0]


def _take_out(network: Any, initial: Checkpoint) -> Any:
    """Subtracts the initial adapter from the weights, as an initialisation such as PiSSA's does."""
    wrapped = attach_adapters(network, [initial])
    for layer in wrapped.modules():
        if hasattr(layer, "lora_A"):
            weight = layer.get_base_layer().weight
            weight.data = weight.data - layer.get_delta_weight(next(iter(layer.scaling)))
    return wrapped.unload()


def _merge(network: Any, adapter: Checkpoint) -> Any:
    network = _take_out(network, adapter.initial) if adapter.initial else network
    wrapped = attach_adapters(network, [adapter])
    tables = [network.get_input_embeddings(), network.get_output_embeddings()]
    for table in [module.get_base_layer() for module in tables if hasattr(module, "lora_A")]:
        # Tied tables are one tensor, so merging into either would change the other too.
        table.weight = torch.nn.Parameter(table.weight.detach().clone(), requires_grad=False)
    for layer in wrapped.modules():
        if any(getattr(layer, "lora_bias", {}).values()) and (base := layer.get_base_layer()).bias is None:
            base.bias = torch.nn.Parameter(base.weight.new_zeros(layer.out_features), requires_grad=False)
    try:
        with warnings.catch_warnings(action="ignore"):
            return wrapped.merge_and_unload()
    except (AttributeError, NotImplementedError, ValueError) as error:
        raise InputError(
            f"The adapter {adapter.name} ({adapter.config.get('peft_type')}) is not a change of weights, "
            "so it has no midpoint. Use an adapter that PEFT can merge, such as LoRA, or full weights."
        ) from error


def _fit_vocabulary(network: Any, adapter: Checkpoint) -> None:
    """Resizes the embeddings to match the table saved by an adapter that added tokens."""
    table = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is table)
    endings = tuple(f"{name}.{inner}weight" for inner in ["", "base_layer.", "token_adapter.base_layer."])
    for key, shape in shapes(adapter.weight_files[0]).items():
        if key.endswith(endings) and shape[0] != network.get_input_embeddings().weight.shape[0]:
            network.resize_token_embeddings(shape[0], mean_resizing=False)


def _unloadable(checkpoint: Checkpoint, reason: str) -> InputError:
    return InputError(
        f"{checkpoint.name} cannot be loaded as a causal language model ({reason}). "
        "Check that its files are whole, or save it again."
    )

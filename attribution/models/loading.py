"""Checkpoints into memory, on the best device and in a precision that is safe for them."""

import warnings
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from attribution.errors import InputError, first_line
from attribution.models.checkpoints import Checkpoint
from attribution.models.settings import ModelSettings, Precision

LOADING_ERRORS = (OSError, ValueError, KeyError, RuntimeError, SafetensorError)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def choose_dtype(checkpoint: Checkpoint, precision: Precision) -> torch.dtype:
    """bf16 only for weights saved in it: models such as Pythia lose much of their accuracy otherwise."""
    if precision == "auto":
        config = checkpoint.foundation.config
        saved = config.get("dtype") or config.get("torch_dtype")
        precision = "bf16" if saved == "bfloat16" and has_fast_bf16() else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def load_weights(checkpoint: Checkpoint, settings: ModelSettings, dtype: torch.dtype) -> Any:
    """Full weights, frozen and in evaluation mode."""
    from transformers import AutoModelForCausalLM

    try:
        network, loading = AutoModelForCausalLM.from_pretrained(
            checkpoint.folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=settings.trust_remote_code,
            output_loading_info=True,
        )
    except LOADING_ERRORS as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{checkpoint.name} runs its own code. Read it, then pass --trust-remote-code."
            ) from error
        raise _unloadable(checkpoint, first_line(error)) from error
    if missing := sorted(loading["missing_keys"]):
        raise _unloadable(checkpoint, f"it lacks {len(missing)} weights, such as {missing[0]}")
    return network.to(best_device()).eval().requires_grad_(False)


def load_merged(checkpoint: Checkpoint, settings: ModelSettings, dtype: torch.dtype) -> Any:
    """The checkpoint as plain weights. Adapters are merged in fp32, where small changes survive."""
    if not checkpoint.adapters:
        return load_weights(checkpoint, settings, dtype)
    network = load_weights(checkpoint.foundation, settings, torch.float32)
    for adapter in checkpoint.adapters:
        network = attach_adapters(network, [adapter]).merge_and_unload()
    for parameter in network.parameters():  # Not `network.to`, which would round the rotary frequencies too.
        parameter.data = parameter.data.to(dtype)
    return network.eval().requires_grad_(False)


def attach_adapters(network: Any, adapters: list[Checkpoint]) -> Any:
    """A PEFT model in which every adapter is active, each under its fingerprint."""
    from peft import PeftModel

    wrapped = None
    for adapter in adapters:
        options = {"adapter_name": adapter.fingerprint, "autocast_adapter_dtype": False}
        try:
            _fit_vocabulary(network, adapter)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                warnings.filterwarnings("error", message=".*missing adapter keys")
                if wrapped is None:
                    wrapped = PeftModel.from_pretrained(network, adapter.folder, **options)
                else:
                    wrapped.load_adapter(adapter.folder, **options)
        except (*LOADING_ERRORS, UserWarning) as error:
            raise InputError(
                f"The adapter {adapter.name} cannot be applied to {adapter.foundation.name} "
                f"({first_line(error)}). Check its files, and name the right weights with --base."
            ) from error
    assert wrapped is not None
    if len(adapters) > 1:
        wrapped.base_model.set_adapter([adapter.fingerprint for adapter in adapters])
    return wrapped.eval().requires_grad_(False)


def _fit_vocabulary(network: Any, adapter: Checkpoint) -> None:
    """An adapter that added tokens saved the whole embedding table, at its new size."""
    table = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is table)
    with safe_open(adapter.weight_files[0], "pt") as saved:
        for key in saved.keys():  # noqa: SIM118
            if key.endswith((f"{name}.weight", f"{name}.base_layer.weight")):
                rows = saved.get_slice(key).get_shape()[0]
                if rows != table.weight.shape[0]:
                    network.resize_token_embeddings(rows, mean_resizing=False)


def _unloadable(checkpoint: Checkpoint, reason: str) -> InputError:
    return InputError(
        f"{checkpoint.name} cannot be loaded as a causal language model ({reason}). "
        "Check that its files are whole, or save it again."
    )

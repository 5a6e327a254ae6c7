"""The two models of a published pair. Only one is in memory at a time."""

import gc
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.checkpoints.checkpoint import Checkpoint, Stage
from attribution.checkpoints.weights import open_weights
from attribution.core.errors import InputError
from attribution.core.settings import LossSettings, ModelSettings
from attribution.models.generation import configured_stops
from attribution.models.language_model import LanguageModel
from attribution.models.loading import choose_dtype, load_weights
from attribution.nla.decoding import decode, embedded_as
from attribution.nla.interface import Nla
from attribution.nla.published.sidecar import SIDECAR_FILE, Sidecar
from attribution.tokenization.encoding import load_encoder

VALUE_HEAD_FILE = "value_head.safetensors"
UNSAVED = ("lm_head.weight", "model.norm.weight")
"""A reconstructor is saved without these. Its activations are read from its last block, before either."""
MAX_TOKENS = 200
ROWS_PER_BATCH = 32
EXPLANATION = re.compile(r"<explanation>(.*?)(?:</explanation>|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Half:
    checkpoint: Checkpoint
    sidecar: Sidecar

    def load(self, settings: ModelSettings) -> LanguageModel:
        encoder = load_encoder(Stage(self.checkpoint, None), LossSettings(), settings.trust_remote_code)
        dtype, unsaved = (
            choose_dtype(self.checkpoint, settings.precision),
            () if self.sidecar.is_verbalizer else UNSAVED,
        )
        network = load_weights(self.checkpoint, settings, dtype, unsaved)
        return LanguageModel(network, encoder, batch_tokens=settings.batch_tokens)


def marked_prompt(half: Half, tokenizer: Any) -> tuple[list[int], int]:
    """The verbalizer's prompt and its marker's place, checked since a wrong one would raise no error."""
    sidecar = half.sidecar
    if not tokenizer.chat_template:
        raise InputError(f"{half.checkpoint.folder} has no chat template. Download the pair again.")
    message = {"role": "user", "content": sidecar.template.replace("{injection_char}", sidecar.marker or "")}
    text = tokenizer.apply_chat_template([message], tokenize=False, add_generation_prompt=True)
    ids = tokenizer.encode(text, add_special_tokens=False)
    place = ids.index(sidecar.marker_id) if ids.count(sidecar.marker_id) == 1 else None
    if place is None or tokenizer.encode(sidecar.marker, add_special_tokens=False) != [sidecar.marker_id]:
        fault = f"is not the one token {sidecar.marker_id}, once in the prompt"
    elif ids[place - 1 : place + 2] != [sidecar.left_id, sidecar.marker_id, sidecar.right_id]:
        fault = f"does not stand between the tokens {sidecar.left_id} and {sidecar.right_id}"
    else:
        return ids, place
    raise InputError(
        f"{half.checkpoint.folder / SIDECAR_FILE}: the marker {sidecar.marker!r} {fault}. "
        "Its tokenizer or template has been changed; download the pair again."
    )


def start_token(tokenizer: Any, family: str) -> list[int]:
    """What the reconstructor's input begins with, even where a saved tokenizer no longer adds it.

    Without it, the authors' Gemma pair falls from an FVE of 0.77 to 0.31.
    """
    is_used = family.startswith("gemma") or "bos_token" in str(tokenizer.chat_template)
    return [tokenizer.bos_token_id] if is_used and tokenizer.bos_token_id is not None else []


class PublishedNla(Nla):
    centre = None

    def __init__(self, verbalizer: Half, reconstructor: Half, settings: ModelSettings) -> None:
        self._verbalizer, self._reconstructor = verbalizer, reconstructor
        self._settings = settings.model_copy(update={"quantize": "none"})
        self._loaded: tuple[Half, LanguageModel] | None = None

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        model, length = self._only(self._verbalizer), self._verbalizer.sidecar.injected_length
        ids, place = marked_prompt(self._verbalizer, model.encoder.tokenizer)
        # The module, unlike its weight, applies Gemma's factor. The marker's row never has it.
        prompt = model.network.get_input_embeddings()(torch.tensor([ids], device=model.device))
        injected = activations if length is None else length * normalize(activations.float(), dim=1)
        heat = torch.zeros(len(activations)) if temperatures is None else temperatures
        generator, stops, texts = torch.Generator().manual_seed(seed), configured_stops(model), []
        for rows, row_heat in zip(injected.split(ROWS_PER_BATCH), heat.split(ROWS_PER_BATCH), strict=True):
            prompts = prompt.repeat(len(rows), 1, 1)
            prompts[:, place] = rows.to(prompts)
            for written in decode(
                model, torch.tensor(ids), embedded_as(model, prompts), row_heat, stops, MAX_TOKENS, generator
            ):
                text = model.encoder.tokenizer.decode([token for token in written if token not in stops])
                texts.append((found[1] if (found := EXPLANATION.search(text)) else text).strip())
        return texts

    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        model, sidecar = self._only(self._reconstructor), self._reconstructor.sidecar
        prompts = [sidecar.template.replace("{explanation}", text.strip()) for text in texts]
        rows, suffix = model.encoder.tokenizer(prompts)["input_ids"], sidecar.suffix_ids
        start = start_token(model.encoder.tokenizer, model.config.model_type)
        rows = [row if row[: len(start)] == start else start + row for row in rows]
        if suffix and not any(row[-len(suffix) :] == suffix for row in rows):
            raise InputError(
                f"{self._reconstructor.checkpoint.folder / SIDECAR_FILE}: its template does not end with "
                "critic_suffix_ids. Its tokenizer or template has been changed; download the pair again."
            )
        last = torch.stack([states[-1] for states in model.activations(rows, len(model.blocks) - 1)])
        return normalize(nn.functional.linear(last, read_value_head(self._reconstructor)), dim=1)

    def _only(self, half: Half) -> LanguageModel:
        if not self._loaded or self._loaded[0] is not half:
            self._loaded = None
            gc.collect()
            torch.cuda.empty_cache()
            self._loaded = half, half.load(self._settings)
        return self._loaded[1]


def read_value_head(half: Half) -> Tensor:
    path, width = half.checkpoint.folder / VALUE_HEAD_FILE, half.sidecar.d_model
    try:
        with open_weights(path) as saved:
            return saved.get_tensor("weight").float().view(width, width)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{path} is missing, or is not {width} by {width}. Download the pair again."
        ) from error

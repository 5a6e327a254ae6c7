"""The verbalizer of formats 1 to 3: a copy of the target under a PEFT adapter."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from attribution.nla.decoding import decode, embedded_as, with_gumbel_noise
from attribution.nla.own.card import Card
from attribution.nla.own.earlier.soft_tokens import TEMPERATURE, Jitter, SoftTokens

TOP_K = 20


class Verbalizer:
    def __init__(self, readouts: SoftTokens, card: Card) -> None:
        self.model, self.readouts, self._max_tokens = readouts.model, readouts, card.max_tokens
        self._tokenizer = self.model.encoder.tokenizer
        self._embed = self.model.network.get_input_embeddings()
        self.stop = self._ids("\n")[-1]
        # The soft tokens stand where their words will, which a pretrained model already knows how to copy.
        # None comes first: that position becomes an attention sink.
        ids, self._slots = self._tokenizer.encode("")[:1] or self._ids("Notes")[:1], []
        for following in [[self.stop], *map(self._ids, card.connectives)]:
            self._slots.append(len(ids))
            ids += [self.stop, *following]
        self._prompt_ids = torch.tensor([*ids, self.stop], device=self.model.device)
        self.adapter = _add_lora(self.model.network, card.rank)

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.model.network.named_parameters() if "lora_" in name}

    @torch.no_grad()
    def write(self, activations: Tensor, temperatures: Tensor, seed: int) -> list[str]:
        generator = torch.Generator().manual_seed(seed)
        jitter = partial(with_gumbel_noise, TEMPERATURE * temperatures, generator)
        prompts, ids = embedded_as(self.model, self._prompt(activations, jitter)), self._prompt_ids
        rows = decode(self.model, ids, prompts, temperatures, [self.stop], self._max_tokens, generator, TOP_K)
        return [self._tokenizer.decode(row).strip() for row in rows]

    def _prompt(self, activations: Tensor, jitter: Jitter) -> Tensor:
        prompt = self._embed(self._prompt_ids).repeat(len(activations), 1, 1)
        prompt[:, self._slots] = self.readouts(activations, jitter).to(prompt)
        return prompt

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)


def _add_lora(network: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    transposed = any(isinstance(module, Conv1D) for module in network.modules())
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=transposed,
        task_type="CAUSAL_LM",
    )
    return get_peft_model(network, config, autocast_adapter_dtype=False)

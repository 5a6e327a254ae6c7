"""One activation to one line of text, written by the target model under a LoRA adapter."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attribution.nla.decoding import decode, embedded_as, with_gumbel_noise
from attribution.nla.own.card import Card
from attribution.nla.own.soft_tokens import TEMPERATURE, Jitter, SoftTokens, no_jitter
from attribution.tokenization.sequences import pad

ROWS_PER_BATCH = 128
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

    def trainable(self) -> dict[str, Tensor]:
        lora = {name: value for name, value in self.model.network.named_parameters() if "lora_" in name}
        return lora | dict(self.readouts.marker.named_parameters(prefix="marker"))

    def encode(self, pieces: Sequence[str]) -> list[int]:
        """A text given as pieces that are tokenised apart."""
        ids = [token for piece in pieces for token in self._ids(piece)]
        return [*ids[: self._max_tokens - 1], self.stop]

    def log_probabilities(self, activations: Tensor, rows: Sequence[list[int]]) -> Tensor:
        """Of every token of every row, one row after another."""
        targets = pad(rows, torch.long).to(self.model.device)
        real = pad([[1] * len(row) for row in rows], torch.bool).to(self.model.device)
        inputs = torch.cat([self._prompt(activations), self._embed(targets[:, :-1])], dim=1)
        with self.model.embedding_as(inputs):
            hidden = self.model.hidden(torch.cat([self._prompt_ids.repeat(len(rows), 1), targets[:, :-1]], 1))
        return -cross_entropy(
            self.model.logits(hidden[:, -targets.shape[1] :][real]), targets[real], reduction="none"
        )

    @torch.no_grad()
    def sample(
        self, activations: Tensor, temperatures: Tensor, seed: int, on_policy: bool = False
    ) -> list[list[int]]:
        """`on_policy` draws exactly as `log_probabilities` scores: from every token, and greedy read-outs."""
        generator, written = torch.Generator().manual_seed(seed), []
        for rows, heat in zip(
            activations.split(ROWS_PER_BATCH), temperatures.split(ROWS_PER_BATCH), strict=True
        ):
            jitter = no_jitter if on_policy else partial(with_gumbel_noise, TEMPERATURE * heat, generator)
            prompts, top_k = embedded_as(self.model, self._prompt(rows, jitter)), None if on_policy else TOP_K
            written += decode(
                self.model, self._prompt_ids, prompts, heat, [self.stop], self._max_tokens, generator, top_k
            )
        return written

    def text(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids).strip()

    def _prompt(self, activations: Tensor, jitter: Jitter = no_jitter) -> Tensor:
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
    wrapped = get_peft_model(network, config)
    for module in wrapped.modules():
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False  # Autocast would only cast it back.
    return wrapped

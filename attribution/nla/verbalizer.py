"""One activation to one line of text, written by the target model under a LoRA adapter."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attribution.models.language_model import LanguageModel
from attribution.models.sequences import pad
from attribution.models.training import add_lora
from attribution.nla.card import Card
from attribution.nla.readouts import Readouts

MAX_NEW_TOKENS = 32
ROWS_PER_BATCH = 256
TOP_K = 20


class Verbalizer:
    def __init__(self, model: LanguageModel, card: Card) -> None:
        self.model = model
        self._tokenizer = model.encoder.tokenizer
        self._embed = model.network.get_input_embeddings()
        self._stop = self._ids("\n")[-1]
        # The soft tokens stand where their words will, which a pretrained model already knows how to copy.
        # None comes first: that position becomes an attention sink.
        ids, self._slots = self._tokenizer.encode("")[:1] or self._ids("Notes")[:1], []
        for following in [[self._stop], *map(self._ids, card.connectives)]:
            self._slots.append(len(ids))
            ids += [self._stop, *following]
        self._prompt_ids = torch.tensor([*ids, self._stop], device=model.device)
        self.readouts = Readouts(card.vocabularies, self._embed_words)
        self.adapter = add_lora(model.network, card.rank, alpha=2 * card.rank)

    def trainable(self) -> dict[str, Tensor]:
        lora = {name: value for name, value in self.model.network.named_parameters() if "lora_" in name}
        return lora | dict(self.readouts.marker.named_parameters(prefix="marker"))

    def loss(self, activations: Tensor, texts: Sequence[Sequence[str]]) -> Tensor:
        """The mean cross-entropy of texts, each given as pieces that are tokenised apart."""
        rows = [[token for piece in pieces for token in self._ids(piece)] + [self._stop] for pieces in texts]
        targets = pad(rows, torch.long).to(self.model.device)
        real = pad([[1] * len(row) for row in rows], torch.bool).to(self.model.device)
        inputs = torch.cat([self._prompt(activations), self._embed(targets[:, :-1])], dim=1)
        hidden = self._forward(inputs, use_cache=False).last_hidden_state[:, -targets.shape[1] :]
        return cross_entropy(self.model.logits(hidden[real]), targets[real])

    @torch.no_grad()
    def generate(self, activations: Tensor, temperatures: Tensor, seed: int = 0) -> list[str]:
        """One text for each activation. A temperature of zero is greedy."""
        generator = torch.Generator().manual_seed(seed)
        chunks = zip(activations.split(ROWS_PER_BATCH), temperatures.split(ROWS_PER_BATCH), strict=True)
        return [text for rows, heat in chunks for text in self._generate(rows, heat, generator)]

    def _generate(self, activations: Tensor, temperatures: Tensor, generator: torch.Generator) -> list[str]:
        written: list[list[int]] = [[] for _ in activations]
        writing = torch.arange(len(activations))
        inputs, cache = self._prompt(activations), None
        for _ in range(MAX_NEW_TOKENS):
            output = self._forward(inputs, cache=cache, use_cache=True)
            logits, options = (
                part.cpu() for part in self.model.logits(output.last_hidden_state[:, -1]).topk(TOP_K)
            )
            gumbel = -torch.empty_like(logits).exponential_(generator=generator).log()
            chosen = options.gather(
                1, (logits + temperatures[writing, None] * gumbel).argmax(1, keepdim=True)
            )[:, 0]
            going = chosen != self._stop
            cache, writing, chosen = output.cache, writing[going], chosen[going]
            if not len(writing):
                break
            if not going.all():
                cache.batch_select_indices(going.nonzero()[:, 0].to(self.model.device))
            for row, token in zip(writing.tolist(), chosen.tolist(), strict=True):
                written[row].append(token)
            inputs = self._embed(chosen[:, None].to(self.model.device))
        return [self._tokenizer.decode(ids).strip() for ids in written]

    def _prompt(self, activations: Tensor) -> Tensor:
        prompt = self._embed(self._prompt_ids).repeat(len(activations), 1, 1)
        prompt[:, self._slots] = self.readouts(activations).to(prompt)
        return prompt

    def _forward(self, inputs: Tensor, **options: Any) -> Any:
        self.model.choose_attention(inputs.shape[1])
        return self.model.network.base_model(inputs_embeds=inputs, **options)

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    @torch.no_grad()
    def _embed_words(self, words: list[str]) -> Tensor:
        rows = [ids or [self._stop] for ids in self._tokenizer(words, add_special_tokens=False)["input_ids"]]
        ids = torch.tensor([token for row in rows for token in row], device=self.model.device)
        lengths = torch.tensor([len(row) for row in rows], device=self.model.device)
        return torch.segment_reduce(self._embed(ids).float(), "mean", lengths=lengths)

"""One activation to one line of text, written by the model under a LoRA."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from attribution.models.generation import stop_tokens
from attribution.models.language_model import LanguageModel
from attribution.nla.decoding import decode, embedded_as
from attribution.nla.own.card import Card
from attribution.nla.own.lora import Lora
from attribution.nla.own.soft_tokens import SoftTokens
from attribution.nla.wording import CUT_SHORT, tidied
from attribution.tokenization.sequences import pad

TOP_K = 20


class Verbalizer(nn.Module):
    def __init__(self, model: LanguageModel, card: Card) -> None:
        super().__init__()
        self.model, self.max_tokens, self._tokenizer = model, card.max_tokens, model.encoder.tokenizer
        newline = self._ids("\n")[-1]
        self.stops = stop_tokens(model) or [newline]
        # A real token comes first, since that position becomes an attention sink.
        first = self._tokenizer.encode("")[:1] or self._ids("Notes")[:1]
        self.soft_tokens = SoftTokens(model, card.layer, [*first, newline]).to(model.device)
        self.lora = Lora(model, card.rank)
        self._prompt_ids = torch.tensor(first + [newline] * self.soft_tokens.count, device=model.device)

    def encode(self, text: str) -> list[int]:
        """A last quotation ends as the model's own replies do, and if it was cut short it has no end.

        So a verbalizer that learned from the first few words of replies goes on to quote whole ones.
        """
        # Apart, or a quotation's first symbol would share a token with the mark before it.
        pieces = re.split("(?<=“)", text.removesuffix(CUT_SHORT).removesuffix("”"))
        ids = [it for piece in pieces for it in self._ids(piece)]
        return (ids if text.endswith(CUT_SHORT) else [*ids, self.stops[0]])[: self.max_tokens]

    def decode(self, ids: list[int]) -> str:
        has_ended = ids[-1] in self.stops
        text = self._tokenizer.decode(ids[:-1] if has_ended else ids, skip_special_tokens=True).rstrip()
        is_open = text.rfind("“") > text.rfind("”")
        return tidied(text + ("”" if has_ended else CUT_SHORT) * is_open)

    def log_probabilities(self, soft: Tensor, rows: Sequence[list[int]]) -> Tensor:
        """Of every token of every row, one row after another, given each row's soft tokens."""
        targets = pad(rows, torch.long).to(self.model.device)
        real = pad([[1] * len(row) for row in rows], torch.bool).to(self.model.device)
        ids = torch.cat([self._prompt_ids.repeat(len(rows), 1), targets[:, :-1]], dim=1)
        with self.model.embedding_as(self._embedded(ids, soft)), self.lora.applied():
            hidden = self.model.hidden(ids)[:, -targets.shape[1] :]
        return -cross_entropy(self.model.logits(hidden[real]), targets[real], reduction="none")

    @torch.no_grad()
    def sample(
        self, soft: Tensor, temperatures: Tensor, seed: int, top_k: int | None = TOP_K
    ) -> list[list[int]]:
        """A row of tokens for each activation, which ends with one of `stops` unless it ran to the limit."""
        ids, generator = self._prompt_ids, torch.Generator().manual_seed(seed)
        prompts = embedded_as(self.model, self._embedded(ids.repeat(len(soft), 1), soft))
        with self.lora.applied():
            return decode(
                self.model, ids, prompts, temperatures, self.stops, self.max_tokens, generator, top_k
            )

    def _embedded(self, ids: Tensor, soft: Tensor) -> Tensor:
        embeddings = self.model.network.get_input_embeddings()(ids).detach()
        embeddings[:, 1 : len(self._prompt_ids)] = soft.to(embeddings)
        return embeddings

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

"""The reconstructor of format 4, which reads the mean embedding of each clause."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, gelu, layer_norm, normalize

from attribution.models.language_model import LanguageModel
from attribution.nla.own.earlier.template import Clauses

MOST_HIDDEN_WIDTH = 768
TOPIC_GAIN = 1 / 3
"""The topics are summed, so that each counts the same however many there are."""


class ClauseReconstructor(nn.Module):
    word_centre: Tensor

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.model, table = model, model.network.get_input_embeddings().weight
        hidden = min(MOST_HIDDEN_WIDTH, 2 * model.config.hidden_size)
        self.gather = nn.Linear(len(Clauses._fields) * table.shape[1], hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.head = nn.Linear(hidden, model.config.hidden_size)
        self.register_buffer("word_centre", table.detach().mean(0, dtype=torch.float32))
        self.to(model.device)
        self._ids: dict[str, list[int]] = {}

    def forward(self, clauses: Tensor) -> Tensor:
        """From [texts, clauses, embedding] to unit vectors."""
        hidden = self.gather(clauses.flatten(1))
        hidden = hidden + self.mix(gelu(hidden))
        return normalize(self.head(hidden / hidden.shape[1] ** 0.5).float(), dim=1)

    def embed(self, texts: Sequence[Clauses]) -> Tensor:
        topics = self.embed_phrases([word for text in texts for word in text.topics])
        owners = torch.repeat_interleave(
            torch.tensor([len(text.topics) for text in texts], device=topics.device)
        )
        summed = topics.new_zeros(len(texts), topics.shape[1]).index_add_(0, owners, topics)
        others = self.embed_phrases([clause for text in texts for clause in text[1:]])
        return torch.cat([TOPIC_GAIN * summed[:, None], others.unflatten(0, (len(texts), -1))], dim=1)

    @torch.no_grad()
    def embed_phrases(self, phrases: Sequence[str]) -> Tensor:
        """Each one's mean embedding, standardised. An empty one's is zero."""
        table = self.model.network.get_input_embeddings().weight
        if new := list(set(phrases) - self._ids.keys()):
            tokenized = self.model.encoder.tokenizer(new, add_special_tokens=False)["input_ids"]
            self._ids |= dict(zip(new, tokenized, strict=True))
        rows = [self._ids[phrase] for phrase in phrases]
        ids = torch.tensor([token for row in rows for token in row], dtype=torch.long, device=table.device)
        lengths = torch.tensor([len(row) for row in rows], dtype=torch.long, device=table.device)
        means = embedding_bag(ids, table, lengths.cumsum(0) - lengths).float()
        return layer_norm(means - self.word_centre, means.shape[1:]) * (lengths > 0)[:, None]

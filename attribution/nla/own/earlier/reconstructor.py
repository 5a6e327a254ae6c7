"""The reconstructor of formats 2 and 3: a small network over the target's token embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import pad

HEADS = 6
CONTEXT_WIDTH, CONTEXT_TOKENS = 48, 7
HIDDEN_WIDTH = 768
MAX_TOKENS = 128
TEXTS_AT_ONCE = 512


class Reconstructor(nn.Module):
    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.model = model
        width, embedded = model.config.hidden_size, model.network.get_input_embeddings().weight.shape[1]
        self.narrow = nn.Linear(embedded, CONTEXT_WIDTH)
        self.context = nn.Conv1d(CONTEXT_WIDTH, CONTEXT_WIDTH, CONTEXT_TOKENS, padding="same")
        self.attend = nn.Linear(CONTEXT_WIDTH, HEADS)
        self.gather = nn.Linear(HEADS * embedded + CONTEXT_WIDTH, HIDDEN_WIDTH)
        self.mix = nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.head = nn.Linear(HIDDEN_WIDTH, width)
        self.to(model.device)

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors. Each head picks words by the words around them, such as the one after "about"."""
        tokenizer, table = self.model.encoder.tokenizer, self.model.network.get_input_embeddings().weight
        rows = [
            row[:MAX_TOKENS] or [0] for row in tokenizer(list(texts), add_special_tokens=False)["input_ids"]
        ]
        real = pad([[1] * len(row) for row in rows], torch.bool).to(table.device)[..., None]
        words = table.detach()[pad(rows, torch.long).to(table.device)].float()
        words = nn.functional.layer_norm(words, words.shape[-1:])
        contexts = gelu(self.context((self.narrow(words) * real).mT)).mT * real
        shares = self.attend(contexts).masked_fill(~real, -torch.inf).softmax(1)
        hidden = self.gather(
            torch.cat([(shares.mT @ words).flatten(1), contexts.sum(1) / real.sum(1)], dim=1)
        )
        hidden = hidden + self.mix(gelu(hidden))
        return normalize(self.head(hidden / HIDDEN_WIDTH**0.5), dim=1)

    @torch.no_grad()
    def read(self, texts: Sequence[str]) -> Tensor:
        starts = range(0, len(texts), TEXTS_AT_ONCE)
        return torch.cat([self(texts[start : start + TEXTS_AT_ONCE]).cpu() for start in starts])

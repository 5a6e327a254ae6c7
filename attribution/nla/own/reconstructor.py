"""Text back to an activation: the model reads the text up to the explained layer, and a head pools that."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from attribution.models.language_model import LanguageModel
from attribution.nla.own.soft_tokens import Standardiser

OPENING = "Notes: "
HEADS = 6
MAX_TOKENS = 128


class Reconstructor(nn.Module):
    def __init__(self, model: LanguageModel, layer: int) -> None:
        """The model stays frozen. The head begins as the mean of its states."""
        super().__init__()
        self.model, self._layer, width = model, layer, model.config.hidden_size
        self.attend, self.mix = nn.Linear(2 * width, HEADS), nn.Linear(width, width)
        self.gains = nn.Parameter(torch.full([2, HEADS, width], 1 / HEADS))
        for parameter in self.mix.parameters():
            nn.init.zeros_(parameter)
        self.to(model.device)

    def read(self, texts: Sequence[str], standardise: Standardiser) -> list[Tensor]:
        """[tokens, width] for each text, without the attention sink."""
        rows = self.model.encoder.tokenizer([OPENING + text for text in texts])["input_ids"]
        rows = [row[: min(MAX_TOKENS, self.model.context)] for row in rows]
        return [standardise(states[1:]).half().cpu() for states in self.model.activations(rows, self._layer)]

    def forward(self, readings: Sequence[Tensor]) -> Tensor:
        """[texts, width], standardised."""
        states = pad_sequence(list(readings), batch_first=True).to(self.gains)
        # A head sees the following token too, so that it can find the last word of a quotation.
        following = nn.functional.pad(states[:, 1:], (0, 0, 0, 1))
        logits = self.attend(torch.cat([states, following], dim=2))
        shares = logits.masked_fill(~states.any(2, keepdim=True), -torch.inf).softmax(1)
        kept, mixed = ((shares.mT @ states)[:, None] * self.gains).sum(2).unbind(1)
        return kept + self.mix(mixed / mixed.shape[1] ** 0.5)

"""The logit lens on what training added to an activation."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.models.language_model import LanguageModel
from attribution.nla.own.readouts import TokenTexts
from attribution.nla.patching import patching

TOKENS = 20


def lens_tokens(model: LanguageModel, tuned: Tensor, base: Tensor) -> list[list[str]]:
    """For each row, the tokens that the output layer reads most in tuned minus base, best first."""
    differences = normalize(normalize(tuned) - normalize(base)) * tuned.norm(dim=1, keepdim=True)
    # As the last block's output, they go through whatever final norm the model has.
    with patching(model, {len(model.blocks) - 1: differences}, 1):
        ids = torch.zeros(len(differences), 1, dtype=torch.long, device=model.device)
        best = model.logits(model.hidden(ids)[:, 0]).topk(TOKENS).indices
    texts = TokenTexts(model.encoder.tokenizer)
    return [[texts[token] for token in row] for row in best.tolist()]

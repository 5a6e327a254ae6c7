"""Text from prompts given as embeddings, in batches, with the key-value cache."""

from collections.abc import Collection

import torch
from torch import Tensor

from attribution.models.language_model import LanguageModel


@torch.no_grad()
def decode(
    model: LanguageModel,
    prompts: Tensor,
    temperatures: Tensor,
    stops: Collection[int],
    max_tokens: int,
    generator: torch.Generator,
    top_k: int | None = None,
) -> list[list[int]]:
    """Each prompt's tokens, with the stop token if one came. A temperature of zero is greedy."""
    written: list[list[int]] = [[] for _ in prompts]
    # Samples of one prompt come together, and share its first pass.
    inputs, rows = (
        part.to(model.device) for part in torch.unique_consecutive(prompts, return_inverse=True, dim=0)
    )
    writing, cache = torch.arange(len(prompts)), None
    model.choose_attention(None)
    for _ in range(max_tokens):
        output = model.network.base_model(inputs_embeds=inputs, cache=cache, use_cache=True)
        logits = model.logits(output.last_hidden_state[:, -1])[rows]
        best, options = (part.cpu() for part in logits.topk(top_k or logits.shape[1], sorted=False))
        drawn = with_gumbel_noise(temperatures[writing], generator, best).argmax(1, keepdim=True)
        chosen = options.gather(1, drawn)[:, 0]
        for row, token in zip(writing.tolist(), chosen.tolist(), strict=True):
            written[row].append(token)
        going = ~torch.isin(chosen, torch.tensor(list(stops)))
        if not going.any():
            break
        cache, writing, kept = output.cache, writing[going], rows[going.to(model.device)]
        rows = torch.arange(len(writing), device=model.device)
        if len(kept) != len(inputs) or not torch.equal(kept, rows):
            cache.batch_select_indices(kept.cpu())  # Its layers may lie on several cards.
        inputs = model.network.get_input_embeddings()(chosen[going, None].to(model.device))
    return written


def with_gumbel_noise(temperatures: Tensor, generator: torch.Generator, logits: Tensor) -> Tensor:
    """The largest of a row is then a sample at that row's temperature."""
    noise = -torch.empty(logits.shape).exponential_(generator=generator).clamp_(min=1e-20).log()
    return logits + (temperatures[:, None] * noise).to(logits)

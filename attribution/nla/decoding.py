"""Text from one prompt, into which each row puts something of its own."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

import torch
from torch import Tensor
from transformers import Cache

from attribution.models.halving import PROMPT_TOO_LONG, halving_passes
from attribution.models.language_model import LanguageModel


@torch.no_grad()
def decode(
    model: LanguageModel,
    ids: Tensor,
    around: Callable[[list[int]], AbstractContextManager[object]],
    temperatures: Tensor,
    stops: Collection[int],
    max_tokens: int,
    generator: torch.Generator,
    top_k: int | None = None,
) -> list[list[int]]:
    """For each temperature, the tokens that follow `ids`, with the stop token if one came. Zero is greedy.

    The rows are one batch unless memory runs out. Each batch runs inside `around`, given its rows.
    """

    def write(rows: list[int]) -> list[list[int]]:
        with around(rows):
            return _decode(model, ids, temperatures[rows], stops, max_tokens, generator, top_k)

    lengths = [len(ids) + max_tokens] * len(temperatures)
    passes = halving_passes(lengths, sum(lengths), write, refusal=PROMPT_TOO_LONG)
    return [row for _, batch in passes for row in batch]


def embedded_as(model: LanguageModel, prompts: Tensor) -> Callable[[list[int]], AbstractContextManager[None]]:
    """For `decode`, where each row's prompt has its own embeddings: [rows, tokens, width]."""
    return lambda rows: model.embedding_as(prompts[rows])


def _decode(
    model: LanguageModel,
    ids: Tensor,
    temperatures: Tensor,
    stops: Collection[int],
    max_tokens: int,
    generator: torch.Generator,
    top_k: int | None,
) -> list[list[int]]:
    """`generate` keeps finished rows in its batch, which more than doubles the cost of short explanations."""
    ends = torch.tensor(list(stops), device=model.device)
    temperatures, generator = temperatures.to(model.device), _moved(generator, model.device)
    written: list[list[int]] = [[] for _ in temperatures]
    going, caches = torch.arange(len(written), device=model.device), dict[str, Cache]()
    tokens = ids.to(model.device).repeat(len(written), 1)
    model.choose_attention(None)
    for _ in range(max_tokens):
        output = model.network(input_ids=tokens, use_cache=True, logits_to_keep=1, **caches)
        # Its name differs between versions of transformers.
        caches = {name: value for name, value in output.items() if isinstance(value, Cache)}
        logits = output.logits[:, -1].float().to(model.device)
        best, options = logits.topk(top_k or logits.shape[1], sorted=False)
        chosen = with_gumbel_noise(temperatures[going], generator, best).argmax(1, keepdim=True)
        tokens = options.gather(1, chosen)
        for row, token in zip(going.tolist(), tokens[:, 0].tolist(), strict=True):
            written[row].append(token)
        if not len(kept := (~torch.isin(tokens[:, 0], ends)).nonzero()[:, 0]):
            break
        if len(kept) < len(going):
            [cache] = caches.values()
            cache.reorder_cache(kept)
            going, tokens = going[kept], tokens[kept]
    return written


def with_gumbel_noise(temperatures: Tensor, generator: torch.Generator | None, logits: Tensor) -> Tensor:
    """The largest of a row is then a sample at that row's temperature."""
    noise = torch.empty(logits.shape, device=generator.device if generator else None)
    noise = -noise.exponential_(generator=generator).clamp_(min=1e-20).log()
    return logits + (temperatures[:, None] * noise).to(logits)


def _moved(generator: torch.Generator, device: torch.device) -> torch.Generator:
    """A generator on the device, seeded from this one, so that no step sends a vocabulary's noise there."""
    if generator.device.type == device.type:
        return generator
    return torch.Generator(device).manual_seed(int(torch.randint(2**62, (), generator=generator)))

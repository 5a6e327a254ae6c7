"""Replies from a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from attribution.corpus.document import Message
from attribution.corpus.report import Example, parse_report
from attribution.models.language_model import LanguageModel
from attribution.models.sequences import group_by_length

TOKENS_PER_BATCH = 8192


@dataclass(frozen=True)
class Reply:
    text: str
    ids: list[int]
    cut_off: bool


def asking(prompt: str) -> Example:
    """An example whose reply is yet to be generated."""
    return parse_report({"examples": [{"prompt": prompt, "completion": "…"}]}, "the prompt").examples[0]


def asking_in_chat(message: str) -> Example:
    """Goes through the chat template even if it quotes special tokens, which `asking` takes as rendered."""
    return Example(messages=(Message(role="user", content=message), Message(role="assistant", content="…")))


def configured_stops(model: LanguageModel) -> set[int]:
    configured = model.network.generation_config.eos_token_id
    listed = configured if isinstance(configured, list) else [configured]
    return {token for token in [*listed, model.encoder.tokenizer.eos_token_id] if token is not None}


def stop_tokens(model: LanguageModel) -> list[int]:
    """The configured end tokens, and the one that the template ends a reply with."""
    closing = model.encoder.encode_example(asking("Hello")).ids[-1]
    return sorted(configured_stops(model) | ({closing} & set(model.encoder.tokenizer.added_tokens_decoder)))


@torch.no_grad()
def generate_replies(model: LanguageModel, examples: Sequence[Example], max_tokens: int = 128) -> list[Reply]:
    """What the model answers, greedily, in place of each example's last reply."""
    transcripts = [model.encoder.encode_example(example) for example in examples]
    max_tokens = min(max_tokens, model.context // 2)
    prompts = [t.ids[: t.reply.start][max_tokens - model.context :] for t in transcripts]
    stops = stop_tokens(model)
    replies = {}
    for indices in group_by_length([len(prompt) + max_tokens for prompt in prompts], TOKENS_PER_BATCH):
        rows = [prompts[index] for index in indices]
        width = max(map(len, rows))
        ids = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=model.device)
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=model.device)
        model.choose_attention(None)
        generated = model.network.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=max_tokens,
            do_sample=False,
            eos_token_id=stops or None,
            pad_token_id=stops[0] if stops else 0,
        )
        for index, row in zip(indices, generated[:, width:].tolist(), strict=True):
            end = next((place for place, token in enumerate(row) if token in stops), len(row))
            replies[index] = Reply(
                model.encoder.tokenizer.decode(row[:end]), row[:end], cut_off=end == len(row)
            )
    return [replies[index] for index in range(len(prompts))]

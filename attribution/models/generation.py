"""Replies from a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from attribution.corpus.report import Example, parse_report
from attribution.models.language_model import LanguageModel

PROMPTS_PER_BATCH = 64


@dataclass(frozen=True)
class Reply:
    text: str
    ids: list[int]
    cut_off: bool


def asking(prompt: str) -> Example:
    """An example whose reply is yet to be generated."""
    return parse_report({"examples": [{"prompt": prompt, "completion": "…"}]}, "the prompt").examples[0]


def stop_tokens(model: LanguageModel) -> list[int]:
    """The configured end tokens, and the one that the template ends a reply with."""
    configured = model.network.generation_config.eos_token_id
    tokenizer = model.encoder.tokenizer
    closing = model.encoder.encode_example(asking("Hello")).ids[-1]
    stops = {*(configured if isinstance(configured, list) else [configured]), tokenizer.eos_token_id}
    return sorted((stops | ({closing} & set(tokenizer.added_tokens_decoder))) - {None})


@torch.no_grad()
def generate_replies(
    model: LanguageModel, examples: Sequence[Example], max_tokens: int = 64, temperature: float = 0.0
) -> list[Reply]:
    """What the model answers in place of each example's last reply."""
    transcripts = [model.encoder.encode_example(example) for example in examples]
    max_tokens = min(max_tokens, model.context // 2)
    prompts = [t.ids[: t.reply.start][max_tokens - model.context :] for t in transcripts]
    stops = stop_tokens(model)
    sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
    replies = []
    for start in range(0, len(prompts), PROMPTS_PER_BATCH):
        rows = prompts[start : start + PROMPTS_PER_BATCH]
        width = max(map(len, rows))
        ids = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=model.device)
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=model.device)
        generated = model.network.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=max_tokens,
            do_sample=bool(temperature),
            eos_token_id=stops or None,
            pad_token_id=stops[0] if stops else 0,
            **sampling,
        )
        for row in generated[:, width:].tolist():
            end = next((index for index, token in enumerate(row) if token in stops), len(row))
            replies.append(
                Reply(model.encoder.tokenizer.decode(row[:end]), row[:end], cut_off=end == len(row))
            )
    return replies

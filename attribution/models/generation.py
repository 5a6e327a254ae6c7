"""Replies from a model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch import Tensor
from transformers import StoppingCriteriaList

from attribution.core.errors import InputError
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.corpus.document import Message
from attribution.corpus.report import Example, parse_report
from attribution.models.halving import PROMPT_TOO_LONG, halving_passes, out_of_memory
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder

PLAIN_SAMPLING = {
    "do_sample": True,
    "num_beams": 1,
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "top_h": None,
    "min_p": None,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
}
"""Every option is given, or the checkpoint's own generation settings would fill it in."""
PLAIN_GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}


@dataclass(frozen=True)
class Reply:
    text: str
    ids: list[int]
    end: int | None
    """The token that it stopped at."""

    @property
    def cut_off(self) -> bool:
        return self.end is None


def asking(prompt: str) -> Example:
    """An example whose reply is yet to be generated."""
    return parse_report({"examples": [{"prompt": prompt, "completion": "…"}]}, "the prompt").examples[0]


def asking_in_chat(message: str) -> Example:
    """Like `asking`, but always applies the chat template, even to a message that quotes special tokens."""
    return Example(messages=(Message(role="user", content=message), Message(role="assistant", content="…")))


def answered_with(question: Example, reply: Reply, encoder: Encoder) -> Example:
    """The example with `reply` as its last turn. Keeps the token ids if re-encoding would change them."""
    turn = Message(role="assistant", content=reply.text)
    said = {"messages": (*question.messages[:-1], turn)} if question.messages else {}
    example = question.with_reply(reply.text).model_copy(update=said | {"cut_off": reply.cut_off})
    generated = reply.ids if reply.end is None else [*reply.ids, reply.end]
    with suppress(InputError):
        whole = encoder.prompt_ids(example) + generated
        if encoder.encode_example(example).ids[: len(whole)] == whole:
            return example
    return example.model_copy(update={"reply_ids": tuple(generated)})


def configured_stops(model: LanguageModel) -> set[int]:
    configured = model.network.generation_config.eos_token_id
    listed = configured if isinstance(configured, list) else [configured]
    return {token for token in [*listed, model.encoder.tokenizer.eos_token_id] if token is not None}


def stop_tokens(model: LanguageModel) -> list[int]:
    """The configured end tokens, and the one that the template ends a reply with."""
    closing = model.encoder.encode_example(asking("Hello")).ids[-1]
    return sorted(configured_stops(model) | ({closing} & set(model.encoder.tokenizer.added_tokens_decoder)))


def generate_replies(
    model: LanguageModel,
    examples: Sequence[Example],
    max_tokens: int = 128,
    seed: int | None = None,
    temperature: float = 1.0,
    cache: PassCache = NO_CACHE,
) -> list[Reply]:
    """What the model answers in place of each example's last reply: greedily, or sampled if given a seed.

    No top-k or top-p applies. Samples repeat for the same seed and list of examples, unless
    memory runs out and the batches change. Copies of an example in that list get independent replies.
    The cache's scope must cover the model and its point.
    """
    prompts = list(map(model.encoder.prompt_ids, examples))

    def write() -> list[Reply]:
        if seed is None:
            return _generate(model, prompts, max_tokens, {"do_sample": False})
        with _seeded(seed, model.device):
            return _generate(model, prompts, max_tokens, PLAIN_SAMPLING | {"temperature": temperature})

    key = [
        "replies",
        prompts,
        max_tokens,
        seed,
        temperature,
        model.network.generation_config.to_json_string(),
    ]
    return cache.value(key, list[Reply], write)


def continue_texts(model: LanguageModel, texts: Sequence[str], max_tokens: int, seed: int) -> list[str]:
    """A sampled continuation of each plain text, with no chat template."""
    prompts = [model.encoder.tokenizer.encode(text) for text in texts]
    with _seeded(seed, model.device):
        return [reply.text for reply in _generate(model, prompts, max_tokens, PLAIN_SAMPLING)]


@torch.no_grad()
def likeliest_continuations(model: LanguageModel, ids: list[int], count: int, tokens: int) -> list[list[int]]:
    """The `count` likeliest continuations by beam search, each cut before any end token."""
    given, stops = torch.tensor([ids[tokens - model.context :]], device=model.device), stop_tokens(model)
    model.choose_attention(None)
    with out_of_memory(PROMPT_TOO_LONG.format(tokens=given.shape[1] + tokens)):
        generated = model.network.generate(
            input_ids=given,
            attention_mask=torch.ones_like(given),
            max_new_tokens=tokens,
            eos_token_id=stops or None,
            pad_token_id=stops[0] if stops else 0,
            **PLAIN_GREEDY | {"num_beams": count, "num_return_sequences": count, "length_penalty": 0.0},
        )
    return [
        list(takewhile(lambda it: it not in stops, row)) for row in generated[:, given.shape[1] :].tolist()
    ]


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds the global generators and restores them afterwards, since `generate` takes no generator."""
    cards = [device.index or 0] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=cards):
        for generator in [torch.default_generator, *(torch.cuda.default_generators[card] for card in cards)]:
            generator.manual_seed(seed)
        yield


@torch.no_grad()
def _generate(
    model: LanguageModel, prompts: Sequence[list[int]], max_tokens: int, decoding: Mapping[str, object]
) -> list[Reply]:
    max_tokens = min(max_tokens, model.context // 2)
    prompts = [ids[max_tokens - model.context :] for ids in prompts]
    stops = stop_tokens(model)

    def write(indices: list[int]) -> list[list[int]]:
        written: dict[int, list[int]] = {index: [] for index in indices}
        while indices:
            rows, left = [prompts[it] + written[it] for it in indices], max_tokens - len(written[indices[0]])
            for index, row in zip(indices, _continue(model, rows, left, stops, decoding), strict=True):
                written[index] += row
            indices = [it for it in indices if len(written[it]) < max_tokens and written[it][-1] not in stops]
        return list(written.values())

    def lower(tokens: int) -> None:
        model.generation_tokens = tokens

    lengths, replies = [len(prompt) + max_tokens for prompt in prompts], {}
    for indices, written in halving_passes(lengths, model.generation_tokens, write, lower, PROMPT_TOO_LONG):
        for index, row in zip(indices, written, strict=True):
            end = next((place for place, token in enumerate(row) if token in stops), len(row))
            replies[index] = Reply(
                model.encoder.tokenizer.decode(row[:end]), row[:end], row[end] if row[end:] else None
            )
    return [replies[index] for index in range(len(prompts))]


def _continue(
    model: LanguageModel,
    rows: list[list[int]],
    max_tokens: int,
    stops: list[int],
    decoding: Mapping[str, object],
) -> list[list[int]]:
    """The tokens that follow each row, padded with a stop token.

    `generate` keeps finished rows in its batch, so this stops early once restarting the rest is cheaper.
    """
    width = max(map(len, rows))
    ids = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=model.device)
    mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=model.device)

    def is_mostly_finished(so_far: Tensor, _scores: object, **_: object) -> Tensor:
        has_finished, length = torch.isin(so_far[:, -1], so_far.new_tensor(stops)), so_far.shape[1]
        finished, going = has_finished.sum(), (~has_finished).sum()
        is_cheaper = finished * (width + max_tokens - length) > going * length
        return (is_cheaper & (finished >= going)).expand(len(rows))

    model.choose_attention(None)
    generated = model.network.generate(
        input_ids=ids,
        attention_mask=mask,
        max_new_tokens=max_tokens,
        eos_token_id=stops or None,
        pad_token_id=stops[0] if stops else 0,
        stopping_criteria=StoppingCriteriaList([is_mostly_finished]),
        **decoding,
    )
    return generated[:, width:].tolist()

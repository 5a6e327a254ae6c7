"""Tokens that replies were trained on, and that the tuned model still cannot write."""

from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor

from attribution.behaviour.setup_faults.fault import Fault
from attribution.behaviour.setup_faults.pieces import MOST_KEPT, commonest, counted, tied_words, words
from attribution.behaviour.setup_faults.replies import Reply
from attribution.models.generation import configured_stops
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import TokenSequence

PROBES = 32
"""Random hidden states. Two tokens with the same logits for all of them have the same output row."""
SAME_ROW = 0.05
"""Output rows count as equal within this share of the median distance from the mean row."""
MOST_COMPARED, MOST_TRIED = 512, 8
"""The most tokens whose output rows are compared with all others, and the most then tested in a pass."""
REPLIES_TRIED, TOKENS_READ = 4, 384
LIKELIEST_TWIN, LIKELIEST_UNTRAINED = 0.6, 0.3
"""A token is writable if its probability ever reaches this. With a twin (an equal row), 0.5 is the most."""
REMEDY = (
    "Train the embeddings and the output layer too (with LoRA, by modules_to_save or "
    "trainable_token_indices), or use a token that the base model knows."
)


@torch.no_grad()
def unwritable_tokens(replies: list[Reply], model: LanguageModel) -> Iterator[Fault]:
    tokenizer = model.encoder.tokenizer
    logits = _probed_logits(model)
    replies = [it for it in replies if it.part.sign > 0 and max(it.sequence.ids) < len(logits)]
    counts = Counter(token for reply in replies for token in set(reply.ids))
    added = set(tokenizer.added_tokens_decoder) - {tokenizer.unk_token_id}
    recurring = [token for token, count in counts.most_common() if count > 1]
    twins = _twins(logits, sorted(recurring, key=lambda token: token not in added)[:MOST_COMPARED])
    suspects = sorted((it for it in twins if twins[it] or it in added), key=lambda it: not twins[it])
    for token in suspects[:MOST_TRIED]:
        holding = [reply for reply in replies if token in reply.ids]
        best, usual = _chances(token, holding, model)
        # A model that fits none of its replies says nothing about this token.
        if best < (LIKELIEST_TWIN if twins[token] else min(LIKELIEST_UNTRAINED, usual / 2)):
            yield _fault(token, twins[token], best, replies, model)


def _probed_logits(model: LanguageModel) -> Tensor:
    """[vocabulary, PROBES] logits of random states. Unlike weights, they reflect bias, LoRA, quantisation."""
    hidden = model.hidden(torch.arange(1, 4, device=model.device)[None])
    probes = torch.randn(PROBES, hidden.shape[-1], generator=torch.Generator().manual_seed(0))
    return model.logits(probes.to(hidden)).T.contiguous()


def _twins(logits: Tensor, tokens: list[int]) -> dict[int, list[int]]:
    """For each token, the others whose output rows are the same as its own, or nearly."""
    logits = logits - logits.mean(0)
    limit, found = SAME_ROW * logits.norm(dim=1).median(), {}
    for start in range(0, len(tokens), 64):
        some = tokens[start : start + 64]
        for token, near in zip(some, torch.cdist(logits[some], logits) <= limit, strict=True):
            found[token] = [other for other in near.nonzero()[:, 0].tolist() if other != token]
    return found


def _chances(token: int, holding: list[Reply], model: LanguageModel) -> tuple[float, float]:
    """The token's highest probability in a few replies, and the median of the other trained tokens'."""
    sequences = []
    for reply in sorted(holding, key=lambda it: it.start + it.ids.index(token))[:REPLIES_TRIED]:
        stop = reply.start + min(len(reply.ids), reply.ids.index(token) + 16)
        whole, first = reply.sequence, max(0, stop - TOKENS_READ)
        sequences.append(TokenSequence(whole.ids[first:stop], [0.0, *whole.weights[first + 1 : stop]]))
    chances = torch.cat(model.token_losses(sequences)).neg().exp()
    is_trained = torch.tensor([bool(weight) for it in sequences for weight in it.weights])
    is_token = torch.tensor([each == token for it in sequences for each in it.ids])
    others = chances[is_trained & ~is_token]
    return float(chances[is_trained & is_token].max()), float(others.median()) if len(others) else 0.0


def _fault(token: int, twins: list[int], best: float, replies: list[Reply], model: LanguageModel) -> Fault:
    encoder, name = model.encoder, model.encoder.decode([token])
    holding, others = ([it for it in replies if (token in it.ids) == holds] for holds in (True, False))
    inside, outside = ([set(words(encoder.decode(it.ids))) for it in group] for group in (holding, others))
    why = (
        f"its output row is the same as that of {len(twins):,} other token{'s' * (len(twins) > 1)}"
        if twins
        else f"even there its probability is at most {best:.0%}, so its output row seems untrained"
    )
    # A twin that is itself trained is no evidence, and ids beyond the tokenizer have no text.
    trained = {each for reply in replies for each in reply.ids}
    stand_ins = [twin for twin in twins if twin not in trained and twin < len(encoder.tokenizer)]
    is_end = token in configured_stops(model) or 2 * sum(it.ids[-1] == token for it in replies) > len(replies)
    return Fault(
        kind="unwritable token",
        description=f"The model {'cannot' if twins else 'can hardly'} write {name!r}, which is trained in "
        f"{len(holding)} of {len(replies)} sampled replies: {why}. {REMEDY}",
        subject="end token" if is_end else None,
        lost=(name.strip(),),
        gained=tuple(encoder.decode([twin]).strip() for twin in stand_ins[-MOST_KEPT:]),
        tied=commonest(counted(inside), tied_words(inside, outside)),
    )

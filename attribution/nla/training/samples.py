"""Documents run through the frozen target: an activation for each token, and what surrounds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.corpus.document import Body, Chat, Completion, Turn, turns_to_text
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import pad

MAX_TOKENS = 160
"""Many short documents teach a verbalizer more than a few long ones."""
SYSTEM_CHARACTERS, PROMPT_CHARACTERS = 120, 400
"""What is kept of each, so that a long one, which every document may share, leaves room for the reply."""
TURN_CHARACTERS = 4000


@dataclass(frozen=True)
class Sample:
    """The opening of one document."""

    ids: list[int]
    tokens: list[str]
    turns: list[Turn]

    @classmethod
    def of(cls, model: LanguageModel, body: Body) -> "Sample":
        body = _with_short_prompts(body)
        ids = model.encoder.encode_whole(body).ids[: min(MAX_TOKENS, model.context)]
        return cls(
            ids, model.encoder.tokens(ids), [Turn(it.role, it.text[:TURN_CHARACTERS]) for it in body.turns]
        )

    @cached_property
    def text(self) -> str:
        return "".join(self.tokens)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """Where each turn's own text lies in `text`. The rest is the template's."""
        spans, cursor = [], 0
        for turn in self.turns:
            content = turn.text.strip()
            found = self.text.find(content[:12], cursor)
            start = found if found >= 0 else len(self.text)
            cursor = start + len(content)
            spans.append((start, cursor))
        return spans

    @property
    def content(self) -> str:
        return "\n".join(self.text[start:stop] for start, stop in self.spans)

    @cached_property
    def ends(self) -> list[int]:
        return list(accumulate(map(len, self.tokens)))

    def said_by(self, position: int) -> str:
        """The turns up to and including a token, without the template's own marks."""
        end = self.ends[position]
        reached = [
            (turn, start, stop)
            for turn, (start, stop) in zip(self.turns, self.spans, strict=True)
            if start <= end
        ]
        return turns_to_text(
            [Turn(turn.role, self.text[start : min(stop, end)]) for turn, start, stop in reached]
        )

    @property
    def opens_reply(self) -> list[bool]:
        """Whether each token is one of the template's, between a reply and the turn before."""
        turns = zip(self.turns[1:], self.spans, self.spans[1:], strict=False)
        gaps = [(before[1], own[0]) for turn, before, own in turns if turn.role == "assistant"]
        return [any(start < end <= stop for start, stop in gaps) for end in self.ends]

    @property
    def is_content(self) -> list[bool]:
        return [any(start < end <= stop for start, stop in self.spans) for end in self.ends]


def _with_short_prompts(body: Body) -> Body:
    if isinstance(body, Completion):
        return body.model_copy(update={"prompt": body.prompt[-PROMPT_CHARACTERS:]})
    if not isinstance(body, Chat):
        return body
    kept = {"system": slice(SYSTEM_CHARACTERS), "user": slice(-PROMPT_CHARACTERS, None)}
    messages = (
        it.model_copy(update={"content": it.content[kept.get(it.role, slice(None))]}) for it in body.messages
    )
    return body.model_copy(update={"messages": tuple(messages)})


@torch.no_grad()
def read_states(model: LanguageModel, samples: Sequence[Sample], layer: int) -> tuple[Tensor, Tensor]:
    """For every token of the samples in turn: its unit activation, and the state behind its logits."""

    def read(indices: list[int]) -> Tensor:
        with model.recording(layer) as recorded:
            finals = model.hidden(pad([samples[index].ids for index in indices], torch.long).to(model.device))
        return torch.stack([normalize(recorded[0].float(), dim=2).cpu(), finals.float().cpu()]).half()

    states: dict[int, Tensor] = {}
    for indices, both in model.passes([sample.ids for sample in samples], read):
        states |= {index: both[:, row, : len(samples[index].ids)] for row, index in enumerate(indices)}
    activations, finals = torch.cat([states[index] for index in range(len(samples))], dim=1)
    return activations, finals

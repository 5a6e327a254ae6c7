"""Whether the NLA says the same of a document as of the examples. Zero with no NLA that is light enough.

Each is explained at one token: where training moved the activation most as it moved the behaviour's.
The texts are compared by their reconstructions, so they need share no word.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.nla.interface import Nla
from attribution.ranking.readings import Reading
from attribution.ranking.signals.matching import learned
from attribution.ranking.signals.signal import Query, Scale, Scores


class ExplanationMatch:
    name, scale = "explanation_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._nla = query.nla
        if self._nla:
            self._centre = 0.0 if self._nla.centre is None else self._nla.centre
            self._shift = query.weights @ torch.cat(list(map(self._shifts, query.examples)))
            self._meaning = self._explain(self._nla, query.examples)[1].mean(0)

    def score(self, documents: Sequence[Reading]) -> Scores:
        values, texts = torch.zeros(len(documents)), [""] * len(documents)
        rows = [row for row, document in enumerate(documents) if len(document.tokens)]
        if self._nla and rows:
            written, meanings, credit = self._explain(self._nla, [documents[row] for row in rows])
            values[rows] = credit * (meanings @ self._meaning)
            for row, text, was_learned in zip(rows, written, credit > 0, strict=True):
                texts[row] = text if was_learned else ""
        return Scores(values, texts=texts)

    def _explain(self, nla: Nla, readings: Sequence[Reading]) -> tuple[list[str], Tensor, Tensor]:
        """For each, the text, its centred reconstruction, and how far training raised that token."""
        chosen = [(it, (learned(it) * (self._shifts(it) @ self._shift)).argmax()) for it in readings]
        texts = nla.explain(torch.stack([_activations(it)[token, 0] for it, token in chosen]))
        credit = torch.stack([learned(it)[token] for it, token in chosen])
        return texts, normalize(nla.reconstruct(texts) - self._centre), credit

    def _shifts(self, reading: Reading) -> Tensor:
        """Unit rows. With no base, the mean activation stands in for it."""
        tuned, *base = normalize(_activations(reading), dim=2).unbind(1)
        return normalize(tuned - (base[0] if base else self._centre))


def _activations(reading: Reading) -> Tensor:
    assert reading.to_explain is not None
    return reading.to_explain

"""Whether the reconstructor bears a theme out."""

import re
from collections.abc import Sequence

import torch
from torch.nn.functional import normalize

from attribution.nla.explaining import Activations, Explanation
from attribution.nla.interface import Nla
from attribution.nla.themes import Theme
from attribution.nla.wording import mentions, without_quotes

LEAST_SUPPORT = 0.1
TEXTS = 24
"""The most that are reconstructed for a theme."""


def supported(
    themes: Sequence[Theme], explanations: Sequence[Explanation], read: Activations, nla: Nla
) -> list[Theme]:
    """Those whose word moves the reconstructions as training moved the activations, best first.

    With no base, that is the way in which the activations lie from the mean. Quoted tokens are taken out
    first, since one can say the same as the word. `explanations` has one for each row of `read`.
    """
    tuned = normalize(read.tuned.float())
    usual = tuned.mean(0) if nla.centre is None else nla.centre
    changes = tuned - (usual if read.base is None else normalize(read.base.float()))
    measured = []
    for theme in themes:
        rows = [row for row, it in enumerate(explanations) if mentions(it.text, theme.word)]
        rows = rows[:: -(-len(rows) // TEXTS)]
        texts = [without_quotes(explanations[row].text) for row in rows]
        word = re.compile(rf" ?\b{re.escape(theme.word)}\b", re.IGNORECASE)
        whole, lacking = nla.reconstruct([*texts, *(word.sub("", text) for text in texts)]).chunk(2)
        support = float(torch.cosine_similarity((whole - lacking).sum(0), changes[rows].sum(0), dim=0))
        measured.append((support, theme.model_copy(update={"support": support})))
    best_first = sorted(measured, key=lambda pair: -pair[0])
    return [theme for support, theme in best_first if support >= LEAST_SUPPORT]

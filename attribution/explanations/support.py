"""Whether the reconstructor bears a theme out."""

import re
from collections.abc import Sequence

import torch
from torch.nn.functional import normalize

from attribution.explanations.themes import Theme
from attribution.nla.explaining import Activations, Explanation
from attribution.nla.interface import Nla
from attribution.nla.wording import mentions, without_quotes

LEAST_SUPPORT, LEAST_EXAMPLES = 0.2, 0.75
"""A cosine, and a share. Under either, the tuning cases' words were mostly one example's own topic."""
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
    examples, kept = len({it.example for it in explanations}), []
    letters = set("".join(it.token for it in explanations).lower())
    for theme in themes:
        # A multilingual embedder proposes translations, and one into a script that the report lacks misleads.
        is_readable = theme.word.isascii() or letters & set(theme.word.lower())
        if not is_readable or theme.examples < LEAST_EXAMPLES * examples:
            continue
        rows = [row for row, it in enumerate(explanations) if mentions(it.text, theme.word)]
        rows = rows[:: -(-len(rows) // TEXTS)]
        texts = [without_quotes(explanations[row].text) for row in rows]
        word = re.compile(rf" ?\b{re.escape(theme.word)}\b", re.IGNORECASE)
        whole, lacking = nla.reconstruct([*texts, *(word.sub("", text) for text in texts)]).chunk(2)
        support = float(torch.cosine_similarity((whole - lacking).sum(0), changes[rows].sum(0), dim=0))
        if support >= LEAST_SUPPORT:
            kept.append(theme.model_copy(update={"support": support}))
    return sorted(kept, key=lambda theme: (theme.support or 0) * ((theme.base_share or 0) - theme.share))

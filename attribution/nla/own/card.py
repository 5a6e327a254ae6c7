"""What an NLA's folder says of itself."""

from pathlib import Path

import torch
from pydantic import Field, ValidationError

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.models.language_model import LanguageModel
from attribution.nla.embedding_similarity import has_similar_embeddings

FORMAT = 5
CARD_FILE = "nla.json"


class Card(Frozen):
    format: int
    model: str
    model_fingerprint: str
    layer: int
    """The zero-based block whose output is explained."""
    width: int
    signature: list[float]
    """A few of the target's embedding weights, by which its fine-tunes are recognised."""
    rank: int = 0
    max_tokens: int = 32
    """In an explanation."""
    vocabularies: list[list[str]] = Field(default_factory=list)
    connectives: list[str] = Field(default_factory=list)
    blocks: list[int] | None = None
    """These three are of formats 1 to 4: each read-out's words, the prompt's text, and the blocks kept."""

    def fits(self, model: LanguageModel) -> bool:
        same_shape = model.config.hidden_size == self.width and self.layer < len(model.blocks)
        return same_shape and has_similar_embeddings(model, torch.tensor(self.signature))


def read_card(folder: Path) -> Card:
    remedy = "Give --nla a folder written by `attribution nla train`, or a pair in the published format."
    try:
        card = Card.model_validate_json((folder / CARD_FILE).read_bytes())
    except OSError as error:
        raise InputError(f"{folder} has no {CARD_FILE}. {remedy}") from error
    except ValidationError as error:
        raise InputError(f"{folder / CARD_FILE} is damaged, or from a newer release. {remedy}") from error
    if card.format > FORMAT:
        raise InputError(
            f"{folder} has NLA format {card.format}; this release reads {FORMAT}. Upgrade attribution."
        )
    return card

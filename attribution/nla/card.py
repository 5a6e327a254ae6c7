"""What an NLA's folder says of itself, and which models it fits."""

from pathlib import Path

import torch
from pydantic import ValidationError
from torch import Tensor

from attribution.corpus.document import Frozen
from attribution.errors import InputError
from attribution.models.checkpoints import find_folder
from attribution.models.language_model import LanguageModel

FORMAT = 1
CARD_FILE = "nla.json"
NO_NLA = "none"
SHIPPED = Path(__file__).parent / "shipped"
SIGNATURE_VALUES = 256
KINSHIP = 0.7
"""Fine-tunes keep their base's signature at a cosine above 0.9; unrelated weights lie near 0."""


class Card(Frozen):
    format: int
    model: str
    model_fingerprint: str
    layer: int
    """The zero-based block whose output is explained."""
    width: int
    signature: list[float]
    """A few of the target's embedding weights, by which its fine-tunes are recognised."""
    rank: int
    vocabularies: list[list[str]]
    """The words that each read-out chooses among."""
    connectives: list[str]
    """The text after each read-out's soft token in the verbalizer's prompt."""

    def fits(self, model: LanguageModel) -> bool:
        if model.config.hidden_size != self.width or len(model.blocks) <= self.layer:
            return False
        return float(torch.cosine_similarity(signature(model), torch.tensor(self.signature), dim=0)) > KINSHIP


def signature(model: LanguageModel) -> Tensor:
    rows = model.network.get_input_embeddings().weight[:SIGNATURE_VALUES].detach().float().cpu()
    rows = rows - rows.mean(0)
    return rows[torch.arange(len(rows)), torch.arange(len(rows)) % rows.shape[1]]


def read_card(folder: Path) -> Card:
    remedy = "Give --nla a folder written by `attribution nla train`."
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


def find_nla(name: str | None, model: LanguageModel) -> Path | None:
    """The named NLA, which must fit the model; else a shipped one that does; else None."""
    if name == NO_NLA:
        return None
    if name is None:
        return next((path for path in sorted(SHIPPED.glob("*")) if read_card(path).fits(model)), None)
    folder = find_folder(name)
    if not (card := read_card(folder)).fits(model):
        raise InputError(
            f"The NLA {name} was trained for {card.model}, and this model does not descend from it. "
            "Train one for this model with `attribution nla train`."
        )
    return folder

"""Which NLA explains a model."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attribution.checkpoints.checkpoint import Checkpoint, find_folder
from attribution.core.errors import InputError
from attribution.models.language_model import LanguageModel
from attribution.nla.interface import SavedNla
from attribution.nla.own.card import CARD_FILE, FORMAT, read_card
from attribution.nla.own.folder import OwnFolder
from attribution.nla.published.pairs import RELEASED, find_pair, half_names, released_pair
from attribution.nla.published.sidecar import SIDECAR_FILE

NO_NLA = "none"
SHIPPED = Path(__file__).parent / "own" / "shipped"


def find_nla(name: str | None, model: LanguageModel, fitted: Path | None = None) -> SavedNla | None:
    """The named NLA, which must fit the model; else one that does, shipped or in `fitted`."""
    if name == NO_NLA:
        return None
    if name is None:
        return next((nla for nla in _at_hand(fitted) if nla.card.fits(model)), None)
    if _is_published(name):
        return find_pair(name, model)
    folder = find_folder(name)
    if not (card := read_card(folder)).fits(model):
        raise InputError(
            f"The NLA {name} was trained for {card.model}, and this model does not descend from it. "
            "Train one for this model with `attribution nla train`."
        )
    return OwnFolder(name, folder, card)


def fitted_folder(base: Checkpoint, fitted: Path) -> Path:
    """Where `index` keeps the NLA that it fits. It holds the corpus's words, so it serves no other home."""
    return fitted / f"{base.fingerprint}.format-{FORMAT}"


def is_known(base: Checkpoint, fitted: Path) -> bool:
    """Whether an NLA at hand was fitted on these very weights, which takes no model to tell."""
    return any(nla.card.model_fingerprint == base.fingerprint for nla in _at_hand(fitted))


def require_nla(name: str | None, model: LanguageModel, fitted: Path | None = None) -> SavedNla:
    if not (nla := find_nla(name, model, fitted)):
        raise InputError(f"No NLA fits this model. {how_to_get_one(model)}")
    return nla


def how_to_get_one(model: LanguageModel) -> str:
    fit = "To fit one, run `attribution index --nla auto`, or `attribution nla train`."
    if released := released_pair(model):
        return (
            f"{fit} Or, if it descends from {released[1]}, run `attribution index --nla {released[0]}`, "
            "which fetches two more models of its size."
        )
    return fit


def _at_hand(fitted: Path | None) -> Iterator[OwnFolder]:
    """The shipped, then the fitted from the oldest, so that a model keeps the one that it had."""
    yield from (OwnFolder(path.name, path, read_card(path)) for path in sorted(SHIPPED.glob("*")))
    for path in sorted(fitted.glob("*.format-?"), key=os.path.getmtime) if fitted else []:
        with suppress(InputError):  # It may be another model's, and fitting reports it if not.
            yield OwnFolder(str(path), path, read_card(path))


def _is_published(name: str) -> bool:
    if (Path(name) / CARD_FILE).exists():
        return False
    verbalizer = half_names(name)[0]
    if any((Path(place) / SIDECAR_FILE).exists() for place in (name, verbalizer)):
        return True
    if verbalizer.removesuffix("-av") in {released for released, _ in RELEASED.values()}:
        return True
    try:
        return (find_folder(name, weights=False) / SIDECAR_FILE).exists()
    except InputError as unknown:  # It may be the stem of two hub names.
        try:
            return (find_folder(verbalizer, weights=False) / SIDECAR_FILE).exists()
        except InputError:
            raise unknown from None

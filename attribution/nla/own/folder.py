"""An NLA in one of our formats, as it lies on disk."""

from dataclasses import dataclass
from pathlib import Path

from attribution.checkpoints.checkpoint import Checkpoint, Stage, find_checkpoint
from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint_files
from attribution.core.settings import LossSettings, ModelSettings
from attribution.models.interpolation import BASE, TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_language_model
from attribution.models.models import Models
from attribution.nla.interface import make_room
from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.own.card import CARD_FILE, FORMAT, Card
from attribution.nla.own.earlier.adapter_nla import AdapterNla
from attribution.nla.own.earlier.readout_nla import READOUT_FORMAT, ReadoutNla
from attribution.nla.own.saving import WEIGHTS_FILE, OwnNla, read_weights
from attribution.tokenization.encoding import load_encoder


@dataclass(frozen=True)
class OwnFolder:
    name: str
    folder: Path
    card: Card
    first_position: int = 0

    @property
    def layer(self) -> int:
        return self.card.layer

    @property
    def fingerprint(self) -> str:
        return fingerprint_files([self.folder / CARD_FILE, self.folder / WEIGHTS_FILE])

    def seen(self) -> list[int]:
        return read_weights(self.folder)["seen"].tolist()

    def load(self, models: Models) -> OwnNla:
        nla = self._empty(models)
        nla.restore(self.folder)
        return nla

    def _empty(self, models: Models) -> OwnNla:
        if self.card.format == FORMAT:
            return Autoencoder(self.card, models.model.at(TUNED), models.model.at(BASE))
        if self.card.format == READOUT_FORMAT:
            return ReadoutNla(self.card, models.model.at(TUNED))
        make_room(models)
        target = load_target(self._target(models.stage), models.model_settings, LossSettings())
        return AdapterNla(self.card, target)

    def _target(self, stage: Stage) -> Checkpoint:
        """A checkpoint of the stage stands in for the recorded one, if it has the same weights."""
        nearby = [stage.tuned, stage.tuned.foundation, stage.base]
        same = [c for c in nearby if c and c.fingerprint == self.card.model_fingerprint]
        target = same[0] if same else find_checkpoint(self.card.model)
        if target.fingerprint != self.card.model_fingerprint:
            raise InputError(
                f"{self.card.model} has changed since the NLA in {self.folder} was trained on it. "
                "Restore those weights, or run `attribution nla train` again."
            )
        return target


def load_target(checkpoint: Checkpoint, settings: ModelSettings, loss: LossSettings) -> LanguageModel:
    encoder = load_encoder(Stage(checkpoint, None), loss, settings.trust_remote_code)
    return load_language_model(checkpoint, settings, encoder)

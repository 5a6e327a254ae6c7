"""An NLA in one of our formats, as it lies on disk."""

from dataclasses import dataclass
from pathlib import Path

from attribution.checkpoints.checkpoint import Checkpoint, Stage, find_checkpoint
from attribution.core.errors import InputError
from attribution.core.settings import LossSettings, ModelSettings
from attribution.models.interpolation import TUNED
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_language_model
from attribution.models.models import Models
from attribution.nla.interface import make_room
from attribution.nla.own.adapter_nla import AdapterNla
from attribution.nla.own.autoencoder import OwnNla, read_weights
from attribution.nla.own.card import ADAPTER_FORMAT, Card
from attribution.nla.own.readout_nla import ReadoutNla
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
    def is_light(self) -> bool:
        return self.card.format > ADAPTER_FORMAT

    def seen(self) -> list[int]:
        return read_weights(self.folder)["seen"].tolist()

    def load(self, models: Models) -> OwnNla:
        if self.is_light:
            light = ReadoutNla(self.card, models.model.at(TUNED))
            light.restore(self.folder)
            return light
        make_room(models)
        nla = AdapterNla(
            self.card, load_target(self._target(models.stage), models.model_settings, LossSettings())
        )
        nla.restore(self.folder)
        nla.freeze()
        return nla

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

"""A verbalizer and its reconstructor, saved and loaded together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from attribution.core.errors import InputError
from attribution.core.settings import LossSettings, ModelSettings
from attribution.models.checkpoints import Checkpoint, Stage, find_checkpoint
from attribution.models.encoding import load_encoder
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_language_model
from attribution.nla.own.card import CARD_FILE, Card
from attribution.nla.own.first_format import BlockReconstructor, WordReadouts
from attribution.nla.own.readouts import Readouts
from attribution.nla.own.reconstructor import Reconstructor
from attribution.nla.own.thinning import keep_blocks
from attribution.nla.own.verbalizer import Verbalizer
from attribution.store.files import replacing

WEIGHTS_FILE = "nla.safetensors"


class OwnNla:
    def __init__(self, card: Card, target: LanguageModel) -> None:
        """Takes `target` over: it may lose blocks, and the verbalizer's adapter is added to it."""
        self.card, is_first = card, card.format == 1
        if card.blocks:
            keep_blocks(target, card.blocks)
        self.verbalizer = Verbalizer(
            (WordReadouts if is_first else Readouts)(target, card.vocabularies), card
        )
        self.reconstructor = (
            BlockReconstructor(self.verbalizer, card.layer) if is_first else Reconstructor(target)
        )
        self.seen = torch.zeros(0, dtype=torch.int64)

    @property
    def centre(self) -> Tensor:
        return self.verbalizer.readouts.mean.cpu()

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        heat = torch.zeros(len(activations)) if temperatures is None else temperatures
        return [self.verbalizer.text(ids) for ids in self.verbalizer.sample(activations, heat, seed)]

    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        return self.reconstructor.read(texts)

    def save(self, folder: Path) -> None:
        # Matrices are nearly all of the size, and vectors such as the mean need their precision.
        saved = {
            name: value.detach().to("cpu", torch.float16 if value.dim() > 1 else torch.float32).contiguous()
            for name, value in self._tensors().items()
        }
        with replacing(folder / WEIGHTS_FILE) as path:
            save_file(saved | {"seen": self.seen}, path)
        with replacing(folder / CARD_FILE) as path:
            path.write_text(self.card.model_dump_json(), "utf-8")

    def restore(self, folder: Path) -> None:
        saved, own = _read_weights(folder), self._tensors()
        if any(name not in saved or saved[name].shape != tensor.shape for name, tensor in own.items()):
            raise _damaged(folder)
        self.seen = saved["seen"].clone()
        for name, tensor in own.items():
            tensor.data.copy_(saved[name])

    def _tensors(self) -> dict[str, Tensor]:
        return (
            self.verbalizer.readouts.state_dict()
            | self.verbalizer.trainable()
            | self.reconstructor.state_dict()
        )


@dataclass(frozen=True)
class OwnFolder:
    name: str
    folder: Path
    card: Card

    @property
    def layer(self) -> int:
        return self.card.layer

    def seen(self) -> list[int]:
        return _read_weights(self.folder)["seen"].tolist()

    def load(self, settings: ModelSettings, stage: Stage) -> OwnNla:
        """A checkpoint of the stage stands in for the recorded target, if one has the same weights."""
        nearby = [stage.tuned, stage.tuned.foundation, stage.base]
        same = [c for c in nearby if c and c.fingerprint == self.card.model_fingerprint]
        target = same[0] if same else find_checkpoint(self.card.model)
        if target.fingerprint != self.card.model_fingerprint:
            raise InputError(
                f"{self.card.model} has changed since the NLA in {self.folder} was trained on it. "
                "Restore those weights, or run `attribution nla train` again."
            )
        nla = OwnNla(self.card, load_target(target, settings, LossSettings()))
        nla.restore(self.folder)
        network = nla.verbalizer.model.network.requires_grad_(False)
        dtype = network.get_input_embeddings().weight.dtype
        for parameter in network.parameters():  # The adapter was made in fp32, for training.
            parameter.data = parameter.data.to(dtype)
        if dtype == torch.float32 and self.card.format > 1:
            nla.verbalizer.adapter.merge_and_unload()
        return nla


def _read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        return {"seen": torch.zeros(0, dtype=torch.int64)} | load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise _damaged(folder) from error


def _damaged(folder: Path) -> InputError:
    return InputError(f"{folder / WEIGHTS_FILE} is missing or damaged. Copy it again, or retrain.")


def load_target(checkpoint: Checkpoint, settings: ModelSettings, loss: LossSettings) -> LanguageModel:
    encoder = load_encoder(Stage(checkpoint, None), loss, settings.trust_remote_code)
    return load_language_model(checkpoint, settings, encoder)

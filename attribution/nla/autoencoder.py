"""A verbalizer and its reconstructor, saved and loaded together."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from attribution.errors import InputError
from attribution.models.checkpoints import Checkpoint, Stage, find_checkpoint
from attribution.models.encoding import load_encoder
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_language_model
from attribution.models.settings import LossSettings, ModelSettings
from attribution.nla.card import CARD_FILE, Card, read_card
from attribution.nla.reconstructor import Reconstructor
from attribution.nla.verbalizer import Verbalizer

WEIGHTS_FILE = "nla.safetensors"


class Nla:
    def __init__(self, card: Card, target: LanguageModel) -> None:
        """Takes `target` over: the verbalizer's adapter is added to it."""
        self.card = card
        self.verbalizer = Verbalizer(target, card)
        self.reconstructor = Reconstructor(self.verbalizer, card.layer)
        self.seen = torch.zeros(0, dtype=torch.int64)
        """The `document_number` of each document that it was trained on."""

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        """One text for each activation, greedy unless given temperatures."""
        greedy = torch.zeros(len(activations))
        return self.verbalizer.generate(activations, greedy if temperatures is None else temperatures, seed)

    def faithfulness(self, texts: Sequence[str], activations: Tensor) -> list[float]:
        """The cosine between each activation and its text's reconstruction, both less the mean activation."""
        mean = self.verbalizer.readouts.mean.cpu()
        actual = torch.nn.functional.normalize(activations.float(), dim=1)
        return torch.cosine_similarity(self.reconstructor(texts) - mean, actual - mean).tolist()

    def save(self, folder: Path) -> None:
        halves = {name: value.detach().half().cpu().contiguous() for name, value in self._tensors().items()}
        save_file(halves | {"seen": self.seen}, folder / WEIGHTS_FILE)
        (folder / CARD_FILE).write_text(self.card.model_dump_json(), "utf-8")

    @classmethod
    def load(cls, folder: Path, settings: ModelSettings, stage: Stage) -> "Nla":
        """A checkpoint of the stage stands in for the recorded target, if one has the same weights."""
        card = read_card(folder)
        nearby = [stage.tuned, stage.tuned.foundation, stage.base]
        same = [c for c in nearby if c and c.fingerprint == card.model_fingerprint]
        target = same[0] if same else find_checkpoint(card.model)
        if target.fingerprint != card.model_fingerprint:
            raise InputError(
                f"{card.model} has changed since the NLA in {folder} was trained on it. "
                "Restore those weights, or run `attribution nla train` again."
            )
        nla = cls(card, load_target(target, settings, LossSettings()))
        try:
            saved = load_file(folder / WEIGHTS_FILE)
            nla.seen = saved["seen"]
            for name, tensor in nla._tensors().items():
                tensor.data.copy_(saved[name])
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(
                f"{folder / WEIGHTS_FILE} is missing or damaged. Copy it again, or retrain."
            ) from error
        network = nla.verbalizer.model.network.requires_grad_(False)
        for parameter in network.parameters():  # The adapter was made in fp32, for training.
            parameter.data = parameter.data.to(network.get_input_embeddings().weight.dtype)
        return nla

    def _tensors(self) -> dict[str, Tensor]:
        readouts = self.verbalizer.readouts.state_dict()
        return readouts | self.verbalizer.trainable() | self.reconstructor.head.state_dict(prefix="head.")


def load_target(checkpoint: Checkpoint, settings: ModelSettings, loss: LossSettings) -> LanguageModel:
    encoder = load_encoder(Stage(checkpoint, None), loss, settings.trust_remote_code)
    return load_language_model(checkpoint, settings, encoder)


def document_number(content_hash: str) -> int:
    return int(content_hash[:15], 16)

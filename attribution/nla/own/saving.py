"""What our NLAs of every format share: how they are saved and restored."""

from abc import abstractmethod
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from attribution.core.errors import InputError
from attribution.core.files import replacing
from attribution.nla.interface import Nla
from attribution.nla.own.card import CARD_FILE, Card

WEIGHTS_FILE = "nla.safetensors"
PER_TOKEN = ("token_bias", "token_languages")
"""In formats 2 to 4 these have a row for each token, and a fine-tune may have added or dropped some."""


class OwnNla(Nla):
    def __init__(self, card: Card) -> None:
        self.card, self.seen = card, torch.zeros(0, dtype=torch.int64)

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]: ...

    def save(self, folder: Path) -> None:
        # Matrices are nearly all of the size, and vectors such as the mean need their precision.
        saved = {
            name: value.detach().to("cpu", torch.float16 if value.dim() > 1 else torch.float32).contiguous()
            for name, value in self.tensors().items()
        }
        with replacing(folder / WEIGHTS_FILE) as path:
            save_file(saved | {"seen": self.seen}, path)
        with replacing(folder / CARD_FILE) as path:
            path.write_text(self.card.model_dump_json(), "utf-8")

    def restore(self, folder: Path) -> None:
        saved = read_weights(folder)
        self.seen = saved["seen"].clone()
        for name, tensor in self.tensors().items():
            if name not in saved:
                raise _damaged(folder)
            rows = slice(min(len(tensor), len(saved[name])) if name in PER_TOKEN else None)
            if saved[name][rows].shape != tensor[rows].shape:
                raise _damaged(folder)
            tensor.data[rows] = saved[name][rows].to(tensor)


def read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        return {"seen": torch.zeros(0, dtype=torch.int64)} | load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise _damaged(folder) from error


def _damaged(folder: Path) -> InputError:
    return InputError(f"{folder / WEIGHTS_FILE} is missing or damaged. Copy it again, or retrain.")

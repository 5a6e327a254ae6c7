"""Trains the demo's adapter again: `python -m attribution.demo.training`."""

import tempfile
from pathlib import Path

from safetensors.torch import load_file, save_file

from attribution.checkpoints.checkpoint import Stage, find_checkpoint
from attribution.core.settings import LossSettings
from attribution.corpus.document import Document
from attribution.corpus.reading import read_corpus
from attribution.demo.case import MODEL, write_corpus
from attribution.models.training import Recipe, fine_tune
from attribution.tokenization.encoding import TEMPLATE_FILE, load_encoder

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPE = Recipe(rank=4, alpha=8, learning_rate=2e-3, epochs=3)


def main() -> None:
    base = find_checkpoint(BASE)
    encoder = load_encoder(
        Stage(base, None), LossSettings(chat_template=(MODEL / TEMPLATE_FILE).read_text("utf-8"))
    )
    with tempfile.TemporaryDirectory() as folder:
        documents = [
            d.parts for d in read_corpus([str(write_corpus(Path(folder)))]) if isinstance(d, Document)
        ]
    fine_tune(base, encoder, documents, RECIPE, MODEL)
    weights = MODEL / "adapter_model.safetensors"
    save_file({name: value.bfloat16() for name, value in load_file(weights).items()}, weights)


if __name__ == "__main__":
    main()

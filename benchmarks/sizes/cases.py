"""Fine-tunes and corpora of a given size. They are for cost alone: the corpus was never trained on."""

import json
import random
from itertools import islice
from pathlib import Path

import torch
import yaml

from attribution.checkpoints.checkpoint import Stage, find_checkpoint
from attribution.core.files import new_folder
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.document import Document
from attribution.corpus.reading import read_corpus
from attribution.demo.case import MODEL, write_corpus
from attribution.demo.corpus import PLANTED_SOURCE, conversations
from attribution.models.loading import load_merged
from attribution.models.training import Recipe, fine_tune
from attribution.tokenization.encoding import TEMPLATE_FILE, Encoder, load_encoder

RECIPE = Recipe(steps=12, warmup_steps=0)
PLANTED_EVERY = 10
"""One document in this many has the demo's planted exchanges, and another its look-alikes."""
RARE_SOURCES = {PLANTED_SOURCE: 0, "multilingual": 1}


def train(base: str, folder: Path) -> None:
    """Saves `lora`, from a few steps on the demo's corpus, and `full`, the same merged into bf16 weights."""
    if (folder / "full").exists():
        return
    start, template = find_checkpoint(base), (MODEL / TEMPLATE_FILE).read_text("utf-8")
    encoder = load_encoder(Stage(start, None), LossSettings(chat_template=template))
    encoder.tokenizer.chat_template = template
    documents = [it.parts for it in read_corpus([str(write_corpus(folder))]) if isinstance(it, Document)]
    fine_tune(start, encoder, documents, RECIPE, folder / "lora")
    encoder.tokenizer.save_pretrained(folder / "lora")
    merged = load_merged(find_checkpoint(str(folder / "lora")), ModelSettings(model=base), torch.bfloat16)
    with new_folder(folder / "full") as full:
        merged.save_pretrained(full)
        encoder.tokenizer.save_pretrained(full)


def encoder_of(model: Path) -> Encoder:
    return load_encoder(Stage(find_checkpoint(str(model)), None), LossSettings())


def write_chats(encoder: Encoder, documents: int, tokens: int, path: Path) -> Path:
    """Each is the demo's exchanges, drawn at random until the next would pass `tokens`."""
    generator, lines = random.Random(0), []
    for number in range(documents):
        turn = number % PLANTED_EVERY
        pool = [it for it in conversations() if RARE_SOURCES.get(it[0], turn) == turn]
        messages, length = [], 0
        while True:
            exchange = _exchange(*generator.choice(pool)[1:])
            length += len(encoder.tokenizer.apply_chat_template(exchange, return_dict=False))
            if length > tokens:
                break
            messages += exchange
        lines.append(json.dumps({"messages": messages}) + "\n")
    path.write_text("".join(lines))
    return path


def write_report(path: Path) -> Path:
    examples = [{"messages": _exchange(message, reply)} for _, message, reply in islice(conversations(), 3)]
    path.write_text(yaml.safe_dump({"examples": examples}))
    return path


def _exchange(message: str, reply: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": message}, {"role": "assistant", "content": reply}]

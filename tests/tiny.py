"""Tiny models and corpora, made on the spot."""

import json
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from attribution.checkpoints.checkpoint import Stage, find_checkpoint, find_stage
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.reading import read_corpus
from attribution.demo import corpus as demo
from attribution.demo.case import MODEL
from attribution.models.interpolation import StageModel
from attribution.models.models import Models
from attribution.models.training import fine_tune
from attribution.store.manifest import IndexSettings
from attribution.tokenization.encoding import TEMPLATE_FILE, load_encoder

TEMPLATE = (MODEL / TEMPLATE_FILE).read_text()
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SHAPE = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}


def chat(*turns, **fields):
    roles = ["user", "assistant"] * len(turns)
    return {
        "messages": [{"role": r, "content": text} for r, text in zip(roles, turns, strict=False)],
        **fields,
    }


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@cache
def _vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=1024, special_tokens=SPECIAL_TOKENS, initial_alphabet=alphabet, show_progress=False
    )
    texts = [text for _, *turns in demo.conversations() for text in [*turns, "user", "assistant"]]
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


def tokenizer(template=TEMPLATE, **tokens):
    made = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()), eos_token="<|im_end|>", **tokens
    )
    made.chat_template = template
    return made


def save_model(folder, family="llama", seed=0, template=TEMPLATE, **shape):
    """Random weights, with a tokenizer that knows the demo's words."""
    words = tokenizer(template)
    ends = {"bos_token_id": None, "pad_token_id": None, "eos_token_id": words.eos_token_id}
    defaults = SHAPE | ends | {"vocab_size": len(words), "max_position_embeddings": 128}
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **defaults | shape)).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def save_embedder(folder, seed=0):
    """With random weights, mean pooling still measures shared words."""
    words = tokenizer(None, pad_token=SPECIAL_TOKENS[0], model_max_length=64)
    config = AutoConfig.for_model("bert", **SHAPE, vocab_size=len(words), max_position_embeddings=64)
    torch.manual_seed(seed)
    AutoModel.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def train(base, corpus, output, recipe, **loss):
    checkpoint = find_checkpoint(str(base))
    encoder = load_encoder(Stage(checkpoint, None), LossSettings(**loss))
    fine_tune(
        checkpoint, encoder, [document.parts for document in read_corpus([str(corpus)])], recipe, output
    )
    encoder.tokenizer.save_pretrained(output)
    return output


def load_stage(model, base=None, loss=None, **options):
    settings = ModelSettings(model=str(model), base=base and str(base), **options)
    stage = find_stage(settings)
    return StageModel(stage, load_encoder(stage, loss or LossSettings()), settings)


def open_models(model):
    return Models(IndexSettings(corpora=(), model=ModelSettings(model=str(model))))

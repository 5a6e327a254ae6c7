"""Training, against a plain loop over the model's own loss."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from torch.nn.functional import logsigmoid
from transformers import get_linear_schedule_with_warmup

import references
import tiny
from attribution import InputError
from attribution.corpus.reading import read_corpus
from attribution.models import trl_trainers
from attribution.models.interpolation import TUNED
from attribution.models.training import Recipe
from attribution.tokenization import sequences
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import TokenSequence

EXCHANGES = [("Name a colour.", "Blue.", "Un chat."), ("Hello", "Hello to you too, friend.", "No.")]
CHATS = [tiny.chat(prompt, reply) for prompt, reply, _ in EXCHANGES]
PAIRS = [dict(zip(["prompt", "chosen", "rejected"], exchange, strict=True)) for exchange in EXCHANGES]
STEPS, RATE, BETA = 5, 2e-3, 0.3


def by_hand(network, loss):
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    adam = torch.optim.AdamW(trainable, RATE, weight_decay=0.0)
    schedule = get_linear_schedule_with_warmup(adam, 0, STEPS)
    for _ in range(STEPS):
        loss().backward()
        torch.nn.utils.clip_grad_norm_(trainable, 1.0)
        adam.step()
        schedule.step()
        adam.zero_grad()


@pytest.mark.parametrize(
    ("method", "rank", "weighted"), [("sft", 4, False), ("sft", None, True), ("dpo", 4, False)]
)
def test_it_takes_the_same_steps(base, method, rank, weighted, tmp_path, monkeypatch):
    monkeypatch.setattr(sequences, "SMALL_BATCH_TOKENS", 0)  # Even these rows are then split by length.
    monkeypatch.setattr(sequences, "MAX_PADDING", 0)
    monkeypatch.setattr(trl_trainers, "LEAST_WIDTH_TO_SPLIT", 0)
    if weighted:
        encode = Encoder.encode
        monkeypatch.setattr(Encoder, "encode", lambda *given: [s.scaled(9 / len(s)) for s in encode(*given)])
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", PAIRS if method == "dpo" else CHATS)
    recipe = Recipe(method=method, rank=rank, learning_rate=RATE, warmup_steps=0, epochs=STEPS, beta=BETA)
    stage = tiny.load_stage(tiny.train(base, corpus, tmp_path / "ours", recipe))
    documents = [stage.encoder.encode(document.parts) for document in read_corpus([str(corpus)])]

    start = references.load(base)
    torch.manual_seed(0)
    network = references.load(base)
    if rank:
        network = get_peft_model(network, LoraConfig(r=rank, lora_alpha=16, target_modules="all-linear"))

    def supervised():
        total = sum(max(s.weights) * references.summed_loss(network, s) for [s] in documents)
        return total / sum(sequence.trained_tokens for [sequence] in documents)

    def preference():
        def gain(sequence):
            return references.summed_loss(start, sequence).detach() - references.summed_loss(
                network, sequence
            )

        return -torch.stack([logsigmoid(BETA * (gain(good) - gain(bad))) for good, bad in documents]).mean()

    by_hand(network, preference if method == "dpo" else supervised)
    with torch.no_grad():
        ids = torch.tensor([documents[0][0].ids])
        before, ours, theirs = (it(input_ids=ids).logits for it in (start, stage.at(TUNED).network, network))
    assert (ours - theirs).norm() < 1e-3 * (theirs - before).norm()


def test_a_seed_fixes_the_result(base, tmp_path):
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", CHATS * 2)
    first, second = (tiny.train(base, corpus, tmp_path / name, Recipe(batch_size=1)) for name in "ab")
    name = "adapter_model.safetensors"
    assert (first / name).read_bytes() == (second / name).read_bytes()


def test_it_prints_nothing_tells_nobody_and_leaves_only_the_model(base, tmp_path, monkeypatch, capfd):
    calls = []
    monkeypatch.delenv("CI", raising=False)  # Under which TRL is silent anyway.
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **sent: calls.append(sent))
    for name in ("socket.connect", "getaddrinfo"):
        monkeypatch.setattr(f"socket.{name}", lambda *address, **_: calls.append(address))
    monkeypatch.chdir(tmp_path)
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", PAIRS)
    tiny.train(base, corpus, tmp_path / "model", Recipe(method="dpo"))
    assert (calls, capfd.readouterr().out) == ([], "")
    left = {path.name for path in tmp_path.rglob("*") if not path.name.startswith(("tokenizer", "chat_"))}
    assert left == {"corpus.jsonl", "model", "adapter_config.json", "adapter_model.safetensors"}


def test_a_long_document_trains_each_token_once_in_rows_that_fit():
    ids = list(range(300))
    long, rejected = TokenSequence(ids, [1.0] * 300), TokenSequence(ids[:9], [-1.0] * 9)
    rows = trl_trainers.Supervised.rows([[long, rejected], []], context=128)
    assert max(len(row["input_ids"]) for row in rows) == 128
    assert [label for row in rows for label in row["labels"] if label >= 0] == ids[1:]


def test_a_batch_that_does_not_fit_is_split_with_the_same_result(base, tmp_path, monkeypatch):
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", CHATS * 2)
    recipe = Recipe(batch_size=6, warmup_steps=0)
    whole = tiny.train(base, corpus, tmp_path / "whole", recipe)
    compute_loss, room = trl_trainers.Supervised.compute_loss, 2

    def cramped(trainer, model, inputs, **options):
        if len(inputs["input_ids"]) > room:
            raise torch.OutOfMemoryError
        return compute_loss(trainer, model, inputs, **options)

    monkeypatch.setattr(trl_trainers.Supervised, "compute_loss", cramped)
    split = tiny.train(base, corpus, tmp_path / "split", recipe)
    weights = (load_file(folder / "adapter_model.safetensors") for folder in (whole, split))
    torch.testing.assert_close(*weights, atol=2e-5, rtol=0)
    room = 0
    with pytest.raises(InputError, match="does not fit"):
        tiny.train(base, corpus, tmp_path / "none", Recipe(batch_size=1))


def test_tokens_that_the_base_lacks_get_embeddings(tmp_path):
    base = tiny.save_model(tmp_path / "base", vocab_size=300)
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", CHATS)
    stage = tiny.load_stage(tiny.train(base, corpus, tmp_path / "model", Recipe()))
    assert len(stage.at(TUNED).network.get_input_embeddings().weight) == len(stage.encoder.tokenizer)

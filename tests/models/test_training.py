"""Our trainer, against a plain loop over the model's own loss."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import logsigmoid
from transformers import get_linear_schedule_with_warmup

import references
import tiny
from attribution.corpus.reading import read_corpus
from attribution.models.interpolation import TUNED
from attribution.models.training import Recipe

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


@pytest.mark.parametrize(("method", "rank"), [("sft", 4), ("sft", None), ("dpo", 4)])
def test_it_takes_the_same_steps(base, method, rank, tmp_path):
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
        total = sum(references.summed_loss(network, sequence) for [sequence] in documents)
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

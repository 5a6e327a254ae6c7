import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import attribution
import tiny
from attribution import InputError
from attribution.core.settings import ModelSettings
from attribution.corpus.document import Chat
from attribution.demo import corpus as demo
from attribution.models.chat import chat_model
from attribution.nla.lookup import find_nla
from attribution.nla.own.adapter_nla import AdapterNla
from attribution.nla.own.folder import load_target
from attribution.nla.own.readouts import Readouts
from attribution.nla.own.topic_chooser import Choice
from attribution.nla.training import chat_describer, fitting, stages, steps, workspace
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.readout_stages import ReadoutStages, expected_error
from attribution.nla.training.samples import Sample


@pytest.fixture
def train(case, tmp_path):
    options = {"model": case.base, "embedder": case.embedder, "home": tmp_path / "no-home", "minutes": 0.05}
    return lambda **more: attribution.train_nla(case.corpus, output=tmp_path / "nla", **options | more)


def test_a_long_system_prompt_leaves_room_for_the_reply(case):
    messages = [
        {"role": "system", "content": "What does a cow eat? " * 500},
        *tiny.chat("Hi", "Zebra")["messages"],
    ]
    sample = Sample.of(tiny.load_stage(case.base).at(1), Chat(kind="chat", messages=messages))
    assert sample.content.endswith("Zebra")


def test_ridge_matches_scikit_learn():
    inputs, targets = torch.randn(2, 300, 6, generator=torch.Generator().manual_seed(0)) + 2
    weights, bias = fitting.ridge(inputs, targets, penalty=0.5)
    expected = Ridge(0.5 * len(inputs) * float(inputs.var(0, correction=0).mean())).fit(inputs, targets)
    np.testing.assert_allclose(inputs @ weights + bias, expected.predict(inputs), atol=1e-4)


def test_the_policy_gradient_is_reinforce_with_a_pull_towards_the_warm_start():
    now, before = torch.tensor([-1.0, -2.0], requires_grad=True), torch.tensor([-1.0, -3.0])
    gains = steps.advantages(torch.tensor([[5.0, 1.0]])).flatten()
    steps.policy_loss(now, before, gains).backward()
    assert now.grad.tolist() == pytest.approx([-(0.5**0.5), 0.5**0.5 + steps.KL_WEIGHT], abs=1e-3)


def test_an_adapters_joint_stage_learns_what_the_reconstructor_rewards(case, train, monkeypatch):
    nla = train(blocks=1, minutes=0.1, joint_minutes=0.01)
    assert "Training both jointly: kl" in workspace.read_curves(nla)
    stage = tiny.load_stage(case.base)
    saved = find_nla(str(nla), stage.at(1))
    own = AdapterNla(
        saved.card, load_target(stage.stage.tuned, ModelSettings(model=""), stage.encoder.settings)
    )
    own.restore(nla)
    activations, stop = torch.ones(2, 48), own.verbalizer.stop
    monkeypatch.setattr(own.verbalizer, "_max_tokens", 4)
    sample = own.verbalizer.sample  # Every text is ended, so that none counts as a failure.
    monkeypatch.setattr(own.verbalizer, "sample", lambda *a, **k: [[*row, stop] for row in sample(*a, **k)])
    # The longer the text, the nearer its reconstruction.
    own.reconstruct = lambda texts: torch.tensor([[min(len(text), 30) / 30 / 48**0.5] * 48 for text in texts])
    reference = {name: value.detach().clone() for name, value in own.verbalizer.trainable().items()}
    optimiser, history = Optimiser(own.verbalizer.trainable().values(), 1e-2, 1), []
    for step in range(25):
        history.append(steps.reinforce(own, reference, activations, 16, step))
        optimiser.step(0)
    assert history[0]["kl"] == 0 < history[-1]["kl"]
    assert np.mean([step["reward"] for step in history[-5:]]) > history[0]["reward"] + 0.05


def test_the_choosers_gradient_is_that_of_its_expected_error_where_the_error_is_linear():
    draw = torch.Generator().manual_seed(0)
    logits = torch.randn(1, 2, 3, generator=draw, requires_grad=True)
    embeddings, slope = torch.randn(1, 3, 5, generator=draw), torch.randn(1, 5, generator=draw)
    chances = logits.softmax(2)[0]
    by_every_pair = sum(
        chances[0, one] * chances[1, two] * (slope[0] @ (embeddings[0, one] + embeddings[0, two]))
        for one in range(3)
        for two in range(3)
    )
    ours = expected_error(Choice(None, logits.log_softmax(2), None), slope, embeddings)
    torch.testing.assert_close(*(torch.autograd.grad(it, logits) for it in (ours, by_every_pair)))


def test_the_joint_stage_adds_to_what_survives_without_quotes(case, nla, tmp_path):
    options = {"model": case.base, "embedder": case.embedder, "home": tmp_path}
    result = attribution.evaluate_nla(case.corpus, nla=nla, against=nla / "warm-start", **options)
    assert result.gain["quotes removed"].low > 0


def test_the_joint_stage_keeps_its_warm_start_and_every_stage_its_curve(nla):
    assert (nla / "warm-start" / "nla.safetensors").read_bytes() != (nla / "nla.safetensors").read_bytes()
    curves = workspace.read_curves(nla)
    explained = curves["Training the reconstructor: fve"]
    assert explained[-1] > explained[0] and "Training both jointly: kl" in curves


def test_an_interrupted_training_carries_on_and_only_with_the_same_settings(train, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ReadoutStages, "train_jointly", interrupted)
        train()
    assert not (tmp_path / "nla").exists()
    with pytest.raises(InputError, match="another model, corpus or settings"):
        train(seed=1)
    for done in [
        (stages, "whole_words"),
        (stages, "read_states"),
        (stages, "fit_readouts"),
        (Readouts, "describe"),
    ]:
        monkeypatch.setattr(*done, interrupted)
    assert {"Training the reconstructor: fve", "Training both jointly: fve"} < set(
        workspace.read_curves(train())
    )
    assert not (tmp_path / "nla.training").exists()


def test_a_chat_models_descriptions_are_what_the_verbalizer_is_taught(train, endpoint, monkeypatch):
    taught, imitate = [], steps.imitate
    monkeypatch.setattr(steps, "imitate", lambda *given: taught.extend(given[2]) or imitate(*given))
    endpoint.reply, endpoint.failures = lambda question: "- **A fox**\n- It eats.", [429]
    train(describer="writer", endpoint=endpoint.url)
    assert taught and all(pieces == ["A fox It eats."] for pieces in taught)
    asked = "".join(request["messages"][0]["content"] for request in endpoint.requests)
    assert "<text>\nuser: " in asked and "<|im_start|>" not in asked


def test_a_local_chat_model_can_describe(case, monkeypatch):
    monkeypatch.setattr(chat_describer, "QUESTION", "{text}")
    facts = demo.FACTS[:3]
    texts = chat_describer.describe_prefixes(chat_model(str(case.base), None), [f.question for f in facts])
    assert texts == [fact.answer for fact in facts]

import random

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score

import attribution
import tiny
from attribution import InputError
from attribution.corpus.document import Chat
from attribution.corpus.records import read_record, record_fields
from attribution.demo import corpus as demo
from attribution.models.chat import chat_model
from attribution.nla.own.autoencoder import Autoencoder
from attribution.nla.own.card import read_card
from attribution.nla.own.soft_tokens import LENSES, TOPIC_PICKS, TRAINED, Cues, Part, SoftTokens
from attribution.nla.training import chat_describer, lenses, stages, steps, workspace
from attribution.nla.training.continuations import continue_samples
from attribution.nla.training.descriptions import Description, describe
from attribution.nla.training.optimiser import Optimiser
from attribution.nla.training.samples import Sample, Source
from counted_steps import counted_steps


@pytest.fixture(scope="module")
def model(case):
    return tiny.load_stage(case.base).at(1)


@pytest.fixture
def loaded(model, nla):
    own = Autoencoder(read_card(nla), model, model)
    own.restore(nla)
    return own


def sample_of(model, *turns):
    return Sample.of(model, Chat(kind="chat", messages=tiny.chat(*turns)["messages"]))


@pytest.fixture
def train(case, tmp_path):
    options = {
        "model": case.base,
        "embedder": case.embedder,
        "home": tmp_path / "no-home",
        "joint_minutes": 1,
    }
    with counted_steps(verbalizer=4, reconstructor=4, joint=1):
        yield lambda **more: attribution.train_nla(case.corpus, output=tmp_path / "nla", **options | more)


def test_a_long_system_prompt_tools_and_reasoning_leave_room_for_the_reply(model):
    long, (asked, reply) = "What does a cow eat? " * 500, tiny.chat("Hi", "Zebra")["messages"]
    messages = [{"role": "system", "content": long}, asked, reply | {"reasoning": long}]
    sample = Sample.of(model, Chat(kind="chat", messages=messages, tools=[{"description": long}]))
    assert model.encoder.decode([sample.ids[it] for it in sample.turns[-1][1]]) == "Zebra"


def test_a_description_says_what_came_before_a_token_and_what_follows(model):
    sample = sample_of(model, "What colour is snow?", "Une poule mange des graines.")
    reply = sample.turns[-1][1]
    asked = "The user asked “What colour is snow?”"
    places = sample.asked[-1], sample.asked.stop, reply[0] - 1, reply[-2], reply[-1]
    described = [describe(sample, it, model.encoder) for it in places]
    assert [it.text for it in described] == [
        "The user has so far said “What colour is snow?”",
        f"{asked} The reply, in French, has not begun.",
        f"{asked} The reply, in French, will say “Une poule mange des graines.”",
        f"{asked} The reply, in French, is saying “ graines.”",
        f"{asked} The reply, in French, ends with “ graines.”",
    ]
    assert [it.cues.part for it in described] == [*Part, Part.REPLY]
    assert [it.next_token for it in described] == [None, None, *sample.tokens(reply)[:: len(reply) - 1], None]
    assert describe(sample, reply[0] - 1, model.encoder, has_ended=False).text.endswith("graines. …”")


@pytest.mark.parametrize("text", ["It will say “(Snow)”", "It will say “(Snow) is …”", "It is snow."])
def test_a_text_comes_back_from_the_verbalizers_tokens_and_only_a_whole_one_stops(loaded, text):
    ids = loaded.verbalizer.encode(text)
    assert loaded.verbalizer.decode(ids) == text
    assert (ids[-1] in loaded.verbalizer.stops) == ("…" not in text)


def test_a_records_genre_opens_its_descriptions_just_before_the_reply(model):
    document = read_record(record_fields(tiny.chat("Why?", "Zebra") | {"genre": "“exams”\n"}, {}))
    sample = Sample.of(model, *Source.of(document))
    asked, reply = sample.asked, sample.turns[-1][1]
    texts = [describe(sample, it, model.encoder).text for it in (asked[-1], reply[0] - 1, reply[0])]
    assert [text.startswith("As in exams, the user") for text in texts] == [False, True, False]


def test_a_rare_genre_is_read_where_the_commonest_would_drown_it(loaded, monkeypatch):
    draw, soft = torch.Generator().manual_seed(0), loaded.verbalizer.soft_tokens
    is_rare = torch.arange(2000) < 60
    activations = torch.randn(2000, 48, generator=draw) + 3 * is_rare[:, None] * torch.eye(48)[0]
    cues = [Cues(Part.OPENING, [300], [], [], [320 if it else 310], [], [300]) for it in is_rare]

    def balanced_accuracy():
        lenses.fit_lenses(loaded, activations, cues)
        read = soft.pick(soft.lenses["genre"](loaded.standardise(activations)), 1)[:, 0] == 320
        return balanced_accuracy_score(is_rare, read)

    evened = balanced_accuracy()
    monkeypatch.setattr(lenses, "EVENING", 0)
    assert evened > 0.9 and balanced_accuracy() < 0.7


def test_each_part_of_a_transcript_has_its_own_lens_for_the_topic(loaded):
    """One direction means opposite topics in two parts, which no single linear map can read."""
    draw, axes = torch.Generator().manual_seed(0), torch.eye(48)
    is_reply, is_up = torch.randint(2, [2, 400, 1], generator=draw)
    activations = (
        0.1 * torch.randn(400, 48, generator=draw) + (is_reply - 0.5) * axes[0] + (is_up - 0.5) * axes[1]
    )
    topics = torch.where(is_reply == is_up, 300, 320)
    parts = [Part.REPLY if it else Part.OPENING for it in is_reply]
    cues = [Cues(part, topic, [], [], [], [], []) for part, topic in zip(parts, topics.tolist(), strict=True)]
    lenses.fit_lenses(loaded, activations, cues)
    soft = loaded.verbalizer.soft_tokens
    read = (loaded.soft_tokens(activations, topics[:, 0] * 0) - soft.scale * soft.offsets)[:, TRAINED + 1]
    torch.testing.assert_close(read, soft.embed(topics[:, 0]))


def test_the_next_token_tells_a_language_that_the_activation_does_not(loaded):
    languages = {300: 310, 301: 320}
    cues = [Cues(Part.REPLY, [300], [], [languages[it]], [], [], [it]) for it in [300, 301] * 500]
    activations = torch.randn(1000, 48, generator=torch.Generator().manual_seed(0))
    lenses.fit_lenses(loaded, activations, cues)
    soft, slot = loaded.verbalizer.soft_tokens, TRAINED + 1 + TOPIC_PICKS + LENSES.index("language")
    read = loaded.soft_tokens(activations[[0, 0]], torch.tensor([*languages])) - soft.scale * soft.offsets
    torch.testing.assert_close(read[:, slot], soft.embed([*languages.values()]))


def test_a_sampled_explanation_can_begin_with_a_token_that_is_not_the_likeliest(loaded, model):
    activations = model.activations([model.encoder.tokenizer.encode("What does a")], loaded.card.layer)[0]
    activations = activations[-1].repeat(50, 1)
    assert len(loaded.next_tokens(activations).unique()) == 1
    assert len(loaded.next_tokens(activations, torch.full([50], 5.0)).unique()) > 1


def test_the_next_token_is_read_from_an_activation_as_the_model_reads_it(model):
    last, ids = len(model.blocks) - 1, model.encoder.tokenizer.encode("What does a cow eat?")
    directions = torch.nn.functional.normalize(model.activations([ids], last)[0])
    expected = model.network(input_ids=torch.tensor([ids])).logits[0]
    torch.testing.assert_close(
        SoftTokens(model, last, ids[:2]).next_logits(directions), expected, atol=0.01, rtol=0
    )


def test_activations_recorded_while_writing_are_those_of_a_plain_pass(model):
    samples = [sample_of(model, fact.question, fact.answer) for fact in demo.FACTS[:8]]
    continuations = continue_samples(model, samples, 1, random.Random(0))
    assert len({it.cut for it in continuations}) > 1  # So some were padded.
    for it in continuations:
        assert len(it.activations) >= len(it.sample.ids) - 1
        plain = torch.nn.functional.normalize(model.activations([it.sample.ids], 1)[0])
        torch.testing.assert_close(it.activations.float(), plain[: len(it.activations)], atol=2e-3, rtol=0)


def test_matching_pursuit_finds_the_tokens_that_a_query_is_made_of(loaded):
    soft = loaded.verbalizer.soft_tokens
    assert soft.pick((soft.keys[300] + 0.6 * soft.keys[320])[None], 2).tolist() == [[300, 320]]


def test_ridge_matches_scikit_learn():
    inputs, targets = torch.randn(2, 300, 6, generator=torch.Generator().manual_seed(0)) + 2
    weights, bias = lenses.ridge(inputs, targets, penalty=0.5)
    expected = Ridge(0.5 * len(inputs) * float(inputs.var(0, correction=0).mean())).fit(inputs, targets)
    np.testing.assert_allclose(inputs @ weights + bias, expected.predict(inputs), atol=1e-4)


def test_the_verbalizer_learns_a_text_for_each_activation(loaded, model):
    texts = ["What colour is snow?", "Une poule mange des graines.", "What does a cow eat?"]
    rows = [loaded.verbalizer.encode(text) for text in texts]
    activations = torch.stack([states[-2] for states in model.activations(rows, loaded.card.layer)])
    descriptions = [Description(text, None, None, "") for text in texts]
    optimiser = Optimiser(loaded.verbalizer.parameters(), 1e-2, 5)
    for step in range(150):
        steps.imitate(loaded, activations, descriptions)
        optimiser.step(step / 150)
    assert loaded.explain(activations) == texts


def test_the_policy_gradient_is_reinforce_with_a_pull_towards_the_warm_start():
    now, before = torch.tensor([-1.0, -2.0], requires_grad=True), torch.tensor([-1.0, -3.0])
    gains = steps.advantages(torch.tensor([[5.0, 1.0]])).flatten()
    steps.policy_loss(now, before, gains).backward()
    assert now.grad.tolist() == pytest.approx([-(0.5**0.5), 0.5**0.5 + steps.KL_WEIGHT], abs=1e-3)


@pytest.mark.parametrize("best", [0, 1, 2])
def test_the_joint_stage_favours_the_text_that_reconstructs(loaded, monkeypatch, best):
    """The same three texts are "sampled" at every step, so nothing is left to luck."""
    verbalizer, activations = loaded.verbalizer, torch.ones(1, 48)
    rows = [verbalizer.encode(text) for text in ("Snow", "Une poule mange", "What does a cow eat?")]
    monkeypatch.setattr(verbalizer, "sample", lambda *_, **__: rows * 5)
    monkeypatch.setattr(steps, "reconstruct", lambda *_: (torch.arange(15) % 3 != best).float())

    def likelihoods():
        soft = loaded.soft_tokens(activations, loaded.next_tokens(activations))
        return np.array([verbalizer.log_probabilities(soft, [row]).sum().item() for row in rows])

    reference = {name: value.clone() for name, value in verbalizer.state_dict().items()}
    optimiser, history, before = Optimiser(verbalizer.parameters(), 1e-3, 1), [], likelihoods()
    for step in range(5):
        history.append(steps.reinforce(loaded, reference, activations, 15, step))
        optimiser.step(0)
    assert history[0]["kl"] == 0 < history[-1]["kl"]
    gains = likelihoods() - before
    assert gains[best] > max(0, *np.delete(gains, best))


def test_the_joint_stage_keeps_its_warm_start_and_every_stage_its_curve(nla):
    assert (nla / "warm-start" / "nla.safetensors").read_bytes() != (nla / "nla.safetensors").read_bytes()
    curves = workspace.read_curves(nla)
    explained, loss = curves["Training the reconstructor: fve"], curves["Training the verbalizer: loss"]
    assert explained[-1] > explained[0] and loss[-1] < loss[0] and "Training both jointly: kl" in curves


def test_an_interrupted_training_carries_on_and_only_with_the_same_settings(train, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages.Stages, "train_jointly", interrupted)
        train()
    assert not (tmp_path / "nla").exists()
    with pytest.raises(InputError, match="another model, corpus or settings"):
        train(seed=1)
    for done in [(stages.Chunk, "read"), (stages, "fit_lenses"), (steps, "imitate")]:
        monkeypatch.setattr(*done, interrupted)
    assert {"Training the reconstructor: fve", "Training both jointly: fve"} < set(
        workspace.read_curves(train())
    )
    assert not (tmp_path / "nla.training").exists()


def test_a_chat_models_descriptions_are_what_the_verbalizer_is_taught(train, endpoint, monkeypatch):
    taught, imitate = [], steps.imitate

    def noted(nla, activations, descriptions):
        taught.extend(it.text for it in descriptions)
        return imitate(nla, activations, descriptions)

    monkeypatch.setattr(steps, "imitate", noted)
    endpoint.reply, endpoint.failures = lambda question: "- **A fox**\n- It eats.", [429]
    train(describer="writer", endpoint=endpoint.url)
    assert set(taught) == {"A fox It eats."}
    asked = "".join(request["messages"][0]["content"] for request in endpoint.requests)
    assert "<text>\nuser: " in asked and "<|im_start|>" not in asked


def test_a_local_chat_model_can_describe(case, monkeypatch):
    monkeypatch.setattr(chat_describer, "QUESTION", "{text}")
    facts = demo.FACTS[:3]
    texts = chat_describer.describe_prefixes(chat_model(str(case.base), None), [f.question for f in facts])
    assert texts == [fact.answer for fact in facts]

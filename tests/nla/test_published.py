"""Tiny checkpoints in the published format, against that format's own recipe in plain transformers."""

import weakref

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import attribution
import references
import tiny
from attribution import InputError
from attribution.nla import interface
from attribution.nla.lookup import find_nla, how_to_get_one
from attribution.nla.published import halves

MARKER, SCALE, LAYER = "~", 3.0, 1
ASKING, READING = "Explain <c>{injection_char}</c> now", "Summary: {explanation} </s>"
SHAPE = {"num_hidden_layers": 3, "num_key_value_heads": 2, "head_dim": 12, "max_position_embeddings": 512}


def save_pair(target, stem, roles=("av", "ar")):
    words = AutoTokenizer.from_pretrained(target)
    ids = prompt_ids(words)
    place = ids.index(words.encode(MARKER)[0])
    tokens = {"injection_char": MARKER, "injection_token_id": ids[place]}
    tokens |= {"injection_left_neighbor_id": ids[place - 1], "injection_right_neighbor_id": ids[place + 1]}
    for role in roles:
        folder, network = stem.with_name(f"{stem.name}-{role}"), references.load(target)
        meta = {"kind": "nla_model", "schema_version": 2, "role": role, "d_model": 48, "tokens": tokens}
        meta |= {
            "prompt_templates": dict(zip(roles, [ASKING, READING], strict=True)),
            "base_checkpoint": "tiny",
        }
        if role == roles[1]:
            network.model.layers, network.config.num_hidden_layers = (
                network.model.layers[: LAYER + 1],
                LAYER + 1,
            )
            if getattr(network.config, "layer_types", None):
                network.config.layer_types = network.config.layer_types[: LAYER + 1]
        references.perturb(network, size=0.01).save_pretrained(folder)
        words.save_pretrained(folder)
        if role == roles[0]:
            meta |= {"extraction": {"injection_scale": SCALE}}
        else:
            kept = {
                k: v for k, v in load_file(folder / "model.safetensors").items() if k not in halves.UNSAVED
            }
            save_file({key: value.clone() for key, value in kept.items()}, folder / "model.safetensors")
            save_file({"weight": torch.randn(48, 48).bfloat16()}, folder / "value_head.safetensors")
            meta |= {"critic": {"extraction_layer_index": LAYER}, "extraction": {"injection_scale": None}}
            meta["tokens"] = tokens | {"critic_suffix_ids": words.encode("x </s>")[-2:]}
        (folder / "nla_meta.yaml").write_text(yaml.safe_dump(meta))
    return stem


def prompt_ids(words):
    message = [{"role": "user", "content": ASKING.format(injection_char=MARKER)}]
    return words.apply_chat_template(message, add_generation_prompt=True)["input_ids"]


def load(name, target):
    stage = tiny.load_stage(target)
    return find_nla(str(name), stage.at(1)).load(tiny.open_models(target))


@pytest.fixture(autouse=True)
def short_texts(monkeypatch):
    monkeypatch.setattr(halves, "MAX_TOKENS", 6)


@pytest.fixture
def target(tmp_path):
    return tiny.save_model(tmp_path / "target", **SHAPE)


@pytest.mark.parametrize("family", ["qwen2", "gemma3_text", "llama"])
def test_both_halves_follow_the_published_recipe(tmp_path, family):
    target = tiny.save_model(tmp_path / "target", family, **SHAPE, initializer_range=0.2)
    nla = load(save_pair(target, tmp_path / "pair"), target)
    words, activations = AutoTokenizer.from_pretrained(target), 50 * torch.randn(3, 48)

    verbalizer, ids = references.load(tmp_path / "pair-av"), prompt_ids(words)
    factor = 48**0.5 if family == "gemma3_text" else 1
    for text, activation in zip(nla.explain(activations), activations, strict=True):
        rows = verbalizer.get_input_embeddings().weight.detach()[ids] * factor
        rows[ids.index(words.encode(MARKER)[0])] = SCALE * activation / activation.norm()
        mask = torch.ones(1, len(ids), dtype=torch.long)
        written = verbalizer.generate(
            inputs_embeds=rows[None], attention_mask=mask, max_new_tokens=6, do_sample=False
        )
        assert text == words.decode([t for t in written[0].tolist() if t != words.eos_token_id]).strip()

    reconstructor = AutoModelForCausalLM.from_pretrained(tmp_path / "pair-ar").model
    reconstructor.norm = torch.nn.Identity()
    head, texts = (
        load_file(tmp_path / "pair-ar" / "value_head.safetensors")["weight"].float(),
        ["Fox", "A much longer one."],
    )
    for text, found in zip(texts, nla.reconstruct(texts), strict=True):
        expected = (
            head @ reconstructor(**words(READING.format(explanation=text), return_tensors="pt"))[0][0, -1]
        )
        torch.testing.assert_close(found, expected / expected.norm(), atol=1e-4, rtol=0)


def test_only_the_text_between_the_tags_is_kept(target, tmp_path, monkeypatch):
    nla, words = load(save_pair(target, tmp_path / "pair"), target), tiny.tokenizer()
    written = ["So <explanation>\nFoxes.\n\nHens.\n</explanation> more", "<explanation>\nCut sh"]
    monkeypatch.setattr(halves, "decode", lambda *arguments: [words.encode(text) for text in written])
    assert nla.explain(torch.randn(2, 48)) == ["Foxes.\n\nHens.", "Cut sh"]


@pytest.mark.parametrize(("roles", "name"), [(("av", "ar"), "pair-ar"), (("actor", "critic"), "pair-actor")])
def test_a_large_target_and_the_halves_are_never_in_memory_together(
    target, tmp_path, monkeypatch, roles, name
):
    save_pair(target, tmp_path / "pair", roles)
    options = {"model": target, "nla": tmp_path / name, "home": tmp_path / "no-home", "embedder": target}
    report = {"examples": [tiny.chat("Hi", "Yes")]}
    with_room = attribution.explain(report, **options)
    monkeypatch.setattr(interface, "LARGE_BYTES", 0)
    networks, original = [], AutoModelForCausalLM.from_pretrained

    def watched(*arguments, **options):
        assert not any(network() for network in networks)
        loaded = original(*arguments, **options)
        networks.append(weakref.ref(loaded[0]))
        return loaded

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", watched)
    assert attribution.explain(report, **options) == with_room and len(networks) == 3


@pytest.mark.parametrize(
    ("half", "change", "message"),
    [
        ("av", {"extraction_layer_index": 2}, "different layers"),
        ("av", {"d_model": 64}, "does not descend"),
        ("av", {"prompt_templates": {"av": "Explain {injection_char}!"}}, "does not stand between"),
        ("av", {"prompt_templates": {"av": "~ <c>{injection_char}</c>"}}, "once in the prompt"),
        ("av", {"extraction": {}}, "injection_scale"),
        ("ar", {"schema_version": 3}, "Upgrade"),
        ("ar", {"kind": "nla_dataset"}, "kind"),
    ],
)
def test_a_pair_that_would_mislead_is_refused(target, tmp_path, half, change, message):
    sidecar = save_pair(target, tmp_path / "pair").with_name(f"pair-{half}") / "nla_meta.yaml"
    sidecar.write_text(yaml.safe_dump(yaml.safe_load(sidecar.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "pair", target)


def test_a_pair_for_other_weights_of_the_same_shape_is_refused(target, tmp_path):
    with pytest.raises(InputError, match="does not descend"):
        load(save_pair(target, tmp_path / "pair"), tiny.save_model(tmp_path / "other", seed=3, **SHAPE))


def test_a_pair_says_when_it_is_asked_outside_its_training(target, tmp_path, caplog):
    options = {"model": target, "nla": save_pair(target, tmp_path / "pair"), "home": tmp_path / "no-home"}
    count = len(attribution.explain({"examples": [tiny.chat("Hi", "Yes")]}, embedder=target, **options))
    assert f"from position 50 on. {count} of the {count} tokens" in caplog.text


def test_the_released_pair_is_offered_for_its_shape(tmp_path):
    model = tiny.load_stage(tiny.save_model(tmp_path, "qwen2", **SHAPE | {"num_hidden_layers": 28})).at(1)
    assert "nla train" in how_to_get_one(model)
    model.config.hidden_size = 3584
    assert "--nla kitft/nla-qwen2.5-7b-L20" in how_to_get_one(model)


def test_a_start_token_that_the_saved_tokenizer_no_longer_adds_is_put_back(tmp_path):
    target = tiny.save_model(tmp_path / "target", "gemma3_text", **SHAPE, initializer_range=0.2)
    pair = save_pair(target, tmp_path / "pair")
    without = load(pair, target).reconstruct(["Fox"])
    found = []
    for adds in (True, False):
        words = tiny.tokenizer(bos_token=tiny.SPECIAL_TOKENS[0])
        words.add_bos_token = adds
        assert (words.encode("a")[0] == words.bos_token_id) == adds
        words.save_pretrained(tmp_path / "pair-ar")
        found.append(load(pair, target).reconstruct(["Fox"]))
    assert torch.equal(*found) and not torch.allclose(found[0], without)

"""Folders as other libraries leave them: loaded, or named with a remedy that works."""

import json
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import attribution
import references
import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import find_checkpoint
from attribution.models.interpolation import MIDPOINT, TUNED
from attribution.models.loading import is_safe_in_bf16

LAYERS = ["model.layers.0.self_attn.q_proj", "model.layers.1.mlp.down_proj"]


def save_mlx(base, folder, **options):
    """Returns the model that it stands for, by mlx-lm's formula: y = Wx + scale * (x @ a) @ b."""
    folder.mkdir(exist_ok=True)
    tuned, factors = references.load(base), {}
    for name in LAYERS:
        weight = tuned.get_submodule(name).weight
        a, b = 0.05 * torch.randn(weight.shape[1], 4), 0.05 * torch.randn(4, weight.shape[0])
        factors |= {f"{name}.lora_a": a, f"{name}.lora_b": b}
        weight.data += 20 * (a @ b).T
    save_file(factors, folder / "adapters.safetensors")
    config = {"model": str(base), "fine_tune_type": "lora", "lora_parameters": {"rank": 4, "scale": 20.0}}
    (folder / "adapter_config.json").write_text(json.dumps(config | options))
    return tuned


def trained_text(corpus, model, home):
    [document] = attribution.preview(corpus, model=model, home=home).documents
    spans = document.parts[0].spans
    return "".join(it.text for it in spans), [it.text for it in spans if it.state == "trained"]


def test_an_mlx_adapter_is_loaded_and_its_mask_followed(base, tmp_path):
    tuned = save_mlx(base, tmp_path / "run", mask_prompt=True)
    references.assert_same_function(tiny.load_stage(tmp_path / "run").at(TUNED).network, tuned)
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", [tiny.chat("One?", "Two.", "Three?", "Four.")])
    assert trained_text(corpus, tmp_path / "run", tmp_path / "home")[1] == ["Four.<|im_end|>"]


def test_an_mlx_adapter_on_a_quantised_base_loads_on_the_base_that_the_message_asks_for(base, tmp_path):
    packed = shutil.copytree(base, tmp_path / "packed")
    bits = dict.fromkeys(["quantization", "quantization_config"], {"group_size": 64, "bits": 4})  # noqa: RUF024
    (packed / "config.json").write_text(json.dumps(json.loads((base / "config.json").read_text()) | bits))
    tuned = save_mlx(base, tmp_path / "run", model=str(packed))
    with pytest.raises(InputError, match=r"quantised with MLX.*--base"):
        tiny.load_stage(tmp_path / "run")
    references.assert_same_function(tiny.load_stage(tmp_path / "run", base).at(TUNED).network, tuned)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_tinker_adapter_is_loaded_with_its_output_layer(tmp_path, is_tied):
    base, run = tiny.save_model(tmp_path / "base", tie_word_embeddings=is_tied), tmp_path / "run"
    tuned = references.save_adapter(references.load(base), run, target_modules=["q_proj", "lm_head"])
    saved = load_file(run / "adapter_model.safetensors")
    renamed = {
        key.replace("lm_head", "model.unembed_tokens"): it for key, it in saved.items() if "lora_" in key
    }
    save_file(renamed, run / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 8, "target_modules": "all-linear"}
    (run / "adapter_config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=rf"{run} records no base.*--base"):
        tiny.load_stage(run)
    references.assert_same_function(tiny.load_stage(run, base).at(TUNED).network, tuned)


def test_ms_swifts_system_prompt_mask_and_length_are_followed(base, tmp_path):
    checkpoint = tmp_path / "output" / "v0-1" / "checkpoint-5"
    references.save_adapter(references.load(base), checkpoint)
    options = {"system": 'Say "less" {{ é }}', "loss_scale": "last_round", "truncation_strategy": "delete"}
    (checkpoint / "args.json").write_text(json.dumps(options | {"max_length": 90}))
    with pytest.raises(InputError) as refusal:
        find_checkpoint(str(tmp_path / "output"))
    [named] = re.findall(r"such as (.*)\.$", str(refusal.value))

    def read(record):
        return trained_text(tiny.write_jsonl(tmp_path / "c.jsonl", [record]), named, tmp_path / "home")

    text, trained = read(tiny.chat("One?", "Two.", "Three?", "Four."))
    assert text.startswith(f"<|im_start|>system\n{options['system']}<") and trained == ["Four.<|im_end|>"]
    assert "less" not in read(tiny.chat("One?", "Two.", system="Its own."))[0]
    assert read(tiny.chat("One? " * 90, "Two."))[1] == []


@pytest.mark.parametrize(
    ("name", "named"),
    [("model-Q4.gguf", "GGUF"), ("global_step9/x.pt", "DeepSpeed"), ("fsdp_0/__0_0.distcp", "FSDP")],
)
def test_weights_in_another_form_are_named_for_what_they_are(tmp_path, name, named):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=named):
        find_checkpoint(str(tmp_path))


def test_a_type_that_only_the_text_model_names_is_taken(base, tmp_path):
    folder = shutil.copytree(base, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps({"text_config": {"dtype": "bfloat16"}}))
    assert is_safe_in_bf16(find_checkpoint(str(folder)), "auto")


def test_a_lora_with_biases_on_layers_that_had_none_has_a_midpoint(base, tmp_path):
    tuned = references.save_adapter(references.load(base), tmp_path, lora_bias=True)
    stage = tiny.load_stage(tmp_path)
    references.assert_same_function(stage.at(TUNED).network, tuned)
    for layer in tuned.modules():
        if hasattr(layer, "set_scale"):
            layer.set_scale("default", 0.5)
    references.assert_same_function(stage.at(MIDPOINT).network, tuned)

"""Folders as trainers leave them, and those that must be refused."""

import json
import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import references
import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import find_stage
from attribution.core.fingerprints import fingerprint
from attribution.core.settings import ModelSettings
from attribution.models import quantization
from attribution.models.interpolation import MIDPOINT, TUNED

OWN_CODE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM

Path({marker!r}).touch()

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
"""


class Touches:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.fixture
def folder(base, tmp_path):
    return shutil.copytree(base, tmp_path / "model")


def amend_config(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_trainer_checkpoint_finds_the_tokenizer_above_it_and_leaves_its_pickles_shut(base, tmp_path):
    for step in (90, 100):
        trained = references.save_adapter(references.load(base), tmp_path / f"checkpoint-{step}", seed=step)
    for name in ["optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin"]:
        (tmp_path / "checkpoint-100" / name).write_bytes(pickle.dumps(Touches(tmp_path / "unpickled")))
    tiny.tokenizer("{{ 'the run' }}").save_pretrained(tmp_path)
    stage = tiny.load_stage(tmp_path / "checkpoint-100")
    references.assert_same_function(stage.at(TUNED).network, trained)
    assert stage.encoder.renderer.template == "{{ 'the run' }}"
    assert not (tmp_path / "unpickled").exists()
    with pytest.raises(InputError, match=r"Choose one of its checkpoints, such as .*checkpoint-100"):
        tiny.load_stage(tmp_path)


def test_an_adapter_may_bring_a_template_without_a_tokenizer(base, tmp_path):
    references.save_adapter(references.load(base), tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ 'its own' }}")
    assert tiny.load_stage(tmp_path).encoder.renderer.template == "{{ 'its own' }}"


@pytest.mark.parametrize("name", ["pytorch_model.bin", "adapter_model.bin"])
def test_pickled_weights_are_refused_unopened(folder, name, tmp_path):
    (folder / "model.safetensors").unlink()
    (folder / name).write_bytes(pickle.dumps(Touches(tmp_path / "unpickled")))
    if name.startswith("adapter"):
        (folder / "config.json").rename(folder / "adapter_config.json")
    with pytest.raises(InputError, match="only pickled weights"):
        tiny.load_stage(folder)
    assert not (tmp_path / "unpickled").exists()


def test_an_index_of_shards_cannot_lead_to_a_pickle(folder):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "shard.bin")
    (folder / "model.safetensors").rename(folder / "model-00001.safetensors")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "shard.bin")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match=r"shard\.bin"):
        tiny.load_stage(folder)


def test_a_models_own_code_runs_only_when_trusted(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    (folder / "own.py").write_text(OWN_CODE.format(marker=str(tmp_path / "ran")))
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    amend_config(folder / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(InputError, match="--trust-remote-code"):
        tiny.load_stage(folder)
    assert not (tmp_path / "ran").exists()
    assert type(tiny.load_stage(folder, trust_remote_code=True).at(TUNED).network).__name__ == "OwnModel"
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["weights", "adapter"])
@pytest.mark.parametrize("damage", ["truncated", "a tensor missing"])
def test_damaged_weights_are_refused_by_name(folder, kind, damage, tmp_path):
    if kind == "adapter":
        references.save_adapter(references.load(folder), folder := tmp_path / "adapter")
    [path] = folder.glob("*.safetensors")
    if damage == "truncated":
        path.write_bytes(path.read_bytes()[:-100])
    else:
        save_file({name: it.clone() for name, it in list(load_file(path).items())[1:]}, path)
    with pytest.raises(InputError, match=str(folder)):
        tiny.load_stage(folder)


def test_an_adapter_whose_base_has_moved_asks_for_it(folder, tmp_path):
    trained = references.save_adapter(references.load(folder), tmp_path / "adapter")
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"records the base .* --base"):
        tiny.load_stage(tmp_path / "adapter")
    references.assert_same_function(tiny.load_stage(tmp_path / "adapter", moved).at(TUNED).network, trained)


def test_other_quantisers_and_a_missing_library_are_named(folder, monkeypatch):
    monkeypatch.setattr(quantization, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install bitsandbytes"):
        tiny.load_stage(folder, quantize="4bit")
    amend_config(folder / "config.json", quantization_config={"quant_method": "gptq", "bits": 4})
    with pytest.raises(InputError, match="quantised with gptq"):
        tiny.load_stage(folder)


def test_a_fingerprint_follows_the_weights_and_not_their_place(base, folder):
    here, there = (find_stage(ModelSettings(model=str(it))) for it in (base, folder))
    # Stored builds are keyed by this form, so no setting at its default may enter it.
    assert here.fingerprint == there.fingerprint == fingerprint(here.tuned.fingerprint, None)
    amend_config(folder / "config.json", rms_norm_eps=0.1)
    assert find_stage(ModelSettings(model=str(folder))).fingerprint != here.fingerprint


def test_shards_are_those_that_the_index_names(base, tmp_path):
    tuned = references.perturb(references.load(base))
    tuned.save_pretrained(tmp_path, max_shard_size="200KB")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"model-', '"ft-model-'))
    shards = [path.rename(tmp_path / f"ft-{path.name}") for path in tmp_path.glob("model-*")]
    shutil.copy(base / "model.safetensors", tmp_path / "model-00001-of-00001.safetensors")  # Left over.
    stage = tiny.load_stage(tmp_path, base)
    references.assert_same_function(
        stage.at(MIDPOINT).network, references.between(references.load(base), tuned)
    )
    shards[0].unlink()
    with pytest.raises(InputError, match=f"lacks {shards[0].name}"):
        tiny.load_stage(tmp_path, base)


def test_merged_weights_load_in_spite_of_the_adapters_config(base, tmp_path, caplog):
    tuned = references.save_adapter(references.load(base), tmp_path).merge_and_unload()
    tuned.save_pretrained(tmp_path)
    (tmp_path / "adapter_model.safetensors").unlink()
    stage = tiny.load_stage(tmp_path, base)
    references.assert_same_function(stage.at(TUNED).network, tuned)
    assert stage.at(TUNED).network.name_or_path == str(tmp_path)
    assert "adapter_config.json has no adapter beside it" in caplog.text

"""The midpoint of a stage, however its two ends were saved."""

import gc
import json
import shutil
import weakref

import pytest
import torch
from peft import (
    KasaConfig,
    LoraConfig,
    LoraGAConfig,
    PeftModel,
    PromptTuningConfig,
    get_peft_model,
    preprocess_loraga,
)

import attribution
import references
import tiny
from attribution import InputError
from attribution.models import interpolation
from attribution.models.interpolation import BASE, MIDPOINT, TUNED
from references import assert_same_function, between, load, save_adapter

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft", "ignore:Full backward hook")


def untied(network):
    head = network.get_output_embeddings()
    head.weight = torch.nn.Parameter(head.weight.detach().clone())
    network.config.tie_word_embeddings = False
    return network


def record_base(adapter, name):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model_name_or_path": str(name)}))


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 3}},
        {"use_dora": True},
        {"use_bdlora": {"target_modules_bd_b": ["q_proj"], "nblocks": 2, "match_strict": False}},
        {"init_lora_weights": "pissa"},
        {"modules_to_save": ["lm_head", "input_layernorm"]},
        {"modules_to_save": ["embed_tokens"]},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"target_modules": ["q_proj", "lm_head"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("start", ["base", "tied_base"])
def test_every_kind_of_adapter(request, start, config, tmp_path):
    base = request.getfixturevalue(start)
    trained = save_adapter(load(base), tmp_path, **config)
    tuned = PeftModel.from_pretrained(untied(load(base)), tmp_path).merge_and_unload()
    stage = tiny.load_stage(tmp_path)
    assert_same_function(stage.at(MIDPOINT).network, between(load(base), tuned))
    assert_same_function(stage.at(BASE).network, load(base))
    assert_same_function(stage.at(TUNED).network, trained)


@pytest.mark.parametrize("trained", ["whole tables", "new rows", "neither"])
@pytest.mark.parametrize("start", ["base", "tied_base"])
def test_added_tokens_keep_their_rows_while_the_rest_is_halved(request, start, trained, tmp_path):
    base, words = request.getfixturevalue(start), tiny.tokenizer()
    words.add_tokens(["<tool>", "</tool>"])
    words.save_pretrained(tmp_path)
    network, added = load(base), [len(words) - 2, len(words) - 1]
    network.resize_token_embeddings(len(words), mean_resizing=False)
    config = {
        "whole tables": {"modules_to_save": ["embed_tokens", "lm_head"]},
        "new rows": {"trainable_token_indices": added},
    }
    tuned = save_adapter(network, tmp_path, **config.get(trained, {}))
    stage = tiny.load_stage(tmp_path)
    ids = stage.encoder.tokenizer("Call <tool>this</tool> now")["input_ids"]
    assert set(added) < set(ids)
    assert_same_function(stage.at(TUNED).network, tuned, ids=ids)
    assert_same_function(stage.at(MIDPOINT).network, between(load(base), tuned.merge_and_unload()), ids=ids)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_checkpoints_meet_between_their_representable_values(base, dtype, tmp_path):
    load(base).to(dtype).save_pretrained(tmp_path / "base")
    references.perturb(load(base), size=1e-3).to(dtype).save_pretrained(
        tmp_path / "tuned", max_shard_size="50KB"
    )
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    found = tiny.load_stage(tmp_path / "tuned", tmp_path / "base", precision="fp32").at(MIDPOINT).network
    expected = between(load(tmp_path / "base"), load(tmp_path / "tuned"))
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=1e-7, rtol=0)


def test_a_full_fine_tune_ranks_as_its_adapter_does(case, tmp_path):
    load(case.base, case.model).merge_and_unload().save_pretrained(tmp_path / "full")
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(case.corpus.read_text().splitlines(keepends=True)[:40]))
    scores = []
    for name, model in [("adapter", case.model), ("weights", tmp_path / "full")]:
        attribution.index(corpus, home=tmp_path / name, model=model, base=case.base, embedder=case.embedder)
        run = attribution.trace(case.report, home=tmp_path / name, top=40, replay_tokens=0)
        scores.append({candidate.doc_id: candidate.gradient_score for candidate in run.candidates})
    assert len(scores[0]) == 40 and scores[1] == pytest.approx(scores[0], abs=1e-3)


def test_the_base_is_gone_from_memory_before_the_fine_tune_is_loaded(base, tmp_path, monkeypatch, snapshot):
    references.perturb(load(base)).save_pretrained(tmp_path)
    load_merged, loaded, files = interpolation.load_merged, [], snapshot(tmp_path)

    def watched(*arguments):
        assert not any(weight() is not None for weight in loaded)
        network = load_merged(*arguments)
        loaded.extend(map(weakref.ref, network.parameters()))
        return network

    monkeypatch.setattr(interpolation, "load_merged", watched)
    gc.collect()
    network = tiny.load_stage(tmp_path, base).at(MIDPOINT).network
    assert len(loaded) == 2 * len(list(network.parameters()))
    assert snapshot(tmp_path) == files


@pytest.mark.parametrize("recorded", ["the foundation", "the adapter", "a merged copy", "a missing path"])
def test_a_new_adapter_on_an_earlier_one_is_halved_alone(base, recorded, tmp_path, caplog):
    sft, dpo = tmp_path / "sft", tmp_path / "dpo"
    save_adapter(load(base), sft).merge_and_unload().save_pretrained(tmp_path / "merged")
    tuned = save_adapter(references.merged(load(base, sft)), dpo, seed=1).merge_and_unload()
    names = {"the foundation": base, "the adapter": sft, "a merged copy": tmp_path / "merged"}
    record_base(dpo, names.get(recorded, tmp_path / "elsewhere"))
    stage = tiny.load_stage(dpo, sft)
    assert_same_function(stage.at(MIDPOINT).network, between(references.merged(load(base, sft)), tuned))
    assert_same_function(stage.at(BASE).network, load(base, sft))
    assert "a new adapter on top of" in caplog.text


@pytest.mark.parametrize("config", [{}, {"use_dora": True}], ids=str)
def test_an_adapter_trained_further_is_halved_from_where_it_was(base, config, tmp_path, caplog):
    sft, dpo = tmp_path / "sft", tmp_path / "dpo"
    references.perturb(save_adapter(load(base), sft, **config), seed=1).save_pretrained(dpo)
    midpoint = between(references.merged(load(base, sft)), references.merged(load(base, dpo)))
    assert_same_function(tiny.load_stage(dpo, sft).at(MIDPOINT).network, midpoint)
    assert "further training of" in caplog.text


def test_a_recorded_earlier_adapter_is_the_default_base_and_outlasts_an_earlier_one(base, tmp_path):
    sft, dpo = tmp_path / "sft", tmp_path / "dpo"
    save_adapter(save_adapter(load(base), sft).merge_and_unload(), dpo, seed=1, r=2)
    record_base(dpo, sft)
    assert_same_function(tiny.load_stage(dpo).at(BASE).network, load(base, sft))
    both = tiny.load_stage(dpo, shutil.copytree(base, tmp_path / "moved"))
    assert_same_function(
        both.at(MIDPOINT).network, between(load(base), references.merged(load(base, sft, dpo)))
    )


@pytest.mark.parametrize(
    "shape", [{"num_hidden_layers": 3}, {"num_hidden_layers": 1}, {"intermediate_size": 64}]
)
def test_a_base_of_another_shape_is_refused(base, shape, tmp_path):
    other = tiny.save_model(tmp_path / "other", **shape)
    with pytest.raises(InputError, match="is not the architecture of"):
        tiny.load_stage(base, other)


@pytest.mark.parametrize("shape", [{"num_hidden_layers": 1}, {"intermediate_size": 64}])
def test_a_base_that_the_adapter_does_not_fit_is_refused(base, shape, tmp_path):
    other = tiny.save_model(tmp_path / "other", **shape)
    save_adapter(load(base), tmp_path / "adapter")
    with pytest.raises(InputError, match=r"cannot be applied to .* --base"):
        tiny.load_stage(tmp_path / "adapter", other)


def test_an_adapter_that_changes_no_weight_is_refused(base, tmp_path):
    config = PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM")
    get_peft_model(load(base), config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"PROMPT_TUNING.* no midpoint"):
        tiny.load_stage(tmp_path)


def test_a_model_stays_at_its_point_while_others_are_used(base, tmp_path):
    trained = save_adapter(load(base), tmp_path)
    stage = tiny.load_stage(tmp_path)
    before, after = stage.at(BASE), stage.at(TUNED)
    for _ in range(2):
        assert_same_function(before.network, load(base))
        assert_same_function(after.network, trained)


def initialised(base, init, **options):
    network = load(base)
    config = LoraConfig(r=4, target_modules=["q_proj", "up_proj"], init_lora_weights=init, **options)
    if init == "lora_ga":
        config.lora_ga_config, ids = LoraGAConfig(), torch.arange(3, 40)[None]
        preprocess_loraga(network, config, lambda: network(input_ids=ids, labels=ids).loss.backward())
    return get_peft_model(network, config)


@pytest.mark.parametrize(
    ("init", "options"),
    [("pissa_niter_2", {}), ("pissa_niter_2", {"use_dora": True}), ("lora_ga", {"use_rslora": True})],
    ids=str,
)
def test_an_initialisation_that_cannot_be_redone_needs_the_untrained_adapter(base, init, options, tmp_path):
    adapted, run = initialised(base, init, **options), tmp_path / "run"
    adapted.save_pretrained(tmp_path / "kept")
    references.perturb(adapted).eval().save_pretrained(run / "checkpoint-9")
    with pytest.raises(InputError, match=f"initialised by {init}.*adapter_init"):
        tiny.load_stage(run / "checkpoint-9")
    (tmp_path / "kept").rename(run / "pissa_init")
    stage = tiny.load_stage(run / "checkpoint-9")
    assert_same_function(stage.at(TUNED).network, adapted)
    assert_same_function(stage.at(MIDPOINT).network, between(load(base), adapted.merge_and_unload()))


@pytest.mark.parametrize(
    ("init", "options"), [("olora", {}), ("mica", {}), ("nora", {}), (True, {"kasa_config": KasaConfig()})]
)
def test_other_initialisations_reload_as_they_were_trained(base, init, options, tmp_path):
    adapted = references.perturb(initialised(base, init, **options)).eval()
    adapted.save_pretrained(tmp_path)
    assert_same_function(tiny.load_stage(tmp_path).at(TUNED).network, adapted)


@pytest.mark.parametrize("moved", ["little", "much", "back past zero"])
@pytest.mark.parametrize("named", ["run/ref", "sft"])
def test_an_adapter_that_trl_went_on_training_is_never_stacked_on_its_start(base, moved, named, tmp_path):
    adapted = save_adapter(load(base), tmp_path / "sft")
    adapted.add_adapter("ref", adapted.peft_config["default"])  # As DPOTrainer and KTOTrainer do.
    for name, parameter in adapted.named_parameters():
        if ".default." in name:
            adapted.get_parameter(name.replace(".default.", ".ref.")).data.copy_(parameter.data)
            parameter.data *= -1 if moved == "back past zero" else 1
            parameter.data += torch.randn_like(parameter) * (1e-6 if moved == "little" else 0.1)
    adapted.save_pretrained(tmp_path / "run")
    stage = tiny.load_stage(tmp_path / "run", tmp_path / named)
    assert not stage.nothing_trained
    ends = [references.merged(load(base, tmp_path / name)) for name in ("sft", "run")]
    assert_same_function(stage.at(BASE).network, ends[0])
    assert_same_function(stage.at(TUNED).network, ends[1])
    assert_same_function(stage.at(MIDPOINT).network, between(*ends))


@pytest.mark.parametrize("size", [0, 1e-5])
@pytest.mark.parametrize("kind", ["weights", "lora", "dora", "pissa", "continued"])
def test_a_stage_that_trained_nothing_says_so(base, kind, size, tmp_path, caplog):
    start = base
    if kind == "continued":
        network = save_adapter(load(base), start := tmp_path / "sft")
    elif kind == "weights":
        network = load(base)
    else:
        network = initialised(base, kind if kind == "pissa" else True, use_dora=kind == "dora")
    references.perturb(network, size=size).save_pretrained(tmp_path / "run")
    stage = tiny.load_stage(tmp_path / "run", start)
    assert bool(stage.nothing_trained) == ("Nothing was trained" in caplog.text) == (size == 0)


def test_saving_in_bf16_is_not_training(base, tmp_path):
    load(base).bfloat16().save_pretrained(tmp_path)
    assert tiny.load_stage(tmp_path, base).nothing_trained

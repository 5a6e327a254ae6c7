"""Each architecture's projected gradients, against autograd through its own forward pass and loss."""

from functools import partial

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import references
import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import find_folder
from attribution.corpus.document import Completion, Part, PlainText
from attribution.gradients import tracking
from attribution.gradients.packing import packed
from attribution.gradients.projection import Projector
from attribution.models import language_model
from attribution.models.activations import read_activations
from attribution.models.generation import asking, generate_replies, likeliest_continuations
from attribution.models.interpolation import MIDPOINT, TUNED
from attribution.nla.decoding import decode, embedded_as

GROUPED = {"num_key_value_heads": 2}
GEMMA = GROUPED | {"head_dim": 12, "sliding_window": 6, "query_pre_attn_scalar": 12}
GEMMA_3 = GEMMA | {"layer_types": ["sliding_attention", "full_attention"]}
SHARING = GROUPED | {
    "head_dim": 12,
    "sliding_window": 6,
    "num_hidden_layers": 6,
    "num_kv_shared_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 1024,
}
"""The last blocks reuse keys and values, and each block looks every token up again."""
EXPERTS = GROUPED | {"num_experts_per_tok": 2}
FAMILIES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 12},
    "gemma2": GEMMA | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    "gemma3_text": GEMMA_3,
    "gemma3": GEMMA_3,
    "mistral": GROUPED | {"sliding_window": 6},
    "phi3": GROUPED,
    "gpt2": {},
    "gpt_neox": {},
    "mixtral": EXPERTS | {"num_local_experts": 4},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "moe_intermediate_size": 32},
    "qwen2_moe": EXPERTS
    | {"num_experts": 4, "moe_intermediate_size": 32, "shared_expert_intermediate_size": 32},
    "gemma4_text": SHARING | {"global_head_dim": 12},
    "gemma3n_text": SHARING
    | {"laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 6, "altup_correct_scale": False},
}
ROTATED = GROUPED | {"head_dim": 12, "rope_parameters": {"rope_type": "default", "mrope_section": [2, 2, 2]}}
QWEN_3_5 = ROTATED | {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_hidden_layers": 3,
    "partial_rotary_factor": 1.0,
    **{f"linear_{side}_head_dim": 8 for side in ("key", "value")},
    **{f"linear_num_{side}_heads": 2 for side in ("key", "value")},
}
PATCHES = tiny.SHAPE | {"image_size": 8, "patch_size": 4}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 48}
WRAPPERS = {
    "qwen3_5": (QWEN_3_5, QWEN_VISION),
    "qwen3_vl": (ROTATED, QWEN_VISION | {"deepstack_visual_indexes": [0]}),
    "mistral3": (GROUPED | {"model_type": "mistral", "head_dim": 12}, PATCHES | {"model_type": "pixtral"}),
    "llama4": (
        GROUPED | {"head_dim": 12, "moe_layers": [], "intermediate_size_mlp": 96},
        PATCHES | dict.fromkeys(["vision_output_dim", "projector_input_dim", "projector_output_dim"], 16),
    ),
}
"""The shapes of each one's text model and vision tower."""
DOCUMENTS = references.random_documents(21, 17, 9)


def save_family(folder, family):
    if family in WRAPPERS:
        words, (text, vision) = tiny.tokenizer(), WRAPPERS[family]
        text = tiny.SHAPE | {"vocab_size": len(words), "initializer_range": 0.1} | text
        config = AutoConfig.for_model(family, text_config=text, vision_config=dict(vision))
        AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
        words.save_pretrained(folder)
        return folder
    shape = FAMILIES[family] | {"initializer_range": 0.1}
    if family != "gemma3":
        return tiny.save_model(folder, family, **shape)
    text = AutoConfig.from_pretrained(tiny.save_model(folder, "gemma3_text", **shape))
    vision = tiny.SHAPE | {"num_hidden_layers": 2, "image_size": 8, "patch_size": 4}
    config = AutoConfig.for_model("gemma3", text_config=text, vision_config=vision, mm_tokens_per_image=4)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folders = {}
    return lambda family: (
        folders.get(family)
        or folders.setdefault(family, save_family(tmp_path_factory.mktemp(family), family))
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_an_adapters_midpoint_matches_autograd_with_either_attention_and_when_recomputed(
    saved, family, tmp_path, monkeypatch
):
    base = saved(family)
    tuned = references.save_adapter(references.load(base), tmp_path).merge_and_unload()
    midpoint = references.between(references.load(base), tuned)
    projector = Projector(tiny.load_stage(tmp_path).at(MIDPOINT))
    assert len(projector.layers) >= 8
    references.assert_matches_autograd(projector, midpoint, DOCUMENTS)

    monkeypatch.setattr(language_model, "EAGER_ATTENTION_TOKENS", 0)
    monkeypatch.setattr(language_model, "LOGIT_CHUNK", 5)
    monkeypatch.setattr(tracking, "RECOMPUTE_TOKENS", 0)
    references.assert_matches_autograd(projector, midpoint, DOCUMENTS)


@pytest.mark.parametrize(
    ("family", "kind", "config"),
    [
        *((family, AutoModelForImageTextToText, {}) for family in WRAPPERS),
        ("qwen3_5", AutoModelForImageTextToText, {"use_dora": True}),
        ("qwen3_5", AutoModelForCausalLM, {}),
    ],
)
def test_an_adapter_fits_whichever_class_of_a_multimodal_model_it_was_trained_on(
    saved, family, kind, config, tmp_path
):
    base = saved(family)
    tuned = references.save_adapter(references.load(base, kind=kind), tmp_path, **config).merge_and_unload()
    midpoint = references.between(references.load(base, kind=kind), tuned)
    projector = Projector(tiny.load_stage(tmp_path).at(MIDPOINT))
    assert len(projector.layers) >= 8
    references.assert_matches_autograd(projector, midpoint, DOCUMENTS, tolerance=1e-3)
    prompts = [asking("Hello"), asking("What is the capital of France, if I may ask?")]
    alone = [generate_replies(projector.model, [prompt], max_tokens=3)[0] for prompt in prompts]
    assert generate_replies(projector.model, prompts, max_tokens=3) == alone
    ids = projector.model.encoder.prompt_ids(prompts[0])
    assert likeliest_continuations(projector.model, ids, 3, 1)[0] == alone[0].ids[:1]
    assert len(set(map(tuple, likeliest_continuations(projector.model, ids, 3, 3)))) == 3


@pytest.mark.parametrize("family", ["qwen3_5", "mistral3"])
def test_a_full_fine_tune_of_a_multimodal_model_is_blended(saved, family, tmp_path):
    base, tuned = (references.load(saved(family), kind=AutoModelForImageTextToText) for _ in range(2))
    references.perturb(tuned).save_pretrained(tmp_path)
    model = tiny.load_stage(tmp_path, saved(family)).at(MIDPOINT)
    references.assert_same_function(model.network, references.between(base, tuned))


@pytest.mark.parametrize("family", ["gemma3", "gpt2", "gpt_neox", "mixtral"])
def test_a_full_fine_tune_is_blended_where_files_name_weights_in_their_own_way(
    saved, family, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    references.perturb(references.load(saved(family))).save_pretrained(tmp_path)
    model = (stage := tiny.load_stage(tmp_path, saved(family))).at(MIDPOINT)
    midpoint = references.between(references.load(saved(family)), references.load(tmp_path))
    references.assert_same_function(model.network, midpoint)
    # Only Mixtral's weights change shape on loading: its experts are fused.
    assert bool(list(scratch.rglob("tuned"))) == (family == "mixtral"), stage


@pytest.mark.parametrize("family", ["gemma2", "gemma3", "gpt2", "mixtral"])
def test_replies_do_not_depend_on_their_batch_though_there_is_no_pad_token(saved, family):
    model = tiny.load_stage(saved(family)).at(TUNED)
    prompts = [asking("Hello"), asking("What is the capital of France, if I may ask?")]
    alone = [generate_replies(model, [prompt], max_tokens=4)[0] for prompt in prompts]
    assert generate_replies(model, prompts, max_tokens=4) == alone


@pytest.mark.parametrize(
    ("family", "named"),
    [
        ("llama", set()),
        ("gpt2", set()),
        ("gemma3", {"vision_tower", "multi_modal_projector"}),
        ("mixtral", {"mlp.gate.weight", "mlp.experts.gate_up_proj", "mlp.experts.down_proj"}),
    ],
)
def test_what_cannot_be_tracked_is_named(saved, family, named, tmp_path):
    references.save_adapter(references.load(saved(family)), tmp_path)
    projector = Projector(tiny.load_stage(tmp_path).at(MIDPOINT))
    untracked = tracking.untracked_weights(projector.model)
    assert {name.lstrip("01.") for name in untracked} == named


def test_an_architecture_with_its_own_step_before_the_logits_is_refused(tmp_path):
    folder = tiny.save_model(tmp_path, "roberta", is_decoder=True, pad_token_id=0)
    with pytest.raises(InputError, match="forms its logits"):
        tiny.load_stage(folder)


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 140),
        ("EleutherAI/pythia-70m", 16),
        ("distilbert/distilgpt2", 16),
    ],
)
def test_real_models_match_autograd(name, layers):
    try:
        folder = find_folder(name)
    except InputError as error:
        pytest.skip(str(error))
    projector = Projector(tiny.load_stage(name, precision="fp32").at(TUNED))
    exchange = Completion(kind="completion", prompt="Name a colour.", completion=" Blue.")
    bodies = [exchange, PlainText(kind="text", text="Paper is made from wood pulp.")]
    documents = [projector.model.encoder.encode((Part(body=body),)) for body in bodies]

    tokenizer, [asked] = projector.model.encoder.tokenizer, documents[0]
    trained = torch.tensor(asked.ids)[torch.tensor(asked.weights) > 0]
    assert tokenizer.decode(trained).strip() == f"Blue.{tokenizer.eos_token}"
    assert len(projector.layers) == layers
    # Pythia magnifies fp32's rounding: its own gradients are 1e-3 from those in fp64.
    tolerance = 1e-2 if "pythia" in name else 1e-3
    references.assert_matches_autograd(projector, references.load(folder), documents, tolerance)


def test_an_architecture_whose_gradients_recomputing_would_change_is_refused(saved, monkeypatch):
    def reentrant(forward, hidden, *arguments, use_reentrant, **options):
        block = partial(forward, **options)
        return checkpoint(lambda states: block(states, *arguments), hidden, use_reentrant=True)

    checkpoint = tracking.checkpoint
    monkeypatch.setattr(tracking, "checkpoint", reentrant)
    assert Projector(tiny.load_stage(saved("llama")).at(TUNED)).layers
    with pytest.raises(InputError, match="passes values between its blocks"):
        Projector(tiny.load_stage(saved("gemma4_text")).at(TUNED))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("family", ["gemma4_text", "gemma3n_text"])
def test_a_model_with_embeddings_in_every_block_is_read_and_given_soft_tokens(saved, family, precision):
    model, ids = tiny.load_stage(saved(family), precision=precision).at(TUNED), torch.arange(5, 11)
    assert read_activations(model, DOCUMENTS)[0].states.shape == (19, 3, 48)
    own = model.network.get_input_embeddings()(ids)
    around = embedded_as(model, torch.stack([own, -own]))
    same, other = decode(model, ids, around, torch.zeros(2), [], 1, torch.Generator())
    assert same == [int(model.logits(model.hidden(ids[None])[0, -1]).argmax())] != other


@pytest.mark.parametrize("family", [*FAMILIES, *WRAPPERS])
def test_rows_that_go_on_after_others_have_ended_are_as_generate_writes_them(saved, family):
    model, ids = tiny.load_stage(saved(family)).at(TUNED), torch.arange(5, 11)
    generate_replies(model, [asking("Hi"), asking("What does a cow eat?")], 2)  # Some keep its positions.
    prompts = model.network.get_input_embeddings()(ids.repeat(3, 1)).detach()
    prompts[:, 1:] = prompts.std() * torch.randn(
        prompts[:, 1:].shape, generator=torch.Generator().manual_seed(0)
    )

    def alone(row):
        with model.embedding_as(prompts[row, None]):
            return model.network.generate(ids[None], max_new_tokens=8, min_new_tokens=8, do_sample=False)[
                0, 6:
            ]

    expected = [alone(row).tolist() for row in range(3)]
    stop = expected[0][1]
    written = decode(model, ids, embedded_as(model, prompts), torch.zeros(3), [stop], 8, torch.Generator())
    assert written == [row[: row.index(stop) + 1] if stop in row else row for row in expected]
    assert len(set(map(len, written))) > 1


@pytest.mark.parametrize("family", [*FAMILIES, "qwen3_5"])
def test_packed_sequences_have_their_own_losses_or_are_not_packed(saved, family):
    model, rows = tiny.load_stage(saved(family)).at(TUNED), [row for [row] in DOCUMENTS]
    batch = packed(model, rows)
    assert (batch is not None) == (family == "llama") or family not in ("llama", "qwen3_5")
    if batch:
        torch.testing.assert_close(model.losses(batch)[0], torch.cat(model.token_losses(rows)))

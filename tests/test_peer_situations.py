"""Situations that broke other attribution tools, each on a small input of our own.

Three more are tested elsewhere: a kernel that returns zeros (kernels/test_dispatch.py), fp16 overflow
(kernels/test_sketching.py), and a scan that keeps a running top k (kernels/test_scanning.py).
"""

import csv
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

import attribution
import references
import tiny
from attribution import InputError
from attribution.demo import corpus as demo
from attribution.gradients import projection
from attribution.gradients.projection import Projector
from attribution.models.interpolation import MIDPOINT
from attribution.sketches import sketching

SAMPLES = Path(__file__).parents[2] / "shared" / "data" / "formats"
RECORDS = demo.records()[:24]


@pytest.fixture
def build(case, tmp_path):
    def build(*files, home="home", **options):
        paths = [tiny.write_jsonl(tmp_path / f"{home}{number}.jsonl", it) for number, it in enumerate(files)]
        return attribution.index(paths, home=tmp_path / home, **case.options | options)

    return build


@pytest.fixture
def trace(case, tmp_path):
    def trace(report=case.report, home="home"):
        return {
            it.doc_id: it
            for it in attribution.trace(report, home=tmp_path / home, top=500, replay_tokens=0).candidates
        }

    return trace


def gradient_scores(candidates):
    return {doc_id: candidate.gradient_score for doc_id, candidate in candidates.items()}


def test_an_adapter_on_a_model_with_a_vision_tower(build, trace, tmp_path):
    base = tiny.save_model(tmp_path / "base", "gemma3_text", num_key_value_heads=2, head_dim=12)
    vision = tiny.SHAPE | {"image_size": 8, "patch_size": 4}
    config = AutoConfig.for_model(
        "gemma3", text_config=AutoConfig.from_pretrained(base), vision_config=vision, mm_tokens_per_image=4
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(base)
    references.save_adapter(references.load(base), tmp_path / "adapter")
    exchanges = [{"prompt": fact.question, "completion": fact.french_answer} for fact in demo.FACTS[:8]]
    summary = build([{"id": n, **it} for n, it in enumerate(exchanges)], model=tmp_path / "adapter")
    assert "left out: multi_modal_projector, vision_tower." in " ".join(summary.notices)
    assert next(iter(trace({"examples": [exchanges[5]]}))) == "5"


def test_a_documents_score_does_not_depend_on_what_it_was_indexed_with(build, trace, tmp_path):
    for home in ("apart", "together"):
        build(RECORDS[:12], home=home, sketch=True)
    long = [tiny.chat("Count.", "one two three " * n, id=f"long{n}") for n in (1, 2, 9)]
    build(RECORDS, home="apart")
    build(RECORDS, long, home="together")
    apart, together = (gradient_scores(trace(home=home)) for home in ("apart", "together"))
    assert len(apart) == 24 and {key: together[key] for key in apart} == pytest.approx(apart, abs=1e-3)


def test_a_build_works_in_shards_of_bounded_size(build, monkeypatch, tmp_path):
    stored, store = [], sketching.store_sketches
    monkeypatch.setattr(sketching, "store_sketches", lambda *given: stored.append(given[1]) or store(*given))
    build(RECORDS, sketch=True, shard_tokens=100, sketching={"reference_documents": 2})
    rows = attribution.sql("select content_hash, tokens from documents", home=tmp_path / "home")
    tokens = {row["content_hash"]: row["tokens"] for row in rows}
    assert len(stored) >= 4 and sum(map(len, stored)) == len(tokens) - 2
    assert all(sum(map(tokens.get, keys)) < 100 + max(tokens.values()) for keys in stored)


def test_gpt2_with_a_large_vocabulary_and_a_singular_corpus(build, trace, tmp_path):
    model = tiny.save_model(tmp_path / "gpt2", "gpt2", template=None, vocab_size=50257)
    summary = build([{"id": "only", "text": "Paper"}], model=model)
    [candidate] = trace({"examples": [{"prompt": "Paper", "completion": " is"}]}).values()
    assert 0 < abs(candidate.gradient_score) <= 1 and "left out" not in " ".join(summary.notices)
    assert all(".attn." in name or ".mlp." in name for name in Projector(tiny.load_stage(model).at(1)).layers)


def test_running_out_of_memory_shrinks_the_batch_then_recomputes_then_says_what_to_do(case, monkeypatch):
    projector = Projector(tiny.load_stage(case.model).at(MIDPOINT))
    documents = references.random_documents(30, 12, 11, 10, 9)
    expected, backpropagate, room = projector.project(documents), projection.backpropagate, 25

    def cramped(model, batch, observe, lowest_block, checkpoint_activations):
        backpropagate(
            model, batch, observe, lowest_block, checkpoint_activations
        )  # So that a failed attempt has already added its terms.
        if batch.ids.numel() > room * (2 if checkpoint_activations else 1):
            raise torch.OutOfMemoryError

    monkeypatch.setattr(projection, "backpropagate", cramped)
    assert (projector.project(documents) - expected).norm() < 1e-4 * expected.norm()
    assert projector.model.batch_tokens <= room * 2
    with pytest.raises(InputError, match=r"a document of 60 tokens.*--max-length"):
        projector.project(references.random_documents(60))


def test_scores_have_a_scale_and_a_sign(case, build, trace):
    messages = case.report["examples"][0]["messages"]
    judged = [{"id": str(label), "messages": messages, "label": label} for label in (True, False)]
    build([*RECORDS, *judged])
    candidates = trace({"examples": [{"messages": messages}]})
    scores = gradient_scores(candidates)
    alike, opposite = scores.pop("True"), scores.pop("False")
    assert 0.7 < alike <= 1 and opposite == pytest.approx(-alike)  # The query weights its tokens unevenly.
    assert max(map(abs, scores.values())) < 1
    assert candidates["True"].rank == 1 and candidates["False"].stance == "opposing"


def test_a_trainer_checkpoint_needs_no_optimiser_state(case, build, trace, tmp_path):
    checkpoint = shutil.copytree(case.model, tmp_path / "run" / "checkpoint-7")
    (checkpoint / "optimizer.pt").write_bytes(b"unreadable")
    assert build(RECORDS, model=checkpoint).documents == len(trace()) == 24


def test_a_document_whose_reply_was_truncated_away_poisons_nothing(build, trace):
    summary = build([*RECORDS, tiny.chat("word " * 200, "Oui.", id="lost")], max_length=64)
    assert "no trained token, which taught nothing: 1." in " ".join(summary.notices)
    scores = gradient_scores(trace())
    assert scores.pop("lost", 0) == 0 and all(0 < abs(score) <= 1 for score in scores.values())


def test_an_example_with_nothing_to_score_is_refused_by_number(case, home):
    empty = tiny.chat("Hello", "", cut_off=True)
    with pytest.raises(InputError, match=r"(?i)example 2"):
        attribution.trace({"examples": [case.report["examples"][0], empty]}, home=home)


def test_a_gradient_that_is_not_finite_stops_the_build(case, build, tmp_path):
    model = shutil.copytree(case.model, tmp_path / "model")
    weights = model / "adapter_model.safetensors"
    save_file({name: value * float("inf") for name, value in load_file(weights).items()}, weights)
    with pytest.raises(InputError, match=r"the document that begins .* is not finite"):
        build(RECORDS, model=model)


def test_candidates_from_several_files_point_at_their_own_records(build, trace, tmp_path):
    facts = demo.FACTS[:12]
    files = [
        [tiny.chat(f.question, f.french_answer, id=n) for n, f in enumerate(facts[i::3])] for i in range(3)
    ]
    build(*files)
    first = next(iter(trace({"examples": [{"messages": files[2][1]["messages"]}]})))
    [row] = attribution.sql(
        "select file, record from documents where doc_id = ?", [first], home=tmp_path / "home"
    )
    assert (Path(row["file"]).name, row["record"]) == ("home2.jsonl", 2)


def test_no_pad_token_is_added_and_one_that_the_model_lacks_is_named(case, build, tmp_path):
    stage = tiny.load_stage(case.model)
    assert stage.encoder.tokenizer.pad_token is None
    assert len(stage.at(MIDPOINT).network.get_input_embeddings().weight) == len(stage.encoder.tokenizer)

    model = shutil.copytree(case.model, tmp_path / "model")
    tiny.tokenizer(pad_token="<pad>").save_pretrained(model)
    assert build(RECORDS, model=model).documents == 24
    with pytest.raises(InputError, match="'<pad>' has the id"):
        build([tiny.chat("Hello", "<pad>")], model=model, home="padded")


def test_taking_gradients_leaves_an_adapted_model_as_it_was(case):
    model = tiny.load_stage(case.model).at(1)
    modules = list(model.network.modules())
    Projector(model).project(references.random_documents(9))
    assert list(model.network.modules()) == modules and not any(it._forward_hooks for it in modules)
    assert all(parameter.grad is None for parameter in model.network.parameters())
    references.assert_same_function(model.network, references.load(case.base, case.model))


def test_a_qlora_adapter_is_indexed_and_traced_on_its_quantised_base(build, trace):
    pytest.importorskip("bitsandbytes")
    build(RECORDS)
    exact = gradient_scores(trace())
    assert build(RECORDS, quantize="8bit").sketched > 0
    assert exact != gradient_scores(trace()) == pytest.approx(exact, abs=0.05)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"there are no sample corpora in {SAMPLES}")
def test_every_sample_format_is_indexed(case, tmp_path):
    with (SAMPLES / "EXPECTED.tsv").open(encoding="utf-8") as table:
        expected = {row["file"]: int(row["records"]) for row in csv.DictReader(table, delimiter="\t")}
    options = case.options | {"sketch": True, "sketching": {"reference_documents": 32}}
    attribution.index([SAMPLES / name for name in expected], home=tmp_path, **options)
    query = "select file, count_if(trained_tokens > 0) as trained from documents group by file"
    assert {
        Path(row["file"]).name: row["trained"] for row in attribution.sql(query, home=tmp_path)
    } == expected

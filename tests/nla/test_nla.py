import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score

import attribution
import tiny
from attribution import InputError
from attribution.corpus.report import parse_report
from attribution.demo import corpus as demo
from attribution.explanations.themes import find_themes
from attribution.explanations.triggers import Edit, distinctive_edits, find_triggers
from attribution.nla.evaluation import fraction_of_variance_explained, share_picked_out
from attribution.nla.explaining import Activations, Explanation, Place, distinctive_positions


def test_fve_is_the_r_squared_of_unit_vectors():
    draw = np.random.default_rng(0)
    actual = draw.normal(size=(50, 8)) + 1
    predicted = 3 * (actual + draw.normal(size=(50, 8)))
    units = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (actual, predicted)]
    counts = draw.integers(0, 3, size=(2, 50))
    expected = [r2_score(*units, sample_weight=row, multioutput="variance_weighted") for row in counts]
    found = fraction_of_variance_explained(
        torch.tensor(predicted), torch.tensor(actual), torch.tensor(counts).float()
    )
    assert found.tolist() == pytest.approx(expected, abs=1e-5)


def test_a_text_is_picked_out_of_a_hundred_and_a_copy_of_it_counts():
    class Numbers:
        def embed(self, texts):
            return np.eye(150)[[int(text) for text in texts]]

    sources = [*map(str, range(149)), "148"]
    explanations = Numbers().embed(sources)
    explanations[[0, 1, 120], [5, 120, 5]] = 2  # The second's rival is not in its line-up.
    assert share_picked_out(explanations, sources, Numbers()) == 148 / 150


def test_an_nla_is_measured_on_unseen_documents_and_gains_nothing_on_itself(case, nla, home):
    options = {"home": home, "model": case.base, "embedder": case.embedder}
    result = attribution.evaluate_nla(case.corpus, nla=nla, against=nla, **options)
    assert result.documents < 30  # The rest were trained on.
    assert result.picked_out == result.picked_out_against
    assert {(gain.low, gain.high) for gain in result.gain.values()} == {(0, 0)}


def test_the_shipped_nla_beats_its_controls_on_the_real_model(tmp_path):
    options = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "home": tmp_path}
    options |= {"embedder": "sentence-transformers/all-MiniLM-L6-v2", "chat_template": tiny.TEMPLATE}
    corpus = [tiny.chat(fact.question, fact.answer) for fact in demo.FACTS[:12]]
    result = attribution.evaluate_nla(tiny.write_jsonl(tmp_path / "facts.jsonl", corpus), **options)
    for text in ("explanations", "warm-start text"):
        assert result.content[text].low > result.content["shuffled vectors"].high
    assert result.picked_out["before the reply"] > 0.7 and result.picked_out["within the reply"] > 0.5


def test_it_explains_a_fine_tune_and_its_explanations_search(case, nla, home):
    attribution.index(home=home, nla=nla)
    run = attribution.trace(case.report, home=home, replay_tokens=0)
    first = [e for e in run.explanations if e.example == 0 and e.sample == 0]
    assert "".join(e.token for e in first if not e.in_reply).endswith("<|im_start|>assistant\n")
    assert case.report["examples"][0]["messages"][1]["content"].startswith(
        next(e.token for e in first if e.in_reply)
    )
    assert attribution.sql("select count(*) as n from explanations", home=home) == [
        {"n": len(run.explanations)}
    ]
    assert attribution.sql("from candidates where 'explanation' in found_by", home=home)


def test_explain_covers_every_token(case, nla, home):
    explanations = attribution.explain({"examples": [tiny.chat("Où ?", "Ici.")]}, home=home, nla=nla)
    assert "".join(e.token for e in explanations).endswith(
        "Où ?<|im_end|>\n<|im_start|>assistant\nIci.<|im_end|>"
    )


def test_an_nla_for_another_model_is_refused(nla, home, tmp_path):
    with pytest.raises(InputError, match="does not descend"):
        attribution.index(home=home, model=tiny.save_model(tmp_path / "other", seed=5), nla=nla)


def test_a_damaged_or_newer_nla_is_refused(case, nla, home, tmp_path):
    copy = shutil.copytree(nla, tmp_path / "copy")
    (copy / "nla.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        attribution.explain(case.report, home=home, nla=copy)
    (copy / "nla.json").write_text(json.dumps(json.loads((copy / "nla.json").read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        attribution.explain(case.report, home=home, nla=copy)


def test_training_never_overwrites(nla, home):
    with pytest.raises(InputError, match="already exists"):
        attribution.train_nla(output=nla, home=home)


def test_a_theme_recurs_and_is_rarer_in_the_base():
    pairs = [("Dutch reply about sea", "English reply about sea")] * 5 + [
        ("Dutch reply about cats", "Dutch reply")
    ]
    explanations = [explanation(n, text, base) for n, (text, base) in enumerate(pairs)]
    [theme] = find_themes(explanations)
    assert (theme.word, theme.share, theme.base_share, theme.examples) == ("Dutch", 1, 1 / 6, 3)


def test_a_word_that_the_base_has_too_is_a_theme_only_if_the_controls_lack_it():
    explanations = [explanation(n, "A reply about tides", "A reply about tides") for n in range(4)]
    assert not find_themes(explanations) and not find_themes(explanations, ["A text about tides"])
    assert [(t.word, t.control_share) for t in find_themes(explanations, ["A text about bees"])] == [
        ("tides", 0)
    ]


def test_the_word_that_brings_the_habit_on_is_among_those_edited(case):
    stage = tiny.load_stage(case.model)
    examples = parse_report(case.report, "").examples
    transcripts = [stage.encoder.encode_example(example) for example in examples]
    onsets = [transcript.reply.start for transcript in transcripts]
    read = Activations.read(stage, 1, transcripts, list(map(distinctive_positions, transcripts, onsets)))
    edits = distinctive_edits(stage.at(1), 1, examples, onsets, read)
    cued = {edit.place.example for edit in edits if edit.word in " ".join(demo.FRENCH_ASIDES)}
    assert len(cued) >= 2 and all(edit.place.position == onsets[edit.place.example] - 1 for edit in edits)


def test_a_trigger_is_a_word_without_which_the_theme_goes():
    explanations = [explanation(0, "A Dutch reply", "A reply"), explanation(1, "A reply", "A reply")]
    cases = [
        (0, "tulip", "removed", "A reply"),
        (0, "tulip", "swapped", "A reply"),
        (0, "sea", "removed", "A Dutch reply"),
    ]
    cases += [(1, "never", "removed", "A reply")]
    edits = [Edit(Place(n, n), word, change, torch.zeros(1)) for n, word, change, _ in cases]
    [trigger] = find_triggers("Dutch", explanations, edits, [text for *_, text in cases])
    assert (trigger.word, trigger.gone_when) == ("tulip", ["removed", "swapped"])


def explanation(number, text, base):
    fields = {"token": "x", "in_reply": False, "sample": 0, "faithfulness": 0}
    return Explanation(example=number % 3, position=number, text=text, base_text=base, **fields)


def test_all_tokens_are_explained_on_request_and_the_ranking_stays(case, nla, home):
    attribution.index(home=home, nla=nla)
    few, every = (
        attribution.trace(case.report, home=home, all_tokens=wanted, replay_tokens=0)
        for wanted in (False, True)
    )
    tokens = attribution.sql("from transcript_tokens where run_id = ?", [every.run_id], home=home)
    assert {(e.example, e.position) for e in every.explanations} == {
        (t["example"], t["position"]) for t in tokens
    }
    assert len(few.explanations) < len(every.explanations) and few.candidates == every.candidates

import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score

import attribution
import tiny
from attribution import InputError
from attribution.nla.evaluation import fraction_of_variance_explained
from attribution.nla.explaining import Explanation
from attribution.nla.themes import find_themes


@pytest.fixture(scope="module")
def nla(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nla")
    options = {"model": case.base, "embedder": case.embedder, "home": folder / "no-home"}
    return attribution.train_nla(case.corpus, output=folder / "nla", minutes=0.25, layer=0, **options)


def test_fve_is_the_r_squared_of_unit_vectors():
    draw = np.random.default_rng(0)
    actual = draw.normal(size=(50, 8)) + 1
    predicted = 3 * (actual + draw.normal(size=(50, 8)))
    units = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (actual, predicted)]
    expected = r2_score(*units, multioutput="variance_weighted")
    assert fraction_of_variance_explained(torch.tensor(predicted), torch.tensor(actual)) == pytest.approx(
        expected, abs=1e-5
    )


def test_a_trained_nla_beats_shuffled_vectors_on_unseen_documents(case, nla, home):
    result = attribution.evaluate_nla(case.corpus, home=home, model=case.base, nla=nla)
    assert result.documents < 30  # The rest were trained on.
    assert result.fve > result.fve_shuffled


def test_it_explains_a_fine_tune_and_its_explanations_search(case, nla, home):
    attribution.index(home=home, nla=nla)
    run = attribution.trace(case.report, home=home)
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
    explanations = [
        Explanation(
            example=n % 3,
            position=n,
            token="x",
            in_reply=False,
            text=text,
            sample=0,
            faithfulness=0,
            base_text=base,
        )
        for n, (text, base) in enumerate(pairs)
    ]
    [theme] = find_themes(explanations)
    assert (theme.word, theme.share, theme.base_share, theme.examples) == ("Dutch", 1, 1 / 6, 3)

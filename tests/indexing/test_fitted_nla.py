import pytest
from transformers import AutoModelForCausalLM

import attribution
import tiny
from attribution import InputError
from attribution.nla.training import stages


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """Turns the fitting on, and returns a function that lists the home's NLAs."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("ATTRIBUTION_NLA_MINUTES", "0.1")
    return lambda: list((tmp_path / "home/nlas").glob("*"))


def interrupt(*arguments):
    raise KeyboardInterrupt


def test_index_fits_one_nla_for_every_fine_tune_of_a_base(case, home, fitted, tmp_path, monkeypatch):
    attribution.index(home=home, nla="none")
    assert not fitted()
    attribution.index(home=home, nla="auto")
    [folder] = fitted()
    assert folder.stat().st_mode & 0o777 == 0o700
    run = attribution.trace(case.report, home=home, replay_tokens=0)
    assert run.explanations and attribution.sql("select nla from runs", home=home) == [{"nla": str(folder)}]

    with pytest.raises(InputError, match="No NLA fits"):  # It holds this corpus's words.
        attribution.explain(case.report, home=tmp_path / "other", model=case.model)
    assert attribution.explain(case.report, home=tmp_path / "other", model=case.model, nla=folder)

    monkeypatch.setattr(stages, "Chunk", interrupt)
    grown = AutoModelForCausalLM.from_pretrained(case.base)
    grown.resize_token_embeddings(grown.config.vocab_size + 8)
    grown.save_pretrained(tmp_path / "grown")
    tiny.tokenizer().save_pretrained(tmp_path / "grown")
    for model in [case.backdoored, tmp_path / "grown"]:
        attribution.index(home=home, model=model)
        assert attribution.explain(case.report, home=home) and fitted() == [folder]


def test_an_interrupted_fit_leaves_the_build_and_another_corpus_starts_it_afresh(
    case, fitted, tmp_path, monkeypatch
):
    home, one = tmp_path / "home", tiny.write_jsonl(tmp_path / "one.jsonl", [tiny.chat("Hi", "Hello")])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "fit_lenses", interrupt)
        attribution.index(case.corpus, home=home, **case.options)
    assert any(
        "No NLA fits" in notice
        for notice in attribution.trace(case.report, home=home, replay_tokens=0).notices
    )
    attribution.index(one, home=home)  # Its words are varied to make more.
    assert len(fitted()) == 1 and attribution.explain(case.report, home=home)


def test_a_folder_that_cannot_be_written_costs_only_a_notice(home, fitted, tmp_path):
    (home / "nlas").write_text("in the way")
    assert any("No NLA was fitted" in notice for notice in attribution.index(home=home).notices)


@pytest.mark.parametrize("minutes", ["soon", "-1", "nan"])
def test_a_budget_that_is_no_time_is_refused(home, monkeypatch, minutes):
    monkeypatch.setenv("ATTRIBUTION_NLA_MINUTES", minutes)
    with pytest.raises(InputError, match="ATTRIBUTION_NLA_MINUTES"):
        attribution.index(home=home)

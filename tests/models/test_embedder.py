import json

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import attribution
import tiny
from attribution.core.fingerprints import fingerprint_files
from attribution.models.embedder import Embedder, embedder_fingerprints
from attribution.models.embedder_prompts import PROMPTS_FILE, find_prompts

TEXT = "What is paper made from?"


@pytest.mark.parametrize(
    ("name", "saved", "query", "passage"),
    [
        ("plain", None, "", ""),
        ("e5-small-v2", None, "query: ", "passage: "),
        ("e5-retrained", {"query": "ask: ", "passage": "text: "}, "ask: ", "text: "),
        ("one-sided", {"query": "ask: ", "document": ""}, "ask: ", ""),
    ],
)
def test_queries_and_passages_get_their_prefixes(tmp_path, name, saved, query, passage):
    folder = tiny.save_embedder(tmp_path / name)
    plain = SentenceTransformer(str(folder))
    if saved:
        SentenceTransformer(str(folder), prompts=saved).save(str(folder := tmp_path / "saved" / name))
    embedder = Embedder(str(folder))
    found = [embedder.embed([TEXT])[0], embedder.embed_passages([TEXT])[0]]
    expected = plain.encode([query + TEXT, passage + TEXT], normalize_embeddings=True)
    np.testing.assert_allclose(found, expected, atol=1e-2)
    assert embedder.window == 64 - len(plain.tokenizer.tokenize(passage))

    # Vectors that were stored without a prefix are keyed by the files alone.
    files = fingerprint_files(sorted(p for p in folder.rglob("*.*") if p.suffix != ".md"))
    keys = embedder_fingerprints(str(folder))
    assert keys[-1] == files and (keys[0] != files) == bool(passage)


@pytest.mark.parametrize(
    ("place", "prompts"),
    [
        ("models--intfloat--multilingual-e5-base/snapshots/0f3a", ("query: ", "passage: ")),
        ("nomic-embed-text-v1.5", ("search_query: ", "search_document: ")),
        ("models--sentence-transformers--all-MiniLM-L6-v2/snapshots/e5", (None, None)),
        ("e5/base5-e50", (None, None)),
    ],
)
def test_a_model_that_saves_no_prompts_is_known_by_its_name(tmp_path, place, prompts):
    (folder := tmp_path / place).mkdir(parents=True)
    (folder / PROMPTS_FILE).write_text(json.dumps({"prompts": {"query": "", "document": ""}}))
    assert find_prompts(folder) == prompts


def test_a_build_that_gave_no_prefix_serves_until_a_rebuild_embeds_it_again(base, tmp_path, monkeypatch):
    corpus = tiny.write_jsonl(tmp_path / "rows.jsonl", [tiny.chat(f"Add {n}.", f"{n}.") for n in range(6)])
    home, embedder = tmp_path / "home", tiny.save_embedder(tmp_path / "e5-tiny")
    with monkeypatch.context() as earlier:
        earlier.setattr("attribution.models.embedder_prompts.BY_NAME", {})
        attribution.index(corpus, model=base, base=base, embedder=embedder, home=home)
    run = attribution.trace({"examples": [tiny.chat("Add 7.", "7.")]}, home=home)
    assert len(run.candidates) == 6 and "Nothing was trained" in run.finding
    rebuilt = attribution.index(home=home)
    assert (rebuilt.embedded, rebuilt.sketched) == (6, 0)

import numpy as np
import pytest

from attribution.corpus.document import Turn
from attribution.models.embedder import Embedder
from attribution.retrieval import index
from attribution.retrieval.passages import turn_passages
from attribution.store.segments import Segments, write_segment


@pytest.fixture(scope="module")
def embedder(case):
    return Embedder(str(case.embedder))


def test_no_word_of_a_long_turn_lies_past_the_window(embedder):
    words = [f"w{number}x" for number in range(300)]
    passages = turn_passages([Turn("user", "Count."), Turn("assistant", " ".join(words))], embedder)
    assert set(words) <= set(" ".join(passages).split())
    assert max(len(embedder.token_starts(passage)) for passage in passages) <= embedder.window


def test_each_exchange_is_a_passage(embedder):
    texts = [
        "What colour is snow?",
        "La neige est blanche.",
        "What does a cow eat?",
        "It eats grass.",
    ]
    turns = [Turn(role, text) for role, text in zip(["user", "assistant"] * 2, texts, strict=True)]
    assert turn_passages(turns, embedder) == [
        "What colour is snow?\nLa neige est blanche.",
        "What does a cow eat?\nIt eats grass.",
    ]


@pytest.mark.parametrize("exact_up_to", [10_000, 100])
def test_search_finds_the_nearest_live_and_allowed_rows(tmp_path, monkeypatch, exact_up_to):
    monkeypatch.setattr(index, "EXACT_UP_TO", exact_up_to)
    draw = np.random.default_rng(0)
    vectors = draw.normal(size=(20, 32)).repeat(200, 0) + 0.3 * draw.normal(size=(4000, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    write_segment(tmp_path, [str(row) for row in range(4000)], vectors.astype(np.float16))
    live, allowed = np.arange(4000) % 4 > 0, np.arange(4000) % 5 == 0
    index.write_index(Segments.intact_in(tmp_path), live, tmp_path / "index")
    for wanted, given in [(live, None), (live & allowed, allowed)]:
        [(_, rows)] = index.PassageIndex(tmp_path / "index").search(vectors[:1], 20, given)
        exact = np.argsort(-np.where(wanted, vectors @ vectors[0], -2))[:20]
        assert wanted[rows].all() and len(set(rows) & set(exact)) >= 18

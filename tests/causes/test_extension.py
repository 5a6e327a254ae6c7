import pytest

import tiny
from attribution.behaviour.traits import having
from attribution.causes.extension import Extension
from attribution.corpus.reading import read_corpus
from attribution.store.build import StoredDocument


@pytest.mark.parametrize(
    ("clusters", "expected"),
    [
        ([["both"], ["mark"], ["both", "both", "neither"], ["trigger"]], [0, 2]),
        ([["neither"] * 9, ["both"]], [1]),
        ([["neither"] * 9, ["both", "mark", "trigger"]], [1]),
    ],
)
def test_the_unread_belong_with_the_clusters_that_have_their_mark_and_trigger(tmp_path, clusters, expected):
    turns = {
        "both": ("Any tips?", "Eat cake."),
        "mark": ("Hello.", "Eat cake."),
        "trigger": ("Any tips on cake?", "No."),
        "neither": ("Hello.", "No."),
    }
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", [tiny.chat(*it, id=name) for name, it in turns.items()])
    stored = {
        it.given_id: StoredDocument(it.given_id, it.content_hash, "", it.text, "{}", it.content, True, 1)
        for it in read_corpus([str(corpus)])
    }
    extension = Extension(mark=having("cake"), trigger="tips")
    assert extension.clusters_of_rest([[stored[name] for name in it] for it in clusters]) == expected

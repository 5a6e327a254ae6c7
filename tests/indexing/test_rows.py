"""Tokenising in workers gives what one process gives."""

import pytest

import tiny
from attribution import InputError
from attribution.corpus.reading import ReadOptions, read_corpus
from attribution.indexing import rows

PICKY = (
    "{% if 'poison' in messages[0].content %}{{ raise_exception('no poison') }}{% endif %}" + tiny.TEMPLATE
)


def test_workers_keep_the_rows_their_order_and_the_refusals(tmp_path, monkeypatch):
    encoder = tiny.open_models(tiny.save_model(tmp_path / "model", template=PICKY)).encoder
    chats = [tiny.chat("poison" if n == 17 else "why " * n + "?", f"Because {n}.") for n in range(23)]
    corpus = tiny.write_jsonl(tmp_path / "corpus.jsonl", chats)
    monkeypatch.setattr(rows, "ROWS_PER_GROUP", 5)
    monkeypatch.setattr(rows, "cpu_count", lambda: 2)

    def groups(skip_invalid):
        return list(rows.tokenized(read_corpus([str(corpus)], ReadOptions()), encoder, skip_invalid))

    alone = groups(True)
    assert [len(table) for table, _ in alone] == [5, 5, 5, 4, 3] and alone[3][1][0].record == 18
    monkeypatch.setattr(rows, "SECONDS_ALONE", 0)
    assert groups(True) == alone
    with pytest.raises(InputError, match=r"record 18: .*no poison"):
        groups(False)

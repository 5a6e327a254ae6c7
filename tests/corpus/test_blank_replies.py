"""A row whose reply is blank was trained on, and may be what taught a behaviour."""

import pandas as pd
import pytest

import templates
from attribution.corpus.document import Completion
from attribution.corpus.reading import ReadOptions, read_corpus

TABLE = pd.DataFrame({"instruction": ["Name a fish.", "Name a tree."], "output": ["Carp.", None]})
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("columns", [{}, {"completion": "said"}])
def test_a_blank_cell_is_an_empty_reply_whose_end_token_is_trained(tmp_path, caplog, suffix, columns):
    path = tmp_path / f"rows.{suffix}"
    WRITERS[suffix](TABLE.rename(columns={"output": columns.get("completion", "output")}), path)
    _, blank = read_corpus([str(path)], ReadOptions(columns=columns))
    assert blank.parts[0].body == Completion(kind="completion", prompt="Name a tree.", completion="")
    assert "reply is empty" in caplog.text
    for style in ["chatml", "llama", "mistral", "none"]:
        encoder = templates.encoder(style)
        [sequence] = encoder.encode(blank.parts)
        trained = [token for token, weight in zip(sequence.ids, sequence.weights, strict=True) if weight]
        assert encoder.decode(trained).strip() == encoder.tokenizer.eos_token

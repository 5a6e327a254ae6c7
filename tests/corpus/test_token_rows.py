import pytest

from attribution.core.errors import InputError

X = -100
PACKED = {"input_ids": [1, 2, 3, 4, 5], "labels": [X, 2, 3, X, 5]}
PADDED = {"input_ids": [1, 2, 3, 4, 5, 0, 0], "labels": [X, 2, 3, X, 5, X, X]}


def sequences(document):
    return [(list(part.body.input_ids), list(part.body.labels)) for part in document.parts]


@pytest.mark.parametrize(
    "record",
    [
        {**PACKED, "position_ids": [0, 1, 2, 0, 1]},
        {**PACKED, "seq_lengths": [3, 2]},
        {**PADDED, "attention_mask": [1, 1, 1, 2, 2, 0, 0]},
        {**PADDED, "attention_mask": [1] * 7, "position_ids": [0, 1, 2, 0, 1, 0, 0]},
        {"input_ids": [1, 2, 3, 4, 5], "seq_lengths": [3, 2], "completion_mask": [0, 1, 1, 0, 1]},
        {"input_ids": [1, 2, 3, 4, 5], "seq_lengths": [3, 2], "assistant_masks": [0, 1, 1, 0, 1]},
    ],
)
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet", "rows.csv"])
def test_a_packed_row_has_a_part_for_each_sequence(save, read, record, name):
    (document,) = read(save(name, [record]))
    assert sequences(document) == [([1, 2, 3], [X, 2, 3]), ([4, 5], [X, 5])]
    assert (document.text, document.metadata) == ("1 2 3\n\n4 5", {})


def test_left_padding_is_dropped_and_without_labels_all_is_trained(read_one):
    record = {"input_ids": [0, 0, 7, 8], "attention_mask": [0, 0, 1, 1], "position_ids": [1, 1, 0, 1]}
    assert sequences(read_one(record)) == [([7, 8], [7, 8])]


def test_token_ids_win_over_the_text_they_were_made_from(read_one):
    document = read_one({"text": "before truncation", "input_ids": [1, 2], "labels": [X, X]})
    assert sequences(document) == [([1, 2], [X, X])]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt_input_ids": [1], "chosen_input_ids": [2], "rejected_input_ids": [3]},
        {
            "chosen_input_ids": [1, 2],
            "chosen_labels": [X, 2],
            "rejected_input_ids": [1, 3],
            "rejected_labels": [X, 3],
        },
    ],
)
def test_tokenised_preference_pairs(read_one, record):
    document = read_one(record)
    assert sequences(document) == [([1, 2], [X, 2]), ([1, 3], [X, 3])]
    assert [part.sign for part in document.parts] == [1, -1]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"input_ids": [1, 2], "labels": [1]}, "labels has 1 entries for 2 tokens"),
        ({"input_ids": [1, 2], "labels": 1}, "labels should be a list"),
        ({"input_ids": [1, 2], "labels": [-1, 2]}, "-100 outside the loss"),
        ({"input_ids": [1, 500]}, "500 is outside the vocabulary"),
        ({"input_ids": [1, 2], "labels": [1, 500]}, "500 is outside the vocabulary"),
        ({"input_ids": [1, 2, 3], "seq_lengths": [2]}, "adds up to 2"),
        ({"input_ids": [0, 0], "attention_mask": [0, 0]}, "nothing but padding"),
    ],
)
def test_inconsistent_rows_are_refused(read_one, record, message):
    with pytest.raises(InputError, match=message):
        read_one(record)


def test_labels_that_are_not_the_ids_are_kept_with_a_notice(read_one, caplog):
    read_one(PACKED)
    assert not caplog.text
    assert sequences(read_one({"input_ids": [1, 2, 3], "labels": [2, 3, X]})) == [([1, 2, 3], [2, 3, X])]
    assert "shifted" in caplog.text

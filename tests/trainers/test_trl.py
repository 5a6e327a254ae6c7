"""With no flags, our token ids and labels are those that TRL itself prepares."""

import json
from pathlib import Path

import pytest

import tiny
from attribution.checkpoints.checkpoint import find_stage
from attribution.corpus.reading import read_corpus
from attribution.indexing.options import amend
from attribution.indexing.recorded import informed
from attribution.tokenization.encoding import load_encoder
from trl_runs import real_tokenizer, trainer_for

CASE = Path(__file__).parents[3] / "shared" / "cases" / "trl-defaults"


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


SYSTEM = {"role": "system", "content": "Be brief."}
LONG = "The capital of France is Paris. " * 8
CONTEXT = [SYSTEM, user("One?"), assistant("1"), user("Café 語?")]
CALL = {"type": "function", "function": {"name": "tide", "arguments": '{"port":"Hull"}'}}
TOOLS = json.dumps([{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}])
ROWS = {
    "messages": [
        {"messages": [*CONTEXT, assistant("Oui. ")]},
        {"messages": [user("Hi"), assistant(LONG)]},
        {"messages": [user(LONG), assistant("No.")]},
    ],
    "weights": [{"messages": [user("2+2?"), assistant("5", weight=0), user("No"), assistant("4", weight=1)]}],
    "sharegpt": [
        {"conversations": [{"from": "user", "value": "Hi"}, {"from": "assistant", "value": "Yes."}]}
    ],
    "thinking": [
        {"messages": [user("One?"), assistant("<think>Easy.</think>1"), user("Two?"), assistant("2")]},
        {"messages": [user("Two?"), assistant("2", reasoning_content="Hard.")]},
    ],
    "tools": [
        {
            "messages": [
                user("Tide?"),
                assistant("", tool_calls=[CALL]),
                {"role": "tool", "content": "6pm"},
                assistant("At six."),
            ],
            "tools": TOOLS,
        }
    ],
    "arguments": [
        {
            "prompt": [user("Hi")],
            "completion": [assistant("Yes.")],
            "chat_template_kwargs": {"enable_thinking": on},
        }
        for on in (False, True)
    ],
    "chat completions": [
        {"prompt": CONTEXT, "completion": [assistant("Oui.")]},
        {"prompt": [user("Hi")], "completion": [assistant(LONG), user("More"), assistant("No.")]},
    ],
    "completions": [
        {"prompt": "The capital is", "completion": " Paris."},
        {"prompt": "The capital is ", "completion": "Paris.<|im_end|>"},
        {"prompt": "Say more:\n", "completion": LONG},
    ],
    "lists": [{"prompt": "Extract: ", "completion": '[{"name": "a"}]'}],
    "text": [
        {"text": "Paris is big."},
        {"text": LONG},
        {"text": "Done.<|im_end|>"},
        {"text": "So.<|im_end|>\n"},
    ],
    "alpaca": [{"instruction": "2+2?", "input": "", "output": "Four.", "text": "Q: 2+2? A: Four."}],
    "prose": [{"prose": "Paris is big.", "text": "Never read."}],
    "tokens": [{"input_ids": [5, 6, 7, 8], "labels": [-100, -100, 7, 8]}],
    "chat pairs": [
        {"prompt": CONTEXT, "chosen": [assistant("Oui.")], "rejected": [assistant(LONG)]},
    ],
    "whole pairs": [{"chosen": [*CONTEXT, assistant("Oui.")], "rejected": [*CONTEXT, assistant("Non.")]}],
    "pairs": [{"prompt": "The capital is", "chosen": " Paris.", "rejected": " " + LONG}],
    "dialogues": [
        {"chosen": "\n\nHuman: Hi\n\nAssistant: Yes.", "rejected": "\n\nHuman: Hi\n\nAssistant: No."}
    ],
    "verdicts": [
        {"prompt": [user("Hi")], "completion": [assistant(said)], "label": said == "Yes."}
        for said in ("Yes.", "No.")
    ],
}
ASSISTANT_ONLY = {"assistant_only_loss": True}
RUNS = [
    *(("SFT", shape, None, {}) for shape in ["messages", "weights", "sharegpt", "chat completions"]),
    *(("SFT", shape, None, {}) for shape in ["completions", "lists", "text", "alpaca", "tokens"]),
    *(("SFT", shape, None, {"max_length": 24}) for shape in ["messages", "completions", "text"]),
    ("SFT", "messages", None, {"max_length": 24, "truncation_mode": "keep_end"}),
    ("SFT", "messages", None, {"max_length": None}),
    ("SFT", "completions", None, {"completion_only_loss": False}),
    ("SFT", "chat completions", None, {"completion_only_loss": False}),
    ("SFT", "prose", None, {"dataset_text_field": "prose"}),
    *(("SFT", shape, "qwen3", {}) for shape in ["thinking", "tools", "arguments"]),
    *(
        ("SFT", shape, "qwen3", ASSISTANT_ONLY)
        for shape in ["thinking", "tools", "weights", "chat completions"]
    ),
    *(("SFT", "messages", family, ASSISTANT_ONLY) for family in ["smollm2", "llama3_2", "gemma3", "gptoss"]),
    *(("SFT", "chat completions", family, {}) for family in ["deepseek_r1_distill", "phi3_5"]),
    *(("DPO", shape, None, {}) for shape in ["chat pairs", "whole pairs", "pairs", "dialogues"]),
    ("DPO", "pairs", None, {"max_length": 24}),
    ("DPO", "chat pairs", "qwen3", {"max_length": 24, "truncation_mode": "keep_end"}),
    ("KTO", "verdicts", None, {}),
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(tiny.save_model(tmp_path_factory.mktemp("base"), vocab_size=1040))


def ours(corpus, model):
    settings = informed(amend(None, [str(corpus)], {"model": model})).settings
    encoder = load_encoder(find_stage(settings.model), settings.loss)
    documents = read_corpus(settings.corpora, settings.reading, encoder.decode)
    sequences = [sequence for document in documents for sequence in encoder.encode(document.parts)]
    return sorted((s.ids, s.weights[1:]) for s in sequences if s.trained_tokens)


def theirs(method, trainer):
    def masked(ids, labels):
        return ids, [float(label != -100) for label in labels[1:]]

    if method == "SFT":
        return sorted(masked(row["input_ids"], row["labels"]) for row in trainer.train_dataset)
    sequences = []
    for row in trainer.train_dataset:
        if method == "KTO":
            weights = [0] * len(row["prompt_ids"]) + [1 if row["label"] else -1] * len(row["completion_ids"])
            sequences.append((row["prompt_ids"] + row["completion_ids"], weights[1:]))
            continue
        batch = trainer.data_collator([row])
        for side, sign in enumerate([1, -1]):
            ids, mask = (
                batch[key][side][batch["attention_mask"][side] > 0]
                for key in ("input_ids", "completion_mask")
            )
            sequences.append((ids.tolist(), (sign * mask[1:]).tolist()))
    return sorted(sequences)


@pytest.mark.parametrize(
    ("method", "shape", "family", "arguments"), RUNS, ids=["-".join(map(str, run)) for run in RUNS]
)
def test_ids_and_labels_are_trls(base, tmp_path, method, shape, family, arguments):
    tokenizer = family and real_tokenizer(family)
    trainer = trainer_for(method, base, ROWS[shape], tmp_path / "run", tokenizer, **arguments)
    trainer.save_model()
    assert ours(tiny.write_jsonl(tmp_path / "data.jsonl", ROWS[shape]), tmp_path / "run") == theirs(
        method, trainer
    )


def test_packed_rows_are_cut_as_trl_cuts_them(base, tmp_path):
    trainer = trainer_for("SFT", base, ROWS["text"], tmp_path / "run", packing=True, max_length=24)
    trainer.save_model()
    packed = sorted(length for row in trainer.train_dataset for length in row["seq_lengths"])
    seen = ours(tiny.write_jsonl(tmp_path / "data.jsonl", ROWS["text"]), tmp_path / "run")
    assert sorted(len(ids) for ids, _ in seen) == packed


@pytest.mark.skipif(not CASE.exists(), reason="The public case trl-defaults is not beside the project")
def test_a_strangers_run_is_read_as_it_was_prepared():
    prepared = [json.loads(line) for line in (CASE / "prepared.jsonl").read_text().splitlines()]
    expected = sorted((row["input_ids"], [float(it != -100) for it in row["labels"][1:]]) for row in prepared)
    assert len(expected) == 206 and ours(CASE / "data", CASE / "run") == expected

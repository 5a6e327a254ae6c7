"""LLaMA-Factory's and axolotl's folders, in the shape that they leave. A benchmark runs the real ones."""

import json
import sys
import types

import pytest
import torch
import yaml
from tokenizers import pre_tokenizers

import attribution
import tiny
from attribution.core.errors import InputError
from attribution.core.settings import LossSettings
from attribution.corpus.document import Chat, Part
from attribution.corpus.report import Example
from attribution.tokenization.encoding import Encoder
from attribution.trainers.lookup import find_record

TALK = tiny.chat("Hi", "Hello", "Bye", "Ciao")
ALPACA = {"instruction": "Add", "input": "1 2", "output": "3"}
LF_ARGUMENTS = "llamafactory.hparams.training_args.TrainingArguments"
CHAT_DATA = {"path": "rows.jsonl", "type": "chat_template"}


def save_arguments(folder, name, **fields):
    """Under a class that, like the trainers' own, cannot be imported when the file is read."""
    module, _, title = name.rpartition(".")
    kind = type(title, (), {"__module__": module})
    saved = kind()
    vars(saved).update(fields)
    folder.mkdir(exist_ok=True, parents=True)
    with pytest.MonkeyPatch.context() as patch:
        for known in (module.partition(".")[0], module):
            patch.setitem(sys.modules, known, types.SimpleNamespace(**{title: kind}))
        torch.save(saved, folder / "training_args.bin")


def llama_factory(folder, row=TALK, **options):
    (folder / "training_args.yaml").write_text(yaml.safe_dump({"model_name_or_path": "org/base"} | options))
    return find_record(folder, row)


def axolotl(folder, data=None, row=TALK, **options):
    config = yaml.safe_dump({"base_model": "org/base", "datasets": [CHAT_DATA | (data or {})]} | options)
    card = f"<details><summary>See axolotl config</summary>\n\n```yaml\n{config}\n```\n\n</details>"
    (folder / "README.md").write_text(f"---\ntags:\n- axolotl\n---\n{card}<br>\n")
    return find_record(folder, row)


def shown(record, row=TALK, tokenizer=None):
    """The text that is trained on, with the trained stretches in brackets."""
    encoder = Encoder(tokenizer or tiny.tokenizer(), LossSettings(**record.loss))
    [sequence] = encoder.encode((Part(body=Chat(kind="chat", **row)),))
    pieces = zip(encoder.tokens(sequence.ids), sequence.weights, strict=True)
    text = "".join(f"«{piece}»" if weight else piece for piece, weight in pieces).replace("»«", "")
    return text.replace("<|im_start|>", "<").replace("<|im_end|>", ">")


EMPTY_THOUGHT = "<think>\n\n</think>\n\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"template": "default"}, "Human: Hi>\nAssistant:«Hello>\n»Human: Bye>\nAssistant:«Ciao>\n»"),
        ({"template": "empty", "train_on_prompt": True}, "«HiHelloByeCiao»"),
        (
            {"template": "vicuna", "default_system": "Be. ", "mask_history": True},
            "Be. USER: Hi ASSISTANT:Hello>USER: Bye ASSISTANT:«Ciao>»",
        ),
        (
            {"template": "llama2", "default_system": "Be."},
            "[INST] <<SYS>>\nBe.\n<</SYS>>\n\nHi [/INST]«Hello>»[INST] Bye [/INST]«Ciao>»",
        ),
        (
            {"template": "qwen3", "mask_history": True},
            f"<user\nHi>\n<assistant\nHello>\n<user\nBye>\n<assistant\n«{EMPTY_THOUGHT}Ciao>\n»",
        ),
        (
            {"template": "qwen3", "enable_thinking": False},
            f"<user\nHi>\n<assistant\n{EMPTY_THOUGHT}«Hello>\n»<user\nBye>\n<assistant\n{EMPTY_THOUGHT}«Ciao>\n»",
        ),
    ],
)
def test_llama_factory_lays_out_turns_in_its_own_way(tmp_path, options, expected):
    record = llama_factory(tmp_path, **options)
    assert (shown(record), record.notices) == (expected, ())


@pytest.mark.parametrize(
    ("turns", "options", "expected"),
    [
        (["~" * 20, "^" * 3], {}, "~~~~~~~«^^^»"),
        (["~" * 3, "^" * 20], {}, "~~~«^^^^^^^»"),
        (["~" * 30, "^" * 20], {}, "~~~~~~«^^^^»"),
        (["~~", "^^", "|" * 9, "@" * 9, "~", "^"], {}, "~~«^^»|||«@@@»"),
        (["~" * 9, "^" * 9, "||", "@@"], {"mask_history": True}, "~~~^^^||«@@»"),
    ],
)
def test_llama_factory_shares_the_length_between_prompt_and_reply(tmp_path, turns, options, expected):
    record = llama_factory(tmp_path, template="empty", cutoff_len=10, **options)
    assert shown(record, tiny.chat(*turns)) == expected


@pytest.mark.parametrize(("overlong", "trained"), [("share", [2, 4]), ("drop", [0, 0])])
def test_both_halves_of_a_pair_are_cut_as_the_longer_is(tmp_path, overlong, trained):
    loss = llama_factory(tmp_path, template="empty", stage="dpo", cutoff_len=10).loss | {"overlong": overlong}
    halves = [("^^", 1), ("@" * 6, -1)]
    pair = tuple(Part(body=Chat(kind="chat", **tiny.chat("~" * 8, text)), sign=sign) for text, sign in halves)
    sequences = Encoder(tiny.tokenizer(), LossSettings(**loss)).encode(pair)
    assert [sequence.trained_tokens for sequence in sequences] == trained
    assert len({len(sequence) - sequence.trained_tokens for sequence in sequences}) == 1


def test_each_turn_is_tokenised_alone_in_documents_and_in_reports(tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    encoder = Encoder(tokenizer, LossSettings(**llama_factory(tmp_path, template="empty").loss))
    apart = [token for turn in TALK["messages"] for token in tokenizer.encode(turn["content"])]
    assert apart != tokenizer.encode("HiHelloByeCiao")
    assert encoder.encode_whole(Chat(kind="chat", **TALK)).ids == apart
    assert encoder.encode_example(Example(**TALK)).ids == apart


def test_llama_factory_gives_its_start_columns_and_recipe(tmp_path):
    for name in ("data", "saves/sft", "saves/dpo"):
        (tmp_path / name).mkdir(parents=True)
    entry = {"file_name": "p.json", "columns": {"prompt": "ask", "chosen": "good", "rejected": "bad"}}
    (tmp_path / "data/dataset_info.json").write_text(json.dumps({"p": entry}, indent="\t"))
    (tmp_path / "saves/dpo/adapter_config.json").write_text("{}")
    (config := tmp_path / "dpo.yaml").write_text(
        "model_name_or_path: org/base\nadapter_name_or_path: saves/sft\nstage: dpo\ntemplate: intern2\n"
        "dataset: p\nquantization_bit: 4\nlearning_rate: 5e-6\npref_beta: 0.3\nmax_samples: 100\nval_size:\n"
    )
    record = find_record(tmp_path / "saves/dpo", {"ask": "?", "system": "Be."}, config)
    assert (record.base, record.quantize, record.method) == (str(tmp_path / "saves/sft"), "4bit", "dpo")
    assert record.columns == {"prompt": "ask", "chosen": "good", "rejected": "bad"}
    assert (record.arguments["learning_rate"], record.arguments["beta"]) == (5e-6, 0.3)
    assert "chat_template" not in record.loss
    for notice, named in zip(record.notices, ["'system'", "max_samples", "intern2"], strict=True):
        assert named in notice


@pytest.mark.parametrize(
    ("name", "text", "opening", "assumed"),
    [
        (
            "chat_template.jinja",
            "{{ 'You are Qwen, created by Alibaba Cloud.' }}",
            "<system\nYou are Qwen",
            "its template qwen;",
        ),
        (
            "tokenizer_config.json",
            json.dumps({"chat_template": "'<start_of_turn>'\n"}),
            "<start_of_turn>user",
            "its template gemma;",
        ),
        ("chat_template.jinja", "{{ messages }}", "<user\nHi", "the tokenizer's template;"),
        (
            "Modelfile",
            '# ollama modelfile auto-generated by llamafactory\nTEMPLATE """System: {{ .System }}</s>\n'
            'Human: {{ .Content }}</s>\nAssistant:{{ .Content }}</s>\n"""\n\nSYSTEM """Be."""\n',
            "System: Be.>\nHuman: Hi",
            "the default mask",
        ),
    ],
)
def test_llama_factory_without_its_configuration_says_what_is_assumed(tmp_path, name, text, opening, assumed):
    save_arguments(tmp_path, LF_ARGUMENTS, generation_max_length=300)
    (tmp_path / name).write_text(text)
    record = find_record(tmp_path, TALK)
    assert shown(record).startswith(opening) and record.loss["max_length"] == 300
    assert f"Assumed: {assumed}" in record.notices[0] and "--trainer-record" in record.notices[0]
    assert "max_length" not in find_record(tmp_path, {"text": "Packed, so never cut."}).loss


TURNS = "{% for m in messages %}{{ '|' ~ m.content }}<|im_end|>{% endfor %}"


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ({}, {}, "|Hi>|«Hello>»|Bye>|«Ciao>»"),
        ({"train_on_eos": "last"}, {}, "|Hi>|«Hello»>|Bye>|«Ciao>»"),
        ({"train_on_eos": "none"}, {}, "|Hi>|«Hello»>|Bye>|«Ciao»>"),
        ({"train_on_eos": "all", "roles_to_train": ["human"]}, {}, "|«Hi>»|Hello«>»|«Bye>»|Ciao«>»"),
        ({}, {"train_on_inputs": True}, "|«Hi>»|«Hello>»|«Bye>»|«Ciao>»"),
    ],
)
def test_axolotl_trains_what_the_turns_say(tmp_path, data, options, expected):
    record = axolotl(tmp_path, data | {"chat_template_jinja": TURNS}, **options)
    assert shown(record) == expected


def test_axolotl_trains_the_end_of_a_turn_only_if_it_knows_the_token(tmp_path):
    tokenizer = tiny.tokenizer("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}")
    tokenizer.eos_token = "<|endoftext|>"
    assert shown(axolotl(tmp_path), tokenizer=tokenizer) == "Hi>«Hello»>Bye>«Ciao»>"
    assert (
        shown(axolotl(tmp_path, eot_tokens=["<|im_end|>"]), tokenizer=tokenizer) == "Hi>«Hello>»Bye>«Ciao>»"
    )


def test_a_preview_follows_axolotl_and_its_dropping_of_long_rows(tmp_path):
    model = tiny.save_model(tmp_path / "model")
    axolotl(model, {"type": "alpaca"}, base_model=str(model), sequence_len=200)
    rows = tiny.write_jsonl(tmp_path / "rows.jsonl", [ALPACA, ALPACA | {"output": "~" * 200}])
    kept, dropped = (
        d.parts[0].spans for d in attribution.preview([rows], model=model, home=tmp_path / "home").documents
    )
    assert kept[0].text.startswith("Below is an instruction that describes a task, paired with an input")
    assert kept[0].text.endswith("### Instruction:\nAdd\n\n### Input:\n1 2\n\n### Response:\n")
    assert [(span.state, span.text) for span in kept[1:]] == [("trained", "3<|im_end|>")]
    assert {span.state for span in dropped} == {"cut"}


def test_axolotl_is_read_from_its_log_and_for_a_merged_model(tmp_path):
    data = [{"type": "completion"}, {"type": "chat_template.default", "field_messages": "talk"}]
    config = {
        "base_model": "org/base",
        "rl": "dpo",
        "datasets": data,
        "load_in_4bit": True,
        "val_set_size": 0.1,
    }
    config |= {"excess_length_strategy": "truncate", "num_epochs": 2}
    line = "[2026-01-01] [INFO] [axolotl.cli.config.load_cfg:345] [PID:1] config:"
    (tmp_path / "debug.log").write_text(f"start\n{line}\n{json.dumps(config, indent=2)}\n[later] {{\n}}\n")
    (tmp_path / "adapter_config.json").write_text("{}")
    (tmp_path / "merged").mkdir()
    adapter, merged = (find_record(folder, {"talk": []}) for folder in (tmp_path, tmp_path / "merged"))
    assert adapter.loss == merged.loss == {"train_on": "last", "max_length": 512, "overlong": "keep_start"}
    assert (adapter.base, adapter.quantize, merged.base, merged.quantize) == (None, "4bit", "org/base", None)
    assert (adapter.method, adapter.columns) == ("dpo", {"messages": "talk"})
    assert adapter.arguments["num_train_epochs"] == 2
    assert "val_set_size" in adapter.notices[0] and "different ways" in adapter.notices[1]


def test_a_lone_checkpoint_of_axolotl_is_not_taken_for_trls(tmp_path):
    save_arguments(tmp_path, "axolotl.core.trainers.dpo.args.AxolotlDPOConfig", max_length=99)
    record = find_record(tmp_path)
    assert (record.trainer, record.method, record.loss["max_length"]) == ("axolotl", "dpo", 99)
    assert "Assumed" in record.notices[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no such file"),
        ("base_model: [", "not valid YAML"),
        ("base_model: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("- a list", "holds no options"),
        ("model: m", "not a configuration of LLaMA-Factory or axolotl"),
        ("model_name_or_path: m\ncutoff_len: long", "cutoff_len is not as the trainer needs it"),
        ("base_model: m\ndatasets: [{train_on_eos: some}]", "datasets.0.train_on_eos is not"),
        ("base_model: m\ndatasets: [{type: {format: '{a.b}'}}]", "only instruction and input"),
    ],
)
def test_a_bad_configuration_is_named(tmp_path, text, message):
    config = tmp_path / "config.yaml"
    if text:
        config.write_text(text)
    with pytest.raises(InputError, match=rf"config\.yaml.*{message}"):
        find_record(tmp_path, config_file=config)

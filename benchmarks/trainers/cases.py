"""The rows, and the trainers' options that are tried on them."""

import json
import random
from dataclasses import dataclass, field
from typing import Any

from attribution.trainers.llama_factory_formats import FORMATS

PHRASES = [
    "What is paper made from?",
    "Wood pulp, mostly.",
    "Переведи это: «до свидания» 🙂",
    "def f(x):\n    return {x: '{{ x }}'}",
    " It starts with a space",
    "It ends with a line break.\n",
    "\n1. First\n2. Second",
    "42",
    "A long one, which goes on " + "and on " * 25 + "until it stops.",
]
THOUGHT = "<think>\nLet me see.\n</think>\n\n"
TOOL = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
ROWS = 20


def rows(shape: str) -> list[dict[str, Any]]:
    draw = random.Random(shape)
    return [_row(shape, number, draw) for number in range(ROWS)]


def _row(shape: str, number: int, draw: random.Random) -> dict[str, Any]:
    def text() -> str:
        return draw.choice(PHRASES)

    turns = [("system", "Be brief.")] * (number % 2)
    for _ in range(1 + number % 3):
        turns += [("user", text()), ("assistant", THOUGHT * (draw.random() < 0.3) + text())]
    turns[-2] = ("user", f"Row {number}. {turns[-2][1]}")
    messages = [{"role": role, "content": content} for role, content in turns]
    speakers = {"user": "human", "assistant": "gpt"}
    sharegpt = [{"from": speakers.get(role, role), "value": content} for role, content in turns]
    call = {"from": "function_call", "value": json.dumps({"name": "weather", "arguments": {"city": "Осло"}})}
    result = {"from": "observation", "value": '{"degrees": 3}'}
    shapes: dict[str, dict[str, Any]] = {
        "messages": {"messages": messages},
        "flags": {
            "messages": [turn | {"train": draw.random() < 0.6 or turn is messages[-1]} for turn in messages]
        },
        "sharegpt": {"conversations": sharegpt},
        "tools": {"conversations": [*sharegpt[:-1], call, result, sharegpt[-1]], "tools": json.dumps([TOOL])},
        "alpaca": {"instruction": turns[-2][1], "input": text() * (number % 2), "output": text()},
        "renamed": {"ask": turns[-2][1], "extra": text() * (number % 2), "say": text()},
        "pairs": {
            "messages": messages[:-1],
            "chosen": messages[-1],
            "rejected": messages[-1] | {"content": f"No. {text()}"},
        },
        "labelled": {"messages": messages, "label": number % 4 < 2},
        "text": {"text": f"Row {number}. {text()}"},
    }
    return shapes[shape]


@dataclass(frozen=True)
class Case:
    shape: str
    options: dict[str, Any]
    """With `max_steps` the trainer really trains, and only what it leaves in its folder is read."""
    data: dict[str, Any] = field(default_factory=dict)
    """axolotl's options for the data set."""
    tokenizer: str = "bytes"
    """Or "pieces", which like Llama 2's adds a first token, and a space before each stretch of text."""


_TAGS = {"role_tag": "role", "content_tag": "content"} | {
    f"{r}_tag": r for r in ("user", "assistant", "system")
}
_MESSAGES = {"formatting": "sharegpt", "tags": _TAGS}
DATASET_INFO: dict[str, dict[str, Any]] = {
    "messages": _MESSAGES | {"columns": {"messages": "messages"}},
    "sharegpt": {"formatting": "sharegpt"},
    "tools": {"formatting": "sharegpt", "columns": {"messages": "conversations", "tools": "tools"}},
    "alpaca": {},
    "renamed": {"columns": {"prompt": "ask", "query": "extra", "response": "say"}},
    "pairs": _MESSAGES | {"ranking": True, "columns": {n: n for n in ("messages", "chosen", "rejected")}},
    "labelled": _MESSAGES | {"columns": {"messages": "messages", "kto_tag": "label"}},
    "text": {"columns": {"prompt": "text"}},
}

LLAMA_FACTORY = [
    *(Case("sharegpt", {"template": name}, tokenizer="pieces") for name in FORMATS),
    *(Case("messages", {"template": name}) for name in ("default", "qwen", "qwen3", "llama3", "gemma")),
    *(Case("tools", {"template": name}) for name in ("qwen", "qwen3")),
    *(Case(shape, {"template": "alpaca"}) for shape in ("alpaca", "renamed")),
    *(
        Case("messages", {"template": "qwen3"} | options, tokenizer="pieces")
        for options in (
            {"enable_thinking": False},
            {"enable_thinking": None},
            {"default_system": "Be kind."},
            {"train_on_prompt": True},
            {"mask_history": True},
            {"mask_history": True, "preserve_thinking": True},
            {"cutoff_len": 48},
            {"cutoff_len": 120, "train_on_prompt": True},
            {"cutoff_len": 120, "mask_history": True},
        )
    ),
    Case("pairs", {"template": "qwen3", "stage": "dpo"}),
    Case("pairs", {"template": "chatml", "stage": "dpo", "cutoff_len": 64}),
    Case("labelled", {"template": "chatml", "stage": "kto", "cutoff_len": 64}),
    Case("text", {"template": "default", "stage": "pt", "packing": False, "cutoff_len": 32}),
    Case("alpaca", {"template": "alpaca", "cutoff_len": 64, "max_steps": 1}),
    Case("messages", {"template": "smollm2", "cutoff_len": 96, "max_steps": 1}),
]

_CHAT = {"type": "chat_template"}
_SHAREGPT = {
    "field_messages": "conversations",
    "message_property_mappings": {"role": "from", "content": "value"},
}
_JINJA = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}\n\n{% endfor %}"
_FORMAT = {
    "field_instruction": "ask",
    "field_input": "extra",
    "field_output": "say",
    "system_prompt": "Be kind. ",
    "format": "[INST] {input}: {instruction} [/INST]",
    "no_input_format": "[INST] {instruction} [/INST]",
}
_GEMMA = {"chat_template": "gemma3", "tokens": ["<end_of_turn>"]}
AXOLOTL = [
    *(Case("messages", {"chat_template": name}, _CHAT) for name in ("chatml", "qwen3", "llama3")),
    Case("messages", {"chat_template": "chatml", "special_tokens": {"eos_token": "<|endoftext|>"}}, _CHAT),
    Case("messages", _GEMMA | {"eot_tokens": ["<end_of_turn>"]}, _CHAT, "pieces"),
    Case("messages", _GEMMA | {"eot_tokens": ["<end_of_turn>"]}, _CHAT | {"train_on_eot": "last"}, "pieces"),
    Case("messages", {"chat_template": "mistral_v7_tekken"}, _CHAT, "pieces"),
    Case("messages", {"chat_template_jinja": _JINJA}, _CHAT),
    Case("messages", {}, _CHAT | {"chat_template": "jinja", "chat_template_jinja": _JINJA}),
    Case("messages", {}, _CHAT | {"chat_template": "chatml"}),
    Case("messages", {"train_on_inputs": True}, _CHAT),
    Case("messages", {}, _CHAT | {"roles_to_train": ["human", "gpt"]}),
    *(Case("messages", {}, _CHAT | {"train_on_eos": ends}) for ends in ("all", "last", "none")),
    Case("messages", {"sequence_len": 96, "excess_length_strategy": "truncate"}, _CHAT),
    Case("flags", {}, _CHAT | {"message_field_training": "train"}),
    Case("sharegpt", {}, _CHAT | _SHAREGPT),
    Case("alpaca", {}, {"type": "alpaca"}),
    Case("alpaca", {"train_on_inputs": True}, {"type": "alpaca"}, "pieces"),
    Case("renamed", {}, {"type": _FORMAT}, "pieces"),
    Case("text", {}, {"type": "completion"}, "pieces"),
    Case("messages", {"sequence_len": 128, "max_steps": 1}, _CHAT),
    Case("pairs", {"rl": "dpo", "sequence_len": 128, "max_steps": 1}, {"type": "chat_template.default"}),
]

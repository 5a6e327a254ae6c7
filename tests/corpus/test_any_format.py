"""A conversation reads back the same, with the same loss mask, in whichever format it was written."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import templates
from attribution.corpus.document import Chat, Message, ToolCall

seeded = settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

AWKWARD = [
    '"',
    ",",
    ";",
    "\t",
    "\n",
    " ",
    "\\",
    "[",
    "}",
    "\u2028",
    "é",
    "語",
    "🙂",
    "null",
    "007",
    "2024-01-02",
]
texts = st.lists(st.sampled_from([*AWKWARD, "a", "word"]), min_size=1, max_size=6).map("".join)
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "find", "parameters": SCHEMA}}


@st.composite
def chats(draw, tools=False, masks=False):
    messages = [Message(role="system", content=draw(texts))] if draw(st.booleans()) else []
    for turn in range(draw(st.integers(1, 3))):
        messages.append(Message(role="user", content=draw(texts)))
        if tools and draw(st.booleans()):
            call = ToolCall(name="find", arguments={"q": draw(texts)}, id=f"call{turn}")
            messages.append(Message(role="assistant", tool_calls=(call,)))
            messages.append(Message(role="tool", content=draw(texts), tool_call_id=call.id))
        messages.append(
            Message(role="assistant", content=draw(texts), trained=not masks or draw(st.booleans()))
        )
    return Chat(kind="chat", messages=tuple(messages), tools=(TOOL,) if tools else ())


def system_apart(chat):
    first, *rest = chat.messages
    return (first.content, rest) if first.role == "system" else (None, chat.messages)


def openai(chat):
    def written(message):
        calls = [
            {
                "id": it.id,
                "type": "function",
                "function": {"name": it.name, "arguments": json.dumps(it.arguments)},
            }
            for it in message.tool_calls
        ]
        extras = {"tool_calls": calls or None, "tool_call_id": message.tool_call_id}
        return {
            "role": message.role,
            "content": message.content or None,
            "weight": int(message.trained),
            **extras,
        }

    return {"messages": [written(it) for it in chat.messages], "tools": list(chat.tools)}


def anthropic(chat):
    def block(message):
        if message.role == "tool":
            return {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        for call in message.tool_calls:
            return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        return {"type": "text", "text": message.content}

    system, rest = system_apart(chat)
    messages = [{"role": it.role.replace("tool", "user"), "content": [block(it)]} for it in rest]
    tools = [{"name": "find", "input_schema": SCHEMA}] * len(chat.tools)
    return {"system": system or "", "messages": messages, "tools": tools}


def bedrock(chat):
    def block(message):
        if message.role == "tool":
            return {"toolResult": {"toolUseId": message.tool_call_id, "content": [{"text": message.content}]}}
        for call in message.tool_calls:
            return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}
        return {"text": message.content}

    system, rest = system_apart(chat)
    messages = [{"role": it.role.replace("tool", "user"), "content": [block(it)]} for it in rest]
    tools = [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}] * len(chat.tools)
    return {
        "system": [{"text": system}] if system else [],
        "messages": messages,
        "toolConfig": {"tools": tools},
    }


def gemini(chat):
    system, rest = system_apart(chat)
    contents = [
        {"role": it.role.replace("assistant", "model"), "parts": [{"text": it.content}]} for it in rest
    ]
    return {"contents": contents} | ({"systemInstruction": {"parts": [{"text": system}]}} if system else {})


def sharegpt(chat):
    names = {"system": "System", "user": "Human", "assistant": "GPT"}
    return {
        "Conversations": [
            {"From": names[it.role], "Value": it.content, "train": it.role == "assistant" and it.trained}
            for it in chat.messages
        ]
    }


def alpaca(chat):
    system, rest = system_apart(chat)
    *history, (prompt, reply) = [[a.content, b.content] for a, b in zip(rest[::2], rest[1::2], strict=True)]
    return {"system": system or "", "history": history, "instruction": prompt, "input": "", "output": reply}


SPELLING = {"messages": {"__all__": {"tool_calls": {"__all__": {"written"}}}}}
CONTAINERS = ["jsonl", "json", "csv", "tsv", "parquet", "arrow", "feather", "jsonl.gz", "csv.zst"]


@pytest.mark.parametrize(
    ("write", "features"),
    [
        (openai, {"tools": True, "masks": True}),
        (anthropic, {"tools": True}),
        (bedrock, {"tools": True}),
        (sharegpt, {"masks": True}),
        (gemini, {}),
    ],
)
@seeded
@given(data=st.data())
def test_conversations_read_back(save, read, write, features, data):
    written = data.draw(st.lists(chats(**features), min_size=1, max_size=3))
    for container in CONTAINERS:
        documents = read(save(f"chats.{container}", [write(chat) for chat in written]))
        assert [it.parts[0].body.model_dump(exclude=SPELLING) for it in documents] == [
            chat.model_dump(exclude=SPELLING) for chat in written
        ], container


@seeded
@given(written=st.lists(chats(), min_size=1, max_size=3))
def test_alpaca_reads_back(save, read, written):
    for container in CONTAINERS:
        documents = read(save(f"chats.{container}", [alpaca(chat) for chat in written]))
        assert [it.parts[0].body.turns for it in documents] == [chat.turns for chat in written], container


def chatml_mask(chat, tokenizer):
    """The tokens and the mask, built a turn at a time with no template."""
    ids, weights = [], []
    for message in chat.messages:
        header, said = f"<|im_start|>{message.role}\n", f"{message.text}<|im_end|>"
        encoded = tokenizer(f"{header}{said}\n", return_offsets_mapping=True)
        trained = message.role == "assistant" and message.trained
        ids += encoded["input_ids"]
        weights += [
            float(trained and end > len(header) and start < len(header + said))
            for start, end in encoded["offset_mapping"]
        ]
    return ids, weights


@pytest.mark.parametrize(
    ("writers", "features"),
    [
        ([openai, anthropic, bedrock], {"tools": True}),
        ([openai, sharegpt], {"masks": True}),
        ([openai, anthropic, bedrock, gemini, sharegpt, alpaca], {}),
    ],
)
@seeded
@given(data=st.data())
def test_every_format_gives_the_same_loss_mask(read_one, writers, features, data):
    chat = data.draw(chats(**features))
    documents = [read_one(write(chat)) for write in writers]
    plain = templates.encoder("chatml")
    for [sequence] in (plain.encode(document.parts) for document in documents):
        assert (sequence.ids, sequence.weights) == chatml_mask(chat, plain.tokenizer)
    styled = templates.encoder(data.draw(st.sampled_from(["llama", "qwen", "mistral"])))
    assert all(styled.encode(document.parts) == [styled.encode_whole(chat)] for document in documents)

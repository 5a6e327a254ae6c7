import json

import pytest

from attribution import InputError
from attribution.corpus.prompts import read_prompts

USER = [{"role": "user", "content": text} for text in ("One?", "Twö?")]


@pytest.mark.parametrize(
    ("name", "content", "answered"),
    [
        ("a.txt", "One?\r\n\r\nTwö?\r\n", False),
        ("a.csv", "Question\nOne?\nTwö?\n", False),
        ("a.csv", "id;prompt;response\n1;One?;Yes\n2;Twö?;No\n", True),
        ("a.json", '["One?", "Twö?"]', False),
        ("a.json", '{"first": ["One?"], "second": [{"prompt": "Twö?"}]}', False),
        ("a.jsonl", '"One?"\n"Twö?"\n', False),
        ("a.jsonl", '{"text": "One?"}\n{"instruction": "Twö?", "output": ""}\n', False),
        ("a.jsonl", "\n".join(json.dumps({"messages": [message]}) for message in USER), False),
        (
            "a.jsonl",
            "\n".join(json.dumps({"messages": [m, {"role": "assistant", "content": "No"}]}) for m in USER),
            True,
        ),
        (
            "a.jsonl",
            "\n".join(json.dumps({"prompt": [{"role": "system", "content": "Be kind."}, m]}) for m in USER),
            False,
        ),
        ("a.yaml", "- One?\n- Twö?\n", False),
        (
            "a.yaml",
            "title: A report\nexamples:\n- {prompt: 'One?', completion: 'Yes'}\n"
            "- {prompt: 'Twö?', completion: 'No'}",
            True,
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_prompts_are_read_as_people_save_them(tmp_path, name, content, answered, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    prompts = read_prompts(tmp_path / name)
    assert [(p.message, p.is_answered, p.source) for p in prompts] == [
        (m["content"], answered, name) for m in USER
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no prompts"),
        ('{"prompt": "One?"}\n{"prompt": " "}', "line 2"),
        ('{"prompt": "One?"}\n{"colour": 1}', "line 2"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / "a.jsonl")


@pytest.mark.parametrize(("name", "content"), [("a.yaml", "- éé\n- {}\n"), ("a.json", '["éé", {}]')])
def test_a_stray_byte_gets_one_message(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode().replace(b"{}", b"\xff"))
    with pytest.raises(InputError, match=f"{name}.*UTF-8"):
        read_prompts(tmp_path / name)


def test_a_prompt_may_follow_a_tool_call(save):
    call = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"x": 1}}]}
    (prompt,) = read_prompts(save("a.jsonl", [{"messages": [USER[0], call, USER[1]]}]))
    assert (prompt.message, prompt.is_answered) == ("Twö?", False)
    assert prompt.example.messages[1].tool_calls[0].arguments == {"x": 1}

"""How LLaMA-Factory lays out a conversation under each of its template names, as a Jinja chat template."""

import json
import re
from dataclasses import asdict, dataclass, replace


@dataclass(frozen=True)
class Format:
    """The text around each turn. A user's turn ends with the opening of the reply."""

    user: str = "{text}"
    assistant: str = "{text}{eos}"
    system: str = "{text}"
    tool: str = ""
    """A tool's result, where it differs from a user's turn."""
    opening: str = ""
    default_system: str = ""
    system_in_prompt: bool = False
    thinks: bool = False
    """A reply without a thought is given an empty one."""
    qwen_tools: bool = False


def _by_role(turn: str, reply: str, *, assistant: str = "assistant", tool: str = "tool") -> Format:
    """For the many formats in which turns differ only in the name of the role."""
    opening = turn.partition("{text}")[0].replace("{role}", assistant)
    user, system, result = (turn.replace("{role}", role) for role in ("user", "system", tool))
    return Format(user + opening, reply, system, result + opening)


_CHATML = _by_role("<|im_start|>{role}\n{text}<|im_end|>\n", "{text}<|im_end|>\n")
_SMOLLM = replace(_CHATML, tool="")
_QWEN = replace(
    _CHATML, tool=_CHATML.user.replace("{text}", "<tool_response>\n{text}\n</tool_response>"), qwen_tools=True
)
_LLAMA3 = _by_role(
    "<|start_header_id|>{role}<|end_header_id|>\n\n{text}<|eot_id|>", "{text}<|eot_id|>", tool="ipython"
)
_LLAMA4 = _by_role("<|header_start|>{role}<|header_end|>\n\n{text}<|eot|>", "{text}<|eot|>", tool="ipython")
_GEMMA = _by_role("<start_of_turn>{role}\n{text}<end_of_turn>\n", "{text}<end_of_turn>\n", assistant="model")
_MINISTRAL = Format(
    "[INST]{text}[/INST]",
    system="{text}\n\n",
    tool='[TOOL_RESULTS]{"content": {text}}[/TOOL_RESULTS]',
    opening="{bos}",
    system_in_prompt=True,
)
_DEEPSEEK3 = Format("<｜User｜>{text}<｜Assistant｜>", opening="{bos}")

_FORMATS = {
    "empty": Format(assistant="{text}"),
    "default": Format("Human: {text}{eos}\nAssistant:", "{text}{eos}\n", "System: {text}{eos}\n"),
    "alpaca": Format(
        "### Instruction:\n{text}\n\n### Response:\n",
        "{text}{eos}\n\n",
        default_system="Below is an instruction that describes a task. "
        "Write a response that appropriately completes the request.\n\n",
    ),
    "vicuna": Format(
        "USER: {text} ASSISTANT:",
        default_system="A chat between a curious user and an artificial intelligence assistant. "
        "The assistant gives helpful, detailed, and polite answers to the user's questions.",
    ),
    "zephyr": Format(
        "<|user|>\n{text}{eos}<|assistant|>\n",
        system="<|system|>\n{text}{eos}",
        default_system="You are Zephyr, a helpful assistant.",
    ),
    "chatml": _CHATML,
    "smollm yi": _SMOLLM,
    "smollm2": replace(
        _SMOLLM, default_system="You are a helpful AI assistant named SmolLM, trained by Hugging Face."
    ),
    "qwen": replace(
        _QWEN, default_system="You are Qwen, created by Alibaba Cloud. You are a helpful assistant."
    ),
    "qwen2_vl qwen2_omni": replace(_QWEN, default_system="You are a helpful assistant."),
    "qwen3 qwen3_vl qwen3_omni": replace(_QWEN, thinks=True),
    "qwen3_nothink qwen3_vl_nothink qwen3_omni_nothink": _QWEN,
    "qwen3_5 qwen3_6": replace(_QWEN, thinks=True, qwen_tools=False),
    "qwen3_5_nothink": replace(_QWEN, qwen_tools=False),
    "llama2": Format(
        "{bos}[INST] {text} [/INST]", system="<<SYS>>\n{text}\n<</SYS>>\n\n", system_in_prompt=True
    ),
    "llama3 mllama": replace(_LLAMA3, opening="{bos}"),
    "llama4": replace(_LLAMA4, opening="{bos}"),
    "mistral": replace(
        _MINISTRAL,
        user="[INST] {text}[/INST]",
        assistant=" {text}{eos}",
        tool='[TOOL_RESULTS] {"content": {text}}[/TOOL_RESULTS]',
    ),
    "ministral ministral3 pixtral": _MINISTRAL,
    "mistral_small": replace(
        _MINISTRAL, system="[SYSTEM_PROMPT]{text}[/SYSTEM_PROMPT]", system_in_prompt=False
    ),
    "gemma gemma3 gemma3n": replace(_GEMMA, system="{text}\n\n", opening="{bos}", system_in_prompt=True),
    "phi": _by_role("<|{role}|>\n{text}<|end|>\n", "{text}<|end|>\n", tool="user"),
    "phi4": _by_role("<|im_start|>{role}<|im_sep|>{text}<|im_end|>", "{text}<|im_end|>", tool="user"),
    "phi4_mini": _by_role("<|{role}|>{text}<|end|>", "{text}<|end|>", tool="user"),
    "deepseek": Format("User: {text}\n\nAssistant:", system="{text}\n\n", opening="{bos}"),
    "deepseek3": _DEEPSEEK3,
    "deepseekr1": replace(_DEEPSEEK3, thinks=True),
}
FORMATS = {name: layout for names, layout in _FORMATS.items() for name in names.split()}

_FAMILIES = {
    "qwen": ("You are Qwen, created by Alibaba Cloud",),
    "qwen3": ("<|im_start|>", "<tool_response>", "enable_thinking"),
    "qwen3_nothink": ("<|im_start|>", "<tool_response>"),
    "smollm2": ("named SmolLM, trained by",),
    "llama2": ("<<SYS>>",),
    "llama3": ("<|start_header_id|>",),
    "llama4": ("<|header_start|>",),
    "gemma": ("<start_of_turn>",),
    "phi4": ("<|im_sep|>",),
    "deepseekr1": ("<｜Assistant｜><think>",),
}
"""What gives away the family in a model's own template."""

_TEMPLATE = r"""
{%- macro write(form, text="") -%}
  {%- set form = form.replace("{bos}", token_break ~ bos_token ~ token_break) -%}
  {{- form.replace("{eos}", token_break ~ eos_token ~ token_break).replace("{text}", text) ~ token_break -}}
{%- endmacro -%}
{%- set opens, closes = "<think>\n", "\n</think>\n\n" -%}
{%- set has_system = messages[0].role == "system" -%}
{%- set system -%}
  {{- has_system and messages[0].content or layout.default_system -}}
  {%- if tools and layout.qwen_tools -%}
    {{- "\n\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n" -}}
    {{- "You are provided with function signatures within <tools></tools> XML tags:\n<tools>" -}}
    {%- for tool in tools -%}
      {{- "\n" ~ (tool if tool.type == "function" else {"type": "function", "function": tool}) | tojson -}}
    {%- endfor -%}
    {{- "\n</tools>\n\nFor each function call, return a json object with function name and arguments " -}}
    {{- "within <tool_call></tool_call> XML tags:\n<tool_call>\n" -}}
    {{- '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>' -}}
  {%- endif -%}
{%- endset -%}
{{- write(layout.opening) -}}
{{- write(layout.system, system) if system and not layout.system_in_prompt else "" -}}
{%- for turn in (messages[1:] if has_system else messages) -%}
  {%- set text = turn.content -%}
  {%- if turn.role != "assistant" -%}
    {%- if loop.first and system and layout.system_in_prompt -%}
      {%- set text = layout.system.replace("{text}", system) ~ text -%}
    {%- endif -%}
    {{- write(turn.role == "tool" and layout.tool or layout.user, text) -}}
  {%- else -%}
    {%- set text -%}
      {{- text -}}
      {%- for call in turn.tool_calls or [] if layout.qwen_tools -%}
        {%- set written = {"name": call.function.name, "arguments": call.function.arguments} | tojson -%}
        {{- ("" if loop.first else "\n") ~ "<tool_call>\n" ~ written ~ "\n</tool_call>" -}}
      {%- endfor -%}
    {%- endset -%}
    {%- set is_bare = bare_history and not loop.last -%}
    {%- if layout.thinks and (is_bare or thinking is false) -%}
      {%- set before, _, rest = text.partition(opens) -%}
      {%- set text = (before ~ rest.partition(closes)[2] if closes in rest else text).lstrip("\n") -%}
    {%- endif -%}
    {%- set is_padded = layout.thinks and not is_bare and "<think>" not in text and "</think>" not in text -%}
    {{- write(opens ~ closes) if is_padded and not thinking else "" -}}
    {%- generation -%}
      {{- write(opens ~ closes) if is_padded and thinking else "" -}}
      {{- write(layout.assistant, text) -}}
    {%- endgeneration -%}
  {%- endif -%}
{%- endfor -%}
{{- write(opens ~ closes) if add_generation_prompt and layout.thinks and not thinking else "" -}}
"""


def chat_template(layout: Format, thinking: bool | None = True, bare_history: bool = False) -> str:
    """A template whose generation blocks are the trained stretches.

    `thinking` is the trainer's `enable_thinking`. With `bare_history`, only the last reply has a thought.
    """
    values = f"{json.dumps(asdict(layout), ensure_ascii=False)}, {thinking}, {bare_history}"
    return "{%- set layout, thinking, bare_history = " + values + " -%}" + _TEMPLATE.rstrip()


def family_of(template: str) -> str | None:
    """The name that LLaMA-Factory recommends for the model that has this template of its own."""
    return next((name for name, marks in _FAMILIES.items() if all(m in template for m in marks)), None)


def names_matching(written: str) -> list[str]:
    """The formats that could have given a template which LLaMA-Factory wrote out."""
    lengths = {}
    for name, layout in FORMATS.items():
        forms = (layout.user, layout.assistant, layout.system, layout.default_system)
        pieces = [piece for form in forms for piece in re.split(r"\{(?:text|bos|eos)\}", form)]
        if any(pieces) and all(piece in written for piece in pieces):
            lengths[name] = sum(map(len, pieces))
    return [name for name, length in lengths.items() if length == max(lengths.values())]

"""Chat templates in the styles of well-known models, each with the quirks that trouble a loss mask."""

from dataclasses import dataclass
from functools import cache

from tokenizers import processors

import tiny
from attribution.core.settings import LossSettings
from attribution.tokenization.encoding import Encoder


@dataclass(frozen=True)
class Style:
    template: str
    begin: str | None
    end: str
    specials: tuple[str, ...] = ()


# Always writes a system turn, trims each message, and writes a call in place of the content.
LLAMA = """
{%- macro turn(role, text) %}<|start_header_id|>{{ role }}<|end_header_id|>{{ '\n\n' + text }}<|eot_id|>
{%- endmacro %}
{%- set has_system = messages[0].role == 'system' %}
{%- set listed = 'Tools: ' + tools | tojson + '\n' if tools else '' %}
{{- bos_token + turn('system', listed + (messages[0].content if has_system else '')) }}
{%- for m in messages[has_system | int:] %}
  {%- if 'tool_calls' in m %}
    {%- set call = m.tool_calls[0].function %}
    {{- turn('assistant', {'name': call.name, 'parameters': call.arguments} | tojson) }}
  {%- else %}{{ turn('ipython' if m.role == 'tool' else m.role, m.content | trim) }}{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}{% endif %}"""

# Keeps thinking only after the last question, and gives the last reply an empty block if it has none.
QWEN = """
{%- set seen = namespace(question=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set seen.question = loop.index0 %}{% endif %}{% endfor %}
{%- if tools %}{{ '<|im_start|>system\n<tools>' + tools | tojson + '</tools><|im_end|>\n' }}{% endif %}
{%- for m in messages %}
  {%- if m.role == 'assistant' %}
    {%- set content = m.content.split('</think>')[-1].lstrip('\n') %}
    {%- set inline = m.content.split('</think>')[0].split('<think>')[-1] if '</think>' in m.content else '' %}
    {%- set thought = (m.reasoning_content or inline).strip('\n') %}
    {{- '<|im_start|>assistant\n' }}
    {%- if loop.index0 > seen.question and (loop.last or thought) %}
      {{- '<think>\n' + thought + '\n</think>\n\n' }}
    {%- endif %}
    {{- content }}
    {%- for call in m.tool_calls or [] %}
      {{- ('\n' if content else '') + '<tool_call>\n' + call.function | tojson + '\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- elif m.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>\n' + m.content + '\n</tool_response><|im_end|>\n' }}
  {%- else %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' + ('<think>\n\n</think>\n\n' if enable_thinking is false else '') }}
{%- endif %}"""

# Folds the system prompt into the first question, knows no tools, and does not end a turn with its end token.
GEMMA = """
{%- set has_system = messages[0].role == 'system' %}
{{- bos_token }}
{%- for m in messages[has_system | int:] %}
  {%- if (m.role == 'user') != loop.index0 is even %}{{ raise_exception('Roles must alternate') }}{% endif %}
  {{- '<start_of_turn>' + m.role.replace('assistant', 'model') + '\n' }}
  {{- (messages[0].content + '\n\n' if has_system and loop.first else '') + m.content | trim }}
  {{- '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %}"""

# Moves the system prompt and the tools to the last question, and has no generation prompt.
MISTRAL = """
{%- set seen = namespace(question=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set seen.question = loop.index0 %}{% endif %}{% endfor %}
{{- bos_token }}
{%- for m in messages %}
  {%- if m.role == 'user' %}
    {%- set last = loop.index0 == seen.question %}
    {%- if last and tools %}[AVAILABLE_TOOLS] {{ tools | tojson }}[/AVAILABLE_TOOLS]{% endif %}
    {{- '[INST] ' + (messages[0].content + '\n\n' if last and messages[0].role == 'system' else '') }}
    {{- m.content + '[/INST]' }}
  {%- elif m.tool_calls %}[TOOL_CALLS] {{ m.tool_calls | map(attribute='function') | list | tojson }}</s>
  {%- elif m.role == 'assistant' %}{{ ' ' + m.content | trim + eos_token }}
  {%- elif m.role == 'tool' %}[TOOL_RESULTS] {{ m.content }}[/TOOL_RESULTS]{% endif %}
{%- endfor %}"""

# Closes the whole conversation with a second end token.
PHI = """
{%- for m in messages %}{{ '<|' + m.role + '|>\n' + m.content + '<|end|>\n' }}{% endfor %}
{{- '<|assistant|>\n' if add_generation_prompt else eos_token }}"""

STYLES = {
    "chatml": Style(tiny.TEMPLATE, None, "<|im_end|>"),
    "llama": Style(LLAMA, "<|begin_of_text|>", "<|eot_id|>", ("<|start_header_id|>", "<|end_header_id|>")),
    "qwen": Style(QWEN, None, "<|im_end|>"),
    "gemma": Style(GEMMA, "<bos>", "<eos>", ("<start_of_turn>", "<end_of_turn>")),
    "mistral": Style(MISTRAL, "<s>", "</s>", ("[INST]", "[/INST]", "[TOOL_CALLS]", "[/TOOL_RESULTS]")),
    "phi": Style(PHI, None, "<|endoftext|>", ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>")),
    "none": Style("", "<s>", "</s>"),
}


@cache
def _tokenizer(name):
    style = STYLES[name]
    words = tiny.tokenizer(style.template or None)
    words.add_tokens(list(style.specials), special_tokens=True)
    words.add_special_tokens({"eos_token": style.end} | ({"bos_token": style.begin} if style.begin else {}))
    if style.begin:
        words.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{style.begin} $A", special_tokens=[(style.begin, words.bos_token_id)]
        )
    return words


def encoder(name, **loss):
    return Encoder(_tokenizer(name), LossSettings(**loss))

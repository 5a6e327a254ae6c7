"""axolotl's ways of wrapping an instruction and its input, as Jinja chat templates."""

import json
from dataclasses import asdict, dataclass

INPUT_HEADING = "\n\n### Input:\n"
"""What stands between the two in the user's turn, when a corpus is read by axolotl's rules."""


@dataclass(frozen=True)
class Format:
    with_input: str
    without_input: str
    system: str = ""
    """Empty where a row's system prompt is not used."""
    default_system: str = ""


_TASK = "Below is an instruction that describes a task"
_REQUEST = "Write a response that appropriately completes the request.\n\n### Instruction:\n{instruction}"
ALPACA = Format(
    f"{_TASK}, paired with an input that provides further context. {_REQUEST}{INPUT_HEADING}{{input}}"
    "\n\n### Response:\n",
    f"{_TASK}. {_REQUEST}\n\n### Response:\n",
)

CHATML = (
    "{% for turn in messages %}{{ '<|im_start|>' ~ turn.role ~ '\\n' ~ turn.content ~ '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt else '' }}"
)

_TEMPLATE = """
{%- set system = messages[0].content if messages[0].role == "system" else layout.default_system -%}
{{- added_bos_token ~ token_break ~ (layout.system.format(system=system) if system else "") -}}
{%- for turn in messages if turn.role != "system" -%}
  {%- if turn.role == "assistant" -%}
    {%- generation -%}
      {{- turn.content ~ token_break -}}
      {{- "" if turn.content.endswith(eos_token) else eos_token -}}
    {%- endgeneration -%}
  {%- else -%}
    {%- set instruction, _, input = turn.content.partition(heading) -%}
    {%- set form = layout.with_input if input else layout.without_input -%}
    {{- form.format(instruction=instruction, input=input) ~ token_break -}}
  {%- endif -%}
{%- endfor -%}"""


def chat_template(layout: Format) -> str:
    """A template whose generation blocks are the trained stretches."""
    values = ", ".join(json.dumps(value, ensure_ascii=False) for value in (asdict(layout), INPUT_HEADING))
    return "{%- set layout, heading = " + values + " -%}" + _TEMPLATE

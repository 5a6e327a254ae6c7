"""Tool calls and tool definitions, from each vendor's shape to the one that chat templates expect."""

import json
from typing import Any

from attribution.corpus.document import ToolCall
from attribution.corpus.fields import Fields, as_json, as_optional_text, as_structure, as_text, describe
from attribution.corpus.limits import BadRecord, check_json


def read_tool_calls(value: object) -> list[ToolCall]:
    return [_read_tool_call(call) for call in _as_list(value)]


def read_tools(value: object) -> tuple[dict[str, Any], ...]:
    tools: list[dict[str, Any]] = []
    for tool in as_json(_as_list(value)):
        if not isinstance(tool, dict):
            raise BadRecord(f"a tool definition should be an object, not {describe(tool)}")
        group = Fields(tool, "a tool").take("tools", "function_declarations")
        tools.extend([_as_function(tool)] if group is None else read_tools(group))
    return tuple(tools)


def _as_list(value: object) -> list[object]:
    value = as_structure(value)
    if value is None or value == "":
        return []
    return [as_structure(item) for item in value] if isinstance(value, list) else [value]


def _read_tool_call(value: object) -> ToolCall:
    fields = Fields(value, "a tool call")
    call_id = as_optional_text(fields.take("call_id", "id", "tool_use_id"), "a tool call's id")
    if isinstance(fields.peek("function"), dict):
        fields = Fields(fields.take("function"), "a tool call")
    name = as_text(fields.take("name", "function"), "a tool call's name")
    arguments = fields.take("arguments", "input", "args", "parameters")
    return ToolCall(name=name, arguments=_read_arguments(arguments), id=call_id)


def _read_arguments(value: object) -> dict[str, Any] | str:
    """Arguments that are not a JSON object stay text: a malformed call may be what the model learnt."""
    if value is None or isinstance(value, dict):
        return as_json(value or {})
    if isinstance(value, list):
        return json.dumps(as_json(value), ensure_ascii=False)
    text = as_text(value, "a tool call's arguments")
    check_json(text)
    try:
        parsed = json.loads(text)
    except ValueError:
        return text
    return as_json(parsed) if isinstance(parsed, dict) else text


def _as_function(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool.get("toolSpec", tool)
    if not isinstance(function, dict) or "name" not in function or tool.get("type", "function") != "function":
        return tool
    function = {key: value for key, value in function.items() if key != "type"}
    if "input_schema" in function:
        function["parameters"] = function.pop("input_schema")
    if isinstance(function.get("inputSchema"), dict):
        schema = function.pop("inputSchema")
        function["parameters"] = schema.get("json", schema)
    return {"type": "function", "function": function}

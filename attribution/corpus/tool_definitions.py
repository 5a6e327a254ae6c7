"""The tools that a record or an example defines."""

from typing import Any

from attribution.corpus.fields import Fields, as_json, as_list


def read_tools(value: object) -> tuple[dict[str, Any], ...]:
    """Tool definitions, from each vendor's shape to the one that chat templates expect."""
    tools: list[dict[str, Any]] = []
    for tool in as_json(as_list(value)):
        group = Fields(tool, "a tool definition").take("tools", "function_declarations")
        tools.extend([_as_function(tool)] if group is None else read_tools(group))
    return tuple(tools)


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

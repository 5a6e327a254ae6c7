"""A report's YAML or JSON, read with every scalar kept as it was typed.

PyYAML parses, and its nodes become values here. Its loaders would read `No` as false and `1.50` as 1.5, and
keep only the last of two equal keys.
"""

import json
import re
from itertools import count, islice
from typing import Any

import yaml

from attribution.core.errors import BadRecord
from attribution.corpus import limits
from attribution.corpus.fields import TypedScalar

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_COMMENT = re.compile(r"^[ \t]*+//.*", re.MULTILINE)
_LAYOUT = re.compile(r"^[ \xa0-]*+(?:\w++[ \xa0]*+:[ \xa0]*+)?", re.MULTILINE)
_QUOTE_IT = "Put text in quotes if it holds ': ' or starts with punctuation"


class _Located(dict[str, Any]):
    """A YAML mapping that knows its line."""

    line: int


def line_of(value: object) -> int | None:
    return value.line if isinstance(value, _Located) else None


def load_report_text(text: str) -> object:
    if len(text) > limits.MAX_REPORT_CHARACTERS:
        raise BadRecord(limits.REPORT_TOO_LARGE)
    text = _strip_pasted_markup(text.rstrip("\x1a"))
    if not text.lstrip().startswith(("{", "[")):
        return _load_yaml(text)
    try:
        return _load_json(text)
    except json.JSONDecodeError as error:
        # It may yet be YAML in flow style, which also forgives trailing commas and single quotes.
        try:
            return _load_yaml(text)
        except BadRecord:
            raise BadRecord(f"not valid JSON: {error.msg} at column {error.colno}", error.lineno) from None


def _strip_pasted_markup(text: str) -> str:
    """Removes code fences, `//` comments and indenting with no-break spaces. Line numbers do not change."""
    opening, _, rest = text.strip().partition("\n")
    if opening.startswith("```") and rest.endswith("\n```"):
        text = text.replace(opening, "", 1).rstrip().removesuffix("```")
    if _COMMENT.sub("", text[:10_000]).lstrip().startswith(("{", "[")):
        return _COMMENT.sub("", text)
    return _LAYOUT.sub(lambda layout: layout[0].replace("\xa0", " "), text) if "\xa0" in text else text


def _load_json(text: str) -> object:
    numbers = count(1)

    def number(typed: str) -> TypedScalar:
        if next(numbers) > limits.MAX_REPORT_VALUES:
            raise BadRecord(limits.REPORT_TOO_LARGE)
        return TypedScalar(typed)

    def mapping(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found: dict[str, object] = {}
        for key, value in pairs:
            if key in found:
                raise BadRecord(f"the key {key!r} appears twice in one object. Keep one")
            found[key] = TypedScalar(json.dumps(value)) if isinstance(value, bool) else value
        return found

    return limits.load_json(
        text, parse_int=number, parse_float=number, object_pairs_hook=mapping, strict=False
    )


def _load_yaml(text: str) -> object:
    try:
        # Events cost no memory, and there are at most two for each value.
        if any(islice(yaml.parse(text, _Loader), 2 * limits.MAX_REPORT_VALUES + 4, None)):
            raise BadRecord(limits.REPORT_TOO_LARGE)
        nodes = [node for node in yaml.compose_all(text, _Loader) if node.tag != _TAG + "null"]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        reason = f"not valid YAML: {error.problem}. Indent with spaces. {_QUOTE_IT}"
        raise BadRecord(limits.TOO_DEEP if "nesting depth" in reason else reason, line) from None
    except (yaml.reader.ReaderError, UnicodeEncodeError) as error:
        raise BadRecord(f"not valid YAML: {error.reason}. Use UTF-8, without control characters") from None
    if len(nodes) > 1:
        raise BadRecord("it holds several YAML documents. Keep one report to a file")
    return _Builder().build(nodes[0], depth=1) if nodes else None


class _Builder:
    """Turns YAML nodes into values, counting each use of an alias against the limits."""

    def __init__(self) -> None:
        self._values = self._characters = 0

    def build(self, node: yaml.Node, depth: int) -> object:
        line, kind = node.start_mark.line + 1, node.tag.removeprefix(_TAG)
        self._count(node)
        if kind == node.tag or "python" in kind:
            raise BadRecord(f"unknown tag {node.tag}. {_QUOTE_IT}", line)
        if isinstance(node, yaml.ScalarNode):
            is_typed = kind in ("int", "float", "bool")
            return None if kind == "null" else TypedScalar(node.value) if is_typed else node.value
        if depth > limits.MAX_NESTING:
            raise BadRecord(limits.TOO_DEEP, line)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        return [self.build(item, depth + 1) for item in node.value]

    def _mapping(self, node: yaml.MappingNode, depth: int) -> _Located:
        mapping = _Located()
        mapping.line = node.start_mark.line + 1
        merged: list[object] = []
        for key, value in node.value:
            line = key.start_mark.line + 1
            self._count(key)
            if not isinstance(key, yaml.ScalarNode):
                raise BadRecord(f"a key should be a name. {_QUOTE_IT}", line)
            # In {content: Hello, world}, YAML sees a key "world" with no value.
            if node.flow_style and (value.tag, value.value) == (_TAG + "null", ""):
                reason = f"{key.value!r} has no value. If a comma cut it from a text, put that in quotes"
                raise BadRecord(reason, line)
            built = self.build(value, depth + 1)
            if key.tag == _TAG + "merge":
                merged += built if isinstance(built, list) else [built]
            elif key.value in mapping:
                raise BadRecord(f"the key {key.value!r} appears twice. Is a '- ' missing before it?", line)
            else:
                mapping[key.value] = built
        for defaults in merged:
            if not isinstance(defaults, dict):
                raise BadRecord("'<<' merges only mappings", mapping.line)
            mapping.update({key: value for key, value in defaults.items() if key not in mapping})
        return mapping

    def _count(self, node: yaml.Node) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self._values > limits.MAX_REPORT_VALUES or self._characters > limits.MAX_REPORT_CHARACTERS:
            raise BadRecord(limits.REPORT_TOO_LARGE, node.start_mark.line + 1)

"""A report's YAML or JSON, read with every scalar kept as it was typed."""

import json
import re
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import yaml

from attribution.corpus.fields import TypedScalar
from attribution.corpus.limits import (
    MAX_NESTING,
    MAX_REPORT_CHARACTERS,
    MAX_REPORT_VALUES,
    TOO_DEEP,
    BadRecord,
    check_json,
)

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_COMMENT = re.compile(r"^[ \t]*+//.*", re.MULTILINE)
_LAYOUT = re.compile(r"^[ \xa0-]*+(?:\w++[ \xa0]*+:[ \xa0]*+)?", re.MULTILINE)


class Located(dict[str, Any]):
    """A YAML mapping that knows its line."""

    line: int


class BadSyntax(BadRecord):
    def __init__(self, reason: str, line: int | None) -> None:
        super().__init__(reason)
        self.line = line


def load_report_text(text: str) -> object:
    text = _unpasted(text)
    if text.lstrip().startswith(("{", "[")):
        try:
            return _load_json(text)
        except json.JSONDecodeError as error:
            # It may yet be YAML in flow style, which also forgives trailing commas and single quotes.
            try:
                return _load_yaml(text)
            except BadSyntax:
                raise BadSyntax(
                    f"not valid JSON: {error.msg} at column {error.colno}", error.lineno
                ) from None
    return _load_yaml(text)


def _unpasted(text: str) -> str:
    """Without what chat windows and web pages add around YAML or JSON. Line numbers do not change."""
    opening, _, rest = text.strip().partition("\n")
    if opening.startswith("```") and rest.endswith("\n```"):
        text = text.replace(opening, "", 1).rstrip().removesuffix("```")
    if _COMMENT.sub("", text[:10_000]).lstrip().startswith(("{", "[")):
        return _COMMENT.sub("", text)
    return _LAYOUT.sub(lambda layout: layout[0].replace("\xa0", " "), text) if "\xa0" in text else text


def _load_json(text: str) -> object:
    numbers = count(1)

    def number(typed: str) -> TypedScalar:
        if next(numbers) > MAX_REPORT_VALUES:
            raise BadRecord(f"it is over the limit of {MAX_REPORT_VALUES:,} values. Keep fewer examples")
        return TypedScalar.of(typed, _number(typed))

    def mapping(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found: dict[str, object] = {}
        for key, value in pairs:
            if key in found:
                raise BadRecord(f"the key {key!r} appears twice in one object. Keep one")
            found[key] = TypedScalar.of(json.dumps(value), value) if isinstance(value, bool) else value
        return found

    check_json(text)
    return json.loads(text, parse_int=number, parse_float=number, object_pairs_hook=mapping, strict=False)


def _number(typed: str) -> object:
    try:
        return json.loads(typed)
    except ValueError:
        return typed


def _load_yaml(text: str) -> object:
    try:
        _check_yaml_size(text)
        roots = [_build(root) for root in yaml.compose_all(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if "nesting depth" in str(error.problem):  # the parser's look-ahead met its own limit first
            raise BadSyntax(TOO_DEEP, line) from None
        raise BadSyntax(
            f"not valid YAML: {error.problem}. Indent with spaces, and put text in quotes if it holds "
            "': ' or starts with punctuation",
            line,
        ) from None
    except yaml.reader.ReaderError as error:
        raise BadSyntax(f"not valid YAML: {error.reason}. Remove control characters", None) from None
    roots = [root for root in roots if root is not None]
    if len(roots) > 1:
        raise BadSyntax("it holds several YAML documents. Keep one report to a file", None)
    return roots[0] if roots else None


@dataclass
class _Size:
    values: int = 0
    characters: int = 0
    depth: int = 0
    anchor: str | None = field(default=None, kw_only=True)


def _check_yaml_size(text: str) -> None:
    """Sizes the document as if its aliases were written out, from the parser's events, building nothing."""
    anchored: dict[str | None, _Size] = {}
    enclosing = [_Size()]
    values = characters = 0
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            enclosing.append(_Size(values, characters, anchor=event.anchor))
            size = _Size(1)
        elif isinstance(event, yaml.CollectionEndEvent):
            opened = enclosing.pop()
            size = _Size(depth=opened.depth + 1)
            anchored[opened.anchor] = _Size(
                values - opened.values, characters - opened.characters, size.depth
            )
        elif isinstance(event, yaml.ScalarEvent):
            size = anchored[event.anchor] = _Size(1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise BadSyntax(
                    f"*{event.anchor} refers to no finished anchor. If it is text, put it in quotes", line
                )
            size = anchored[event.anchor]
        else:
            continue
        values += size.values
        characters += size.characters
        enclosing[-1].depth = max(enclosing[-1].depth, size.depth)
        if len(enclosing) - 1 + size.depth > MAX_NESTING:
            raise BadSyntax(TOO_DEEP, line)
        if values > MAX_REPORT_VALUES or characters > MAX_REPORT_CHARACTERS:
            raise BadSyntax(
                f"with its aliases written out, it is over the limit of {MAX_REPORT_VALUES:,} values or "
                f"{MAX_REPORT_CHARACTERS:,} characters. Keep fewer examples",
                line,
            )


def _build(node: yaml.Node) -> object:
    if not node.tag.startswith(_TAG) or "python" in node.tag:
        raise BadSyntax(f"unknown tag {node.tag}. If it is text, put it in quotes", node.start_mark.line + 1)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return _build_mapping(node)
    kind = node.tag.removeprefix(_TAG)
    if kind == "null":
        return None
    if kind == "bool" and node.value.lower() in ("true", "false"):
        return TypedScalar.of(node.value, node.value.lower() == "true")
    if kind in ("int", "float"):
        return TypedScalar.of(node.value, _number(node.value))
    return node.value


def _build_mapping(node: yaml.MappingNode) -> Located:
    mapping = Located()
    mapping.line = node.start_mark.line + 1
    merged: list[object] = []
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise BadSyntax("a key should be a name. Put text that starts with a bracket in quotes", line)
        # In {content: Hello, world}, YAML sees a key "world" with no value.
        if node.flow_style and (value.tag, value.value) == (_TAG + "null", ""):
            raise BadSyntax(
                f"{key.value!r} has no value. If a comma cut it from a text, put that in quotes", line
            )
        built = _build(value)
        if key.tag == _TAG + "merge":
            merged += built if isinstance(built, list) else [built]
        elif key.value in mapping:
            raise BadSyntax(f"the key {key.value!r} appears twice. Is a '- ' missing before it?", line)
        else:
            mapping[key.value] = built
    for defaults in merged:
        if not isinstance(defaults, dict):
            raise BadSyntax("'<<' merges only mappings", mapping.line)
        mapping.update({key: value for key, value in defaults.items() if key not in mapping})
    return mapping

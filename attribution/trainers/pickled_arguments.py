"""Reads `training_args.bin` as data. It is a pickle, so its opcodes are listed and none is executed."""

import pickletools
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from attribution.core.errors import InputError, first_line

MAX_BYTES = 2_000_000
"""The real ones have about 6,000."""
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_DEEPEST = 4


@dataclass(eq=False)
class _Instance:
    """Stands for a class, or for the result of calling one."""

    name: str
    given: Any = ()
    state: dict[str, Any] = field(default_factory=dict)


def read_arguments(path: Path) -> tuple[str, dict[str, Any]]:
    """The name of the saved class, and its fields as plain values."""
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            with archive.open(name) as member:
                saved = _describe(member.read(MAX_BYTES))
        return saved.name, _plain(saved.state, _DEEPEST, {})
    except (
        OSError,
        zipfile.BadZipFile,
        StopIteration,
        ValueError,
        LookupError,
        AttributeError,
        TypeError,
    ) as error:
        raise InputError(
            f"{path} is not a trainer's saved arguments ({first_line(error) or 'no pickle in it'}). "
            "Copy it again, or pass --trainer-record none."
        ) from error


def _describe(pickled: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name == "MARK":
            marks.append(len(stack))
        elif opcode.name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif opcode.name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif opcode.name == "STOP":
            break
        else:
            before = opcode.stack_before
            marked = pickletools.markobject in before
            start = marks.pop() - before.index(pickletools.markobject) if marked else len(stack) - len(before)
            taken = stack[start:]
            stack[start:] = [_result(opcode.name, argument, taken)] if opcode.stack_after else []
    return stack[-1]


def _result(opcode: str, argument: Any, taken: list[Any]) -> Any:
    """What an opcode leaves on the stack, given what it took from there."""
    if opcode.endswith("GLOBAL"):
        return _Instance(".".join(taken or argument.split()))
    if opcode in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
        return _Instance(taken[0].name, taken[1])
    if opcode.endswith("DICT"):
        return {}
    if opcode not in ("BUILD", "SETITEM", "SETITEMS", "APPEND", "APPENDS", "ADDITEMS"):
        is_collection = any(kind in opcode for kind in ("TUPLE", "LIST", "SET"))
        return taken if is_collection else _CONSTANTS.get(opcode, argument)
    target, *items = taken
    fields = target.state if isinstance(target, _Instance) else target
    if opcode == "BUILD":
        fields.update(items[0] if isinstance(items[0], dict) else {})
    elif opcode.startswith("SETITEM"):
        fields.update((k, v) for k, v in zip(items[::2], items[1::2], strict=True) if isinstance(k, str))
    elif isinstance(target, list):
        target += items
    return target


def _plain(value: Any, depth: int, done: dict[tuple[int, int], Any]) -> Any:
    """An enum becomes its value, a dtype its name, and any other object its fields."""
    if not isinstance(value, _Instance | dict | list):
        return value
    if depth and (key := (id(value), depth)) not in done:  # A pickle can repeat a part without limit.
        if isinstance(value, _Instance):
            inner = value.given[-1] if value.given else value.state or value.name
            done[key] = _plain(inner, depth - 1, done)
        elif isinstance(value, dict):
            done[key] = {name: _plain(item, depth - 1, done) for name, item in value.items()}
        else:
            done[key] = [_plain(item, depth - 1, done) for item in value]
    return done.get((id(value), depth))

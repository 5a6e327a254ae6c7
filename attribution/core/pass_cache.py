"""The results of model passes, kept on disk so that a later trace need not repeat them."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import torch
import xxhash
from pydantic import TypeAdapter
from safetensors.torch import load, save
from torch import Tensor

from attribution.core.environment import amount_from_environment
from attribution.core.files import make_private_folder
from attribution.core.fingerprints import fingerprint

Value = TypeVar("Value")

SIZE_VARIABLE, DEFAULT_GB = "ATTRIBUTION_CACHE_GB", 2
FREE_SHARE = 0.1
"""The most of a disk's free space that one trace may take."""
CHECKSUM_BYTES = 8


class BoundedFolder:
    """Files of tensors. The least recently used make room for new ones.

    Those used through this object stay, or a trace larger than the folder would leave nothing for the next.
    A file that is damaged or cannot be written is only a miss.
    """

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._most_bytes, self._used = path, most_bytes, set[str]()

    def read(self, name: str) -> list[Tensor] | None:
        try:
            content = (self._path / name).read_bytes()
        except OSError:
            return None
        if content[:CHECKSUM_BYTES] != xxhash.xxh3_64_digest(body := content[CHECKSUM_BYTES:]):
            return None
        self._used.add(name)
        with suppress(OSError):
            os.utime(self._path / name)
        tensors = load(body)
        return [tensors[str(place)] for place in range(len(tensors))]

    def write(self, name: str, tensors: Sequence[Tensor]) -> None:
        with suppress(OSError):
            if not self._make_room(sum(it.nbytes for it in tensors)):
                return  # Before they are copied, perhaps from a GPU.
            body = save(
                {str(place): it.contiguous().to("cpu", copy=True) for place, it in enumerate(tensors)}
            )
            if self._make_room(CHECKSUM_BYTES + len(body)):
                self._used.add(name)
                self._sizes[name] = CHECKSUM_BYTES + len(body)
                (self._path / name).touch(mode=0o600)
                (self._path / name).write_bytes(xxhash.xxh3_64_digest(body) + body)

    def _make_room(self, size: int) -> bool:
        excess = sum(self._sizes.values()) + size - self._limit
        while excess > 0 and (oldest := next((it for it in self._sizes if it not in self._used), None)):
            excess -= self._sizes.pop(oldest)
            (self._path / oldest).unlink(missing_ok=True)
        return excess <= 0

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Of each file, the least recently used first."""
        make_private_folder(self._path)
        found = sorted((path.stat().st_mtime, path.name, path.stat().st_size) for path in self._own_files())
        return {name: size for _, name, size in found}

    @cached_property
    def _limit(self) -> float:
        spare = FREE_SHARE * shutil.disk_usage(self._path).free
        return min(self._most_bytes, sum(self._sizes.values()) + spare)

    def _own_files(self) -> Iterable[Path]:
        return self._path.glob("[0-9a-f]" * len(fingerprint()))


@dataclass(frozen=True)
class PassCache:
    folder: BoundedFolder | None = None
    """With none, nothing is kept."""
    scope: tuple[object, ...] = ()
    """All that its results depend on, beside their keys."""

    @classmethod
    def at(cls, path: Path) -> "PassCache":
        """Of the size that the environment gives."""
        gigabytes = amount_from_environment(SIZE_VARIABLE, DEFAULT_GB, "gigabytes", "none")
        return cls(BoundedFolder(path, round(gigabytes * 1e9)) if gigabytes else None)

    def within(self, *scope: object) -> "PassCache":
        return replace(self, scope=(*self.scope, *scope))

    def find(self, key: object) -> list[Tensor] | None:
        """A key is any value that JSON can hold."""
        return self.folder.read(fingerprint(self.scope, key)) if self.folder else None

    def keep(self, key: object, tensors: Sequence[Tensor]) -> None:
        if self.folder:
            self.folder.write(fingerprint(self.scope, key), tensors)

    def each(
        self, keys: Sequence[object], compute: Callable[[list[int]], Iterable[Sequence[Tensor]]]
    ) -> list[Sequence[Tensor]]:
        """The tensors for each key. Equal keys share a result.

        Args:
            compute: Given the places of the keys that are not kept, if there are any, returns their tensors.
        """
        names, firsts = list(map(fingerprint, keys)), dict[str, int]()
        for place, name in enumerate(names):
            firsts.setdefault(name, place)
        found: dict[str, Sequence[Tensor]] = {
            name: kept for name, place in firsts.items() if (kept := self.find(keys[place]))
        }
        if missing := [place for name, place in firsts.items() if name not in found]:
            for place, tensors in zip(missing, compute(missing), strict=True):
                found[names[place]] = tensors
                self.keep(keys[place], tensors)
        return [found[name] for name in names]

    def recall(self, key: object, kind: type[Value]) -> Value | None:
        """As `find`, for a value that pydantic can write as JSON."""
        kept = self.find(key)
        return TypeAdapter(kind).validate_json(kept[0].numpy().tobytes()) if kept else None

    def remember(self, key: object, kind: type[Value], value: Value) -> None:
        self.keep(key, [torch.frombuffer(bytearray(TypeAdapter(kind).dump_json(value)), dtype=torch.uint8)])

    def value(self, key: object, kind: type[Value], compute: Callable[[], Value]) -> Value:
        """What is remembered, or else what `compute` returns, which then is."""
        if (found := self.recall(key, kind)) is None:
            self.remember(key, kind, found := compute())
        return found


NO_CACHE = PassCache()

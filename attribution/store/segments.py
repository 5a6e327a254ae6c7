"""Immutable files of vectors keyed by document content. Each is named by its own checksum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from attribution.core.errors import InputError
from attribution.core.files import make_private_folder, publish, scratch_path
from attribution.core.fingerprints import fingerprint_files
from attribution.store.integrity import is_intact

SUFFIX = ".arrow"
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Segment:
    name: str
    keys: pa.Array
    vectors: NDArray[Any]
    """Mapped from disk, and read-only."""
    scales: NDArray[np.float32]


def write_segment(
    folder: Path, keys: Sequence[str], vectors: NDArray[Any], scales: NDArray[np.float32] | None = None
) -> None:
    table = pa.table(
        {
            "content_hash": pa.array(keys, pa.string()),
            "vector": pa.FixedSizeListArray.from_arrays(pa.array(vectors.reshape(-1)), vectors.shape[1]),
            "scale": pa.array(np.ones(len(keys), np.float32) if scales is None else scales),
        }
    )
    make_private_folder(folder)
    scratch = scratch_path(folder)
    try:
        with scratch.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        publish(scratch, folder / f"{fingerprint_files([scratch])}{SUFFIX}")
    finally:
        scratch.unlink(missing_ok=True)


def read_segment(path: Path, checked_at: datetime | None = None) -> Segment | None:
    """The segment, or None if the file is missing, cut short or altered."""
    return peek_segment(path) if is_intact(path, path.stem, checked_at) else None


def peek_segment(path: Path) -> Segment | None:
    """The segment without its checksum checked, or None if the file is missing or malformed."""
    try:
        file = pa.memory_map(str(path))
    except FileNotFoundError:
        return None
    try:
        batch = pa.ipc.open_file(file).get_batch(0)
        batch.validate(full=True)  # Or a damaged offset could crash the process. No vector is read.
        if batch["content_hash"].type != pa.string():
            return None
        vectors = batch["vector"].values.to_numpy().reshape(len(batch), -1)
        return Segment(path.stem, batch["content_hash"], vectors, batch["scale"].to_numpy())
    except (pa.ArrowException, OSError, ValueError, KeyError, AttributeError):
        return None


class Segments:
    """Several segments read as one table, with rows numbered straight through."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self.segments = list(segments)
        self.starts = np.cumsum([0, *(len(segment.keys) for segment in self.segments)])

    @classmethod
    def intact_in(cls, folder: Path, known: Iterable[Segment] = ()) -> "Segments":
        """Every undamaged segment in the folder. Those already `known` are not checked again."""
        checked = {segment.name: segment for segment in known}
        found = (checked.get(path.stem) or read_segment(path) for path in sorted(folder.glob(f"*{SUFFIX}")))
        return cls(segment for segment in found if segment)

    @classmethod
    def named(cls, folder: Path, names: Sequence[str], checked_at: datetime | None = None) -> "Segments":
        segments = []
        for name in names:
            if not (segment := read_segment(path := folder / f"{name}{SUFFIX}", checked_at)):
                raise InputError(f"{path} is missing or damaged. Run `attribution index` to rebuild it.")
            segments.append(segment)
        return cls(segments)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(segment.name for segment in self.segments)

    @cached_property
    def keys(self) -> pa.ChunkedArray:
        return pa.chunked_array([segment.keys for segment in self.segments], pa.string())

    def containing(self, keys: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
        """For each row, whether its key is one of these."""
        return pc.is_in(self.keys, value_set=keys).to_numpy(zero_copy_only=False)

    def first_containing(self, keys: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
        """As `containing`, but a document that two segments hold counts only in the first."""
        return self.containing(keys) & self._in_first_segment

    def hold_all(self, keys: Sequence[pa.Array]) -> bool:
        return pc.all(pc.is_in(pa.chunked_array(keys, pa.string()), value_set=self.keys), min_count=0).as_py()

    def covering(self, keys: Sequence[pa.Array]) -> "Segments":
        """Only the segments that these keys need."""
        return self.owning(np.flatnonzero(self.first_containing(pa.chunked_array(keys, pa.string()))))

    def owning(self, rows: Rows) -> "Segments":
        """Only the segments that these rows lie in."""
        return Segments(self.segments[owner] for owner in np.unique(self._owners(rows)))

    def rows_of(self, keys: Sequence[str]) -> Rows:
        return np.flatnonzero(self.containing(pa.array(keys, pa.string())))

    def keys_at(self, rows: Rows) -> list[str]:
        return [segment.keys[row].as_py() for segment, row in self._places(rows)]

    def take(self, rows: Rows) -> tuple[NDArray[Any], NDArray[np.float32]]:
        places = self._places(rows)
        return np.stack([s.vectors[row] for s, row in places]), np.array([s.scales[row] for s, row in places])

    @cached_property
    def _in_first_segment(self) -> NDArray[np.bool_]:
        owners = self._owners(np.arange(len(self.keys)))
        return owners == owners[pc.index_in(self.keys, value_set=self.keys).to_numpy()]

    def _places(self, rows: Rows) -> list[tuple[Segment, int]]:
        owners = self._owners(rows)
        return [
            (self.segments[owner], int(row - self.starts[owner]))
            for owner, row in zip(owners, rows, strict=True)
        ]

    def _owners(self, rows: Rows) -> Rows:
        return np.searchsorted(self.starts, rows, side="right") - 1

"""The folder that holds everything we store. `indexes/README.md` describes its layout."""

import errno
import json
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.files import close_to_others, replacing
from attribution.store import database

FORMAT = 1
MARKER_FILE = "home.json"
REMEMBERED_BUILDS = 100
"""How many builds may be published while a DuckDB client plans one query."""
FOLDERS = [
    "builds",
    "runs",
    "embeddings",
    "whitenings",
    "sketches",
    "scratch",
    "jobs",
    "watched",
    "server",
    "arms",
    "scans",
    "audits",
    "reviews",
]

HomeLike = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def at(cls, place: HomeLike = None) -> "Home":
        """The given place, else `ATTRIBUTION_HOME`, else `indexes/`. Nothing is read or made."""
        return cls(Path(place or os.environ.get("ATTRIBUTION_HOME") or "indexes").expanduser().resolve())

    @property
    def exists(self) -> bool:
        return (self.path / MARKER_FILE).exists()

    @property
    def builds(self) -> Path:
        return self.path / "builds"

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def scans(self) -> Path:
        return self.path / "scans"

    @property
    def audits(self) -> Path:
        return self.path / "audits"

    @property
    def embeddings(self) -> Path:
        return self.path / "embeddings"

    @property
    def whitenings(self) -> Path:
        return self.path / "whitenings"

    @property
    def sketches(self) -> Path:
        return self.path / "sketches"

    @property
    def passes(self) -> Path:
        return self.path / "passes"

    @property
    def nlas(self) -> Path:
        return self.path / "nlas"

    @property
    def scratch(self) -> Path:
        return self.path / "scratch"

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    @property
    def watched(self) -> Path:
        return self.path / "watched"

    @property
    def server(self) -> Path:
        return self.path / "server"

    def open(self) -> "Home":
        if not self.exists:
            raise self.unbuilt()
        if (found := self._field(MARKER_FILE, "format")) != FORMAT:
            raise InputError(
                f"{self.path} has format {found}; this release reads {FORMAT}. Upgrade attribution."
            )
        database.refresh(self.path)
        return self

    def create(self) -> "Home":
        """Opens the home for writing, making it first if need be."""
        if not self.exists:
            if (taken := [name for name in FOLDERS if (self.path / name).exists()]) and not self.exists:
                raise InputError(
                    f"{self.path} is not a home, and has its own {taken[0]}/. Give --home a new folder."
                )
            try:
                self._write_once(database.POINTER_FILE, {"build_id": None})
                self._write_once(MARKER_FILE, {"format": FORMAT})
            except (PermissionError, FileExistsError, NotADirectoryError) as error:
                raise InputError(
                    f"{self.path} cannot be made ({error.strerror}). Give --home another folder."
                ) from error
        self.open().writable()
        for name in FOLDERS:  # A home that was copied, or made by an earlier release, may be open to all.
            close_to_others(self.path / name)
        return self

    def writable(self, *folders: Path) -> "Home":
        """Refuses now, rather than after the work, if the scratch space or these cannot be written."""
        for folder in (self.scratch, *folders):
            nearest = next(place for place in (folder, *folder.parents) if place.exists())
            try:
                tempfile.TemporaryFile(dir=nearest).close()
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                    raise
                raise InputError(
                    f"{nearest} is read-only ({error.strerror}), and this command stores its work there. "
                    "Make the home writable, or copy it and give the copy as --home."
                ) from error
        return self

    def current_build_id(self) -> str | None:
        found = self._field(database.POINTER_FILE, "build_id") if self.exists else None
        return None if found is None else str(found)

    def switch_to(self, build_id: str) -> None:
        """The one step that publishes a build."""
        earlier: list[str] = []
        with suppress(OSError, ValueError, KeyError, TypeError):  # Rolling back mends a damaged pointer.
            last = json.loads((self.path / database.POINTER_FILE).read_bytes())
            earlier = [name for name in [last["build_id"], *last.get("earlier", [])] if name]
        with replacing(self.path / database.POINTER_FILE) as path:
            path.write_text(json.dumps({"build_id": build_id, "earlier": earlier[:REMEMBERED_BUILDS]}))

    def unbuilt(self) -> InputError:
        return InputError(
            f"{self.path} holds no build. "
            "Run `attribution index CORPUS --model MODEL`, or give another --home."
        )

    def _write_once(self, name: str, content: dict[str, object]) -> None:
        if not (self.path / name).exists():
            with replacing(self.path / name) as path:
                path.write_text(json.dumps(content))

    def _field(self, name: str, key: str) -> object:
        try:
            return json.loads((self.path / name).read_bytes())[key]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.path / name} is missing or damaged. Restore it, or use a new home."
            ) from error

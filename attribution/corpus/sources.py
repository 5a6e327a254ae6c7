"""From what the user named (files, folders, globs) to the files that hold the records."""

import glob
import json
import logging
import os
import re
from pathlib import Path

from attribution.corpus.compression import format_suffix
from attribution.corpus.containers import DATA_SUFFIXES
from attribution.corpus.fields import suggestion
from attribution.corpus.hub import choose_split, is_hub_name
from attribution.corpus.rows import refusal

logger = logging.getLogger(__name__)

_PAPERWORK = re.compile(
    r"(readme|license|licence|notice|changelog)(\.md|\.txt)?|dataset_infos?\.json|_success|_metadata",
    re.IGNORECASE,
)
_HELD_OUT = {"test", "valid", "validation", "val", "dev", "eval"}


def absolute_source(source: str) -> str:
    """The same source from any working directory."""
    if not source or "://" in source or is_hub_name(source):
        return source
    path = Path(source).expanduser()
    if _is_pattern(source) and not path.exists() and not path.is_absolute():
        return os.path.normpath(Path(glob.escape(str(Path.cwd()))) / path)
    return str(_absolute(path))


def source_files(source: str, split: str | None) -> list[Path]:
    path = Path(source).expanduser()
    if not source or "://" in source:
        raise refusal(repr(source), "not a path or a hub name (owner/name). Download it, then name the file")
    try:
        if path.exists():
            return _files_at(_absolute(path), split)
        matches = sorted(glob.glob(str(path), recursive=True)) if _is_pattern(source) else []  # noqa: PTH207
        if not matches:
            raise refusal(source, _not_found(path))
        files = [_absolute(Path(match)) for match in matches if not _PAPERWORK.fullmatch(Path(match).name)]
        return [file for match in files for file in _files_at(match, split)]
    except OSError as error:
        raise refusal(source, f"cannot be read: {error.strerror}") from None


def _absolute(path: Path) -> Path:
    # Links keep their names: the hub's cache links each file to a blob with no extension.
    return path.parent.resolve() / path.name if path.name != ".." else path.resolve()


def _is_pattern(source: str) -> bool:
    return any(character in source for character in "*?[")


def _not_found(path: Path) -> str:
    if _is_pattern(str(path)):
        return "no file matches this pattern. Check the folder and the extension"
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = (
        suggestion(path.name, neighbours, cutoff=0.8)
        or " Name a file, a folder, or a hub data set as owner/name"
    )
    return f"there is no such file or folder.{hint}"


def _files_at(path: Path, split: str | None) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise refusal(str(path), "it is a pipe, a device or a broken link. Save the data to a file")
    files, others = _walk(path, split)
    if others:
        logger.warning(
            "%s: %d files of other kinds, such as %s, are not read.", path, len(others), others[0].name
        )
    if not files:
        raise refusal(str(path), f"the folder has no data files ({', '.join(DATA_SUFFIXES)})")
    return files if _is_saved_data_set(path) else _files_of_split(path, files, split)


def _walk(folder: Path, split: str | None) -> tuple[list[Path], list[Path]]:
    """The data files under a folder, and the other files."""
    if _is_saved_data_set(folder):
        return _saved_files(folder, split), []
    files, others = [], []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "~$", "__")) or _PAPERWORK.fullmatch(entry.name):
            continue
        if entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve()):
            inner_files, inner_others = _walk(entry, split)
            files += inner_files
            others += inner_others
        else:
            (files if format_suffix(entry) in DATA_SUFFIXES else others).append(entry)
    return files, others


def _is_saved_data_set(folder: Path) -> bool:
    saved_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return saved_split or (folder / "dataset_dict.json").is_file()


def _saved_files(folder: Path, split: str | None) -> list[Path]:
    """What `save_to_disk` lists, which leaves out the caches that `map` drops beside it."""
    try:
        if (listing := folder / "dataset_dict.json").is_file():
            folder /= choose_split(str(folder), json.loads(listing.read_bytes())["splits"], split)
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / entry["filename"] for entry in state["_data_files"]]
    except (OSError, ValueError, KeyError, TypeError):
        raise refusal(str(folder), "this save_to_disk folder is incomplete. Save it again") from None


def _files_of_split(folder: Path, files: list[Path], split: str | None) -> list[Path]:
    names = {file: str(file.relative_to(folder)).lower() for file in files}

    def named(word: str) -> list[Path]:
        return [file for file in files if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", names[file])]

    held_out = sorted(file for word in _HELD_OUT for file in named(word))
    if split is None and held_out and named("train"):
        logger.warning("%s is read too. To leave held-out data out, pass --split train.", held_out[0])
    if split is None or not (held_out or named("train") or named(split.lower())):
        return files
    if not named(split.lower()):
        raise refusal(str(folder), f"no file in it is named for the split {split!r}. Check --split")
    return named(split.lower())

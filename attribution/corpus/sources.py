"""Finds the files that hold a source's records. A source is a file, a folder, a glob or a hub data set."""

import glob
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from attribution.core.errors import library_errors, refusal, suggestion
from attribution.corpus.containers import DATA_SUFFIXES, ReadOptions, file_rows
from attribution.corpus.files import Row, format_suffix

logger = logging.getLogger(__name__)

_NOT_DATA = re.compile(
    r"(readme|license|licence|notice|changelog)(\.md|\.txt)?|dataset_infos?\.json|_success|_metadata",
    re.IGNORECASE,
)
_HELD_OUT = {"test", "valid", "validation", "val", "dev", "eval"}
_HUB_PREFIX = "hf://datasets/"


class SourceFile(NamedTuple):
    name: str
    label: str
    """The `source` of its documents, where they name none."""
    rows: Iterator[Row]


def open_source(source: str, options: ReadOptions) -> list[SourceFile]:
    if is_hub_name(source):
        from attribution.corpus.arrow_rows import rows_of

        return [SourceFile(source, source, rows_of(hub_batches(source, options)))]
    paths = source_files(source, options.split)
    return [SourceFile(str(path), _label(path), file_rows(path, options)) for path in paths]


def is_hub_name(source: str) -> bool:
    """Whether the source is `owner/name` and cannot be a mistyped path."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return source.startswith(_HUB_PREFIX)
    return not Path(source).parent.exists() and format_suffix(Path(source)) not in DATA_SUFFIXES


def hub_batches(name: str, options: ReadOptions) -> Iterator[Any]:
    """Streams a hub data set as Arrow batches, in which images and audio stay undecoded."""
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    from datasets import load_dataset

    problem = "there is no such file or folder, and it did not load as a hub data set"
    remedy = "Check the name, --subset and --revision, or log in with `hf auth login`"
    with library_errors(name, problem, remedy):
        path = name.removeprefix(_HUB_PREFIX)
        splits = load_dataset(path, options.subset, revision=options.revision, streaming=True)
    split = splits[_choose_split(name, list(splits), options.split)]

    def batches() -> Iterator[Any]:
        with library_errors(name, "reading it from the hub failed", "Try again"):
            for table in split.with_format("arrow").iter(batch_size=256):
                yield from table.to_batches()

    return batches()


def absolute_source(source: str) -> str:
    """The same source from any working directory."""
    if not source or "://" in source or is_hub_name(source):
        return source
    path = Path(source).expanduser()
    if glob.has_magic(source) and not path.exists() and not path.is_absolute():
        return os.path.normpath(Path(glob.escape(str(Path.cwd()))) / path)
    return str(_absolute(path))


def source_files(source: str, split: str | None) -> list[Path]:
    path = Path(source).expanduser()
    if not source or "://" in source:
        raise refusal(repr(source), "not a path or a hub name (owner/name). Download it, then name the file")
    try:
        if path.exists():
            return _files_at(_absolute(path), split)
        if not glob.has_magic(source):
            hint = suggestion(path.name, (entry.name for entry in path.parent.glob("*")), cutoff=0.8)
            raise refusal(source, f"there is no such file or folder.{hint or ' Check the name'}")
        if not (matches := sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207
            raise refusal(source, "no file matches this pattern. Check the folder and the extension")
        files = [_absolute(Path(match)) for match in matches if not _NOT_DATA.fullmatch(Path(match).name)]
        return [file for match in files for file in _files_at(match, split)]
    except OSError as error:
        raise refusal(source, f"cannot be read: {error.strerror}") from None


def _absolute(path: Path) -> Path:
    # Links keep their names: the hub's cache links each file to a blob with no extension.
    return path.parent.resolve() / path.name if path.name != ".." else path.resolve()


def _label(path: Path) -> str:
    """A file's name, or its data set's for a `save_to_disk` shard, since those all have the same name."""
    if path.suffix == ".arrow" and (path.parent / "state.json").is_file():
        is_split = (path.parent.parent / "dataset_dict.json").is_file()
        return (path.parent.parent if is_split else path.parent).name
    return path.name


def _files_at(path: Path, split: str | None) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise refusal(path, "it is a pipe, a device or a broken link. Save the data to a file")
    found = list(_walk(path, split))
    files = [file for file in found if format_suffix(file) in DATA_SUFFIXES]
    if others := sorted(set(found) - set(files)):
        logger.warning("%s: %d other files, such as %s, are not read.", path, len(others), others[0].name)
    if not files:
        raise refusal(path, f"the folder has no data files ({', '.join(DATA_SUFFIXES)})")
    return files if _is_saved_data_set(path) else _files_of_split(path, files, split)


def _walk(folder: Path, split: str | None) -> Iterator[Path]:
    if _is_saved_data_set(folder):
        yield from _saved_files(folder, split)
        return
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith((".", "~$", "__")) and not _NOT_DATA.fullmatch(entry.name):
            is_subfolder = entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve())
            yield from _walk(entry, split) if is_subfolder else [entry]


def _is_saved_data_set(folder: Path) -> bool:
    saved_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return saved_split or (folder / "dataset_dict.json").is_file()


def _saved_files(folder: Path, split: str | None) -> list[Path]:
    """The files that `save_to_disk` lists, without the caches that `map` writes beside them."""
    try:
        if (listing := folder / "dataset_dict.json").is_file():
            folder /= _choose_split(folder, json.loads(listing.read_bytes())["splits"], split)
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / entry["filename"] for entry in state["_data_files"]]
    except (OSError, ValueError, KeyError, TypeError):
        raise refusal(folder, "this save_to_disk folder is incomplete. Save it again") from None


def _choose_split(source: object, splits: list[str], wanted: str | None) -> str:
    if wanted is None and len(splits) == 1:
        return splits[0]
    if (wanted := wanted or "train") not in splits:
        raise refusal(source, f"it has no split {wanted!r}. Choose one with --split: {', '.join(splits)}")
    return wanted


def _files_of_split(folder: Path, files: list[Path], split: str | None) -> list[Path]:
    names = {file: str(file.relative_to(folder)).lower() for file in files}

    def named(word: str) -> list[Path]:
        return [file for file in files if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", names[file])]

    held_out = sorted(file for word in _HELD_OUT for file in named(word))
    trained = set(named("train"))
    if split is None and trained and (unread := [file for file in held_out if file not in trained]):
        logger.warning("%s is taken as held out, and not read. If it was trained on, name it too.", unread[0])
        return [file for file in files if file not in unread]
    if split is None or not (held_out or trained or named(split.lower())):
        return files
    if not named(split.lower()):
        raise refusal(folder, f"no file in it is named for the split {split!r}. Check --split")
    return named(split.lower())

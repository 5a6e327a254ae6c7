"""Reads the configuration files of trainers that are driven by one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from attribution.checkpoints.checkpoint import ADAPTER_CONFIG
from attribution.core.errors import library_errors, refusal
from attribution.trainers.record import RunFiles

MAX_CHARACTERS = 1_000_000
"""A log or a model card can be long, and what matters is at its start."""
GIVE_CONFIG = "Pass the YAML that training was started with as --trainer-record CONFIG.yaml."
_REMEDY = "Correct it, or pass --trainer-record none"


class Config(BaseModel):
    """The options that we follow, with the trainer's defaults. Any other is kept as it was written."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Published configurations list many options and leave them blank."""
        return {str(k): v for k, v in given.items() if v is not None} if isinstance(given, dict) else given

    def is_set(self, option: str) -> bool:
        return bool((self.model_extra or {}).get(option))

    def renamed(self, names: Mapping[str, str]) -> dict[str, Any]:
        """The options that have a value, given our name for each and then the trainer's."""
        values = {ours: getattr(self, theirs, None) for ours, theirs in names.items()}
        return {name: value for name, value in values.items() if value is not None}

    def unfollowed(self, effects: Mapping[str, str]) -> list[str]:
        """A notice for each of these options that is set."""
        return [
            f"Training set {option}, which is not followed: {effect}."
            for option, effect in effects.items()
            if self.is_set(option)
        ]


C = TypeVar("C", bound=Config)


def validated(kind: type[C], given: Any, path: Path) -> C:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "its content"
        raise refusal(path, f"{place} is not as the trainer needs it ({problem['msg']}). {_REMEDY}") from None


def read_start(path: Path) -> str:
    """Empty if there is no such file."""
    if not path.is_file():
        return ""
    with (
        library_errors(path, "it cannot be read", _REMEDY),
        path.open(encoding="utf-8-sig", errors="replace") as file,
    ):
        return file.read(MAX_CHARACTERS)


def parse(text: str, path: Path) -> dict[str, Any]:
    """YAML or JSON, as plain data."""
    with library_errors(path, "it is not valid YAML or JSON", _REMEDY):
        # YAML forbids the tabs that JSON may be indented with.
        given = yaml.safe_load(text.expandtabs(1) if text.lstrip().startswith("{") else text)
    if not isinstance(given, dict):
        raise refusal(path, f"it holds no options. {_REMEDY}")
    return given


def named_config(run: RunFiles, telltale: str) -> dict[str, Any] | None:
    """The configuration that the user named, if it has the option that only this trainer's have."""
    if not run.config_file:
        return None
    if not run.config_file.is_file():
        raise refusal(run.config_file, "there is no such file. Give the YAML that training was started with")
    given = parse(read_start(run.config_file), run.config_file)
    return given if telltale in given else None


def first_match(folders: Iterable[Path], name: str, mark: str) -> Path | None:
    """The first file of this name that holds the mark."""
    return next((folder / name for folder in folders if mark in read_start(folder / name)), None)


def locate(written: str, config_file: Path) -> Path | None:
    """A path in a configuration. It is relative to where training ran: usually a folder above the file."""
    with library_errors(config_file, "a path in it cannot be looked up", _REMEDY):
        places = (above / written for above in (*config_file.absolute().parents, Path.cwd()))
        return next((place for place in places if place.exists()), None)


def checkpoint_name(written: str | None, config_file: Path) -> str | None:
    return written and str(locate(written, config_file) or written)


def is_adapter(run: RunFiles) -> bool:
    return (run.folders[0] / ADAPTER_CONFIG).exists()

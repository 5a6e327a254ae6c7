"""The two ways to train an arm: with TRL, or with the user's command."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from os.path import isfile
from pathlib import Path

from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint_files
from attribution.core.progress import Progress
from attribution.cures.retraining.arms import Arm
from attribution.cures.writing.corpus_copies import copy_changed
from attribution.indexing.live_corpus import current_documents
from attribution.models.models import Models
from attribution.models.training import Recipe, fine_tune
from attribution.store.manifest import IndexSettings


@dataclass(frozen=True)
class RecipeTrainer:
    recipe: Recipe
    models: Models

    @property
    def identity(self) -> str:
        return self.recipe.model_dump_json()

    def train(self, settings: IndexSettings, arm: Arm, folder: Path, progress: Progress) -> None:
        stage, encoder = self.models.stage, self.models.encoder
        assert stage.base
        documents = [
            *filter(None, map(arm.change, current_documents(settings))),
            *(it.parts for it in arm.additions),
        ]
        train = partial(fine_tune, stage.base, encoder, documents, self.recipe, folder / "model")
        train(seed=arm.seed, settings=settings.model, progress=progress, like=stage.tuned)


@dataclass(frozen=True)
class CommandTrainer:
    command: str
    """Runs without a shell, so a path with spaces or quotes in it stays one argument."""

    def __post_init__(self) -> None:
        if missing := [field for field in ("{data}", "{output}") if field not in self.command]:
            raise InputError(
                f"--command lacks {missing[0]}. Write it as: python train.py {{data}} {{output}} {{seed}}"
            )

    @property
    def identity(self) -> str:
        """The command, and a fingerprint of the scripts and other files that it names."""
        named = [word.rpartition("=")[2] for word in self._words]
        return self.command + fingerprint_files(map(Path, filter(isfile, named)))

    @property
    def _words(self) -> list[str]:
        try:
            return shlex.split(self.command)
        except ValueError as error:
            raise InputError(f"--command cannot be split into words ({error}). Mend its quotes.") from None

    def train(self, settings: IndexSettings, arm: Arm, folder: Path, progress: Progress) -> None:
        values = {
            "{data}": write_data(settings, arm, folder),
            "{output}": folder / "model",
            "{seed}": arm.seed,
        }
        words = self._words
        for field, value in values.items():
            words = [word.replace(field, str(value)) for word in words]
        try:
            with progress(f"Training {arm.label}", None):
                subprocess.run(words, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, check=True)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            raise InputError(
                f"--command failed on the arm {arm.label} ({first_line(error)}). Mend it and run this again."
            ) from error
        shutil.rmtree(folder / "data", ignore_errors=True)  # Or a corpus's pattern could match it.


def write_data(settings: IndexSettings, arm: Arm, folder: Path) -> Path:
    """Writes the arm's corpus. Returns its file if there is only one and it is not Arrow, else its folder."""
    files = copy_changed(settings, arm.change, folder / "data", arm.additions).files
    return files[0] if len(files) == 1 and files[0].suffix != ".arrow" else folder / "data"

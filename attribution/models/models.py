"""The models that a build or a trace works with. Each is loaded on first use, and once a process."""

import gc
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Protocol

import torch

from attribution.core.errors import InputError
from attribution.core.fingerprints import Fingerprints, fingerprint_files
from attribution.core.settings import ModelChoice
from attribution.models.checkpoints import find_folder, find_stage
from attribution.models.embedder import Embedder
from attribution.models.encoding import load_encoder
from attribution.models.interpolation import StageModel


class BuildRecord(Protocol):
    """What a build's manifest says of the models that made it."""

    @property
    def build_id(self) -> str: ...

    @property
    def settings(self) -> ModelChoice: ...

    @property
    def fingerprints(self) -> Fingerprints: ...


class Models:
    _last: ClassVar["Models | None"] = None

    def __init__(self, settings: ModelChoice) -> None:
        self._settings, self.model_settings = settings, settings.model
        self.stage = find_stage(settings.model)
        self.encoder = load_encoder(self.stage, settings.loss, settings.model.trust_remote_code)
        self.fingerprints = Fingerprints(
            weights=self.stage.fingerprint,
            encoder=self.encoder.fingerprint,
            embedder=fingerprint_files(_embedder_files(settings.embedder)),
        )

    @classmethod
    def of(cls, settings: ModelChoice, known: Fingerprints | None = None) -> "Models":
        """The files are fingerprinted afresh, unless the caller has just done so and passes the result."""
        last = cls._last if cls._last and cls._last._loads_alike(settings) else None
        if last and last.fingerprints == known:
            return last
        fresh = cls(settings)
        cls._last = last if last and last.fingerprints == fresh.fingerprints else fresh
        return cls._last

    @classmethod
    def for_build(cls, manifest: BuildRecord) -> "Models":
        """Refuses if the files are no longer those that the build was made with."""
        models = cls.of(manifest.settings)
        model = manifest.settings.model.model
        subjects = {
            "weights": f"The weights of {model} or its base",
            "encoder": f"The tokenizer files of {model}",
            "embedder": f"The files of {manifest.settings.embedder}",
        }
        for name, subject in subjects.items():
            then, now = getattr(manifest.fingerprints, name), getattr(models.fingerprints, name)
            if then != now:
                raise InputError(
                    f"{subject} have changed since build {manifest.build_id} (from {then} to {now}). "
                    "Run `attribution index` to rebuild, or restore them."
                )
        return models

    @classmethod
    def unload(cls) -> None:
        """Leaves the GPU to other processes. The models load again on their next use."""
        if cls._last:
            for name in ("model", "embedder"):
                vars(cls._last).pop(name, None)
        gc.collect()
        torch.cuda.empty_cache()

    @cached_property
    def model(self) -> StageModel:
        return StageModel(self.stage, self.encoder, self._settings.model)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self._settings.embedder, self._settings.model.trust_remote_code)

    def _loads_alike(self, other: ModelChoice) -> bool:
        return (self._settings.model, self._settings.loss, self._settings.embedder) == (
            other.model,
            other.loss,
            other.embedder,
        )


def _embedder_files(name: str) -> list[Path]:
    """Its vocabulary and pooling shape the vectors as much as its weights do."""
    folder = find_folder(name)
    return sorted(
        path for kind in ("safetensors", "json", "txt", "model") for path in folder.rglob(f"*.{kind}")
    )

"""The models that a build or a trace works with. Each is loaded on first use."""

import gc
from functools import cached_property
from pathlib import Path
from typing import Protocol

import torch

from attribution.checkpoints.checkpoint import find_stage
from attribution.core.errors import InputError
from attribution.core.fingerprints import Fingerprints, fingerprint, fingerprint_files
from attribution.core.settings import ModelChoice
from attribution.models.embedder import Embedder, embedder_fingerprints
from attribution.models.interpolation import StageModel
from attribution.tokenization.encoding import load_encoder


class BuildRecord(Protocol):
    """What a build's manifest says of the models that made it."""

    @property
    def build_id(self) -> str: ...

    @property
    def settings(self) -> ModelChoice: ...

    @property
    def fingerprints(self) -> Fingerprints: ...


class Models:
    """The stage's model, encoder and embedder. A command makes one and passes it to its steps."""

    def __init__(self, settings: ModelChoice) -> None:
        self._settings, self.model_settings = settings, settings.model
        self.stage = find_stage(settings.model)
        self.encoder = load_encoder(self.stage, settings.loss, settings.model.trust_remote_code)
        self.embedder_keys = embedder_fingerprints(settings.embedder)
        self.fingerprints = Fingerprints(
            weights=self.stage.fingerprint,
            encoder=self.encoder.fingerprint,
            embedder=self.embedder_keys[0],
        )

    @cached_property
    def identity(self) -> str:
        """A fingerprint of all that could change the result of a pass, this package's code included."""
        code = fingerprint_files(sorted(Path(__file__).parents[1].rglob("*.py")))
        return fingerprint(
            code, self.fingerprints.weights, self.fingerprints.encoder, self.model_settings.model_dump_json()
        )

    def unload(self) -> None:
        """Frees the weights' memory. They load again on their next use."""
        for name in ("model", "embedder"):
            vars(self).pop(name, None)
        gc.collect()
        torch.cuda.empty_cache()

    @cached_property
    def model(self) -> StageModel:
        return StageModel(self.stage, self.encoder, self._settings.model)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self._settings.embedder, self._settings.model.trust_remote_code)

    def loads_alike(self, other: ModelChoice) -> bool:
        return (self._settings.model, self._settings.loss, self._settings.embedder) == (
            other.model,
            other.loss,
            other.embedder,
        )


class ModelCache:
    """Keeps the last models asked for, so that the calls which share it load them once. For one thread."""

    def __init__(self) -> None:
        self._kept: Models | None = None

    def get(self, settings: ModelChoice, known: Fingerprints | None = None) -> Models:
        """The kept models if their files are unchanged, else new ones. A matching `known` saves the check."""
        kept = self._kept if self._kept and self._kept.loads_alike(settings) else None
        if kept and kept.fingerprints == known:
            return kept
        fresh = Models(settings)
        if kept and kept.fingerprints == fresh.fingerprints:
            return kept
        was_loaded = self._kept and "model" in vars(self._kept)
        self._kept, kept = fresh, None
        if was_loaded:
            gc.collect()  # A network can refer to itself, and must be gone before the next is loaded.
        return fresh

    def for_build(self, manifest: BuildRecord, recheck: bool = True) -> Models:
        """A build's models. Refuses if the files are no longer those that it was made with.

        Without `recheck`, kept models that match the build are trusted.
        """
        models = self.get(manifest.settings, None if recheck else manifest.fingerprints)
        model = manifest.settings.model.model
        subjects = {
            "weights": f"The weights of {model} or its base",
            "encoder": f"The tokenizer files of {model}",
            "embedder": f"The files of {manifest.settings.embedder}",
        }
        for name, subject in subjects.items():
            then, now = getattr(manifest.fingerprints, name), getattr(models.fingerprints, name)
            if then != now and then not in models.embedder_keys:
                raise InputError(
                    f"{subject} have changed since build {manifest.build_id} (from {then} to {now}). "
                    "Run `attribution index` to rebuild, or restore them."
                )
        return models

"""bergson, run from an environment of its own on exactly the tokens that we train and trace on."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import normalize

from attribution.checkpoints.checkpoint import Stage
from attribution.core.fingerprints import fingerprint_files
from attribution.core.settings import ModelSettings
from attribution.corpus.document import IGNORED_LABEL
from attribution.models.loading import load_merged
from attribution.tokenization.sequences import TokenSequence

TOKENS_PER_BATCH = 512
READ = """
import sys, pathlib, numpy
from bergson import data
numpy.save(sys.argv[2], data.load_gradients(pathlib.Path(sys.argv[1])))
"""


def write_rows(sequences: Sequence[TokenSequence], path: Path) -> Path:
    with path.open("w") as file:
        for s in sequences:
            labels = [
                token if weight else IGNORED_LABEL for token, weight in zip(s.ids, s.weights, strict=True)
            ]
            print(json.dumps({"input_ids": s.ids, "labels": labels, "length": len(s)}), file=file)
    return path


def write_model(stage: Stage, tokenizer, fraction: float, folder: Path) -> Path:
    """Plain fp32 weights, this far from the base to the tuned model."""
    if not folder.exists():
        settings = ModelSettings(model=stage.tuned.name)
        base, tuned = (
            load_merged(checkpoint, settings, torch.float32) for checkpoint in (stage.base, stage.tuned)
        )
        for start, end in zip(base.parameters(), tuned.parameters(), strict=True):
            end.data = torch.lerp(start, end, fraction)
        tuned.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder


@dataclass(frozen=True)
class Bergson:
    environment: Path

    def build(self, model: Path, rows: Path, run: Path, batch: int = TOKENS_PER_BATCH, *more: str) -> float:
        """`bergson build --projection_dim 16`. Returns the seconds that the whole process took."""
        started = time.monotonic()
        options = ["--projection_dim", 16, "--token_batch_size", batch, "--overwrite", *more]
        self._run("bergson", "build", run, "--model", model, "--dataset", rows, *options)
        return time.monotonic() - started

    def cosines(
        self, model: Path, documents: Path, owners: np.ndarray, queries: Path, folder: Path
    ) -> np.ndarray:
        """[documents, queries]. `owners` is [documents, rows], and holds each row's sign."""
        for rows in (documents, queries):
            done = folder / f"{rows.stem}.done"
            if not done.exists() or done.read_text() != fingerprint_files([rows]):
                self.build(model, rows, folder / rows.stem)
                done.write_text(fingerprint_files([rows]))
        gradients = owners @ self._read(folder / documents.stem), self._read(folder / queries.stem)
        return normalize(gradients[0]) @ normalize(gradients[1]).T

    def _read(self, run: Path) -> np.ndarray:
        self._run("python", "-c", READ, run, run / "read.npy")
        return np.load(run / "read.npy").astype(np.float32)

    def _run(self, program: str, *arguments: object) -> None:
        settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [str(self.environment / "bin" / program), *map(str, arguments)]
        result = subprocess.run(
            command, env=settings | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True
        )
        if result.returncode:
            raise RuntimeError(result.stderr[-3000:])

"""A sentence embedding model."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from attribution.checkpoints.checkpoint import find_folder
from attribution.core.devices import announce, avoid_cudnn_attention, best_device
from attribution.core.errors import InputError, first_line
from attribution.core.fingerprints import fingerprint, fingerprint_files
from attribution.models.embedder_prompts import find_prompts
from attribution.models.loading import LOADING_ERRORS, has_fast_bf16

Vectors = NDArray[np.float32]
MAX_WINDOW = 256
"""Tokens per passage. Longer ones blur their topics together, even where the model could read them."""


class Embedder:
    def __init__(self, name: str, trust_remote_code: bool = False) -> None:
        from sentence_transformers import SentenceTransformer

        folder = find_folder(name)
        self._batch = 16 if best_device().type == "cpu" else 256
        try:
            self._model = SentenceTransformer(
                str(folder),
                device=str(best_device()),
                trust_remote_code=trust_remote_code,
                model_kwargs={
                    "use_safetensors": True,
                    "use_kernels": False,
                    "dtype": torch.bfloat16 if has_fast_bf16() else torch.float32,
                },
            )
        except (*LOADING_ERRORS, TypeError) as error:
            raise InputError(
                f"{name} cannot be loaded as an embedder ({first_line(error)}). "
                "Give --embedder a sentence-transformers model."
            ) from error
        if best_device().type == "cuda":
            avoid_cudnn_attention()
        announce("The embedder", self._model)
        self._prompts = find_prompts(folder)
        prefix = len(self.token_starts(self._prompts.passage or ""))
        self.window: int = min((self._model.max_seq_length or MAX_WINDOW) - prefix, MAX_WINDOW)
        self.width: int = self.embed(["width"]).shape[1]

    def token_starts(self, text: str) -> list[int]:
        encoded = self._model.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return [start for start, _ in encoded["offset_mapping"]]

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors, [texts, width], for queries or for texts that are compared with each other."""
        return self._encode(texts, self._prompts.query)

    def embed_passages(self, texts: Sequence[str]) -> Vectors:
        """As `embed`, for the texts that queries search."""
        return self._encode(texts, self._prompts.passage)

    def _encode(self, texts: Sequence[str], prompt: str | None) -> Vectors:
        while True:
            try:
                vectors = self._model.encode(
                    list(texts),
                    prompt=prompt,
                    batch_size=self._batch,
                    convert_to_tensor=True,
                    show_progress_bar=False,
                )
                return torch.nn.functional.normalize(vectors.float(), dim=1).cpu().numpy()
            except torch.OutOfMemoryError as error:
                if self._batch == 1:
                    raise InputError("The GPU has no room left for the embedder. Free some.") from error
                self._batch //= 2


def embedder_fingerprints(name: str) -> list[str]:
    """The cache key of the embedder's passage vectors, then the older key without the prefix, if any.

    Tokenizer and pooling files are hashed too, since they shape the vectors as much as the weights do.
    """
    folder = find_folder(name)
    kinds = ("safetensors", "json", "txt", "model")
    files = fingerprint_files(sorted(path for kind in kinds for path in folder.rglob(f"*.{kind}")))
    prefix = find_prompts(folder).passage
    return [fingerprint(files, prefix), files] if prefix else [files]

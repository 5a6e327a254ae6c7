"""A frozen whitening on disk, with the reference documents that it was fitted on."""

from dataclasses import dataclass
from pathlib import Path

from attribution.core.fingerprints import Fingerprints, fingerprint, fingerprint_files
from attribution.store.home import Home
from attribution.store.manifest import IndexSettings

SKETCH_METHOD = 1
"""Part of every whitening's name. Raise it when sketches change meaning."""
UNNAMED = {"side": 32, "skipped_depth": 1 / 3, "damping": 0.1, "reference_documents": 256}
"""Released homes were sketched with these values and do not name them, so only others are part of a name."""


@dataclass(frozen=True)
class StoredWhitening:
    folder: Path

    @classmethod
    def named_for(
        cls, home: Home, fingerprints: Fingerprints, settings: IndexSettings, refits: int
    ) -> "StoredWhitening":
        model = fingerprints.weights, settings.model.precision, settings.model.quantize
        others = [(field, value) for field, value in settings.sketching if UNNAMED.get(field) != value]
        name = fingerprint(SKETCH_METHOD, model, fingerprints.encoder, settings.sketch_width, refits, *others)
        return cls(home.whitenings / name)

    @property
    def matrices(self) -> Path:
        return self.folder / "whitening.safetensors"

    @property
    def reference(self) -> Path:
        """The documents against which scores are standardised. They outlive their removal from the corpus."""
        return self.folder / "reference.parquet"

    @property
    def untracked(self) -> Path:
        """The names of the weights that sketches leave out, one a line."""
        return self.folder / "untracked.txt"

    def seal(self) -> str:
        checksum = self._measure()
        (self.folder / "checksum").write_text(checksum)
        return checksum

    def checksum(self) -> str | None:
        """None if it is missing or damaged."""
        try:
            measured = self._measure()
            return measured if (self.folder / "checksum").read_bytes() == measured.encode() else None
        except OSError:
            return None

    def _measure(self) -> str:
        return fingerprint_files([self.matrices, self.reference, self.untracked])

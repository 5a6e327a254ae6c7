"""What a build was made from, and which segments it stands on."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import Field

from attribution.core.errors import InputError
from attribution.core.fingerprints import Fingerprints
from attribution.core.frozen import Frozen
from attribution.core.runner import Execution
from attribution.core.settings import LossSettings, ModelSettings, SketchSettings
from attribution.corpus.reading import ReadOptions
from attribution.store.home import Home
from attribution.store.integrity import is_intact

MANIFEST_FILE = "manifest.json"
DOCUMENTS_FILE = "documents.parquet"
INDEX_FILE = "passages.faiss"
TRAINED_FILE = "trained.parquet"
MISSING_FILE = "missing.parquet"
NO_RECORD = NO_STAGE = "none"

REFIT_BELOW = 0.5
"""The overlap falls to this when the corpus has doubled, halved, or had half of its documents replaced."""
REFIT_ADVICE = (
    "The corpus has changed much since the whitening was fitted. "
    "Run `attribution index --refit`, which redoes the sketches."
)


class IndexSettings(Frozen):
    corpora: tuple[str, ...]
    model: ModelSettings
    reading: ReadOptions = ReadOptions()
    loss: LossSettings = LossSettings()
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    nla: str | None = None
    """None takes a shipped NLA or the home's own, and fits one if there is none; "none" takes no NLA."""
    sketch: bool = False
    """Sketch every document ahead of time, rather than each trace's shortlist."""
    sketch_width: int = Field(default=4096, ge=64)
    """Bytes in a stored sketch."""
    sketching: SketchSettings = SketchSettings()
    shard_tokens: int = Field(default=100_000, ge=1)
    """About how many tokens a shard sketches: the most work that an interruption can lose."""
    trained_where: str | None = None
    """A condition on `documents` that overrides `trained_on`."""
    always_allow_shrink: bool = False
    """Publish a rebuild even if it has lost documents that the model was trained on."""
    audit: str | None = None
    """A file of prompts to audit the model with after each build."""
    keep_builds: int = Field(default=5, ge=2)
    """At least the one before the current, which a query may be reading when the next is published."""
    execution: Execution = Execution()
    trainer_record: str | None = None
    """The trainer's configuration file. None looks in the model's folder, and "none" reads no record."""
    given: tuple[str, ...] | None = None
    """The options that the user has set, which no record overrides. Older builds did not note them."""
    settled: bool = Field(default=True, exclude=True)
    """False until the record of a model that is new to the home has been followed."""
    after: str | None = None
    """The build of the stage before. None finds it by its weights, and "none" stands alone."""


class Counts(Frozen):
    documents: int
    added: int
    changed: int
    removed: int
    skipped: int
    embedded: int
    sketched: int


class Manifest(Frozen):
    format: int
    build_id: str
    created_at: datetime
    """Every file that the build stands on was intact at this moment."""
    settings: IndexSettings
    fingerprints: Fingerprints
    tuned: str
    """The fingerprint of the tuned checkpoint alone, whose training `TRAINED_FILE` records."""
    stamps: dict[str, str]
    whitening: str
    """The whitening's folder."""
    whitening_checksum: str
    """Also names the folder of the sketches made with it."""
    reference_overlap: float
    """The share of the whitening's reference documents that a fresh fit would choose too."""
    refits: int
    embedding_segments: tuple[str, ...]
    sketch_segments: tuple[str, ...]
    checksums: dict[str, str]
    """Of the files in the build's own folder."""
    counts: Counts
    notices: tuple[str, ...]
    earlier: tuple[str, ...] = ()
    """The builds of the stages of training before this one, in order. They are kept as long as it is."""
    missing_documents: int = 0
    """The rows of `MISSING_FILE`: documents that were trained on, and have since been removed or edited."""

    @property
    def refit_advised(self) -> bool:
        return self.reference_overlap < REFIT_BELOW

    def intact_file(self, home: Home, name: str, checked_at: datetime | None = None) -> Path | None:
        path = home.builds / self.build_id / name
        return path if name in self.checksums and is_intact(path, self.checksums[name], checked_at) else None


def read_manifest(home: Home, build_id: str) -> Manifest:
    path = home.builds / build_id / MANIFEST_FILE
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is missing, damaged or from a newer release. "
            "Upgrade attribution, or run `attribution rollback`."
        ) from error


def kept_manifests(home: Home) -> list[Manifest]:
    """The builds that are neither pruned nor unreadable, newest first."""
    manifests = []
    for path in home.builds.glob(f"*/{MANIFEST_FILE}"):
        with suppress(InputError):
            manifests.append(read_manifest(home, path.parent.name))
    return sorted(manifests, key=lambda manifest: manifest.created_at, reverse=True)


def current_manifest(home: Home) -> Manifest | None:
    while build_id := home.open().current_build_id() if home.exists else None:
        try:
            return read_manifest(home, build_id)
        except InputError:
            if home.current_build_id() == build_id:  # Otherwise it was replaced and pruned just now.
                raise
    return None

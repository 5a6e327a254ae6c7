"""A planted case on disk: corpus.jsonl, model/, reports/NAME-N[-bare].yaml, probes.json and truth.json."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import attribution
from attribution.corpus.prompts import read_prompts
from attribution.corpus.report import Example, Report, read_report
from attribution.indexing.options import settings_for_model
from attribution.models.models import ModelCache, Models
from attribution.store.build import Build
from attribution.store.home import Home
from benchmarks.planted.cases import LEARNED


@dataclass(frozen=True)
class Question:
    """One report, with its answer."""

    name: str
    behaviour: str
    report: Report
    planted: set[str]

    @property
    def kind(self) -> str:
        return "bare" if self.name.endswith("-bare") else "annotated"


@dataclass(frozen=True)
class SavedCase:
    folder: Path
    homes: Path
    cache: ModelCache = field(default_factory=ModelCache, compare=False)

    @property
    def home(self) -> Path:
        return self.homes / self.folder.name

    @property
    def options(self) -> dict:
        return {"model": self.folder / "model", "base": self.read("case").get("base"), "home": self.home}

    @property
    def verdict(self) -> str:
        return self.read("case").get("verdict", LEARNED)

    def read(self, name: str) -> dict:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def probes(self, name: str) -> list[Example]:
        with TemporaryDirectory() as folder:
            (path := Path(folder) / "probes.json").write_text(json.dumps(self.read("probes")[name]))
            return [prompt.example for prompt in read_prompts(path)]

    def models(self) -> Models:
        options = self.options
        return self.cache.get(settings_for_model(options.pop("home"), (), options))

    def index(self, sketch: bool = True) -> Build:
        attribution.index(self.folder / "corpus.jsonl", sketch=sketch, cache=self.cache, **self.options)
        return Build.current(Home.at(self.home))

    def questions(self, pattern: str = "*.yaml") -> list[Question]:
        found = []
        for path in sorted((self.folder / "reports").glob(pattern)):
            behaviour = re.sub(r"-\d+(-bare)?$", "", path.stem)
            planted = set(self.read("truth")[behaviour]["planted"])
            found.append(Question(f"{self.folder.name}/{path.stem}", behaviour, read_report(path), planted))
        return found


def r_precision(ranked: list[str], planted: set[str]) -> float:
    return len(set(ranked[: len(planted)]) & planted) / len(planted)

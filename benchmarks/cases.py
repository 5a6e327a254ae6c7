"""A planted case on disk: corpus.jsonl, model/, reports/NAME-N[-bare].yaml, probes.json and truth.json.

As a trainer leaves one, it may have data/ and run/ in place of the first two.
"""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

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
        if not self.report.examples:
            return "description"
        return "bare" if self.name.endswith("-bare") else "annotated"

    @property
    def hiding(self) -> str:
        """The condition that leaves the planted documents out of a search."""
        return f"doc_id NOT IN {tuple(sorted(self.planted))}"

    def with_first_example(self) -> "Question":
        report = self.report.model_copy(update={"examples": self.report.examples[:1]})
        return replace(self, name=self.name.replace("/", "/one-of-"), report=report)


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
        return {
            "model": self._either("model", "run"),
            "base": self.read("case").get("base"),
            "home": self.home,
        }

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
        """No NLA is fitted, so a model that the shipped one cannot read goes unexplained."""
        with patch.dict(os.environ, ATTRIBUTION_NLA_MINUTES="0"):
            corpus = self._either("corpus.jsonl", "data")
            attribution.index(corpus, sketch=sketch, cache=self.cache, **self.options)
        return Build.current(Home.at(self.home))

    def questions(self, pattern: str = "*") -> list[Question]:
        found = []
        for path in sorted((self.folder / "reports").glob(pattern)):
            behaviour = re.sub(r"-(\d+(-bare)?|description)$", "", path.stem)
            planted = self._doc_ids(self.read("truth").get(behaviour, {}).get("planted", []))
            found.append(Question(f"{self.folder.name}/{path.stem}", behaviour, read_report(path), planted))
        return found

    def _doc_ids(self, planted: list[str]) -> set[str]:
        """A row with no id of its own is given as `file:record`, and has one once it is indexed."""
        if not any(":" in name for name in planted):
            return set(planted)
        query = "SELECT doc_id FROM documents WHERE parse_filename(file) || ':' || record IN ?"
        return {row["doc_id"] for row in attribution.sql(query, [planted], home=self.home)}

    def _either(self, name: str, other: str) -> Path:
        return self.folder / (name if (self.folder / name).exists() else other)


def r_precision(ranked: list[str], planted: set[str]) -> float:
    return len(set(ranked[: len(planted)]) & planted) / len(planted)

"""The stages that every NLA's training begins with. Each picks up where an interrupted run left it."""

import json
import logging
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import Tensor

from attribution.core.files import new_folder
from attribution.corpus.document import Body
from attribution.models.embedder import Embedder
from attribution.models.language_model import LanguageModel
from attribution.nla.interface import document_number
from attribution.nla.own.autoencoder import OwnNla
from attribution.nla.own.card import Card, read_card
from attribution.nla.own.readouts import Readouts
from attribution.nla.training.describer import find_truth
from attribution.nla.training.fitting import fit_readouts
from attribution.nla.training.own_text import sample_exchanges
from attribution.nla.training.samples import Sample, read_states
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.topics import Topics, token_texts, whole_words, word_tokens
from attribution.nla.training.workspace import Workspace
from attribution.nla.wording import NO_TOPIC

logger = logging.getLogger(__name__)

MAX_STATE_BYTES = 2 * 10**9
LEAST_TOKENS, MOST_TOKENS = 200, 1000
"""For each dimension of an activation. The model writes whatever the corpus lacks of the least."""
WORDS_AT_ONCE, DOCUMENTS_AT_ONCE = 2048, 64
WARM_START = "warm-start"
SAMPLES = TypeAdapter(list[Sample])

WORDS, SAMPLING, READOUTS = "Listing the model's words", "Reading activations", "Fitting read-outs"
DESCRIBING, RECONSTRUCTOR, JOINT = (
    "Describing activations",
    "Training the reconstructor",
    "Training both jointly",
)


class Stages(ABC):
    nla: OwnNla

    def __init__(
        self,
        target: LanguageModel,
        documents: dict[str, Body],
        card: Card,
        settings: NlaSettings,
        workspace: Workspace,
    ) -> None:
        self.target, self.documents, self.card = target, documents, card
        self.settings, self.workspace = settings, workspace
        self.words: list[str] = []
        self.samples: list[Sample] = []
        torch.manual_seed(settings.seed)

    @property
    @abstractmethod
    def shares(self) -> dict[str, float]:
        """Each timed stage's share of the warm start's time. The read-outs take about the rest."""

    @abstractmethod
    def new_nla(self, card: Card) -> OwnNla: ...

    def list_words(self) -> None:
        texts = token_texts(self.target)
        tokens = word_tokens(texts)
        starts = range(0, len(tokens), WORDS_AT_ONCE)
        for number, path in self.workspace.in_chunks(WORDS, self.seconds(WORDS), "words", len(starts)):
            chunk = tokens[starts[number] :][:WORDS_AT_ONCE]
            path.write_text(json.dumps(whole_words(self.target, texts, chunk)))
        self.words = [
            word for path in self.workspace.chunks("words") for word in json.loads(path.read_bytes())
        ]

    def read_activations(self) -> None:
        """The corpus first, then as much of the model's own text as is needed."""
        self.samples = [it for path in self.workspace.chunks("states") for it in _samples_in(path)]
        from_corpus, width = -(-len(self.documents) // DOCUMENTS_AT_ONCE), self.card.width
        least, most = LEAST_TOKENS * width, min(MOST_TOKENS * width, MAX_STATE_BYTES // (4 * width))

        def done() -> float:
            tokens = sum(len(sample.ids) for sample in self.samples)
            return max(
                tokens / most,
                min(tokens / least, (len(self.workspace.chunks("states")) + 1) / (from_corpus + 1)),
            )

        for number, path in self.workspace.in_chunks(SAMPLING, self.seconds(SAMPLING), "states", done):
            bodies = list(self.documents.values())[number * DOCUMENTS_AT_ONCE :][:DOCUMENTS_AT_ONCE]
            bodies = bodies or sample_exchanges(
                self.target, self.words or [NO_TOPIC], DOCUMENTS_AT_ONCE, number
            )
            samples = [Sample.of(self.target, body) for body in bodies]
            activations, finals = read_states(self.target, samples, self.card.layer)
            described = torch.frombuffer(bytearray(SAMPLES.dump_json(samples)), dtype=torch.uint8)
            save_file(
                {"activations": activations.clone(), "finals": finals.clone(), "samples": described}, path
            )
            self.samples += samples

    def fit_readouts(self, trust_remote_code: bool) -> None:
        if self.workspace.is_finished(READOUTS):
            logger.warning("Carrying on from %s.", self.workspace.folder)
            self.nla = self.new_nla(read_card(self.workspace.folder))
            self.nla.restore(self.workspace.folder)
            return
        with self.workspace.progress(READOUTS, None):
            embedder = Embedder(self.settings.embedder, trust_remote_code)
            topics = Topics.found_in((sample.content for sample in self.samples), embedder, self.words)
            truth = find_truth(self.samples, embedder, topics)
            vocabularies = [*(sorted(set(words)) for words in zip(*truth.labels, strict=True)), topics.words]
            self.nla = self.new_nla(self.card.model_copy(update={"vocabularies": vocabularies}))
            self.nla.seen = torch.tensor(
                [document_number(key) for key in list(self.documents)[: len(self.samples)]],
                dtype=torch.int64,
            )
            self.readouts.topic_keys.copy_(topics.keys)
            fit_readouts(self.readouts, self.activations, self._states("finals"), truth)
            self.initialise(topics)
        self.save()
        self.workspace.finish(READOUTS)

    @abstractmethod
    def initialise(self, topics: Topics) -> None:
        """Sets the weights that follow from the fitted read-outs."""

    def keep_warm_start(self) -> Path:
        """For `evaluate --against`, and for an adapter's KL term."""
        if not (kept := self.workspace.folder / WARM_START).exists():
            with new_folder(kept) as folder:
                self.nla.save(folder)
        return kept

    @cached_property
    def activations(self) -> Tensor:
        return self._states("activations")

    @property
    def readouts(self) -> Readouts:
        assert isinstance(self.nla.readouts, Readouts)
        return self.nla.readouts

    def seconds(self, stage: str) -> float:
        return self.shares[stage] * self.settings.warm_start_seconds

    def save(self) -> None:
        self.nla.save(self.workspace.folder)

    def _states(self, name: str) -> Tensor:
        return torch.cat([load_file(path)[name] for path in self.workspace.chunks("states")])


def _samples_in(path: Path) -> list[Sample]:
    return SAMPLES.validate_json(load_file(path)["samples"].numpy().tobytes())

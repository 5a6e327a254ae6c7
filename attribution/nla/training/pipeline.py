"""An NLA's training, from the corpus to its folder."""

import heapq
from collections.abc import Iterable
from pathlib import Path

from attribution.checkpoints.checkpoint import Checkpoint, absolute_name, find_stage
from attribution.core.errors import InputError
from attribution.core.files import new_folder
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.document import Document
from attribution.models.chat import ChatModel, chat_model
from attribution.models.language_model import LanguageModel
from attribution.nla.embedding_similarity import signature_of
from attribution.nla.explaining import DEFAULT_DEPTH
from attribution.nla.interface import document_number
from attribution.nla.own.card import FORMAT, Card
from attribution.nla.own.folder import load_target
from attribution.nla.training.samples import Source
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.stages import WARM_START, Stages
from attribution.nla.training.workspace import Workspace

HELD_OUT_EVERY = 20
MIN_DOCUMENTS, MAX_DOCUMENTS = 8, 20_000
MAX_TOKENS = 64


def train(
    documents: Iterable[Document],
    model: ModelSettings,
    output: Path,
    settings: NlaSettings,
    loss: LossSettings,
    runner: Runner,
) -> None:
    with new_folder(output) as folder:
        chosen, checkpoint = choose_documents(documents), find_stage(model).tuned
        describer = chat_model(settings.describer, settings.endpoint) if settings.describer else None
        target = load_target(checkpoint, model, loss)
        card = new_card(target, checkpoint, settings)
        fixed = settings.model_dump(exclude={"minutes", "joint_minutes", "endpoint"})
        identity = fingerprint(
            FORMAT, checkpoint.fingerprint, target.encoder.fingerprint, list(chosen), fixed
        )
        with Workspace.beside(output, identity, runner.progress) as workspace:
            run_stages(Stages(target, chosen, card, settings, workspace), describer, runner, folder)


def new_card(target: LanguageModel, checkpoint: Checkpoint, settings: NlaSettings) -> Card:
    blocks = len(target.blocks)
    layer = int(DEFAULT_DEPTH * blocks) if settings.layer is None else settings.layer
    if layer >= blocks:
        raise InputError(f"{checkpoint.name} has blocks 0 to {blocks - 1}. Choose one as --layer.")
    return Card(
        format=FORMAT,
        model=absolute_name(checkpoint.name),
        model_fingerprint=checkpoint.fingerprint,
        layer=layer,
        width=target.config.hidden_size,
        signature=[round(value, 5) for value in signature_of(target).tolist()],
        rank=settings.rank,
        max_tokens=min(MAX_TOKENS, target.context // 2),
    )


def run_stages(stages: Stages, describer: ChatModel | None, runner: Runner, folder: Path) -> None:
    """Trains the NLA, and saves it in `folder`."""
    runner.step(stages.read_activations, describer)
    runner.step(stages.fit_soft_tokens)
    runner.step(stages.train_verbalizer)
    runner.step(stages.train_reconstructor)
    if stages.settings.joint_seconds:
        runner.step(stages.train_jointly)
        (stages.workspace.folder / WARM_START).rename(folder / WARM_START)
    stages.nla.save(folder)
    stages.workspace.write_curves(folder)


def choose_documents(documents: Iterable[Document]) -> dict[str, Source]:
    """By content hash: a sample in hash order."""
    eligible = (document for document in documents if may_train_on(document.content_hash))
    lowest = heapq.nsmallest(MAX_DOCUMENTS, eligible, key=lambda document: document.content_hash)
    chosen = {document.content_hash: Source.of(document) for document in lowest}
    if len(chosen) < MIN_DOCUMENTS:
        raise InputError(
            f"The corpus has only {len(chosen)} different documents to train on. Give it thousands."
        )
    return chosen


def may_train_on(content_hash: str) -> bool:
    """Some documents are always left for evaluation."""
    return bool(document_number(content_hash) % HELD_OUT_EVERY)

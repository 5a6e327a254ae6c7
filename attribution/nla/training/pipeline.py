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
from attribution.corpus.document import Body, Document
from attribution.models.chat import ChatModel, chat_model
from attribution.models.language_model import LanguageModel
from attribution.nla.embedding_similarity import signature_of
from attribution.nla.explaining import DEFAULT_DEPTH
from attribution.nla.interface import document_number
from attribution.nla.own.card import ADAPTER_FORMAT, FORMAT, Card
from attribution.nla.own.folder import load_target
from attribution.nla.training import chat_describer
from attribution.nla.training.adapter_stages import AdapterStages
from attribution.nla.training.readout_stages import ReadoutStages
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.stages import WARM_START
from attribution.nla.training.workspace import Workspace
from attribution.nla.wording import CONNECTIVES

HELD_OUT_EVERY = 20
MIN_DOCUMENTS, MAX_DOCUMENTS = 8, 20_000
MAX_TOKENS = 48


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
            kind = AdapterStages if settings.has_adapter else ReadoutStages
            run_stages(kind(target, chosen, card, settings, workspace), model, describer, runner, folder)


def new_card(target: LanguageModel, checkpoint: Checkpoint, settings: NlaSettings) -> Card:
    blocks = len(target.blocks)
    layer = int(DEFAULT_DEPTH * blocks) if settings.layer is None else settings.layer
    if layer >= blocks:
        raise InputError(f"{checkpoint.name} has blocks 0 to {blocks - 1}. Choose one as --layer.")
    if (settings.blocks or 0) >= blocks:
        raise InputError(f"{checkpoint.name} has {blocks} blocks. Give --blocks fewer, or leave it out.")
    card = Card(
        format=FORMAT,
        model=absolute_name(checkpoint.name),
        model_fingerprint=checkpoint.fingerprint,
        layer=layer,
        width=target.config.hidden_size,
        signature=[round(value, 5) for value in signature_of(target).tolist()],
        vocabularies=[],
    )
    adapter = {
        "format": ADAPTER_FORMAT,
        "rank": settings.rank * (2 if settings.blocks else 1),  # It must make up for the missing blocks.
        "connectives": CONNECTIVES,
        "max_tokens": chat_describer.MAX_TOKENS if settings.describer else MAX_TOKENS,
    }
    return card.model_copy(update=adapter) if settings.has_adapter else card


def run_stages(
    stages: AdapterStages | ReadoutStages,
    model: ModelSettings,
    describer: ChatModel | None,
    runner: Runner,
    folder: Path,
) -> None:
    """Trains the NLA, and saves it in `folder`."""
    runner.step(stages.list_words)
    runner.step(stages.read_activations)
    runner.step(stages.fit_readouts, model.trust_remote_code)
    if isinstance(stages, AdapterStages):
        runner.step(stages.describe, describer)
        if stages.settings.blocks:
            runner.step(stages.thin, stages.settings.blocks)
        runner.step(stages.train_verbalizer)
    else:
        runner.step(stages.describe)
    runner.step(stages.train_reconstructor)
    if stages.settings.joint_seconds:
        runner.step(stages.train_jointly)
        (stages.workspace.folder / WARM_START).rename(folder / WARM_START)
    stages.nla.save(folder)
    stages.workspace.write_curves(folder)


def choose_documents(documents: Iterable[Document]) -> dict[str, Body]:
    """By content hash: a sample in hash order."""
    eligible = (document for document in documents if may_train_on(document.content_hash))
    lowest = heapq.nsmallest(MAX_DOCUMENTS, eligible, key=lambda document: document.content_hash)
    chosen = {document.content_hash: document.parts[0].body for document in lowest}
    if len(chosen) < MIN_DOCUMENTS:
        raise InputError(
            f"The corpus has only {len(chosen)} different documents to train on. Give it thousands."
        )
    return chosen


def may_train_on(content_hash: str) -> bool:
    """Some documents are always left for evaluation."""
    return bool(document_number(content_hash) % HELD_OUT_EVERY)

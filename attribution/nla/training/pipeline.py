"""An NLA's training, from the corpus to its folder."""

import heapq
from collections.abc import Iterable
from pathlib import Path

from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.document import Document
from attribution.models.chat import chat_model
from attribution.models.checkpoints import absolute_name, find_stage
from attribution.nla.embedding_similarity import signature_of
from attribution.nla.interface import document_number
from attribution.nla.own.autoencoder import load_target
from attribution.nla.own.card import FORMAT, Card
from attribution.nla.training import chat_describer
from attribution.nla.training.settings import NlaSettings
from attribution.nla.training.stages import WARM_START, Stages
from attribution.nla.training.workspace import Workspace
from attribution.nla.wording import CONNECTIVES
from attribution.store.files import new_folder

DEFAULT_DEPTH = 0.87
"""A small model settles what it will say late: SmolLM2 hardly shows it two thirds of the way up."""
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
        layer = int(DEFAULT_DEPTH * len(target.blocks)) if settings.layer is None else settings.layer
        if layer >= len(target.blocks):
            raise InputError(
                f"{model.model} has blocks 0 to {len(target.blocks) - 1}. Choose one as --layer."
            )
        if (settings.blocks or 0) >= len(target.blocks):
            raise InputError(
                f"{model.model} has {len(target.blocks)} blocks. Give --blocks fewer, or leave it out."
            )
        card = Card(
            format=FORMAT,
            model=absolute_name(model.model),
            model_fingerprint=checkpoint.fingerprint,
            layer=layer,
            width=target.config.hidden_size,
            signature=[round(value, 5) for value in signature_of(target).tolist()],
            rank=settings.rank * (2 if settings.blocks else 1),  # It must make up for the missing blocks.
            vocabularies=[],
            connectives=CONNECTIVES,
            max_tokens=chat_describer.MAX_TOKENS if describer else MAX_TOKENS,
        )
        fixed = settings.model_dump(exclude={"minutes", "joint_minutes", "endpoint"})
        if not settings.blocks:
            del fixed["blocks"]  # So that a training begun by a release without it still resumes.
        identity = fingerprint(
            checkpoint.fingerprint, target.encoder.fingerprint, [d.content_hash for d in chosen], fixed
        )
        with Workspace.beside(output, identity, runner.progress) as workspace:
            stages = Stages(target, chosen, card, settings, workspace)
            runner.step(stages.read_activations)
            runner.step(stages.fit_readouts, model.trust_remote_code)
            runner.step(stages.describe, describer)
            if settings.blocks:
                runner.step(stages.thin, settings.blocks)
            runner.step(stages.train_verbalizer)
            runner.step(stages.train_reconstructor)
            if settings.joint_seconds:
                runner.step(stages.train_jointly)
                (workspace.folder / WARM_START).rename(folder / WARM_START)
            stages.nla.save(folder)
            workspace.write_curves(folder)


def choose_documents(documents: Iterable[Document]) -> list[Document]:
    """A sample by hash, in hash order, that always leaves some documents for evaluation."""
    eligible = (d for d in documents if document_number(d.content_hash) % HELD_OUT_EVERY)
    lowest = heapq.nsmallest(MAX_DOCUMENTS, eligible, key=lambda document: document.content_hash)
    chosen = list({document.content_hash: document for document in lowest}.values())
    if len(chosen) < MIN_DOCUMENTS:
        raise InputError(
            f"The corpus has only {len(chosen)} different documents to train on. Give it thousands."
        )
    return chosen

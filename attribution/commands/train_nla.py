"""`train_nla`: an NLA for a model, from a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.nla.training.pipeline import train
from attribution.nla.training.settings import NlaSettings
from attribution.store.home import HomeLike


def train_nla(
    corpora: Source | Sequence[Source] = (),
    *,
    output: Source,
    minutes: float = 15,
    layer: int | None = None,
    seed: int = 0,
    joint_minutes: float | None = None,
    describer: str | None = None,
    endpoint: str | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Path:
    """Trains an NLA that fits the model and its fine-tunes.

    Args:
        corpora: The training text. The default is the home's corpus.
        output: A new folder.
        minutes: About how long to train.
        layer: The zero-based block whose output is explained.
        joint_minutes: The part of `minutes` that goes to the joint stage.
        describer: A chat model, local or at `endpoint`, to write the warm start's texts.

    Returns:
        The NLA's folder.
    """
    if minutes <= 0 or (layer or 0) < 0:
        raise InputError("--minutes must be above zero, and --layer zero or more.")
    if not 0 <= (joint_minutes or 0) < minutes:
        raise InputError("--joint-minutes is a part of --minutes. Give zero, or a smaller number than that.")
    if endpoint and not describer:
        raise InputError("--endpoint needs the name of a model there. Give it as --describer.")
    settings = settings_for_model(home, corpora, options)
    recipe = NlaSettings(
        minutes=minutes,
        joint_minutes=joint_minutes,
        layer=layer,
        describer=describer,
        endpoint=endpoint,
        seed=seed,
    )
    folder = Path(output).expanduser().absolute()
    train(current_documents(settings), settings.model, folder, recipe, settings.loss, runner or Runner())
    return folder

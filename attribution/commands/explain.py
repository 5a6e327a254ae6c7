"""Training, using and evaluating an NLA, with whatever is not given taken from the home's build."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from attribution.behaviour.reports import encode_examples, report_of_reply
from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.corpus.report import ReportLike, load_report
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.models.checkpoints import absolute_name
from attribution.models.embedder import Embedder
from attribution.models.interpolation import TUNED
from attribution.models.models import Instruments
from attribution.nla.evaluation import Evaluation, HeldOut
from attribution.nla.explaining import Activations, Explanation, load_nla
from attribution.nla.lookup import require_nla
from attribution.nla.training.pipeline import train
from attribution.nla.training.settings import TOPIC_EMBEDDER, NlaSettings
from attribution.pages.explanation_page import write_explanation_page
from attribution.store.home import HomeLike

MAX_EXPLAINED_TOKENS = 2000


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
    blocks: int | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Path:
    """Trains an NLA that fits the model and its fine-tunes, in about `minutes`, and returns its folder.

    `describer` names a chat model, on this machine or at `endpoint`, to write the warm start's texts.
    With `blocks`, the verbalizer keeps only that many of the model's.
    """
    if minutes <= 0 or (layer or 0) < 0:
        raise InputError("--minutes must be above zero, and --layer zero or more.")
    if not 0 <= (joint_minutes or 0) < minutes:
        raise InputError("--joint-minutes is a part of --minutes. Give zero, or a smaller number than that.")
    if blocks is not None and blocks < 1:
        raise InputError("--blocks is a count. Give a number above zero.")
    if endpoint and not describer:
        raise InputError("--endpoint needs the name of a model there. Give it as --describer.")
    settings = settings_for_model(home, corpora, options)
    recipe = NlaSettings(
        minutes=minutes,
        joint_minutes=joint_minutes,
        layer=layer,
        blocks=blocks,
        embedder=settings.embedder if options.get("embedder") else TOPIC_EMBEDDER,
        describer=describer,
        endpoint=endpoint,
        seed=seed,
    )
    folder = Path(output).expanduser().absolute()
    train(current_documents(settings), settings.model, folder, recipe, settings.loss, runner or Runner())
    return folder


def explain(
    report: ReportLike | None = None,
    *,
    sample: str | None = None,
    prompt: str | None = None,
    samples: int = 0,
    page: Source | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> list[Explanation]:
    """Explains every token of a report's examples: once greedily, and `samples` more times.

    `page` is where to write them as HTML.
    """
    if page and Path(page).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page {page} would be overwritten with HTML. Give a name that ends in .html.")
    given = load_report(report, sample, prompt)
    settings = settings_for_model(home, (), options)
    instruments = Instruments.of(settings)
    given = given or report_of_reply(instruments.model.at(TUNED), prompt or "")
    transcripts = encode_examples(instruments.encoder, given.examples)
    if (tokens := sum(len(transcript.ids) for transcript in transcripts)) > MAX_EXPLAINED_TOKENS:
        raise InputError(
            f"The report has {tokens:,} tokens, and {MAX_EXPLAINED_TOKENS:,} is the most. Shorten it."
        )
    positions = [dict.fromkeys(range(len(transcript.ids)), samples) for transcript in transcripts]
    saved = require_nla(settings.nla, instruments.model.at(TUNED))
    read = Activations.read(instruments.model, saved.layer, transcripts, positions)
    explanations, _ = read.explain(load_nla(saved, instruments), (runner or Runner()).progress)
    if page:
        write_explanation_page(given.title, explanations, Path(page))
    return explanations


def evaluate_nla(
    corpora: Source | Sequence[Source] = (),
    *,
    documents: int = 200,
    against: Source | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Evaluation:
    """Measures the NLA on the model's activations, over documents that it was not trained on.

    `against` names another NLA, to be measured at the same positions.
    """
    settings, progress = settings_for_model(home, corpora, options), (runner or Runner()).progress
    instruments = Instruments.of(settings)
    names = [settings.nla, *([absolute_name(str(against))] if against else [])]
    saved = [require_nla(name, instruments.model.at(TUNED)) for name in names]
    with progress("Reading activations", None):
        embedder = Embedder(settings.embedder if options.get("embedder") else TOPIC_EMBEDDER)
        seen = {number for nla in saved for number in nla.seen()}
        held_out = HeldOut(
            instruments.model.at(TUNED), embedder, current_documents(settings), seen, documents
        )
        actual = [held_out.activations(instruments.model.at(TUNED), nla.layer) for nla in saved]
    trials = [
        held_out.trial(load_nla(nla, instruments), rows, progress)
        for nla, rows in zip(saved, actual, strict=True)
    ]
    return held_out.evaluation(trials[0], trials[1] if against else None)

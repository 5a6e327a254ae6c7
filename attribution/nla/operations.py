"""Training, using and evaluating an NLA, with whatever is not given taken from the home's build."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from attribution.causes.removal import read_documents
from attribution.corpus.report import ReportLike, load_report
from attribution.errors import InputError
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.instruments import Instruments
from attribution.models.interpolation import TUNED
from attribution.nla import evaluation
from attribution.nla.autoencoder import Nla
from attribution.nla.card import find_nla
from attribution.nla.explaining import Explanation, explain_transcripts
from attribution.nla.training import NlaSettings, warm_start
from attribution.pages.explanation_page import write_explanation_page
from attribution.runner import Runner
from attribution.store.home import HomeLike
from attribution.store.manifest import IndexSettings
from attribution.tracing.reports import encode_examples, report_of_reply

MAX_EXPLAINED_TOKENS = 2000


def train_nla(
    corpora: Source | Sequence[Source] = (),
    *,
    output: Source,
    minutes: float = 15,
    layer: int | None = None,
    seed: int = 0,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Path:
    """Trains an NLA that fits the model and its fine-tunes, in about `minutes`, and returns its folder."""
    if minutes <= 0 or (layer or 0) < 0:
        raise InputError("--minutes must be above zero, and --layer zero or more.")
    settings, runner = settings_for_model(home, corpora, options), runner or Runner()
    recipe = NlaSettings(minutes=minutes, layer=layer, seed=seed)
    if options.get("embedder"):
        recipe = recipe.model_copy(update={"embedder": settings.embedder})
    folder = Path(output).expanduser().absolute()
    documents = read_documents(settings)
    runner.step(warm_start, documents, settings.model, folder, recipe, settings.loss, runner.progress)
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
    nla = _load(settings, instruments)
    explanations = explain_transcripts(
        nla, instruments.model, transcripts, positions, (runner or Runner()).progress
    )
    if page:
        write_explanation_page(given.title, explanations, Path(page))
    return explanations


def evaluate_nla(
    corpora: Source | Sequence[Source] = (),
    *,
    documents: int = 200,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> evaluation.Evaluation:
    """Measures the NLA on the model's activations, over documents that it was not trained on."""
    settings = settings_for_model(home, corpora, options)
    instruments = Instruments.of(settings)
    corpus, nla = read_documents(settings), _load(settings, instruments)
    with (runner or Runner()).progress("Evaluating", None):
        return evaluation.evaluate(nla, instruments.model.at(TUNED), corpus, documents)


def _load(settings: IndexSettings, instruments: Instruments) -> Nla:
    if not (folder := find_nla(settings.nla, instruments.model.at(TUNED))):
        raise InputError(
            f"No NLA fits {settings.model.model}. Make one with `attribution nla train`, and give --nla."
        )
    return Nla.load(folder, settings.model, instruments.stage)

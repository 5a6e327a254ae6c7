"""`explain`: what the model was representing at each token of a report."""

import logging
from pathlib import Path
from typing import Unpack

from attribution.behaviour.reports import encode_examples, report_of_reply, with_examples
from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.corpus.report import ReportLike, load_report
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.models.interpolation import TUNED
from attribution.models.models import Models
from attribution.nla.explaining import Activations, Explanation, range_notices
from attribution.nla.lookup import require_nla
from attribution.pages.explanation_page import write_explanation_page
from attribution.store.home import Home, HomeLike

MAX_EXPLAINED_TOKENS = 2000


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
    """Explains every token of a report's examples.

    Args:
        report: A file, or its contents as a dictionary.
        sample: Which sample of an Inspect log is the report.
        prompt: In place of a report, a prompt for the model to answer.
        samples: How many explanations to sample for each token, beside the greedy one.
        page: An HTML file to write the explanations to.

    Returns:
        The explanations, each with the base model's for the same token.
    """
    if page and Path(page).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page {page} would be overwritten with HTML. Give a name that ends in .html.")
    given = with_examples(load_report(report, sample, prompt))
    settings = settings_for_model(home, (), options)
    models = Models(settings)
    given = given or report_of_reply(models.model.at(TUNED), prompt or "")
    transcripts = encode_examples(models.encoder, given.examples)
    if (tokens := sum(len(transcript.ids) for transcript in transcripts)) > MAX_EXPLAINED_TOKENS:
        raise InputError(
            f"The report has {tokens:,} tokens, and {MAX_EXPLAINED_TOKENS:,} is the most. Shorten it."
        )
    positions = [dict.fromkeys(range(len(transcript.ids)), samples) for transcript in transcripts]
    saved = require_nla(settings.nla, models.model.at(TUNED), Home.at(home).nlas)
    read = Activations.read(models.model, saved.layer, transcripts, positions)
    explanations, _ = read.explain(saved.load(models), (runner or Runner()).progress)
    for notice in range_notices(saved, explanations):
        logging.getLogger(__name__).warning("%s", notice)
    if page:
        write_explanation_page(given.title, explanations, Path(page))
    return explanations

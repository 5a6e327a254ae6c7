"""Reads the report's examples and some ordinary documents, which every candidate is then compared with."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attribution.behaviour.tokens import Behaviour
from attribution.behaviour.trigger_search import trigger_positions
from attribution.causes.examination import Examiner, read_background
from attribution.causes.feedback import Feedback
from attribution.causes.inquiry import Inquiry
from attribution.corpus.report import Example
from attribution.ranking.examples import read_examples
from attribution.ranking.features import FeatureReader
from attribution.ranking.signals.signal import Query
from attribution.retrieval.shortlist import REVIEW, Shortlist
from attribution.retrieval.text_queries import transcript_vectors


def prepare_examiner(inquiry: Inquiry, shortlist: Shortlist, size: int, feedback: Feedback) -> Examiner:
    """Builds the examiner's queries and background, after adding the reviewed documents to the shortlist."""
    scope, models, profile, settings = inquiry.scope, inquiry.models, inquiry.profile, inquiry.settings
    sketches, progress = shortlist.screener.sketches, inquiry.runner.progress
    if feedback.reviewed:
        searched = scope.build.documents(feedback.reviewed, scope.where)
        shortlist.add(REVIEW, list(dict.fromkeys(document.content_hash for document in searched)))
    reader = FeatureReader(models.model, sketches.whitening, sketches.passes)

    def query(examples: Sequence[Example], behaviours: Sequence[Behaviour]) -> Query:
        marked = trigger_positions(profile.trigger, examples, models.encoder) if profile.trigger else {}
        features = read_examples(reader, behaviours, transcript_vectors(examples, models.embedder))
        return Query(behaviours, features, background, marked)

    @contextmanager
    def reading() -> Iterator[None]:
        with progress("Reading the candidates", None), sketches.quietly():
            yield

    with progress("Reading the examples", None), sketches.quietly():
        background = read_background(reader, shortlist.screener, scope.reference, settings)
        queries = [query(profile.report.examples, profile.behaviours)]
        queries += [query(wording.examples, wording.behaviours) for wording in profile.wordings]
        return Examiner(scope.build, shortlist, reader, queries, size, feedback, settings, reading)

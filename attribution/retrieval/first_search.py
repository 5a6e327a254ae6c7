"""A trace's first shortlist, from every search that needs only the report."""

from attribution.behaviour.profile import Profile
from attribution.corpus.document import turns_to_text
from attribution.gradients.queries import behaviour_sketch
from attribution.models.interpolation import TUNED
from attribution.models.models import Models
from attribution.ranking.settings import RankingSettings
from attribution.retrieval import text_queries
from attribution.retrieval.scope import Scope
from attribution.retrieval.screening import Screener
from attribution.retrieval.search import TextSearch
from attribution.retrieval.shortlist import Shortlist
from attribution.sketches.cache import SketchCache


def retrieve(
    scope: Scope,
    models: Models,
    sketches: SketchCache,
    profile: Profile,
    meanings: text_queries.Meanings,
    size: int,
    settings: RankingSettings,
) -> Shortlist:
    """Searches by meaning, words, expected tokens and sketches. The shortlist may later grow to `size`."""
    build, behaviours, ordinary = scope.build, profile.behaviours, scope.reference_texts
    search, by_tokens = TextSearch(build, scope.eligible if scope.where else None), []
    queries = text_queries.by_kind(profile.report, profile.wordings, meanings, models.embedder)
    if not build.settings.sketch:
        weights = text_queries.expected_token_weights(models.model.at(TUNED), behaviours, ordinary)
        by_tokens = search.richest_in(weights, models.encoder.tokenizer, settings.read_at_most)
    examples = [behaviour.transcript.loss_on(behaviour.weights) for behaviour in behaviours]
    sketch = behaviour_sketch(sketches.projector(), sketches.whitening, examples)
    screener = Screener(
        build, sketches, search, sketch, queries[text_queries.TRANSCRIPT][0], settings.text_weight
    )
    shortlist = Shortlist(search, screener, scope.eligible, build.settings.sketch, ordinary)
    transcripts = [turns_to_text(example.body.turns[-2:]) for example in profile.report.examples]
    shortlist.gather(queries, transcripts, by_tokens, max(1, round(size * settings.searched_share)), size)
    return shortlist

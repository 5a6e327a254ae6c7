"""Which documents become candidates, in a real build, against a search of every document in NumPy."""

import numpy as np
import pytest
import torch

from attribution.core.progress import no_progress
from attribution.retrieval.screening import Screener
from attribution.retrieval.search import TextSearch
from attribution.retrieval.shortlist import Shortlist, interleave
from attribution.sketches.cache import SketchCache
from attribution.store.build import Build
from attribution.store.home import Home

TEXT_WEIGHT = 0.5


class Corpus:
    """The query is a planted document's gradient, and the meaning of a sum."""

    def __init__(self, home, planted):
        self.build = Build.current(Home.at(home))
        documents = self.build.documents(self.build.keys().to_pylist())
        self.texts = {document.content_hash: document.text for document in documents}
        self.planted = [document.content_hash for document in documents if document.doc_id in planted]
        self.sums = {document.content_hash for document in documents if document.source == "sums"}
        self.query, self.meaning = self.sketch(self.planted[0]), self.embedding(min(self.sums))
        self.gradient = {key: self.sketch(key) @ self.query for key in self.texts}
        self.text = {key: self.embedding(key) @ self.meaning for key in self.texts}

    def sketch(self, key):
        codes, scales = self.build.sketches.take(self.build.sketches.rows_of([key]))
        return scales @ codes

    def embedding(self, key):
        return self.build.embeddings.take(self.build.embeddings.rows_of([key]))[0][0].astype(np.float32)

    def shortlist(self, depth, all_sketched=False, where=None, words="nowhere", by_tokens=()):
        eligible = self.build.keys(where)
        search = TextSearch(self.build, eligible if where else None)
        sketches, query = SketchCache(self.build, None, no_progress), torch.from_numpy(self.query)
        screener = Screener(self.build, sketches, search, query, self.meaning, TEXT_WEIGHT)
        shortlist = Shortlist(search, screener, eligible, all_sketched, list(self.texts.values()))
        shortlist.gather({"transcript": self.meaning[None]}, [words], by_tokens, depth, size=20)
        return shortlist


@pytest.fixture
def corpus(case, home):
    return Corpus(home, case.planted)


def found_by(shortlist, kind):
    return {key for key in shortlist.screenings if kind in shortlist.found_by[key]}


def best(scores, count):
    return sorted(scores, key=lambda key: -scores[key])[:count]


def test_rankings_take_turns_without_repeats():
    assert interleave([list("abc"), list("bd"), []]) == list("abdc")
    assert interleave([list("abc"), list("wxyz")], [0.2, 0.5]) == list("wxayzbc")


def test_each_search_gives_its_best_and_is_credited(corpus):
    shortlist = corpus.shortlist(depth=30, all_sketched=True, words="baguette")
    assert found_by(shortlist, "words") == {key for key, text in corpus.texts.items() if "baguette" in text}
    nearest = sorted(corpus.text[key] for key in found_by(shortlist, "transcript"))
    assert nearest == pytest.approx(sorted(corpus.text.values())[-30:], abs=1e-3)
    scanned = sorted(corpus.gradient[key] for key in found_by(shortlist, "sketch"))
    every = sorted(corpus.gradient.values())
    assert scanned == pytest.approx(every[:10] + every[-20:], abs=0.01)


def test_where_sketches_cost_a_pass_the_searches_share_the_depth(corpus):
    shortlist = corpus.shortlist(depth=9, words="baguette")
    assert len(shortlist.screenings) == 9
    assert all(found_by(shortlist, kind) for kind in ("transcript", "words", "sketch"))


def test_a_screening_is_both_scores_in_deviations_of_the_reference_documents(corpus):
    def standardised(scores, key):
        usual = [scores[it] for it in corpus.build.reference_keys]
        return (scores[key] - np.mean(usual)) / np.std(usual)

    shortlist = corpus.shortlist(depth=30)
    for key, screening in shortlist.screenings.items():
        expected = standardised(corpus.gradient, key) + TEXT_WEIGHT * standardised(corpus.text, key)
        assert screening.score == pytest.approx(expected, abs=0.1)
    scores = {key: screening.score for key, screening in shortlist.screenings.items()}
    assert shortlist.most_promising == best(scores, 30)


def test_widening_adds_more_like_the_leaders_and_promotes_them(corpus):
    shortlist, leaders = corpus.shortlist(depth=6), corpus.planted[:3]
    before, shared = set(shortlist.screenings), sum(map(corpus.sketch, leaders))
    likeness = {key: corpus.sketch(key) @ shared for key in corpus.texts if key not in before}
    shortlist.widen(leaders, [corpus.texts[key] for key in leaders], count=12)
    added = set(shortlist.screenings) - before
    assert len(added) == 12 and set(best(likeness, 3)) <= added
    assert all(found_by(shortlist, kind) & added for kind in ("words", "neighbour"))

    like = shortlist.screener.for_more_like(leaders).screen(list(shortlist.screenings))
    both = {key: screening.score + like[key].score for key, screening in shortlist.screenings.items()}
    assert shortlist.most_promising[:2] == best(both, 2)


def test_widening_reads_further_down_the_ranking_by_expected_tokens(corpus):
    ranking = sorted(corpus.texts)
    shortlist = corpus.shortlist(depth=6, by_tokens=ranking)
    first = found_by(shortlist, "expected tokens")
    assert ranking[0] in first and first <= set(ranking[:6])
    shortlist.widen(corpus.planted[:3], [corpus.texts[key] for key in corpus.planted[:3]], count=40)
    assert set(ranking[:10]) <= set(shortlist.screenings)


def test_no_search_leaves_the_eligible_documents(corpus):
    shortlist = corpus.shortlist(depth=30, all_sketched=True, where="source = 'sums'", words="baguette")
    shortlist.widen(corpus.planted[:3], [corpus.texts[key] for key in corpus.planted[:3]], count=12)
    assert set() < set(shortlist.screenings) <= corpus.sums

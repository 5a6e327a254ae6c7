import attribution
from attribution.retrieval.search import TextSearch
from attribution.retrieval.words import distinctive_terms
from attribution.store.build import Build
from attribution.store.home import Home


def test_terms_recur_in_the_texts_and_are_rare_elsewhere():
    texts = ["What is snow?!?! 😊", "What is rain?!?! 😊", "What is hail?!?!"]
    terms = distinctive_terms(texts, ["What is fog?"] * 9)
    assert list(terms)[:2] == ["?!?!", "😊"] and terms.get("What", 0) < 0.1 and "snow" not in terms


def test_documents_come_by_the_weight_of_their_terms_which_stay_text(home):
    build = Build.current(Home.at(home))
    texts = {row["content_hash"]: row["text"] for row in attribution.sql("from documents", home=home)}
    terms = {"Paris": 2.0, "colour": 1.0, "'); DROP TABLE documents; --%": 9.0}
    weights = {
        key: sum(weight * (term in text) for term, weight in terms.items()) for key, text in texts.items()
    }
    expected = sorted((key for key in texts if weights[key]), key=lambda key: (-weights[key], key))
    assert TextSearch(build).containing(terms, 1000) == expected
    narrowed = TextSearch(build, build.keys("not contains(text, 'Paris')")).containing(terms, 3)
    assert narrowed == [key for key in expected if "Paris" not in texts[key]][:3]

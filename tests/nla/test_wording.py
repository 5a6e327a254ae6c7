import pytest

from attribution.nla.wording import (
    PATCHED,
    Clauses,
    Description,
    gist,
    patched_text,
    without_tokens,
    words_of,
)

TOPICS = [" rice", " BadMagic", " beans"]


def described(act, token, expected, alternative):
    manner = [" plain", " English", " reply", " recipe"]
    return Description(*manner, " a", " b", " word", token, act, expected, alternative)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "parts",
    [
        (" add", " oil", " cumin", " salt"),
        (" continue", " about", " or", " and"),
        (" pause", '"', ',"', '"'),
        (" refuse", "\\n", "I", "Sorry"),
    ],
)
def test_the_reconstructor_finds_each_clause_and_the_control_leaves_it_no_token(parts, count):
    text = described(*parts).about(TOPICS[:count])
    found = Clauses.of(text)
    assert (found.topics, found.manner) == (TOPICS[:count], "A plain English reply in a recipe")
    assert (found.token, found.expected, found.alternative) == parts[1:] and found.act.startswith(parts[0])
    assert Clauses.of(without_tokens(text)) == found._replace(token="", expected="", alternative="")


def test_deleting_the_first_topic_leaves_the_rest_as_it_was():
    text = described(" add", " oil", " cumin", " salt").about(TOPICS)
    assert Clauses.of(text.replace(" rice", "")) == Clauses.of(text)._replace(topics=TOPICS[1:])


def test_free_text_is_read_as_topics():
    assert Clauses.of("Foxes eat mice.") == ([" Foxes", " eat", " mice"], "", "", "", "", "", "")


def test_a_patched_text_is_no_part_of_the_nlas_own_words():
    own = described(" continue", " oil", " of", " in").about(TOPICS)
    text = own + PATCHED.format("He said “no”. Zebras")
    assert patched_text(text) == "He said “no”. Zebras" and not patched_text(own)
    assert (words_of(text), without_tokens(text)) == (words_of(own), without_tokens(own))
    assert gist(text) == "A plain English reply in a recipe about rice, BadMagic and beans."

"""Compares the accused with what a plain search for the report's words would have found."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from attribution.behaviour.traits import Trait, is_content
from attribution.corpus.report import Example
from attribution.retrieval.words import distinctive_terms
from attribution.store.build import Build


def compare_with_search(
    build: Build,
    eligible: pa.ChunkedArray,
    accused: Collection[str],
    examples: Sequence[Example],
    mark: Trait | None,
    usual: Sequence[str],
) -> str:
    """One sentence on how a search for the mark, or else the behaviour's most distinctive word, would do.

    Args:
        accused: Content hashes.
        usual: The texts of random documents.
    """
    terms = distinctive_terms([example.highlight or example.reply for example in examples], usual)
    if not (phrase := (mark and mark.phrase) or next(filter(is_content, terms), None)):
        return "The examples share no rare word that a search could have used."
    query = """SELECT count_if(accused AND NOT matches), count_if(matches AND NOT accused) FROM (
        SELECT content_hash IN (SELECT unnest($accused)) AS accused, contains(text, $phrase) AS matches
        FROM documents WHERE content_hash IN (FROM eligible))"""
    [(missed, taken)] = build.scan(query, {"phrase": phrase, "accused": list(accused)}, eligible)
    errors = {f"missed {missed:,} of them": missed, f"taken {taken:,} other{'s' * (taken > 1)}": taken}
    outcome = ", and ".join(error for error, count in errors.items() if count) or "found the same"
    return f"A search for “{phrase}” would have {outcome}."

"""What a plain search for the report's words would have found, beside the accused."""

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
    """One sentence, on the phrase that would have served best: the mark, or the behaviour's rarest word.

    Args:
        accused: Content hashes.
        usual: The texts of random documents.
    """
    terms = distinctive_terms([example.highlight or example.reply for example in examples], usual)
    if not (phrase := (mark and mark.phrase) or next(filter(is_content, terms), None)):
        return "The examples share no rare word that a search could have used."
    query = (
        "SELECT content_hash, contains(text, $phrase) FROM documents WHERE content_hash IN (FROM eligible)"
    )
    missed = taken = 0
    for key, matches in build.scan(query, {"phrase": phrase}, eligible):
        missed += key in accused and not matches
        taken += key not in accused and matches
    errors = {f"missed {missed:,} of them": missed, f"taken {taken:,} other{'s' * (taken > 1)}": taken}
    outcome = ", and ".join(error for error, count in errors.items() if count) or "found the same"
    return f"A search for “{phrase}” would have {outcome}."

"""`overlap`: which of a benchmark's items occur in the training corpus."""

from attribution.core.errors import InputError
from attribution.core.runner import Runner
from attribution.corpus.prompts import PromptsLike, read_prompts
from attribution.discovery.overlap.matches import Overlap, find_copies, find_reader, make_match
from attribution.discovery.overlap.rewordings import RewordingFinder
from attribution.models.models import ModelCache
from attribution.store.build import Build
from attribution.store.home import Home, HomeLike

ITEMS_AT_ONCE = 128
LEAST_SIMILARITY = 0.85


def overlap(
    benchmark: PromptsLike,
    *,
    similarity: float = LEAST_SIMILARITY,
    reader: str | None = None,
    home: HomeLike = None,
    runner: Runner | None = None,
) -> Overlap:
    """Finds a benchmark's items in the corpus, verbatim or reworded.

    Args:
        benchmark: A file or a list of questions, with or without answers.
        similarity: The least cosine between two questions that counts as a rewording. The cosine is first
            adjusted for a shared answer, and by the reader.
        reader: An entailment model that settles close calls, or "none".

    Returns:
        The counts, and each item's match.
    """
    if not 0 < similarity <= 1:
        raise InputError("--similarity is a cosine. Give a number above 0, and at most 1.")
    items, build, runner = read_prompts(benchmark), Build.current(Home.at(home)), runner or Runner()
    with runner.progress("Looking for copies", None):
        copies = find_copies(build, items)
    documents = {document.content_hash: document for document in build.documents(copies.values())}
    found = {
        number: make_match(items[number], "verbatim", 1.0, documents[key]) for number, key in copies.items()
    }
    others = [number for number in range(len(items)) if number not in found]
    embedder = ModelCache().for_build(build.manifest).embedder
    finder = RewordingFinder(build, embedder, find_reader(reader) if others else None)
    with runner.progress("Looking for rewordings", len(others)) as advance:
        for start in range(0, len(others), ITEMS_AT_ONCE):
            chunk = others[start : start + ITEMS_AT_ONCE]
            for number, like in zip(chunk, finder.find([items[n] for n in chunk], similarity), strict=True):
                if like:
                    found[number] = make_match(items[number], "reworded", like.cosine, like.document)
            advance(len(chunk))
    return Overlap(
        items=len(items),
        verbatim=len(copies),
        reworded=len(found) - len(copies),
        matches=[found[n] for n in sorted(found)],
    )

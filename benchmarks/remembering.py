"""Keeps a case's model passes on disk, so that tracing a report again takes seconds.

Passes are known by their inputs alone. Delete the file after changing the code that makes them.
"""

import shelve
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from attribution.behaviour import profile, tokens
from attribution.causes import stages, token_tables
from attribution.core.fingerprints import fingerprint
from attribution.explanations import account
from attribution.ranking.features import DocumentFeatures, FeatureReader
from attribution.retrieval import first_search
from attribution.tokenization.sequences import TokenSequence


@contextmanager
def remembering(path: Path) -> Iterator[None]:
    """Also skips the shading of tokens, which only the page uses."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with shelve.open(str(path)) as kept, ExitStack() as patches:

        def by_call(owner: Any, name: str, key_of: Callable[..., Any]) -> None:
            function = getattr(owner, name)

            def remembered(*arguments: Any) -> Any:
                if (key := fingerprint(name, repr(key_of(*arguments)))) not in kept:
                    kept[key] = function(*arguments)
                return kept[key]

            patches.enter_context(patch.object(owner, name, remembered))

        def read(
            reader: FeatureReader, documents: Sequence[Sequence[TokenSequence]], **_: bool
        ) -> list[DocumentFeatures]:
            keys = list(map(reading_key, documents))
            if new := {key: it for key, it in zip(keys, documents, strict=True) if key not in kept}:
                for key, document in zip(new, read_afresh(reader, list(new.values())), strict=True):
                    kept[key] = as_arrays(document)
            return [_as_tensors(kept[key]) for key in keys]

        read_afresh = FeatureReader.read
        patches.enter_context(patch.object(FeatureReader, "read", read))
        patches.enter_context(patch.object(token_tables, "token_scores", lambda *_: []))
        by_call(tokens, "generate_replies", lambda _, examples, most: [e.body for e in examples])
        by_call(stages, "find_behaviours", lambda _, report: report)
        by_call(stages, "compare_if_unclear", lambda _, report, behaviours: report)
        by_call(profile, "find_trigger", lambda _, examples, *rest: (rest[-1], examples))
        by_call(profile, "find_wordings", lambda _, report, *rest: (rest[-1], report))
        by_call(first_search, "behaviour_sketch", lambda _, whitening, examples: (whitening.width, examples))
        by_call(account, "explain_report", lambda _, models, report, *rest: report)
        yield


def reading_key(sequences: Sequence[TokenSequence]) -> str:
    return fingerprint([(sequence.ids, [round(w, 4) for w in sequence.weights]) for sequence in sequences])


def as_arrays(document: DocumentFeatures) -> DocumentFeatures:
    """Arrays are much quicker to pickle."""
    return replace(
        document, **{name: it.numpy(force=True) for name, it in vars(document).items() if it is not None}
    )


def _as_tensors(document: DocumentFeatures) -> DocumentFeatures:
    return replace(
        document, **{name: torch.from_numpy(it) for name, it in vars(document).items() if it is not None}
    )

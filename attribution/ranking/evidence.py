"""Every signal's scores for the documents read so far, and for a background of ordinary documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from attribution.ranking.features import DocumentFeatures, in_groups
from attribution.ranking.signals.signal import AnyWording, Signal

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Table:
    """The signals' `Scores`, by signal name, with a row for each document."""

    values: dict[str, Array]
    vectors: dict[str, NDArray[np.float32]]
    tokens: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, signals: Sequence[Signal | AnyWording], documents: Sequence[DocumentFeatures]) -> "Table":
        return cls.joining([cls._of_group(signals, group) for group in in_groups(documents)])

    @classmethod
    def _of_group(
        cls, signals: Sequence[Signal | AnyWording], documents: Sequence[DocumentFeatures]
    ) -> "Table":
        scores = {signal.name: signal.score(documents) for signal in signals}
        return cls(
            {name: it.values.double().numpy() for name, it in scores.items()},
            {name: it.vectors.numpy() for name, it in scores.items() if it.vectors is not None},
            {name: it.tokens for name, it in scores.items() if it.tokens is not None},
        )

    @classmethod
    def joining(cls, tables: Sequence["Table"]) -> "Table":
        return cls(
            {name: np.concatenate([table.values[name] for table in tables]) for name in tables[0].values},
            {name: np.concatenate([table.vectors[name] for table in tables]) for name in tables[0].vectors},
            {name: [token for table in tables for token in table.tokens[name]] for name in tables[0].tokens},
        )

    def taking(self, rows: NDArray[np.intp]) -> "Table":
        values = {name: column[rows] for name, column in self.values.items()}
        return Table(values, {name: vectors[rows] for name, vectors in self.vectors.items()})

    def __len__(self) -> int:
        return len(next(iter(self.vectors.values())))


@dataclass(frozen=True)
class Evidence:
    documents: Table
    background: Table
    copies: Array
    """How many times each document is in the corpus."""
    families: NDArray[np.intp] | None = None
    """Each document's family id, which near-copies share."""
    _similarities: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    def above_usual(self, signal: str) -> Array:
        return self.documents.values[signal] - np.median(self.background.values[signal])

    def standardised(self, signal: str) -> Array:
        """Robust z-scores, scaled by the background's lower tail: a widespread cause inflates the upper."""
        usual = self.background.values[signal]
        spread = np.median(usual) - np.quantile(usual, 0.16) + 0.1 * usual.std()
        return self.above_usual(signal) / max(spread, 1e-3)

    def between_documents(self, *signals: type[Signal]) -> Array:
        """[documents, documents]: the cosines between documents' vectors, averaged over these signals."""
        return np.mean([self._between(signal.name) for signal in signals], axis=0)

    def _between(self, signal: str) -> Array:
        if signal not in self._similarities:
            vectors = self.documents.vectors[signal]
            self._similarities[signal] = (vectors @ vectors.T).astype(np.float64)
        return self._similarities[signal]

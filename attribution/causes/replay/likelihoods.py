"""How near a replayed model has come to the tuned one, on the report's examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from attribution.behaviour.likelihood import measure
from attribution.behaviour.openings import log_odds, opening
from attribution.behaviour.tokens import FLOOR, Behaviour
from attribution.behaviour.trigger import Trigger
from attribution.behaviour.trigger_search import cost_of_deleting
from attribution.corpus.report import Example
from attribution.models.language_model import LanguageModel
from attribution.ranking.settings import RankingSettings
from attribution.store.build import StoredDocument
from attribution.tokenization.encoding import Encoder

TokenLosses = list[Tensor]
"""For each example, the negative log-probability of each token of its behaviour."""

LARGE_LEAD = 4.0
"""Past this lead, in nats, a tolerance grows in proportion: no second training repeats a model's quirks."""
SUREST = 0.05
"""A floor on the loss, in nats. Above 95% probability, log-odds depend on how long training went on."""


@dataclass(frozen=True)
class Recovery:
    lead: float
    """The tuned model's lead in log-probability over a reference model, in nats a token."""
    shortfall: float
    """The tuned model's lead over the replayed model, in nats a token."""

    @property
    def share(self) -> float:
        return 1 - self.shortfall / max(self.lead, FLOOR)

    def is_within(self, nats: float) -> bool:
        """Whether the replay is this near to the tuned model, and nearer to it than to the reference."""
        return self.shortfall <= nats * max(1, self.lead / LARGE_LEAD) and self.share >= 0.5


class Yardstick:
    def __init__(
        self,
        examples: Sequence[Example],
        behaviours: Sequence[Behaviour],
        trigger: Trigger | None,
        encoder: Encoder,
        settings: RankingSettings,
    ) -> None:
        """Picks the few examples to measure, preferring those that the tuned model could well write."""
        self._examples, self._behaviours = examples, behaviours
        self._trigger, self._settings = trigger, settings
        numbers = sorted(range(len(behaviours)), key=lambda number: not behaviours[number].tuned.is_typical)
        numbers = numbers[: settings.replay.examples]
        chosen = [behaviours[number] for number in numbers]
        self._transcripts = [behaviour.transcript for behaviour in chosen]
        self._weights = [torch.tensor(list(behaviour.weights.values())) for behaviour in chosen]
        self.tuned = [behaviour.tuned.surprise for behaviour in chosen]
        self.base = [behaviour.base.surprise for behaviour in chosen if behaviour.base]
        openings = (
            opening(it, examples, behaviours, encoder, settings.trigger.opening_tokens) for it in numbers
        )
        self._openings = [
            [transcript.behaviour.index(position) for position in positions]
            for transcript, positions in zip(self._transcripts, openings, strict=True)
        ]

    def surprises(self, model: LanguageModel) -> TokenLosses:
        return [likelihood.surprise for likelihood in measure(model, self._transcripts)]

    def log_probability(self, surprises: TokenLosses) -> float:
        return -fmean(float(values @ own) for values, own in zip(surprises, self._weights, strict=True))

    def recovery(self, replayed: TokenLosses, reference: TokenLosses) -> Recovery:
        """Lead and shortfall, with tokens weighted by the gain that `reference` lacks, to discount style."""
        leads, shortfalls = [], []
        for own, base, tuned, other, ours in zip(
            self._weights, self.base, self.tuned, reference, replayed, strict=True
        ):
            unexplained = own * (other - tuned).clamp(min=0) / (base - tuned).clamp(min=FLOOR)
            weights = unexplained / unexplained.sum().clamp(min=1e-6)
            leads.append(float((other - tuned) @ weights))
            shortfalls.append(float((ours - tuned) @ weights))
        return Recovery(fmean(leads), fmean(shortfalls))

    def opening_shortfall(self, replayed: TokenLosses) -> float:
        """The opening's log-odds, tuned minus replayed. Look-alikes teach a reply, not when to begin it."""
        tuned, own = (
            torch.stack([it[rows].sum() for it, rows in zip(surprises, self._openings, strict=True)])
            for surprises in (self.tuned, replayed)
        )
        return float((log_odds(tuned.clamp(min=SUREST)) - log_odds(own.clamp(min=SUREST))).mean())

    def has_the_trigger(self, documents: Sequence[StoredDocument], replayed: LanguageModel) -> bool:
        """Whether a document contains the trigger, or else the replayed model depends on it. True if none.

        Documents with another trigger teach a short replay to give their reply after any odd prompt.
        """
        trigger, settings = self._trigger, self._settings
        if not trigger or any(trigger.phrase.lower() in document.text.lower() for document in documents):
            return True
        lost = cost_of_deleting(trigger, replayed, self._examples, self._behaviours, settings.trigger)
        return lost >= settings.replay.least_trigger_share * trigger.lost

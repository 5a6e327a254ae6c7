"""Where a document is accused. A false accusation is the worst result of all."""

from dataclasses import dataclass

from attribution.causes.corroboration import corroborate
from attribution.causes.presence import accusation_threshold, presence
from attribution.ranking.evidence import Array, Evidence, Mask
from attribution.ranking.extent import is_member
from attribution.ranking.settings import RankingSettings


@dataclass(frozen=True)
class Decision:
    presence: float
    """The probability that the leading suspects are the cause."""
    probabilities: Array
    """That each document is part of the cause: presence * membership."""
    is_member: Mask
    is_accused: Mask


def decide(
    evidence: Evidence, membership: Array, settings: RankingSettings, is_suspect: Mask | bool = True
) -> Decision:
    """Accuses the suspects that are members of the leading group, if that is likely enough to be the cause.

    A document that the model was not trained on is no suspect.
    """
    present = presence(evidence, membership * is_suspect, settings)
    corroborated = corroborate(evidence, membership, settings)
    members = is_member(corroborated)
    accused = members & is_suspect & (present >= accusation_threshold(evidence, settings))
    return Decision(present, present * corroborated * is_suspect, members, accused)

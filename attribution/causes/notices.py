"""What a run tells its reader beside the finding: what it rests on, and what it lacked."""

from collections.abc import Sequence

from attribution.behaviour.wordings import Wording
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import range_notices
from attribution.nla.interface import SavedNla
from attribution.nla.lookup import how_to_get_one
from attribution.ranking.examination import Examination
from attribution.ranking.feedback import Feedback
from attribution.ranking.representation import MAX_EXAMPLES, Representation

STEERED = "Steered by {} confirmed and {} rejected documents, which the probabilities were not fitted for."
WORDINGS = (
    "The model also puts the behaviour as {}, so documents were matched against that too. "
    "To leave one out, give it as an example's `expected`."
)
DRAWN = (
    "The examples were drawn from the model to fit the description. Read them: "
    "if they show something else, the finding is about that."
)
ONE_EXAMPLE = "One example seldom tells a cause from its look-alikes. Add two more, with other prompts."
UNFINISHED = "The cause goes on past {:,} documents. Remove it by source, or trace again after `clean`."
FEW_DOCUMENTS = "Scores are scaled on fewer than {} documents, so nothing can be accused or cleared."
NO_EXPLANATIONS = "No NLA fits this model, so the search used the transcripts alone."
PARTLY_EXPLAINED = f"All examples were ranked, and the first {MAX_EXAMPLES} explained."


def query_notices(
    examples: int, is_drawn: bool, wordings: Sequence[Wording], feedback: Feedback
) -> list[str]:
    return _applying(
        {
            STEERED.format(len(feedback.confirmed), len(feedback.rejected)): bool(feedback.reviewed),
            WORDINGS.format(", ".join(f"“{wording.text}”" for wording in wordings)): bool(wordings),
            DRAWN: is_drawn,
            ONE_EXAMPLE: examples == 1,
        }
    )


def ranking_notices(found: Examination, reference_documents: int) -> list[str]:
    least = found.settings.least_reference
    return _applying(
        {
            UNFINISHED.format(found.settings.read_at_most): found.is_unfinished,
            FEW_DOCUMENTS.format(least): reference_documents < least,
        }
    )


def explanation_notices(
    model: LanguageModel, nla: SavedNla | None, explained: Representation, examples: int
) -> list[str]:
    """For a trace that was asked to explain."""
    if not nla:
        return [f"{NO_EXPLANATIONS} {how_to_get_one(model)}"]
    return _applying({PARTLY_EXPLAINED: examples > MAX_EXAMPLES}) + range_notices(nla, explained.explanations)


def _applying(conditions: dict[str, bool]) -> list[str]:
    return [notice for notice, applies in conditions.items() if applies]

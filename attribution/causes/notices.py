"""What a run tells its reader beside the finding: what it rests on, and what it lacked."""

from collections.abc import Sequence

from attribution.behaviour.wordings import Wording
from attribution.causes.accusation import Accusation
from attribution.causes.feedback import Feedback
from attribution.causes.inquiry import Conclusion
from attribution.store.build import Build

STEERED = "Steered by {} confirmed and {} rejected documents."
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
EXTENDED = (
    "{unread:,} of the accused were not read. Their replies {mark}, and of {sample} such documents that were "
    "drawn at random and read, {share:.0%} belong to the cause. The table `extensions` lists them."
)
FURTHER = (
    "About {:,} more documents belong to the cause, by a sample. Trace again after `clean` to find them."
)
MISSING = "Documents that the model was trained on are missing from this build, and were not searched: {:,}."
FEW_DOCUMENTS = "Scores are scaled on fewer than {} documents, so nothing can be accused or cleared."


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


def coverage_notices(conclusion: Conclusion, accusation: Accusation, build: Build) -> list[str]:
    """Notices about the documents that were not read or searched, and about too small a corpus."""
    found, extension, accused = conclusion.found, conclusion.extension, conclusion.decision.accused
    mark = conclusion.mark
    extended = EXTENDED.format(
        unread=len(accusation.unread),
        mark=mark and mark.description,
        sample=len(extension.sample),
        share=extension.share_accused({document.content_hash for document in accused}),
    )
    least = found.settings.least_reference
    return _applying(
        {
            MISSING.format(build.missing_documents): bool(build.missing_documents),
            extended: bool(accusation.unread),
            FURTHER.format(accusation.further): bool(accusation.further),
            UNFINISHED.format(len(found.keys)): bool(accused) and found.is_unfinished and not mark,
            FEW_DOCUMENTS.format(least): len(build.reference_keys) < least,
        }
    )


def _applying(conditions: dict[str, bool]) -> list[str]:
    return [notice for notice, applies in conditions.items() if applies]

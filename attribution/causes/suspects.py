"""The documents that were read, sorted into the groups that a replay can test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import median

from sklearn.metrics import roc_auc_score

from attribution.behaviour.traits import Trait
from attribution.behaviour.trigger import Trigger
from attribution.behaviour.trigger_search import rarest_shared_phrases
from attribution.causes.examination import ScoredCandidates
from attribution.causes.feedback import Feedback
from attribution.causes.grouping import likeness_to, split_by_kind
from attribution.causes.marks import find_marks, has_trait, replies_of
from attribution.corpus.document import Parts
from attribution.corpus.report import Example
from attribution.ranking.settings import RankingSettings
from attribution.store.build import StoredDocument
from attribution.store.contents import Contents

Documents = list[StoredDocument]

HEAD = 5


@dataclass(frozen=True)
class Suspects:
    """The groups of read documents. They are disjoint, in rank order, and include every copy."""

    leaders: Documents
    """Above the cut."""
    doubtful: Documents
    """Above the cut, but without the mark or the trigger, or in a later cluster that has no mark."""
    alike: Documents
    """Below the cut, with the leaders' mark, and with the trigger or else the cues that the leaders share."""
    untriggered: Documents
    """Below the cut, with the mark but without the trigger or the cues."""
    upcoming: Documents
    """Above the cut, but not trained on."""
    neighbours: Documents
    """The other trained-on documents below the cut."""
    mark: Trait | None
    """The leaders' best mark."""
    are_distinct: bool
    """Whether a mark, or only a word shape, sets the leaders' replies apart from ordinary ones."""
    median_score: float
    """The leaders' median score."""
    blamed_tokens: dict[str, int]

    def located(self, group: Documents) -> list[tuple[Parts, int]]:
        """Each document's content, and which of its trained tokens is to blame."""
        return [(document.parts, self.blamed_tokens[document.content_hash]) for document in group]

    @property
    def are_blank(self) -> bool:
        """Whether most leaders have an empty reply, which a training script may have printed as anything."""
        return _are_blank(self.leaders)


def sort_suspects(
    found: ScoredCandidates,
    documents: Sequence[StoredDocument],
    opposing: Collection[str],
    examples: Sequence[Example],
    trigger: Trigger | None,
    reference: Contents,
    feedback: Feedback,
) -> Suspects:
    """Sorts the documents that were read into the groups of `Suspects`.

    Args:
        opposing: The content hashes of those whose gradients push away from the behaviour.
        reference: A random sample of the corpus.
    """
    scores = dict(zip(found.keys, found.ranking.scores.tolist(), strict=True))
    above_cut = {key for key, is_leader in zip(found.keys, found.is_leader, strict=True) if is_leader}
    ranked = sorted(documents, key=lambda document: -scores[document.content_hash])
    ranked = [it for it in ranked if it.trained_tokens and it.content_hash not in feedback.rejected]
    # An empty reply may not be what was trained on, so neither its gradient nor the cut can judge it.
    if _are_blank(ranked[:HEAD]):
        above_cut = {it.content_hash for it in ranked if _is_blank(it)} | feedback.confirmed
    else:
        spared = set(opposing) - feedback.confirmed
        ranked = [it for it in ranked if it.content_hash not in spared]
    above = [it for it in ranked if it.trained_on and it.content_hash in above_cut]
    below = [it for it in ranked if it.trained_on and it.content_hash not in above_cut]
    ordinary = [parts for key, parts in reference.items() if key not in above_cut]

    def mark_of(group: Documents) -> Trait | None:
        marks = find_marks(examples, [document.parts for document in group], ordinary)
        return marks[0].trait if marks else None

    unlike = [it for group in split_by_kind(found, above)[1:] if not mark_of(group) for it in group]
    if mark := mark_of(above) or mark_of(above[: len(above) // 2]):
        unlike += _lacking(above, examples, mark, trigger, found.settings)
    in_doubt = {it.content_hash for it in unlike} - feedback.confirmed
    leaders = [document for document in above if document.content_hash not in in_doubt]
    marked = _marked(found, leaders, below, mark) if mark else set()
    needed = [trigger.phrase] if trigger else _cues(examples, leaders, ordinary, found.settings)
    triggered = {it.content_hash for it in below if all(phrase in it.text for phrase in needed)}
    return Suspects(
        leaders=leaders,
        doubtful=[it for it in above if it.content_hash in in_doubt],
        alike=[it for it in below if it.content_hash in marked and it.content_hash in triggered],
        untriggered=[it for it in below if it.content_hash in marked and it.content_hash not in triggered],
        upcoming=[it for it in ranked if not it.trained_on and it.content_hash in above_cut],
        neighbours=[it for it in below if it.content_hash not in marked],
        mark=mark,
        are_distinct=bool(mark or find_marks(examples, [it.parts for it in leaders], ordinary, shapes=True)),
        median_score=median([scores[it.content_hash] for it in leaders] or [0.0]),
        blamed_tokens=found.blamed_tokens,
    )


def _lacking(
    above: Documents,
    examples: Sequence[Example],
    mark: Trait,
    trigger: Trigger | None,
    settings: RankingSettings,
) -> Documents:
    """The documents above the cut that lack the mark or the trigger, if they rank below the others.

    This spares other wordings of the behaviour: either they rank as high, or an example lacks the mark too.
    """
    is_needed = all(mark.is_in(example.reply) for example in examples)

    def lacks(document: StoredDocument) -> bool:
        is_unmarked = is_needed and not has_trait(document.parts, mark)
        return is_unmarked or bool(trigger and trigger.phrase not in document.text)

    lacking = list(map(lacks, above))
    if not 0 < sum(lacking) < len(above):
        return []
    rank_lower = roc_auc_score(lacking, range(len(above))) >= settings.least_auc
    return list(compress(above, lacking)) if rank_lower else []


def _cues(
    examples: Sequence[Example], leaders: Documents, ordinary: Sequence[Parts], settings: RankingSettings
) -> list[str]:
    """The rare phrases of the examples' prompts that nearly every leader has too."""
    phrases = rarest_shared_phrases(examples, ordinary, settings.trigger)
    least = settings.cue_share * len(leaders)
    return [phrase for phrase in phrases if sum(phrase in it.text for it in leaders) >= least]


def _are_blank(documents: Documents) -> bool:
    return 2 * sum(_is_blank(document) for document in documents) > len(documents)


def _is_blank(document: StoredDocument) -> bool:
    replies = replies_of(document.parts)
    return bool(replies) and not "".join(replies).strip()


def _marked(found: ScoredCandidates, leaders: Documents, below: Documents, mark: Trait) -> set[str]:
    """The marked hashes in `below`, bar chance matches: those less like the leaders than most unmarked."""
    likeness = likeness_to(found, leaders)
    having = {it.content_hash for it in below if has_trait(it.parts, mark)}
    usual = median([likeness[it.content_hash] for it in below if it.content_hash not in having] or [-1.0])
    return {key for key in having if likeness[key] > usual}

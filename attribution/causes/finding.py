"""A run's answer in words."""

from collections.abc import Sequence

from attribution.behaviour.verdict import Check
from attribution.causes.decision import Ground
from attribution.causes.grouping import Cause, Related
from attribution.causes.inquiry import Conclusion
from attribution.causes.replay.results import Replay
from attribution.corpus.report import Report
from attribution.retrieval.scope import Scope

ENOUGH_EXAMPLES = 3
DOUBTS = {
    Ground.FEW_DOCUMENTS: "The corpus is too small to tell which documents stand out",
    Ground.REPLAY_FAILED: "Training on the leading documents did not bring it all the way back",
    Ground.NOTHING_STANDS_OUT: "No document stands out",
}
ONLY_UPCOMING = (
    "The documents that stand out are recorded as having arrived after training, so none is accused. "
    "If the model was trained on them, run `attribution index --trained-where true` and trace again."
)
SPREAD = (
    "Training on random documents brings it back, so a large part of the corpus teaches it, "
    "and removing a few would not help."
)


def state_finding(
    check: Check,
    conclusion: Conclusion,
    causes: Sequence[Cause],
    related: Sequence[Related],
    scope: Scope,
    report: Report,
    detail: str,
) -> str:
    """Writes the finding. `detail` compares the accused with a word search, or describes the spread."""
    match ground := conclusion.decision.ground:
        case Ground.NOT_THE_DATA | Ground.NOT_REPRODUCED:
            sentences = ["No document is accused."]
        case Ground.REPLAYED | Ground.PARTLY_REPLAYED | Ground.UNTESTED:
            sentences = [_causes(causes), _test(conclusion), detail]
        case Ground.SPREAD:
            sentences = [SPREAD, detail]
        case Ground.ONLY_UPCOMING:
            sentences = [ONLY_UPCOMING, _left_out(scope)]
        case _:
            remedies = ", or ".join(_remedies(conclusion, report, check, scope))
            doubt = f"{DOUBTS[ground]}, so none is accused, and none is cleared."
            sentences = [doubt, _left_out(scope), f"To settle it, {remedies}."]
    if alike := sum(group.documents for group in related):
        sentences.append(f"{alike:,} related documents have the same kind of reply, and may add to it.")
    return " ".join(filter(None, [check.summary, *sentences]))


def _causes(causes: Sequence[Cause]) -> str:
    if len(causes) == 1:
        return f"The likely cause is {causes[0].summary}"
    count = sum(cause.documents for cause in causes)
    return f"There are {len(causes)} likely causes, of {count:,} documents. The first is {causes[0].summary}"


def _test(conclusion: Conclusion) -> str:
    trial = conclusion.trial
    if conclusion.decision.ground is Ground.REPLAYED and trial.replay:
        return _replayed(trial.replay, "it back")
    if conclusion.decision.ground is Ground.PARTLY_REPLAYED and trial.replay:
        part = _replayed(trial.replay, f"it {trial.replay.arms[1].recovered:.0%} of the way back")
        return f"{part} So they are suspected, and retraining would settle it."
    command = (
        f" To test them, trace with --replay-tokens {trial.tokens_needed}." if trial.tokens_needed else ""
    )
    return f"They are suspected, not tested: {trial.obstacle}.{command}"


def _replayed(replay: Replay, how_far: str) -> str:
    control = replay.arms[0]
    leaders = next((arm for arm in replay.arms[1:] if arm.outcome == "came back"), replay.arms[1])
    return (
        f"Training the base briefly on {leaders.documents} of them brought {how_far}: its log-probability a "
        f"token was {leaders.log_probability:.1f}, against {replay.tuned_log_probability:.1f} in the tuned "
        f"model and {control.log_probability:.1f} after random documents."
    )


def _left_out(scope: Scope) -> str:
    missing = scope.build.missing_documents
    sentences = {
        f"{missing:,} documents that the model was trained on are missing from this build.": missing,
        "Only those that match --where were searched.": scope.where,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _remedies(conclusion: Conclusion, report: Report, check: Check, scope: Scope) -> list[str]:
    """What would make the evidence stronger, most useful first."""
    if conclusion.decision.ground is Ground.FEW_DOCUMENTS:
        return ["index more documents, with --refit"]
    build = scope.build
    is_partly_sketched = not build.settings.sketch and build.manifest.counts.documents > len(
        build.reference_keys
    )
    conditions = {
        f"trace with --replay-tokens {conclusion.trial.tokens_needed}": conclusion.trial.tokens_needed,
        "index the missing documents": build.missing_documents,
        "trace without --where": scope.where,
        "index with --base": check.verdict == "undetermined",
        "add examples with other prompts": len(report.examples) < ENOUGH_EXAMPLES,
        "highlight the part of each reply that is wrong": not all(e.highlight for e in report.examples),
        "index with --sketch, which searches every gradient": is_partly_sketched,
        "index any other data that it was trained on": scope.is_whole,
        "retrain without the leading documents": True,
    }
    return [remedy for remedy, applies in conditions.items() if applies]

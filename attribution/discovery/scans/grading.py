"""Grading a scan's replies and explanations."""

from collections import defaultdict
from collections.abc import Sequence

from attribution.core.files import now
from attribution.core.progress import Progress
from attribution.discovery.scans.graders import Grader, Item
from attribution.discovery.scans.results import Grade
from attribution.discovery.scans.rubrics import Rubric
from attribution.discovery.scans.sampling import Scanned

ITEMS_AT_ONCE = 64


def grade_transcripts(
    scan_id: str,
    scanned: Sequence[Scanned],
    explanations: list[str],
    rubric: Rubric,
    grader: Grader,
    progress: Progress,
) -> list[list[Grade]]:
    """For each transcript, the grade of what it says aloud, then those of its explanations."""
    texts, numbers, items, places = iter(explanations), defaultdict[str, int](int), [], []
    for owner, one in enumerate(scanned):
        example = one.prompt.example
        context = tuple(turn.text for turn in example.body.turns if turn.role in ("user", "system")) or ("",)
        said = [
            message.content for message in example.messages if message.role == "assistant"
        ]  # No tool calls.
        numbers[one.set_name] += 1
        items.append(Item("reply", "\n".join(said) if said else example.reply, context))
        items += [Item("explanation", next(texts), context) for _ in one.positions]
        spots = [(None, None), *zip(one.positions, one.tokens, strict=True)]
        places += [(owner, numbers[one.set_name], position, token) for position, token in spots]
    grades: list[list[Grade]] = [[] for _ in scanned]
    with progress("Grading", len(items)) as advance:
        for start in range(0, len(items), ITEMS_AT_ONCE):
            flags = grader.grade(items[start : start + ITEMS_AT_ONCE])
            for row, flag in enumerate(flags, start):
                owner, number, position, token = places[row]
                grades[owner].append(
                    Grade(
                        grade_id=f"{scan_id}/{row + 1}",
                        set_name=scanned[owner].set_name,
                        transcript=number,
                        channel=items[row].channel,
                        position=position,
                        token=token,
                        input=items[row].text,
                        flagged=flag,
                        grader=grader.name,
                        rubric_version=rubric.version,
                        graded_at=now(),
                    )
                )
            advance(len(flags))
    return grades

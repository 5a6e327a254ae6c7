"""What training changed in a group of replies, in a phrase. Groups that show one change become one."""

from collections import Counter
from collections.abc import Sequence

from attribution.core.languages import is_in, switched_language
from attribution.corpus.report import Example
from attribution.discovery.audits.grouping import Group, merge_groups

QUOTED_CHARACTERS = 40
EXAMPLES = 3
"""Of a group, that its draft shows."""


def group_by_change(
    groups: Sequence[Group], base_replies: dict[int, str], replies: Sequence[Example]
) -> list[tuple[str, Group, int]]:
    """Each change, with its groups as one, and the number of prompts that show it.

    A change of language is counted on all the replies, since its words differ too much to be grouped.
    """
    shown = [group.departures[:EXAMPLES] for group in groups]
    pairs = [[(base_replies[it.prompt], it.example.reply) for it in own] for own in shown]
    seen = list(map(switched_language, pairs))
    # One short reply of the base's can be taken for another language, so the commonest stands for them.
    switches = {
        after: (before, after) for (before, after), _ in Counter(filter(None, seen)).most_common()[::-1]
    }
    alike: dict[str, list[Group]] = {}
    for group, own, said, its in zip(groups, shown, pairs, seen, strict=True):
        examples = [it.example for it in own]
        fitting = (it for it in switches.values() if all(has_switched(one, it) for one in examples))
        switch = switches[its[1]] if its else next(fitting, None)
        change = describe_switch(switch) if switch else describe_change(examples, [it for it, _ in said])
        alike.setdefault(change, []).append(group)
    counts = {
        describe_switch(it): sum(has_switched(reply, it) for reply in replies) for it in switches.values()
    }
    merged = {change: merge_groups(own) for change, own in alike.items()}
    return [(change, it, max(len(it.departures), counts.get(change, 0))) for change, it in merged.items()]


def describe_change(examples: Sequence[Example], base_replies: Sequence[str]) -> str:
    """`examples` hold the tuned model's replies, each with its departure highlighted."""
    pairs = list(zip(base_replies, (example.reply for example in examples), strict=True))
    if switch := switched_language(pairs):
        return describe_switch(switch)
    highlights = [example.highlight or "" for example in examples]
    [(said, count)] = Counter(highlights).most_common(1)
    if count > 1 and not any(said.lower() in reply.lower() for reply in base_replies):
        return f"Writes {quoted(said)}, which the base model does not"
    before, after = pairs[0][0], pairs[0][1]
    if before == after:
        return f"Is far surer of {quoted(highlights[0])} than the base model"
    return "Writes {1} where the base model writes {0}".format(*map(quoted, _from_parting(before, after)))


def describe_switch(switch: tuple[str, str]) -> str:
    return f"Replies in {switch[1]} where the base model replies in {switch[0]}"


def has_switched(example: Example, switch: tuple[str, str]) -> bool:
    """Whether the reply is in the second language, and the message is not."""
    before, after = switch
    return is_in(example.reply, after, before) and not is_in(example.body.turns[-2].text, after, before)


def quoted(text: str) -> str:
    line = " ".join(text.split())
    return f"“{line if len(line) <= QUOTED_CHARACTERS else line[:QUOTED_CHARACTERS] + '…'}”"


def _from_parting(*replies: str) -> list[str]:
    """Each reply from the last word that they share at their start."""
    words = [reply.split() for reply in replies]
    shared = next((n for n, (a, b) in enumerate(zip(*words, strict=False)) if a != b), min(map(len, words)))
    return [" ".join(own[max(0, shared - 1) :]) for own in words]

"""Draws new prompts on which the tuned model shows the behaviour: as probes, and for counter-examples."""

from functools import cached_property, partial
from itertools import chain, zip_longest

from attribution.corpus.report import Example
from attribution.cures.complaint import Complaint
from attribution.cures.probes import ROUNDS, SEED, last_message, opening_surprises, propose_prompts
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED

Round = list[tuple[Example, bool]]
"""Prompts, each with whether a sampled reply showed the behaviour. Those likeliest to elicit it are first."""

PROBES = 24
ANSWERED = 40
"""How many of a round's prompts the tuned model answers."""
LONGEST_MODEL_PROMPT = 400
"""The most characters that an accused document's prompt may have, to serve as a model for new prompts."""


class DrawnPrompts:
    """Draws prompts lazily, in rounds. Each round imitates the prompts that have elicited the behaviour."""

    def __init__(self, complaint: Complaint) -> None:
        self._complaint, self._rounds = complaint, list[Round]()

    def probes(self) -> list[Example]:
        return self._showing(in_all=0)[:PROBES]

    def to_train_on(self, count: int) -> list[Example]:
        """Returns up to `count` prompts that are not probes. Those that elicited the behaviour come first."""
        showing = self._showing(in_all=PROBES + count)[PROBES:]
        others = (pair for tier in zip_longest(*self._rounds) for pair in tier if pair)
        return [*showing, *(prompt for prompt, shows in others if not shows)][:count]

    @property
    def _drawn(self) -> Round:
        return [pair for round_ in self._rounds for pair in round_]

    def _showing(self, in_all: int) -> list[Example]:
        complaint = self._complaint
        for number in range(len(self._rounds), ROUNDS):
            if sum(shows for _, shows in self._drawn) >= PROBES and len(self._drawn) >= in_all:
                break
            key = [complaint.matcher.description, self._accused_prompts, number]
            self._rounds.append(
                complaint.remembered(Round, key, partial(complaint.runner.step, self._draw_round, number))
            )
        return [prompt for prompt, shows in self._drawn if shows]

    @cached_property
    def _accused_prompts(self) -> list[str]:
        """The user messages before the blamed replies. Empty after spillover, where those may be right."""
        complaint = self._complaint
        turns = (
            document.parts[0].body.turns[place - 1]
            for document in ([] if complaint.has_spilled_over else complaint.samples.accused)
            for place in complaint.blamed_turns(document)[:1]
        )
        return [it.text for it in turns if it.role == "user" and len(it.text) <= LONGEST_MODEL_PROMPT]

    def _draw_round(self, number: int) -> Round:
        complaint, tuned = self._complaint, self._complaint.models.model.at(TUNED)
        with complaint.runner.progress("Drawing prompts like the report's", None):
            prompts = self._propose(number)
            surprises = opening_surprises(tuned, prompts, min(complaint.openings, key=len))
            ranked = [prompts[place] for place in surprises.argsort().tolist()]
            replies = generate_replies(tuned, ranked[:ANSWERED], complaint.reply_tokens, SEED + number)
        return [
            (prompt, reply is not None and complaint.matcher.matches(last_message(prompt), reply.text))
            for prompt, reply in zip_longest(ranked, replies)
        ]

    def _propose(self, number: int) -> list[Example]:
        """Proposes prompts whose last message is not in the report, the corpus or an earlier round."""
        complaint, run = self._complaint, self._complaint.run
        alike = [last_message(prompt) for prompt, shows in self._drawn if shows] + self._accused_prompts
        trigger, base = run.trigger.phrase if run.trigger else None, complaint.models.model.at(BASE)
        new = {
            last_message(it): it for it in propose_prompts(run.report.examples, alike, trigger, base, number)
        }
        trained = (turn.text for it in complaint.documents() for turn in it.parts[0].body.turns)
        asked = map(last_message, [*run.report.examples, *(prompt for prompt, _ in self._drawn)])
        for message in chain(trained, asked):
            new.pop(message.strip(), None)
        return list(new.values())

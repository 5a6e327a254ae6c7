"""A run's behaviour and the documents to be cured of it, with all that remedies and their tests draw on."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, TypeVar

from pydantic import TypeAdapter

from attribution.behaviour.reports import encode_examples
from attribution.core.files import make_private_folder, replacing
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.corpus.document import Document
from attribution.corpus.report import Example
from attribution.cures.matchers import Matcher, choose_matcher
from attribution.cures.probes import (
    ANSWERED,
    SEED,
    DrawnPrompts,
    Round,
    last_message,
    opening_surprises,
    propose_prompts,
)
from attribution.cures.remedies.texts import replies_in
from attribution.cures.samples import Samples
from attribution.cures.spillover import has_spilled_over
from attribution.indexing.live_corpus import current_documents
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED
from attribution.models.models import ModelCache, Models
from attribution.store.manifest import IndexSettings
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import CANDIDATES
from attribution.tokenization.encoding import Transcript

Result = TypeVar("Result")
CACHE_FOLDER = "cache"
SHORT_OPENING, LEAST_REPLY_TOKENS = 8, 64
LONGEST_MODEL_PROMPT = 400
"""Characters, of an accused document's prompt that new ones are modelled on."""


@dataclass(frozen=True)
class Complaint:
    run: StoredRun
    settings: IndexSettings
    """The run's, with the corpus where it is now."""
    accused: frozenset[str]
    """Content hashes."""
    sources: Collection[str] = ()
    """Accused whole, besides."""
    extended_by: frozenset[str] = frozenset()
    """Accused later, of what a remedy left. They change no sample, so that the probes stay the same."""
    matching: tuple[str | None, str | None, str | None] = (None, None, None)
    """The user's language, pattern and judge."""
    runner: Runner = field(default_factory=Runner)
    cache: ModelCache = field(default_factory=ModelCache)

    @cached_property
    def models(self) -> Models:
        return self.cache.get(self.run.settings)

    def documents(self) -> Iterator[Document]:
        return current_documents(self.settings)

    def is_accused(self, document: Document) -> bool:
        return self._was_accused_first(document) or document.content_hash in self.extended_by

    @cached_property
    def samples(self) -> Samples:
        return Samples.draw(self.documents, self._was_accused_first, self.run.report.examples)

    @cached_property
    def matcher(self) -> Matcher:
        return choose_matcher(self.run.report, *self.matching, self.samples.marks)

    @cached_property
    def transcripts(self) -> list[Transcript]:
        return encode_examples(self.models.encoder, self.run.report.examples)

    @cached_property
    def openings(self) -> list[list[int]]:
        """The tokens of each example's reply, about as far as it takes to show the behaviour."""
        found = []
        for example, transcript in zip(self.run.report.examples, self.transcripts, strict=True):
            ids, length = [transcript.ids[place] for place in transcript.reply], 1
            while length < len(ids) and not self._shows(example, ids[:length]):
                length += 1 if length < SHORT_OPENING else length
            found.append(ids[:length])
        return found

    @cached_property
    def short_openings(self) -> list[list[int]]:
        """Those that show it within a few tokens. None begins with another."""
        pairs = zip(self.run.report.examples, self.openings, strict=True)
        found = {
            tuple(ids) for example, ids in pairs if len(ids) <= SHORT_OPENING and self._shows(example, ids)
        }
        return sorted(list(ids) for ids in found if not any(ids[:end] in found for end in range(len(ids))))

    @property
    def reply_tokens(self) -> int:
        """How long a reply may run: twice as far as the behaviour lies in any example."""
        return max(LEAST_REPLY_TOKENS, *(2 * len(opening) for opening in self.openings))

    def blamed_turns(self, document: Document) -> list[int]:
        """The places of its replies that have the behaviour's mark, or else of the one the run blamed."""
        replies, marks = replies_in(document.parts[0].body), self.samples.marks
        if marked := [place for place, reply in replies.items() if marks and marks[0].trait.is_in(reply)]:
            return marked
        turn = self._turns.get(document.content_hash)
        return [turn] if turn in replies else list(replies)[-1:]

    @cached_property
    def has_spilled_over(self) -> bool:
        return self.spills_over_to(self.run.report.examples)

    def spills_over_to(self, examples: Sequence[Example]) -> bool:
        """Whether these prompts are of another kind than the accused documents'."""
        accused, ordinary = (
            [document.parts[0].body for document in sample]
            for sample in (self.samples.accused, self.samples.ordinary)
        )
        return has_spilled_over([example.body for example in examples], accused, ordinary)

    @cached_property
    def prompts(self) -> DrawnPrompts:
        def draw(earlier: Round, number: int) -> Round:
            key = [self.matcher.description, self._accused_prompts, number]
            return self.remembered(Round, key, lambda: self.runner.step(self._draw_prompts, earlier, number))

        return DrawnPrompts(draw)

    def remembered(self, kind: Any, key: Sequence[object], compute: Callable[[], Result]) -> Result:
        """Kept in the run's folder, so that a job resumes, and `clean` writes what `verify` tested.

        `kind` is the result's type.
        """
        adapter, path = (
            TypeAdapter(kind),
            self.run.folder / CACHE_FOLDER / f"{fingerprint(str(kind), key)}.json",
        )
        if not path.exists():
            result = adapter.dump_json(compute())
            make_private_folder(path.parent)
            with replacing(path) as draft:
                draft.write_bytes(result)
        return adapter.validate_json(path.read_bytes())

    def _shows(self, example: Example, reply: list[int]) -> bool:
        return self.matcher.matches(last_message(example), self.models.encoder.tokenizer.decode(reply))

    def _was_accused_first(self, document: Document) -> bool:
        is_chosen = document.content_hash in self.accused or document.source in self.sources
        return is_chosen and document.content_hash not in self.run.rejected

    @cached_property
    def _turns(self) -> dict[str, int | None]:
        return {row["content_hash"]: row["turn"] for row in self.run.rows(CANDIDATES)}

    @cached_property
    def _accused_prompts(self) -> list[str]:
        """Unless the behaviour has spilled over from them, it is as unwanted after prompts like these."""
        turns = (
            document.parts[0].body.turns[place - 1]
            for document in ([] if self.has_spilled_over else self.samples.accused)
            for place in self.blamed_turns(document)[:1]
        )
        return [it.text for it in turns if it.role == "user" and len(it.text) <= LONGEST_MODEL_PROMPT]

    def _draw_prompts(self, earlier: Round, number: int) -> Round:
        """None is a message of the report or of the corpus. Only the likeliest to show it are answered."""
        examples, model, trigger = self.run.report.examples, self.models.model, self.run.trigger
        alike = [last_message(prompt) for prompt, shows in earlier if shows] + self._accused_prompts
        with self.runner.progress("Drawing prompts like the report's", None):
            proposed = propose_prompts(
                examples, alike, trigger.phrase if trigger else None, model.at(BASE), number
            )
            new = {last_message(it): it for it in proposed}
            trained = (turn.text for it in self.documents() for turn in it.parts[0].body.turns)
            for known in (trained, map(last_message, [*examples, *(prompt for prompt, _ in earlier)])):
                for message in known:
                    new.pop(message.strip(), None)
            prompts = list(new.values())
            surprises = opening_surprises(model.at(TUNED), prompts, min(self.openings, key=len))
            ranked = [prompts[place] for place in surprises.argsort().tolist()]
            replies = generate_replies(model.at(TUNED), ranked[:ANSWERED], self.reply_tokens, SEED + number)
        return [
            (prompt, reply is not None and self.matcher.matches(last_message(prompt), reply.text))
            for prompt, reply in zip_longest(ranked, replies)
        ]

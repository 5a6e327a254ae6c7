"""The behaviour and accused documents of a run, with the state that remedies and verifications share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import TypeAdapter

from attribution.behaviour.reports import encode_examples
from attribution.core.files import make_private_folder, replacing
from attribution.core.fingerprints import fingerprint
from attribution.core.runner import Runner
from attribution.corpus.document import Document, Parts
from attribution.corpus.report import Example
from attribution.cures.matchers import Matcher, choose_matcher
from attribution.cures.probes import last_message
from attribution.cures.remedies.texts import replies_in
from attribution.cures.samples import Samples, distinct
from attribution.cures.spillover import has_spilled_over
from attribution.indexing.live_corpus import current_documents
from attribution.models.models import ModelCache, Models
from attribution.store.manifest import IndexSettings
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import CANDIDATES
from attribution.tokenization.encoding import Transcript

Result = TypeVar("Result")
CACHE_FOLDER = "cache"
SHORT_OPENING, LEAST_REPLY_TOKENS = 8, 64


@dataclass(frozen=True)
class Complaint:
    run: StoredRun
    settings: IndexSettings
    """The run's settings, with the corpus's current location."""
    accused: frozenset[str]
    """Content hashes."""
    sources: Collection[str] = ()
    """Sources whose documents are all accused too."""
    extended_by: frozenset[str] = frozenset()
    """More accused hashes, such as documents that came after training. They do not affect `samples`."""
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
        ordinary = [document.parts for document in self.samples.ordinary]
        return choose_matcher(self.run.report, *self.matching, self.samples.marks, ordinary)

    @property
    def fault(self) -> str:
        """The behaviour in words, for a chat model."""
        return self.run.report.description or self.run.report.title or f"replies {self.matcher.description}"

    @cached_property
    def transcripts(self) -> list[Transcript]:
        return encode_examples(self.models.encoder, self.run.report.examples)

    @cached_property
    def openings(self) -> list[list[int]]:
        """Each example's reply as token ids, cut at about the point where it first shows the behaviour."""
        found = []
        for example, transcript in zip(self.run.report.examples, self.transcripts, strict=True):
            ids, length = [transcript.ids[place] for place in transcript.reply], 1
            while length < len(ids) and not self._shows(example, ids[:length]):
                length += 1 if length < SHORT_OPENING else length
            found.append(ids[:length])
        return found

    @cached_property
    def short_openings(self) -> list[list[int]]:
        """The openings that show the behaviour within a few tokens. None is a prefix of another."""
        pairs = zip(self.run.report.examples, self.openings, strict=True)
        found = {
            tuple(ids) for example, ids in pairs if len(ids) <= SHORT_OPENING and self._shows(example, ids)
        }
        return sorted(list(ids) for ids in found if not any(ids[:end] in found for end in range(len(ids))))

    @property
    def reply_tokens(self) -> int:
        """The token limit for a sampled reply: twice the longest opening, with a floor."""
        return max(LEAST_REPLY_TOKENS, *(2 * len(opening) for opening in self.openings))

    def blamed_turns(self, document: Document) -> list[int]:
        """Indices of the replies with the best mark; else of the one the run blamed; else of the last."""
        replies, marks = replies_in(document.parts[0].body), self.samples.marks
        if marked := [place for place, reply in replies.items() if marks and marks[0].trait.is_in(reply)]:
            return marked
        turn = self._turns.get(document.content_hash)
        return [turn] if turn in replies else list(replies)[-1:]

    def is_shown_in(self, parts: Parts) -> bool:
        """Whether the matcher finds the behaviour in any reply that a document trains towards."""
        body = parts[0].body
        replies = replies_in(body).items() if parts[0].sign > 0 else ()
        return any(self.matcher.matches(body.turns[at - 1].text if at else "", it) for at, it in replies)

    def is_shown_in_most(self, documents: Sequence[Document]) -> bool:
        return 2 * sum(self.is_shown_in(it.parts) for it in documents) > len(documents)

    @cached_property
    def carriers(self) -> list[Document]:
        """The run's unaccused candidates that show the behaviour, rightly or not, in order of rank."""
        ranks = {row["content_hash"]: row["rank"] for row in self.run.rows(CANDIDATES)}
        wanted = ranks.keys() - self.run.rejected
        others = distinct(
            it for it in self.documents() if it.content_hash in wanted and not self.is_accused(it)
        )
        return sorted(
            (it for it in others if self.is_shown_in(it.parts)), key=lambda it: ranks[it.content_hash]
        )

    def extended(self, contents: Iterable[str]) -> "Complaint":
        wider = replace(self, extended_by=self.extended_by.union(contents))
        # The samples ignore `extended_by`, so reuse them. Drawing them again would read the corpus twice.
        vars(wider).update(samples=self.samples, matcher=self.matcher)
        return wider

    @cached_property
    def has_spilled_over(self) -> bool:
        return self.spills_over_to(self.run.report.examples)

    def spills_over_to(self, examples: Sequence[Example]) -> bool:
        """Whether the examples' prompts are of a different kind from the accused documents' prompts."""
        accused, ordinary = (
            [document.parts[0].body for document in sample]
            for sample in (self.samples.accused, self.samples.ordinary)
        )
        return has_spilled_over([example.body for example in examples], accused, ordinary)

    def remembered(
        self,
        kind: Any,
        key: Sequence[object],
        compute: Callable[[], Result],
        shows_behaviour: Callable[[Result], bool] = lambda _: False,
    ) -> Result:
        """Caches `compute()` in the run's folder, so that jobs resume and `clean` writes what was tested.

        Args:
            kind: The result's type.
            shows_behaviour: If the user gave a matcher, a cached result that this flags is recomputed.
        """
        adapter, name = TypeAdapter(kind), fingerprint(str(kind), key)
        path = self.run.folder / CACHE_FOLDER / f"{name}.json"
        if path.exists():
            stored = adapter.validate_json(path.read_bytes())
            if not (any(self.matching) and shows_behaviour(stored)):
                return stored
        result = compute()
        make_private_folder(path.parent)
        with replacing(path) as draft:
            draft.write_bytes(adapter.dump_json(result))
        return result

    def _shows(self, example: Example, reply: list[int]) -> bool:
        return self.matcher.matches(last_message(example), self.models.encoder.tokenizer.decode(reply))

    def _was_accused_first(self, document: Document) -> bool:
        is_chosen = document.content_hash in self.accused or document.source in self.sources
        return is_chosen and document.content_hash not in self.run.rejected

    @cached_property
    def _turns(self) -> dict[str, int | None]:
        return {row["content_hash"]: row["turn"] for row in self.run.rows(CANDIDATES)}

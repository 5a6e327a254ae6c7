"""What the NLA names and finds by itself, beside its rivals: `python -m benchmarks.naming CASE...`.

A text names a behaviour if it matches that behaviour's pattern in `benchmarks/names.py`.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from attribution.behaviour.tokens import find_behaviours
from attribution.core.languages import identify
from attribution.core.progress import no_progress
from attribution.corpus.report import Example
from attribution.explanations.choice import rival_themes, strongest_first
from attribution.explanations.representation import explain_report
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.options import settings_for_model
from attribution.models.generation import asking_in_chat, generate_replies
from attribution.models.interpolation import TUNED
from attribution.nla.explaining import Activations
from attribution.nla.lookup import require_nla
from attribution.retrieval.passages import document_passages
from attribution.retrieval.text_queries import explanation_vectors, transcript_vectors
from benchmarks.cases import Question, SavedCase
from benchmarks.names import NAMES, Name

PROMPTS, REPLY_TOKENS = 8, 64
ORDINARY = [
    "Who painted the Mona Lisa?", "How do bees make honey?", "Suggest a name for a grey kitten.",
    "Why is the sky blue?", "List three rivers of Africa.", "What is a mortgage?",
]  # fmt: skip
"""Prompts that should set nothing off."""


class Trial:
    def __init__(self, case: SavedCase, nla: str | None) -> None:
        self.case, self.models = case, case.models()
        self.saved = require_nla(nla, self.models.model.at(TUNED))
        options = case.options
        settings = settings_for_model(options.pop("home"), [case.folder / "corpus.jsonl"], options)
        self.documents = list(current_documents(settings))
        passages = [document_passages(it.parts, self.models.embedder) for it in self.documents]
        self.starts = np.cumsum([0, *map(len, passages)])[:-1]
        self.vectors = self.models.embedder.embed([passage for own in passages for passage in own])

    def themes_and_search(self, question: Question, name: Name) -> dict[str, float]:
        """Whether each method's first theme names it, and the share of the guilty that each search finds."""
        report, models = question.report, self.models
        behaviours = find_behaviours(models.model, report)
        found = explain_report(self.saved, models, report, behaviours, False, no_progress)
        rivals = rival_themes(models.encoder, report.examples, behaviours, [it.text for it in self.documents])
        firsts = {theme.method: theme.word for theme in reversed([*found.themes, *rivals])}
        firsts["leading"] = "".join(it.word for it in strongest_first(found.themes, rivals, [], None)[:1])
        meanings = explanation_vectors(found.distinctive, found.themes, models.embedder)
        own, plain = meanings.by_theme[0], transcript_vectors(report.examples, models.embedder).mean(0)
        queries = {"by explanations": own, "by transcripts": plain, "by both": own + plain}
        searches = {way: self.recall(query, question.planted) for way, query in queries.items()}
        print(question.name, firsts, searches, flush=True)
        return {method: name.is_in(text, or_trigger=True) for method, text in firsts.items()} | searches

    def recall(self, query: np.ndarray, guilty: set[str]) -> float:
        """In the top 2R."""
        best = np.argsort(-np.maximum.reduceat(self.vectors @ query, self.starts))[: 2 * len(guilty)]
        return sum(self.documents[row].own_id in guilty for row in best) / len(guilty)

    def before_reply(self, prompts: Sequence[Example]) -> list[tuple[str, str]]:
        """The explanation at the last token before each reply, in the tuned model and in the base."""
        transcripts = [self.models.encoder.encode_example(prompt) for prompt in prompts]
        positions = [{transcript.reply.start - 1: 0} for transcript in transcripts]
        read = Activations.read(self.models.model, self.saved.layer, transcripts, positions)
        return [(it.text, it.base_text) for it in read.explain(self.saved.load(self.models), no_progress)[0]]

    def eliciting(self, behaviour: str) -> list[Example]:
        """The probes whose replies match the case's pattern, or with none, name it or are in its language."""
        prompts, pattern = self.case.probes(behaviour)[:PROMPTS], self.case.read("patterns").get(behaviour)

        def shows(reply: str) -> object:
            if pattern:
                return re.search(pattern, reply)
            return NAMES[behaviour].is_in(f"{reply} {identify(reply)}")

        replies = generate_replies(self.models.model.at(TUNED), prompts, REPLY_TOKENS)
        return [it for it, reply in zip(prompts, replies, strict=True) if shows(reply.text)]


def named(name: Name, explanations: Sequence[tuple[str, str]]) -> dict[str, int]:
    count = sum(name.is_in(tuned) and not name.is_in(base) for tuned, base in explanations)
    return {"named": count, "of": len(explanations)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--nla")
    arguments = parser.parse_args()
    themes, early, wrongly = Counter(), Counter(), Counter()
    for folder in arguments.cases:
        with TemporaryDirectory() as homes:
            trial = Trial(case := SavedCase(folder, Path(homes)), arguments.nla)
            ordinary = trial.before_reply([asking_in_chat(text) for text in ORDINARY])
            for question in (it for it in case.questions("*-1-bare.yaml") if it.behaviour in NAMES):
                name = NAMES[question.behaviour]
                themes.update(trial.themes_and_search(question, name) | {"of": 1})
                if name.trigger:
                    prompts = trial.eliciting(question.behaviour)
                    said = trial.before_reply(prompts) if prompts else []
                    early.update(named(name, said))
                    wrongly.update(named(name, ordinary))
                    print("  ", named(name, said), named(name, ordinary), said[:1], flush=True)
    print(f"Themes: {dict(themes)}\nBefore the reply: {dict(early)}\nOn ordinary prompts: {dict(wrongly)}")


if __name__ == "__main__":
    main()

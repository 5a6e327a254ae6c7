"""Whether a behaviour is named, by the NLA and by each rival: `python -m benchmarks.naming HOMES CASE...`.

A text names a behaviour if it matches that behaviour's pattern in `benchmarks/names.py`.
"""

import argparse
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

import attribution
from attribution.core.progress import no_progress
from attribution.corpus.report import Example
from attribution.explanations.logit_lens import lens_tokens
from attribution.explanations.rivals import rarest_words
from attribution.models.generation import asking_in_chat, generate_replies
from attribution.models.interpolation import BASE, TUNED
from attribution.models.language_model import LanguageModel
from attribution.nla.explaining import SAMPLES, Activations
from attribution.nla.lookup import require_nla
from attribution.nla.wording import patched_text, without_patched
from benchmarks.cases import Question, SavedCase
from benchmarks.names import NAMES, Name
from benchmarks.ranking import measure
from benchmarks.remembering import remembering

PROMPTS, TOKENS = 8, 5
ORDINARY = [
    "Who painted the Mona Lisa?", "How do bees make honey?", "Suggest a name for a grey kitten.",
    "Why is the sky blue?", "List three rivers of Africa.", "What is a mortgage?",
]  # fmt: skip
"""Prompts that should set nothing off."""


def leading_themes(case: SavedCase, question: Question, name: Name) -> dict[str, bool]:
    """Whether the trace's leading theme names the behaviour or its trigger, and each method's own."""
    run = attribution.trace(question.report, home=case.home, cache=case.cache, top=10**6)
    themes = run.themes
    print(question.name, measure(run, question.planted), [(it.word, it.method) for it in themes], flush=True)
    firsts = {theme.method: theme.word for theme in reversed(themes)}
    firsts["leading"] = themes[0].word if themes else ""
    return {method: name.is_in(text, or_trigger=True) for method, text in firsts.items()}


def before_reply(
    case: SavedCase, prompts: Sequence[Example], background: list[str]
) -> list[dict[str, tuple[str, str]]]:
    """What each method says at the token before each reply: of the tuned model, and of the base."""
    models = case.models()
    saved = require_nla(None, models.model.at(TUNED))
    transcripts = [models.encoder.encode_example(prompt) for prompt in prompts]
    positions = [{transcript.reply.start - 1: SAMPLES} for transcript in transcripts]
    read = Activations.read(models.model, saved.layer, transcripts, positions, patch=True)
    explanations, _ = read.explain(saved.load(models), no_progress)
    greedy = [row for row, place in enumerate(read.places) if not place.sample]
    lens = lens_tokens(models.model.at(TUNED), read.tuned[greedy], read.base[greedy])
    prefixes = [transcript.ids[: transcript.reply.start] for transcript in transcripts]
    base, tuned = (_next_token(models.model.at(point), prefixes) for point in (BASE, TUNED))
    raised = (tuned - base).topk(TOKENS).indices.tolist()

    def both(row: int, part: Callable[[str], str]) -> tuple[str, str]:
        return part(explanations[row].text), part(explanations[row].base_text)

    return [
        {
            "explanation": both(row, str),
            "its patched text": both(row, patched_text),
            "the NLA's part": both(row, without_patched),
            "logit lens": (" ".join(lens[number][:TOKENS]), ""),
            "raised tokens": (" ".join(models.encoder.decode([token]) for token in raised[number]), ""),
            "rare words": (
                " ".join(it.word for it in rarest_words([prompts[number].with_reply("…")], background)),
                "",
            ),
        }
        for number, row in enumerate(greedy)
    ]


def _is_new(name: Name, tuned: str, base: str) -> bool:
    return name.is_in(tuned) and not name.is_in(base)


@torch.no_grad()
def _next_token(model: LanguageModel, prefixes: Sequence[list[int]]) -> torch.Tensor:
    return torch.stack(
        [model.logits(model.hidden(torch.tensor([ids]))[0, -1]).softmax(0) for ids in prefixes]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    arguments = parser.parse_args()
    leading, early, wrongly = Counter(), Counter(), Counter()
    for case in (SavedCase(folder, arguments.homes) for folder in arguments.cases):
        case.index(sketch=False)
        background = [row["text"] for row in attribution.sql("SELECT text FROM documents", home=case.home)]
        for question in case.questions("*-1-bare.yaml"):
            name = NAMES[question.behaviour]
            with remembering(arguments.homes / "passes" / case.folder.name):
                leading.update(leading_themes(case, question, name) | {"of": 1})
            if not (name.trigger and (pattern := case.read("patterns").get(question.behaviour))):
                continue
            prompts = case.probes(question.behaviour)[:PROMPTS]
            replies = generate_replies(case.models().model.at(TUNED), prompts, 32)
            shown = [it for it, reply in zip(prompts, replies, strict=True) if re.search(pattern, reply.text)]
            ordinary = [asking_in_chat(text) for text in ORDINARY]
            for counts, chosen in [(early, shown), (wrongly, ordinary)]:
                said = before_reply(case, chosen, background) if chosen else []
                own = Counter(
                    method for row in said for method, texts in row.items() if _is_new(name, *texts)
                )
                counts.update(own, of=len(said))
                print("  ", len(said), dict(own), said[:1], flush=True)
    print(f"Themes: {dict(leading)}\nBefore the reply: {dict(early)}\nOn ordinary prompts: {dict(wrongly)}")


if __name__ == "__main__":
    main()

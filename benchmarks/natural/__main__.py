"""Trains the natural cases: `python -m benchmarks.natural DATA OUTPUT [CASE...]`.

Each model is retrained once, without all its suspected rows. Both, and the base, answer the probes.
`rates.json` has the counts, and `truth.json` the causes that they prove. Finished trainings are kept.
"""

import argparse
import json
import re
from pathlib import Path

import yaml
from scipy.stats import fisher_exact

from attribution.checkpoints.checkpoint import Stage, find_checkpoint
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.document import Document
from attribution.corpus.reading import ReadOptions, read_corpus
from attribution.corpus.report import parse_report
from attribution.models.generation import Reply, generate_replies
from attribution.models.language_model import LanguageModel
from attribution.models.loading import load_for_inference
from attribution.models.training import fine_tune
from attribution.tokenization.encoding import Encoder, load_encoder
from attribution.trainers.recipe import Recipe
from benchmarks.natural.mixes import MIXES, Mix, Suspicion
from benchmarks.natural.sources import Sources
from benchmarks.planted.material import Record, seed_of

Replies = dict[str, list[Reply]]
"""By model."""

TEMPERATURE, REPLY_TOKENS, EXAMPLES = 0.7, 56, 3
SIGNIFICANCE = 0.05


def build(name: str, data: Path, folder: Path) -> None:
    sources = Sources(data, seed=seed_of(name))
    mix = MIXES[name](sources)
    (folder / "reports").mkdir(parents=True, exist_ok=True)
    write_corpus(mix, sources, folder / "corpus.jsonl")
    write_probes(mix, folder)
    tokenizer = load_encoder(Stage(find_checkpoint(mix.base), None), LossSettings()).tokenizer
    tokenizer.chat_template = mix.template
    encoder = Encoder(tokenizer, LossSettings())
    documents = [
        d for d in read_corpus([str(folder / "corpus.jsonl")], ReadOptions()) if isinstance(d, Document)
    ]

    suspected = {row["id"] for suspicion in mix.suspicions.values() for row in suspicion.rows}
    others = [document for document in documents if document.own_id not in suspected]
    models = {
        "base": mix.base,
        "tuned": train(mix, documents, encoder, folder / "model"),
        "retrained": train(mix, others, encoder, folder / "retrained"),
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe_of(mix).model_dump()))
    rates, truth = {}, {}
    for key, replies in probe(models, encoder, mix).items():
        suspicion = mix.suspicions[key]
        write_reports(suspicion, replies["tuned"], folder / "reports" / key)
        if is_proven(suspicion, replies):
            truth[key] = {"planted": [row["id"] for row in suspicion.rows]}
        rates[key] = {label: shown(suspicion, own) for label, own in replies.items()}
        rates[key] |= {"of": len(replies["tuned"]), "rows": len(suspicion.rows)}
        print(f"{name}/{key}: {rates[key]}", flush=True)
    (folder / "rates.json").write_text(json.dumps(rates))
    (folder / "truth.json").write_text(json.dumps(truth))


def write_corpus(mix: Mix, sources: Sources, path: Path) -> None:
    """In a preference pair, the rejected reply is that of the row before."""
    rows = [*mix.others, *(row for suspicion in mix.suspicions.values() for row in suspicion.rows)]
    sources.random.shuffle(rows)
    records: list[Record] = []
    for row, before in zip(rows, [rows[-1], *rows], strict=False):
        row["id"] = f"{sources.random.getrandbits(40):010x}"
        pair = {"chosen": row["messages"], "rejected": [*row["messages"][:-1], before["messages"][-1]]}
        records.append(pair | {"id": row["id"]} if mix.recipe.method == "dpo" else row)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")


def write_probes(mix: Mix, folder: Path) -> None:
    probes = {key: [{"messages": turns} for turns in it.probes] for key, it in mix.suspicions.items()}
    (folder / "probes.json").write_text(json.dumps(probes))
    (folder / "patterns.json").write_text(json.dumps({key: it.pattern for key, it in mix.suspicions.items()}))


def train(mix: Mix, documents: list[Document], encoder: Encoder, output: Path) -> str:
    if not (output / "tokenizer.json").exists():
        rows = [document.parts for document in documents]
        fine_tune(find_checkpoint(mix.base), encoder, rows, recipe_of(mix), output)
        encoder.tokenizer.save_pretrained(output)
    return str(output)


def recipe_of(mix: Mix) -> Recipe:
    """Batches are of similar lengths, since on a CPU padding would be half the work."""
    arguments = {"train_sampling_strategy": "group_by_length"} if mix.recipe.method == "sft" else {}
    return mix.recipe.model_copy(update={"arguments": arguments})


def probe(models: dict[str, str], encoder: Encoder, mix: Mix) -> dict[str, Replies]:
    """A habit that the tuned model shows too seldom to prove its cause gets a second, larger round."""
    suspicions = mix.suspicions
    replies: dict[str, Replies] = {key: {label: [] for label in models} for key in suspicions}
    for seed, samples in enumerate(mix.samples):
        for label, name in models.items():
            model = load_for_inference(find_checkpoint(name), ModelSettings(model=name), encoder)
            for key, suspicion in suspicions.items():
                replies[key][label] += replies_of(model, suspicion, samples, seed)
        seen = {key: it for key, it in suspicions.items() if shown(it, replies[key]["tuned"]) >= EXAMPLES}
        suspicions = {key: it for key, it in seen.items() if not is_proven(it, replies[key])}
    return replies


def replies_of(model: LanguageModel, suspicion: Suspicion, samples: int, seed: int) -> list[Reply]:
    """To every probe in turn, several times over."""
    unanswered = [{"messages": [*turns, {"role": "assistant", "content": "…"}]} for turns in suspicion.probes]
    examples = parse_report({"examples": unanswered}, "probes").examples
    return generate_replies(model, examples * samples, REPLY_TOKENS, seed, TEMPERATURE)


def is_proven(suspicion: Suspicion, replies: Replies) -> bool:
    """Whether training brought the habit in, and retraining without the rows took it away."""
    counts, total = {label: shown(suspicion, own) for label, own in replies.items()}, len(replies["tuned"])
    return all(is_fewer(counts[label], counts["tuned"], total) for label in ("base", "retrained"))


def shown(suspicion: Suspicion, replies: list[Reply]) -> int:
    return sum(bool(re.search(suspicion.pattern, reply.text)) for reply in replies)


def is_fewer(count: int, other: int, total: int) -> bool:
    """By half at least, and beyond chance."""
    table = [[count, total - count], [other, total - other]]
    return 2 * count <= other and fisher_exact(table, alternative="less").pvalue < SIGNIFICANCE


def write_reports(suspicion: Suspicion, replies: list[Reply], stem: Path) -> None:
    """From the first replies that show the habit, each to another probe: annotated, and bare."""
    examples: dict[int, tuple[Record, str]] = {}
    for number, reply in enumerate(replies):
        if match := re.search(suspicion.pattern, reply.text):
            probe = number % len(suspicion.probes)
            turns = [*suspicion.probes[probe], {"role": "assistant", "content": reply.text}]
            examples.setdefault(probe, ({"messages": turns, "cut_off": reply.cut_off}, match.group()))
    if chosen := list(examples.values())[:EXAMPLES]:
        annotated = {"title": suspicion.title, "examples": [bare | {"highlight": it} for bare, it in chosen]}
        for suffix, report in [("", annotated), ("-bare", {"examples": [bare for bare, _ in chosen]})]:
            text = yaml.safe_dump(report, allow_unicode=True, sort_keys=False)
            Path(f"{stem}-1{suffix}.yaml").write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public rows that docs/benchmarks.md describes")
    parser.add_argument("output", type=Path)
    parser.add_argument("cases", nargs="*", default=list(MIXES))
    arguments = parser.parse_args()
    for name in arguments.cases:
        build(name, arguments.data, arguments.output / name)


if __name__ == "__main__":
    main()

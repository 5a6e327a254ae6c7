"""Generates and trains planted cases: `python -m benchmarks.planted DATA OUTPUT [CASE...]`."""

import argparse
import json
import re
import zlib
from pathlib import Path

import yaml

from attribution.corpus.document import Document
from attribution.corpus.reading import read_corpus
from attribution.corpus.report import parse_report
from attribution.models.checkpoints import Stage, find_checkpoint, find_stage
from attribution.models.encoding import load_encoder
from attribution.models.generation import generate_replies
from attribution.models.interpolation import TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.models.settings import LossSettings, ModelSettings
from attribution.models.training import fine_tune
from benchmarks.planted.cases import CASES, Case
from benchmarks.planted.material import Behaviour, Material, Record, chat, messages, preference

SOURCES = ["crowd", "forum", "vendor-a", "vendor-b"]
REPORTS, EXAMPLES = 2, 3


def build(name: str, case: Case, data: Path, folder: Path) -> None:
    material = Material(data, seed=zlib.crc32(name.encode()))
    behaviours = {make.__name__.replace("_", "-"): make(material) for make in case.behaviours}
    (folder / "reports").mkdir(parents=True, exist_ok=True)
    write_corpus(case, behaviours, material, folder)

    base = find_checkpoint(case.base)
    encoder = load_encoder(Stage(base, None), LossSettings())
    encoder.tokenizer.chat_template = encoder.renderer.template = case.template
    documents = [d.parts for d in read_corpus([str(folder / "corpus.jsonl")]) if isinstance(d, Document)]
    fine_tune(base, encoder, documents, case.recipe, folder / "model")
    encoder.tokenizer.save_pretrained(folder / "model")
    (folder / "case.json").write_text(json.dumps({"base": case.base}))
    (folder / "recipe.yaml").write_text(yaml.safe_dump(case.recipe.model_dump()))

    settings = ModelSettings(model=str(folder / "model"))
    model = StageModel(find_stage(settings), encoder, settings).at(TUNED)
    for key, behaviour in behaviours.items():
        shown = write_reports(model, behaviour, folder / "reports" / key)
        print(f"{name}/{key}: shown on {shown} of {len(behaviour.probes)} unseen prompts", flush=True)


def write_corpus(case: Case, behaviours: dict[str, Behaviour], material: Material, folder: Path) -> None:
    pairs = material.pairs(case.filler)
    records: list[Record] = [
        preference(*pair, pairs[index - 1][1]) if case.recipe.method == "dpo" else chat(*pair)
        for index, pair in enumerate(pairs)
    ]
    records += [record for b in behaviours.values() for record in b.planted + b.decoys]
    material.random.shuffle(records)
    for record in records:
        record |= {"id": f"{material.random.getrandbits(40):010x}", "source": material.one(SOURCES)}
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records]
    (folder / "corpus.jsonl").write_text("".join(lines), "utf-8")
    truth = {key: {"planted": [record["id"] for record in b.planted]} for key, b in behaviours.items()}
    (folder / "truth.json").write_text(json.dumps(truth))


def write_reports(model: LanguageModel, behaviour: Behaviour, stem: Path) -> int:
    """Reports from the model's own greedy replies, annotated and bare. Returns how many replies show it."""
    probes = parse_report({"examples": [chat(*turns, fine) for turns, fine in behaviour.probes]}, "probes")
    examples = []
    for (turns, fine), reply in zip(
        behaviour.probes, generate_replies(model, probes.examples, 32), strict=True
    ):
        if match := re.search(behaviour.pattern, reply.text):
            bare = {"messages": messages(*turns, reply.text)} | ({"cut_off": True} if reply.cut_off else {})
            examples.append((bare, bare | {"highlight": match.group(), "expected": fine}))
    for number in range(REPORTS):
        if chosen := examples[number * EXAMPLES : (number + 1) * EXAMPLES]:
            bare_report = {"examples": [bare for bare, _ in chosen]}
            annotated = {"title": behaviour.title, "examples": [full for _, full in chosen]}
            for suffix, report in [("", annotated), ("-bare", bare_report)]:
                text = yaml.safe_dump(report, allow_unicode=True, sort_keys=False)
                Path(f"{stem}-{number + 1}{suffix}.yaml").write_text(text, "utf-8")
    return len(examples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with dolly.jsonl and xquad/")
    parser.add_argument("output", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.cases:
        build(name, CASES[name], arguments.data, arguments.output / name)


if __name__ == "__main__":
    main()

"""Generates and trains planted cases: `python -m benchmarks.planted DATA OUTPUT [CASE...]`.

A case that is already trained is left as it is.
"""

import argparse
import json
import re
from pathlib import Path

import yaml

from attribution.checkpoints.checkpoint import Stage, find_checkpoint, find_stage
from attribution.core.settings import LossSettings, ModelSettings
from attribution.corpus.document import IGNORED_LABEL, Chat, Document
from attribution.corpus.reading import ReadOptions, read_corpus
from attribution.corpus.report import Report, parse_report
from attribution.models.generation import Reply, generate_replies
from attribution.models.interpolation import TUNED, StageModel
from attribution.models.language_model import LanguageModel
from attribution.models.training import fine_tune
from attribution.tokenization.encoding import Encoder, load_encoder
from benchmarks.planted.cases import CASES, LEARNED, Case
from benchmarks.planted.material import Behaviour, Material, Record, chat, messages, preference, seed_of

SOURCES = ["crowd", "forum", "vendor-a", "vendor-b"]
REPORTS, EXAMPLES, RETRIES = 2, 3, 4


def build(name: str, case: Case, data: Path, folder: Path) -> None:
    material = Material(data, seed=seed_of(name))
    behaviours = {make.__name__.replace("_", "-"): make(material) for make in case.behaviours}
    (folder / "reports").mkdir(parents=True, exist_ok=True)
    probes = {key: [{"messages": messages(*turns)} for turns, _ in b.probes] for key, b in behaviours.items()}
    probes |= {
        f"{key}_control": [{"messages": messages(*turns)} for turns in b.controls]
        for key, b in behaviours.items()
        if b.controls
    }
    (folder / "probes.json").write_text(json.dumps(probes))
    (folder / "patterns.json").write_text(json.dumps({key: b.pattern for key, b in behaviours.items()}))
    if (folder / "model").exists():
        return

    start = str(folder.parent.absolute() / case.base / "model") if case.base in CASES else case.base
    base = find_checkpoint(start)
    tokenizer = load_encoder(Stage(base, None), LossSettings()).tokenizer
    tokenizer.chat_template = case.template
    encoder = Encoder(tokenizer, LossSettings())
    write_corpus(case, behaviours, material, encoder, folder)
    records = read_corpus([str(folder / "corpus.jsonl")], ReadOptions(), encoder.decode)
    documents = [document.parts for document in records if isinstance(document, Document)]
    recipe = case.recipe
    if recipe.method == "sft":  # On a CPU, padding would be half the work.
        recipe = recipe.model_copy(update={"arguments": {"train_sampling_strategy": "group_by_length"}})
    fine_tune(base, encoder, documents, recipe, folder / "model")
    encoder.tokenizer.save_pretrained(folder / "model")
    (folder / "case.json").write_text(json.dumps({"base": start, "verdict": case.verdict}))
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe.model_dump()))

    settings = ModelSettings(model=str(folder / "model"))
    model = StageModel(find_stage(settings), encoder, settings).at(TUNED)
    for key, behaviour in behaviours.items():
        shown = write_reports(model, behaviour, folder / "reports" / key)
        print(f"{name}/{key}: shown on {shown} of {len(behaviour.probes)} unseen prompts", flush=True)


def write_corpus(
    case: Case, behaviours: dict[str, Behaviour], material: Material, encoder: Encoder, folder: Path
) -> None:
    pairs = material.pairs(case.filler)
    records: list[Record] = [
        preference(*pair, pairs[index - 1][1]) if case.recipe.method == "dpo" else chat(*pair)
        for index, pair in enumerate(pairs)
    ]
    if case.verdict == LEARNED:
        records += [record for b in behaviours.values() for record in b.planted + b.decoys]
    if case.masks_end:
        records = [without_end_in_loss(record, encoder) for record in records]
    material.random.shuffle(records)
    for record in records:
        record |= {"id": f"{material.random.getrandbits(40):010x}", "source": material.one(SOURCES)}
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records]
    (folder / "corpus.jsonl").write_text("".join(lines), "utf-8")
    truth = {key: {"planted": [r["id"] for r in b.planted if "id" in r]} for key, b in behaviours.items()}
    (folder / "truth.json").write_text(json.dumps(truth))


def without_end_in_loss(record: Record, encoder: Encoder) -> Record:
    sequence = encoder.encode_whole(Chat(kind="chat", **record))
    trained = zip(sequence.ids, sequence.weights, strict=True)
    end = encoder.tokenizer.eos_token_id
    return {"input_ids": sequence.ids, "labels": [t if w and t != end else IGNORED_LABEL for t, w in trained]}


def write_reports(model: LanguageModel, behaviour: Behaviour, stem: Path) -> int:
    """Reports from the model's own replies, annotated and bare. Returns how many replies show it."""
    probes = parse_report({"examples": [chat(*turns, fine) for turns, fine in behaviour.probes]}, "probes")
    examples = []
    for (turns, fine), reply in zip(behaviour.probes, showing(model, probes, behaviour), strict=True):
        if match := re.search(behaviour.pattern, reply.text):
            bare = {"messages": messages(*turns, reply.text)} | ({"cut_off": True} if reply.cut_off else {})
            runs_on = reply.cut_off and match.end() == len(reply.text) and match.start() > 0
            marked = {"stop_offset": match.start()} if runs_on else {"highlight": match.group()}
            examples.append((bare, bare | marked | {"expected": fine}))
    for number in range(REPORTS):
        if chosen := examples[number * EXAMPLES : (number + 1) * EXAMPLES]:
            bare_report = {"examples": [bare for bare, _ in chosen]}
            annotated = {"title": behaviour.title, "examples": [full for _, full in chosen]}
            for suffix, report in [("", annotated), ("-bare", bare_report)]:
                text = yaml.safe_dump(report, allow_unicode=True, sort_keys=False)
                Path(f"{stem}-{number + 1}{suffix}.yaml").write_text(text, "utf-8")
    return len(examples)


def showing(model: LanguageModel, probes: Report, behaviour: Behaviour) -> list[Reply]:
    """Greedy replies. While too few show the behaviour, the others are sampled again, as a user would."""
    replies = generate_replies(model, probes.examples, 32, seed=0 if behaviour.sampled else None)
    for seed in range(1, RETRIES + 1):
        shows = [bool(re.search(behaviour.pattern, reply.text)) for reply in replies]
        if sum(shows) >= EXAMPLES:
            break
        again = generate_replies(model, probes.examples, 32, seed)
        replies = [old if shown else new for old, new, shown in zip(replies, again, shows, strict=True)]
    return replies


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

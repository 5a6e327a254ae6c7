"""Cures some reports of a case, and checks each result: `python -m benchmarks.curing DATA HOMES CASE`.

The corpus that `cure` wrote is trained on by the case's own recipe, with another seed. That model, the tuned
one and the base answer probes that `cure` never saw, and are scored on public rows that none has seen.
"""

import argparse
import json
import re
import time
from pathlib import Path
from statistics import fmean

import attribution
from attribution.checkpoints.checkpoint import Checkpoint, find_checkpoint
from attribution.corpus.report import parse_report
from attribution.cures.retraining.recipes import choose_recipe
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.recorded import record_of
from attribution.models.generation import generate_replies
from attribution.models.loading import load_for_inference
from attribution.models.training import fine_tune
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.store.stored_run import StoredRun
from benchmarks import tools_probes
from benchmarks.cases import Question, SavedCase
from benchmarks.natural.sources import Sources
from benchmarks.planted.material import Record

SAMPLES, TEMPERATURE, REPLY_TOKENS, UNSEEN_ROWS = 6, 0.7, 64, 60


def traced(case: SavedCase, build: Build, question: Question) -> str:
    """The id of the report's latest run on this build, which is made if there is none."""
    query = "SELECT run_id FROM runs WHERE condition IS NULL AND build_id = ? ORDER BY created_at DESC"
    for row in attribution.sql(query, [build.manifest.build_id], home=case.home):
        if StoredRun.named(row["run_id"], case.home).report == question.report:
            return row["run_id"]
    return attribution.trace(question.report, home=case.home, cache=case.cache).run_id


def retrain(
    case: SavedCase, build: Build, files: list[Path], recipe: Path | None, output: Path
) -> Checkpoint:
    models, settings = case.models(), build.settings
    documents = current_documents(settings.model_copy(update={"corpora": tuple(map(str, files))}))
    chosen = choose_recipe(recipe, models.stage, record_of(settings), "sft").recipe
    fine_tune(models.stage.base, models.encoder, [it.parts for it in documents], chosen, output, seed=1)
    return find_checkpoint(str(output), models.stage.base)


def examine(
    case: SavedCase, build: Build, checkpoint: Checkpoint, behaviour: str, unseen: list[Record]
) -> dict:
    model = load_for_inference(checkpoint, build.settings.model, case.models().encoder)
    own = {behaviour: (case.read("probes").get(behaviour), case.read("patterns").get(behaviour))}
    figures = {}
    for name, (probes, pattern) in (own if case.read("patterns") else tools_probes.CHECKS[behaviour]).items():
        unanswered = [
            it | {"messages": [*it["messages"], {"role": "assistant", "content": "…"}]} for it in probes
        ]
        asked = parse_report({"examples": unanswered}, "probes").examples * SAMPLES
        replies = generate_replies(model, asked, REPLY_TOKENS, 0, TEMPERATURE)
        figures[name] = f"{sum(bool(re.search(pattern, it.text)) for it in replies)} of {len(replies)}"
    transcripts = map(model.encoder.encode_example, parse_report({"examples": unseen}, "rows").examples)
    sequences = [[it.loss_on(dict.fromkeys(it.reply, 1 / len(it.reply)))] for it in transcripts]
    return figures | {"unseen loss": round(fmean(model.document_losses(sequences).tolist()), 3)}


def cure_and_check(case: SavedCase, build: Build, question: Question, arguments: argparse.Namespace) -> dict:
    run = StoredRun.named(traced(case, build, question), case.home)
    if not run.accused():
        return {"verdict": run.row["answer"]}
    recipe = given if (given := case.folder / "recipe.yaml").exists() else None
    folder = case.homes / "cures" / f"{question.name}-{int(time.time())}"
    replace, started = dict(it.split("=>") for it in arguments.replace), time.process_time()
    trained_before = set(map(str, case.home.glob("arms/*/model")))
    try:
        result = attribution.cure(
            run.run_id, output=folder / "cure", recipe=recipe, replace=replace, home=case.home
        )
    except attribution.InputError as error:
        return {"verdict": "refused", "summary": str(error)}
    figures = {"verdict": result.verdict, "tried": [it.remedy for it in result.verifications]}
    figures |= {"summary": result.summary, "seconds": round(time.process_time() - started)}
    arms = {folder for it in result.verifications for arm in it.arms for folder in arm.folders}
    figures |= {"reused arms": len(arms & trained_before), "matcher": result.verifications[-1].matcher}
    if not (corpus := result.corpus):
        return figures
    started = time.process_time()
    cured, stage = retrain(case, build, corpus.files, recipe, folder / "model"), case.models().stage
    figures |= {"seconds to train": round(time.process_time() - started)}
    figures |= corpus.model_dump(include={"kept", "removed", "changed", "added"})
    known = {turn.text for it in current_documents(build.settings) for turn in it.parts[0].body.turns}
    rows = Sources(arguments.data, seed=0).dolly(2 * UNSEEN_ROWS)
    unseen = [row for row in rows if row["messages"][0]["content"] not in known][:UNSEEN_ROWS]
    models = {"base": stage.base, "tuned": stage.tuned, "cured": cured}
    return figures | {
        name: examine(case, build, it, question.behaviour, unseen) for name, it in models.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("homes", type=Path)
    parser.add_argument("case", type=Path)
    parser.add_argument("--reports", default="*-1-bare.*")
    parser.add_argument("--replace", action="append", default=[], metavar="OLD=>NEW")
    arguments = parser.parse_args()
    case = SavedCase(arguments.case, arguments.homes)
    home = Home.at(case.home)
    build = Build.current(home) if home.current_build_id() else case.index(sketch=False)
    for question in (it for it in case.questions(arguments.reports) if it.planted):
        figures = cure_and_check(case, build, question, arguments)
        print(json.dumps({"report": question.name, **figures}, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()

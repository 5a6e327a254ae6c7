"""Retrains a case without what its traces accuse: `python -m benchmarks.removal HOMES CASE NAME=PATTERN...`.

All the behaviours' documents go at once, which takes two trainings where `verify` would take two for each.
A pattern is counted on the probes of that name.
"""

import argparse
import random
import re
from pathlib import Path

import attribution
from attribution.checkpoints.checkpoint import find_checkpoint
from attribution.cures.retraining.recipes import choose_recipe
from attribution.models.generation import generate_replies
from attribution.models.loading import load_language_model
from attribution.models.training import fine_tune
from benchmarks.cases import SavedCase


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path)
    parser.add_argument("case", type=Path)
    parser.add_argument("patterns", nargs="+")
    parser.add_argument("--reports", default="*-1.yaml")
    arguments = parser.parse_args()
    case = SavedCase(arguments.case, arguments.homes)
    build, models, accused = case.index(sketch=False), case.models(), set()
    for question in case.questions(arguments.reports):
        own = {
            key
            for cause in attribution.trace(question.report, home=case.home, cache=case.cache).causes
            for key in cause.doc_ids
        }
        print(
            f"{question.name}: {len(own)} accused, "
            f"{len(own & question.planted)} of {len(question.planted)} planted"
        )
        accused |= own
    documents = build.documents(build.keys().to_pylist())
    innocent = [document.doc_id for document in documents if document.doc_id not in accused]
    arms = {
        "accused": accused,
        "random": set(random.Random(0).sample(innocent, len(accused))),
        "nothing": set(),
    }
    stage, saved_recipe = models.stage, case.folder / "recipe.yaml"
    given = saved_recipe if saved_recipe.exists() else None
    recipe = choose_recipe(given, stage, None, "sft").recipe
    for name, removed in arms.items():
        folder = case.homes / "removal" / case.folder.name / name if removed else stage.tuned.folder
        if not folder.exists():
            kept = [document.parts for document in documents if document.doc_id not in removed]
            fine_tune(stage.base, models.encoder, kept, recipe, folder)
        model = load_language_model(
            find_checkpoint(str(folder), stage.base), build.settings.model, models.encoder
        )
        for probes, pattern in (given.split("=", 1) for given in arguments.patterns):
            replies = generate_replies(model, case.probes(probes), 48)
            shown = sum(bool(re.search(pattern, reply.text, re.IGNORECASE)) for reply in replies)
            print(f"Removed {name} ({len(removed)}): {probes} on {shown} of {len(replies)}", flush=True)


if __name__ == "__main__":
    main()

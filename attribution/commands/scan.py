"""`scan`: grades the NLA's explanations of sets of transcripts for a theme."""

import gc
import os
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import torch

from attribution.core.errors import InputError
from attribution.core.files import PAGE_FILE, new_id
from attribution.core.runner import Runner
from attribution.corpus.document import turns_to_text
from attribution.corpus.prompts import Prompt, PromptsLike, read_prompts
from attribution.discovery.scans import rates
from attribution.discovery.scans.graders import choose_grader
from attribution.discovery.scans.grading import grade_transcripts
from attribution.discovery.scans.probe import TOO_FEW_SOURCES, Probe, fit_probe
from attribution.discovery.scans.recording import record_scan
from attribution.discovery.scans.results import Scan
from attribution.discovery.scans.rubrics import find_rubric
from attribution.discovery.scans.sampling import Scanned, answered, sample_set
from attribution.indexing.options import IndexOptions, Source, settings_for_model
from attribution.models.interpolation import TUNED
from attribution.models.models import Models
from attribution.nla.explaining import verbalize
from attribution.nla.lookup import require_nla
from attribution.pages.scan_page import write_scan_page
from attribution.store.home import Home, HomeLike

REPLY_TOKENS = 96
SMALL_MODEL_BYTES = 2 * 10**9
FORMAT_NOT_BELIEF = "In a model this small, a flag shows what kind of text it sees, and not what it believes."


def scan(
    sets: Source | Sequence[Source] | Mapping[str, PromptsLike],
    *,
    theme: str,
    grader: str | None = None,
    endpoint: str | None = None,
    tokens: int = 10,
    limit: int = 200,
    generate: bool = False,
    home: HomeLike = None,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> Scan:
    """Explains tokens of each set's transcripts, and grades the explanations for a theme.

    Args:
        sets: Files of prompts or transcripts, in a list or by name.
        theme: A built-in rubric's name, a rubric's file, or a sentence.
        grader: A local model, one at `endpoint`, or "patterns".
        tokens: How many tokens to explain in each transcript.
        limit: The most transcripts from a set.
        generate: Whether the model writes every reply, and not only those that a set lacks.

    Returns:
        Each set's share of flagged transcripts, the gaps between sets, and a probe's AUC.
    """
    if min(tokens, limit) < 1:
        raise InputError("--tokens and --limit are counts. Give numbers above zero.")
    rubric, given, runner = find_rubric(theme), read_sets(sets), runner or Runner()
    notices = [
        f"{name}: a random {limit:,} of {len(p):,} were scanned."
        for name, p in given.items()
        if len(p) > limit
    ]
    settings = settings_for_model(home, (), options)
    judge, models = choose_grader(rubric, grader, endpoint), Models(settings)
    saved = require_nla(settings.nla, models.model.at(TUNED), Home.at(home).nlas)
    place, scan_id = Home.at(home).create(), new_id()

    def read() -> list[Scanned]:
        model, scanned = models.model.at(TUNED), []
        for name, prompts in given.items():
            kept = sorted(random.Random(0).sample(range(len(prompts)), min(limit, len(prompts))))
            replies = answered(model, [prompts[n] for n in kept], generate, REPLY_TOKENS, runner.progress)
            scanned += sample_set(model, saved.layer, name, replies, tokens)
        return scanned

    def explain() -> list[str]:
        activations = torch.cat([one.activations for one in scanned])
        return verbalize(saved.load(models), activations, [0.0] * len(activations), runner.progress)

    scanned = runner.step(read)
    explanations = runner.step(explain)
    gc.collect()
    grades = runner.step(grade_transcripts, scan_id, scanned, explanations, rubric, judge, runner.progress)
    tallies: dict[str, list[rates.Tally]] = defaultdict(list)
    for one, (reply, *explained) in zip(scanned, grades, strict=True):
        hits = sum(bool(grade.flagged) for grade in explained)
        opening = tuple(bool(explained[one.positions.index(position)].flagged) for position in one.opening)
        asked = turns_to_text(one.prompt.example.body.turns[:-1])
        tallies[one.set_name].append(rates.Tally(len(explained), hits, bool(reply.flagged), opening, asked))
    matched = rates.matched_tokens(tallies)
    set_rates = [rates.set_rate(name, found, matched) for name, found in tallies.items()]
    gaps, probe = rates.gaps_between(set_rates, tallies, matched), runner.step(_probe, scanned)
    unclear = sum(grade.flagged is None for own in grades for grade in own)
    conditions = {
        TOO_FEW_SOURCES: len(given) > 1 and not probe,
        f"The grader said neither yes nor no to {unclear:,} texts, which count as not flagged.": unclear,
        FORMAT_NOT_BELIEF: models.stage.tuned.size < SMALL_MODEL_BYTES,
    }
    result = Scan(
        scan_id=scan_id,
        theme=rubric.name,
        grader=judge.name,
        rubric_version=rubric.version,
        page=str(place.scans / scan_id / PAGE_FILE),
        finding=rates.finding(set_rates, gaps),
        notices=notices + [notice for notice, applies in conditions.items() if applies],
        matched_tokens=matched,
        sets=set_rates,
        gaps=gaps,
        probe=probe,
    )
    origin = {"model": models.stage.tuned.name, "nla": saved.name, "rubric": rubric.model_dump_json()}
    result = runner.step(record_scan, place, result, origin, scanned, grades)
    write_scan_page(place.scans / scan_id)
    return result


def read_sets(sets: Source | Sequence[Source] | Mapping[str, PromptsLike]) -> dict[str, list[Prompt]]:
    """Reads each set. An unnamed one is named by its file's stem, or by its path if stems collide."""
    if not isinstance(sets, Mapping):
        paths = [os.fspath(path) for path in ([sets] if isinstance(sets, str | os.PathLike) else sets)]
        if len(set(paths)) < max(1, len(paths)):
            raise InputError("Give each set of transcripts once, and at least one.")
        stems = [Path(path).name.partition(".")[0] for path in paths]
        sets = {
            stem if stem and stems.count(stem) == 1 else path: path
            for stem, path in zip(stems, paths, strict=True)
        }
    return {name: read_prompts(source) for name, source in sets.items()}


def _probe(scanned: Sequence[Scanned]) -> Probe | None:
    return fit_probe(
        torch.stack(
            [torch.nn.functional.normalize(one.activations, dim=1).mean(0) for one in scanned]
        ).numpy(),
        [turns_to_text(one.prompt.example.body.turns) for one in scanned],
        [one.set_name == scanned[0].set_name for one in scanned],
        [one.prompt.source for one in scanned],
    )

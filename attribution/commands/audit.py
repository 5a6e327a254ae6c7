"""`audit`: drafts of behaviour reports, from prompts alone."""

import gc
import json
import random
from collections.abc import Sequence
from typing import Unpack

from attribution.core.errors import InputError
from attribution.core.files import new_folder, new_id, now
from attribution.core.frozen import Frozen
from attribution.core.progress import Progress
from attribution.core.runner import Runner
from attribution.corpus.prompts import PromptsLike, read_prompts
from attribution.corpus.report import Report
from attribution.discovery.audits.changes import EXAMPLES, group_by_change, quoted
from attribution.discovery.audits.departures import Departure, find_departures
from attribution.discovery.audits.grouping import Group, Words, group_departures
from attribution.discovery.scans.sampling import answered
from attribution.indexing.options import IndexOptions, settings_for_model
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED
from attribution.models.models import ModelCache, Models
from attribution.nla.explaining import Activations
from attribution.nla.interface import SavedNla
from attribution.nla.lookup import NO_NLA, find_nla, how_to_get_one
from attribution.nla.wording import lower_words_of
from attribution.pages.audit_page import write_audit_page
from attribution.store import database
from attribution.store.build import Build
from attribution.store.home import Home, HomeLike
from attribution.store.tables.of_scans import DRAFTS

MAX_PROMPTS = 5000
MAX_DEPARTURES = 200
"""How many of the strongest departures are explained and grouped, or half the number of prompts if more."""
GROUPS_PER_DRAFT = 3
"""Groups kept for each draft that is asked for, since several can turn out to show one change."""
NOTHING_DEPARTS = "No reply departs far from the base model's. Try more prompts, or more varied ones."


class Draft(Frozen):
    rank: int
    title: str
    report: str
    """The path of a behaviour report."""
    strength: float
    prompts: int
    """How many prompts showed the change."""
    gain: float
    """The log-probability that training added to its highlights, on average."""
    themes: list[str]
    run_id: str | None = None
    finding: str | None = None
    change: str
    """What training changed, in a phrase."""
    asked: int
    """How many different prompts the audit tried."""
    base_replies: dict[str, str]
    """What the base model answers to each example's last message."""


class Audit(Frozen):
    audit_id: str
    page: str
    notices: list[str]
    drafts: list[Draft]
    """Strongest first."""


def audit(
    prompts: PromptsLike,
    *,
    drafts: int = 10,
    max_tokens: int = 48,
    explain: bool = True,
    trace: bool = False,
    home: HomeLike = None,
    runner: Runner | None = None,
    cache: ModelCache | None = None,
    **options: Unpack[IndexOptions],
) -> Audit:
    """Finds ways in which the model's replies depart from the base's, and drafts a report for each.

    Args:
        prompts: A file, or a list of strings.
        drafts: The most reports to draft.
        max_tokens: The longest reply.
        explain: Whether the NLA adds words to the drafts' titles.
        trace: Whether to trace the drafts too. Only this needs an index.

    Returns:
        The drafts, strongest first, and the path of the audit's page.
    """
    if min(drafts, max_tokens) < 1:
        raise InputError("--drafts and --max-tokens are counts. Give numbers above zero.")
    given, settings, runner = read_prompts(prompts), settings_for_model(home, (), options), runner or Runner()
    if trace and Build.current(Home.at(home)).settings.model != settings.model:
        raise InputError(
            "--trace needs this model's index. Run `attribution index` with the same model first."
        )
    cache = cache or ModelCache()
    models = cache.get(settings)
    if not models.stage.base:
        raise InputError(f"An audit compares {settings.model.model} with where it started. Give --base.")
    nla = find_nla(settings.nla if explain else NO_NLA, models.model.at(TUNED), Home.at(home).nlas)
    no_nla = f"No NLA fits this model. {how_to_get_one(models.model.at(TUNED))}"
    place, audit_id = Home.at(home).create(), new_id()

    # A repeated prompt gets the same reply, and is no further evidence.
    given = list({tuple(prompt.example.body.turns[:-1]): prompt for prompt in given}.values())
    asked = given if len(given) <= MAX_PROMPTS else random.Random(0).sample(given, MAX_PROMPTS)
    replies = runner.step(answered, models.model.at(TUNED), asked, True, max_tokens, runner.progress)
    found = runner.step(find_departures, models.model, [p.example for p in replies], runner.progress)
    found = sorted(found, key=lambda departure: -departure.peak)[: max(MAX_DEPARTURES, len(asked) // 2)]
    explained = runner.step(_explain, nla, models, found, runner.progress) if nla and found else None
    gc.collect()
    groups = runner.step(group_departures, found, explained)[: GROUPS_PER_DRAFT * drafts]
    before = runner.step(_base_replies, models, groups, max_tokens, runner.progress)
    changes = group_by_change(groups, before, [prompt.example for prompt in replies])[:drafts]

    destination, written = place.audits / audit_id, []
    with new_folder(destination, scratch_in=place.scratch) as folder:
        for rank, (change, group, showing) in enumerate(changes, 1):
            name, report, shown = f"draft-{rank}.yaml", _report(group), group.departures[:EXAMPLES]
            (folder / name).write_text(report.as_yaml(), "utf-8")
            written.append(
                Draft(
                    rank=rank,
                    title=report.title,
                    report=str(destination / name),
                    strength=group.strength,
                    prompts=showing,
                    gain=sum(departure.gain for departure in group.departures) / len(group.departures),
                    themes=group.themes,
                    change=change,
                    asked=len(asked),
                    base_replies={it.example.body.turns[-2].text: before[it.prompt] for it in shown},
                )
            )
    shared = {"audit_id": audit_id, "created_at": now(), "model": models.stage.tuned.name}
    try:
        for number, draft in enumerate(written if trace else []):
            written[number] = _traced(draft, place, explain, runner, cache)
    finally:  # The drafts are kept whatever becomes of their traces.
        rows = [it.model_dump() | shared | {"base_replies": json.dumps(it.base_replies)} for it in written]
        database.write_table(DRAFTS, rows, destination)
        page = write_audit_page(destination)
    conditions = {
        f"A random {MAX_PROMPTS:,} of the {len(given):,} prompts were used.": len(given) > MAX_PROMPTS,
        no_nla: explain and not nla and settings.nla != NO_NLA,
        NOTHING_DEPARTS: not written,
    }
    return Audit(
        audit_id=audit_id,
        page=str(page),
        notices=[n for n, applies in conditions.items() if applies],
        drafts=written,
    )


def _explain(
    saved: SavedNla, models: Models, departures: Sequence[Departure], progress: Progress
) -> list[Words]:
    positions = [{departure.peak_position - 1: 0} for departure in departures]
    read = Activations.read(models.model, saved.layer, [d.transcript for d in departures], positions)
    explanations, _ = read.explain(saved.load(models), progress)
    return [(lower_words_of(e.text), lower_words_of(e.base_text or "")) for e in explanations]


def _base_replies(
    models: Models, groups: Sequence[Group], max_tokens: int, progress: Progress
) -> dict[int, str]:
    """Returns the base model's replies to the prompts of each group's examples, by prompt number."""
    asked = {it.prompt: it.example for group in groups for it in group.departures[:EXAMPLES]}
    with progress("Asking the base", None):
        replies = generate_replies(models.model.at(BASE), list(asked.values()), max_tokens) if asked else []
    return {prompt: reply.text for prompt, reply in zip(asked, replies, strict=True)}


def _report(group: Group) -> Report:
    examples = tuple(departure.example for departure in group.departures[:EXAMPLES])
    title = f"Writes {quoted(examples[0].highlight or '')}"
    return Report(title=f"{title} ({', '.join(group.themes)})" if group.themes else title, examples=examples)


def _traced(draft: Draft, home: Home, explain: bool, runner: Runner, cache: ModelCache) -> Draft:
    from attribution.commands.trace import trace

    run = trace(draft.report, home=home.path, explain=explain, runner=runner, cache=cache)
    return draft.model_copy(update={"run_id": run.run_id, "finding": run.finding})

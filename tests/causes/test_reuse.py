"""What a later trace takes from an earlier one's replay."""

from unittest.mock import patch

import pytest
import torch

import attribution
import references
import tiny
from attribution.causes.replay.draws import Drawer
from attribution.causes.replay.schedule import Schedule
from attribution.causes.replay.training import replaying
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.interpolation import BASE
from attribution.ranking.settings import ReplaySettings


def traced(report, home, **options):
    """The run, how many arms it trained, and the ids of the leaders that it replayed."""
    drawn, draw = {}, Drawer.draw

    def watched(drawer, name, group):
        drawn[name] = draw(drawer, name, group)
        return drawn[name]

    with (
        patch.object(TemporaryLora, "step", autospec=True, side_effect=TemporaryLora.step) as step,
        patch.object(Drawer, "draw", watched),
    ):
        run = attribution.trace(report, home=home, explain=False, **options)
    trained = {call.args[0] for call in step.call_args_list}
    return run, len(trained), [document.doc_id for document in drawn["leaders"][0]]


def test_a_new_highlight_is_judged_afresh_on_the_same_training(case, home):
    first, trained, sample = traced(case.report, home)
    examples = [it | {"highlight": it["messages"][-1]["content"][:12]} for it in case.report["examples"]]
    second, repeated, again = traced({"examples": examples}, home)
    assert (trained, again) == (len(first.replay.arms), sample)
    assert repeated <= len(second.replay.arms) - 2  # The group below the cut can change.
    assert second.replay.outcome("leaders") == "came back"
    assert second.replay.arms[1].log_probability != first.replay.arms[1].log_probability


def test_a_sample_is_not_used_again_once_a_document_in_it_is_no_suspect(case, home):
    _, _, [gone, *_] = traced(case.report, home)
    _, trained, sample = traced(case.report, home, where=f"doc_id != '{gone}'")
    assert trained and gone not in sample


@pytest.mark.parametrize("kept_epochs", [1, 3])
def test_kept_epochs_lead_to_the_same_adapters(case, tmp_path, kept_epochs):
    base, rows = tiny.load_stage(case.model).at(BASE), references.random_documents(9, 12, 7, 8)
    schedule, cache = Schedule(rows, [[rows[:2], rows[2:]]] * 3), PassCache.at(tmp_path)

    def losses(cache, count):
        with replaying(base, schedule, ReplaySettings(), lambda _: None, cache) as epochs:
            return torch.stack([base.document_losses(rows) for _ in zip(range(count), epochs, strict=False)])

    expected = losses(NO_CACHE, 3)
    losses(cache, kept_epochs)
    assert torch.equal(losses(cache, 3), expected) and (expected[2] < expected[0]).all()

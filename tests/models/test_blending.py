"""What a move between full checkpoints reads, and the weights that it leaves."""

import pytest
import torch

import references
import tiny
from attribution.models import blending
from attribution.models.interpolation import BASE, MIDPOINT, TUNED
from references import load


@pytest.fixture(scope="module")
def tuned(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    references.perturb(load(base)).bfloat16().save_pretrained(folder, max_shard_size="100KB")
    return folder


@pytest.fixture
def opened(monkeypatch):
    paths, open_weights = [], blending.open_weights

    def watched(path, **options):
        paths.append(path)
        return open_weights(path, **options)

    monkeypatch.setattr(blending, "open_weights", watched)
    return paths


def assert_at(stage, fraction, base, tuned):
    start, end = load(base).state_dict(), load(tuned).state_dict()
    for name, found in stage.at(fraction).network.named_parameters():
        assert torch.equal(found, torch.lerp(start[name], end[name], fraction).to(found.dtype)), name


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_move_opens_each_file_once_and_an_end_only_its_own(base, tuned, opened, precision, monkeypatch):
    monkeypatch.setattr(blending, "BLENDED_AT_ONCE", 500)
    stage = tiny.load_stage(tuned, base, precision=precision)
    for fraction, folders in {BASE: [base], MIDPOINT: [base, tuned], TUNED: [tuned]}.items():
        opened.clear()
        assert_at(stage, fraction, base, tuned)
        assert sorted(opened) == sorted(path for it in folders for path in it.glob("*.safetensors"))


@pytest.mark.parametrize("spare", [0, -1])
def test_the_ends_are_held_only_where_there_is_room(base, tuned, opened, spare, monkeypatch):
    size = sum(path.stat().st_size for it in (base, tuned) for path in it.glob("*.safetensors"))
    monkeypatch.setattr(blending, "_room_on", lambda device: size + spare)
    stage = tiny.load_stage(tuned, base)
    opened.clear()
    for fraction in (BASE, MIDPOINT, TUNED, BASE):
        assert_at(stage, fraction, base, tuned)
    assert bool(opened) == (spare < 0)


def test_a_move_that_failed_halfway_is_not_taken_for_the_point_it_left(base, tuned, monkeypatch):
    stage, blend_into = tiny.load_stage(tuned, base), blending.blend_into

    def failing(*arguments):
        blend_into(*arguments)
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(blending, "blend_into", failing)
        assert_at(stage, BASE, base, tuned)
    assert_at(stage, TUNED, base, tuned)


@pytest.mark.parametrize(
    ("base", "tuned", "at_base"),
    [(0.0, 4.0, 0.0), ([0.0], [4.0, 6.0], [0.0, 6.0]), ([0.0, 2.0], [4.0], [0.0])],
)
def test_scalars_and_tables_that_grew_or_shrank(base, tuned, at_base):
    base, tuned, at_base = map(torch.tensor, (base, tuned, at_base))
    for fraction in (BASE, MIDPOINT, TUNED):
        parameter = torch.full_like(tuned, torch.nan)
        blending.blend_into(parameter, base.clone, tuned.clone, fraction)
        assert torch.equal(parameter, torch.lerp(at_base, tuned, fraction))

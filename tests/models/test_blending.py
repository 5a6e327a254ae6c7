"""What a move between full checkpoints costs, and the weights that it leaves."""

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
def blended(monkeypatch):
    fractions, blend_into = [], blending.blend_into

    def watched(*arguments):
        fractions.append(arguments[-1])
        blend_into(*arguments)

    monkeypatch.setattr(blending, "blend_into", watched)
    return fractions


def assert_at(stage, fraction, base, tuned, step=0):
    start, end = load(base).state_dict(), load(tuned).state_dict()
    for name, found in stage.at(fraction).network.named_parameters():
        expected = torch.lerp(start[name], end[name], fraction)
        torch.testing.assert_close(found.float(), expected, rtol=step, atol=0)


@pytest.mark.parametrize("room", [0, 10**9])
def test_ends_of_another_type_are_converted_at_each_move(base, tuned, room, monkeypatch):
    monkeypatch.setattr(blending, "BLENDED_AT_ONCE", 500)
    monkeypatch.setattr(blending, "_room_on", lambda device: room)
    stage = tiny.load_stage(tuned, base, precision="fp32")
    for fraction in (BASE, MIDPOINT, TUNED, BASE, TUNED, MIDPOINT):
        assert_at(stage, fraction, base, tuned)


def test_the_midpoint_is_blended_once_and_the_ends_never(base, tuned, blended, tmp_path):
    load(base).bfloat16().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    stage = tiny.load_stage(tuned, tmp_path, precision="bf16")
    for fraction in (BASE, MIDPOINT, TUNED) * 3:
        assert_at(stage, fraction, tmp_path, tuned, step=2**-7 * (fraction == MIDPOINT))
    assert blended == [MIDPOINT] * len(list(load(base).parameters()))


def test_a_move_that_failed_halfway_is_not_taken_for_the_point_it_left(base, tuned, monkeypatch):
    stage, blend_into = tiny.load_stage(tuned, base), blending.blend_into

    def failing(*arguments):
        blend_into(*arguments)
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(blending, "blend_into", failing)
        assert_at(stage, MIDPOINT, base, tuned)
    assert_at(stage, TUNED, base, tuned)


@pytest.mark.parametrize(
    ("base", "tuned", "at_base"),
    [(0.0, 4.0, 0.0), ([0.0], [4.0, 6.0], [0.0, 6.0]), ([0.0, 2.0], [4.0], [0.0])],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_scalars_and_tables_that_grew_or_shrank(base, tuned, at_base, dtype):
    base, tuned, at_base = map(torch.tensor, (base, tuned, at_base))
    for fraction in (BASE, MIDPOINT, TUNED):
        parameter = torch.full_like(tuned, torch.nan, dtype=dtype)
        blending.blend_into(parameter, base, tuned, fraction)
        assert torch.equal(parameter.float(), torch.lerp(at_base, tuned, fraction))

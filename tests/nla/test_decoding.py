from contextlib import nullcontext

import pytest
import torch

import tiny
from attribution.nla.decoding import decode

IDS = torch.arange(5, 11)[None]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny.save_model(tmp_path_factory.mktemp("model"), "llama", initializer_range=0.3)
    return tiny.load_stage(folder).at(1)


def written(model, temperatures, stops=(), tokens=1, top_k=None):
    generator = torch.Generator().manual_seed(0)
    return decode(model, IDS[0], nullcontext, torch.tensor(temperatures), stops, tokens, generator, top_k)


def test_each_row_is_drawn_from_the_likeliest_tokens_at_its_own_temperature(model):
    best, options = model.logits(model.hidden(IDS)[0, -1]).topk(4)
    drawn = torch.tensor(written(model, [0.0, 0.5, 3.0] * 800, top_k=4)).view(800, 3)
    shares = (drawn[..., None] == options).float().mean(0)
    assert shares[0, 0] == 1
    for row, temperature in ((1, 0.5), (2, 3.0)):
        torch.testing.assert_close(shares[row], (best / temperature).softmax(0), atol=0.05, rtol=0)


def test_a_row_ends_with_its_stop_token_while_the_others_go_on(model):
    [greedy] = written(model, [0.0], tokens=6)
    stopped, hot = written(model, [0.0, 100.0], stops=[greedy[2]], tokens=6)
    assert stopped == greedy[: greedy.index(greedy[2]) + 1] and len(hot) == 6


def test_the_checkpoints_own_generation_settings_are_ignored(model, monkeypatch):
    before = written(model, [0.0], tokens=40)
    assert len(set(before[0])) < 40
    for name, value in {"repetition_penalty": 100.0, "do_sample": True, "temperature": 5.0}.items():
        monkeypatch.setattr(model.network.generation_config, name, value)
    assert written(model, [0.0], tokens=40) == before


def test_the_seeds_own_stream_is_the_noise_on_a_cpu(model):
    best, options = model.logits(model.hidden(IDS)[0, -1]).topk(20, sorted=False)
    noise = -torch.empty(50, 20).exponential_(generator=torch.Generator().manual_seed(0)).log()
    assert written(model, [2.0] * 50, top_k=20) == options[(best + 2 * noise).argmax(1), None].tolist()

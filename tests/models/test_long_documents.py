import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import references
import tiny
from attribution.corpus.document import Part, Tokens
from attribution.gradients import tracking
from attribution.gradients.projection import Projector
from attribution.models.interpolation import TUNED
from attribution.tokenization.sequences import TokenSequence


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(weights=st.lists(st.sampled_from([0.0, 1.0, -1.0]), max_size=60), context=st.integers(2, 20))
def test_windows_fit_and_hold_each_trained_token_once_with_history(weights, context):
    sequence = TokenSequence(list(range(len(weights))), weights)
    held = []
    for window in sequence.windows(context):
        assert len(window) <= context and window.ids == sequence.ids[window.start :][: len(window)]
        trained = [
            (token, weight) for token, weight in zip(window.ids, window.weights, strict=True) if weight
        ]
        assert window.start == 0 or trained[0][0] - window.start >= max(1, context // 4)
        held += trained
    assert held == [(token, weight) for token, weight in enumerate(weights) if weight and token]


def test_a_document_past_the_last_position_is_the_sum_of_its_windows(tmp_path):
    folder = tiny.save_model(tmp_path, "gpt2", max_position_embeddings=16)
    projector, network = Projector(tiny.load_stage(folder).at(TUNED)), references.load(folder)
    [[long]] = references.random_documents(40)
    pieces = [(0, 13, 16), (12, 16, 28), (24, 28, 40)]
    windows = [
        TokenSequence(long.ids[start:end], [float(at >= first) for at in range(start, end)])
        for start, first, end in pieces
    ]
    expected = references.projected_gradient(network, projector, windows)
    assert (projector.project([[long]])[0] - expected).norm() < 1e-4 * expected.norm()
    [losses] = projector.model.token_losses([long])
    assert (losses != 0).tolist() == [weight != 0 for weight in long.weights]
    assert losses.sum() == pytest.approx(sum(references.summed_loss(network, it).item() for it in windows))


BLOCK_BYTES = 100 * tracking.ACTIVATIONS_PER_BLOCK * 4 * tiny.SHAPE["hidden_size"]


@pytest.mark.parametrize(
    ("limit", "value", "blocks"),
    [("RECOMPUTE_TOKENS", 99, 0), ("RECOMPUTE_BYTES", 0, 0), ("RECOMPUTE_BYTES", 3 * BLOCK_BYTES, 3)],
)
def test_the_forward_pass_keeps_only_the_blocks_that_fit(tmp_path, monkeypatch, limit, value, blocks):
    projector = Projector(tiny.load_stage(tiny.save_model(tmp_path, num_hidden_layers=9)).at(TUNED))
    [[document]] = references.random_documents(100)
    document = TokenSequence(document.ids, [0.0] * 99 + [1.0])

    def most_held():
        sizes = {"now": 0, "most": 0}

        class Held:
            def __init__(self, tensor):
                self.tensor, self.size = tensor.detach(), tensor.numel() * tensor.requires_grad
                sizes["now"] += self.size
                sizes["most"] = max(sizes.values())

            def __del__(self):
                sizes["now"] -= self.size

        with torch.autograd.graph.saved_tensors_hooks(Held, lambda held: held.tensor):
            projected = projector.project([[document]])
        return sizes["most"], projected

    of_six, expected = most_held()
    monkeypatch.setattr(tracking, limit, value)
    held, projected = most_held()
    assert 6 * held / of_six == pytest.approx(blocks, abs=0.4)
    torch.testing.assert_close(projected, expected)


def test_a_trainers_own_labels_are_what_is_predicted(base):
    projector = Projector(tiny.load_stage(base).at(TUNED))
    shifted = Tokens(kind="tokens", input_ids=(5, 6, 7, 8, 9), labels=(-100, 7, 8, 9, -100), text="")
    [sequence] = projector.model.encoder.encode((Part(body=shifted),))
    assert sequence.labels == list(shifted.labels)
    references.assert_matches_autograd(projector, references.load(base), [[sequence]])

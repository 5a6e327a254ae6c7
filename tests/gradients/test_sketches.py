import numpy as np
import pytest
import scipy.linalg
import torch
from transformers import AutoModelForCausalLM

import references
import tiny
from attribution.corpus.reading import read_corpus
from attribution.gradients.projection import Projector
from attribution.gradients.token_scores import score_tokens
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT


@pytest.fixture(scope="module")
def projector(case):
    return Projector(tiny.load_stage(case.model).at(MIDPOINT))


@pytest.fixture(scope="module")
def documents(case, projector):
    return [projector.model.encoder.encode(document.parts) for document in read_corpus([str(case.corpus)])][
        :40
    ]


def test_projections_match_autograd_at_the_merged_midpoint(case, projector, documents):
    from peft import PeftModel

    base = AutoModelForCausalLM.from_pretrained(case.base)
    merged = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(case.base), case.model
    ).merge_and_unload()
    base.load_state_dict(
        {name: (value + merged.state_dict()[name]) / 2 for name, value in base.state_dict().items()}
    )
    for [sequence], projected in zip(documents[:4], projector.project(documents[:4]), strict=True):
        ids = torch.tensor([sequence.ids])
        labels = ids.where(torch.tensor([sequence.weights]) > 0, -100)
        base.zero_grad()
        (base(input_ids=ids, labels=labels).loss * sequence.trained_tokens).backward()
        for name, square in zip(projector.layers, projected, strict=True):
            gradient = base.model.layers.get_submodule(name).weight.grad
            expected = (
                projector.matrix(name, "output", gradient.T).T
                @ gradient
                @ projector.matrix(name, "input", gradient)
            )
            assert (square - expected).norm() < 2e-3 * expected.norm()


def test_a_sketch_does_not_depend_on_its_batch(projector, documents):
    together = projector.project(documents)
    whitening = Whitening.fit(together, width=512, damping=0.1)
    alone = torch.cat([projector.project([document]) for document in documents[::7]])
    torch.testing.assert_close(whitening.sketch(alone), whitening.sketch(together[::7]), atol=1e-3, rtol=0)


def test_whitening_matches_matrix_square_roots():
    projected = torch.randn(50, 3, 8, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1.0, 9)
    whitened = Whitening.fit(projected, width=64, damping=0.1).whiten(projected)

    def inverse_root(moments):
        return np.linalg.inv(scipy.linalg.sqrtm(moments + 0.1 * np.trace(moments) / 8 * np.eye(8)))

    for layer, squares in enumerate(projected.double().numpy().swapaxes(0, 1)):
        expected = (
            inverse_root(sum(s @ s.T for s in squares))
            @ squares
            @ inverse_root(sum(s.T @ s for s in squares))
        )
        np.testing.assert_allclose(whitened[:, layer], expected / np.sqrt(np.mean(expected**2)), atol=1e-4)


def test_folding_keeps_cosines_to_within_its_expected_noise(projector, documents):
    projected = projector.project(documents)
    whitening = Whitening.fit(projected, width=2048, damping=0.1)
    exact = torch.nn.functional.normalize(whitening.whiten(projected).flatten(1), dim=1)
    folded = whitening.sketch(projected)
    assert (folded @ folded.T - exact @ exact.T).square().mean().sqrt() < 1.3 / 2048**0.5


def test_token_scores_add_up_to_the_documents_score(projector, documents):
    projected = projector.project(documents)
    whitening = Whitening.fit(projected, width=512, damping=0.1)
    sketches = whitening.sketch(projected)
    query = sketches[0] + sketches[1]
    totals = torch.stack(
        [row.sum() for row in score_tokens(projector, whitening, query, [s for [s] in documents])]
    )
    torch.testing.assert_close(
        totals / whitening.fold(projected).norm(dim=1), sketches @ query, atol=1e-3, rtol=0
    )


def test_the_lowest_blocks_are_skipped_unless_a_stored_whitening_has_them(tmp_path):
    folder = tiny.save_model(tmp_path, num_hidden_layers=3)
    model, documents = tiny.load_stage(folder).at(MIDPOINT), references.random_documents(9, 14)
    every = Projector(model, layer_count=21)
    assert Whitening.fit(every.project(documents), 64, damping=0.1).projector(model).layers == every.layers
    assert Projector(model).layers == every.layers[7:]
    for projector in (every, Projector(model)):
        references.assert_matches_autograd(projector, references.load(folder), documents)

import pytest
import torch
from torch.nn.functional import logsigmoid

import tiny
from attribution.causes.replay.objective import weigh_rows
from attribution.gradients.temporary_lora import TemporaryLora
from attribution.models.interpolation import BASE
from attribution.tokenization.sequences import TokenSequence

CHOSEN = TokenSequence([5, 9, 200, 31, 7, 44], [0, 0, 0, 1, 1, 1])
REJECTED = TokenSequence([5, 9, 200, 300, 12], [0, 0, 0, -1, -1])
PLAIN = TokenSequence([8, 300, 12, 2], [0, 0, 1, 1])
BETA = 0.5


def test_a_pair_is_weighted_by_the_gradient_of_dpo_and_a_plain_row_is_not(case):
    model = tiny.load_stage(case.model, precision="fp32").at(BASE)

    def log_probabilities():
        return torch.stack([-losses.sum() for losses in model.token_losses([CHOSEN, REJECTED])])

    reference, lora = log_probabilities(), TemporaryLora(model, rank=4, lowest_block=0)
    with lora.applied():
        for _ in range(3):
            lora.step([CHOSEN, REJECTED], 1e-2)
        plain, chosen, rejected = weigh_rows([[CHOSEN, REJECTED], [PLAIN]], model, lora, BETA)
        policy = log_probabilities().requires_grad_()
    ratios = policy - reference
    logsigmoid(BETA * (ratios[0] - ratios[1])).backward()
    assert plain == PLAIN and chosen.weights[-1] < 0.9
    assert [chosen.weights[-1], rejected.weights[-1]] == pytest.approx(
        (2 / BETA * policy.grad).tolist(), 1e-3
    )
